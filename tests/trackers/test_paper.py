"""The figures and LaTeX tables that a study writes beside its page."""

import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from tests.trackers.test_studies_results import results
from trackers.studies.page import paper_tables, write_report
from trackers.studies.paper import write_tables
from trackers.studies.tables import compare_runs
from trackers.text_table import TextTable

NAMES = ["_first $x^$ & 5%", r"[second] \input{x} #~"]


def study(folder):
    runs = results(dict(zip(NAMES, ([9.5, 10.5, 11.5], [10, 10, 10]), strict=True)), env="Maze-v0")
    extra = {"takeover": 0.5, "diversity": 2.0, "coverage": 0.1, "qd_score": 3e6}
    # Only the first variant has an archive.
    runs[:3] = [replace(run, progress=run.progress.assign(**extra)) for run in runs[:3]]
    comparison = compare_runs(runs, metric="frames_to_threshold", thresholds={"Maze-v0": 10.2})
    write_report(comparison, folder / "report.html", title="study")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return study(tmp_path_factory.mktemp("study"))


def test_the_figure_has_a_legend_and_a_panel_for_each_measure(files):
    texts = set(ElementTree.fromstring(files["figures/Maze-v0.svg"]).itertext())
    titles = {"Test return", "Takeover", "Diversity", "Coverage", "QD-score", "Frames to the threshold"}
    assert {*NAMES, *titles} <= texts
    pdf = files["figures/Maze-v0.pdf"]
    assert pdf.startswith(b"%PDF") and b"/FontFile2" in pdf and b"/Type3" not in pdf


def test_the_same_results_give_the_same_bytes_on_another_day(files, tmp_path, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    assert study(tmp_path) == files


def test_characters_that_the_pdf_cannot_show_are_warned_of_and_the_svg_stays_readable(tmp_path, caplog):
    write_report(compare_runs(results({"选\x07择": [1.0]})), tmp_path / "report.html", title="study")
    assert "The PDF figure of task shows boxes" in caplog.text
    assert "选 择" in ElementTree.parse(tmp_path / "figures/task.svg").getroot().itertext()


def test_the_latex_pairs_give_the_winner_or_the_seeds_needed(tmp_path):
    scores = {"one": [9.5, 10.5, 11.5, 10.5], "two": [10] * 4, "top": [50, 52, 49, 50.2]}
    comparison = compare_runs(results(scores))
    write_tables(paper_tables(comparison), tmp_path)
    lines = (tmp_path / "task-pairs.tex").read_text().splitlines()
    close, clear, _ = (line.removesuffix(r" \\").split(" & ") for line in lines[-6:-3])
    assert close[6:] == ["", f"about {comparison.pairs['seeds_needed'][0]:.0f}"]
    assert clear[:2] + clear[6:] == ["one", "top", "b", ""] and clear[2].startswith("$-$39.8")
    write_tables(paper_tables(compare_runs(results({"one": [1, 2]}))), tmp_path)
    assert not (tmp_path / "task-pairs.tex").exists()


def test_environments_get_files_of_their_own_whatever_their_names(tmp_path):
    envs = ["../up", "f.py:f,genes=2", "f.py:f,genes,2", "迷宫", "x" * 300]
    write_tables(
        paper_tables(compare_runs([run for env in envs for run in results({"a": [1]}, env)])), tmp_path
    )
    assert len(list(tmp_path.glob("*-scores.tex"))) == len(envs)


def test_latex_markup_in_a_cell_is_escaped():
    row = TextTable("t", ["name"], [[r"[a_b] & 5% \x{$}#"]]).latex("tab:t").splitlines()[-4]
    assert row == r"{[}a\_b{]} \& 5\% \textbackslash{}x\{\$\}\# \\"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs a TeX installation")
def test_the_tables_compile_and_fit_the_page(files, tmp_path):
    tables = b"".join(contents for name, contents in files.items() if name.endswith(".tex"))
    start = rb"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_bytes(start + tables + rb"\end{document}")
    command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert tables.count(b"toprule") == 6
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout
