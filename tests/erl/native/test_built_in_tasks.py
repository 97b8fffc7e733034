"""The built-in tasks in C, step by step against the Python tasks whose equations they share."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import erl

TWINS = {
    f"erl/{name}": name
    for name in ("CartPole-v1", "Acrobot-v1", "Pendulum-v1", "MountainCar-v0", "MountainCarContinuous-v0")
} | {"erl/DeceptiveMaze-v0": "erl/Maze-v0"}
BUILT_IN = [*TWINS, "erl/SparseSwingUp-v0"]
OPTIONS = {
    "erl/CartPole-v1": {"sutton_barto_reward": True},
    "erl/Pendulum-v1": {"g": 3.7},
    "erl/MountainCar-v0": {"goal_velocity": 0.04},
}
ROUTE = [(0.1, 0.72), (0.6, 0.72), (0.95, 0.95)]


def purposeful(name, observation):
    """Actions that reach the goals and the walls, which random ones rarely do."""
    if "MountainCar" in name:
        return (
            np.sign(observation[1:] + np.float32(1e-9)) if "Continuous" in name else 2 * (observation[1] > 0)
        )
    if "Acrobot" in name:
        return 2 * (observation[5] > 0)
    if "Maze" in name:
        goal = ROUTE[0 if observation[1] < 0.7 else 1 if observation[0] < 0.58 else 2]
        return np.clip(25 * (goal - observation), -1, 1).astype(np.float32)
    return np.float32([2 * np.sign(observation[2])]) if "Pendulum" in name else int(observation[2:].sum() > 0)


@pytest.mark.parametrize(("name", "options"), [*((name, {}) for name in TWINS), *OPTIONS.items()])
def test_each_step_is_that_of_the_python_task(name, options):
    ours, theirs = gymnasium.make(name, **options), gymnasium.make(TWINS[name], **options)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert ours.spec.max_episode_steps == theirs.spec.max_episode_steps
    assert ours.spec.reward_threshold == theirs.spec.reward_threshold
    theirs.action_space.seed(0)
    terminations = 0
    for seed in range(4):
        observation, ends = ours.reset(seed=seed)[0], []
        np.testing.assert_allclose(observation, theirs.reset(seed=seed)[0], atol=1e-7)
        while not any(ends):
            # Rounding grows in these systems, so the Python task starts each step from the same state.
            if "Acrobot" in name or "Pendulum" in name or "CartPole" in name:
                state = ours.unwrapped._memory.state.view(float)
                theirs.unwrapped.state = state[1:3].copy() if "Pendulum" in name else state[:4].copy()
            action = purposeful(name, observation) if seed % 2 else theirs.action_space.sample()
            observation, reward, *ends, _ = ours.step(action)
            expected = theirs.step(action)
            np.testing.assert_allclose(observation, expected[0], atol=1e-4 if "Continuous" in name else 1e-6)
            assert reward == pytest.approx(expected[1], abs=1e-6) and tuple(ends) == expected[2:4]
        terminations += ends[0]
    assert terminations or "Pendulum" in name


@pytest.mark.filterwarnings("ignore:.*(infinity|normalized)")
@pytest.mark.parametrize("name", BUILT_IN)
def test_it_passes_gymnasiums_checks_and_its_file_has_its_time_limit(name):
    env = gymnasium.make(name)
    check_env(env.unwrapped)
    assert env.unwrapped.simulator.time_limit == env.spec.max_episode_steps


def test_the_sparse_swing_up_pays_nothing_for_random_actions_and_can_be_solved():
    env = gymnasium.make("erl/SparseSwingUp-v0")
    env.action_space.seed(0)

    def score(controller):
        (observation, _), total = env.reset(seed=1), 0
        for _ in range(300):
            observation, reward, *_ = env.step(controller(*observation))
            total += reward
        return total

    def pump_then_balance(cosine, sine, spin):
        energy = spin**2 / 2 + 15 * (cosine - 1)
        return [-10 * sine - 2 * spin if cosine > 0.97 else -energy * spin]

    assert score(lambda *_: env.action_space.sample()) == 0
    assert score(pump_then_balance) >= env.spec.reward_threshold


def test_it_says_that_it_cannot_be_filmed():
    with pytest.raises(erl.InputError, match=r"cannot be drawn.*--env"):
        gymnasium.make("erl/CartPole-v1", render_mode="rgb_array")
