"""PPO's advantages, ratios and clipping against known answers."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from erl.hybrid.build.engine import assemble
from erl.rollout.local import LocalRunner
from portfolio.learners.agent import Episode
from tests.envs import Sampled
from tests.erl.envs.test_masks import Hand
from tests.runs import UNPROBED, tiny


def engine_with(options, **changes):
    return assemble(tiny(None, **{"learners": f"ppo,{options}", "population": 0} | UNPROBED | changes))


def agent_of(engine):
    return engine.portfolio.learners[0].agent


@pytest.mark.parametrize("network", ["plain", "gru"])
def test_advantages_and_targets_are_those_of_a_plain_loop(network):
    agent, generator = (
        agent_of(engine_with("gamma=0.9,gae_lambda=0.8,window=3", network=network)),
        torch.Generator(),
    )
    episodes = [
        Episode(
            *(torch.rand(shape, generator=generator) for shape in ((n + 1, 3), (n, 1), (n,))), ends, {}, None
        )
        for n, ends in ((7, True), (3, False), (1, False))
    ]
    steps, windows, _ = agent.prepare_steps(episodes)
    gains, targets = [], []
    for observations, actions, rewards, ends, _, _ in episodes:
        padded = torch.cat([actions, actions[:1]])
        values = agent.evaluate_actions(observations, agent.actor(observations), padded)[2].tolist()
        gain, own = 0.0, []
        for t in reversed(range(len(rewards))):
            following = 0 if ends and t == len(rewards) - 1 else values[t + 1]
            gain = rewards[t].item() / agent.return_std() + 0.9 * following - values[t] + 0.72 * gain
            own.insert(0, gain)
        gains, targets = gains + own, [*targets, *np.add(own, values[:-1])]
    rows = windows[windows >= 0].sort().values
    np.testing.assert_allclose(steps.targets[rows], targets, atol=1e-5)
    np.testing.assert_allclose(steps.advantages[rows], (gains - np.mean(gains)) / np.std(gains), atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"network": "lstm"},
        {"env": "erl/Catch-v0", "network": "gru,channels=2"},
        {"env": lambda: Sampled(spaces.Discrete(3), spaces.MultiBinary(2))},
        {"env": lambda: Sampled(spaces.Box(0, 1, (2,)), spaces.MultiDiscrete([2, 5])), "network": "gru"},
        {"env": lambda: Hand("info", 2), "action_mask": "legal", "network": "gru"},
    ],
    ids=["box", "memory", "pictures and memory", "binary", "factors", "masks"],
)
def test_before_a_step_every_ratio_is_one_and_after_steps_it_is_not(settings):
    for rate, moves in ((1e-12, False), (0.03, True)):
        engine = engine_with(f"steps=5,epochs=2,window=3,learning_rate={rate}", **settings)
        (measured,) = engine.generation(LocalRunner(engine.tasks)).measurements.values()
        assert (abs(measured["approx_kl"]) > 1e-6) == moves


def test_its_log_probabilities_are_those_of_the_rollouts():
    engine = engine_with("steps=99999", rollouts=60, normalize_observations=False)
    engine.generation(LocalRunner(engine.tasks))
    steps, windows, _ = (agent := agent_of(engine)).prepare_steps(agent.waiting)
    # Without the constant, a Gaussian's mean log-density is -1/2 less its log-deviation.
    assert steps.log_pi[windows[:, 0]].mean().item() == pytest.approx(
        -0.5 - agent.log_spread.item(), abs=0.08
    )


@pytest.mark.parametrize(
    ("log_ratio", "advantage", "moves"), [(0.1, 1, 1), (0.3, 1, 0), (0.3, -1, -1), (-0.3, -1, 0)]
)
def test_a_ratio_past_the_clip_gains_nothing_more(log_ratio, advantage, moves):
    agent = agent_of(engine_with("clip=0.2,value_weight=0", env="CartPole-v1"))
    observations, actions = torch.ones(1, 4), torch.ones(1, 1)

    def log_pi():
        return agent.evaluate_actions(observations, agent.actor(observations), actions)[0].detach()

    before = log_pi()
    agent.minibatch_update(
        observations, actions, before - log_ratio, torch.tensor([advantage]), torch.zeros(1)
    )
    assert (log_pi() - before).sign() == moves
