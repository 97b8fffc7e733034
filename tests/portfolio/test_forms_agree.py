"""The kernel equals the torch form over several updates, from sampling the buffer to Adam's moments."""

import copy
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from populations.networks.normaliser import Scaling
from populations.networks.protocol import ActionHead
from portfolio.kernel.compiled_learner import CompiledLearner
from portfolio.replay.hindsight import Goals
from tests.portfolio.learners import (
    DEVICES,
    adam_states,
    learners_of,
    make_setup,
    observed,
    random_observations,
)

UPDATES = 6
BOX, SINGLE, FACTORED = ActionHead(3), ActionHead(1, (4,)), ActionHead(3, (2, 4, 3))
MASKED = ActionHead(3, (2, 4, 3), mask_at=2)
LARGE_STEPS = {"learning_rate": 3e-3, "tau": 0.3, "max_grad_norm": 0.05}
RECENT = {"n_step": 7, "gamma": 0.9, "recent_share": 0.4, "recent_steps": 45}
# Widths and batches on both sides of a register's and a panel's size. A capacity of 130 makes the ring wrap.
ODD = {"hidden": (67, 5, 17), "critic_hidden": (131,), "batch": 70, "capacity": 130}
LARGE = {"hidden": (64, 64), "critic_hidden": (64, 33, 48), "batch": 128}
SMALLEST = {"hidden": (1,), "critic_hidden": (3,), "batch": 1}
LINEAR = {"hidden": (), "critic_hidden": (), "batch": 65}
NORMALISED = {"normalize_rewards": True, "gamma": 0.9}
CASES = {
    "td3": ("td3", BOX, {}, {}),
    "td3 large steps": ("td3", BOX, LARGE_STEPS | {"target_noise": 1.0, "target_noise_clip": 0.9}, LARGE),
    "td3 three critics": ("td3", ActionHead(7), RECENT | {"critics": 3, "policy_delay": 3}, ODD),
    "td3 own steps": ("td3", BOX, RECENT | {"recent_own": True, "actor_learning_rate": 1e-4}, ODD),
    "td3 priorities": ("td3", BOX, RECENT | {"priority_exponent": 1}, ODD),
    "td3 redistributed": ("td3", BOX, RECENT | NORMALISED | {"spread": "on"}, ODD),
    "td3 layer norm": ("td3", BOX, LARGE_STEPS | {"layer_norm": True}, LARGE),
    "sac layer norm": ("sac", BOX, {"layer_norm": True}, LARGE),
    "sac odd layer norm": ("sac", ActionHead(9), {"layer_norm": True, "policy_delay": 1}, ODD),
    "ddpg": ("ddpg", ActionHead(1), {}, LINEAR),
    "sac": ("sac", BOX, {}, LARGE),
    "sac large steps": ("sac", BOX, LARGE_STEPS | {"alpha": 2.0, "target_entropy": 1.0}, {}),
    "sac undelayed": ("sac", ActionHead(9), RECENT | {"policy_delay": 1, "alpha_learning_rate": 0.1}, ODD),
    "sac least": ("sac", ActionHead(1), {}, SMALLEST),
    "sac hindsight": ("sac", BOX, {"hindsight_share": 0.6, "n_step": 2}, ODD),
    "sac normalised": ("sac", BOX, NORMALISED | {"n_step": 3}, {}),
    "sac normalised hindsight": ("sac", BOX, NORMALISED | {"hindsight_share": 0.6}, {}),
    "xqc": ("xqc", BOX, {}, LARGE),
    "xqc large steps": ("xqc", BOX, LARGE_STEPS | {"alpha": 2.0, "atoms": 2, "critics": 3}, {}),
    "xqc blocks": ("xqc", BOX, {}, LARGE | {"critic_hidden": (48, 70, 48, 17, 48)}),
    "xqc a block between plain layers": ("xqc", BOX, {}, ODD | {"critic_hidden": (9, 20, 33, 18, 33, 33)}),
    "xqc odd": ("xqc", ActionHead(9), RECENT | {"critics": 1, "policy_delay": 1, "atoms": 70}, ODD),
    "xqc priorities": ("xqc", BOX, {"priority_exponent": 0.5, "value_low": 3.0, "value_high": 4.0}, LINEAR),
    "discrete sac": ("sac", SINGLE, {"policy_delay": 1, "alpha": 2.0}, LARGE),
    "discrete sac factored": ("sac", FACTORED, LARGE_STEPS | RECENT | {"entropy_share": 0.999}, ODD),
    "discrete sac masked": ("sac", MASKED, {"alpha_learning_rate": 0.1, "priority_exponent": 0.5}, ODD),
    "discrete sac wide": ("sac", ActionHead(1, (70,), mask_at=0), {}, {}),
    "dqn": ("dqn", SINGLE, {"tau": 0.5}, SMALLEST),
    "dqn normalised": ("dqn", SINGLE, NORMALISED, {}),
    "dqn double": ("dqn", FACTORED, LARGE_STEPS | {"double": True}, LARGE),
    "dqn dueling": ("dqn", FACTORED, RECENT | {"dueling": True, "tau": 1.0}, LINEAR),
    "dqn masked": ("dqn", MASKED, {"n_step": 2}, {}),
    "dqn masked double dueling": ("dqn", MASKED, LARGE_STEPS | {"double": True, "dueling": True}, ODD),
    "dqn hindsight": ("dqn", SINGLE, {"hindsight_share": 0.8, "priority_exponent": 0.6}, {}),
}
GOALS = Goals(slice(0, 2), slice(3, 5), lambda achieved, desired: -np.abs(achieved - desired).sum(1))


def split_mix(key, index):
    z = (key + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


class KernelDraws:
    """A generator that gives a torch learner the rows and the noise that `random.h` gives the kernel."""

    ROWS, TARGET, ACTOR = range(3)

    def __init__(self, rng, name, settings):
        self._seed, self.random = rng.bit_generator.random_raw(), rng.random
        self.bit_generator = rng.bit_generator
        if settings.get("priority_exponent") or settings.get("hindsight_share"):
            self.integers = rng.integers
        self._uses = self._noise_uses(settings.get("policy_delay", 2) if name in ("sac", "xqc") else None)

    def _noise_uses(self, actor_period):
        for update in count():
            yield update, self.TARGET
            if actor_period and (update + 1) % actor_period == 0:
                yield update, self.ACTOR

    def _bits(self, update, purpose, dimension, samples):
        key = split_mix(split_mix(self._seed, update), 3 * dimension + purpose)
        return [split_mix(key, sample) for sample in range(samples)]

    def integers(self, high, size):
        updates = [self._bits(update, self.ROWS, 0, size[1]) for update in range(size[0])]
        return np.array([[bits * high >> 64 for bits in update] for update in updates])

    def standard_normal(self, shape, dtype):
        use = next(self._uses)
        bits = np.array([self._bits(*use, dimension, shape[1]) for dimension in range(shape[0])], np.uint64)
        u, v = ((bits >> 41) + 0.5) / 2**23, (bits % 2**23 + 0.5) / 2**23
        return np.sqrt(-2 * np.log(u)) * np.sin(np.pi * (v - 0.5))


def scaling_for(head):
    """One that clips some entries, and lets a mask through."""
    size, rng = observed(head), np.random.default_rng(3)
    columns = np.array([rng.normal(0, 0.3, size), rng.uniform(0.5, 2, size), np.full(size, 1.5)], np.float32)
    if head.mask_at is not None:
        columns[:2, head.mask_at : head.mask_at + sum(head.choices)] = [[0], [1]]
    return Scaling(*columns)


def assert_agree(compiled, in_torch, measured, expected, setup, learning_rate):
    assert measured == pytest.approx(expected, rel=1e-3, abs=1e-5)
    state, weights = compiled.state(), in_torch.state()["weights"]
    assert state["weights"].keys() == weights.keys()
    for name, values in weights.items():
        # Adam turns the rounding of a tiny gradient into a share of its step, so that sets the scale.
        np.testing.assert_allclose(state["weights"][name], values, 1e-6, 0.005 * learning_rate, err_msg=name)
    moments, expected_moments = adam_states(compiled), adam_states(in_torch)
    assert moments.keys() == expected_moments.keys() != set()
    for key, values in expected_moments.items():
        largest = max(
            np.abs(each).max() for other, each in expected_moments.items() if other[::2] == key[::2]
        )
        np.testing.assert_allclose(moments[key], values, rtol=1e-6, atol=1e-3 * largest, err_msg=str(key))
    if state["priorities"]:
        leaves = in_torch.state()["priorities"]["leaves"]
        np.testing.assert_allclose(state["priorities"]["leaves"], leaves, rtol=1e-3, atol=1e-3)

    head, rng = setup.network.head, np.random.default_rng(0)
    actions = setup.replay.read(192, 200)["steps"][:, observed(head) :][:, : head.size]
    states = random_observations(head, rng, actions)
    np.testing.assert_allclose(compiled.value(states, actions), in_torch.value(states, actions), atol=1e-4)
    np.testing.assert_allclose(compiled.genome(), in_torch.genome(), atol=0.005 * learning_rate)
    noise, torch_noise = (vars(each.actor(None).exploration) for each in (compiled, in_torch))
    for name, value in torch_noise.items():
        assert noise[name] == (None if value is None else pytest.approx(value, abs=1e-4))


def both_forms(case, device="cpu"):
    name, head, options, sizes = CASES[case]
    setup = replace(make_setup(head, **sizes), goals=GOALS)
    (compiled,) = learners_of(name, [options], setup, "compiled")
    (in_torch,) = learners_of(name, [options], replace(setup, device=device), "torch")
    assert isinstance(compiled, CompiledLearner) and not isinstance(in_torch, CompiledLearner)
    return compiled, in_torch, setup


def train_on_the_same_draws(compiled, in_torch, name, options, seed=0):
    scaling = scaling_for(compiled.head)
    compiled.assign(UPDATES, scaling, np.random.default_rng(seed))
    in_torch.assign(UPDATES, scaling, KernelDraws(np.random.default_rng(seed), name, options))
    return compiled.train(), in_torch.train()


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("device", DEVICES)
def test_the_kernel_equals_the_torch_form(device, case):
    (name, _, options, _), (compiled, in_torch, setup) = CASES[case], both_forms(case, device)
    if name == "xqc":
        # At first some units are always active, so their biases have no gradient but for rounding errors.
        # Adam makes whole steps of those, which differ between the forms, until it has seen a real gradient.
        compiled.assign(60, scaling_for(compiled.head), np.random.default_rng(1))
        compiled.train()
        in_torch.restore(copy.deepcopy(compiled.state()))
    initial = compiled.genome()
    measured = train_on_the_same_draws(compiled, in_torch, name, options)
    assert_agree(compiled, in_torch, *measured, setup, options.get("learning_rate", 1e-3))
    assert np.abs(compiled.genome() - initial).max() > 1e-4


@pytest.mark.parametrize(
    "case", ["td3 priorities", "sac large steps", "xqc odd", "discrete sac masked", "dqn dueling"]
)
@pytest.mark.parametrize("is_trained", [False, True])
def test_each_form_continues_from_the_checkpoint_of_the_other(case, is_trained):
    (name, _, options, _), (compiled, in_torch, setup) = CASES[case], both_forms(case)
    for learner in (compiled, in_torch):
        learner.reset(np.random.default_rng(5))
    if is_trained:
        train_on_the_same_draws(compiled, in_torch, name, options)
    from_torch, from_kernel, _ = both_forms(case)
    from_torch.restore(copy.deepcopy(in_torch.state()))
    from_kernel.restore(copy.deepcopy(compiled.state()))
    for pair in ((compiled, from_kernel), (from_torch, in_torch)):
        assert pair[0].actor(None).exploration.action_noise == pair[1].actor(None).exploration.action_noise
        measured = train_on_the_same_draws(*pair, name, options, seed=1)
        assert_agree(*pair, *measured, setup, options.get("learning_rate", 1e-3))


def test_they_agree_where_every_step_is_terminal():
    compiled, in_torch, setup = both_forms("discrete sac")
    setup.replay.steps_left[:], setup.replay.terminal[:] = 1, True
    measured = train_on_the_same_draws(compiled, in_torch, "sac", CASES["discrete sac"][2])
    assert_agree(compiled, in_torch, *measured, setup, 1e-3)


def test_they_agree_where_the_log_std_is_clipped_and_actions_saturate():
    setup = make_setup(BOX)
    (compiled,), (in_torch,) = (learners_of("sac", [{}], setup, each) for each in ("compiled", "torch"))
    for learner in (compiled, in_torch):
        learner.state()["weights"]["actor.inner.4.bias"][:] = [20, 0, -1, -1, -9, 4]
    measured, expected = train_on_the_same_draws(compiled, in_torch, "sac", {})
    assert measured == pytest.approx(expected, rel=0.01)
    gradients, expected = (
        np.concatenate([adam_states(each)["actor_optimiser", index, "exp_avg"].ravel() for index in range(6)])
        for each in (compiled, in_torch)
    )
    # Near a bound, 1 - action ** 2 has only a few bits, and the forms round it differently.
    np.testing.assert_allclose(gradients, expected, atol=0.03 * np.abs(expected).max())
    assert (gradients[-6:] == 0).tolist() == [True, False, False, False, True, True]


def test_the_kernels_draws_are_standard_normal_and_independent():
    draws = KernelDraws(np.random.default_rng(0), "sac", {"policy_delay": 1})
    noise = np.vstack([draws.standard_normal((2, 5000), np.float32) for _ in range(4)])
    np.testing.assert_allclose(np.cov(noise), np.eye(8), atol=0.07)
    assert abs(noise.mean()) < 0.02 and (noise**4).mean() == pytest.approx(3, abs=0.15)
