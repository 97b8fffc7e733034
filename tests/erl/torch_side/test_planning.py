import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.utils.env_checker import check_env

import erl
from erl.cli import main
from erl.envs.push import Push
from erl.hybrid.build.engine import assemble
from erl.rollout.local import LocalRunner
from portfolio.learners.expert_iteration import ExpertIteration
from tests.runs import UNPROBED, assert_same_run, tiny

every_planner = pytest.mark.parametrize("name", ["exit", "muzero"])


class Lock(gymnasium.Env):
    """The code 2, 0, 1 earns 1. A wrong digit ends it, though a first 1 earns 0.2. 3 is forbidden."""

    observation_space, action_space = Box(0, 1, (4,)), Discrete(4)
    steps_taken, bait, code = 0, 0.2, (2, 0, 1)

    def action_masks(self):
        return [True, True, True, False]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return np.eye(4, dtype=np.float32)[0], {}

    def step(self, action):
        assert action != 3
        Lock.steps_taken += 1
        is_right, self.place = action == self.code[self.place], self.place + 1
        reward = float(is_right and self.place == len(self.code)) + self.bait * (self.place == action == 1)
        return (
            np.eye(4, dtype=np.float32)[self.place],
            reward,
            not is_right or self.place == len(self.code),
            False,
            {},
        )


class Unbaited(Lock):
    """A model cannot look past a bait to what it has never seen."""

    bait, code = 0, (2, 0)


class Coin(gymnasium.Env):
    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(action == self.np_random.integers(2)), True, False, {}


def alone(out, learners, **changes):
    settings = {"env": Lock, "action_mask": "action_masks()", "population": 0, "frames": 150, **UNPROBED}
    return tiny(out, **settings | {"learners": learners, "hidden": (16,)} | changes)


def test_the_expert_teaches_the_apprentice_and_the_logs_tell_them_apart(tmp_path):
    idle = erl.train(alone(tmp_path / "idle", "exit,learning_rate=1e-9", frames=30, seed=1)).log("learners")
    assert idle.apprentice_return.iloc[-1] <= 0.2 and idle.expert_return.mean() > 0.8
    run = erl.train(alone(tmp_path / "run", "exit,learning_rate=0.01,reuse=8", reward_scale=1000, seed=1))
    last = run.log("learners").iloc[-1]
    assert run.test_return == last.apprentice_return == 1 and 500 < last.policy_q < 1100


def test_muzero_learns_the_lock_without_a_step_of_its_own(tmp_path):
    run = erl.train(
        alone(
            tmp_path,
            "muzero,learning_rate=0.01,reuse=32,unroll=2,simulations=6",
            env=Unbaited,
            frames=600,
            batch_size=64,
            rollouts=8,
            eval_every=10**6,
        )
    )
    log = run.log("learners")
    assert run.test_return == erl.evaluate(tmp_path, env=Unbaited, search=True)["mean"] == 1
    assert log.model_loss.iloc[-1] < log.model_loss[0] / 2 and not log.search_steps.any()


def test_steps_inside_the_search_are_counted_and_charged():
    engine = assemble(alone(None, "exit", eval_every=10**6))
    Lock.steps_taken, searches = 0, engine.portfolio.searches[0]
    record = engine.generation(LocalRunner(engine.tasks))
    assert searches.steps == Lock.steps_taken - engine.budget.frames > engine.budget.frames
    assert record.costs["learners"] > (searches.steps + engine.budget.frames) * engine.config.frame_cost


def test_evaluate_can_search_and_the_search_does_not_foresee_luck(tmp_path, capsys):
    run = erl.train(alone(tmp_path / "lock", "exit,learning_rate=1e-9", frames=5, seed=1))
    assert run.test_return < erl.evaluate(run.folder, env=Lock, search=64)["mean"] == 1
    run = erl.train(alone(tmp_path / "coin", "exit,simulations=4", env=Coin, action_mask="none", frames=5))
    assert (
        main(["evaluate", str(run.folder), "--env", f"{__name__}:Coin", "--search", "--episodes", "200"]) == 0
    )
    assert 0.35 < float(capsys.readouterr().out.split("mean return ")[1].split()[0]) < 0.65
    with pytest.raises(erl.InputError, match="has no search"):
        erl.evaluate(erl.train(tiny(tmp_path / "sac", frames=5)).folder, search=True)


@every_planner
def test_beside_others_it_migrates_and_resumes_to_the_same_bytes_whatever_the_workers(tmp_path, name):
    settings = {
        "env": "erl/Push-v0",
        "learners": [f"{name},simulations=3,reuse=2", "dqn"],
        "max_episode_steps": 6,
        "population": 3,
        "split": "fixed",
    }
    whole = erl.train(tiny(tmp_path / "whole", **settings, frames=200, migrants=2, elite_share=0))
    erl.train(tiny(tmp_path / "cut", **settings, frames=111, migrants=2, elite_share=0))
    assert_same_run(
        whole.folder, erl.resume(tmp_path / "cut", frames=200, workers=2 * (name == "muzero")).folder
    )
    assert f"{name}-0" in set(whole.log("population").ancestor)


def test_a_users_class_and_network_can_search():
    class Mine(ExpertIteration):
        def __init__(
            self,
            kit,
            *,
            simulations=2,
            root="puct",
            exploration=1,
            optimism=0,
            skip_repeats=False,
            n_step=1,
            steps=99,
            reuse=1,
            value_weight=1,
        ):
            super().__init__(kit)

    erl.learners.check(Mine, "erl/Catch-v0", hidden=8, network="cnn,channels=2")


class Shallow(Lock):
    def __deepcopy__(self, memo):
        return self


class Wired(Lock):
    def __init__(self):
        self.socket = (each for each in ())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"env": "LunarLander-v3", "action_mask": "none"},
            "searches copies of LunarLander-v3, but .* use muzero",
        ),
        ({"env": Shallow}, "a copy behaved differently|after a copy had played"),
        ({"env": Wired}, "cannot pickle"),
        ({"env": "Pendulum-v1", "action_mask": "none"}, "does not fit the continuous"),
        ({"network": "gru"}, "without memory"),
    ],
    ids=["box2d", "shared", "uncopyable", "continuous", "memory"],
)
def test_what_cannot_be_searched_is_refused_before_a_folder_is_made(tmp_path, settings, message):
    with pytest.raises(erl.InputError, match=message):
        erl.train(alone(tmp_path / "run", "exit", **settings))
    assert not (tmp_path / "run").exists()


def test_every_pushing_puzzle_has_a_solution_and_unseen_ones_are_never_trained_on():
    check_env(Push(), skip_render_check=True)
    starts = [
        {env.reset(seed=seed)[0]["view"].tobytes() for seed in range(100)}
        for env in (Push(), Push(unseen=True))
    ]
    assert not starts[0] & starts[1]
    for seed in range(5):
        (env := Push()).reset(seed=seed)
        queue, is_solved = [(env._cells, env._player)], False
        seen = set(queue)
        while not is_solved:
            before = queue.pop(0)
            for action in range(4):
                env._cells, env._player = before
                is_solved |= env.step(action)[2]
                queue += {(env._cells, env._player)} - seen
                seen.add((env._cells, env._player))
