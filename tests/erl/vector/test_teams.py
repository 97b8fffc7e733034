"""PettingZoo's parallel environments, with one policy for all agents."""

import math
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageSequence

import erl
from erl.cli import main
from erl.envs.task import open_task
from erl.envs.wrappers import WrapperConfig
from erl.errors import InputError, RunError
from erl.hybrid.build.engine import assemble
from erl.hybrid.outliers import RewardOutliers
from erl.probes.worker_consistency import random_actor
from erl.rollout.jobs import TRAIN, Job, episode_from_tree, episode_tree
from erl.rollout.local import LocalRunner
from tests.runs import ROOT, UNPROBED, assert_same_run, tiny
from tests.team_envs import Shifts

FILE = ROOT / "tests" / "team_envs.py"


def play(cap=100, stack=1, compiled=False, **keywords):
    config = WrapperConfig(action_mask="auto", frame_stack=stack)
    task = replace(open_task(Shifts, keywords, config, track_info=("cost",)), compiled=compiled)
    job = Job("random", random_actor(task), 3, cap, noise_seed=4, record=True)
    with closing(LocalRunner({TRAIN: task})) as runner:
        return job, runner.play([job])[0]


def team(out, **changes):
    return tiny(out, **{"env": f"{FILE}:Shifts", "frames": 300, "max_episode_steps": "auto"} | changes)


@pytest.mark.parametrize("compiled", [False, True])
def test_each_stay_of_an_agent_is_a_trajectory_and_the_return_is_the_teams(compiled):
    _, episode = play(compiled=compiled, bonus=100.0)
    stays = [(each.steps.observations[:, :2].tolist(), each.terminated) for each in episode.agents]
    assert stays == [
        ([[time, 0] for time in (0, 1, 2, 3)], True),
        ([[time, 2] for time in range(9)], False),
        ([[time, 1] for time in (2, 3, 3)], True),  # it left without a last observation
        ([[time, 0] for time in (5, 6, 7, 8)], False),
    ]
    for each in episode.agents:
        assert each.steps.rewards.tolist() == each.steps.actions[:, 0].tolist()
    # Two agents were paid in the step in which they appeared.
    assert episode.total == sum(each.total for each in episode.agents) + 200
    assert (episode.length, episode.terminated, episode.capped) == (8, False, False)
    assert episode.info == {"cost": 0.5 * 17}


def test_agents_explore_independently():
    first, second, *_ = play(continuous=True)[1].agents
    assert not np.isin(first.steps.actions, second.steps.actions[np.abs(second.steps.actions) < 1]).any()


def test_the_step_cap_ends_all_agents_however_late_they_came():
    _, episode = play(cap=6)
    assert (episode.length, episode.capped) == (6, True)
    assert [each.length for each in episode.agents] == [3, 6, 2, 1]


@pytest.mark.parametrize("mask", ["entry", "info"])
def test_each_agent_has_its_own_mask_and_stack_of_frames(mask):
    """The environment itself asserts that no forbidden action is played."""
    _, episode = play(stack=2, mask=mask)
    times = episode.agents[-1].steps.observations[:, [0, 3]]
    assert times.tolist() == [[5, 5], [5, 6], [6, 7], [7, 8]]


@pytest.mark.parametrize(
    ("bad", "length", "fault"),
    [
        (lambda env, seen, rewards: seen["c"].fill(np.nan), 2, "an observation"),
        (lambda env, seen, rewards: seen["b"].fill(np.inf), 2, "an observation"),
        (lambda env, seen, rewards: rewards.update(a=np.nan), 2, "a reward"),
        (lambda env, seen, rewards: rewards.update(b=np.nan), 8, "a reward"),
    ],
)
def test_one_agents_nan_makes_the_teams_episode_faulty(bad, length, fault):
    _, episode = play(bad=bad)
    assert episode.fault.startswith(fault) and math.isnan(episode.total) and not episode.agents
    assert episode.length == length


@pytest.mark.parametrize(
    ("bad", "remedy"),
    [
        (lambda env, seen, rewards: seen.pop("c"), "'c' has no observation"),
        (lambda env, seen, rewards: env.agents.append("z"), "Add it to possible_agents"),
        (lambda env, seen, rewards: rewards.update(a=[1, 2]), "reward must be one number"),
    ],
)
def test_a_breach_of_the_interface_is_named(bad, remedy):
    with pytest.raises(RunError, match=remedy):
        play(bad=bad)


def test_a_teams_episode_can_be_stored():
    _, episode = play()
    stored = episode_from_tree(episode_tree(episode))
    np.testing.assert_equal(episode_tree(stored), episode_tree(episode))
    assert stored.agents[1].steps.rewards.shape == (8,)


def test_one_agents_outlying_reward_is_clipped_in_the_teams_return():
    job, usual = play()
    _, glitch = play(bad=lambda env, seen, rewards: rewards.update(a=1e30))
    outliers = RewardOutliers()
    outliers.clipped([job], [(usual, True)])
    ((clipped, _),) = outliers.clipped([job], [(glitch, True)])
    assert clipped.total == sum(each.steps.rewards.sum() for each in clipped.agents) < 100


def test_a_frame_is_a_step_of_the_team_and_replay_gets_every_agents_step(tmp_path):
    engine = assemble(team(tmp_path, frames=32, population=0, learners="sac", **UNPROBED))
    with closing(LocalRunner(engine.tasks)) as runner:
        engine.generation(runner)
    assert (engine.budget.frames, len(engine.portfolio.replay)) == (32, 4 * 16)


@pytest.mark.parametrize(
    ("max_cycles", "changes", "gammas"),
    [
        (25, {}, [0.9, 0.9]),
        (500, {}, [0.99, 0.995]),
        (None, {}, [0.99, 0.997]),
        (500, {"max_episode_steps": 50}, [0.95, 0.95]),
        (None, {"short_time_limit": 25}, [0.9, 0.9]),
        (25, {"learners": "sac"}, [0.99]),
    ],
)
def test_default_learners_look_no_further_than_the_time_limit(
    tmp_path, monkeypatch, max_cycles, changes, gammas
):
    monkeypatch.setattr(Shifts, "max_cycles", max_cycles, raising=False)
    engine = assemble(team(tmp_path, env=Shifts, env_kwargs={"continuous": True}, **UNPROBED | changes))
    assert [each.settings.gamma for each in engine.portfolio.learners] == gammas


def test_a_run_resumes_with_workers_and_its_policy_plays_in_a_plain_loop(tmp_path):
    settings = {"env_kwargs": {"mask": "info"}, "frame_stack": 2, "track_info": ["cost"]}
    run = erl.train(team(tmp_path / "whole", **settings))
    erl.train(team(tmp_path / "parts", frames=200, **settings))
    erl.resume(tmp_path / "parts", frames=300, workers=1)
    assert_same_run(tmp_path / "whole", tmp_path / "parts")

    score, policy = erl.evaluate(run.folder, video=tmp_path / "team.gif"), run.policy
    assert score["mean"] == run.test_return
    env, total = policy.wrap(Shifts(mask="info")), 0
    observations, _ = env.reset(seed=score["seeds"][0])
    while env.agents:
        observations, rewards, *_ = env.step({agent: policy.act(observations[agent]) for agent in env.agents})
        total += sum(rewards.values())
    assert total == score["returns"][0]
    with Image.open(tmp_path / "team.gif") as film:
        shades = [frame.convert("L").getpixel((0, 0)) for frame in ImageSequence.Iterator(film)]
    assert len(shades) == 9 and shades[-1] == 80 + total


def test_check_describes_the_team(capsys):
    assert main(["check", f"{FILE}:Shifts", "--env-kwargs", '{"mask": "entry"}']) == 0
    report = capsys.readouterr().out
    assert "3, played by one policy" in report and "8 to 8 steps" in report and "mean return" in report


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"env": f"{FILE}:Uneven"}, r"b has Discrete\(4\).*supersuit:pad_action_space_v0"),
        ({"env": f"{FILE}:in_turns"}, "take turns.*write a gymnasium.Env"),
        ({"env": "simple_spread_v4"}, ":parallel_env"),
        ({"frame_skip": 2}, "frame_skip_v0,num_frames=2"),
        ({"wrapper": "FlattenObservation"}, "takes a ParallelEnv"),
        ({"learners": "dqn,hindsight_share=0.5"}, "hindsight needs one"),
        ({"learners": "muzero"}, "cannot search"),
    ],
)
def test_what_one_policy_cannot_play_is_refused(tmp_path, changes, remedy):
    with pytest.raises(InputError, match=remedy):
        erl.train(team(tmp_path / "run", **UNPROBED | changes))


def test_a_zero_sum_game_stops_the_run(tmp_path):
    with pytest.raises(RunError, match="are opponents"):
        erl.train(team(tmp_path, env=f"{FILE}:Duel", **UNPROBED))
