"""How the scheduler turns shares into steps, and where the logs get their rows. All against fakes."""

from math import nan

import numpy as np
import pytest

from erl.errors import RunError
from erl.hybrid.progress import ProgressRule
from erl.hybrid.scheduler import TRIAL_FRAMES
from tests.erl.hybrid.fakes import make_loop


class GivenShares(ProgressRule):
    """For the learners together, and then for each lineage."""

    def __init__(self, learners, *lineages):
        super().__init__()
        self.given = np.array([learners / 3] * 3 + [*lineages])

    def weigh(self, *arguments):
        return self.given.copy(), np.zeros(len(self.given))


def adaptive(**changes):
    settings = {"members": 6, "protected": 16, "step_cap": 200, "frames": 100_000, "eval_every": 10**9}
    return make_loop(**{"rule": ProgressRule(), "frame_cost": 0.02} | settings | changes)


def records(loop):
    found = []
    while loop.engine.budget.left:
        found.append(loop.generation())
    return found


def jobs(loop):
    played = (job for batch in loop.runner.batches for job in batch)
    return [(job.actor.name, job.seed, job.noise_seed) for job in played]


@pytest.mark.parametrize("shares", [(0.25, 0.25, 0.5), (0.5, 0.4, 0.1), (0.9, 0.02, 0.08)])
def test_each_side_spends_its_share(shares):
    frames = 30 * TRIAL_FRAMES
    loop = adaptive(rule=GivenShares(*shares), frame_cost=1, step_cap=500, frames=frames)
    costs = [[*each.costs.values()] for each in records(loop)]
    spent = np.sum(costs[len(costs) // 4 :], axis=0)
    assert spent / spent.sum() == pytest.approx(shares, abs=0.02)


def test_with_fixed_shares_a_generation_is_one_step_of_everyone():
    loop = make_loop(members=3, protected=2, rollouts=4, frames=270)
    assert len(records(loop)) == 3
    assert loop.runner.players() == 3 * [["m0", "m1", "m2", "p0", "p1", "a", "b", "c", "a"]]


def test_a_step_has_at_least_the_rollouts_that_were_asked_for():
    loop = adaptive(rollouts=30, frames=30_000)
    records(loop)
    counts = [sum(name in "abc" for name in batch) for batch in loop.runner.players()[:3]]
    assert set(counts) - {0} == {30}


def test_a_step_of_early_falls_does_not_make_the_next_one_huge():
    loop = adaptive(members=0, protected=0, step_cap=500, frames=60_000)
    falls = iter([5, 5])
    for name in "abc":
        loop.runner.curves[name] = lambda _: (
            0.0,
            next(falls, 500) if loop.engine.budget.frames > 40_000 else 500,
        )
    records(loop)
    assert not list(falls) and max(map(len, loop.runner.batches)) <= 4


def test_beside_an_on_policy_learner_a_step_has_no_more_rollouts_than_were_asked_for():
    loop = adaptive(members=0, protected=0, step_cap=10, frames=600)
    loop.portfolio.learners[1].on_policy = True
    records(loop)
    assert [*map(len, loop.runner.batches)] == [2] * 30


def test_the_learners_and_the_open_lineage_start_alone_and_then_every_lineage_is_tried():
    loop = adaptive(island=4, frame_cost=1, frames=20 * TRIAL_FRAMES)
    records(loop)
    names = [name for name, *_ in jobs(loop)]
    assert not any(name[0] in "pi" for name in names[: TRIAL_FRAMES // 200])
    assert min(each.generation for each in loop.lineages) >= 1


def test_the_learners_play_half_of_a_short_run_however_cheap_a_members_frames_are():
    loop = adaptive(frame_cost=1e-6, rule=GivenShares(0.02, 0.96, 0.02), frames=TRIAL_FRAMES)
    records(loop)
    names = [name for name, *_ in jobs(loop)]
    assert sum(name in "abc" for name in names) >= 0.45 * len(names)


@pytest.mark.parametrize(("frame_cost", "episodes"), [(1, 20), (4, 2)])
def test_on_a_slow_simulator_the_first_steps_have_only_the_rollouts_that_were_asked_for(frame_cost, episodes):
    loop = adaptive(members=0, protected=0, step_cap=10, frames=600, frame_cost=frame_cost)
    records(loop)
    assert {*map(len, loop.runner.batches)} == {episodes}


@pytest.mark.parametrize("change", [{"eval_every": 700}, {"frames": 61_234}], ids=str)
def test_neither_evaluating_nor_the_limit_changes_who_plays(change):
    plain, changed = (adaptive(**{"frames": 40_000, "frame_cost": 1} | each) for each in ({}, change))
    records(plain), records(changed)
    assert jobs(plain) == jobs(changed)[:200] and any(name[0] == "p" for name, *_ in jobs(plain))


@pytest.mark.parametrize(
    ("length", "frame_cost"), [(20, 0.1), (200, 0.001), (200, 0.1), (200, 50), (1000, 0.001), (1000, 50)]
)
def test_rows_come_steadily(length, frame_cost):
    rows = records(adaptive(step_cap=length, frame_cost=frame_cost))
    frames = [sum(episode.length for episode in each.episodes) for each in rows]
    assert sum(frames) == 100_000 and len(rows) >= 20 and max(frames) <= 10_000


@pytest.mark.parametrize("every", [1000, 5000])
def test_an_evaluation_follows_the_step_that_passes_each_multiple_of_eval_every(every):
    loop = adaptive(eval_every=every, frames=16_000)
    records(loop)
    ends = np.cumsum([200 * len(batch) for batch in loop.runner.batches])
    due = {ends[ends >= multiple][0] for multiple in range(every, 16_000, every)} | {16_000}
    assert [race.frames for race in loop.evaluator.races] == sorted(due)
    assert len(due) >= 0.75 * 16_000 / every


def test_a_learner_that_is_reset_loses_its_record():
    loop = adaptive(members=0, protected=0, rollouts=3)
    loop.runner.returns = {"a": 100, "b": 100}
    loop.generation()
    loop.runner.returns, loop.portfolio.diverges = {"a": 5, "b": 5}, {len(loop.portfolio.taken): 1}
    loop.generation()
    assert [arm.record for arm in loop.engine.scheduler.arms[:2]] == [100, 5]


@pytest.mark.parametrize("members", [0, 6])
def test_an_environment_that_begins_to_fail_at_its_resets_stops_the_run(members):
    loop = adaptive(members=members, protected=0)
    loop.generation()
    players = [*"abc", *(f"m{index}" for index in range(members))]
    loop.runner.returns, loop.runner.ends_at = dict.fromkeys(players, nan), dict.fromkeys(players, 0)
    with pytest.raises(RunError, match="generations in a row was faulty"):
        records(loop)
