"""Whole runs on Graph observations: the placement task, and a user's own environment."""

import itertools
import shutil

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Discrete, Graph, GraphInstance, MultiDiscrete

import erl
from erl.cli import main
from erl.deploy.placement_map import best_map
from erl.envs.placement.env import MemoryPlacementEnv
from erl.errors import InputError, RunError
from tests.runs import assert_same_run, log

PLACEMENT = "erl/MemoryPlacement-v0"
BERT = f"{PLACEMENT},workload=bert"


class Chain(gymnasium.Env):
    """Each node must name its predecessor's colour, which only a message can tell it."""

    def __init__(self, nodes=6, colours=2, rewire=False, actions=None):
        self.observation_space = Graph(Discrete(colours), Discrete(1))
        self.action_space = actions or MultiDiscrete([colours] * nodes)
        self.nodes, self.colours, self.rewire = nodes, colours, rewire

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def observe(self):
        self.shown = self.np_random.integers(self.colours, size=self.nodes)
        order = self.np_random.permutation(self.nodes) if self.rewire else np.arange(self.nodes)
        return GraphInstance(self.shown, np.zeros(self.nodes - 1, int), np.stack([order[:-1], order[1:]], 1))

    def step(self, action):
        reward, self.steps = np.mean(action[1:] == self.shown[:-1]), self.steps + 1
        return self.observe(), reward, self.steps == 2, False, {}


def placement(out, **changes):
    return erl.Config(**{"env": PLACEMENT, "frames": 420, "out": out} | changes)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return erl.train(placement(tmp_path_factory.mktemp("placement"), frames=1050, transfer_env=BERT))


def test_the_hybrid_beats_the_heuristic_with_networks_tables_and_migrants(run):
    last, members = run.log().iloc[-1], run.log("population")
    assert last["info_speedup"] > 1.05
    assert last["test_return"] == pytest.approx(last["info_speedup"] ** 2)
    assert set(members["species"]) == {"network", "boltzmann"}
    assert "migrant" in set(members["origin"])
    assert erl.evaluate(run.folder)["mean"] == last["test_return"]


def test_transfer_scores_are_those_of_the_saved_graph_policy(run):
    network = run.folder / "graph-policy.safetensors"
    scored = erl.evaluate(network, env_kwargs={"workload": "bert"})
    assert (
        scored["mean"] == log(run.folder, "transfer")["test_return"].iloc[-1] != erl.evaluate(network)["mean"]
    )


def test_export_writes_the_map_that_earned_the_logged_speedup(run, tmp_path):
    assert main(["export", str(run.folder), "--to", str(tmp_path / "placement.csv")]) == 0
    table, env = pd.read_csv(tmp_path / "placement.csv").fillna("DRAM"), MemoryPlacementEnv()
    assert table["node"].tolist() == [op.name for op in env.simulator.workload.operators]
    action = table[["weights", "output"]].map(["DRAM", "LLC", "SRAM"].index).to_numpy()
    assert env.step(action)[4]["speedup"] == log(run.folder)["info_speedup"].iloc[-1]


def test_plot_draws_the_map_too(run, tmp_path):
    assert main(["plot", str(run.folder), "--to", str(tmp_path / "run.svg")]) == 0
    drawing = (tmp_path / "run-placement.svg").read_text()
    assert f"speed-up {run.policy.info['test_info']['speedup']:.3f}" in drawing
    assert "LLC: peak" in drawing


def test_the_best_sampled_map_is_kept_and_a_network_still_transfers(tmp_path):
    settings = {"population": 0, "rollouts": 1, "updates_per_frame": 0, "eval_every": 60}
    run = erl.train(placement(tmp_path, frames=180, seed=1, transfer_env=BERT, **settings))
    assert run.policy.info["origin"] == "best action"
    assert (
        run.test_return
        == log(tmp_path)["test_return"].max()
        > log(tmp_path, "learners")["validation_return"].max()
    )
    assert set(log(tmp_path, "transfer")["origin"]) == {"sac-0"}
    with pytest.raises(InputError, match=r"is a table.*graph-policy\.safetensors"):
        erl.evaluate(tmp_path, env_kwargs={"workload": "bert"})


def test_an_extended_run_equals_an_unbroken_one(tmp_path):
    settings = {"transfer_env": BERT, "eval_every": 300}
    erl.train(placement(tmp_path / "whole", **settings))
    erl.train(placement(tmp_path / "parts", frames=280, **settings))
    erl.resume(tmp_path / "parts", frames=420)
    assert_same_run(tmp_path / "whole", tmp_path / "parts")
    for name in ("transfer.csv", "graph-policy.safetensors"):
        assert (tmp_path / "whole" / name).read_bytes() == (tmp_path / "parts" / name).read_bytes()


def test_a_graph_policy_starts_a_run_on_a_larger_graph(run, tmp_path):
    network, larger = run.folder / "graph-policy.safetensors", {"workload": "resnet101"}
    erl.train(placement(tmp_path, frames=21, env_kwargs=larger, init_policy=network))
    members = log(tmp_path, "population").query("species == 'network'")
    assert set(members["fitness"]) == {erl.evaluate(network, env_kwargs=larger)["mean"]}


def test_a_map_that_overflows_is_not_exported(tmp_path):
    chip = tmp_path / "chip.toml"
    shutil.copy(erl.__path__[0] + "/../examples/hardware.toml", chip)
    erl.train(placement(tmp_path / "run", env_kwargs={"hardware": str(chip)}, learners="none"))
    assert best_map(tmp_path / "run").speedup > 0
    chip.write_text(chip.read_text().replace("MB", "kB"))
    with pytest.raises(InputError, match="no valid map"):
        best_map(tmp_path / "run")


def test_a_device_is_timed_once_for_the_baseline_and_its_failure_is_named(tmp_path):
    calls = itertools.count()

    def drifting(_):
        return 1.0 + next(calls) if len(envs) < 3 else float("nan")

    envs = []
    envs += [MemoryPlacementEnv(latency=drifting) for _ in range(3)]
    assert [env.heuristic_latency for env in envs] == [1.0] * 3
    with pytest.raises(RunError, match="latency function drifting returned nan"):
        erl.train(placement(tmp_path, env_kwargs={"latency": drifting}))


def test_the_learner_solves_a_users_graph_task_and_its_policy_fits_a_longer_chain(tmp_path):
    learner = "sac,gamma=0,learning_rate=0.01"
    settings = {"population": 0, "learners": learner, "warmup_frames": 50, "rollouts": 10, "workers": 0}
    run = erl.train(erl.Config(env=Chain, frames=1000, out=tmp_path, **settings))
    assert run.test_return == 2
    assert erl.evaluate(run.policy, env=Chain, env_kwargs={"nodes": 40})["mean"] == 2
    with pytest.raises(InputError, match="its nodes have 3 features"):
        erl.evaluate(run.policy, env=Chain, env_kwargs={"colours": 3})
    with pytest.raises(InputError, match="not trained on erl/MemoryPlacement-v0"):
        best_map(tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": Chain, "env_kwargs": {"rewire": True}}, "only the node features may change"),
        ({"env": Chain, "env_kwargs": {"actions": Discrete(2)}}, "first axis is the 6 nodes"),
        ({"env": Chain, "env_kwargs": {"actions": Box(0, 1, (6,))}}, "discrete actions per node"),
        ({"test_env_kwargs": {"workload": "bert"}}, "Use --transfer-env"),
        ({"transfer_env": "CartPole-v1"}, "does not fit the policy"),
        ({"mutation": "proximal"}, "needs vector observations"),
    ],
)
def test_what_cannot_work_on_a_graph_is_refused_before_training(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        erl.train(placement(tmp_path / "run", **settings))
    assert not (tmp_path / "run").exists()
