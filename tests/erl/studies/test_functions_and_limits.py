"""Studies on functions, studies that stop at a return, and studies that are extended."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import erl
from erl.cli import main
from erl.studies import compare
from tests.erl.studies.test_studies import executed, in_scratch_folder  # noqa: F401  (fixtures)
from tests.releases.test_first_release import STORED
from tests.runs import assert_same_run
from trackers.studies.results import TABLES

SMALL = {"objective": "sphere,genes=5", "population": 10, "seeds": 3, "selection": ["tournament", "random"]}
TINY_TASK = {"env": "Pendulum-v1", "max_episode_steps": 20, "learners": "none", "hidden": 4, "population": 4}
TINY_TASK |= {"test_episodes": 2, "validation_episodes": 2, "seeds": 1, "selection": ["rank"]}
in_this_process = pytest.mark.usefixtures("executed")


def assert_same_study(first, second):
    for name in TABLES:
        tables = [
            pd.read_csv(f"{each}/{name}.csv").drop(columns="seconds", errors="ignore")
            for each in (first, second)
        ]
        pd.testing.assert_frame_equal(*tables, check_exact=True)
    for folder in pd.read_csv(f"{first}/runs.csv")["folder"]:
        assert_same_run(Path(first, folder), Path(second, folder))


def test_short_runs_share_a_process_and_a_study_of_functions_gets_all_its_files(capsys):
    Path("my.py").write_text(
        "import os\ndef f(genomes, rng):\n    open(f'pid-{os.getpid()}', 'w').close()\n"
        "    return -abs(genomes).sum(axis=1)\n"
    )
    words = (
        "--objective my.py:f,genes=8 --selection tournament,size=4 rank rank,pressure=1.99 random --seeds 6"
    )
    assert main(["compare", *words.split(), "--frames", "600", "--population", "20", "--jobs", "1"]) == 0
    assert len(list(Path().glob("pid-*"))) == 2  # the command's own check, and one child
    pairs = pd.read_csv("studies/study/pairs.csv").set_index(["a", "b"])
    assert pairs.loc[("tournament,size=4", "random"), "verdict"] == "a is better"
    assert pairs.loc[("rank", "rank,pressure=1.99"), "seeds_needed"] > 6
    assert "seeds to show an effect" in Path("studies/study/report.html").read_text(encoding="utf-8")
    (figure,) = Path("studies/study/figures").glob("my-py*.svg")
    assert all(title in figure.read_text(encoding="utf-8") for title in ("Takeover", "Diversity"))
    assert figure.with_suffix(".pdf").is_file() and list(Path("studies/study/tables").glob("*-pairs.tex"))


@in_this_process
def test_functions_may_be_callables_with_names_and_stand_beside_environments():
    own = {name: value for name, value in TINY_TASK.items() if name not in ("env", "seeds", "selection")}
    result = compare(
        env="Pendulum-v1",
        objective={"mine": lambda genomes, rng: genomes[:, 0], "noisy": "sphere,noise=1"},
        per_env={"Pendulum-v1": own, "mine": {"objective_kwargs": {"genes": 2}}},
        selection=["rank"],
        seeds=1,
        frames=100,
    )
    assert result.runs["env"].tolist() == ["Pendulum-v1", "mine", "noisy"] and result.failures.empty
    with pytest.raises(erl.InputError, match="'tournament' on sphere,genes=5: hidden means nothing"):
        compare(**SMALL, hidden=8, out="other")


@in_this_process
def test_runs_that_stop_at_a_return_are_compared_by_their_frames_and_a_miss_counts_as_the_limit():
    result = compare(**SMALL, frames=600, stop_at=-0.15, eval_every=1)
    runs = result.runs.set_index("variant")
    assert result.metric == "frames_to_threshold" and set(runs["threshold"]) == {-0.15}
    # A run stops at the end of the generation in which it got there.
    assert runs.loc["tournament"].eval("frames - frames_to_threshold").between(0, 9).all()
    assert runs.loc["tournament", "frames"].max() < 600
    missed = runs[runs["test_return"] < -0.15]
    assert (
        len(missed)
        and missed["frames_to_threshold"].isna().all()
        and set(missed["restricted_frames"]) == {600}
    )
    assert compare(**SMALL, frames=600, stop_at=-0.15, eval_every=1).runs.equals(result.runs)
    with pytest.raises(erl.InputError, match=r"before the threshold of -0.01"):
        compare(**SMALL, frames=600, stop_at=-0.15, threshold=-0.01, out="other")
    with pytest.raises(erl.InputError, match="sets stop_at"):
        compare(objective="sphere", variants={"a": {"stop-at": 1}}, out="other")


@in_this_process
def test_the_limit_is_the_studys_even_if_every_run_stops_sooner():
    assert set(compare(**SMALL, frames=5000, stop_at=-30).runs["limit"]) == {5000}


@in_this_process
@pytest.mark.parametrize(
    ("settings", "short", "long"),
    [
        (TINY_TASK, {"frames": 300}, {"frames": 700}),
        (SMALL, {"frames": 205, "seeds": 2}, {"frames": 500}),
        # Some of these runs reach the return early, some in a generation that the limit cuts, and some never.
        (SMALL | {"stop_at": -8, "eval_every": 40}, {"frames": 65}, {"frames": 300}),
        (SMALL | {"frames": 400}, {"stop_at": -8}, {"stop_at": -1}),
    ],
)
def test_an_extended_study_equals_one_made_at_once(settings, short, long):
    compare(**settings | short, out="extended")
    compare(**settings | long, out="extended")
    compare(**settings | long, out="at-once")
    assert_same_study("at-once", "extended")
    with pytest.raises(erl.InputError, match="made differently"):
        compare(**settings | short, out="extended")


@in_this_process
@pytest.mark.parametrize("brief", [0, 1000])
def test_a_brief_run_leaves_no_checkpoint_and_is_extended_all_the_same(monkeypatch, caplog, brief):
    monkeypatch.setattr("erl.studies.execution._BRIEF_SECONDS", brief)
    compare(**SMALL | {"seeds": 1}, frames=105, out="extended")
    assert any(Path("extended").rglob("generation-*")) == (not brief)
    for out in ("extended", "at-once"):
        compare(**SMALL | {"seeds": 1}, frames=200, out=out)
    assert_same_study("at-once", "extended")
    assert "no checkpoint" not in caplog.text


def test_a_first_release_study_is_extended_from_its_checkpoints(executed, monkeypatch, capsys):  # noqa: F811
    monkeypatch.chdir(shutil.copytree(STORED, "project"))
    assert main(["compare", "study.toml", "--frames", "500", "--seeds", "3"]) == 0
    runs = pd.read_csv("study/runs.csv")
    assert len(executed) == 6 and set(runs["frames"]) == {500} and "keeps the" in capsys.readouterr().err
    assert {config.eval_every for config in executed} == {30}
    for folder in runs.query("seed < 2")["folder"]:
        old = (STORED / "study" / folder / "progress.csv").read_text().splitlines()[:-1]
        assert Path("study", folder, "progress.csv").read_text().splitlines()[: len(old)] == old != old[:1]
