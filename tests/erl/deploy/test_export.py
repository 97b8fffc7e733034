import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

import erl
from erl.cli import main
from erl.envs.actions import ActionCodec
from erl.envs.spaces import ObservationCodec
from erl.envs.task import open_task
from erl.policies.kinds import policy_network
from populations.networks.acting import Actor
from populations.networks.normaliser import Normaliser
from populations.networks.table import Table
from tests.envs import Sampled
from tests.runs import tiny

onnxruntime = pytest.importorskip("onnxruntime")

VECTOR = spaces.Box(-50, 200, (4,), np.float64)
LOPSIDED = spaces.Box(np.array([-1, 10, 3], np.float32), np.array([1, 20, 3], np.float32))


def random_policy(observation_space, action_space, table=False):
    observations, actions = ObservationCodec.of(observation_space), ActionCodec.of(action_space)
    network = policy_network(observations, actions.head, (16, 8))
    network = Table(observations.size, actions.head) if table else network
    rng, normaliser = np.random.default_rng(0), Normaliser(observations.continuous())
    normaliser.update(rng.normal(30, 9, (50, observations.size)))  # narrow, so that samples get clipped
    weights = rng.normal(0, 0.3, network.layout.size).astype(np.float32)
    return erl.Policy(Actor(network, weights, normaliser.scaling), observations, actions, {})


def exported(policy, folder):
    policy.save(folder / "saved.safetensors")
    assert main(["export", str(folder / "saved.safetensors")]) == 0
    assert sorted(path.name for path in folder.iterdir()) == ["saved.onnx", "saved.safetensors"]
    return onnxruntime.InferenceSession(folder / "saved.onnx")


def feeds(session, batch):
    result = {}
    for port in session.get_inputs():
        part = batch
        for key in port.name.split(".")[1:]:
            part = part[int(key) if key.isdecimal() else key]
        result[port.name] = np.asarray(part, np.int64 if "int64" in port.type else np.float32)
    return result


@pytest.mark.parametrize(
    ("observation_space", "action_space", "table"),
    [
        (VECTOR, LOPSIDED, False),
        (VECTOR, spaces.Box(-3, 5, (2, 2), np.float64), False),
        (spaces.Box(0, 90, ()), spaces.Box(-2, 2, ()), False),
        (spaces.Box(0, 255, (2, 3), np.uint8), spaces.Box(-4, 9, (2,), np.int32), False),
        (VECTOR, spaces.Discrete(3, start=-1), False),
        (spaces.MultiBinary((2, 3)), spaces.MultiDiscrete([2, 5, 3], start=[1, -2, 0]), False),
        (spaces.MultiDiscrete([3, 4], start=[-1, 5]), spaces.MultiBinary(6), False),
        (spaces.Discrete(7, start=2), spaces.Discrete(4), True),
        (
            spaces.Dict(arm=VECTOR, mode=spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 60)])),
            LOPSIDED,
            False,
        ),
    ],
)
def test_onnx_and_torch_act_as_the_policy_does(tmp_path, observation_space, action_space, table):
    policy = random_policy(observation_space, action_space, table)
    batch = batch_space(observation_space, 100)
    batch.seed(1)
    observations, session = batch.sample(), exported(policy, tmp_path)
    (actions,), (wanted, _) = (
        session.run(["action"], feeds(session, observations)),
        policy.predict(observations),
    )
    assert len(np.unique(wanted)) > 1
    span = action_space.high - action_space.low if isinstance(action_space, spaces.Box) else 0
    module, first = policy.to_torch(), next(iterate(batch, observations))
    for found in (actions, module(observations).numpy(force=True)):
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        assert all(action_space.contains(np.asarray(action)) for action in found)
        assert (np.abs(found - wanted) <= 1e-5 * span).all()
    np.testing.assert_allclose(module(first).detach(), policy.act(first), atol=1e-4)


def test_the_torch_form_is_a_copy_that_can_be_trained():
    policy = random_policy(VECTOR, LOPSIDED)
    module, observation = policy.to_torch(), torch.full((4,), 30.0)
    before = policy.act(observation.numpy())
    module(observation).sum().backward()
    torch.optim.SGD(module.parameters(), 0.01).step()
    assert module(observation).sum() < before.sum() and (policy.act(observation.numpy()) == before).all()


def test_a_dict_with_a_picture_and_a_mask_exports(tmp_path):
    eye, mask = spaces.Box(0, 255, (12, 14, 3), np.uint8), spaces.MultiBinary(4)
    space = spaces.Dict(action_mask=mask, arm=VECTOR, eye=eye)
    policy = erl.Evolution(env=lambda: Sampled(space, spaces.Discrete(4))).ask()[0]
    (batch := batch_space(space, 50)).seed(0)
    observations, session = batch.sample(), exported(policy, tmp_path)
    observations["action_mask"][:, 0] |= ~observations["action_mask"].any(axis=1)
    wanted = policy.predict(observations)[0]
    assert len(set(wanted)) > 1 and observations["action_mask"][range(50), wanted].all()
    inputs = feeds(session, observations) | {"observation.eye": observations["eye"]}
    np.testing.assert_array_equal(
        [session.run(None, inputs)[0], policy.to_torch()(observations)], [wanted] * 2
    )


@pytest.mark.parametrize("table", [False, True])
def test_graph_policies_export(tmp_path, table):
    task, rng = open_task("erl/MemoryPlacement-v0", {}), np.random.default_rng(0)
    network = (
        Table(1, task.actions.head)
        if table
        else policy_network(task.observations, task.actions.head, (8, 8, 8))
    )
    actor = Actor(network, network.initial(rng), Normaliser(task.observations.continuous()).scaling)
    policy = erl.Policy(actor, task.observations, task.actions, {})
    graph = task.source.make().reset(seed=0)[0]
    (actions,) = exported(policy, tmp_path).run(None, {"observation": np.stack([graph.nodes] * 2)})
    assert len(np.unique(actions)) > 1
    np.testing.assert_array_equal(actions, [policy.act(graph)] * 2)
    np.testing.assert_array_equal(policy.to_torch()(graph), actions[0])


def test_an_exported_champion_earns_its_logged_score(tmp_path):
    run = erl.train(tiny(tmp_path / "run", frames=400))
    assert main(["export", str(run.folder), "--to", str(tmp_path / "new" / "policy.onnx")]) == 0
    session, returns = onnxruntime.InferenceSession(tmp_path / "new" / "policy.onnx"), []
    for seed in run.policy.info["test_seeds"]:
        env = gymnasium.make("Pendulum-v1")
        observation, total = env.reset(seed=seed)[0], 0
        for _ in range(run.config.max_episode_steps):
            observation, reward, *_ = env.step(session.run(None, {"observation": observation[None]})[0][0])
            total += reward
        returns.append(total)
    assert np.mean(returns) == pytest.approx(run.test_return, rel=1e-4)


@pytest.mark.parametrize("action_space", [LOPSIDED, spaces.Discrete(4)])
def test_a_model_that_differs_from_the_engine_is_not_written(tmp_path, monkeypatch, action_space):
    from erl.deploy import onnx_export, onnx_model

    policy, other = (random_policy(VECTOR, action_space) for _ in range(2))
    other._actor.weights[-1] += 5 if isinstance(action_space, spaces.Discrete) else 0
    other._actor.weights[-2] += 0.001
    monkeypatch.setattr(onnx_export, "build_model", lambda _: onnx_model.build_model(other))
    with pytest.raises(erl.RunError, match="differs from the engine"):
        onnx_export.write_onnx(policy, tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


def test_bad_exports_name_the_remedy(tmp_path, capsys, monkeypatch):
    file = tmp_path / "policy.safetensors"
    random_policy(VECTOR, LOPSIDED).save(file)
    assert main(["export", str(file), "--to", str(tmp_path / "policy.pt")]) == 2
    assert ".onnx" in capsys.readouterr().err
    assert main(["export", str(tmp_path / "nowhere")]) == 2
    assert "Give a run folder" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert main(["export", str(file)]) == 2
    assert 'extra onnx, run: pip install "onnx>=' in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [file]
