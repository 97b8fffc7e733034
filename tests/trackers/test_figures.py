"""What the figures hold, read from their axes."""

import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

from tests.trackers.test_studies_results import log, printed, results
from trackers.scales import use_log_axis_near_zero
from trackers.studies import charts, drawing
from trackers.studies.page import write_report
from trackers.studies.results import Problem, RunResult
from trackers.studies.tables import compare_runs


def falling(finals, env="task"):
    """Errors that fall from 10,000 to the given ones."""
    frames = np.arange(100, 1001, 100)
    return [
        RunResult(name, env, seed, "", log(frames, -np.append(np.geomspace(1e4, error or 1e-20, 9), error)))
        for name, errors in finals.items()
        for seed, error in enumerate(errors)
    ]


@pytest.fixture
def drawn(monkeypatch):
    figures = {}

    def render(draw, name):
        figures[name] = draw()
        return {"svg": b"<svg/>"}

    monkeypatch.setattr(drawing, "render", render)
    monkeypatch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lambda *_: None)  # slow
    return figures


def heights(axes):
    bands = [path.vertices[:, 1] for band in axes.collections for path in band.get_paths()]
    values = np.concatenate([*bands, *(np.asarray(line.get_ydata(), float) for line in axes.lines)])
    return values[np.isfinite(values)]


@pytest.mark.parametrize("solved", [[1e-12] * 4, [0, 0, 0, 1e-30], [1e-200, 1e-190, 1e-3, 1e-180]])
def test_errors_over_decades_stay_inside_a_log_axis(drawn, solved):
    charts.environment_chart(compare_runs(falling({"solves": solved, "stuck": [0.1, 9e3, 2, 700]})), "task")
    for axes in drawn["task"].axes[:2]:
        bottom, top = axes.get_ylim()
        assert axes.get_yscale() == "log" and 0 < bottom < heights(axes).min() < 1e-11
        assert top > heights(axes).max() >= 9e3


def test_a_band_stays_below_a_ceiling(drawn):
    runs = [
        RunResult("a", "task", seed, "", log([100, 1000], [20, top]))
        for seed, top in enumerate([500, 500, 90])
    ]
    comparison = compare_runs(runs)
    charts.environment_chart(comparison, "task")
    assert comparison.curves["high"].max() > 900
    assert [heights(axes).max() for axes in drawn["task"].axes[:2]] == [500, 500]
    assert heights(drawn["task"].axes[0]).min() == 20


def test_a_suite_shares_one_figure_and_a_narrower_study_leaves_no_stale_diagram(drawn, tmp_path):
    problems = {
        f"f{number}": Problem(precision=1e-8, genes=5, bbob_function=number) for number in range(1, 6)
    }
    runs = [run for env in problems for run in falling({"a": [1e-9, 1e-5], "b": [1, 5]}, env)]
    write_report(compare_runs(runs, problems=problems), tmp_path / "report.html", title="study")
    names = {path.stem for path in (tmp_path / "figures").iterdir()}
    assert names == {"bbob_5_genes", "critical_difference", "ecdf_of_targets"}
    assert [axes.get_yscale() for axes in drawn["BBOB, 5 genes"].axes] == ["log"] * 5
    write_report(compare_runs(runs[:4], problems=problems), tmp_path / "report.html", title="study")
    assert not (tmp_path / "figures/critical_difference.svg").exists() and "f1" in drawn


@pytest.mark.parametrize("last", [-1e-25, 0])
def test_the_plot_of_a_run_shows_its_scores_down_to_the_last(last):
    axes = Figure().add_subplot()
    axes.plot([-1e4, -1, -1e-20, last])
    use_log_axis_near_zero(axes)
    assert axes.get_yscale() == "symlog" and axes.get_ylim()[0] < -1e4 and last < axes.get_ylim()[1] < 1e-20


def without_a_feasible_vector(runs):
    return [replace(run, progress=run.progress[:0], violation=1.0, limit=1000) for run in runs]


AWKWARD = {
    "all solved": falling({"a": [0] * 3, "b": [0] * 3}),
    "one seed": falling({"a": [1e-9], "b": [3]}),
    "none feasible": without_a_feasible_vector(falling({"a": [1, 2], "b": [1, 2]})),
    "some feasible": without_a_feasible_vector(falling({"a": [1, 2]})) + falling({"b": [1e-9, 2]}),
    "all failed": results({"a": [None] * 2, "b": [None] * 2}),
    "large rewards": results({"a": [1e12, 1e9, 1e10], "b": [1, 2, 3]}),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_scores_give_a_whole_report_under_every_metric(drawn, tmp_path, case):
    runs = AWKWARD[case] + [replace(run, env="other") for run in AWKWARD[case]]
    for metric, precision in (("test_return", 1e-8), ("auc", 0), ("frames_to_threshold", 0)):
        problems = {"task": Problem(precision=precision * (case != "large rewards"), genes=2)}
        comparison = compare_runs(
            runs[: len(runs) // (1 if precision else 2)], metric=metric, problems=problems
        )
        write_report(comparison, tmp_path / "report.html", title="study")
        words = re.sub("<[^>]*>", " ", (tmp_path / "report.html").read_text(encoding="utf-8")) + printed(
            comparison
        )
        assert not re.search(r"\b(nan|inf)\b", words)
