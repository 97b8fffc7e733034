"""Acting in the kernel plays the episodes that acting in NumPy does."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import erl
from erl.envs.task import open_task
from erl.envs.wrappers import WrapperConfig
from erl.rollout.jobs import TEST, TRAIN, Job
from erl.rollout.kernel_stepping import KernelStepper
from erl.rollout.local import LocalRunner
from populations.networks.acting import Actor, Exploration
from populations.networks.mlp import Mlp
from populations.networks.normaliser import Scaling
from tests.runs import tiny

STEPS = 150  # more than two blocks
SPACES = [
    spaces.Box(-1, 1, (3,)),
    spaces.Box(np.float32([[0, -5]]), np.float32([[2, -4]])),
    spaces.Box(-3, 3, (70,), np.float64),
    spaces.Box(0, 9, (2,), np.int32),
    spaces.Box(0, 1, ()),
    spaces.Discrete(5, start=-2),
    spaces.MultiDiscrete([2, 7, 3], start=[1, 0, 0]),
    spaces.MultiBinary(67),
]


class Scripted(gymnasium.Env):
    """Its observations ignore the actions, so that a rounding cannot grow. It keeps the actions it got."""

    def __init__(self, action_space, got, masked=False, corrupt=None, at=None):
        self.action_space, self.got, self.corrupt, self.at = action_space, got(), corrupt, at
        self.observation_space = spaces.Box(-9, 9, (5,))
        if masked:
            mask = spaces.MultiBinary(spaces.flatdim(action_space))
            self.observation_space = spaces.Dict(seen=self.observation_space, action_mask=mask)

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.steps = 0
        return self.observe(), {}

    def observe(self):
        is_corrupt = self.corrupt == "observation" and self.steps == self.at
        observation = np.full(5, np.nan, np.float32) if is_corrupt else self.observation_space.sample()
        if isinstance(observation, dict):
            counts = np.ravel(getattr(self.action_space, "nvec", 3))
            observation["action_mask"][np.cumsum(counts) - 1 - self.steps % counts] = 1
        return observation

    def step(self, action):
        assert self.action_space.contains(action)
        self.got.append(action)
        self.steps += 1
        reward = np.inf if self.corrupt == "reward" and self.steps == self.at else float(self.steps)
        return self.observe(), reward, self.steps == STEPS, False, {"steps": 1}


def both_ways(space, noise="none", hidden=(70, 9), cap=1000, gain=1.0, **keywords):
    """For the kernel and for NumPy: two episodes, and the actions that the environment got in the first."""
    results = []
    for compiled in (True, False):
        got = []
        keywords |= {"action_space": space, "got": lambda got=got: got}
        task = open_task(Scripted, keywords, WrapperConfig(action_mask="auto"), track_info=("steps",))
        rng, size, head = np.random.default_rng(0), task.observations.size, task.actions.head
        network = Mlp(size, hidden, head)
        weights = network.initial(rng) + rng.normal(0, 0.1, network.layout.size).astype(np.float32)
        scaling = Scaling(*rng.uniform(0.5, 2, (3, size)).astype(np.float32))
        spread = rng.uniform(-7, 3, head.size).astype(np.float32)
        by_state = rng.normal(size=((size, *hidden)[-1], head.size)).astype(np.float32)
        exploration = {
            "none": None,
            "spread": Exploration(spread, correlation=0.5),
            "by state": Exploration(spread, by_state),
            "added": Exploration(action_noise=0.4, correlation=0.9),
            "both": Exploration(spread, by_state, action_noise=0.4),
        }[noise]
        actor = Actor(network, weights * gain, scaling, exploration)
        runner = LocalRunner({TRAIN: replace(task, compiled=compiled)})
        (first,) = runner.play([Job("first", actor, 1, cap, noise_seed=7, record=True)])
        actions = list(got)
        (second,) = runner.play([Job("second", actor.greedy(), 2, cap, record=True)])
        results.append((first, second, actions))
    return results


def summary(episode):
    return repr(replace(episode, steps=bool(episode.steps), crash=bool(episode.crash)))


def assert_alike(results):
    (*ours, our_actions), (*theirs, their_actions) = results
    for episode, expected in zip(ours, theirs, strict=True):
        assert summary(episode) == summary(expected)
        if wanted := expected.steps or expected.crash:
            steps = episode.steps or episode.crash
            np.testing.assert_array_equal(steps.observations, wanted.observations)
            np.testing.assert_array_equal(steps.rewards, wanted.rewards)
            np.testing.assert_allclose(steps.actions, wanted.actions, atol=1e-4)
    assert list(map(type, our_actions)) == list(map(type, their_actions))
    np.testing.assert_allclose(np.array(our_actions), np.array(their_actions), atol=3e-4, strict=True)


@pytest.mark.parametrize("space", SPACES, ids=lambda space: str(space)[:30])
@pytest.mark.parametrize("noise", ["none", "spread", "by state", "added", "both"])
def test_every_kind_of_action_and_noise(space, noise):
    results = both_ways(space, noise)
    assert results[0][0].length == STEPS
    assert_alike(results)


@pytest.mark.parametrize("hidden", [(), (1,), (64,), (129, 3, 65)])
def test_any_layers(hidden):
    assert_alike(both_ways(SPACES[0], "by state", hidden))


@pytest.mark.parametrize("space", [spaces.Discrete(3), spaces.MultiDiscrete([2, 7, 3])], ids=str)
@pytest.mark.parametrize("noise", ["none", "spread", "both"])
def test_masks(space, noise):
    assert_alike(both_ways(space, noise, masked=True))


@pytest.mark.parametrize("cap", [1, 63, 64, 65, 128])
def test_a_cap_at_the_edge_of_a_block(cap):
    results = both_ways(SPACES[0], "both", cap=cap)
    assert (results[0][0].length, results[0][0].capped) == (cap, True)
    assert_alike(results)


@pytest.mark.parametrize("corrupt", ["observation", "reward"])
@pytest.mark.parametrize("at", [1, 64, 65, STEPS])
def test_faults_are_reported_in_the_same_words(corrupt, at):
    results = both_ways(SPACES[0], corrupt=corrupt, at=at)
    assert (f"at step {at} " in results[0][0].fault) != ((corrupt, at) == ("observation", STEPS))
    assert_alike(results)


@pytest.mark.parametrize("space", [SPACES[0], SPACES[5]], ids=str)
def test_no_action_comes_from_weights_that_are_not_finite(space):
    results = both_ways(space, gain=np.float32(np.nan))
    assert results[0][0].fault.startswith("an action is NaN or infinite at step 1") and not results[0][2]
    assert_alike(results)


@pytest.mark.parametrize(("kernel", "streams"), [("auto", {TRAIN, "validation"}), ("torch", set())])
def test_the_kernel_acts_in_all_but_tests(tmp_path, monkeypatch, kernel, streams):
    seen, step = set(), KernelStepper.step
    monkeypatch.setattr(
        KernelStepper,
        "step",
        lambda stepper, buffers, *more: seen.add(buffers[0].job.stream) or step(stepper, buffers, *more),
    )
    erl.train(tiny(tmp_path, kernel=kernel, learners="none"))
    assert seen == streams and TEST not in seen
