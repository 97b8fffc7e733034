"""Finding the policy with the highest return among those that clearly keep the constraints."""

import contextlib
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from erl.champion.feasibility import report, verdict
from erl.champion.racing import Candidate, PlayRound
from erl.champion.validation import FIRST_EPISODES, MARGIN, OutOfBudget, Validation
from erl.rollout.jobs import Episode
from erl.settings.constraints import Constraint
from populations.networks.normaliser import Scaling

# Gives the winner by return alone, and each candidate's mean return.
Race = Callable[[Sequence[Candidate], PlayRound], tuple[Candidate | None, dict[str, float]]]

# A bisection ends after so many steps, or when it has played as many episodes as so many whole checks.
_MOST_BISECTIONS, _CHECKS_PER_BISECTION = 8, 3
# However short the run was, a check in the last race may take this many estimated milliseconds.
_LAST_CHECK_COST = 1000


class Family(NamedTuple):
    """The name of a candidate, and a source of ever more cautious forms of it, or of ever less cautious."""

    name: str
    relatives: Callable[[bool], Generator[Candidate, None, None]]


class ConstrainedRace:
    """The winner of a race by return is checked. If it fails, the others race again.

    The best policy usually lies on a bound, and training only moves to and fro across it. So the last race
    also searches between policies on either side of the bound.
    """

    def __init__(
        self, constraints: Sequence[Constraint], most_episodes: int, frame_cost: float, has_test_task: bool
    ) -> None:
        self._constraints, self._most, self._has_test_task = constraints, most_episodes, has_test_task
        self._frames_of_last_check = _LAST_CHECK_COST / frame_cost
        self.is_last = False
        self.families: Sequence[Family] = ()
        self._winners_episodes: list[Episode] = []

    def run(
        self,
        candidates: Sequence[Candidate],
        reserves: Sequence[Candidate],
        play: PlayRound,
        race: Race,
        allowance: float,
        budget: tuple[float, int] | None,
    ) -> tuple[Candidate | None, dict[str, float]]:
        """If none passes, the winner is the one that comes nearest. `reserves` enter only the last race."""
        entrants = [
            *{each.name: each for each in [*candidates, *(reserves if self.is_last else ())]}.values()
        ]
        validation, winner = Validation(self._constraints, play, budget), None
        with contextlib.suppress(OutOfBudget):
            lengths = [
                each.length for each in validation.play(entrants[:1] if budget else entrants, range(1))
            ]
            validation.count = self._episodes_per_check(max(*lengths, 1), allowance, budget)
            # A hard budget is too small for the search.
            found = [] if budget else self._relatives_near_bound(validation, entrants)
            entrants += found
            winner = self._best_that_passes(validation, race, entrants)
            is_at_bound = any(winner is each for each in found)
            if (
                self.is_last
                and winner
                and not is_at_bound
                and (failed := validation.most_similar_failure(winner))
            ):
                blends = _blends(validation, winner, failed)
                winner = self._best_that_passes(validation, race, [winner, *blends]) or winner
        if winner is None and (winner := validation.nearest(entrants)) and self.is_last and not budget:
            validation.play([winner], range(validation.count))  # its check may have ended early
        self._winners_episodes = validation.episodes(winner) if winner else []
        return winner, {each.name: validation.mean_return(each) for each in entrants}

    def _episodes_per_check(self, length: int, allowance: float, budget: tuple[float, int] | None) -> int:
        frames = max(2 * allowance, self._frames_of_last_check) if self.is_last else allowance
        fewest = max(self._most // (5 if self.is_last else 20), FIRST_EPISODES)
        count = min(self._most, max(int(frames / length), fewest))
        return max(1, min(count, int(budget[0] / budget[1] / 3))) if budget else count

    def _best_that_passes(
        self, validation: Validation, race: Race, candidates: Sequence[Candidate]
    ) -> Candidate | None:
        remaining = list(candidates)
        while remaining and (best := race(remaining, validation.play)[0]):
            # Earlier checks are short. With the whole margin, good policies would fail them, and a champion
            # that was asked for any margin each time would soon fail by chance.
            if validation.passes(best, MARGIN if self.is_last else 0 if best.is_champion else 1):
                return best
            remaining = [each for each in remaining if each is not best]
        return None

    def _relatives_near_bound(self, validation: Validation, entrants: Sequence[Candidate]) -> list[Candidate]:
        """Blends the two of each family that lie on either side of the bound, if that may gain anything."""
        found, best = list[Candidate](), None
        for family, first in [(f, each) for f in self.families for each in entrants if each.name == f.name]:
            relatives, pair = _towards_bound(validation, first, family)
            found += relatives
            if pair and (best is None or validation.earns_more(pair[1], best)):
                found += (blends := _blends(validation, *pair))
                best = blends[-1] if blends else pair[0]
        return found

    def info(self, tests: Sequence[Episode]) -> dict[str, Any]:
        """What a champion's record says of the constraints, from its `tests` and the race that it won."""
        return verdict([self._report(each, self._winners_episodes, tests) for each in self._constraints])

    def violation(self, episodes: Sequence[Episode]) -> Any:
        """Of a policy that has not raced."""
        return verdict([report(each, episodes) for each in self._constraints])["violation"]

    def _report(
        self, constraint: Constraint, checks: Sequence[Episode], tests: Sequence[Episode]
    ) -> dict[str, Any]:
        if not (self._has_test_task and checks):
            return report(constraint, [*checks, *tests])
        in_test, in_training = report(constraint, tests), report(constraint, checks)
        return in_training if in_test["kept"] and not in_training["kept"] else in_test

    def outdates(self, info: dict[str, Any]) -> bool:
        """Whether the record of a champion that has just won again has to be made anew."""
        if not self._winners_episodes:
            return False
        is_kept = all(report(each, self._winners_episodes)["kept"] for each in self._constraints)
        return self.is_last or is_kept != (info["violation"] == 0)


def _towards_bound(
    validation: Validation, first: Candidate, family: Family
) -> tuple[list[Candidate], tuple[Candidate, Candidate] | None]:
    """The relatives that were tried, and the neighbours inside and outside the bound, if it was crossed."""
    line, is_inside = [first], validation.may_pass(first)
    with contextlib.closing(family.relatives(not is_inside)) as relatives:
        for each in relatives:
            line.append(each)
            if validation.may_pass(each) != is_inside:
                return line[1:], (line[-2], each) if is_inside else (each, line[-2])
    return line[1:], None


def _blends(validation: Validation, inside: Candidate, outside: Candidate) -> list[Candidate]:
    """Those that may pass, from a bisection of the line between two policies' weights."""
    passing, failing, failing_at_once, episodes = [0.0], 1.0, 1.0, 0
    for _ in range(_MOST_BISECTIONS):
        blend = _blend(inside, outside, share := (passing[-1] + failing) / 2)
        if validation.may_pass(blend):
            passing.append(share)
        else:
            failing = share
            failing_at_once = share if len(validation.episodes(blend)) <= FIRST_EPISODES else failing_at_once
        if (
            episodes := episodes + len(validation.episodes(blend))
        ) >= _CHECKS_PER_BISECTION * validation.count:
            break
    if validation.has_no_room(inside, outside):
        # At the edge, a fresh episode would now and then break the limit. So step back from it, by as far as
        # it is from there to where breaking is common.
        safe = 2 * passing[-1] - failing_at_once
        passing = [*(share for share in passing if share < safe), safe]
    return [_blend(inside, outside, share) for share in passing if share > 0]


def _blend(first: Candidate, second: Candidate, share: float) -> Candidate:
    def between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return start + np.float32(share) * (end - start)

    one, other = first.actor.scaling, second.actor.scaling
    scaling = Scaling(between(one.shift, other.shift), between(one.scale, other.scale), other.limit)
    actor = replace(first.actor, weights=between(first.actor.weights, second.actor.weights), scaling=scaling)
    origin = (first if share < 0.5 else second).origin
    return Candidate(f"{first.name}, {share} of the way to {second.name}", origin, actor)
