"""Learners on a torch device. `cpu:0` takes the path that a GPU takes; the CUDA cases need a real one."""

import shutil

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

import erl
from erl.cli import main
from erl.hybrid.build.engine import assemble
from portfolio.table import CONTINUOUS, DISCRETE
from tests.own_torch import Busy, Reinforce
from tests.portfolio.learners import unscaled
from tests.runs import UNPROBED, assert_same_run, log, tiny

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
on_each_device = pytest.mark.parametrize("device", ["cpu:0", pytest.param("cuda", marks=needs_gpu)])
LEARNERS = [("Pendulum-v1", name) for name in CONTINUOUS] + [("CartPole-v1", name) for name in DISCRETE]
OFF_POLICY = [
    (env, name) for env, name in LEARNERS if "tau" in (CONTINUOUS | DISCRETE)[name].settings_type.model_fields
]
# What makes the host wait for a GPU.
READS = {"cpu", "item", "tolist", "__bool__", "__float__", "__int__", "__index__", "__array__", "nonzero"}
CONVERSIONS = {"tensor", "as_tensor", "new_tensor"}


class DeviceUse(TorchFunctionMode):
    """Counts reads of the device, and notes NumPy operands, which only a tensor on the CPU would accept."""

    def __init__(self):
        super().__init__()
        self.calls, self.reads, self.mixed = 0, 0, set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        operands = [*args, *(kwargs or {}).values()]
        operands += [part for each in operands if isinstance(each, tuple) for part in each]
        masked = name == "__getitem__" and any(
            getattr(each, "dtype", None) is torch.bool for each in operands[1:]
        )
        self.calls += 1
        self.reads += name in READS or masked
        if name == "__array__" or (
            name not in CONVERSIONS and any(isinstance(each, np.ndarray) for each in operands)
        ):
            self.mixed.add(name)
        return function(*args, **kwargs or {})


def eager(table):
    return [name + ",steps=20" * (name == "ppo") for name in table]


def small(out, **changes):
    return tiny(
        out, **{"frames": 300, "split": "fixed", "rollouts": 2, "buffer_size": 200} | UNPROBED | changes
    )


@on_each_device
@pytest.mark.parametrize(
    "settings",
    [
        {
            "env": "Pendulum-v1",
            "learners": eager(CONTINUOUS),
            "mutation": "proximal",
            "crossover": "distillation",
        },
        {"env": "CartPole-v1", "learners": eager(DISCRETE)},
        {"env": "erl/BitFlip-v0", "learners": ["dqn,hindsight_share=0.5"]},
    ],
    ids=["continuous", "discrete", "hindsight"],
)
def test_every_learner_trains_with_no_host_array_among_its_tensors(tmp_path, device, settings):
    with DeviceUse() as watch:
        run = erl.train(small(tmp_path, device=device, allocator="uniform", rollouts=5, **settings))
    assert watch.calls and not watch.mixed
    learners = log(tmp_path, "learners").groupby("learner")
    assert learners["updates"].max().gt(0).all() and np.isfinite(learners["critic_loss"].mean()).all()
    assert np.isfinite(run.test_return)


def filled_portfolio(env, learner, device):
    engine = assemble(small(None, env=env, learners=[learner], allocator="uniform", device=device))
    replay, rng = engine.portfolio.replay, np.random.default_rng(0)
    observations = rng.normal(size=(101, replay.observation_size))
    replay.add(observations, rng.integers(2, size=(100, replay.action_size)), rng.normal(size=100), False, -1)

    def update(count):
        before = engine.portfolio.updates.copy()
        engine.portfolio.schedule_updates(count)
        engine.portfolio.train(engine.normaliser.scaling, lambda _: rng)
        assert (engine.portfolio.updates - before == count).all()

    return update


@on_each_device
@pytest.mark.parametrize(("env", "name"), OFF_POLICY)
def test_more_updates_wait_for_the_device_no_more_often(device, env, name):
    reads = {}
    for priorities in (0, 1):
        update = filled_portfolio(env, f"{name},priority_exponent={priorities}", device)
        for count in (16, 96):
            with DeviceUse() as watch:
                update(count)
            reads[priorities, count] = watch.reads
    assert reads[0, 96] == reads[0, 16] > 0
    # Priorities live on the host, and are refreshed once for many updates.
    assert reads[1, 96] - reads[1, 16] <= 2


@on_each_device
def test_a_stopped_run_resumes_to_the_same_bytes(tmp_path, device):
    erl.train(small(tmp_path / "whole", device=device))
    assert not erl.train(small(tmp_path / "broken", device=device, time_limit=1e-9)).finished
    assert not erl.resume(tmp_path / "broken", time_limit=1e-9).finished
    erl.resume(tmp_path / "broken")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


@on_each_device
@pytest.mark.parametrize("direction", [1, -1], ids=["to the device", "from the device"])
def test_a_checkpoint_moves_between_devices(tmp_path, device, direction):
    first, second = ("cpu", device)[::direction]
    stays, moves = tmp_path / "stays", tmp_path / "moves"
    settings = {"learners": ["sac", "td3"], "allocator": "uniform", "kernel": "torch"}
    erl.train(small(stays, device=first, frames=500, time_limit=1e-9, **settings))
    assert not erl.resume(stays, time_limit=1e-9).finished
    assert log(stays)["updates"].iloc[-1] > 0
    shutil.copytree(stays, moves)
    erl.resume(stays, time_limit=1e-9)
    assert erl.resume(moves, device=second).config.device == second

    # The next generation's updates show the weights, the optimisers and the buffer, up to rounding.
    expected = log(stays, "learners").query("generation == 3")
    found = log(moves, "learners").query("generation == 3")
    for column in ("critic_loss", "policy_q"):
        assert expected[column].notna().all()
        np.testing.assert_allclose(found[column], expected[column], rtol=1e-3, atol=1e-4)


@on_each_device
def test_a_compiled_run_moves_to_a_device_and_back_with_all_its_state(tmp_path, device):
    config = small(tmp_path, learners=["sac", "td3,priority_exponent=1", "sac"], time_limit=1e-9)
    config = erl.train(config).config
    here, there, back = (
        assemble(config.model_copy(update={"device": each})).portfolio for each in ("cpu", device, "cpu")
    )
    rng = np.random.default_rng(0)
    here.replay.add(rng.normal(size=(101, 3)), rng.uniform(-1, 1, (100, 1)), rng.normal(size=100), False, -1)
    here.schedule_updates(30)
    assert len(here.train(unscaled(3), np.random.default_rng)) == 3
    there.restore(here.state())
    back.restore(there.state())
    for restored, original in zip(back.learners, here.learners, strict=True):
        for name, part in original.parts.items():
            other = restored.parts[name]
            np.testing.assert_equal(
                (other.weights, other.target, other.steps), (part.weights, part.target, part.steps)
            )
            # torch holds the moments with a factor, which rounds them.
            np.testing.assert_allclose(other.first_moment, part.first_moment, rtol=2e-7)
            np.testing.assert_allclose(other.second_moment, part.second_moment, rtol=2e-7)
    np.testing.assert_equal(back.learners[1].state()["priorities"], here.learners[1].state()["priorities"])
    assert there.spent() == pytest.approx(here.spent())

    assert erl.resume(tmp_path, device=device, time_limit=1e-9).config.kernel == "compiled"
    assert erl.resume(tmp_path, device="cpu").finished


@pytest.mark.parametrize("device", ["cuda:99", "gpu", "meta"])
def test_a_device_that_is_not_there_is_refused(tmp_path, capsys, device):
    assert main(["--env", "Pendulum-v1", "--device", device, "--out", str(tmp_path / "run")]) == 2
    message = capsys.readouterr().err
    assert f"{device!r} is not available" in message and "--device cpu" in message
    assert not (tmp_path / "run").exists()


@on_each_device
@pytest.mark.parametrize(
    "settings",
    [
        {
            "env": "erl/Catch-v0",
            "frame_stack": 2,
            "learners": ["dqn", "sac,precision=bf16", "ppo,steps=20,epochs=1"],
        },
        {
            "network": "gru",
            "learners": ["sac,priority_exponent=1", "td3,precision=bf16", "ppo,steps=20,epochs=1"],
        },
        {"env": "erl/Catch-v0", "learners": ["rainbow,atoms=5", "a2c,critic_steps=1"]},
        {"network": "gru", "learners": ["d4pg,atoms=5", "a2c,critic_steps=1"]},
        {"network": Busy, "learners": ["sac"]},
        {"env": "CartPole-v1", "network": "lstm", "learners": [Reinforce, "dqn"]},
    ],
    ids=[
        "pictures",
        "memory",
        "rainbow and a2c on pictures",
        "d4pg and a2c with memory",
        "dropout",
        "own learner",
    ],
)
def test_modules_learn_and_act_on_a_device_and_the_run_moves_to_the_cpu(tmp_path, device, settings):
    config = small(
        tmp_path,
        device=device,
        acting_device=device,
        frames=160,
        allocator="uniform",
        population=3,
        **settings,
    )
    with DeviceUse() as watch:
        run = erl.train(config)
    assert not watch.mixed and log(tmp_path, "learners").groupby("learner")["updates"].max().all()
    assert not log(tmp_path, "learners").resets.any()
    assert erl.evaluate(tmp_path)["mean"] == run.test_return
    assert erl.resume(tmp_path, frames=190, device="cpu", acting_device="cpu").finished
    assert erl.resume(tmp_path, frames=220, device=device).finished


@on_each_device
@pytest.mark.parametrize("network", ["plain", "gru"])
@pytest.mark.parametrize("direction", [1, -1], ids=["the others on the host", "the others on the device"])
def test_a_learner_lives_on_its_own_device_until_a_resume_names_one_for_all(
    tmp_path, device, network, direction
):
    shared, own = ("cpu", device)[::direction]
    config = small(
        tmp_path,
        device=shared,
        network=network,
        kernel="torch",
        learners=[f"sac,device={own}", "td3"],
        frames=100,
    )
    learner = assemble(config).portfolio.learners[0]
    assert {each.device.type for each in learner.agent.parameters()} == {torch.device(own).type}
    erl.train(config)
    assert f'device="{own}"' in erl.resume(tmp_path, frames=120).config.learners[0]
    erl.resume(tmp_path, frames=140, device="cpu")
    assert 'device="cpu"' in erl.resume(tmp_path).config.learners[0]


@on_each_device
def test_bf16_rounds_the_products_and_keeps_the_weights_whole(device):
    learners = assemble(
        small(None, learners=[f"sac,device={device},precision=bf16", f"sac,device={device}"])
    ).portfolio.learners
    learners[1].restore(learners[0].state())
    rough, exact = (each.value(np.ones((4, 3)), np.linspace(-1, 1, 4)[:, None]) for each in learners)
    assert 0 < np.abs(rough - exact).max() < 0.02
    assert {each.dtype for each in learners[0].agent.parameters()} == {torch.float32}
