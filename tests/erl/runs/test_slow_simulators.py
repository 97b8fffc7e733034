"""On a slow simulator, progress shows and a stop holds at any step, and evaluation stays a small share."""

import os
import signal

import pytest

import erl
from erl.probes.findings import Findings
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
