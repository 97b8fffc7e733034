"""From training episodes to the learners' costs, the members' violations and the scheduler's scores."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from erl.champion.feasibility import is_measured, tracked_for, value_of
from erl.errors import InputError, RunError, suggestion
from erl.hybrid.scoring import Scoring
from erl.rollout.jobs import Episode
from erl.settings.constraints import EPISODE_LENGTH, Constraint

# Under a limit such as cost<=0 there is no room inside the bound. This share of the values' range stands in.
_LEAST_ROOM = 0.1
# The largest penalty for breaking one constraint, in ranges of the returns.
_MOST_PENALTY = 2.0


class ConstraintScoring(Scoring):
    """It keeps the ranges of the returns and of the excesses, so that no result depends on their units.

    `info_keys` are those that the environment is known to give.
    """

    def __init__(self, constraints: Sequence[Constraint], info_keys: Sequence[str] = ()) -> None:
        self.constraints, self._info_keys = constraints, info_keys
        self._returns: list[float] = []  # the lowest and the highest
        self._excesses = np.zeros((2, len(constraints)))  # likewise, with 0 between them
        self._unseen = [each.quantity for each in constraints if not each.is_length]
        self._least_length = max(
            (each.bound for each in constraints if each.is_length and each.sign < 0), default=0
        )

    def note(self, episodes: Sequence[Episode]) -> None:
        if not (sound := [each for each in episodes if not each.fault]):
            return
        excesses = self.excesses(sound)
        for constraint, column in zip(self.constraints, excesses.T, strict=True):
            if not np.isfinite(column).all():
                raise RunError(
                    f"info[{constraint.key!r}] was NaN or infinite, so the constraint {constraint} cannot be "
                    "judged. Make it a finite number, then resume."
                )
            if constraint.quantity in self._unseen and is_measured(constraint, sound):
                self._unseen = [each for each in self._unseen if each != constraint.quantity]
        both = np.vstack([self._excesses, excesses])
        self._excesses = np.array([both.min(axis=0), both.max(axis=0)])
        # An episode that is too short also shows what a long enough one might earn, or lose.
        returns = self._returns + [each.total for each in sound]
        returns += [
            each.total * self._least_length / each.length
            for each in sound
            if 0 < each.length < self._least_length
        ]
        self._returns = [min(returns), max(returns)]

    def end_generation(self) -> None:
        """A misspelt key would count as 0, and every policy would seem to keep its limit."""
        if self._unseen and self._returns:
            constraint = next(each for each in self.constraints if each.quantity in self._unseen)
            raise missing_entry(constraint, self._info_keys)

    def excesses(self, episodes: Sequence[Episode]) -> np.ndarray:
        """`[episodes, constraints]`. Under a bound on the maximum, no episode makes up for another."""
        table = np.zeros((len(episodes), len(self.constraints)))
        for column, each in enumerate(self.constraints):
            excess = each.excess(np.array([value_of(each, episode) for episode in episodes], float))
            table[:, column] = np.maximum(excess, 0) if each.how == "max" else excess
        return table

    @property
    def room(self) -> np.ndarray:
        """For each constraint, how far inside the bound an episode has been."""
        return np.asarray(-self._excesses[0])

    def violation(self, excess: np.ndarray) -> np.ndarray:
        """From `[..., constraints]`. Each constraint that is broken adds less than 1."""
        over, (lowest, highest) = np.maximum(excess, 0), self._excesses
        room = np.maximum(-lowest, _LEAST_ROOM * (highest - lowest))
        return np.asarray((over / (over + np.where(room > 0, room, 1))).sum(axis=-1))

    def score(self, returns: Any, excess: np.ndarray) -> Any:
        """The return, less a penalty that outweighs what breaking a constraint gains."""
        lowest, highest = self._returns or (0, 0)
        return returns - _MOST_PENALTY * (highest - lowest or abs(highest) or 1) * self.violation(excess)

    def scores(self, episodes: Sequence[Episode]) -> np.ndarray:
        return np.asarray(self.score(np.array([each.total for each in episodes]), self.excesses(episodes)))

    def score_of_members(self, mean_return: float, played: Sequence[Sequence[Episode]]) -> float:
        excesses = np.array([self.excesses(each).mean(axis=0) for each in played])
        return float(self.score(mean_return, excesses.mean(axis=0)))

    def violations(self, fitness: np.ndarray, played: Sequence[Sequence[Episode]]) -> np.ndarray:
        """NaN for a member that has no fitness."""
        excesses = np.full((len(fitness), len(self.constraints)), np.nan)
        for member in np.flatnonzero(np.isfinite(fitness)).tolist():
            excesses[member] = self.excesses(played[member]).mean(axis=0)
        return self.violation(excesses)

    def feasible(self, episodes: list[Episode]) -> list[Episode]:
        return [each for each, row in zip(episodes, self.excesses(episodes), strict=True) if (row <= 0).all()]

    def costs(self, episode: Episode) -> np.ndarray:
        """`[steps, constraints]`. A lower sum of costs is a lower excess."""
        assert episode.steps
        table = np.zeros((len(episode.steps.rewards), len(self.constraints)), np.float32)
        for column, each in enumerate(self.constraints):
            if each.is_length:
                table[:, column] = each.sign
            elif (values := episode.steps.notes.get(tracked_for(each).note)) is not None:
                table[:, column] = np.nan_to_num(_step_costs(each, values), nan=0, posinf=0, neginf=0)
        return table

    def state(self) -> dict[str, Any]:
        return {"returns": self._returns, "excesses": self._excesses, "unseen": self._unseen}

    def restore(self, state: dict[str, Any]) -> None:
        self._returns, self._excesses, self._unseen = state["returns"], state["excesses"], state["unseen"]


def _step_costs(constraint: Constraint, values: np.ndarray) -> np.ndarray:
    """NaN marks a step without a value, in `values` and in the result."""
    if constraint.how == "sum":
        return constraint.sign * values
    excess: np.ndarray = constraint.excess(values)
    if constraint.how == "last":
        excess[np.flatnonzero(~np.isnan(values))[:-1]] = math.nan
    return np.maximum(excess, 0) if constraint.how == "max" else excess


def missing_entry(
    constraint: Constraint, info_keys: Sequence[str], env: str = "The environment"
) -> InputError:
    hint = suggestion(constraint.key, [*info_keys, EPISODE_LENGTH]) or (
        f" Its info has: {', '.join(info_keys):.200}." if info_keys else ""
    )
    return InputError(
        f"{env} gave no {constraint.key!r} in the info of its steps, so the constraint {constraint} would "
        f"bound nothing.{hint} If the entry comes only with a rare event, give it as 0 at the other steps."
    )
