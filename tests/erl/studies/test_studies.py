"""The compare command, from what the user types to the files that it leaves."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import erl
from erl.cli import main
from erl.settings.toml_files import read_settings
from erl.studies import compare
from erl.studies.execution import complete_run
from erl.studies.keys import overridden
from erl.studies.study import Study
from tests.runs import ROOT

TINY = {"frames": 600, "learners": "none", "population": 6, "hidden": 4, "max_episode_steps": 20}
TINY |= {"test_episodes": 2, "validation_episodes": 2, "eval_every": 300}
FLAGS = [word for name, value in TINY.items() for word in (f"--{name.replace('_', '-')}", str(value))]
PICK = "def pick(fitness, count, rng):\n    return rng.integers(len(fitness), size=count)\n"
SMALL_TASK = ["--env", "Pendulum-v1", *FLAGS, "--out", "study"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def executed(monkeypatch):
    """Runs go in this process and get no charts, which is quicker. Lists the runs that were executed."""
    configs = []

    def execute(self, batch, report):
        for index, config in enumerate(batch):
            configs.append(config)
            complete_run(config, partial(report, index))

    monkeypatch.setattr("erl.studies.local.OnThisMachine.__call__", execute)
    monkeypatch.setattr("trackers.studies.drawing.render", lambda draw, name: {"svg": b"<svg/>"})
    return configs


def study(*selection, seeds=1, more=()):
    return main(["compare", *SMALL_TASK, "--selection", *selection, "--seeds", str(seeds), *more])


def table(name):
    return pd.read_csv(f"study/{name}.csv")


def test_a_study_of_operators_has_fixed_shares_in_which_their_children_play_most_frames(executed):
    words = ["--env", "Pendulum-v1", "--frames", "1500", "--max-episode-steps", "10", "--frame-cost", "0.1"]
    words += ["--hidden", "4", "--critic-hidden", "4", "--test-episodes", "1", "--validation-episodes", "1"]
    assert main(["compare", *words, "--selection", "rank", "random", "--seeds", "1", "--out", "study"]) == 0
    assert [(each.split, bool(each.learners)) for each in executed] == [("fixed", True)] * 2
    assert table("runs")["operator_share"].between(0.5, 1).all()


def test_one_operator_under_two_names_differs_by_exactly_zero(capsys):
    assert study("tournament", "tournament,size=3", "random", seeds=2, more=["--jobs", "2"]) == 0
    runs, pairs = table("runs"), table("pairs")
    assert len(runs) == 6 and set(runs["frames"]) == {600} and runs["test_return"].nunique() > 1
    assert list(pairs.columns[:7]) == ["env", "a", "b", "difference", "low", "high", "p"]
    assert list(pairs.iloc[0, 1:7]) == ["tournament", "tournament,size=3", 0, 0, 0, 1]
    assert "no detectable difference" in Path("study/report.html").read_text(encoding="utf-8")
    assert "6/6 runs" in capsys.readouterr().out

    folders = [Path("study", folder) for folder in runs[runs["seed"] == 0]["folder"]]
    fitness = [pd.read_csv(folder / "population.csv")["fitness"].dropna().tolist() for folder in folders]
    assert fitness[0] == fitness[1] != fitness[2] and fitness[0][:6] == fitness[2][:6]
    assert len({tuple(erl.load_policy(folder).info["test_seeds"]) for folder in folders}) == 1


def test_a_run_in_a_study_is_the_run_that_train_makes(executed):
    (row,) = compare(env="Pendulum-v1", selection=["rank"], seeds=[7], **TINY).runs.itertuples()
    alone = erl.train(
        erl.Config(env="Pendulum-v1", selection="rank", seed=7, founders="plain", workers=0, **TINY)
    )
    assert (row.seed, row.test_return) == (7, pytest.approx(alone.test_return))


def test_running_again_does_only_what_is_new(executed):
    assert study("rank") == 0
    before = Path("study/runs.csv").read_bytes()
    assert study("rank", more=["--workers", "1"]) == 0
    assert len(executed) == 1 and Path("study/runs.csv").read_bytes() == before
    assert study("rank", "random", seeds=2) == 0
    assert [(each.selection, each.seed) for each in executed[1:]] == [
        ("random", 0),
        ("rank", 1),
        ("random", 1),
    ]


def test_changed_settings_are_refused_until_a_rerun_is_asked_for(executed, capsys):
    assert study("rank") == 0
    assert study("rank", more=["--population", "8"]) == 2
    assert "population was 6 and is now 8" in capsys.readouterr().err and len(executed) == 1
    assert study("rank", more=["--population", "8", "--rerun-changed"]) == 0
    members = pd.read_csv(executed[-1].out / "population.csv")
    assert (members["generation"] == 1).sum() == 8


@pytest.mark.parametrize(
    ("edited", "old", "new", "outdated"),
    [
        ("ops.py", "def pick", "import math\n\ndef other():\n    return math.pi\n\n# New.\ndef pick", False),
        ("ops.py", "size=count", "size=(count,)", True),
        ("ops.py", "SKIP = 0", "SKIP = 1", True),
        ("study_neighbour.py", "0", "1", True),
    ],
)
def test_only_edits_that_reach_an_operator_outdate_its_runs(executed, capsys, edited, old, new, outdated):
    Path("study_neighbour.py").write_text("LOW = 0\n")
    body = PICK.replace("len(fitness)", "LOW + SKIP, len(fitness)")
    Path("ops.py").write_text(f"from study_neighbour import LOW\nSKIP = 0\n{body}")
    assert study("ops.py:pick") == 0
    Path(edited).write_text(Path(edited).read_text().replace(old, new))
    assert study("ops.py:pick") == (2 if outdated else 0)
    assert len(executed) == 1 and ("behind its selection has changed" in capsys.readouterr().err) == outdated


def test_code_edited_while_the_study_runs_gives_no_result(executed):
    edit = "    open('ops.py', 'a').write('print()\\n')\n"
    Path("ops.py").write_text(PICK.replace("    return", edit + "    return"))
    assert study("ops.py:pick") == 1
    assert "edited while the study ran" in table("runs")["error"].item()


def test_a_study_can_move_with_its_operator(executed, monkeypatch):
    Path("old").mkdir()
    Path("old/ops.py").write_text(PICK)
    monkeypatch.chdir("old")
    assert study("ops.py:pick") == 0
    monkeypatch.chdir(shutil.copytree(".", "../new"))
    assert study("ops.py:pick") == 0 and len(executed) == 1


def test_failures_and_crashes_are_reported_the_rest_go_on_and_a_mended_operator_is_retried(capfd):
    broken = (
        "import os\ndef pick(*_):\n    print('noise')\n    return 1 / 0\ndef crash(*_):\n    os._exit(7)\n"
    )
    Path("ops.py").write_text(broken)
    assert study("ops.py:crash", "ops.py:pick", "rank", more=["--jobs", "1"]) == 1
    crash, pick, rank = table("runs").itertuples()
    assert "exited with code 7" in crash.error and "ops.py:pick raised ZeroDivisionError" in pick.error
    assert "1 / 0" in Path("study", pick.folder, "error.txt").read_text()
    assert rank.status == "finished" and "Failed runs" in capfd.readouterr().out
    Path("ops.py").write_text(PICK)
    assert study("ops.py:pick", "rank") == 0
    assert "1 already finished, 1 to do" in capfd.readouterr().out


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_study_leaves_no_process_and_continues_to_the_unbroken_result(executed, stop, code):
    pause = (
        "    if os.path.exists('slow'):\n"
        "        open(f'pid-{os.getpid()}', 'w').close()\n"
        "        time.sleep(0.7)\n"
    )
    Path("ops.py").write_text("import os, time\n" + PICK.replace("    return", pause + "    return"))
    Path("slow").touch()
    command = [sys.executable, ROOT / "run_erl.py", "compare", *SMALL_TASK, "--selection", "ops.py:pick"]
    restore_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # background shells ignore it
    with subprocess.Popen(
        [*command, "--seeds", "1"], stderr=subprocess.PIPE, text=True, preexec_fn=restore_ctrl_c
    ) as parent:
        wait_until(lambda: any(Path().glob("pid-*")))
        parent.send_signal(stop)
        message = parent.communicate(timeout=60)[1]
    assert parent.returncode == code and "Traceback" not in message
    wait_until(lambda: not is_running(next(Path().glob("pid-*")).name.removeprefix("pid-")))
    if stop == signal.SIGINT:
        assert "same command continues" in message and any(Path("study").rglob("generation-*"))

    Path("slow").unlink()
    assert study("ops.py:pick") == 0 and study("ops.py:pick", more=["--out", "unbroken"]) == 0
    resumed, unbroken = ((config.out / "population.csv").read_bytes() for config in executed)
    assert resumed == unbroken


def test_a_script_needs_no_main_guard_may_pass_its_own_objects_and_never_loads_torch():
    Path("script.py").write_text(f"""
import os, sys, gymnasium
from erl.settings.toml_files import read_settings
from erl.studies import compare
from gymnasium.envs.classic_control import PendulumEnv

print("started")
gymnasium.register("Mine-v0", lambda: PendulumEnv(g=2.0))

def pick(fitness, count, rng):
    assert "torch" not in sys.modules
    open(f"pid-{{os.getpid()}}", "w").close()
    return [int(fitness.argmax())] * count

result = compare(env="Mine-v0", variants={{"mine": {{"selection": pick}}}}, seeds=2, jobs=1, **{TINY})
print(*result.runs["status"], "torch" in sys.modules)
""")
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, env=environment)
    assert done.stdout.split() == ["started", "finished", "finished", "False"], done.stderr
    assert len(list(Path().glob("pid-*"))) == 1  # one process served both runs


def test_a_callable_resumes_and_is_told_apart_by_its_closure(executed):
    def always(index):
        def pick(fitness, count, rng):
            if Path("broken").exists():
                raise OSError("not now")
            return [index] * count

        return {"mine": {"selection": pick}}

    run = partial(compare, env="Pendulum-v1", seeds=1, **TINY)
    Path("broken").touch()
    assert len(run(variants=always(0)).failures) == 1
    Path("broken").unlink()
    assert run(variants=always(0)).failures.empty
    with pytest.raises(erl.InputError, match="behind its selection has changed"):
        run(variants=always(1))


def test_hybrid_evolution_and_learners_are_variants_like_any_other(executed):
    variants = {
        "hybrid": {"learners": "td3"},
        "evolution": {},
        "learners": {"learners": "td3", "population": 0},
    }
    settings = TINY | {"warmup_frames": 400, "updates_per_frame": 0.1, "batch_size": 8}
    result = compare(env="Pendulum-v1", variants=variants, seeds=1, **settings)
    assert [pd.read_csv(each.out / "progress.csv")["updates"].max() > 0 for each in executed] == [1, 0, 1]
    assert set(result.curves.query("measure == 'diversity'")["variant"]) == {"hybrid", "evolution"}


def test_the_example_study_runs_from_any_folder_and_flags_override_it(executed):
    assert main(["compare", str(ROOT / "examples/study.toml"), *FLAGS, "--seeds", "1", "--seed", "3"]) == 0
    runs = pd.read_csv("studies/example/runs.csv")
    assert len(runs) == 6 and set(runs["seed"]) == {3} and set(runs["frames"]) == {600}
    assert {each.max_episode_steps for each in executed} == {20}
    assert len(pd.read_csv("studies/example/overall.csv")) == 3


def test_the_documented_study_has_the_runs_that_the_page_counts():
    runs = Study.from_settings(read_settings(ROOT / "examples/selection_study.toml")).runs()
    assert f"{len(runs):,} runs" in (ROOT / "docs/explanation/selection-study.md").read_text()


def test_flags_narrow_a_file_and_add_to_its_variants_without_changing_them():
    written = {
        "env": ["A", "B", "C"],
        "selection": "rank",
        "per_env": {"A": {"frames": 50, "population": 3}, "C": {"frames": 9}},
        "variants": {"large": {"population": 30}},
    }
    flags = {"env": ["A", "B"], "selection": ["random"], "population": 7, "seeds": "1"}
    runs = Study.from_settings(overridden(written, flags)).runs()
    assert [(run.env, run.config.selection, run.config.population) for run in runs] == [
        (env, *variant) for env in "AB" for variant in [("rank", 30), ("random", 7)]
    ]
    assert [(run.config.frames, run.config.eval_every) for run in runs[:2]] == [(50, "growing")] * 2


def test_the_threshold_is_the_given_one_else_the_registered_one_else_the_median(executed):
    run = partial(compare, env="CartPole-v1", selection=["rank"], seeds=1, rerun_changed=True)
    whole_episodes = TINY | {"max_episode_steps": "auto"}
    assert run(**whole_episodes).runs["threshold"].item() == 475
    assert run(**whole_episodes, threshold=3).runs["threshold"].item() == 3
    shortened = run(**TINY).runs
    assert shortened["threshold"].item() == shortened["test_return"].item()
    assert study("rank", more=["--threshold", "Pendulum-v1=-900"]) == 0
    assert table("runs")["threshold"].item() == -900


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("", [], "nothing to compare"),
        ("", ["--selection", "rank", "rank"], "'rank' is given twice"),
        ("", ["--selection", "rank", "tornament"], "Did you mean tournament"),
        ("", ["--selection", "rank,pressure=9"], "pressure must be"),
        ("", ["--selection", "rank", "--env", "Pendulum-v0"], "Use Pendulum-v1"),
        ("", ["--selection", "rank", "--seeds", "0"], "seeds is 0"),
        ("", ["--selection", "rank", "--jobs", "0"], "jobs is 0"),
        ("", ["--selection", "rank", "--threshold", "high"], "Cannot read --threshold"),
        ("", ["--selection", "rank", "--threshold", "Other-v0=3"], "not in this study"),
        ("", ["--selection", "rank", "--population", "0"], "needs a population"),
        ("[variants.a]\nframes = 9", [], "sets frames"),
        ("[variants.a]\npopulaton = 9", [], "Variant 'a' on Pendulum-v1: There is no setting 'populaton'"),
        ("variants = ['a']", [], "[variants.NAME]"),
        ("seeds = [1, 1]\n[variants.a]", [], "seed 1 is given twice"),
        ("time_limit = 5\n[variants.a]", [], "unequal frames"),
        ("metric = 'best'\n[variants.a]", [], "test_return or auc"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(capsys, text, flags, cause):
    Path("study.toml").write_text(text)
    assert main(["compare", "study.toml", *SMALL_TASK, *flags]) == 2
    assert cause in capsys.readouterr().err and not Path("study").exists()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("study.json", json.dumps({"format": 99}), "newer format"),
        ("study.json", "{", "damaged"),
        ("runs.csv", "someone else's", "not a study's folder"),
    ],
)
def test_a_folder_that_cannot_be_understood_is_left_alone(capsys, name, text, cause):
    Path("study").mkdir()
    Path("study", name).write_text(text)
    assert study("rank") == 2
    assert cause in capsys.readouterr().err and Path("study", name).read_text() == text


READS_A_FILE = """
import gymnasium

def make(table, log):
    open(log, "a").write("made")
    return gymnasium.make("Pendulum-v1", g=float(open(table).read()))
"""


def test_a_changed_data_file_outdates_runs_and_a_log_that_they_write_does_not(executed, capsys):
    Path("reads.py").write_text(READS_A_FILE)
    Path("gravity.txt").write_text("9.8")
    command = ["compare", "--env", "reads.py:make", *FLAGS, "--selection", "rank", "--play", "together"]
    command += ["--env-kwargs", '{"table": "gravity.txt", "log": "log.txt"}', "--frame-cost", "0.1"]
    for seeds in "12":
        assert main([*command, "--seeds", seeds]) == 0
    assert len(executed) == 2
    Path("gravity.txt").write_text("1.6")
    assert main([*command, "--seeds", "3"]) == 2
    assert "the file gravity.txt has changed" in capsys.readouterr().err
