"""Runs and studies on a two-node Ray cluster. test_ray.py runs this file, isolated from the network."""

import contextlib
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import ray

import erl
from erl.hybrid.build.engine import assemble
from erl.rollout.jobs import Job
from erl.rollout.local import LocalRunner
from erl.rollout.runners import open_runner
from erl.settings.stored import stored_settings, to_toml
from erl.studies import compare
from tests.ray_cluster import IsolatedCluster, is_isolated
from tests.runs import ROOT, TINY, UNPROBED, assert_same_run, log

pytestmark = pytest.mark.skipif(not is_isolated(), reason="test_ray.py runs these, without a network")

PATIENCE = 300
# It reads a module, a file beside it and a file in its keywords. Through `shared`, which every node sees,
# it reports where it played, and can be told to pause.
SIMULATOR = """
import os, sys, time
from pathlib import Path

import gymnasium
import numpy as np


def node():
    ray = sys.modules.get("ray")
    on_slot = ray and ray.is_initialized() and ray.get_runtime_context().worker.mode == ray.WORKER_MODE
    return ray.get_runtime_context().get_node_id() if on_slot else "here"


class Drift(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def __init__(self, shared, goal):
        self.shared, self.goal = Path(shared), float(Path(goal).read_text())
        self.gain = float((Path(__file__).parent / "gain.txt").read_text())

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        with open(self.shared / "played", "a") as file:
            file.write(f"{node()} {seed}\\n")
        self.seed, self.position = seed, self.np_random.normal(size=2)
        return self.position, {}

    def step(self, action):
        from drift_physics import moved

        hold = self.shared / f"hold-{node()}"
        if hold.exists() and (self.shared / "played").read_text().count(node()) > int(hold.read_text()):
            (self.shared / "held").touch()
            while hold.exists():
                time.sleep(0.05)
        if self.seed == 1001:
            raise ValueError("the bearing broke")
        if self.seed == 1002:
            os._exit(3)
        if self.seed == 1003:
            time.sleep(1000)
        self.position = moved(self.position, self.gain * action)
        return self.position, -float(abs(self.position - self.goal).sum()), False, False, {}


gymnasium.register("Drift-v0", Drift)
"""
SCRIPT = """
import sys

import erl
import gymnasium
from drift_physics import moved
from tests.runs import tiny


class Shifted(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return moved(observation, 1)


def make():
    return Shifted(gymnasium.make("Pendulum-v1"))


erl.train(tiny("script-local", env=make, frames=300))
erl.train(tiny("script-ray", env=make, frames=300, ray=sys.argv[1], ray_wait=300))
"""
FILES = {
    "sim/drift.py": SIMULATOR,
    "sim/drift_physics.py": "def moved(position, push):\n    return position + push\n",
    "sim/gain.txt": "0.25",
    "sim/needy.py": "import only_here\nfrom drift import Drift\n",
    "site-packages/only_here.py": "",
    "sim/script.py": SCRIPT,
    "data/goal.txt": "1.5",
    "ops.py": "def pick(fitness, count, rng):\n    return rng.choice(fitness.argsort()[-2:], count)\n",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for name, text in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture(scope="module")
def cluster(project):
    return IsolatedCluster(head_cpus=1, hidden=project)


@pytest.fixture
def second_node(cluster):
    node = cluster.add_node(1)
    yield node
    if node.any_processes_alive():
        cluster.lose(node)


@pytest.fixture
def settings(project, tmp_path, monkeypatch):
    monkeypatch.chdir(project)
    return TINY | {
        "env": "sim/drift.py:Drift",
        "env_kwargs": {"shared": str(tmp_path), "goal": "data/goal.txt"},
        "selection": "ops.py:pick",
        "hidden": (32, 32),
        "split": "fixed",
        "rollouts": 2,
        "checkpoint_every": 100,
        "brief_evaluations": False,
        "ray_wait": PATIENCE,
    }


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def played(shared):
    """The (node, seed) of each episode since the last call."""
    lines = (shared / "played").read_text().splitlines()
    (shared / "played").unlink()
    return [tuple(line.split()) for line in lines]


@contextlib.contextmanager
def losing(cluster, node, shared, after_episodes, also=lambda: True):
    """Kill the node in the middle of an episode."""

    def lose():
        try:
            wait_for(lambda: ended or ((shared / "held").exists() and also()))
        finally:
            cluster.lose(node)

    ended = False
    (shared / f"hold-{node.node_id}").write_text(str(after_episodes))
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(lose)
        try:
            yield
        finally:
            ended = True
        outcome.result()
    assert (shared / "held").exists()


def test_a_run_begun_on_ray_stops_on_sigterm_and_resumes_locally(cluster, second_node, settings, tmp_path):
    config = erl.Config(**settings)
    given = {name: value for name, value in stored_settings(config).items() if name in settings}
    (tmp_path / "run.toml").write_text(to_toml(given))
    (hold := tmp_path / f"hold-{second_node.node_id}").write_text("5")
    flags = ["--config", tmp_path / "run.toml", "--out", "begun", "--ray", cluster.address]
    flags += ["--ray-wait", str(PATIENCE)]
    with subprocess.Popen([sys.executable, ROOT / "run_erl.py", *flags], stderr=subprocess.PIPE) as process:
        wait_for(lambda: (tmp_path / "held").exists() or process.poll() is not None)
        process.send_signal(signal.SIGTERM)
        assert any(b"Stopping" in line for line in process.stderr)
        hold.unlink()
        assert b"To continue" in process.stderr.read()
    assert process.returncode == 128 + signal.SIGTERM
    nodes = [node for node, _ in played(tmp_path)]
    assert set(nodes[nodes.count("here") :]) == {
        cluster.head.node_id,
        second_node.node_id,
    }  # after the probes
    assert 0 < log("begun")["frames"].iloc[-1] < config.frames
    assert not list(Path(tempfile.gettempdir()).glob("erl-slot-*"))

    erl.resume("begun")
    assert {node for node, _ in played(tmp_path)} == {"here"}
    assert_same_run("begun", erl.train(config.replace(out=tmp_path / "local")).folder)


def test_a_lost_node_changes_no_result(cluster, second_node, settings, tmp_path, caplog):
    config = erl.Config(**settings | {"env": "sim/drift.py:Drift-v0"})
    erl.train(config.replace(out=tmp_path / "local"))
    needed = len(played(tmp_path))
    erl.train(config.replace(out=tmp_path / "ray", time_limit=1e-9))
    with losing(cluster, second_node, tmp_path, after_episodes=3):
        erl.resume(tmp_path / "ray", ray=cluster.address, ray_wait=PATIENCE)
    assert_same_run(tmp_path / "ray", tmp_path / "local")
    assert len(played(tmp_path)) > needed
    assert "repeated" in caplog.text
    assert not ray.is_initialized()


def test_a_study_of_a_function_is_copied_back(cluster, project, monkeypatch):
    monkeypatch.chdir(project)
    (project / "hill.py").write_text("def f(genomes, rng):\n    return -abs(genomes).sum(axis=1)\n")
    study = {"objective": "hill.py:f,genes=3", "selection": ["rank"], "seeds": 2, "frames": 300}
    local, remote = compare(**study, out="near", jobs=1), compare(**study, out="far", ray=cluster.address)
    assert remote.failures.empty
    for folder in local.runs["folder"]:
        assert_same_run(project / "near" / folder, project / "far" / folder)


def test_a_study_of_a_c_file_and_its_include_is_the_same_on_the_cluster(cluster, project, monkeypatch):
    monkeypatch.chdir(project)
    (project / "sim" / "hill.h").write_text((ROOT / "examples" / "hill.c").read_text())
    (project / "ball.c").write_text('#include "sim/hill.h"\n')
    settings = TINY | UNPROBED | {"env": "ball.c", "frames": 400, "learners": "none"}
    study = settings | {"selection": ["rank"], "seeds": 1}
    local, _ = compare(**study, out="near-c", jobs=1), compare(**study, out="far-c", ray=cluster.address)
    (folder,) = local.runs["folder"]
    assert_same_run(project / "near-c" / folder, project / "far-c" / folder)

    erl.train(erl.Config(**settings, out="here-c"))
    erl.train(erl.Config(**settings, out="there-c", ray=cluster.address, ray_wait=PATIENCE))
    assert_same_run("here-c", "there-c")


def test_a_study_is_copied_back_and_a_lost_run_goes_on_from_its_checkpoint(
    cluster, second_node, settings, project, tmp_path
):
    erl.train(erl.Config(**settings | {"frames": 100, "out": "start"}))
    study = settings | {"selection": ["ops.py:pick"], "seeds": 2, "init_policy": "start"}
    played(tmp_path)
    local = compare(**study, out="local", jobs=1)
    locally = [seed for _, seed in played(tmp_path)]

    def both_have_checkpoints():
        return len({path.parent for path in project.glob("remote/**/generation-*.safetensors")}) == 2

    with losing(cluster, second_node, tmp_path, after_episodes=45, also=both_have_checkpoints):
        remote = compare(**study, out="remote", ray=cluster.address)
    assert not len(remote.failures)
    assert remote.runs["test_return"].tolist() == local.runs["test_return"].tolist()
    folders = [path.parent for path in project.glob("local/**/config.toml")]
    assert len(folders) == 2
    for folder in folders:
        copy = project / "remote" / folder.relative_to(project / "local")
        assert_same_run(folder, copy)
        for name in ("config.toml", "started-in.txt", "code/drift.py", "code/ops.py"):
            assert (copy / name).read_bytes() == (folder / name).read_bytes()

    episodes = played(tmp_path)
    first_on_lost_node = next(seed for node, seed in episodes if node == second_node.node_id)
    assert [seed for _, seed in episodes].count(first_on_lost_node) == locally.count(first_on_lost_node)
    assert len(episodes) > len(locally)
    assert erl.resume(copy, frames=settings["frames"] + 200).finished


def test_an_environment_from_the_users_script_reaches_the_nodes(cluster, project):
    subprocess.run([sys.executable, "sim/script.py", cluster.address], cwd=project, check=True)
    assert_same_run(project / "script-local", project / "script-ray")


@contextlib.contextmanager
def runner_and_job(cluster, settings, **changes):
    engine = assemble(erl.Config(**settings | {"ray": cluster.address} | changes))
    actor = engine.population.actors(engine.normaliser.scaling)[0]
    with contextlib.closing(open_runner(engine.config, engine.tasks)) as runner:
        yield runner, Job("member 7", actor, seed=0, step_cap=5), LocalRunner(engine.tasks)


def test_weights_are_sent_once_and_failures_name_their_episode(cluster, settings):
    with runner_and_job(cluster, settings, hidden=(256, 256)) as (runner, job, local):
        size, jobs = job.actor.weights.nbytes, [replace(job, seed=seed) for seed in range(12)]
        for _ in range(2):
            assert runner.start(jobs)() == local.play(jobs)
        assert size < runner.bytes_sent < 1.5 * size
        changed = replace(job, actor=replace(job.actor, weights=np.flip(job.actor.weights).copy()))
        assert runner.start([changed])() == local.play([changed]) != local.play([job])
        assert runner.bytes_sent > 2 * size

        with pytest.raises(erl.RunError, match=r"(?s)member 7 with seed 1001.*the bearing broke"):
            runner.start([job, replace(job, seed=1001)])()
        with pytest.raises(erl.RunError, match=r"3 times, playing member 7 with seed 1002: its slot .* died"):
            runner.start([job, replace(job, seed=1002)])()


def test_an_episode_that_hangs_is_given_up(cluster, settings):
    with (
        runner_and_job(cluster, settings, episode_timeout=0.2) as (runner, job, _),
        pytest.raises(erl.RunError, match="seed 1003: it took longer than --episode-timeout"),
    ):
        runner.start([replace(job, seed=1003)])()


def test_a_package_that_a_node_lacks_is_named(cluster, settings, project, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(project / "site-packages")
    monkeypatch.delitem(sys.modules, "drift", raising=False)
    settings |= {"env": "sim/needy.py:Drift", "ray": cluster.address}
    with pytest.raises(erl.RunError, match="lacks the package only_here"):
        erl.train(erl.Config(**settings, out=tmp_path / "run"))
    assert not (tmp_path / "run").exists()
    with pytest.raises(erl.RunError, match="lacks the package only_here"):
        compare(**settings | {"selection": ["ops.py:pick"]}, seeds=1, out=tmp_path / "study")


def test_a_full_cluster_and_a_node_without_the_engine_are_reported(cluster, settings, tmp_path):
    config = erl.Config(**settings, ray="auto", out=tmp_path / "run")
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['erl'] = None\n")
    with ray.init(address=cluster.address):
        ray.get(ray.util.placement_group([{"CPU": 1}]).ready())
        wait_for(lambda: not ray.available_resources().get("CPU"))
        with pytest.raises(erl.RunError, match=r"gave no slot within 1 s.*0 of the cluster's 1 CPUs"):
            erl.train(config.replace(ray_wait=1))
        with pytest.raises(erl.InputError, match="connected to the Ray cluster at"):
            erl.train(config.replace(ray="127.0.0.1:9"))
        bare = cluster.add_node(1, env_vars={"PYTHONPATH": str(tmp_path)})
        with pytest.raises(erl.RunError, match=r"cannot load erl-engine \(ModuleNotFoundError"):
            erl.train(config)
        cluster.lose(bare)
        assert ray.is_initialized()
