"""The probes tell each kind of environment from the others."""

import random
import socket
from dataclasses import replace

import gymnasium
import numpy as np
import pytest

from erl.envs.task import open_task
from erl.envs.wrappers import WrapperConfig
from erl.probes import execution
from erl.probes.settings import settings_for
from erl.rollout.jobs import TRAIN
from tests import quirky_envs as quirky
from tests.stopped_runs import linux_only


def probed(env, **keywords):
    task = open_task(env, keywords)
    found = execution.probe_environment(task, 600)
    return settings_for({TRAIN: replace(found, short_time_limit=0)}, {TRAIN: task})  # all have short episodes


@pytest.mark.parametrize(
    ("env", "keywords", "play"),
    [
        (quirky.Copy, {}, "together"),
        (quirky.Counted, {}, "together"),
        (quirky.NextLevel, {}, "sequence"),
        (quirky.HalfByLevel, {}, "sequence"),
        (quirky.Rewound, {}, "sequence"),
        (quirky.MovesOnAtTheEnd, {}, "sequence"),
        (quirky.Deck, {}, "sequence"),
        (quirky.EveryNth, {}, "sequence"),
        (quirky.EveryNth, {"every": 50_000}, "sequence"),
        (quirky.Cycled, {}, "sequence"),
        (quirky.Curriculum, {}, "sequence"),
        (quirky.ClassCounter, {}, "serial"),
        (quirky.ModuleCounter, {}, "serial"),
        (quirky.Ticketed, {}, "serial"),
        (quirky.Drawing, {"source": "system"}, "serial"),
        (quirky.InTheClass, {}, "serial"),
        (quirky.InAModuleAndDrawing, {}, "serial"),
        (quirky.OneConnection, {}, "single"),
    ],
)
def test_each_kind_gets_its_play_mode(env, keywords, play):
    assert probed(env, **keywords) == {"play": play}


@linux_only
@pytest.mark.parametrize(
    ("env", "keywords", "play"),
    [
        (quirky.InAFile, {}, "single"),
        (quirky.Locking, {}, "single"),
        (quirky.Locking, {"waits": True}, "single"),
        (quirky.Locking, {"call": "lockf"}, "single"),
        (quirky.LockingAndRewound, {}, "plain"),
    ],
)
def test_what_is_held_or_shared_outside_the_process_allows_one_instance(
    tmp_path, monkeypatch, env, keywords, play
):
    monkeypatch.setattr(execution, "_LEAST_HANG_SECONDS", 1)
    assert probed(env, path=tmp_path / "device", **keywords)["play"] == play


def test_a_port_that_only_the_garbage_collector_frees_allows_one_instance():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    assert probed(quirky.Listening, port=port) == {"play": "single"}


def test_the_probes_leave_the_scripts_generators_and_counters_intact():
    before = np.random.get_state()[1].tolist(), random.getstate(), quirky.WORLD["episodes"]  # noqa: NPY002
    for env in (quirky.InAModuleAndDrawing, quirky.Curriculum):
        execution.probe_environment(open_task(env, {}), 600)
    assert (np.random.get_state()[1].tolist(), random.getstate()) == before[:2]  # noqa: NPY002
    assert quirky.WORLD["episodes"] - before[2] < 2000


@pytest.mark.parametrize(
    ("name", "package", "is_reused"), [("Pendulum-v1", "numpy", True), ("BipedalWalker-v3", "Box2D", False)]
)
def test_a_wrapped_task_of_gymnasiums_plays_side_by_side(name, package, is_reused):
    pytest.importorskip(package)
    settings = probed(lambda: gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make(name)))
    assert settings["play"] == "together" and settings.get("reuse_envs", False) == is_reused


@pytest.mark.parametrize("pauses", [{"step": 0.005}, {"reset": 0.025}, {"step": 0.025, "every": 5}])
def test_a_slow_simulator_is_noticed_wherever_it_spends_its_time(pauses):
    settings = probed(quirky.Sluggish, **pauses)
    assert settings.pop("frame_cost") >= 4  # a busy machine may sleep for longer
    assert settings == {"play": "together", "evaluation_share": 0.18, "test_episodes": 10}


def test_an_instance_that_is_slow_to_make_is_reused():
    assert probed(quirky.Sluggish, make=0.05) == {"play": "together", "reuse_envs": True}


class Table(quirky.Copy):
    """An episode is a whole table, which a helper holds. A large error ends it early."""

    def __init__(self, rows, tolerance):
        self.loader, self.tolerance = quirky.Loader(), tolerance
        self.loader.rows = np.zeros(rows)

    def step(self, action):
        self.length = len(self.loader.rows)
        observation, reward, _, ended, info = super().step(action)
        return observation, reward, ended or reward < -self.tolerance, False, info


@pytest.mark.parametrize(("rows", "tolerance"), [(2500, 9), (2500, 1), (10_500, 9)])
def test_an_episode_that_ends_by_itself_gets_a_high_enough_cap(rows, tolerance):
    assert probed(Table, rows=rows, tolerance=tolerance)["endless_cap"] >= rows


def test_atari_keeps_its_own_limit():
    pytest.importorskip("ale_py")
    assert settings_for({}, {TRAIN: open_task("ALE/Pong-v5", {"obs_type": "ram"})})["endless_cap"] == 27_000


def test_stacking_frames_does_not_make_a_task_random():
    task = open_task("CartPole-v1", {}, WrapperConfig(frame_stack=2))
    assert task.is_standard and task.reusable
    stacked = gymnasium.wrappers.FrameStackObservation
    for name in ("Pendulum-v1", "Blackjack-v1"):
        assert probed(lambda name=name: stacked(gymnasium.make(name), 2)) == {"play": "together"}
