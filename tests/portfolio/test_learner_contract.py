"""What every entry of both learner tables must do, in each of its forms."""

import copy

import numpy as np
import pytest
import torch

import erl
from erl.hybrid.build.engine import assemble
from erl.rollout.local import LocalRunner
from populations.networks.acting import greedy_actions
from populations.networks.protocol import ActionHead
from portfolio.learner import LearnerSpec
from portfolio.options import ReplaySettings
from portfolio.table import CONTINUOUS, DISCRETE, Entry, compiled_form
from tests.portfolio.learners import (
    BATCH,
    OBSERVED,
    assert_same_state,
    entry_of,
    learners_of,
    make_setup,
    random_actions,
    random_observations,
    train,
    unscaled,
)
from tests.runs import UNPROBED, assert_same_run, log, tiny

KERNELS = ["compiled", "torch"]
HEADS = {"Pendulum-v1": ActionHead(2), "CartPole-v1": ActionHead(2, (2, 3))}
ENTRIES = [*(("Pendulum-v1", name) for name in CONTINUOUS), *(("CartPole-v1", name) for name in DISCRETE)]


def kernels_of(env, name):
    """Those that give this learner a form of their own."""
    spec = LearnerSpec(name, name, entry_of(name, HEADS[env]).settings_type())
    return KERNELS if compiled_form(spec, make_setup(HEADS[env]), "compiled") else ["torch"]


FORMS = [(env, name, kernel) for env, name in ENTRIES for kernel in kernels_of(env, name)]
every_learner = pytest.mark.parametrize(("env", "name", "kernel"), FORMS)


def is_off_policy(env, name):
    return issubclass(entry_of(name, HEADS[env]).settings_type, ReplaySettings)


def trained(env, name, kernel, options, poison=False):
    setup = make_setup(HEADS[env])
    learners = learners_of(name, options, setup, kernel)
    if poison:
        learners[1].load(learners[1].genome() * np.nan)
    return learners, setup, train(learners, setup, 12)


@every_learner
@pytest.mark.parametrize("poison", [False, True])
def test_changing_or_poisoning_one_learner_leaves_the_others_identical(env, name, kernel, poison):
    options = {"max_grad_norm": 0.1} | ({"priority_exponent": 1} if is_off_policy(env, name) else {})
    clean, _, _ = trained(env, name, kernel, [options] * 3)
    other, _, measured = trained(
        env, name, kernel, [options, options | {"gamma": 0.5}, options], poison=poison
    )
    for row in (0, 2):
        assert_same_state(clean[row], other[row])
    assert not np.array_equal(clean[1].genome(), other[1].genome())
    assert [each is None for each in measured] == [False, poison, False]


@every_learner
def test_after_diverging_and_a_reset_it_is_as_good_as_new(env, name, kernel):
    options = [{"max_grad_norm": 0.1}] * 2
    (_, used), setup, _ = trained(env, name, kernel, options, poison=True)
    _, new = learners_of(name, options, setup, kernel)
    used.reset(np.random.default_rng(1))
    assert train([used], setup, 4) == train([new], setup, 4) != [None]
    assert_same_state(used, new)


@every_learner
def test_a_restored_learner_goes_on_as_the_stored_one(env, name, kernel):
    options = [{"priority_exponent": 1} if is_off_policy(env, name) else {}]
    (stored,), setup, _ = trained(env, name, kernel, options)
    (restored,) = learners_of(name, options, setup, kernel)
    restored.restore(copy.deepcopy(stored.state()))
    assert train([stored], setup, 4, seed=5) == train([restored], setup, 4, seed=5)
    assert_same_state(stored, restored)


@every_learner
def test_a_migrant_acts_as_its_learner(env, name, kernel):
    (learner,), setup, _ = trained(env, name, kernel, [{}])
    (in_torch,) = learners_of(name, [{}], setup, "torch")
    in_torch.restore(learner.state())
    states = np.random.default_rng(0).standard_normal((BATCH, OBSERVED), np.float32)
    expected = in_torch.agent.actor(torch.tensor(states))[:, : setup.network.head.outputs].detach()
    np.testing.assert_allclose(setup.network.outputs_on(learner.genome(), states), expected, atol=1e-6)


@every_learner
def test_a_loaded_genome_comes_back_and_the_critic_tells_actions_apart(env, name, kernel):
    (_, learner), setup, _ = trained(env, name, kernel, [{}, {}])
    rng = np.random.default_rng(0)
    genome = setup.network.initial(rng)
    learner.load(genome)
    kept, actor = learner.genome(), learner.actor(unscaled(OBSERVED))
    exploration = copy.deepcopy(actor.exploration)
    values = learner.value(np.ones((BATCH, OBSERVED)), random_actions(setup.network.head, rng, BATCH))
    assert values.shape == (BATCH,) and np.ptp(values) > 1e-4

    train([learner], setup, 4)
    assert not np.array_equal(learner.genome(), genome)
    np.testing.assert_array_equal([kept, actor.weights], [genome, genome])
    np.testing.assert_equal(vars(actor.exploration), vars(exploration))


@pytest.mark.parametrize(("env", "name", "kernel"), [form for form in FORMS if form[0] == "CartPole-v1"])
def test_what_it_makes_of_a_choice_that_is_never_allowed_changes_nothing(env, name, kernel):
    head = ActionHead(2, (3, 4), mask_at=1)
    setup, rng = make_setup(head), np.random.default_rng(0)
    actions = random_actions(ActionHead(2, (2, 4)), rng, 201)
    observations = random_observations(head, rng, actions)
    observations[np.arange(201), 1 + actions[:, 0]], observations[:, 1 + 2] = 1, 0
    for _ in range(3):  # until nothing else is left in the buffer
        setup.replay.add(observations, actions[:-1], rng.normal(size=200), False, -1)

    outcomes = []
    for bias in (-50, 50):
        (learner,) = learners_of(name, [{"dueling": True} if name == "dqn" else {}], setup, kernel)
        genome = learner.genome()
        setup.network.layout.views(genome)[-1][0, 2] = bias
        learner.load(genome)
        measured = train([learner], setup, 8)
        genome = learner.genome()
        setup.network.layout.views(genome)[-1][0, 2] -= bias
        outcomes.append((measured, genome))
    assert outcomes[0][0] != [None]
    np.testing.assert_equal(*outcomes)


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_temperature_rests_where_a_mask_leaves_no_choice(kernel):
    head = ActionHead(1, (3,), mask_at=OBSERVED)
    setup, rng = make_setup(head, capacity=50), np.random.default_rng(0)
    actions = random_actions(head, rng, 51)
    observations = np.hstack([rng.normal(size=(51, OBSERVED)), np.eye(3)[actions[:, 0]]])
    setup.replay.add(observations, actions[:-1], rng.normal(size=50), False, -1)
    (learner,) = learners_of("sac", [{"alpha": 1, "alpha_learning_rate": 0.1}], setup, kernel)
    assert train([learner], setup, 20)[0]["entropy"] == 0
    assert learner.state()["weights"]["log_alpha"] == 0


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("options", [{"dueling": False}, {"dueling": True}, {"atoms": 21, "dueling": True}])
def test_a_dqn_migrant_takes_the_action_that_its_learner_values_most(options, kernel):
    (learner,), setup, _ = trained("CartPole-v1", "dqn", kernel, [options | {"learning_rate": 0.03}])
    network, states = (
        setup.network,
        3 * np.random.default_rng(0).standard_normal((BATCH, OBSERVED), np.float32),
    )
    joint = np.array(list(np.ndindex(*network.head.choices)))
    values = [learner.value(states, np.array([each] * BATCH)) for each in joint]
    actions = greedy_actions(network.head, network.outputs_on(learner.genome(), states))
    assert len(np.unique(actions, axis=0)) > 1
    np.testing.assert_array_equal(actions, joint[np.argmax(values, axis=0)])


@every_learner
def test_it_plays_learns_migrates_and_resumes_exactly(tmp_path, env, name, kernel):
    name += ",steps=20,epochs=1" * (name == "ppo")
    second = (
        f"{name},gamma=0.9"
        + ("," not in name and is_off_policy(env, name)) * ",priority_exponent=0.7,recent_share=0.2,n_step=2"
    )
    settings = {"env": env, "learners": (name, second), "buffer_size": 150, "split": "fixed", "frames": 240}
    settings |= {"kernel": kernel, "population": 3, "rollouts": 2, "max_episode_steps": 10} | UNPROBED
    erl.train(tiny(tmp_path / "whole", **settings))
    erl.train(tiny(tmp_path / "parts", **settings | {"frames": 170}))
    assert any((tmp_path / "parts" / "checkpoints").iterdir())
    erl.resume(tmp_path / "parts", frames=240)
    assert_same_run(tmp_path / "whole", tmp_path / "parts")

    learners = log(tmp_path / "whole", "learners").groupby("learner")
    assert (learners.rollouts.sum() > 0).all() and (learners.updates.max() > 0).all()
    assert (learners.critic_loss.count() > 0).all() and not learners.resets.max().any()
    assert (log(tmp_path / "whole", "population").origin == "migrant").any()


@pytest.mark.parametrize(
    ("env", "name", "fitting"),
    [
        ("CartPole-v1", "d4pg", "sac, dqn, rainbow, a2c"),
        ("Pendulum-v1", "rainbow", "sac, xqc, td3, ddpg, d4pg, a2c"),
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


def test_a_new_algorithm_needs_only_its_torch_form(tmp_path, monkeypatch):
    monkeypatch.setitem(DISCRETE, "new", Entry(DISCRETE["dqn"].settings_type, "dqn:Dqn"))
    run = erl.train(
        tiny(tmp_path / "run", env="CartPole-v1", learners=["sac", "new"], frames=400, **UNPROBED)
    )
    assert run.config.kernel == "compiled"
    assert log(tmp_path / "run", "learners").groupby("learner").critic_loss.count().all()


@pytest.mark.parametrize(("kernel", "cost"), [("compiled", 0.012455616), ("torch", 1.50113904)])
def test_an_update_costs_what_the_formula_says(kernel, cost):
    (learner,) = learners_of("td3", [{}], make_setup(ActionHead(2), "cpu", (20,), (20,), batch=16), kernel)
    assert learner.update_cost == pytest.approx(cost, rel=1e-9)


class Watcher(LocalRunner):
    def __init__(self, tasks):
        super().__init__(tasks)
        self.jobs = []

    def play(self, jobs):
        self.jobs += [job for job in jobs if job.record]
        return super().play(jobs)


def generations(count, **changes):
    engine = assemble(
        tiny(
            None,
            split="fixed",
            **{"env": "CartPole-v1", "population": 0, "frames": 10**6} | UNPROBED | changes,
        )
    )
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


def test_each_noisy_rollout_has_its_own_weights_around_the_genome():
    engine, _, jobs = generations(1, learners="dqn,noisy=true", rollouts=200)
    weights = np.array([job.actor.weights for job in jobs])
    first_layer = (weights - engine.portfolio.genome(0))[:, :32]
    # Each factor is the signed root of a normal draw, so it has the variance sqrt(2 / pi).
    assert first_layer.std() == pytest.approx(0.5 / np.sqrt(4) * np.sqrt(2 / np.pi), rel=0.05)
    assert abs(first_layer.mean()) < 0.01 and len(np.unique(weights, axis=0)) == 200
