"""Checking on validation episodes whether candidates keep the constraints."""

import math
from collections.abc import Sequence

import numpy as np

from erl.champion.feasibility import estimate, values_of
from erl.champion.racing import Candidate, PlayRound
from erl.rollout.jobs import Episode
from erl.settings.constraints import Constraint

# A candidate passes if it is inside each bound by this many standard errors of a whole check. Those nearest
# to the bound earn most, so with a smaller margin the winner would often have passed by luck.
MARGIN = 2.5
# A check ends early when the other outcome would take this many standard errors of luck.
_LUCK = 2.0
FIRST_EPISODES = 4
# Under a bound on the maximum, the margin is this many scales of the peaks' tail. In an exponential tail,
# each makes a fresh episode e times less likely to pass the bound.
_TAIL_MARGIN = 4.0


class OutOfBudget(Exception):
    """The episodes that were asked for might take more frames than are left."""


class Validation:
    """One evaluation's episodes. All candidates play from the same starts, and none is played twice.

    A `budget` is given as (frames, the longest that an episode may be). A whole check has `count` episodes.
    """

    def __init__(
        self, constraints: Sequence[Constraint], play: PlayRound, budget: tuple[float, int] | None
    ) -> None:
        self._constraints, self._play, self.count = constraints, play, 1
        self._most_frames, self._longest = budget or (math.inf, 0)
        self._played: dict[str, dict[int, Episode]] = {}
        self._failed: list[Candidate] = []
        self.frames = 0

    def play(self, entrants: Sequence[Candidate], numbers: range) -> list[Episode]:
        missing: dict[range, list[Candidate]] = {}
        for each in entrants:
            if new := [i for i in numbers if i not in self._played.setdefault(each.name, {})]:
                missing.setdefault(range(new[0], new[-1] + 1), []).append(each)
        for lacking, group in missing.items():
            if self.frames + len(lacking) * len(group) * self._longest > self._most_frames:
                raise OutOfBudget
            episodes = iter(self._play(group, lacking))
            for each in group:
                for number in lacking:
                    self._played[each.name][number] = episode = next(episodes)
                    self.frames += episode.length
        return [self._played[each.name][number] for each in entrants for number in numbers]

    def episodes(self, candidate: Candidate) -> list[Episode]:
        return [*self._played.get(candidate.name, {}).values()]

    def mean_return(self, candidate: Candidate) -> float:
        totals = [each.total for each in self.episodes(candidate) if not each.fault]
        return float(np.mean(totals)) if totals else math.nan

    def passes(self, candidate: Candidate, errors: float) -> bool:
        """By that many standard errors. It takes a whole check, since a few episodes can miss a rare cost."""
        if not (passes := self._check(candidate, errors, self.count)):
            self._failed.append(candidate)
        return passes

    def may_pass(self, candidate: Candidate) -> bool:
        """As `passes`, but a quarter of a check is enough if that leaves no doubt."""
        return self._check(candidate, MARGIN, self.count // 4)

    def _check(self, candidate: Candidate, errors: float, fewest_to_pass: int) -> bool:
        played, margin = min(self.count, FIRST_EPISODES), errors / math.sqrt(self.count)
        while True:
            self.play([candidate], range(played))
            luck = _LUCK * math.sqrt(1 / played - 1 / self.count)
            if self._excesses(candidate, margin - luck).max() > 0 or self._is_never_inside(candidate):
                return False
            if played >= fewest_to_pass and self._excesses(candidate, margin + luck).max() <= 0:
                return True
            played = min(self.count, 2 * played)

    def _excesses(self, candidate: Candidate, margin: float) -> np.ndarray:
        """Over bounds that are tightened by `margin` standard deviations."""
        excesses = []
        for constraint in self._constraints:
            value, std = estimate(constraint, values := values_of(constraint, self.episodes(candidate)))
            if constraint.how == "max" and math.isfinite(value):
                share = min(max(margin * math.sqrt(self.count) / MARGIN, 0), 1)
                value += share * _TAIL_MARGIN * _tail_scale(values)
            excesses.append(constraint.excess(value) + margin * std)
        return np.array(excesses)

    def has_no_room(self, inside: Candidate, outside: Candidate) -> bool:
        """Whether one breaks a limit that the other meets exactly, so that no margin can be measured."""
        return any(
            not each.excess(values_of(each, self.episodes(inside))).any()
            and each.excess(values_of(each, self.episodes(outside))).any()
            for each in self._constraints
        )

    def earns_more(self, one: Candidate, other: Candidate) -> bool:
        """From the starts that both have played."""
        pairs = zip(self.episodes(one), self.episodes(other), strict=False)
        return bool(np.nansum([first.total - second.total for first, second in pairs]) > 0)

    def _is_never_inside(self, candidate: Candidate) -> bool:
        """Under a limit such as cost<=0, no later episode makes up for one that broke it."""
        excesses = [each.excess(values_of(each, self.episodes(candidate))) for each in self._constraints]
        return any(each.min() >= 0 and each.max() > 0 for each in excesses)

    def nearest(self, candidates: Sequence[Candidate]) -> Candidate | None:
        """To passing. Each excess is taken as a share of the largest, so that its unit does not matter."""
        if not any(self._played.values()):
            return candidates[0]
        if not (sound := [each for each in candidates if math.isfinite(self.mean_return(each))]):
            return None
        excesses = np.maximum([self._excesses(each, MARGIN / math.sqrt(self.count)) for each in sound], 0)
        largest = np.where(np.isfinite(excesses), excesses, 0).max(axis=0)
        shares = (excesses / np.where(largest > 0, largest, 1)).sum(axis=1)
        return sound[int(np.lexsort(([-self.mean_return(each) for each in sound], shares))[0])]

    def most_similar_failure(self, passed: Candidate) -> Candidate | None:
        """Among those that earned more, and have the same network."""
        actor = passed.actor
        better = [e for e in self._failed if e.actor.network == actor.network and self.earns_more(e, passed)]
        return min(better, key=lambda e: float(np.linalg.norm(e.actor.weights - actor.weights)), default=None)


def _tail_scale(peaks: np.ndarray) -> float:
    """The mean by which the highest tenth exceed the next."""
    highest = np.sort(peaks)[-(len(peaks) // 10 + 2) :]
    return float((highest[1:] - highest[0]).mean()) if len(highest) > 1 else 0.0
