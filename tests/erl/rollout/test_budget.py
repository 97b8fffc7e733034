"""The frame limit, against a runner whose episodes last as many steps as their seed says."""

import numpy as np
import pytest

from erl.rollout.budget import FrameBudget
from erl.rollout.jobs import Episode, Job


class SeedLongEpisodes:
    def __init__(self):
        self.batches, self.steps = 0, 0

    def start(self, jobs):
        episodes = [self._play(job) for job in jobs]
        self.batches, self.steps = self.batches + 1, self.steps + sum(each.length for each in episodes)
        return lambda: episodes

    @staticmethod
    def _play(job):
        length = min(job.seed, job.step_cap)
        # A NaN in an observation is a fault only if an action has to follow it.
        if job.seed % 5 == 0 and job.seed < job.step_cap:
            return Episode(0.0, length, fault="NaN")
        return Episode(length, length, terminated=length == job.seed, capped=length < job.seed)


def played(lengths, limit, plays_ahead, cap=20):
    budget, runner = FrameBudget(limit, plays_ahead), SeedLongEpisodes()
    results = budget.start(runner, [Job("policy", None, int(length), cap) for length in lengths])()
    assert budget.frames == sum(episode.length for episode, _ in results)
    return results, budget.frames, runner


@pytest.mark.parametrize("seed", range(5))
def test_playing_ahead_gives_the_results_of_playing_one_by_one(seed):
    lengths = np.random.default_rng(seed).integers(0, 26, 12)
    whole = np.minimum(lengths, 20).sum()
    for limit in range(whole + 3):
        results, frames, runner = played(lengths, limit, plays_ahead=False)
        assert frames == runner.steps == min(limit, whole)
        assert played(lengths, limit, plays_ahead=True)[0] == results


def test_playing_ahead_keeps_a_wide_batch_together_near_the_limit():
    lengths = [9] * 256
    assert played(lengths, 2000, plays_ahead=False, cap=500)[2].batches > 100
    results, frames, runner = played(lengths, 2000, plays_ahead=True, cap=500)
    assert (frames, runner.batches) == (2000, 2)
    assert [is_whole for _, is_whole in results] == [True] * 222 + [False]
