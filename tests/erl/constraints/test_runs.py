"""Whole runs under --constraint."""

import gymnasium
import numpy as np
import pytest

import erl
from erl.cli import main
from erl.hybrid.build.engine import assemble
from erl.rollout.local import LocalRunner
from erl.studies import compare
from tests.runs import UNPROBED, assert_same_run, log, tiny
from tests.stopped_runs import crashed, flags


class Speed(gymnasium.Env):
    """It pays the speed, and a speed above 0.5 costs."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, entry=None, key="cost"):
        self._entry, self._key = entry, key

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([self.np_random.random()]), {}

    def step(self, action):
        info = {self._key: self._entry or float(action[0] > 0.5), "speed": float(action[0])}
        return np.float32([self.np_random.random()]), float(action[0]), False, False, info


SPEED = {"env": f"{__name__}:Speed", "constraint": "cost<=0", **UNPROBED}


def speed(out, **changes):
    return tiny(out, **SPEED | changes)


def settings(out, **changes):
    config = speed(out, **changes)
    return {name: getattr(config, name) for name in config.model_fields_set}


@pytest.mark.parametrize("who", [{}, {"population": 0}, {"learners": "none"}])
def test_the_champion_keeps_the_limit_and_the_logs_have_true_returns(tmp_path, who):
    run = erl.train(
        erl.Config(
            **SPEED | who, max_episode_steps=20, frames=4000, workers=0, out=tmp_path, track_info="speed"
        )
    )
    scored = erl.evaluate(tmp_path, episodes=30, seed=1)
    assert run.violation == scored["violation"] == scored["info"]["cost"] == 0 and 5 < scored["mean"] <= 10
    for name, column in (
        ("progress", "test_return"),
        ("learners", "rollout_return"),
        ("population", "fitness"),
    ):
        assert np.allclose(
            *log(tmp_path, name)[[column, "info_speed"]].astype(float).to_numpy().T, equal_nan=True
        )


def test_a_run_that_keeps_no_limit_says_so_everywhere_and_does_not_stop_at_its_return(tmp_path, capsys):
    changes = {"constraint": ("speed>=-99", "cost<=-1"), "stop_at": -99}
    assert main(["train", *flags(settings(tmp_path, **changes))]) == 1
    out = capsys.readouterr().out
    assert "speed>=-99 is kept" in out and "cost<=-1 is NOT kept: 0 " in out and "found no policy" in out
    run = erl.resume(tmp_path)
    assert run.violation == run.policy.info["violation"] == log(tmp_path).violation.iloc[-1] == 1
    assert run.frames == 1200 and "constraint_not_kept" in [
        each.kind for each in erl.diagnose(tmp_path).findings
    ]
    assert main(["evaluate", str(tmp_path)]) == 0 and "cost<=-1 is NOT kept" in capsys.readouterr().out
    assert main(["resume", str(tmp_path), "--constraint", "cost<=0"]) == 2
    assert "--init-policy" in capsys.readouterr().err


def test_a_run_that_is_stopped_gets_a_whole_check(tmp_path):
    def stop(row):
        raise erl.Stop

    run = erl.train(speed(tmp_path, eval_every=100, validation_episodes=30), on_generation=stop)
    assert run.policy.info["constraints"][0]["episodes"] == 30 + 2


def test_a_study_ranks_such_a_run_last(tmp_path):
    shared = {
        name: value for name, value in settings(None, frames=300).items() if name not in ("out", "constraint")
    }
    variants = {"loose": {"constraint": "cost<=20"}, "impossible": {"constraint": "cost<=-30"}}
    runs = compare(**shared, variants=variants, seeds=[0], out=tmp_path, jobs=1).runs.set_index("variant")
    assert runs.status.to_dict() == {"loose": "finished", "impossible": "infeasible"}
    assert runs.violation["impossible"] >= 30


def test_resuming_and_workers_give_the_same_bytes(tmp_path):
    changes = {"constraint": ("cost<=3", "speed:max<=0.9"), "checkpoint_every": 200, "eval_every": 300}
    erl.train(speed(tmp_path / "unbroken", **changes))
    erl.resume(crashed(settings(tmp_path / "broken", **changes)), workers=1)
    assert_same_run(tmp_path / "unbroken", tmp_path / "broken")
    assert log(tmp_path / "broken", "learners").multiplier_1.nunique() > 2


def slow(observation):
    return [0.25]


@pytest.mark.parametrize(
    "changes",
    [
        {"learners": "xqc"},
        {"env": "tests.team_envs:Shifts", "env_kwargs": {"continuous": True}, "constraint": "cost<=15"},
    ],
    ids=["xqc", "a team"],
)
def test_a_limit_and_a_controller_work_together_and_resume_exactly(tmp_path, changes):
    changes = changes | {"demonstrations": f"{__name__}:slow,episodes=3"}
    changes |= {"frames": 700, "checkpoint_every": 100, "eval_every": 200}
    info = erl.train(speed(tmp_path / "unbroken", **changes)).policy.info
    erl.resume(crashed(settings(tmp_path / "broken", **changes), frames=400))
    assert_same_run(tmp_path / "unbroken", tmp_path / "broken")
    assert info["violation"] == info["controller_violation"] == 0 and info["controller_return"] > 0


def test_the_clone_of_a_controller_is_there_to_fall_back_on_in_the_last_race(tmp_path):
    engine = assemble(speed(tmp_path, demonstrations=f"{__name__}:slow,episodes=3", population=0))
    engine.generation(runner := LocalRunner(engine.tasks))
    engine.evaluate_now(runner)
    engine.evaluate_now(runner)
    assert "the clone" in engine.record.evaluation.validation


def test_the_search_for_a_champion_leaves_the_learners_as_they_were(tmp_path):
    """A champion that seems to reach `stop_at` gets the last race at once, and training may then go on."""
    states = []
    for evaluates in False, True:
        engine = assemble(speed(tmp_path, eval_every=300))
        runner = LocalRunner(engine.tasks)
        for generation in range(3):
            engine.generation(runner)
            if evaluates and generation == 1:
                assert engine.portfolio.updates.any()
                engine.evaluate_now(runner)
        states.append(engine.portfolio.state())
    np.testing.assert_equal(*states)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"constraint": "costs<=1"}, "no 'costs' in the info.*Did you mean cost"),
        ({"constraint": "fuel<=1"}, "no 'fuel' in the info.*has: cost, speed"),
        ({"constraint": "episode_len>=5"}, "Did you mean episode_length"),
        ({"test_env_kwargs": {"key": "price"}}, "The test environment gave no 'cost'"),
        ({"env_kwargs": {"entry": "high"}}, "must be one number, not 'high'"),
        ({"constraint": "episode_length>=21"}, "cut at 20 steps"),
        ({"constraint": "speed:max<=0", "frame_skip": 2}, "would miss the skipped steps"),
        ({"env": "CartPole-v1", "constraint": "episode_length>=9", "learners": "exit"}, "knows no costs"),
    ],
)
def test_a_limit_that_cannot_work_is_refused_and_leaves_no_folder(tmp_path, changes, message):
    with pytest.raises(erl.InputError, match=message):
        erl.train(speed(tmp_path / "run", **changes))
    assert not (tmp_path / "run").exists()


def test_a_cost_of_nan_stops_the_run(tmp_path):
    with pytest.raises(erl.RunError, match=r"info\['cost'\] was NaN or infinite"):
        erl.train(speed(tmp_path, env=lambda: Speed(np.nan)))


@pytest.mark.parametrize(("own", "expected"), [({}, 200), ({"validation_episodes": 3}, 3)])
def test_a_limit_that_is_added_to_a_runs_config_gets_the_whole_check(tmp_path, own, expected):
    config = erl.Config(env=SPEED["env"], max_episode_steps=2, frames=20, workers=0, **own, **UNPROBED)
    erl.train(config.replace(out=tmp_path / "first"))
    main(["--config", f"{tmp_path}/first/config.toml", "--constraint", "cost<=2", "--out", f"{tmp_path}/new"])
    assert erl.resume(tmp_path / "new").config.validation_episodes == expected
