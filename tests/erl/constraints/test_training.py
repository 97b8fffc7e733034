"""The parts by which training respects a constraint: step costs, penalties, multipliers and ranking."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from erl.envs.task import open_task
from erl.hybrid.build.constraints import with_constraints
from erl.hybrid.constraints.multipliers import Controller
from erl.hybrid.constraints.scoring import ConstraintScoring
from erl.hybrid.record import ScoredGeneration
from erl.rollout.jobs import TRAIN, Episode, Steps, by_agent
from erl.rollout.runners import single_process_runner
from erl.settings.constraints import parse_constraints
from portfolio.options import ReplaySettings
from portfolio.replay.hindsight import Goals, relabel
from portfolio.replay.penalties import PenalisedRewards
from portfolio.replay.sampling import n_step_returns
from portfolio.replay.store import Replay, Trajectory
from tests.erl.native.test_episode_loop import WALK, jobs_for
from tests.team_envs import Shifts
from tests.vector_envs import Walk, walks

NAN = np.nan


def scoring(*texts):
    return ConstraintScoring(parse_constraints(texts))


def played(env, keywords, limit, **changes):
    task = replace(with_constraints(open_task(env, keywords), [limit]), **changes)
    with closing(single_process_runner({TRAIN: task}, 60)) as runner:
        return runner.start(jobs_for(task, hidden=(4,)))()


@pytest.mark.parametrize(
    ("env", "keywords", "changes"),
    [
        (Walk, {}, {}),
        (Walk, {}, {"compiled": True}),
        (walks, {"mode": "NextStep"}, {}),
        (walks, {"mode": "SameStep"}, {}),
    ],
)
def test_each_step_has_its_own_cost_in_python_and_in_lanes(env, keywords, changes):
    for episode in played(env, keywords, "effort<=0", **changes):
        efforts = (2.5 * episode.steps.actions + 0.5).sum(axis=1)
        efforts[2::3] = 0  # those steps have no entry
        assert scoring("effort<=0").costs(episode)[:, 0] == pytest.approx(efforts, abs=1e-5)


def test_each_step_has_its_own_cost_in_c():
    for episode in played(WALK, {}, "steps>=0"):
        assert scoring("steps>=0").costs(episode)[:, 0].tolist() == [*range(-1, -episode.length - 1, -1)]


def test_each_agent_bears_the_cost_of_its_team():
    team = played(Shifts, {}, "cost<=0")[0]
    longest = max(by_agent([team]), key=lambda each: each.length)
    assert scoring("cost<=0").costs(longest).sum() == team.info["cost"] > 0.5 * team.length


@pytest.mark.parametrize(
    ("limit", "note", "costs"),
    [
        ("x<=2", "x", [1, 0, 5, 3, 0]),
        ("x>=2", "x", [-1, 0, -5, -3, 0]),
        ("x:mean<=2", "x_mean", [-1, 0, 3, 1, 0]),
        ("x:max<=2", "x_max", [0, 0, 3, 1, 0]),
        ("x:last>=2", "x_last", [0, 0, 0, -1, 0]),
        ("episode_length>=9", "", [-1] * 5),
    ],
)
def test_the_costs_of_each_kind_of_limit(limit, note, costs):
    steps = Steps(
        np.zeros((6, 1)), np.zeros((5, 1)), np.zeros(5), {f"info/{note}": np.array([1, NAN, 5, 3, NAN])}
    )
    assert scoring(limit).costs(Episode(0, 5, steps=steps))[:, 0].tolist() == costs


def penalised(reward_unit=1.0, cost_unit=1.0):
    rng, replay = np.random.default_rng(0), Replay(50, 2, 1)
    penalties = PenalisedRewards(replay, learners=2, constraints=1)
    rewards, costs = reward_unit * rng.random(30), cost_unit * rng.random((30, 1), np.float32)
    episode = Trajectory(rng.random((31, 2)), np.zeros((30, 1)), rewards, False, 0, costs=costs)
    replay.add(*episode[:5], costs)
    penalties.add([rewards], False)
    penalties.take(episode)
    return penalties, replay, episode


def seen(penalties, replay, learner):
    view = penalties.view(ReplaySettings(normalize_rewards=True), learner)
    return n_step_returns(replay, np.arange(30), 1, 0.99, view)[0]


def test_a_learners_new_multiplier_applies_to_the_steps_that_replay_already_holds():
    penalties, replay, episode = penalised()
    rewards, costs = ((each - each.mean()) / each.std() for each in (episode.rewards, episode.costs[:, 0]))
    assert seen(penalties, replay, 0) == pytest.approx(rewards, abs=1e-5)
    penalties.weights[0] = 3
    assert seen(penalties, replay, 0) == pytest.approx((rewards - 3 * costs) / 10**0.5, abs=1e-5)
    assert seen(penalties, replay, 1) == pytest.approx(rewards, abs=1e-5)
    assert replay.rewards[:30] == pytest.approx(episode.rewards)


def test_what_a_learner_sees_depends_on_no_unit():
    views = []
    for units in (1, 1), (1e4, 1e-3):
        penalties, replay, _ = penalised(*units)
        penalties.weights[:] = 2
        views.append(seen(penalties, replay, 0))
    assert views[0] == pytest.approx(views[1], abs=1e-4)


def test_on_policy_episodes_and_relabelled_goals_are_penalised_too():
    penalties, replay, episode = penalised()
    penalties.weights[0] = 1
    own = penalties.take(episode).rewards * 2**0.5
    penalty = episode.costs @ penalties.multipliers(0)
    assert own == pytest.approx(episode.rewards - penalty)
    goals = Goals(slice(0, 1), slice(1, 2), lambda achieved, _: np.zeros(len(achieved)))
    view = penalties.view(ReplaySettings(), 0)._replace(shift=0, unit=1)
    new = relabel(replay, goals, np.arange(30), 1, 0.99, np.random.default_rng(0), view)
    assert new.returns == pytest.approx(-penalty, abs=1e-5)


def controlled(cost, bound, episodes=600):
    """The weights and costs of the later half of the episodes, for a learner that responds at once."""
    controller, rng, history = Controller.new(1), np.random.default_rng(0), []
    for _ in range(episodes):
        history.append((weight := controller.weights[0], cost(weight, rng)))
        controller.frames += 200
        controller.measure(np.array([history[-1][1] - bound]), np.array([bound]), is_learning=True)
    return np.array(history[episodes // 2 :]).T


@pytest.mark.parametrize(("unit", "needed"), [(1, 1), (1e-6, 20), (1e6, 0.01)])
def test_the_multiplier_settles_just_inside_the_bound_in_any_unit(unit, needed):
    _, costs = controlled(lambda weight, rng: unit * needed / weight * rng.uniform(0.5, 1.5), unit)
    assert 0.85 < costs.mean() / unit < 1


def test_the_bonus_for_lasting_stops_just_above_the_size_of_the_rewards():
    controller = Controller.new(2)
    for _ in range(300):
        controller.frames += 200
        controller.measure(np.ones(2), np.zeros(2), is_learning=True, is_least_length=[True, False])
    assert 1 < controller.weights[0] < 2.5 and controller.weights[1] > 100


def test_rare_large_costs_count_in_full():
    _, costs = controlled(lambda weight, rng: float(rng.random() < 0.1 / weight), 0.1, episodes=2000)
    assert 0.02 < costs.mean() < 0.1


def test_under_a_hard_limit_the_multiplier_stays_near_the_least_that_keeps_it():
    weights, costs = controlled(lambda weight, _: float(weight < 4), 0.0)
    assert costs.mean() < 0.1 and weights.max() < 6


def test_members_within_the_limit_rank_first_and_keep_their_true_fitness():
    episodes = [Episode(total, 9, info={"cost": cost}) for total, cost in [(9, 7), (1, 0), (8, 6), (3, 5)]]
    (constraints := scoring("cost<=5")).note(episodes)
    scored = ScoredGeneration("population", 1, range(4), [], [[each] for each in episodes], constraints)
    assert scored.ranking() == [3, 1, 2, 0] and scored.summary()["score"] == 3
    assert scored.scores(0, None).fitness.tolist() == [9, 1, 8, 3]
    assert (scored.scores(0, None).violation > 0).tolist() == [True, False, True, False]


def test_an_early_crash_scores_below_any_policy_that_lasts_even_before_one_has():
    (constraints := scoring("episode_length>=300")).note(crashes := [Episode(-11, 10), Episode(-12, 20)])
    assert constraints.scores(crashes).max() < constraints.scores([Episode(-60, 300)])[0] == -60
