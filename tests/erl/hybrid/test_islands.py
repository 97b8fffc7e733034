"""Whole runs with native islands."""

import gymnasium
import numpy as np
import pytest

import erl
from erl.cli import main
from erl.errors import InputError
from erl.hybrid.build.engine import assemble
from erl.rollout.runners import open_runner
from tests.runs import TINY, assert_same_run, log, tiny
from tests.stopped_runs import killed_runs, linux_only

# Frames that count as dear use up the learners' head start at once.
BRISK = {"frame_cost": 1.9, "play": "together", "island_size": 4, "frames": 3000}
SIDES = ["learners", "population", "es-island-0", "genetic-island-1"]


class Mirror(gymnasium.Env):
    """It pays for an action equal to the observation, which a linear policy soon finds."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, unit=1.0):
        self._unit = unit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._sign = np.ones(1, np.float32)
        return self._sign, {}

    def step(self, action):
        reward, self._sign = float(action[0] * self._sign[0]), -self._sign
        return self._sign, self._unit * reward, False, False, {}


# Learners that cannot learn, beside a population that cannot change.
HOPELESS = BRISK | {
    "env": f"{__name__}:Mirror",
    "learners": "td3,learning_rate=1e-12,noise=0.01",
    "warmup_frames": 20,
    "mutation_rate": 0,
    "crossover_rate": 0,
    "population": 3,
    "islands": "es,linear=true",
    "frames": 5000,
}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return erl.train(tiny(tmp_path_factory.mktemp("islands") / "run", **BRISK))


def test_the_log_says_who_got_the_compute(whole):
    sides = whole.log("islands")
    assert sides.side.tolist() == SIDES * len(whole.log())
    np.testing.assert_allclose(sides.groupby("generation").share.sum(), 1)
    assert sides.query("side == 'learners'").share.tolist() == whole.log().gradient_share.tolist()
    assert sides.tail(2).generations.min() >= 1 and sides.tail(2).level.notna().all()
    assert whole.frames == 3000 and main(["plot", str(whole.folder)]) == 0


def test_workers_and_extending_change_no_byte(whole, tmp_path):
    erl.train(tiny(tmp_path, **BRISK | {"frames": 2100, "workers": 2}))
    erl.resume(tmp_path, frames=3000)
    assert_same_run(whole.folder, tmp_path)


@linux_only
def test_kills_change_no_byte(tmp_path):
    settings = TINY | BRISK | {"checkpoint_every": 500, "frames": 2200}
    begun, checkpointed = killed_runs(tmp_path, 4, settings)
    assert checkpointed > 1
    for folder in begun:
        erl.resume(folder)
        assert_same_run(tmp_path / "unbroken", folder)
    assert log(tmp_path / "unbroken", "islands").generations.tail(2).all()


def test_a_leading_native_gets_the_compute_and_is_the_champion(tmp_path):
    run = erl.train(tiny(tmp_path, **HOPELESS))
    assert run.log().champion_origin.iloc[-1] == "es-island-0" and run.test_return > 18
    assert run.log("islands").query("side == 'es-island-0'").share.max() > 0.5
    assert run.policy.act([-1.0])[0] < -0.9


def test_only_lessons_enter_replay_and_no_migrant_enters_an_island(tmp_path):
    engine = assemble(tiny(tmp_path, **HOPELESS | {"islands": "genetic", "island_size": 8}))
    runner, native_frames, (island,) = open_runner(engine.config, engine.tasks), 0, engine.islands.all
    while engine.budget.left:
        native_frames += sum(engine.generation(runner).island_frames.values())
        assert not any(member.ancestor for member in island.population.members)
    lessons = len(engine.portfolio.replay) - (engine.budget.frames - native_frames)
    assert 0 < lessons <= 2 * 20 * (island.generation + 1)
    assert any(member.ancestor for member in engine.population.members)


def test_the_unit_of_rewards_changes_no_decision_of_the_default(tmp_path):
    small, large = (
        erl.train(tiny(tmp_path / str(n), **BRISK, env=f"{__name__}:Mirror", env_kwargs={"unit": 2.0**n}))
        for n in (-14, 14)
    )
    assert small.log("islands").share.tolist() == large.log("islands").share.tolist()
    assert small.log("learners").updates.tolist() == large.log("learners").updates.tolist()
    assert large.test_return == pytest.approx(2**28 * small.test_return)


@pytest.mark.parametrize(
    "changes",
    [{"split": "fixed"}, {"learners": "none"}, {"population": 0}, {"frame_cost": 5}, {"islands": "none"}],
    ids=str,
)
def test_some_runs_have_no_islands(tmp_path, changes):
    assert erl.train(tiny(tmp_path, frames=20, **changes)).config.islands == ()
    assert not (tmp_path / "islands.csv").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"islands": "es", "learners": "none"}, "Use --evolution"),
        ({"islands": "map-elites"}, "needs behaviour"),
        ({"islands": "ess"}, "es"),
    ],
)
def test_islands_that_cannot_work_are_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        erl.train(tiny(tmp_path / "run", **changes))
    assert not (tmp_path / "run").exists()
