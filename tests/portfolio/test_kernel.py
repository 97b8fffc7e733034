"""The compiled kernel as a program: its memory, its threads and its bits on each instruction set."""

import ctypes
import shutil
import threading

import numpy as np
import pytest

import erl
from erl.hybrid.build.engine import assemble
from populations.networks.protocol import ActionHead
from portfolio.kernel import compiled_learner, library, parts
from portfolio.kernel.structures import aligned_zeros
from tests.portfolio.learners import OBSERVED, assert_same_state, learners_of, make_setup, train, unscaled
from tests.runs import UNPROBED, log, tiny

MASKED = ActionHead(2, (9, 4), mask_at=OBSERVED)
ALGORITHMS = [
    ("sac", ActionHead(7), {}),
    ("td3", ActionHead(1), {"critics": 3}),
    ("sac", MASKED, {}),
    ("dqn", MASKED, {"double": True, "dueling": True}),
]
SAMPLING = {"n_step": 100, "recent_share": 0.5, "recent_own": True, "max_grad_norm": 1}
ODD = {"hidden": (67, 5), "critic_hidden": (33, 113), "batch": 70, "capacity": 130}
every_algorithm = pytest.mark.parametrize(("name", "head", "options"), ALGORITHMS)


def trained(name, head, options):
    setup = make_setup(head, **ODD)
    learners = learners_of(name, [options | SAMPLING], setup, "compiled")
    assert train(learners, setup, 12) != [None]
    return learners[0]


@every_algorithm
@pytest.mark.parametrize("sizes", [ODD, {"hidden": (1,), "critic_hidden": (), "batch": 1, "capacity": 1}])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_poisoned_data_is_reported_and_nothing_is_written_out_of_bounds(
    monkeypatch, name, head, options, sizes, poison
):
    margins = []

    def fenced(count):
        floats = aligned_zeros(count + 256)
        floats[:128] = floats[-128:] = 7
        margins.extend([floats[:128], floats[-128:]])
        return floats[128:-128]

    for module in (compiled_learner, parts):
        monkeypatch.setattr(module, "aligned_zeros", fenced)
    setup = make_setup(head, **sizes)
    learners = learners_of(name, [options | SAMPLING | {"max_grad_norm": 0}], setup, "compiled")
    assert train(learners, setup, 2) != [None]
    setup.replay.steps[::2], setup.replay.rewards[:] = poison, poison
    assert train(learners, setup, 4) == [None]
    assert margins and (np.array(margins) == 7).all()


@every_algorithm
def test_splitting_the_updates_into_calls_changes_nothing(monkeypatch, name, head, options):
    whole = trained(name, head, options)
    monkeypatch.setattr(compiled_learner, "_CALL_MS", 0)
    assert_same_state(trained(name, head, options), whole)


@pytest.mark.parametrize("level", library.processor_levels()[1:])
def test_narrower_registers_learn_the_same(monkeypatch, tmp_path, level):
    best = [trained(*algorithm) for algorithm in ALGORITHMS]
    narrower = ctypes.CDLL(str(library.build(level, tmp_path, "-Wall", "-Wextra", "-Werror")))
    monkeypatch.setattr(compiled_learner, "load_kernel", lambda: narrower)
    for algorithm, expected in zip(ALGORITHMS, best, strict=True):
        learner = trained(*algorithm)
        if level == "baseline":  # it has no fused multiply-add, so it rounds differently
            np.testing.assert_allclose(learner.genome(), expected.genome(), atol=2e-5)
        else:
            assert_same_state(learner, expected)


def test_denormal_numbers_are_flushed_within_a_call_only():
    setup = make_setup(ActionHead(1, (3,)))
    setup.replay.steps[:, 0] = 0  # so that the weights of that input get no gradient
    (learner,) = learners_of("dqn", [{}], setup, "compiled")
    learner.parts["actor"].first_moment[0, 1] = 1e-37
    train([learner], setup, 30)
    assert learner.parts["actor"].first_moment[0, 1] == 0
    assert 0 < np.float32(1e-37) * np.float32(0.9**30) < np.finfo(np.float32).tiny


def test_python_runs_during_a_call(monkeypatch):
    monkeypatch.setattr(compiled_learner, "_CALL_MS", 1e9)
    setup = make_setup(ActionHead(1, (3,)))
    (learner,) = learners_of("dqn", [{}], setup, "compiled")
    thread, seen = threading.Thread(target=train, args=([learner], setup, 30_000)), set()
    thread.start()
    while thread.is_alive():
        seen.add(int(learner.parts["actor"].steps))
    assert seen - {0, 30_000}


def test_an_empty_buffer_and_a_mask_beyond_the_observation_are_refused():
    setup = make_setup(ActionHead(1, (3,)))
    setup.replay.written = 0
    with pytest.raises(ValueError, match="buffer is empty"):
        train(learners_of("dqn", [{}], setup, "compiled"), setup, 1)
    with pytest.raises(ValueError, match="does not fit in the observation"):
        learners_of("dqn", [{}], make_setup(ActionHead(1, (3,), mask_at=OBSERVED + 1)), "compiled")


def filled_portfolio(threads):
    learners = ["sac", "td3,priority_exponent=1", "d4pg", "sac,n_step=3", "d4pg", "ddpg"]
    portfolio = assemble(tiny(None, learners=learners, allocator="uniform")).portfolio
    portfolio.threads, rng = threads, np.random.default_rng(0)
    portfolio.replay.add(
        rng.normal(size=(101, 3)), rng.uniform(-1, 1, (100, 1)), rng.normal(size=100), False, 0
    )
    portfolio.schedule_updates(600)
    return portfolio


def test_results_do_not_depend_on_the_number_of_threads():
    outcomes = []
    for threads in (1, 2, 9):
        portfolio = filled_portfolio(threads)
        measured = portfolio.train(unscaled(3), np.random.default_rng)
        assert list(measured) == list(range(6))
        outcomes.append((measured, portfolio.state()))
    np.testing.assert_equal(outcomes[1:], [outcomes[0]] * 2)


def test_learners_update_concurrently_and_an_error_on_a_thread_is_raised(monkeypatch):
    all_inside, caller = threading.Barrier(4, timeout=20), threading.current_thread()

    def meet(learner):
        all_inside.wait()
        if threading.current_thread() is not caller:
            raise MemoryError

    monkeypatch.setattr(compiled_learner.CompiledLearner, "train", meet)
    with pytest.raises(MemoryError):
        filled_portfolio(5).train(unscaled(3), np.random.default_rng)


@pytest.mark.parametrize(
    ("settings", "kernel", "forms"),
    [
        ({"learners": ["sac", "d4pg"]}, "compiled", ["CompiledSac", "Torch"]),
        ({"learners": ["sac", "a2c"], "kernel": "torch"}, "torch", ["Torch", "Torch"]),
        ({"learners": ["sac", "td3,device=cpu"], "device": "cpu:0"}, "compiled", ["Torch", "CompiledTd3"]),
        ({"learners": ["sac,precision=bf16"]}, "compiled", ["Torch"]),
        ({"learners": ["sac"], "critic_network": "gru"}, "compiled", ["Torch"]),
        ({"env": "CartPole-v1", "learners": ["rainbow", "dqn,atoms=3"]}, "compiled", ["Torch"] * 2),
        ({"env": "CartPole-v1", "learners": ["rainbow,noisy=false,atoms=1"]}, "compiled", ["CompiledDqn"]),
        ({"env": "erl/MemoryPlacement-v0", "learners": ["sac"]}, "torch", ["Torch"]),
    ],
)
def test_the_kernel_follows_from_the_settings(tmp_path, settings, kernel, forms):
    engine = assemble(tiny(tmp_path, **UNPROBED | settings))
    assert engine.config.kernel == kernel
    learners = engine.portfolio.learners
    assert [type(learner).__name__.removesuffix("Learner") for learner in learners] == forms


@pytest.mark.parametrize(("first", "second"), [("compiled", "torch"), ("torch", "compiled")])
def test_a_run_resumes_with_the_other_kernel_and_keeps_what_it_had_spent(tmp_path, first, second):
    stays, changes = tmp_path / "stays", tmp_path / "changes"
    erl.train(tiny(stays, learners=["sac", "td3"], kernel=first, frames=300, split="fixed", **UNPROBED))
    assert f'kernel = "{first}"' in (stays / "config.toml").read_text()
    shutil.copytree(stays, changes)
    before = log(stays)["updates"].iloc[-1]
    run = erl.resume(changes, frames=400, kernel=second)
    assert run.finished and log(changes)["updates"].iloc[-1] > before > 0
    assert f'kernel = "{second}"' in (changes / "config.toml").read_text()

    old, new = (assemble(run.config.replace(kernel=each)).portfolio for each in (first, second))
    old.updates += 1000
    new.restore(old.state())
    assert new.update_cost() != old.update_cost() and new.spent() == pytest.approx(old.spent())
