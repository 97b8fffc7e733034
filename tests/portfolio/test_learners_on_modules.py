"""What Rainbow and A2C do differently on a torch module than on the plain network."""

import numpy as np
import pytest
import torch
from torch import nn

import erl
from erl.hybrid.build.engine import assemble
from portfolio.learners.agent import Batch
from portfolio.learners.networks import concatenated
from tests.runs import UNPROBED, tiny


def engine_with(**settings):
    return assemble(tiny(None, population=0, **settings | UNPROBED))


def test_rainbow_samples_the_weights_of_linear_layers_and_leaves_convolutions_alone():
    engine = engine_with(env="erl/Catch-v0", network="cnn,channels=1", learners="rainbow,atoms=5")
    (learner,), scaling = engine.portfolio.learners, engine.normaliser.scaling
    means, actor = learner.genome(), learner.actor(scaling, np.random.default_rng(0))
    for segment in actor.network.layout.segments:
        is_changed = (segment.view(actor.weights) != segment.view(means)).any()
        assert is_changed == (not segment.name.startswith("encoder")), segment.name
    np.testing.assert_array_equal([learner.genome(), learner.actor(scaling).weights], [means, means])


def test_c51_on_a_module_learns_each_actions_return_with_base_logits_from_its_critic():
    options = "dqn,atoms=11,learning_rate=0.01,tau=1"
    agent = engine_with(env="CartPole-v1", network="gru", learners=options).portfolio.learners[0].agent
    observations = concatenated([torch.ones(1, 4)] * 2, has_memory=True)
    actions, returns = torch.tensor([[0.0], [1.0]]), torch.tensor([-0.5, 0.7])
    for _ in range(60):
        agent.update(
            Batch(observations, actions, returns, torch.zeros(2), observations, torch.full((2,), 0.5))
        )
    torch.testing.assert_close(agent.value(observations, actions), returns, atol=0.1, rtol=0)
    assert agent.actor(observations)[0].argmax() == 1
    torch.testing.assert_close(agent.target_critics.state_dict(), agent.critics.state_dict())


def test_a_recurrent_network_sees_each_episode_of_a_batch_from_its_own_start():
    agent = engine_with(network="gru", learners="a2c").portfolio.learners[0].agent
    episodes = [torch.rand(length, 3) for length in (2, 5, 1)]
    together = concatenated(episodes, has_memory=True)
    torch.testing.assert_close(agent.actor(together), torch.cat([agent.actor(each) for each in episodes]))


class WithoutLinearLayers(nn.Module):
    def __init__(self, space, outputs):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(space.shape[0], outputs))

    def forward(self, observations):
        return observations @ self.weight


def test_noisy_weights_are_refused_where_they_would_leave_no_exploration():
    with pytest.raises(erl.InputError, match=r"nn\.Linear layer.*noisy=false"):
        engine_with(env="CartPole-v1", network=WithoutLinearLayers, learners="rainbow")
