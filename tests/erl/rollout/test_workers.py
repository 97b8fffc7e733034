"""Worker processes: how jobs are shared out, and what happens when a worker or the run dies."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import erl
from erl.envs.task import open_task
from erl.policies.kinds import policy_network
from erl.rollout import runners
from erl.rollout.jobs import TRAIN, Job
from erl.rollout.local import LocalRunner
from erl.rollout.pool import ATTEMPTS, ProcessRunner, split_into_batches
from populations.networks.acting import Actor
from populations.networks.normaliser import Normaliser
from tests.faulty_envs import Drift, drift
from tests.runs import ROOT, assert_same_run, log, tiny
from tests.stopped_runs import children, command, flags, is_running, linux_only, wait_for

pytestmark = linux_only


@pytest.fixture
def flag(tmp_path):
    (tmp_path / "flag").touch()
    return tmp_path / "flag"


def task_and_jobs(**keywords):
    task = open_task(drift(None)["env"], keywords, track_info=("torch",))
    network = policy_network(task.observations, task.actions.head, (4,))
    scaling = Normaliser(task.observations.continuous()).scaling
    actors = [Actor(network, network.initial(np.random.default_rng(seed)), scaling) for seed in range(4)]
    return {TRAIN: task}, [Job(f"member {i}", actor, 11 + i, 12) for i, actor in enumerate(actors)]


@pytest.mark.parametrize("count", [0, 1, 7, 40])
@pytest.mark.parametrize("fine", [False, True])
def test_each_job_is_in_one_batch_and_batches_stay_large(count, fine):
    batches = split_into_batches(count, 3, fine)
    assert sorted(index for batch in batches for index in batch) == list(range(count))
    assert count < 40 or len(batches[0]) >= 10
    assert count < 2 or not {0, 1} <= set(batches[0]), "the elites go to different workers"


def test_jobs_are_held_back_only_once_the_simulator_has_proved_slow(flag):
    tasks, jobs = task_and_jobs(fault="dawdle", flag=str(flag))
    with closing(ProcessRunner(tasks, 2, timeout=600)) as runner:
        assert [len(batch) for batch in runner.allocate(10)] == [5, 5]
        runner.start(jobs)()
        assert [len(batch) for batch in runner.allocate(10)] == [4, 4, 1, 1]


def test_episodes_that_act_in_the_kernel_are_sent_singly_unless_they_are_short():
    with closing(ProcessRunner(task_and_jobs()[0], 2, timeout=600)) as runner:
        for seconds, sizes in [(1, [1] * 7), (1.5e-3, [3, 3, 1]), (1e-4, [4, 3])]:
            runner._episode_seconds = seconds
            batches = runner.allocate(7, act_in_kernel=True)
            assert [len(batch) for batch in batches] == sizes
            assert sorted(index for batch in batches for index in batch) == list(range(7))


@pytest.mark.parametrize("fault", ["shout", "hang"])
def test_a_worker_plays_as_this_process_does_whatever_happens_once(flag, fault, caplog):
    tasks, jobs = task_and_jobs(fault=fault, flag=str(flag), every=13, once=True)
    with closing(ProcessRunner(tasks, 1, timeout=0.5 if fault == "hang" else 600)) as runner:
        episodes = runner.start(jobs)()
    assert not flag.exists()
    assert [(each.total, each.length) for each in episodes] == [
        (each.total, each.length) for each in LocalRunner(tasks).play(jobs)
    ]
    assert all(each.info == {"torch": 0} for each in episodes)
    assert ("--episode-timeout, 0.5 s" in caplog.text) == (fault == "hang")
    assert not any(is_running(file.name.partition("-")[2]) for file in flag.parent.glob("hanging-*"))


def test_this_process_replaces_a_worker_on_gymnasiums_own_tasks_only(tmp_path, monkeypatch):
    monkeypatch.setattr(runners, "usable_cores", lambda: 2)
    here, away = [], []
    for name, calls in (("_play_here", here), ("_play", away)):
        method = getattr(ProcessRunner, name)
        monkeypatch.setattr(ProcessRunner, name, lambda *all, m=method, c=calls: c.append(1) or m(*all))

    def until_both_have_played(row):
        assert len(children(os.getpid())) - before == 1
        if here and away:
            raise erl.Stop

    before = len(children(os.getpid()))
    settings = {"max_episode_steps": 200, "frames": 10**9, "learners": "none"}
    both = erl.train(
        tiny(tmp_path / "both", **settings, workers="auto"), on_generation=until_both_have_played
    )

    def as_far(row):
        if row["frames"] == both.frames:
            raise erl.Stop

    erl.train(tiny(tmp_path / "alone", **settings), on_generation=as_far)
    assert_same_run(tmp_path / "alone", tmp_path / "both")

    here.clear()
    erl.train(erl.Config(**drift(tmp_path / "own", frames=100, workers="auto")))
    assert not here


def test_a_killed_worker_changes_nothing_in_a_run(tmp_path, flag, caplog):
    keywords = {"fault": "die", "flag": str(flag), "every": 9, "once": True}
    erl.train(erl.Config(**drift(tmp_path / "run", env_kwargs=keywords, workers=2)))
    assert "died from signal 9" in caplog.text
    erl.train(erl.Config(**drift(tmp_path / "undisturbed", env_kwargs=keywords)))
    assert_same_run(tmp_path / "undisturbed", tmp_path / "run")


def test_a_repeated_crash_names_the_episode_after_bounded_retries(flag, caplog):
    tasks, jobs = task_and_jobs(fault="leave", flag=str(flag), every=13)
    expected = f"Drift failed {ATTEMPTS} times, playing member 2 with seed 13: .*exited with code 7"
    with closing(ProcessRunner(tasks, 1, 600)) as runner, pytest.raises(erl.RunError, match=expected):
        runner.start(jobs[1:3])()
    assert caplog.text.count("worker is replaced") == 1 + ATTEMPTS


@pytest.mark.parametrize("workers", [0, 1])
def test_a_raising_environment_shows_its_traceback_and_the_run_resumes(tmp_path, flag, workers):
    flag.unlink()
    settings = drift(tmp_path / "run", env_kwargs={"fault": "fail", "flag": str(flag)}, workers=workers)
    whole = erl.train(erl.Config(**settings | {"out": tmp_path / "whole", "workers": 0}))
    with pytest.raises(erl.RunError) as caught:
        erl.train(erl.Config(**settings), on_generation=lambda row: row["frames"] > 400 and flag.touch())
    assert caught.match(r"Drift raised at step 5, playing member \d+ with seed \d+")
    assert caught.match(r'(?s)faulty_envs.py", line \d+, in fail.*ZeroDivisionError: the gearbox jammed')
    flag.unlink()
    erl.resume(tmp_path / "run", workers=0)
    assert log(tmp_path / "run", "population").equals(log(whole.folder, "population"))


def test_no_worker_outlives_a_killed_parent(tmp_path, flag):
    keywords = {"fault": "hang", "flag": str(flag), "once": True}
    with command(*flags(drift(tmp_path / "run", env_kwargs=keywords, workers=2))) as process:
        wait_for(lambda: list(tmp_path.glob("hanging-*")))
        workers = children(process.pid)
        with pytest.raises(erl.InputError, match="Another process is running"):
            erl.resume(tmp_path / "run")
    assert len(workers) == 2
    wait_for(lambda: not any(map(is_running, workers)))
    assert erl.resume(tmp_path / "run", workers=0).finished  # the lock died with its process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_at_a_checkpoint_and_says_how_to_resume(tmp_path, number):
    folder = tmp_path / "my run"
    with command(*flags(drift(folder, frames=10**9, checkpoint_every=10**9))) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert f"resume '{folder}'" in process.communicate()[1]
    assert process.returncode == 128 + number
    last, rows = log(folder).iloc[-1], []
    erl.resume(folder, frames=last["frames"] + 1, on_generation=rows.append)
    assert [row["generation"] for row in rows] == [last["generation"] + 1]


def test_a_second_ctrl_c_exits_at_once_and_leaves_no_process(tmp_path, flag):
    keywords = {"fault": "hang_with_a_simulator", "flag": str(flag)}
    with command(*flags(drift(tmp_path / "run", env_kwargs=keywords, workers=1))) as process:
        wait_for(lambda: list(tmp_path.glob("hanging-*")))
        started = [file.name.partition("-")[2] for file in tmp_path.glob("*-*")]
        process.send_signal(signal.SIGINT)
        assert "Ctrl-C again" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=120)[1]
    assert (process.returncode, len(started)) == (130, 2)
    assert "resume" in errors and "Traceback" not in errors
    wait_for(lambda: not any(map(is_running, started)))


def test_a_script_without_a_main_guard_runs_once_and_without_torch(tmp_path):
    (tmp_path / "script.py").write_text(
        (ROOT / "tests" / "faulty_envs.py").read_text()
        + "\nimport erl\nprint('started')\ngymnasium.register('Mine-v0', Drift)\n"
        + "import logging\nlogging.getLogger('erl').addFilter(lambda each: 'Findings' not in each.msg)\n"
        + "erl.train(erl.Config(**drift('run', env='Mine-v0', test_env=Drift, frames=200, workers=1)))\n"
        + "print('torch' in sys.modules)\n"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, env=environment, capture_output=True)
    assert (result.stdout, result.stderr) == (b"started\nFalse\n", b"")


def test_an_environment_that_cannot_be_pickled_is_refused_before_the_folder_is_made(tmp_path):
    unpicklable = (each for each in ())
    with pytest.raises(erl.InputError, match="--workers 0"):
        erl.train(erl.Config(**drift(tmp_path / "run", env=lambda: unpicklable and Drift(), workers=1)))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("cores", "population", "workers"), [(1, 40, 0), (4, 40, 4), (64, 10, 5)])
def test_the_default_worker_count_follows_cores_and_work(monkeypatch, cores, population, workers):
    monkeypatch.setattr(runners, "usable_cores", lambda: cores)
    config = erl.Config(env="Hopper-v5", population=population, fitness_episodes=1, learners="none")
    assert runners.automatic_workers(config) == workers


class SlowToClose(Drift):
    def close(self):
        if hasattr(self, "seed"):
            time.sleep(0.2)
            self.flag.with_name("closed").touch()


def test_a_replaced_worker_closes_its_environments(flag):
    task = open_task(SlowToClose, {"fault": "die", "flag": str(flag), "once": True})
    task = replace(task, reusable=True)
    with closing(ProcessRunner({TRAIN: task}, 1, 60)) as runner:
        runner.start(task_and_jobs()[1][:1])()
        assert not flag.exists() and not flag.with_name("closed").exists()
    assert flag.with_name("closed").exists()
