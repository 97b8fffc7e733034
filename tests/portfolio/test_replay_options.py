"""Priorities, recent steps and hindsight."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import erl
from erl.envs.bit_flip import BitFlipEnv
from erl.envs.task import open_task
from erl.hybrid.build.engine import assemble
from erl.hybrid.build.goals import goals_of
from populations.networks.protocol import ActionHead
from portfolio.options import ReplaySettings
from portfolio.replay.hindsight import Goals
from portfolio.replay.priorities import SumTree
from portfolio.replay.sampling import Sampler
from portfolio.replay.store import Replay
from tests.portfolio.learners import DEVICES, learners_of, make_setup, train, unscaled
from tests.runs import UNPROBED, tiny


def add_steps(replay, count, terminated=False):
    replay.add(np.zeros((count + 1, 1)), np.zeros((count, 1)), np.ones(count), terminated, -1)


def sampler_over(steps, capacity=8, **options):
    replay = Replay(capacity, 1, 1)
    add_steps(replay, steps)
    return Sampler(replay, ReplaySettings(**options)), replay


def frequencies(sampler, size, weighted=False):
    rows, weights = sampler.choose(100, 500, np.random.default_rng(0))
    return np.bincount(rows.ravel(), weights.ravel() * 500 if weighted else None, size) / rows.size


@pytest.mark.parametrize("capacity", [1, 2, 5, 1000])
def test_the_tree_finds_what_a_running_sum_finds(capacity):
    rng, tree, leaves = np.random.default_rng(0), SumTree(capacity), np.zeros(capacity)
    for count in (capacity, 3, 40):
        rows = rng.integers(capacity, size=count)
        leaves[rows] = values = rng.integers(1, 100, count)
        tree.set(rows, values)
        shares = rng.random(200)
        assert tree.total == leaves.sum()
        assert (tree.find(shares) == leaves.cumsum().searchsorted(shares * leaves.sum(), "right")).all()


@pytest.mark.parametrize(("exponent", "expected"), [(1, [1, 4, 9, 16, 0]), (0.5, [1, 2, 3, 4, 0.03])])
def test_frequencies_match_the_priorities(exponent, expected):
    sampler, _ = sampler_over(5, priority_exponent=exponent)
    np.testing.assert_allclose(frequencies(sampler, 8), [0.2] * 5 + [0] * 3, atol=0.003)
    sampler.priorities.record(np.arange(5), np.array([1.0, 4, 9, 16, 0]))
    np.testing.assert_allclose(frequencies(sampler, 5), np.divide(expected, sum(expected)), atol=0.003)


@pytest.mark.parametrize(("exponent", "expected"), [(0, [1, 4, 9, 16]), (0.5, [1, 2, 3, 4]), (1, [1] * 4)])
def test_importance_weights_undo_their_share_of_the_bias(exponent, expected):
    sampler, _ = sampler_over(4, priority_exponent=1, importance_exponent=exponent)
    frequencies(sampler, 4)
    sampler.priorities.record(np.arange(4), np.array([1.0, 4, 9, 16]))
    np.testing.assert_allclose(frequencies(sampler, 4, True), np.divide(expected, sum(expected)), atol=0.005)


def test_a_new_step_gets_the_highest_priority_and_not_that_of_the_row_it_overwrites():
    sampler, replay = sampler_over(4, capacity=4, priority_exponent=1)
    frequencies(sampler, 4)
    sampler.priorities.record(np.arange(4), np.array([0.0, 1, 1, 4]))
    sampler.priorities.record(np.arange(2), np.array([np.nan, 50]))
    add_steps(replay, 1)
    np.testing.assert_allclose(frequencies(sampler, 4), [0.4, 0.1, 0.1, 0.4], atol=0.003)


@pytest.mark.parametrize(
    ("kernel", "device"), [("compiled", "cpu"), *(("torch", device) for device in DEVICES)]
)
def test_each_learner_prioritises_the_steps_that_surprise_it(kernel, device):
    setup = make_setup(ActionHead(1, (3,)), device)
    learners = learners_of(
        "dqn", [{"priority_exponent": 1, "gamma": 0, "learning_rate": 1e-9}, {}], setup, kernel
    )
    setup.replay.rewards[:] = 0
    setup.replay.rewards[77] = 10
    train(learners[:1], setup, 200)
    prioritised, uniform = (learner.state()["priorities"] for learner in learners)
    assert prioritised["leaves"][77] == pytest.approx(10, abs=1)
    assert np.median(prioritised["leaves"]) < 1 and uniform is None


@pytest.mark.parametrize("priority_exponent", [0, 1])
def test_the_recent_share_comes_from_behind_the_write_position(priority_exponent):
    sampler, _ = sampler_over(9, recent_share=0.6, recent_steps=2, priority_exponent=priority_exponent)
    np.testing.assert_allclose(frequencies(sampler, 8), [0.35] + [0.05] * 6 + [0.35], atol=0.01)


def test_own_recent_steps_are_the_learners_newest_also_around_the_end_of_the_ring():
    sampler, replay = sampler_over(2, recent_share=1, recent_steps=3, recent_own=True)
    assert np.flatnonzero(frequencies(sampler, 8)).tolist() == [0, 1]  # it has none yet
    for count, producer in ((3, 0), (3, 1), (1, 0), (1, 1)):
        replay.add(np.zeros((count + 1, 1)), np.zeros((count, 1)), np.ones(count), False, producer)
    assert np.flatnonzero(frequencies(sampler, 8)).tolist() == [0, 3, 4]


@pytest.mark.parametrize("kernel", ["compiled", "torch"])
def test_each_learner_of_a_run_knows_its_own_steps(tmp_path, kernel):
    own = "recent_share=1,recent_own=true,gamma=0,learning_rate=1e-9"
    learners = [f"sac,{own}", f"td3,{own}", f"sac,{own}"]
    portfolio = assemble(tiny(tmp_path, learners=learners, kernel=kernel, allocator="uniform")).portfolio
    for producer, reward in ((-1, 1000), (0, 2000), (1, 3000), (2, 4000)):
        portfolio.replay.add(np.zeros((2, 3)), np.zeros((1, 1)), np.full(1, reward), False, producer)
    portfolio.schedule_updates(6)
    measured = portfolio.train(unscaled(3), np.random.default_rng)
    errors = [measured[index]["critic_loss"] ** 0.5 for index in range(3)]
    assert errors == pytest.approx([2000, 3000, 4000], abs=2)


def relabelled(ends_at_goal, **options):
    """Distinct (position, goal, return, discount, next position) of walks that never meet their goal, 99."""
    replay = Replay(4, 2, 1)
    for walk in ([50, 51, 52], [0, 1, 2, 3], [10, 11]):  # the first is overwritten, and the second wraps
        observations = np.column_stack([walk, np.full(len(walk), 99)])
        replay.add(observations, np.zeros((len(walk) - 1, 1)), np.full(len(walk) - 1, -1), False, -1)

    def met(achieved, desired):
        return (achieved == desired)[:, 0]

    goals = Goals(slice(0, 1), slice(1, 2), lambda *pair: met(*pair) - 1.0, met if ends_at_goal else None)
    sampler = Sampler(replay, ReplaySettings(gamma=0.5, **options), goals)
    samples, ((now,), (later,)) = sampler.sample_with_observations(2, 2000, np.random.default_rng(0))
    (positions, goals), (next_positions, next_goals) = now[1].T, later[1].T
    assert (goals == next_goals).all()
    columns = positions, goals, samples.returns[1], samples.discounts[1], next_positions
    return set(zip(*columns, strict=True)), np.mean(goals != 99)


def test_hindsight_takes_goals_from_later_in_the_episode_and_ends_sums_there():
    samples, _ = relabelled(True, hindsight_share=1, n_step=2)
    assert samples == {
        (0, 1, 0, 0, 1), (0, 2, -1, 0, 2), (0, 3, -1.5, 0.25, 2),
        (1, 2, 0, 0, 2), (1, 3, -1, 0, 3), (2, 3, 0, 0, 3), (10, 11, 0, 0, 11),
    }  # fmt: skip


def test_hindsight_relabels_its_share_and_goes_on_past_a_goal_that_ends_nothing():
    samples, share = relabelled(False, hindsight_share=0.7, n_step=2)
    assert share == pytest.approx(0.7, abs=0.03)
    assert {each[1:] for each in samples if each[0] == 1} == {
        (2, -0.5, 0.25, 3),
        (3, -1, 0.25, 3),
        (99, -1.5, 0.25, 3),
    }


class Reach(gymnasium.Env):
    """A goal task in which nothing moves, with the space and the reward function that it is given."""

    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, goal, reward=None, desired=None):
        self.observation_space = spaces.Dict(achieved_goal=goal, desired_goal=desired or goal)
        if reward:
            self.compute_reward = reward

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return False


def test_compute_reward_gets_goals_in_their_own_units_and_is_scaled():
    goal = spaces.MultiDiscrete([3, 2], start=[-1, 5])
    task = open_task(lambda: Reach(goal, lambda achieved, desired, info: (desired - achieved) @ [10, 1]), {})
    observations = {"achieved_goal": np.array([[-1, 5], [1, 6]]), "desired_goal": np.array([[1, 6], [0, 6]])}
    encoded, goals = task.observations.encode(observations, batched=True), goals_of(task, reward_scale=2)
    pair = encoded[:, goals.achieved], encoded[:, goals.desired]
    assert goals.reward(*pair).tolist() == [42, -20]
    assert goals.terminated(*pair).tolist() == [False, False]


BOX = spaces.Box(0, 1, (2,))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": "Pendulum-v1"}, "no such entries"),
        ({"env": lambda: Reach(BOX)}, "no such method"),
        ({"env": lambda: Reach(BOX, desired=spaces.Box(0, 1, (3,)))}, "spaces differ"),
        ({"env": lambda: Reach(BOX, lambda a, b, info: np.linalg.norm(a - b))}, "1 values for 3 pairs"),
        ({"env": lambda: Reach(BOX, lambda a, b, info: a[:, 0] * np.nan)}, "NaN"),
        ({"env": "erl/BitFlip-v0", "frame_skip": 2}, "skipped frames"),
    ],
)
def test_hindsight_is_refused_where_it_cannot_work(tmp_path, changes, message):
    with pytest.raises(erl.InputError, match=message):
        erl.train(tiny(tmp_path / "run", learners="sac,hindsight_share=0.8", **changes, **UNPROBED))
    assert not (tmp_path / "run").exists()


def test_bit_flip_rewards_as_compute_reward_says_and_ends_at_the_goal():
    env = BitFlipEnv(6)
    observation, _ = env.reset(seed=1)
    wrong = np.flatnonzero(observation["achieved_goal"] != observation["desired_goal"])
    for bit in wrong:
        observation, reward, terminated, _, info = env.step(bit)
        assert reward == env.compute_reward(*observation.values(), info) == -(bit != wrong[-1]).astype(int)
        assert terminated == info["is_success"] == (bit == wrong[-1])
