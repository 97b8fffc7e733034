"""The episode loop in C, against the Python loop on the Gymnasium form of the same environment."""

import ctypes
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import erl
from erl.envs.task import open_task
from erl.envs.tracking import TrackedInfo
from erl.hybrid.build.tasks import open_tasks
from erl.rollout.jobs import TEST, TRAIN, Job
from erl.rollout.local import LocalRunner
from erl.rollout.native import batches, library
from erl.rollout.native.processes import Processes
from erl.rollout.native.runner import NativeRunner
from erl.rollout.native.threads import Threads
from populations.networks.acting import Actor, Exploration
from populations.networks.mlp import Mlp
from populations.networks.normaliser import Normaliser, Scaling
from portfolio.kernel.library import processor_levels

WALK = str(Path(__file__).with_name("walk.c"))


def walk(**options):
    return open_task(WALK, options)


def jobs_for(task, count=6, hidden=(64, 64), exploration=None, **changes):
    network, rng = Mlp(task.observations.size, hidden, task.actions.head), np.random.default_rng(0)
    size = task.observations.size
    scaling = Scaling(*np.float32([rng.normal(0, 0.1, size), rng.uniform(0.5, 2, size), np.full(size, 1.5)]))
    jobs = []
    for seed in range(count):
        weights = network.initial(rng) + rng.normal(0, 0.03, network.layout.size).astype(np.float32)
        actor = Actor(network, weights, scaling, exploration)
        job = Job(f"member {seed}", actor, seed * 3**35, task.step_cap, noise_seed=2**100 + seed, record=True)
        jobs.append(replace(job, **changes))
    return jobs


def played(runner, jobs):
    with closing(runner):
        return runner.start(jobs)()


def in_c(task, jobs):
    assert task.plays_in_c
    return played(LocalRunner({TRAIN: task}), jobs)


def in_python(task, jobs):
    return played(LocalRunner({TRAIN: replace(task, is_native=False)}), jobs)


def assert_alike(first, second, tolerance):
    for one, other in zip(first, second, strict=True):
        for name, value in vars(one).items():
            expected = getattr(other, name)
            if name in ("steps", "crash") and value and expected:
                for column in ("observations", "actions", "rewards"):
                    ours, theirs = getattr(value, column), getattr(expected, column)
                    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, strict=True)
            elif name in ("total", "earned", "last_reward", "info"):
                assert value == pytest.approx(expected, rel=0, abs=30 * tolerance, nan_ok=True), name
            else:
                assert value == expected, name


@pytest.mark.parametrize("hidden", [(), (1,), (64, 64), (130, 7, 67)])
@pytest.mark.parametrize("discrete", [False, True])
def test_greedy_episodes_are_those_of_the_python_loop(hidden, discrete):
    task = walk(discrete=discrete, radius=0.4)
    jobs = jobs_for(task, 12, hidden)
    jobs[1], jobs[2] = replace(jobs[1], step_cap=3), replace(jobs[2], record=False)
    episodes = in_c(task, jobs)
    assert_alike(episodes, in_python(task, jobs), 1e-4)
    assert {each.terminated for each in episodes} == {True, False}


@pytest.mark.parametrize("record", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {"truncate_at": 4},
        {"nan_reward_at": 4},
        {"gain": 1e300},
        *({"nan_observation_at": step} for step in (0, 4, 10)),
        {"nan_observation_at": 1, "radius": 9},
        {"nan_observation_at": 4, "nan_reward_at": 4},
    ],
    ids=str,
)
def test_endings_and_faults_follow_the_rules_of_the_python_loop(options, record):
    task = walk(**options)
    jobs = jobs_for(task, 2, step_cap=10, record=record)
    assert_alike(in_c(task, jobs), in_python(task, jobs), 1e-4)


@pytest.mark.parametrize("discrete", [False, True])
def test_a_policy_that_gives_nan_is_a_fault_and_does_not_reach_the_next_episode(discrete):
    task = walk(discrete=discrete)
    jobs = jobs_for(task, 1, (70, 70)) + jobs_for(task, 2, (5, 5))
    jobs[0].actor.weights[:] = np.nan
    episodes = in_c(task, jobs)
    assert episodes[0].fault.startswith("an action is NaN") and not episodes[1].fault
    assert_alike(episodes, in_python(task, jobs), 1e-4)


def test_info_offsets_and_a_policy_for_other_bounds_are_followed():
    task = open_task(WALK, {}, track_info=("steps", "steps:mean", "steps:max", "absent"))
    narrow = type(task.actions)(task.actions.description | {"low": [-0.1, 0], "high": [0.1, 0.5]})
    task = replace(
        task,
        tracked=(*task.tracked, TrackedInfo("position", "last", has_entries=True)),
        observations=task.observations.with_offsets([(1, 0.75)]),
        actions=task.actions.within(narrow),
    )
    jobs = jobs_for(task, 2)
    episodes = in_c(task, jobs)
    assert_alike(episodes, in_python(task, jobs), 1e-4)
    assert len(episodes[0].info) == 5


@pytest.mark.parametrize(("limit", "capped"), [(12, True), (45, True), ("auto", False)])
def test_the_users_limit_replaces_the_files(limit, capped):
    config = erl.Config(env=WALK, env_kwargs={"radius": 0}, max_episode_steps=limit)
    task = open_tasks(config, None)[TRAIN]
    (episode,) = in_c(task, jobs_for(task, 1))
    assert (episode.length, episode.capped) == (30 if limit == "auto" else limit, capped)


NOISES = {
    "a temperature": lambda features: Exploration(np.float32([-1, 0])),
    "a learned deviation": lambda features: Exploration(
        np.float32([-1, 0]), np.random.default_rng(1).normal(0, 0.3, (features, 2)).astype(np.float32)
    ),
    "action noise": lambda features: Exploration(action_noise=0.4),
    "correlated noise of both kinds": lambda features: Exploration(np.float32([-0.5, -9]), None, 0.3, 0.7),
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("discrete", [False, True])
def test_exploration_has_the_distribution_of_the_python_loop(noise, discrete):
    task = walk(discrete=discrete, radius=0)
    (job,) = jobs_for(task, 1, (9,), NOISES[noise](9))
    # With a scale of zero the policy sees a constant, so only its noise moves the actions.
    job.actor.scaling.scale[:], job.actor.weights[18:27] = 0, np.linspace(-1, 2, 9)
    jobs = [replace(job, noise_seed=seed) for seed in range(300)]

    def statistics(episodes):
        actions = np.array([each.steps.actions for each in episodes])
        means, deviations = actions.mean(axis=(0, 1)), actions.std(axis=(0, 1))
        scores = (actions - means) / deviations
        return [
            *means,
            *deviations,
            *(scores[:, 1:] * scores[:, :-1]).mean(axis=(0, 1)),
            scores.prod(2).mean(),
        ]

    np.testing.assert_allclose(statistics(in_c(task, jobs)), statistics(in_python(task, jobs)), 0.04, 0.05)


def mixed_jobs(task):
    return jobs_for(task, 30, (70, 9), NOISES["a learned deviation"](9)) + jobs_for(task, 9, (), record=False)


def runner_of(task, workers):
    return NativeRunner({TRAIN: task}, workers, lambda: LocalRunner({TRAIN: task, TEST: task}))


def test_the_bytes_depend_on_neither_the_workers_nor_the_batches(monkeypatch):
    task = walk()
    jobs = mixed_jobs(task) + jobs_for(task, 5, (250, 250))
    expected = in_c(task, jobs)
    assert_alike(played(runner_of(task, Threads(5)), jobs), expected, 0)
    assert_alike(in_c(task, jobs[::-1])[::-1], expected, 0)
    with closing(runner_of(task, Processes({TRAIN: task}, 2, 60))) as runner:
        first, second = runner.start(jobs[:3]), runner.start(jobs[3:])  # the second needs more memory
        assert_alike(second(), expected[3:], 0)
        assert_alike(first(), expected[:3], 0)
        monkeypatch.setattr(batches, "_MOST_BYTES", 20_000)
        assert_alike(runner.start(jobs)(), expected, 0)


@pytest.mark.parametrize("level", processor_levels()[1:])
def test_other_instruction_sets_agree(monkeypatch, tmp_path, level):
    task = walk()
    expected = in_c(task, mixed_jobs(task))
    other = ctypes.CDLL(str(library.build(level, tmp_path, "-Wall", "-Wextra", "-Werror")))
    monkeypatch.setattr(library, "load_episode_loop", lambda: other)
    assert_alike(in_c(task, mixed_jobs(task)), expected, 1e-4 if level == "baseline" else 0)


@pytest.mark.parametrize("target", ["aarch64-macos", "x86_64-windows-gnu"])
def test_it_builds_for_other_systems(tmp_path, target):
    assert b"gather_steps\0" in library.build("baseline", tmp_path, "-target", target, "-Werror").read_bytes()


def test_jobs_that_c_cannot_play_go_to_the_other_runner():
    task = walk()
    jobs = [replace(job, task=TEST) if job.seed % 2 else job for job in jobs_for(task)]
    assert_alike(played(runner_of(task, Threads(2)), jobs), in_c(task, jobs_for(task)), 0)


@pytest.mark.parametrize(("failure", "cause"), [("crash_at", "signal 11"), ("hang_at", "--episode-timeout")])
def test_a_failure_that_happens_once_loses_nothing(monkeypatch, tmp_path, caplog, failure, cause):
    jobs, task = jobs_for(walk()), walk(**{failure: 2})
    (tmp_path / "once").touch()
    monkeypatch.setenv("WALK_ONCE", str(tmp_path / "once"))
    assert_alike(played(runner_of(task, Processes({TRAIN: task}, 2, 0.3)), jobs), in_c(walk(), jobs), 0)
    assert cause in caplog.text


def test_a_lasting_crash_names_its_episode():
    task = walk(crash_at=5)
    jobs = jobs_for(task, 3, step_cap=4)
    jobs[1] = replace(jobs[1], step_cap=9)
    with pytest.raises(erl.RunError, match=r"failed 3 times, playing member 1 with seed .*signal 11"):
        played(runner_of(task, Processes({TRAIN: task}, 1, 60)), jobs)


class Impatient:
    def count(self, job, steps):
        pass

    def check(self):
        raise KeyboardInterrupt


@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_an_endless_episode_can_be_interrupted(kind):
    task = open_task("erl/Pendulum-v1", {}, max_episode_steps=10**13)
    workers = Threads(1) if kind == "threads" else Processes({TRAIN: task}, 1, 600)
    with closing(runner_of(task, workers)) as runner:
        runner.monitor = Impatient()
        with pytest.raises(KeyboardInterrupt):
            runner.start(jobs_for(task, 2, record=False))()
        runner.monitor, brief = None, jobs_for(task, 2, step_cap=9)
        assert_alike(runner.start(brief)(), in_c(task, brief), 0)


@pytest.mark.parametrize("episodes", [1, 5000])
def test_the_normaliser_counts_a_fair_sample_of_a_large_batch(episodes):
    task = walk()
    assert replace(task, is_native=False).normaliser_rows is None
    normaliser = Normaliser(np.ones(1, bool), most_rows=task.normaliser_rows)
    for _ in range(20):
        normaliser.update(*np.split(np.arange(100_000, dtype=np.float32)[:, None] / 500, episodes))
    assert normaliser.state()["count"] == 20 * task.normaliser_rows
    np.testing.assert_allclose([*normaliser.scaling.shift, *1 / normaliser.scaling.scale], [100, 57.7], 0.02)
