"""Studies of whole suites, of lists of strategies, and of problems with constraints or several objectives."""

import functools
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import erl
from erl.cli import main
from erl.functions.problems import bbob
from erl.studies import compare
from erl.studies.keys import overridden
from erl.studies.study import Study
from tests.erl.studies.test_studies import executed, in_scratch_folder  # noqa: F401  (fixtures)

pytestmark = pytest.mark.usefixtures("executed")


def planned(**settings):
    return Study.from_settings({"objective": "sphere", "seeds": 1} | settings).runs()


def test_a_suite_is_a_problem_per_function_and_its_settings_hold_for_each():
    third = "bbob,function=3,genes=5"
    per_env = {third: {"frames": 7}, "bbob,genes=5": {"frames": 50, "population": 9}}
    runs = planned(objective="bbob,genes=5", selection=["rank"], per_env=per_env)
    assert [run.env for run in runs] == [f"bbob,function={number},genes=5" for number in range(1, 25)]
    assert [(run.config.frames, run.config.population) for run in runs[1:3]] == [(50, 9), (7, 9)]
    assert planned(objective=third, selection=["rank"])[0].folder == runs[2].folder
    named = planned(
        objective={"few": "bbob,function=[1,8],genes=5"}, selection=["rank"], threshold={"few": -1}
    )
    assert [run.env for run in named] == ["few,function=1", "few,function=8"]
    with pytest.raises(erl.InputError, match="given twice"):
        planned(objective=["bbob,genes=5", third], selection=["rank"])


def test_lists_give_every_combination_and_a_strategy_only_the_operators_that_it_uses():
    runs = planned(evolution=["genetic", "cma"], selection=["rank", "random"], mutation="gaussian")
    assert [run.variant for run in runs] == ["genetic + rank", "genetic + random", "cma"]
    assert ["mutation" in run.given for run in runs] == [True, True, False]
    for operator in ("rank", ["rank"]):
        with pytest.raises(erl.InputError, match="--selection would do nothing"):
            planned(evolution=["cma", "es"], selection=operator)


@pytest.mark.parametrize(
    ("flags", "variants"),
    [({"mutation": "gaussian"}, ["gaussian"]), ({"mutation": "gaussian", "selection": ["rank"]}, ["rank"])],
)
def test_a_single_choice_is_shared_unless_there_is_no_other_variant(flags, variants):
    runs = planned(**overridden({}, flags))
    assert [run.variant for run in runs] == variants and runs[0].config.mutation == "gaussian"


def test_cma_beats_random_search_with_the_default_seeds(capsys):
    Path("study.toml").write_text(
        'objective = "sphere,genes=4,shift=1"\nframes = 1000\n[variants.random]\nselection = "random"'
    )
    assert main(["compare", "--evolution", "cma", "de", "study.toml"]) == 0
    pairs = pd.read_csv("studies/study/pairs.csv").set_index(["a", "b"])
    assert pairs.loc[("random", "cma"), ["scale", "verdict"]].tolist() == ["log", "b is better"]
    assert "final error" in capsys.readouterr().out


def read_runs(text):
    """From a data file in IOHexperimenter's format: for each run, rows of an evaluation and its value."""
    return [np.loadtxt(run.splitlines(), ndmin=2) for run in text.split("evaluations raw_y\n")[1:]]


def test_running_times_and_the_export_equal_what_ioh_logs(monkeypatch):
    ioh = pytest.importorskip("ioh")
    get_problem, watched = ioh.get_problem, []

    def watching(*arguments, **keywords):
        logger = ioh.logger.Analyzer([ioh.logger.trigger.ON_IMPROVEMENT], root=f"ioh-{len(watched)}")
        watched.append((problem := get_problem(*arguments, **keywords), logger))
        problem.attach_logger(logger)
        return problem

    monkeypatch.setattr(ioh, "get_problem", watching)
    monkeypatch.setattr(bbob, "_problem", functools.cache(bbob._problem.__wrapped__))
    result = compare(
        objective="bbob,function=8,genes=2", evolution=["de"], population=10, frames=700, seeds=4
    )
    for problem, logger in watched:
        problem.reset()
        logger.close()
    folders = [Path(logger.output_directory) for _, logger in watched[-4:]]
    theirs = [json.loads(next(each.glob("*.json")).read_text()) for each in folders]
    logs = [run for each in folders for run in read_runs(next(each.glob("*/*.dat")).read_text())]
    assert [run[-1, 0] for run in logs] == [700] * 4 and result.ert["successes"].nunique() > 2
    for row in result.ert.itertuples():
        hits = [run[run[:, 1] <= -row.target, 0] for run in logs]
        successes = sum(map(np.any, hits))
        spent = sum(each[0] if len(each) else 700 for each in hits)
        assert (row.successes, row.ert) == (successes, spent / successes if successes else np.inf)

    with zipfile.ZipFile("studies/study/iohanalyzer.zip") as archive:
        ours = json.loads(archive.read("de/IOHprofiler_f8.json"))
        (scenario,) = ours["scenarios"]
        exported = read_runs(archive.read(f"de/{scenario['path']}").decode())
    assert ours.keys() <= theirs[0].keys() and scenario.keys() == theirs[0]["scenarios"][0].keys()
    for entry, run, logged, log in zip(scenario["runs"], exported, theirs, logs, strict=True):
        (expected,) = logged["scenarios"][0]["runs"]
        assert all(entry[key] == expected[key] for key in ("instance", "evals"))
        assert run[:-1] == pytest.approx(log[:-1], abs=1e-9)  # ioh ends with the last value, not the best


def test_a_run_that_finds_nothing_feasible_ranks_last_and_is_not_made_again(executed):  # noqa: F811
    Path("my.py").write_text(
        "def f(genomes, rng, edge):\n"
        "    return {'fitness': -genomes[:, 1] ** 2, 'violation': edge - genomes[:, 0]}\n"
    )
    variants = {"never": {"objective_kwargs": {"edge": 9}}, "soon": {"objective_kwargs": {"edge": 0.9}}}
    settings = {"objective": "my.py:f,genes=2,low=-1,high=1", "variants": variants, "population": 10}
    result = compare(**settings, frames=300)
    assert list(result.runs["status"]) == ["infeasible"] * 5 + ["finished"] * 5
    assert (
        result.pairs["verdict"].item() == "b is better" and result.runs["violation"][:5].between(8, 9).all()
    )
    assert compare(**settings, frames=300).runs.equals(result.runs) and len(executed) == 10
    assert set(compare(**settings, frames=400).runs["frames"]) == {400} and len(executed) == 20


def test_runs_with_several_objectives_are_compared_by_their_hypervolume():
    variants = {"nsga2": {"evolution": "nsga2"}, "random": {"selection": "random"}}
    result = compare(objective="zdt,function=1,genes=4", variants=variants, population=20, frames=800)
    volumes = result.runs.groupby("variant")["hypervolume"].mean()
    assert result.pairs["difference"].item() == pytest.approx(volumes["nsga2"] - volumes["random"])
    assert result.pairs["verdict"].item() == "a is better"
    assert "final hypervolume" in Path("studies/study/report.html").read_text(encoding="utf-8")


def test_a_report_says_why_fronts_far_from_the_true_one_tie():
    compare(objective="dtlz,function=3", evolution=["nsga2", "genetic"], seeds=2, population=10, frames=20)
    assert "4 of the runs tie at 0" in Path("studies/study/report.html").read_text(encoding="utf-8")
