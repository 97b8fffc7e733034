"""Finding the policy with the highest return among those that clearly keep the constraints."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from erl.champion.feasibility import report, verdict
from erl.champion.racing import Candidate, PlayRound
from erl.hybrid.constraints.validation import FIRST_EPISODES, MARGIN, OutOfBudget, Validation
from erl.hybrid.evaluation.choosing import Choice, Chooser, Race
from erl.hybrid.evaluation.plan import Family, Plan
from erl.rollout.jobs import Episode
from erl.settings.constraints import Constraint
from populations.networks.normaliser import Scaling

# A bisection ends after so many steps, or when it has played as many episodes as so many whole checks.
_MOST_BISECTIONS, _CHECKS_PER_BISECTION = 8, 3
# However short the run was, a check in the last race may take this many estimated milliseconds.
_LAST_CHECK_COST = 1000
# The search ends when the race has taken this share of training's frames, and so many estimated milliseconds.
_SEARCH_SHARE, _LEAST_SEARCH_COST = 0.5, 5000


class ConstrainedChooser(Chooser):
    """The winner of a race by return is checked. If it fails, the others race again.

    The best policy usually lies on a bound, and training only moves to and fro across it. So the last race
    also searches between policies on either side of the bound. That search has a limit of frames, and the
    winner's check has none.
    """

    def __init__(
        self, constraints: Sequence[Constraint], most_episodes: int, frame_cost: float, has_test_task: bool
    ) -> None:
        self._constraints, self._most, self._has_test_task = constraints, most_episodes, has_test_task
        self._frame_cost = frame_cost

    def choose(self, plan: Plan, earlier: Sequence[Candidate], play: PlayRound, race: Race) -> Choice:
        """If none passes, the winner is the one that comes nearest."""
        reserves = [*earlier, *plan.fallbacks] if plan.is_last else []
        entrants = [*{each.name: each for each in [*plan.candidates, *reserves]}.values()]
        validation, winner = Validation(self._constraints, play, plan.budget), None
        limit = max(_SEARCH_SHARE * plan.frames, _LEAST_SEARCH_COST / self._frame_cost)

        def best_that_passes(remaining: list[Candidate]) -> Candidate | None:
            while remaining:
                best = race(replace(plan, candidates=remaining, fallbacks=()), validation.play).winner
                if best is None or validation.passes(best, _margin(best, plan.is_last)):
                    return best
                remaining = [each for each in remaining if each is not best]
            return None

        with contextlib.suppress(OutOfBudget):
            first_episodes = validation.play(entrants[:1] if plan.budget else entrants, range(1))
            validation.count = self._episodes_per_check(max(1, *(e.length for e in first_episodes)), plan)
            # A hard budget is too small for the search.
            found = [] if plan.budget else _relatives_near_bound(validation, entrants, plan.families, limit)
            entrants += found
            winner = best_that_passes(entrants)
            may_gain = plan.is_last and not any(winner is each for each in found)
            if winner and may_gain and (failed := validation.most_similar_failure(winner)):
                winner = best_that_passes([winner, *_blends(validation, winner, failed, limit)]) or winner
        if winner is None and (winner := validation.nearest(entrants)) and plan.is_last and not plan.budget:
            validation.play([winner], range(validation.count))  # its check may have ended early
        means = {each.name: validation.mean_return(each) for each in entrants}
        return Choice(winner, means, validation.episodes(winner) if winner else (), not plan.is_last)

    def _episodes_per_check(self, length: int, plan: Plan) -> int:
        frames = (
            max(2 * plan.allowance, _LAST_CHECK_COST / self._frame_cost) if plan.is_last else plan.allowance
        )
        fewest = max(self._most // (5 if plan.is_last else 20), FIRST_EPISODES)
        count = min(self._most, max(int(frames / length), fewest))
        return max(1, min(count, int(plan.budget[0] / plan.budget[1] / 3))) if plan.budget else count

    def info(self, tests: Sequence[Episode], checks: Sequence[Episode] = ()) -> dict[str, Any]:
        return verdict([self._report(each, checks, tests) for each in self._constraints])

    def _report(
        self, constraint: Constraint, checks: Sequence[Episode], tests: Sequence[Episode]
    ) -> dict[str, Any]:
        if not (self._has_test_task and checks):
            return report(constraint, [*checks, *tests])
        in_test, in_training = report(constraint, tests), report(constraint, checks)
        return in_training if in_test["kept"] and not in_training["kept"] else in_test

    def outdates(self, info: dict[str, Any], choice: Choice) -> bool:
        if not choice.checks:
            return False
        is_kept = all(report(each, choice.checks)["kept"] for each in self._constraints)
        return not choice.is_provisional or is_kept != (info["violation"] == 0)


def _margin(candidate: Candidate, is_last: bool) -> float:
    """In standard errors. The checks before the last are short, so good policies would fail the whole margin.

    A champion that was asked for any margin each time would soon fail by chance.
    """
    if is_last:
        return MARGIN
    return 0 if candidate.is_champion else 1


def _relatives_near_bound(
    validation: Validation, entrants: Sequence[Candidate], families: Sequence[Family], limit: float
) -> list[Candidate]:
    """Blends the two of each family that lie on either side of the bound, if that may gain anything."""
    found, best = list[Candidate](), None
    for family, first in [(f, each) for f in families for each in entrants if each.name == f.name]:
        if validation.frames >= limit:
            break
        relatives, pair = _towards_bound(validation, first, family, limit)
        found += relatives
        if pair and (best is None or validation.earns_more(pair[1], best)):
            found += (blends := _blends(validation, *pair, limit))
            best = blends[-1] if blends else pair[0]
    return found


def _towards_bound(
    validation: Validation, first: Candidate, family: Family, limit: float
) -> tuple[list[Candidate], tuple[Candidate, Candidate] | None]:
    """The relatives that were tried, and the neighbours inside and outside the bound, if it was crossed."""
    line, is_inside = [first], validation.may_pass(first)
    # The search cannot turn back, so its direction rests on a whole check if that leaves it enough frames.
    if is_inside and validation.frames < limit / 8:
        is_inside = validation.passes(first, MARGIN)
    with contextlib.closing(family.relatives(not is_inside)) as relatives:
        while validation.frames < limit and (each := next(relatives, None)):
            line.append(each)
            if validation.may_pass(each) != is_inside:
                return line[1:], (line[-2], each) if is_inside else (each, line[-2])
    return line[1:], None


def _blends(validation: Validation, inside: Candidate, outside: Candidate, limit: float) -> list[Candidate]:
    """Those that may pass, from a bisection of the line between two policies' weights."""
    passing, failing, failing_at_once, episodes = [0.0], 1.0, 1.0, 0
    for _ in range(_MOST_BISECTIONS):
        if validation.frames >= limit or episodes >= _CHECKS_PER_BISECTION * validation.count:
            break
        share = (passing[-1] + failing) / 2
        blend = _blend(inside, outside, share)
        if validation.may_pass(blend):
            passing.append(share)
        else:
            failing = share
            failing_at_once = share if len(validation.episodes(blend)) <= FIRST_EPISODES else failing_at_once
        episodes += len(validation.episodes(blend))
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
