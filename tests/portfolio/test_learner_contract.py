"""What every entry of both learner tables must do."""

import numpy as np
import pytest

import erl
from erl.assembly import assemble
from erl.rollout.lockstep import LocalRunner
from populations.networks.acting import greedy_actions
from populations.networks.normaliser import Normaliser
from populations.networks.protocol import ActionHead, outputs_on
from portfolio.learner import ReplaySettings
from portfolio.learners.table import CONTINUOUS, DISCRETE
from tests.portfolio.oracles import BATCH, OBSERVED, make_stack, random_actions
from tests.runs import assert_same_run, log, tiny

ENTRIES = [*(("Pendulum-v1", name) for name in CONTINUOUS), *(("CartPole-v1", name) for name in DISCRETE)]
SCALING = Normaliser(np.zeros(OBSERVED, bool)).scaling
every_learner = pytest.mark.parametrize(("env", "name"), ENTRIES)


def algorithm_of(env, name):
    return (CONTINUOUS if env == "Pendulum-v1" else DISCRETE)[name]


def trained(env, name, options, device="cpu", spoil=False):
    algorithm = algorithm_of(env, name)
    head = ActionHead(2) if env == "Pendulum-v1" else ActionHead(2, (2, 3))
    stack, blueprints, _ = make_stack(algorithm, options, head, device)
    if spoil:
        stack.arrays["actor"][1] = np.nan
    if algorithm.on_policy:
        for row in range(len(options)):
            stack.learn(row, stack._replay, SCALING)
    else:
        stack.train([12] * len(options), SCALING, [np.random.default_rng(row) for row in range(len(options))])
    return stack, blueprints.network


@every_learner
@pytest.mark.parametrize("spoil", [False, True])
def test_changing_or_poisoning_one_row_leaves_the_others_identical(env, name, spoil):
    options = {"max_grad_norm": 0.1} | ({} if algorithm_of(env, name).on_policy else {"priority_exponent": 1})
    clean, _ = trained(env, name, [options] * 3)
    other, _ = trained(env, name, [options, options | {"gamma": 0.5}, options], spoil=spoil)
    for part, values in clean.arrays.items():
        np.testing.assert_array_equal(values[[0, 2]], other.arrays[part][[0, 2]])
    assert not np.array_equal(clean.genome(1), other.genome(1))
    assert [other.healthy(row) for row in range(3)] == [True, not spoil, True]


@every_learner
def test_torch_learns_what_numpy_learns(env, name):
    (on_host, _), (on_device, _) = (
        trained(env, name, [{}, {"gamma": 0.5}], each) for each in ("cpu", "cpu:0")
    )
    for part, values in on_host.row(1).items():
        np.testing.assert_allclose(on_device.row(1)[part], values, rtol=0.01, atol=2e-4, err_msg=part)


@every_learner
def test_a_loaded_genome_comes_back_and_the_critic_tells_actions_apart(env, name):
    stack, network = trained(env, name, [{}, {}])
    rng = np.random.default_rng(0)
    genome = network.initial(rng)
    stack.load(1, genome)
    np.testing.assert_array_equal(stack.genome(1), genome)
    states = np.ones((BATCH, 1 + OBSERVED))
    inputs = np.hstack([states, random_actions(network.head, rng, BATCH)], dtype=np.float32)
    values = stack.view(slice(1, 2)).value(inputs.T[None, None])
    assert values.shape == (1, 1, 1, BATCH) and np.ptp(values) > 1e-4


@pytest.mark.parametrize("options", [{"dueling": False}, {"dueling": True}, {"atoms": 21, "dueling": True}])
def test_a_dqn_migrant_takes_the_action_that_its_learner_values_most(options):
    stack, network = trained("CartPole-v1", "dqn", [options | {"learning_rate": 0.03}])
    states = 3 * np.random.default_rng(0).standard_normal((BATCH, OBSERVED), np.float32)
    joint = np.array(list(np.ndindex(*network.head.choices)))
    inputs = [np.hstack([np.ones((BATCH, 1)), states, [each] * BATCH], dtype=np.float32) for each in joint]
    values = [stack.view(slice(None)).value(each.T[None, None]).ravel() for each in inputs]
    actions = greedy_actions(network.head, outputs_on(network, stack.genome(0), states))
    assert len(np.unique(actions, axis=0)) > 1
    np.testing.assert_array_equal(actions, joint[np.argmax(values, axis=0)])


@every_learner
def test_it_plays_learns_migrates_and_resumes_exactly(tmp_path, env, name):
    replayed = issubclass(algorithm_of(env, name).settings_type, ReplaySettings)
    second = f"{name},gamma=0.9" + replayed * ",priority_exponent=0.7,recent_share=0.2,n_step=2"
    settings = {"env": env, "learners": (name, second), "buffer_size": 300, "split": "fixed", "frames": 800}
    erl.train(tiny(tmp_path / "whole", **settings))
    erl.train(tiny(tmp_path / "parts", **settings | {"frames": 600}))
    assert any((tmp_path / "parts" / "checkpoints").iterdir())
    erl.resume(tmp_path / "parts", frames=800)
    assert_same_run(tmp_path / "whole", tmp_path / "parts")

    learners = log(tmp_path / "whole", "learners").groupby("learner")
    assert (learners.rollouts.sum() > 0).all() and (learners.updates.max() > 0).all()
    assert (learners.critic_loss.count() > 0).all() and not learners.resets.max().any()
    assert (log(tmp_path / "whole", "population").origin == "migrant").any()


@pytest.mark.parametrize(
    ("env", "name", "fitting"),
    [
        ("CartPole-v1", "d4pg", "sac, dqn, rainbow, a2c"),
        ("Pendulum-v1", "rainbow", "sac, td3, ddpg, d4pg, a2c"),
    ],
)
def test_a_learner_for_the_other_kind_of_action_is_refused(tmp_path, env, name, fitting):
    with pytest.raises(erl.InputError, match=f"These do: {fitting}"):
        erl.train(tiny(tmp_path, env=env, learners=name))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("a2c,priority_exponent=1", "no a2c option 'priority_exponent'"),
        ("rainbow,value_low=5", "value_high cannot be 1.0: it must be above value_low"),
        ("rainbow,n_step=0", "n_step cannot be 0"),
    ],
)
def test_impossible_options_are_refused(tmp_path, spec, message):
    with pytest.raises(erl.InputError, match=message):
        erl.train(tiny(tmp_path, env="CartPole-v1", learners=spec))


class Watcher(LocalRunner):
    def __init__(self, tasks):
        super().__init__(tasks)
        self.jobs = []

    def play(self, jobs):
        self.jobs += [job for job in jobs if job.record]
        return super().play(jobs)


def generations(count, **changes):
    engine = assemble(tiny(None, **{"env": "CartPole-v1", "population": 0, "frames": 10**6} | changes))
    runner = Watcher(engine.tasks)
    return engine, [engine.generation(runner) for _ in range(count)], runner.jobs


@pytest.mark.parametrize("overlap", [True, False])
def test_an_on_policy_learner_always_plays_and_learns_only_from_what_its_present_policy_played(overlap):
    engine, reports, jobs = generations(10, learners=("a2c", "dqn"), rollouts=1, overlap=overlap)
    portfolio = engine.portfolio
    assert all(0 in report.rollouts for report in reports) and any(1 in report.rollouts for report in reports)
    assert portfolio.updates[0] == 10 and portfolio.update_shares().tolist() == [0, 1]
    assert len({job.actor.weights.tobytes() for job in jobs if job.policy.endswith("a2c-0")}) == 10
    own_steps = sum(episode.length for report in reports for episode in report.rollouts[0])
    assert (portfolio.replay.producer[: len(portfolio.replay)] == 0).sum() == own_steps

    alone, _, _ = generations(1, learners="a2c", rollouts=1, overlap=overlap)
    beside, _, _ = generations(1, learners=("a2c", "dqn"), rollouts=1, overlap=overlap, buffer_size=3)
    np.testing.assert_array_equal(alone.portfolio.genome(0), beside.portfolio.genome(0))


def test_a_diverged_on_policy_learner_is_reset(caplog):
    engine, _, _ = generations(2, learners="a2c,learning_rate=1e30")
    assert engine.portfolio.resets[0] and "a2c-0 diverged" in caplog.text


def test_each_noisy_rollout_has_its_own_weights_round_the_genome():
    engine, _, jobs = generations(1, learners="dqn,noisy=true", rollouts=200)
    weights = np.array([job.actor.weights for job in jobs])
    first_layer = (weights - engine.portfolio.genome(0))[:, :32]
    # Each factor is the signed root of a normal draw, so it has the variance sqrt(2 / pi).
    assert first_layer.std() == pytest.approx(0.5 / np.sqrt(4) * np.sqrt(2 / np.pi), rel=0.05)
    assert abs(first_layer.mean()) < 0.01 and len(np.unique(weights, axis=0)) == 200
