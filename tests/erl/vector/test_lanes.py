"""The episodes that are played in the lanes of a vector environment."""

import random
from contextlib import closing
from dataclasses import asdict, replace

import gymnasium
import numpy as np
import pytest

from erl.envs.task import open_task
from erl.envs.tracking import TrackedInfo
from erl.envs.wrappers import WrapperConfig
from erl.errors import RunError
from erl.policies.kinds import policy_network
from erl.rollout.jobs import TRAIN, Job
from erl.rollout.runners import single_process_runner
from populations.networks.acting import Actor, Exploration
from populations.networks.normaliser import Normaliser
from tests.vector_envs import Countdown, SeededWhenMade, Walk, never_repeating, walks

MODES = ("NextStep", "SameStep", "Disabled")
TRACKED = ("effort", "effort:last", "effort:mean", "effort:max")


def jobs_for(task, count=14, hidden=(70, 8)):
    """Of two networks, with every kind of exploration, and with caps that cut some episodes."""
    rng, head, jobs = np.random.default_rng(0), task.actions.head, []
    scaling = Normaliser(task.observations.continuous()).scaling
    log_std = np.zeros(head.size, np.float32)
    noises = [None, Exploration(log_std), Exploration(action_noise=0.4, correlation=0.5)]
    for index in range(count):
        network = policy_network(task.observations, head, hidden if index % 4 else ())
        weights = rng.normal(0, 0.3, network.layout.size).astype(np.float32)
        actor = Actor(network, weights, scaling, noises[index % 3])
        cap = task.step_cap if index % 5 else 4
        jobs.append(Job(f"policy {index}", actor, index // 2, cap, noise_seed=index, record=index != 3))
    return jobs


def play(task, jobs, compiled=True):
    with closing(single_process_runner({TRAIN: replace(task, compiled=compiled)}, 60)) as runner:
        return runner.start(jobs)()


def assert_same(episodes, expected):
    np.testing.assert_equal([*map(asdict, episodes)], [*map(asdict, expected)])


def assert_plays_as_one_environment(mode, keywords, compiled=True, **wrapping):
    config = WrapperConfig(action_mask="auto", **wrapping)
    single = open_task(Walk, keywords, config, track_info=TRACKED)
    vector = open_task(walks, keywords | {"mode": mode}, config, track_info=TRACKED)
    assert vector.observations.leaves == single.observations.leaves
    expected = play(single, jobs := jobs_for(single), compiled)
    assert_same(play(vector, jobs, compiled), expected)
    return expected


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("mode", MODES)
def test_seeded_lanes_play_the_episodes_of_one_environment(mode, compiled):
    episodes = assert_plays_as_one_environment(mode, {}, compiled)
    assert {(each.terminated, each.capped) for each in episodes} == {
        (True, False),
        (False, True),
        (False, False),
    }
    assert any(len(each.info) == len(TRACKED) for each in episodes)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("observed", ["box", "dict", "state"])
def test_frames_are_stacked_within_each_episode(mode, observed):
    assert_plays_as_one_environment(mode, {"observed": observed}, frame_stack=3)


@pytest.mark.parametrize("frame_stack", [1, 2])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("mask", ["entry", "info", "method"])
def test_playing_and_idle_lanes_keep_to_their_masks(mask, mode, frame_stack):
    keywords = {"observed": "dict", "mask": mask}
    if (mask, mode) != ("method", "SameStep"):
        assert_plays_as_one_environment(mode, keywords, frame_stack=frame_stack)
        return
    # The method already answers for the next episode, so the mask of a last step is not known.
    config = WrapperConfig(action_mask="auto", frame_stack=frame_stack)
    single, vector = open_task(Walk, keywords, config), open_task(walks, keywords | {"mode": mode}, config)
    episodes, expected = (play(task, jobs_for(single)) for task in (vector, single))
    assert [each.total for each in episodes] == [each.total for each in expected]


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("trouble", ["reset", "observation", "reward", "last"])
def test_a_nan_affects_only_the_episode_in_its_lane(trouble, mode, compiled):
    episodes = assert_plays_as_one_environment(mode, {"trouble": trouble}, compiled)
    faults = sum(bool(each.fault) for each in episodes)
    assert faults == 0 if trouble == "last" else 0 < faults < len(episodes)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("gene", [0, 300, -2])
def test_a_nan_among_the_weights_is_a_fault_of_that_policy_alone(gene, compiled):
    task = open_task(walks, {})
    sound = play(task, jobs := jobs_for(task), compiled)
    jobs[1].actor.weights[gene] = np.nan
    episodes = play(task, jobs, compiled)
    assert episodes.pop(1).fault.startswith("an action is NaN or infinite at step 1 of policy 1")
    assert_same(episodes, sound[:1] + sound[2:])


def test_noise_goes_on_past_a_block_in_lanes_that_began_at_different_steps():
    single = open_task("Pendulum-v1", {})
    jobs = [replace(job, step_cap=90 + 11 * index) for index, job in enumerate(jobs_for(single, 7))]
    assert_same(play(open_task("Pendulum-v1", {"num_envs": 3}), jobs), play(single, jobs))


def test_lanes_in_other_processes_play_alike():
    keywords = {"num_envs": 2, "vectorization_mode": "async", "vector_kwargs": {"context": "spawn"}}
    vector, single = open_task("Pendulum-v1", keywords), open_task("Pendulum-v1", {})
    assert vector.step_cap == 200
    assert_same(play(vector, jobs := jobs_for(single, 3)), play(single, jobs))


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("takes_mask", [True, False])
@pytest.mark.parametrize("mode", MODES)
def test_with_one_seed_for_all_lanes_episodes_are_whole_and_repeat(mode, takes_mask, compiled):
    task = open_task(Countdown, {"mode": mode, "takes_mask": takes_mask})
    assert (task.source.vector.seeding, task.source.vector.takes_reset_mask) == ("all lanes", takes_mask)
    jobs = [replace(job, record=True) for job in jobs_for(task, 30)]
    with closing(single_process_runner({TRAIN: replace(task, compiled=compiled)}, 60)) as runner:
        episodes = runner.start(jobs)()
        runner.start(jobs[5:])()
        assert_same(runner.start(jobs)(), episodes)
    for job, episode in zip(jobs, episodes, strict=True):
        taken, left, last_action = episode.steps.observations.T
        assert taken.tolist() == [*range(episode.length + 1)]
        assert episode.length == min(left[0], job.step_cap) and episode.capped == (left[-1] > 0)
        assert episode.terminated == (left[-1] == 0 and episode.length % 2 == 0)
        assert (
            last_action[1:].tolist() == episode.steps.actions[:, 0].tolist() == episode.steps.rewards.tolist()
        )


@pytest.mark.parametrize("mode", MODES)
def test_a_lane_takes_the_next_job_while_others_still_play(mode):
    made = []
    task = open_task(lambda: made.append(Countdown(8, mode, takes_mask=True)) or made[-1], {})
    jobs = [replace(job, step_cap=99) for job in jobs_for(task, 200)]
    frames = sum(episode.length + (mode == "NextStep") for episode in play(task, jobs))
    assert frames > 0.9 * 8 * made[-1].calls


def test_without_the_last_observation_a_truncated_step_is_not_learned_from():
    task = open_task(Countdown, {"mode": "SameStep", "gives_last": False})
    episodes = play(task, [replace(job, step_cap=99, record=True) for job in jobs_for(task)])
    assert {each.terminated for each in episodes} == {True, False}
    for episode in episodes:
        assert len(episode.steps.rewards) == episode.length - (not episode.terminated)
        assert episode.steps.observations[-1, 0] == episode.length - 1


def test_a_simulator_that_is_seeded_when_made_repeats_and_varies_with_the_seed():
    task = open_task(SeededWhenMade, {})
    jobs = [replace(job, step_cap=99) for job in jobs_for(task)]
    with closing(single_process_runner({TRAIN: task}, 60)) as runner:
        first, other, again = (
            [each.length for each in runner.start([replace(job, seed=job.seed + shift) for job in jobs])()]
            for shift in (0, 1, 0)
        )
    assert first == again != other


@pytest.mark.parametrize(
    ("env", "keywords", "seeding"),
    [
        (walks, {}, "each lane"),
        ("CartPole-v1", {"num_envs": 4}, "all lanes"),
        (SeededWhenMade, {}, "constructor"),
        (never_repeating, {}, "unseeded"),
        (lambda **ignored: SeededWhenMade(), {}, "unseeded"),
    ],
)
def test_the_way_of_seeding_is_found(env, keywords, seeding):
    assert open_task(env, keywords).source.vector.seeding == seeding


def test_draws_from_global_and_unseeded_generators_repeat():
    class Careless(Countdown):
        def __init__(self):
            super().__init__()
            self.rng = np.random.default_rng()

        def _draw(self, count):
            return random.randint(1, 5) + self.rng.integers(1, 6, count)

    task, before = open_task(Careless, {}), random.getstate()
    assert task.source.vector.seeding == "all lanes"
    assert_same(play(task, jobs := jobs_for(task)), play(task, jobs))
    assert random.getstate() == before


def test_an_array_in_info_is_tracked_entry_by_entry_for_behaviours():
    class Telling(Countdown):
        def step(self, actions):
            *results, info = super().step(actions)
            return *results, info | {"state": self._state[:, :2]}

    task = open_task(Telling, {})
    task = replace(task, tracked=(TrackedInfo("state", "last", has_entries=True),))
    for episode in play(task, [replace(job, step_cap=99) for job in jobs_for(task)]):
        assert episode.info == {"state_last[0]": episode.length, "state_last[1]": 0}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda result: result[:4], "not 4 values"),
        (lambda result: (result[0], 1.0, *result[2:]), "rewards with one value for each of the 4 lanes"),
        (lambda result: (result[0][0], *result[1:]), "a row for each of the 4 lanes"),
        (lambda result: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_wrong_step_is_named(change, message):
    class Wrong(gymnasium.vector.VectorWrapper):
        def step(self, actions):
            return change(self.env.step(actions))

    with pytest.raises(RunError, match=message):
        open_task(lambda: Wrong(Countdown()), {})
