"""erl tune: its ranges, its choice among trials, and whole tunings."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import erl
from erl.cli import main
from erl.hybrid.build.engine import assemble
from erl.runs.folder import read_config_file
from erl.settings.specs import parse_spec
from erl.studies import tune
from erl.studies.dry_run import DryRun
from erl.studies.tuning.ranges import Choices, Interval, read_range
from erl.studies.tuning.space import Space
from erl.studies.tuning.trials import Result, Trial, best_trial, prune, ranked
from erl.studies.tuning.verdict import verdict_on
from tests.erl.studies.test_studies import executed, in_scratch_folder  # noqa: F401  (fixtures)
from tests.runs import UNPROBED, assert_same_run, tiny
from trackers.studies.results import RunResult
from trackers.studies.tables import compare_runs

pytest.importorskip("optuna")
pytestmark = pytest.mark.usefixtures("executed")

RATES = ("learning_rate", "actor_learning_rate")
SPHERE = {"objective": "sphere,genes=3", "frames": 100, "seeds": 4}
PENDULUM = {"env": "Pendulum-v1", "max_episode_steps": 20, **UNPROBED}
# The mutation's option decides the score, which needs no search: every child is set to it.
OPERATOR = """
def put(genomes, layout, rng, *, at=1.0, api_key=""):
    if at < -0.5:
        raise ValueError("too low")
    return 0 * genomes + at + 0.01 * rng.random(genomes.shape)
"""
# The action is both the reward and the cost, and the strategy's option decides it.
THROTTLE = """
import gymnasium, numpy as np
class Throttle(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))
    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}
    def step(self, action):
        return np.zeros(1, np.float32), float(action[0]), True, False, {"cost": float(action[0])}
class Constant:
    def __init__(self, *, at=0.05):
        self.at = at
    def start(self, context, count, rng):
        return np.full((count, context.layout.size), self.at)
    def breed(self, context, count, rng):
        return self.start(context, count, rng)
"""


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("trackers.studies.page.write_report", lambda *_, **__: None)


def space_of(ranges=None, **given):
    def resolve(changes):
        return DryRun().resolved(erl.Config(**given | changes))

    return Space(given, given, ranges or {}, resolve), resolve


@pytest.mark.parametrize(
    ("text", "default", "middle"),
    [
        ("1e-4..1e-2", 0.1, 1e-3),
        ("0.9..0.999", 0.99, 0.99),
        ("0..1", 0.2, 0.5),
        ("-3..5", 1, 1),
        ("1k..100k", "auto", 9998),
        ("1e1..3e1", 8, 20),
        ("1000..1001", 0.5, 1000.5),
    ],
)
def test_an_interval_has_the_scale_and_the_type_that_its_ends_suggest(text, default, middle):
    interval = read_range("x", text, default)
    assert (interval.value_at(0.5), type(interval.value_at(0.5))) == (middle, type(middle))
    assert interval.position_of(middle) == pytest.approx(0.5, abs=0.01)
    assert interval.samples == (interval.low, interval.high)


def test_whole_values_are_equally_likely():
    values = [Interval(1, 3, is_whole=True).value_at(each) for each in (np.arange(300) + 0.5) / 300]
    assert [values.count(each) for each in (1, 2, 3)] == [100, 100, 100]
    assert read_range("hidden", ["64", "64,64"], (8,)) == Choices((64, "64,64"))


@pytest.mark.parametrize("env", ["Pendulum-v1", "CartPole-v1"])
def test_a_trial_differs_from_the_default_only_in_what_is_tuned(env):
    """Giving the default learners by name would by itself change the population and the updates."""
    space, resolve = space_of({"learners.learning_rate": "1e-4..1e-2"}, **PENDULUM | {"env": env})
    default, trial = resolve({}), resolve(space.settings_for({"learners.learning_rate": 0.007}))
    assert [name for name, value in trial if value != getattr(default, name)] == ["learners"]
    for old, new in zip(map(parse_spec, default.learners), map(parse_spec, trial.learners), strict=True):
        assert new.options == old.options | {key: 0.007 for key in old.options if key in RATES}


def test_what_the_user_typed_stays_fixed():
    space, resolve = space_of(**PENDULUM, learners=["sac,gamma=0.9", "td3"], batch_size=32)
    assert {"learners.tau", "updates_per_frame"} <= space.ranges.keys()
    assert not {"learners.gamma", "batch_size"} & space.ranges.keys()
    trial = resolve(space.settings_for({name: each.samples[0] for name, each in space.ranges.items()}))
    assert (trial.batch_size, parse_spec(trial.learners[0]).options["gamma"]) == (32, 0.9)

    space, _ = space_of({"td3": {"gamma": [0.5, 0.6]}}, **PENDULUM, learners=["sac,gamma=0.9", "td3"])
    assert space.settings_for({"td3.gamma": 0.5}) == {"learners": ["sac,gamma=0.9", "td3,gamma=0.5"]}


@pytest.mark.parametrize(
    ("given", "tuned"),
    [
        (PENDULUM | {"learners": "none"}, "mutation.strength"),
        (PENDULUM | {"preset": "erl"}, "learners.tau"),
        ({"objective": "sphere", "evolution": "de"}, "evolution.cr"),
        ({"objective": "sphere", "evolution": "cma"}, "population"),
        ({"objective": "onemax"}, "crossover_rate"),
    ],
)
def test_the_built_in_ranges_suit_the_run(given, tuned):
    space, _ = space_of(**given)
    assert tuned in space.ranges
    for end in (0, 1):
        space.check({name: each.samples[end] for name, each in space.ranges.items()})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--range populaton 5..9", "Did you mean population?"),
        ("--range eta 5..9", "Did you mean mutation.eta?"),
        ("--range mutation.etta 5..9", "has no option 'etta'"),
        ("--range population 9..5", "lower number first"),
        ("--range population=5-9", "Give LOW..HIGH"),
        ("--range population 1.000..2.000", "Give LOW..HIGH"),
        ("--range population", "Give LOW..HIGH"),
        ("--range crossover-rate 0..2", "The range of crossover_rate includes 2.0"),
        ("--range population 5..9 --population 7", "both a value and a range"),
        ("--range population 5..9 --range population 5..8", "two ranges"),
        ("--range mutation gaussian polynomial --range mutation.eta 1..2", "Keep one"),
        ("--range frames 10..20", "cannot be tuned"),
        ("--range objective.genes 2..9", "cannot be tuned"),
        ("--range mutation my.py:f,api_key=sk-12345678 gaussian", "holds a secret"),
        ("--evolution cma --population 8", "nothing to tune"),
        ("--seeds 3", "from 4 to"),
        ("--objective zdt", "a whole suite"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(capsys, words, message):
    assert main(["tune", "--objective", "sphere", *words.split()]) == 2
    assert message in capsys.readouterr().err and not Path("studies").exists()


def test_a_runs_config_is_the_default_to_beat(capsys):
    erl.train(tiny("run", frames=20))
    given = read_config_file(Path("run/config.toml"))
    space = Space(
        given, {"batch_size": 16}, {}, lambda changes: assemble(erl.Config(**given | changes)).config
    )
    assert "learners.gamma" in space.ranges and "batch_size" not in space.ranges
    assert main(["tune", "--config", "run/config.toml", "--range", "learners.gamma", "0.5..2"]) == 2
    assert "The range of learners.gamma includes 2.0" in capsys.readouterr().err


def trials_with(*stages):
    """Each trial is a list of stages, and each of those a list of scores, with None for a broken limit."""
    return [
        Trial(number, {}, [[Result(each, float(each is None)) for each in stage] for stage in own])
        for number, own in enumerate(stages, 1)
    ]


def test_the_worse_half_is_pruned_but_equals_go_on_after_half_a_run():
    prune(trials := trials_with([[1]], [[4]], [[None]], [[3]]))
    assert [each.state for each in trials] == ["pruned", "running", "pruned", "running"]
    prune(trials := trials_with(*[[[0]]] * 4))
    assert not any(each.is_pruned for each in trials)
    prune(trials := trials_with(*[[[0], [5]]] * 4))
    assert [each.is_pruned for each in trials] == [False, False, True, True]


def test_neither_a_broken_limit_nor_one_lucky_run_wins():
    trials = trials_with(
        [[99], [99], [99, 99], [99, 99, 99, None]],
        [[1], [1], [1, 1], [1, 1, 1, 2]],
        [[50], [50], [50, -90]],
        [[70]],
        [[80], [80], [80, 80]],
    )
    trials[4].error = "It failed."
    assert [each.number for each in ranked(trials)] == [2, 3, 4, 1, 5]
    assert best_trial(trials).number == 2 and best_trial([trials[0], *trials[3:]]) is None


@pytest.mark.parametrize(
    ("gain", "fault", "wins", "words"),
    [
        (9, {}, True, "beat the default on 6 fresh seeds"),
        (0.1, {}, False, "could be chance"),
        (-9, {}, False, "the default is better"),
        (9, {"violation": 0.5}, False, "broke the limits on 1 of 6"),
        (9, {"progress": None}, False, "failed on 1 of 6"),
    ],
)
def test_the_verdict_says_plainly_whether_the_default_was_beaten(gain, fault, wins, words):
    noise, results = np.random.default_rng(0).normal(size=(2, 6)), []
    for variant, scores in (("trial", 20 + noise[0] + gain), ("default", 20 + noise[1])):
        for seed, score in enumerate(scores):
            fields = {"progress": pd.DataFrame({"frames": [10], "test_return": [score], "seconds": [2.0]})}
            fields |= fault if (variant, seed) == ("trial", 0) else {}
            results.append(RunResult(variant, "task", seed, "", limit=10, **fields))
    won, verdict = verdict_on(compare_runs(results))
    assert won == wins == ("do not beat" not in verdict) and words in verdict


def test_failed_trials_lose_nothing_and_the_config_repeats_the_confirmed_run(capsys, monkeypatch):
    Path("my.py").write_text(OPERATOR)
    Path("tune.toml").write_text("seeds = 5\nframes = 60\n[ranges]\nmutation.at = [-1, 0.1, 0.3, 2]\n")
    words = "tune --config tune.toml --objective sphere,genes=20 --population 10 --out t"
    assert main([*words.split(), "--mutation", "my.py:put,api_key=sk-4f9a8b7c6d5e"]) == 0
    out = capsys.readouterr().out
    assert "The tuned settings beat the default on 5 fresh seeds" in out and "too low" in out
    table = pd.read_csv("t/trials.csv")
    assert list(table["mutation.at"]) == [0.1, 0.3, 2, -1]  # each once, though 32 trials were allowed
    assert list(table["state"].iloc[[0, 2, 3]]) == ["complete", "pruned", "failed"]
    files = [each for each in Path("t").rglob("*") if each.is_file()]
    assert [each for each in files if b"4f9a8b7c6d5e" in each.read_bytes()] == []

    monkeypatch.setenv("ERL_MUTATION_API_KEY", "sk-4f9a8b7c6d5e")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert main(["--config", "../t/best.toml", "--seed", "1000", "--out", "again"]) == 0
    assert_same_run("again", next(Path("../t/confirmation/runs").glob("*/trial-*/seed-1000")))


def test_an_interrupted_tuning_ends_as_an_unbroken_one_and_can_be_extended(executed, monkeypatch):  # noqa: F811
    settings = SPHERE | {"trials": 10, "ranges": {"population": "5..40", "mutation.eta": "1..50"}}
    whole = tune(**settings, out="whole")
    runs = len(executed)
    assert runs < 8 + 10 * 3 and {each.seed for each in executed} == {0, 1, 2, 3, 1000, 1001, 1002, 1003}

    def interrupt_once(config):
        if len(executed) == runs + 15 and not Path("interrupted").exists():
            Path("interrupted").touch()
            raise KeyboardInterrupt
        return {}

    with monkeypatch.context() as patch:
        patch.setattr("erl.studies.running.data_digests", interrupt_once)
        with pytest.raises(KeyboardInterrupt):
            tune(**settings, out="broken")
    pd.testing.assert_frame_equal(tune(**settings, out="broken").trials, whole.trials)
    assert len(executed) == 2 * runs + 1  # only the interrupted run is taken up twice

    assert len(tune(**settings | {"trials": 99}, time_limit=1e-6, out="whole").trials) == 10
    assert len(executed) == 2 * runs + 1
    assert len(tune(**settings | {"trials": 11}, out="whole").trials) == 11
    for change, message in [
        ({"frames": 200}, "frames was 100"),
        ({"ranges": {"population": "5..50", "mutation.eta": "1..50"}}, "--range was"),
        ({"elite_share": 0.5}, "elite_share was 0.04 and is now 0.5. Put that back"),
    ]:
        with pytest.raises(erl.InputError, match=message):
            tune(**settings | change, out="whole")
    Path("whole/tuning.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(erl.InputError, match="is damaged"):
        tune(**settings, out="whole")


def test_a_trial_that_is_no_better_leaves_the_default_in_the_config():
    """Without learners, a study's own default for the first members is not that of training."""
    task = PENDULUM | {"learners": "none", "hidden": 4, "frames": 100, "population": 4, "test_episodes": 2}
    task |= {"validation_episodes": 1}
    tuning = tune(**task, ranges={"warmup_frames": [1, 2]}, trials=1, seeds=4, out="t")
    assert not tuning.beats_default and "do not beat the default" in tuning.verdict
    assert "warmup_frames" in Path("t/candidate.toml").read_text()
    assert "warmup_frames" not in Path("t/best.toml").read_text()
    erl.train(tuning.config.replace(seed=1000, workers=0, out="again"))
    assert_same_run("again", next(Path("t/confirmation/runs").glob("*/default-*/seed-1000")))


def test_no_trial_wins_if_none_is_feasible():
    Path("my.py").write_text(
        "def f(genomes, rng):\n    return {'fitness': genomes[:, 0], 'violation': 1 + genomes[:, 1] ** 2}\n"
    )
    tuning = tune(**SPHERE | {"objective": "my.py:f,genes=3"}, trials=2, out="t")
    assert (tuning.beats_default, tuning.values) == (False, {}) and (tuning.trials["violation"] >= 1).all()
    assert not Path("t/candidate.toml").exists()


def test_a_trial_that_earns_more_by_breaking_a_constraint_does_not_win():
    Path("my.py").write_text(THROTTLE)
    task = {"env": "my.py:Throttle", "evolution": "my.py:Constant", "constraint": "cost<=0.5", **UNPROBED}
    task |= {"learners": "none", "hidden": 1, "population": 2, "frames": 8, "test_episodes": 2}
    tuning = tune(**task, validation_episodes=2, ranges={"evolution.at": [0.2, 2]}, seeds=4, out="t")
    assert tuning.beats_default and tuning.values == {"evolution.at": 0.2}
    assert list(tuning.trials["violation"] > 0) == [False, True]
