import numpy as np
import pytest
from gymnasium import spaces

from erl.demonstrations.cloning import cloned, weights_under
from erl.demonstrations.episodes import Demonstration
from erl.envs.spaces import ObservationCodec
from erl.policies.kinds import module_network
from erl.policies.module_factory import ModuleFactory
from populations.networks.acting import Actor, ActorBatch
from populations.networks.mlp import Mlp
from populations.networks.normaliser import Normaliser, Scaling
from populations.networks.protocol import ActionHead


def clone_of(network, states, actions):
    """`states` and `actions` are by episode."""
    episodes = [Demonstration(*each, None, False) for each in zip(states, actions, strict=True)]
    scaling = Normaliser(np.ones(states.shape[2], bool)).scaling
    return cloned(network, episodes, scaling, np.random.default_rng(0))


def actions_of(actor, states):
    batch = ActorBatch([actor], [0])
    return np.concatenate([batch.act(state[None])[0] for state in states])


def test_a_clone_acts_as_demonstrated_under_any_scaling():
    states = np.random.default_rng(0).normal(size=(1, 100, 2)).astype(np.float32)
    actions = np.tanh(0.5 * states[..., :1] - 0.3 * states[..., 1:])
    clone = clone_of(Mlp(2, (16,), ActionHead(1)), states, actions)
    other = Scaling(np.float32([1, -2]), np.float32([0.5, 3]), np.float32([99, 99]))
    for actor in (clone, Actor(clone.network, weights_under(clone, other), other)):
        assert actions_of(actor, states[0]) == pytest.approx(actions[0], abs=0.1)


def test_a_clone_learns_each_factor_among_its_allowed_choices():
    rng = np.random.default_rng(0)
    signs, allowed = rng.choice([-1, 1], (1, 100, 1)), rng.integers(2, size=(1, 100, 1))
    ones = np.ones_like(signs)
    states = np.concatenate([signs, ones, ones, ones, ones, allowed], axis=2, dtype=np.float32)
    actions = np.concatenate([signs > 0, np.where(allowed, 2, signs < 0)], axis=2)
    clone = clone_of(Mlp(6, (16,), ActionHead(2, (2, 3), mask_at=1)), states, actions)
    assert np.array_equal(actions_of(clone, states[0]), actions[0])


def test_a_network_with_memory_is_cloned_on_whole_sequences():
    states = np.float32([[1, 0, 0], [-1, 0, 0]])[..., None]
    actions = np.float32([[1, 1, 1], [0, 0, 0]])[..., None]
    codec = ObservationCodec.of(spaces.Box(-1, 1, (1,)))
    clone = clone_of(
        module_network(ModuleFactory.chosen("gru", (16,)), codec, ActionHead(1, (2,))), states, actions
    )
    assert np.array_equal([actions_of(clone, each) for each in states], actions)
