"""One state, carried alike by rollouts, learners, `act`, `predict`, torch and ONNX."""

import numpy as np
import onnxruntime
import pytest
import torch

import erl
from erl.cli import main
from erl.hybrid.build.engine import assemble
from erl.policies.policy import parts_of
from erl.rollout.local import LocalRunner
from portfolio.learners.batches import Batches
from portfolio.replay.sampling import Sampler
from tests.own_torch import Leaky
from tests.runs import tiny

each_kind = pytest.mark.parametrize("network", ["gru", "lstm", Leaky])
STEPS = np.random.default_rng(0).normal(size=(6, 2, 3)).astype(np.float32)


def policy_with(network):
    return erl.Evolution(env="Pendulum-v1", network=network, hidden=(8, 8)).ask()[0]


@each_kind
def test_every_form_of_a_policy_gives_the_actions_of_one_pass_over_the_episode(tmp_path, network):
    policy = policy_with(network)
    actor = parts_of(policy)[0]
    whole = actor.network.module_with(actor.weights)
    wanted = np.stack(
        [2 * whole(torch.tensor(each))[:, :1].tanh().detach() for each in STEPS.swapaxes(0, 1)], 1
    )
    assert np.abs(wanted[-1] - policy.predict(STEPS[-1])[0]).min() > 1e-4

    policy.save(tmp_path / "policy.safetensors")
    assert main(["export", str(tmp_path)]) == 0
    session, module = onnxruntime.InferenceSession(tmp_path / "policy.onnx"), policy.to_torch()
    state = torch_state = None
    onnx_state = np.zeros((2, module.state_size), np.float32)
    for step, (observations, expected) in enumerate(zip(STEPS, wanted, strict=True)):
        predicted, state = policy.predict(observations, state)
        from_torch, torch_state = module(torch.tensor(observations), torch_state)
        exported, onnx_state = session.run(None, {"observation": observations, "state": onnx_state})
        for found in (predicted, from_torch.detach(), exported):
            np.testing.assert_allclose(found, expected, atol=1e-5)
        np.testing.assert_array_equal(policy.act(observations[0], reset=not step), predicted[0])


def test_an_episodes_start_clears_only_its_own_state():
    policy = policy_with("gru")
    fresh, state = policy.predict(STEPS[0])
    carried = policy.predict(STEPS[0], state)[0]
    mixed = policy.predict(STEPS[0], state, episode_start=np.array([False, True]))[0]
    assert mixed.tolist() == [carried[0].tolist(), fresh[1].tolist()] and carried[1] != fresh[1]
    first = policy.act(STEPS[0, 0])
    assert policy.act(STEPS[0, 0]) != first
    policy.reset()
    assert policy.act(STEPS[0, 0]) == first
    with pytest.raises(erl.InputError, match="state that predict last returned"):
        policy.predict(STEPS[0, 0], state)


def test_stable_baselines_scores_it_as_the_run_did(tmp_path):
    evaluation = pytest.importorskip("stable_baselines3.common.evaluation")
    vectors = pytest.importorskip("stable_baselines3.common.env_util")
    run = erl.train(tiny(tmp_path, network="lstm", learners="none", frames=100))
    envs = vectors.make_vec_env("Pendulum-v1", 2, env_kwargs={"max_episode_steps": 20})
    envs.seed(7)
    theirs = evaluation.evaluate_policy(run.policy, envs, 2)[0]
    assert theirs == pytest.approx(erl.evaluate(run.policy, episodes=2, seed=7)["mean"])


def test_a_window_whose_burn_in_reaches_the_start_shows_the_learner_what_the_rollout_saw():
    settings = {"env": "CartPole-v1", "network": Leaky, "population": 0, "normalize_observations": False}
    engine = assemble(
        tiny(None, learners="dqn,epsilon=0,window=4,burn_in=20,n_step=2", **settings | {"warmup_frames": 999})
    )
    record, (learner,) = engine.generation(LocalRunner(engine.tasks)), engine.portfolio.learners
    replay, actor = engine.portfolio.replay, learner.agent.actor
    outputs = [actor(torch.tensor(each.steps.observations)) for each in record.episodes]
    before, after = (torch.cat([each[part] for each in outputs]) for part in (slice(-1), slice(1, None)))
    batches = Batches(replay, "cpu", engine.normaliser.scaling)
    for rows, (batch,) in batches.of_sequences(
        Sampler(replay, learner.settings), 5, 16, np.random.default_rng(0)
    ):
        torch.testing.assert_close(actor(batch.observations), before[rows])
        torch.testing.assert_close(
            actor(batch.next_observations), after[rows + (replay.steps_left[rows] > 1)]
        )
        assert actor(batch.observations).argmax(1).tolist() == batch.actions[:, 0].tolist()


def test_a_run_that_is_given_the_price_that_another_resolved_takes_as_many_updates():
    """A study does that, and the resolved price includes what the network takes to act."""
    settings = {"env": "CartPole-v1", "network": "gru", "hidden": 4, "critic_hidden": 4, "play": "together"}
    timed, given = (assemble(erl.Config(**settings, frame_cost=each)).config for each in (1 / 64, 1.5))
    assert timed.updates_per_frame == given.updates_per_frame
