"""On a slow simulator, progress shows and a stop holds at any step, and evaluation stays a small share."""

import os
import signal
import threading

import pytest
from gymnasium.envs.classic_control import PendulumEnv

import erl
from erl.probes.findings import Findings
from portfolio.portfolio import Portfolio
from tests.quirky_envs import Sluggish
from tests.runs import assert_same_run, measured, tiny
from tests.stopped_runs import linux_only

SLOW = {"env": Sluggish, "frame_cost": 50, "play": "together", "frames": 200, "env_kwargs": {"length": 10}}


class Display:
    def __init__(self, interrupt_at=None):
        self.frames, self.interrupt_at = [], interrupt_at

    def __call__(self, row):
        pass

    def on_steps(self, frames, evaluation_steps):
        self.frames.append(frames)
        if frames == self.interrupt_at:
            os.kill(os.getpid(), signal.SIGINT)


@linux_only
def test_ctrl_c_holds_within_an_episode_and_the_run_resumes_exactly(tmp_path):
    display = Display(interrupt_at=23)
    with pytest.raises(KeyboardInterrupt):
        erl.train(tiny(tmp_path / "stopped", **SLOW), on_generation=display)
    assert display.frames == list(range(1, 24))

    display = Display()
    erl.resume(tmp_path / "stopped", on_generation=display)
    assert display.frames[0] == 21  # the two finished episodes are not played again
    assert_same_run(tmp_path / "stopped", erl.train(tiny(tmp_path / "whole", **SLOW)).folder)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_time_limit_does_not_wait_for_the_generation(tmp_path, workers):
    settings = SLOW | {"env_kwargs": {"step": 0.05, "length": 20}, "population": 100, "frames": 5000}
    run = erl.train(tiny(tmp_path, **settings, workers=workers, time_limit=0.5))
    assert run.frames == 0 and not run.finished


@pytest.mark.parametrize(
    "changes", [{}, {"frames": "1e12"}, {"frames": "1e12", "workers": 1}, {"workers": "auto"}]
)
def test_a_time_limit_holds_within_an_endless_episode_of_a_fast_simulator(tmp_path, monkeypatch, changes):
    monkeypatch.setattr("erl.hybrid.loop._PATIENCE", 0.1)
    settings = {"frames": 100, "max_episode_steps": 10**9, "time_limit": 0.1} | changes
    assert not erl.train(tiny(tmp_path, **settings)).finished


def test_a_slow_simulator_is_told_of_and_its_settings_stored_even_with_a_play_given(
    tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(
        "erl.probes.settings.probe_environment", lambda *_: Findings(step_ms=4.3, frame_cost=4.0)
    )
    run = erl.train(measured(tmp_path, env=Sluggish, frames=10, play="serial"))
    assert "is slow" in caplog.text and "--frame-cost 4 --evaluation-share 0.18" in caplog.text
    assert run.config.play == "serial" and "frame_cost = 4.0" in (tmp_path / "config.toml").read_text()


@pytest.mark.parametrize(("env", "episodes"), [("CartPole-v1", 2), ("Pendulum-v1", 5)])
def test_evaluation_stays_under_a_fifth_of_a_short_run(tmp_path, env, episodes):
    settings = {"frame_cost": 50, "evaluation_share": 0.18, "test_episodes": episodes, "workers": 0}
    run = erl.train(erl.Config(env=env, frames=20_000, updates_per_frame=0.02, out=tmp_path, **settings))
    assert 0 < run.log().evaluation_frames.iloc[-1] < 4000


EXPENSIVE = {"env": "Pendulum-v1", "frame_cost": 16, "max_episode_steps": 50, "workers": 0, "threads": 1}
EXPENSIVE |= {"hidden": 8, "critic_hidden": 8, "batch_size": 16, "test_episodes": 1, "validation_episodes": 1}


def test_updates_run_while_the_simulator_waits_and_no_byte_depends_on_who_is_first(tmp_path, monkeypatch):
    unhindered = erl.train(erl.Config(**EXPENSIVE, frames=800, out=tmp_path / "unhindered"))
    stepped, overlaps = threading.Event(), []

    def step(self, action, step=PendulumEnv.step):
        stepped.set()
        return step(self, action)

    def train(self, *arguments, train=Portfolio.train):
        if threading.current_thread() is not threading.main_thread():
            overlaps.append(stepped.wait(10))
        return train(self, *arguments)

    def store(self, *arguments, store=Portfolio.store):
        stepped.clear()
        return store(self, *arguments)

    monkeypatch.setattr(PendulumEnv, "step", step)
    monkeypatch.setattr(Portfolio, "train", train)
    monkeypatch.setattr(Portfolio, "store", store)
    waiting = erl.train(erl.Config(**EXPENSIVE, frames=800, out=tmp_path / "waiting"))
    assert len(overlaps) > 3 and all(overlaps)
    assert_same_run(unhindered.folder, waiting.folder)


def test_members_take_few_of_a_short_runs_frames_and_learning_starts_early(tmp_path):
    log = erl.train(erl.Config(**EXPENSIVE, frames=900, out=tmp_path)).log()
    assert log.updates.iloc[-1] > 900
    assert 0.8 < log.gradient_share.mean() < 1
