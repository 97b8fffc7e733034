"""Cases in which variation or noise could easily do next to nothing, or far too much."""

import numpy as np
import pytest

import erl
from populations import Context, mutation
from populations.networks.acting import Actor, ActorBatch, Exploration
from populations.networks.mlp import Mlp
from populations.networks.normaliser import Normaliser
from populations.networks.protocol import ActionHead
from tests.quirky_envs import Copy


class Constant(Copy):
    """The best action is 0.7, whatever it shows. Doing nothing scores -9.8."""

    length = 20

    def step(self, action):
        self.target = self.draw(None)
        observation, _, *rest = super().step(action)
        return observation, -((float(action[0]) - 0.7) ** 2), *rest


def test_evolution_alone_finds_a_constant_action(tmp_path):
    config = erl.Config(env=Constant, learners="none", frames=20_000, workers=0, out=tmp_path)
    assert erl.train(config).test_return > -0.25


def test_proximal_leaves_insensitive_genes_nearly_alone():
    network, rng = Mlp(3, (16,), ActionHead(1)), np.random.default_rng(0)
    parent = rng.normal(0, 0.3, (1, network.layout.size)).astype(np.float32)
    network.layout.views(parent)[1][..., :8] = -100  # dead neurons
    context = Context(network, rng.normal(size=(256, 3)).astype(np.float32), None)
    children = mutation.proximal(parent.repeat(50, axis=0), network.layout, rng, context=context, sigma=0.01)
    assert network.layout.views(children - parent)[0][..., :8].std() < 0.02


@pytest.mark.parametrize("factors", [1, 128, 300])
def test_a_draw_is_kept_as_often_as_told_with_any_number_of_factors(factors):
    network = Mlp(1, (1,), ActionHead(factors, (4,) * factors))
    scaling, noise = Normaliser(np.zeros(1, bool)).scaling, Exploration(action_noise=1.0, correlation=0.9)
    actors = ActorBatch([Actor(network, np.zeros(network.layout.size, np.float32), scaling, noise)], [0])
    choices = np.array([actors.act(np.zeros((1, 1), np.float32))[0][0] for _ in range(2000)])
    assert (choices[1:] == choices[:-1]).mean() == pytest.approx(0.9 + 0.1 / 4, abs=0.025)
