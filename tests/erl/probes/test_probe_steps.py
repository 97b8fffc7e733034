"""Every step of the probes is counted, and they take few where steps are expensive."""

import os
from collections import Counter
from contextlib import closing

import gymnasium
import pandas as pd
import pytest
from gymnasium.envs.classic_control import PendulumEnv

import erl
from erl.envs.task import open_task
from erl.hybrid.build.engine import assemble
from erl.probes.settings import recheck_play_mode, tracer_for_recheck
from erl.probes.step_file import move_to_file
from erl.probes.worker_consistency import random_actor
from erl.rollout.jobs import TRAIN, Job
from erl.rollout.local import LocalRunner
from erl.rollout.pool import ProcessRunner
from tests import quirky_envs as quirky
from tests.erl.probes.simulators import simulator
from tests.runs import assert_same_run, log, measured
from tests.stopped_runs import linux_only


class Tallied(quirky.Copy):
    """Each step, in whatever process, adds a byte to a file."""

    def __init__(self, path):
        self.path = path

    def step(self, action):
        with open(self.path, "ab") as file:
            file.write(b".")
        return super().step(action)


def logged_steps(folder):
    last = log(folder).iloc[-1]
    return last.frames + last.evaluation_frames + pd.read_csv(folder / "probes.csv").steps.sum()


@pytest.mark.parametrize(
    ("workers", "probes"), [(0, {"start", "recheck"}), (1, {"start", "workers", "recheck"})]
)
def test_the_logs_account_for_every_step_of_a_users_environment(tmp_path, workers, probes):
    env = {"env": f"{__file__}:Tallied", "env_kwargs": {"path": str(tmp_path / "tally")}}
    run = erl.train(measured(tmp_path / "run", **env, workers=workers))
    assert logged_steps(run.folder) == (tmp_path / "tally").stat().st_size
    table = run.log("probes")
    assert set(table.probe) == probes | {"random"}
    assert [frames == 1200 for frames in table[table.probe == "recheck"].frames] == [False, True]


def test_the_logs_account_for_the_timing_of_a_task_of_gymnasiums(tmp_path, monkeypatch):
    steps = []
    monkeypatch.setattr(
        PendulumEnv, "step", lambda *args, step=PendulumEnv.step: steps.append(0) or step(*args)
    )
    run = erl.train(measured(tmp_path, frames=200))
    assert logged_steps(tmp_path) == len(steps) and run.log("probes").query(
        "probe != 'random'"
    ).steps.tolist() == [40]


def test_a_vector_environments_probes_count_each_lane(tmp_path, clock):
    def lanes():
        return gymnasium.vector.SyncVectorEnv([simulator(clock)] * 3)

    assemble(measured(tmp_path, env=lanes))
    steps = clock.steps
    table = erl.train(measured(tmp_path, env=lanes, frames=100)).log("probes")
    assert set(table.probe) == {"vector", "start", "random"}
    assert table.steps[table.probe != "random"].sum() == steps


def test_an_extended_run_adds_to_its_probes_and_keeps_its_other_logs(tmp_path):
    whole = erl.train(measured(tmp_path / "whole", env=quirky.Copy, frames=400))
    before = erl.train(measured(tmp_path / "parts", env=quirky.Copy, frames=300)).log("probes")
    after = erl.resume(tmp_path / "parts", frames=400).log("probes")
    assert_same_run(whole.folder, tmp_path / "parts")
    assert after[:-1].equals(before) and after.iloc[-1].equals(whole.log("probes").iloc[-1])


@pytest.mark.parametrize(("step", "frames"), [(10, 20_000), (100, 5000), (1000, 2000)])
@pytest.mark.parametrize("length", [20, 200, None])
def test_all_probes_are_a_small_part_of_a_short_run_on_a_slow_simulator(clock, caplog, step, frames, length):
    engine = assemble(erl.Config(env=simulator(clock, step, length=length), hidden=4, critic_hidden=4))
    assert engine.config.play == "together" and f"The probes took {clock.steps} steps" in caplog.text
    task = engine.tasks[TRAIN]
    tracer = tracer_for_recheck(task, random_actor(task), frames, engine.config.frame_cost)
    recheck_play_mode(tracer, TRAIN, LocalRunner(engine.tasks), 600)
    assert 0.005 * frames < tracer.steps < clock.steps < 0.045 * frames


class Fragile(quirky.Copy):
    """Its process ends where the probes reset it without a seed."""

    def reset(self, *, seed=None, options=None):
        if seed is None:
            os._exit(1)
        return super().reset(seed=seed)


@linux_only
def test_a_worker_that_dies_in_a_recheck_is_replaced():
    task = open_task(f"{__file__}:Fragile", {})
    actor = random_actor(task)
    with closing(ProcessRunner({TRAIN: task}, 1, 600)) as runner:
        assert recheck_play_mode(tracer_for_recheck(task, actor, 100, 0.1), TRAIN, runner, 600) == "together"
        assert runner.start([Job("random", actor, 0, 10)])()[0].length == 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_that_a_spreadsheet_has_saved_gets_further_rows(tmp_path, encoding):
    (tmp_path / "probes.csv").write_text(
        "generation;frames;probe;steps\r\n0;0;start;7\r\n", encoding, newline=""
    )
    move_to_file(Counter(recheck=5), tmp_path, 2, 300)
    assert pd.read_csv(tmp_path / "probes.csv").to_numpy().tolist() == [
        [0, 0, "start", 7],
        [2, 300, "recheck", 5],
    ]
