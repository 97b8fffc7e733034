"""The price of a frame, on a clock that only the simulator moves."""

from types import SimpleNamespace

import numpy as np
import pytest

import erl
from erl.envs.task import open_task
from erl.hybrid.build.engine import assemble
from erl.probes import frame_cost
from erl.probes.findings import Findings
from erl.probes.frame_cost import price
from tests.envs import Recorder
from tests.runs import log, measured


@pytest.fixture(autouse=True)
def new_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def clock(monkeypatch):
    """Each step of Pendulum-v1 takes the next of `clock.milliseconds`, round and round."""
    clock = SimpleNamespace(now=0.0, steps=0, milliseconds=[1.0])
    clock.perf_counter = lambda: clock.now
    pendulum = pytest.importorskip("gymnasium.envs.classic_control").PendulumEnv

    def step(self, action, step=pendulum.step):
        clock.now += clock.milliseconds[clock.steps % len(clock.milliseconds)] / 1000
        clock.steps += 1
        return step(self, action)

    monkeypatch.setattr(frame_cost, "time", clock)
    monkeypatch.setattr(pendulum, "step", step)
    return clock


def resolved(**settings):
    return assemble(erl.Config(**{"env": "Pendulum-v1", "hidden": 4, "critic_hidden": 4} | settings)).config


@pytest.mark.parametrize("milliseconds", np.geomspace(0.001, 1000, 14).tolist())
def test_a_price_is_within_a_factor_of_four_from_a_microsecond_to_a_second(milliseconds):
    task = open_task("Pendulum-v1", {})
    for timing in (milliseconds, 3.9 * milliseconds, milliseconds / 30):  # whatever is remembered
        assert 1 / 4 < price(task, timing) / timing < 4


@pytest.mark.parametrize("milliseconds", [0.02, 0.7, 30, 1000])
def test_a_run_times_its_frames_and_takes_few_steps_on_a_dear_simulator(clock, milliseconds):
    clock.milliseconds = [milliseconds]
    assert 1 / 4 < resolved().frame_cost / milliseconds < 4
    assert 0 < clock.steps <= max(3, 100 / milliseconds)


def test_frames_in_c_are_timed_in_c(clock, monkeypatch):
    def start(jobs):
        clock.now += 100 * len(jobs) * 1e-6
        return lambda: [SimpleNamespace(length=100)] * len(jobs)

    monkeypatch.setattr(
        frame_cost, "open_runner", lambda *_: SimpleNamespace(start=start, close=lambda: None)
    )
    assert 1 / 4 < resolved(env="erl/Pendulum-v1").frame_cost / 0.001 < 4


def test_the_probes_timing_is_the_price_of_a_users_simulator():
    config = erl.Config(env=Recorder, max_episode_steps=10, hidden=4)
    assert 1 / 4 < assemble(config, lambda *_: Findings(step_ms=0.6)).config.frame_cost / 0.6 < 4


def test_steps_that_lost_their_core_do_not_count(clock):
    clock.milliseconds = [0.05, 0.05, 10, 0.05]
    assert 1 / 4 < resolved().frame_cost / 0.05 < 4


def test_a_price_is_remembered_for_its_task_while_timings_stay_near_it():
    task, other = open_task("Pendulum-v1", {}), open_task("Pendulum-v1", {"g": 2.0})
    assert [price(task, timing) for timing in (1.9, 2.1, 3.9, 0.3, 4.1, 1.9)] == [1, 1, 1, 1, 4, 4]
    assert price(other, 1.9) == 1


@pytest.mark.parametrize("text", ["", "nan", "0", "-1", "\0\0", "words"])
def test_a_damaged_memory_is_replaced(tmp_path, text):
    task = open_task("Pendulum-v1", {})
    price(task, 1)
    (file,) = (tmp_path / "state").rglob("frame-costs/*")
    file.write_text(text)
    assert [price(task, 1.9), price(task, 2.1)] == [1, 1]


def test_without_a_place_to_remember_the_timing_alone_decides(tmp_path):
    (tmp_path / "state").touch()
    assert [price(open_task("Pendulum-v1", {}), timing) for timing in (1.9, 2.1)] == [1, 4]


def test_a_busy_core_gives_the_same_run_and_a_resumed_run_keeps_its_price(clock, tmp_path):
    clock.milliseconds = [0.45]
    idle = erl.train(measured(tmp_path / "idle", frames=400))
    clock.milliseconds = [0.9]
    busy = erl.train(measured(tmp_path / "busy", frames=400))
    assert idle.config.frame_cost == busy.config.frame_cost
    assert log(idle.folder, "learners").equals(log(busy.folder, "learners"))
    clock.milliseconds = [100]
    assert erl.resume(idle.folder, frames=500).config.frame_cost == idle.config.frame_cost


def test_cheap_frames_buy_members_and_dear_ones_buy_updates():
    cheap, usual, dear = (resolved(frame_cost=each) for each in (0.001, 0.1, 50))
    assert cheap.population > usual.population > dear.population
    assert cheap.updates_per_frame < usual.updates_per_frame < dear.updates_per_frame
    assert resolved(frame_cost=50, updates_per_frame=0.3).updates_per_frame == 0.3


@pytest.mark.parametrize("preset", ["erl", "cerl"])
def test_the_papers_presets_do_not_follow_the_price(preset):
    cheap, dear = (resolved(preset=preset, frame_cost=each) for each in (0.001, 50))
    assert (cheap.population, cheap.updates_per_frame) == (dear.population, dear.updates_per_frame)


def test_a_run_on_dear_frames_takes_more_updates(tmp_path):
    settings = {
        "env": "Pendulum-v1",
        "max_episode_steps": 20,
        "frames": 300,
        "warmup_frames": 20,
        "workers": 0,
    }
    settings |= {"hidden": 4, "critic_hidden": 4, "batch_size": 8, "test_episodes": 1, "population": 2}
    usual, dear = (
        erl.train(erl.Config(**settings, frame_cost=each, out=tmp_path / str(each))).log()
        for each in (0.1, 50)
    )
    assert dear.updates.iloc[-1] > 2 * usual.updates.iloc[-1] > 0
