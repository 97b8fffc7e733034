"""Discrete spaces, the flags that wrap an environment, and short runs that must learn."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import erl
from erl.hybrid.build.engine import assemble
from erl.rollout.jobs import Job
from erl.rollout.local import LocalRunner
from populations.networks.acting import ActorBatch
from populations.networks.table import Table
from portfolio import table
from tests.runs import UNPROBED, log, tiny

# `make oldest` has no torch.
DISCRETE = list(table.DISCRETE)


class Chooser(gymnasium.Env):
    """Ten steps that pay `bonus` each, less the action's distance from `best`. It notes every action."""

    def __init__(self, actions, observations=None, best=0, seen=None, bonus=0.0):
        self.action_space, self.observation_space = actions, observations or spaces.Box(-1, 1, (3,))
        self.best, self.seen, self.bonus = best, [] if seen is None else seen, bonus

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.seen.append(action)
        self.steps += 1
        miss = float(np.abs(np.subtract(action, self.best)).sum())
        info = {"miss": miss, "tick": True, "note": "text"}
        return self.observation_space.sample(), self.bonus - miss, self.steps == 10, False, info


@pytest.mark.parametrize("observations", [spaces.Box(-1, 1, (3,)), spaces.Discrete(4, start=2)])
def test_every_species_and_learner_sends_python_ints_from_the_spaces_start(observations):
    seen = []
    config = tiny(
        None,
        env=lambda: Chooser(spaces.Discrete(3, start=-1), observations, seen=seen),
        learners=tuple(DISCRETE),
        **UNPROBED,
    )
    engine = assemble(config)
    scaling, rng = engine.normaliser.scaling, np.random.default_rng(0)
    members = engine.population.actors(scaling)
    assert isinstance(members[-1].network, Table) == isinstance(observations, spaces.Discrete)
    learners = [engine.portfolio.actor(index, scaling, rng) for index in range(len(DISCRETE))]
    LocalRunner(engine.tasks).play([Job("policy", actor, 0, 10) for actor in members + learners])
    assert len(seen) == 10 * (5 + len(DISCRETE))
    assert {type(action) for action in seen} == {int} and set(seen) == {-1, 0, 1}


FACTORED = [
    (spaces.MultiDiscrete([[2, 5], [3, 1]], start=[[0, -2], [7, 4]]), [[1, -1], [9, 4]]),
    (spaces.MultiBinary(5), [1, 0, 0, 1, 1]),
]


@pytest.mark.parametrize(("actions", "best"), FACTORED, ids=["MultiDiscrete", "MultiBinary"])
@pytest.mark.parametrize("learner", DISCRETE)
def test_each_learner_finds_the_best_choice_of_every_factor(tmp_path, learner, actions, best):
    settings = {
        "population": 0,
        "learners": f"{learner},gamma=0,learning_rate=0.02" + ",steps=100" * (learner == "ppo"),
        "updates_per_frame": 0.2,
    }
    run = erl.train(
        tiny(tmp_path, env=lambda: Chooser(actions, best=best), frames=1000, eval_every=500, **settings)
    )
    assert run.test_return == 0
    action = run.policy.act(np.zeros(3))
    assert action.dtype == actions.dtype and action.tolist() == best


def test_a_factored_action_has_a_head_per_entry_and_not_their_product(tmp_path):
    engine = assemble(tiny(tmp_path, env=lambda: Chooser(spaces.MultiDiscrete([10] * 30))))
    assert engine.portfolio.actor(0, engine.normaliser.scaling).network.head.outputs == 300


@pytest.mark.parametrize(("learner", "share"), [("sac", 1 / 4), ("dqn,epsilon=0.6", 0.6 / 4)])
@pytest.mark.parametrize("correlation", [0, 0.9])
def test_exploration_picks_its_share_of_choices_and_holds_them_as_told(learner, share, correlation):
    spec = f"{learner},correlation={correlation}"
    engine = assemble(tiny(None, env=lambda: Chooser(spaces.Discrete(4)), learners=spec))
    actor = engine.portfolio.actor(0, engine.normaliser.scaling)
    actors = ActorBatch([replace(actor, weights=0 * actor.weights)] * 500, range(500))
    last_choice = np.array([actors.act(np.zeros((500, 3), np.float32))[0] == 3 for _ in range(60)])
    assert last_choice.mean() == pytest.approx(share, abs=0.03)
    again = last_choice[1:][last_choice[:-1]].mean()
    assert again == pytest.approx(correlation + (1 - correlation) * share, abs=0.03)


def test_a_task_that_never_ends_is_cut_at_a_stated_cap_that_still_bootstraps(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("erl.rollout.step_caps._ENDLESS_MILLISECONDS", 0)  # 5,000 steps count as endless
    settings = {
        "env": next(name for name in gymnasium.registry if name.startswith("CliffWalking-")),
        "max_episode_steps": "auto",
        "population": 2,
        "updates_per_frame": 0,
    }
    engine = assemble(tiny(None, frames=10**6, boltzmann_share=0, **settings))
    assert engine.generation(LocalRunner(engine.tasks)).episodes[0].length == 1000
    assert not engine.portfolio.replay.terminal[:1000].any()

    erl.train(tiny(tmp_path, frames=2500, validation_episodes=1, test_episodes=1, **settings))
    assert "cut at 1000 steps" in caplog.text
    assert log(tmp_path).evaluation_frames.iloc[-1] % 1000 == 0


def two_choices(**options):
    return Chooser(spaces.Discrete(2), **options)


def test_training_is_on_one_reward_and_the_test_on_another(tmp_path):
    shaped = {"env": two_choices, "env_kwargs": {"bonus": 100}, "track_info": ("miss", "tick"), "frames": 300}
    run = erl.train(tiny(tmp_path, test_env=two_choices, test_env_kwargs={"bonus": -1}, **shaped))
    last, members = log(tmp_path).iloc[-1], log(tmp_path, "population").dropna(subset="fitness")
    assert run.test_return == -10 - last.info_miss and last.info_tick == 10
    assert (members.fitness == 1000 - members.info_miss).all() and members.info_miss.nunique() > 1
    assert erl.evaluate(tmp_path)["mean"] == run.test_return


def test_a_test_environment_with_other_spaces_is_refused(tmp_path):
    with pytest.raises(erl.InputError, match="does not fit the policy"):
        erl.train(tiny(tmp_path, env="CartPole-v1", test_env="Acrobot-v1"))


def test_frame_skip_repeats_actions_and_reward_scale_reaches_only_the_learners():
    seen = []
    settings = {"frame_skip": 4, "reward_scale": 0.5, "track_info": "tick", "population": 0, "rollouts": 1}
    settings["split"] = "fixed"
    engine = assemble(
        tiny(None, env=lambda: two_choices(seen=seen, bonus=3), **UNPROBED, eval_every=1000, **settings)
    )
    seen.clear()  # the probes have tried the tracked entry
    (episode,) = engine.generation(LocalRunner(engine.tasks)).episodes
    assert engine.budget.frames == 3 and episode.info == {"tick": 10}
    assert seen == episode.steps.actions.repeat(4)[:10].tolist()
    assert episode.total == 30 - sum(seen) == 2 * engine.portfolio.replay.rewards.sum()


def test_atari_trains_from_its_ram(tmp_path):
    pytest.importorskip("ale_py")
    retired = "Pong-ram-v9" if "Pong-ram-v4" in gymnasium.registry else "Pong-ram-v4"  # old ale-py has it
    with pytest.raises(erl.InputError, match="Use --env ALE/Pong-v5"):
        erl.train(tiny(tmp_path, env=retired))
    ram = {"env": "ALE/Pong-v5", "env_kwargs": {"obs_type": "ram"}, "reuse_envs": True, "learners": "dqn"}
    run = erl.train(tiny(tmp_path, frames=80, population=0, rollouts=2, validation_episodes=1, **ram))
    assert log(tmp_path).updates.iloc[-1] > 0 and run.policy.act(np.zeros(128, np.uint8)) in range(6)


def short_run(folder, env, frames, **settings):
    quick = {
        "hidden": (32, 32),
        "critic_hidden": (32, 32),
        "batch_size": 64,
        "warmup_frames": 300,
        "workers": 0,
    }
    erl.train(erl.Config(env=env, frames=frames, out=folder, eval_every=frames // 2, **quick | settings))
    return erl.evaluate(folder, episodes=20, seed=0)


@pytest.mark.parametrize(
    ("learner", "frames"), [("dqn,n_step=3", 6000), ("rainbow", 6000), ("sac", 4000), ("a2c", 6000)]
)
def test_each_discrete_learner_learns_to_balance(tmp_path, learner, frames):
    # A random policy lasts about 22 steps.
    assert short_run(tmp_path, "CartPole-v1", frames, population=0, learners=learner)["mean"] > 90


def test_the_default_portfolio_learns_to_balance(tmp_path):
    assert short_run(tmp_path, "CartPole-v1", 6000)["mean"] > 120


@pytest.mark.parametrize("learner", ["d4pg,n_step=1,atoms=21,noise=0.5", "a2c"])
def test_continuous_learners_find_the_best_action(tmp_path, learner):
    settings = {"population": 0, "learners": f"{learner},gamma=0.5,learning_rate=0.005", "frames": 2500}
    settings |= {"critic_hidden": (32, 32), "updates_per_frame": 0.3, "warmup_frames": 300}
    run = erl.train(
        tiny(
            tmp_path, env=lambda: Chooser(spaces.Box(-2, 2, (2,)), best=[1, -0.5]), eval_every=500, **settings
        )
    )
    np.testing.assert_allclose(run.policy.act(np.zeros(3)), [1, -0.5], atol=0.3)


def test_a_value_range_that_the_returns_outgrow_follows_them(tmp_path):
    settings = {
        "population": 0,
        "learners": "dqn,atoms=21,gamma=0,learning_rate=0.01",
        "updates_per_frame": 0.5,
    }
    erl.train(tiny(tmp_path, env=lambda: two_choices(bonus=-500), frames=600, **settings))
    assert log(tmp_path, "learners").policy_q.iloc[-1] == pytest.approx(-500, abs=10)


def test_hindsight_solves_a_bit_flipping_task_that_defeats_the_same_learner_without_it(tmp_path):
    def success(share):
        learner = f"dqn,gamma=0.8,n_step=1,learning_rate=0.005,hindsight_share={share}"
        settings = {"env_kwargs": {"bits": 9}, "population": 0, "rollouts": 10, "updates_per_frame": 0.25}
        return short_run(tmp_path / str(share), "erl/BitFlip-v0", 8000, learners=learner, **settings)["info"]

    assert success(0.8)["is_success"] >= 0.8 and success(0)["is_success"] <= 0.2
