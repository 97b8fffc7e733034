from types import SimpleNamespace

import pytest

from erl.envs import timing


@pytest.fixture
def new_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def clock(monkeypatch, new_machine):
    """Only `spend` moves it. With a `load` of 4, work waits for a core three quarters of the time."""
    clock = SimpleNamespace(now=0, waited=0, load=1, steps=0)

    def spend(milliseconds):
        clock.now += round(1e6 * milliseconds * clock.load)
        clock.waited += round(1e6 * milliseconds * (clock.load - 1))

    clock.spend, clock.perf_counter_ns = spend, lambda: clock.now
    monkeypatch.setattr(timing, "time", clock)
    monkeypatch.setattr(timing, "_nanoseconds_waited", lambda: clock.waited)
    return clock
