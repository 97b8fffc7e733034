"""The rule by which one of the candidates becomes the champion."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from erl.champion.racing import Candidate, PlayRound
from erl.hybrid.evaluation.plan import Plan
from erl.rollout.jobs import Episode


class Choice(NamedTuple):
    winner: Candidate | None
    """None if all were faulty."""
    means: dict[str, float]
    """Each candidate's mean return over the episodes that it played."""
    checks: Sequence[Episode] = ()
    """The winner's validation episodes, if the rule checked more than their returns."""
    is_provisional: bool = False
    """Whether the run's last evaluation would check the winner more strictly."""


# Races a plan's candidates by return alone.
Race = Callable[[Plan, PlayRound], Choice]


class Chooser:
    """The highest return wins. Under constraints, a subclass also checks that the winner keeps those."""

    def choose(self, plan: Plan, earlier: Sequence[Candidate], play: PlayRound, race: Race) -> Choice:
        """`earlier` are the champions before the present one."""
        return race(plan, play)

    def info(self, tests: Sequence[Episode], checks: Sequence[Episode] = ()) -> dict[str, Any]:
        """Further entries for the record of a policy that played these episodes."""
        return {}

    def outdates(self, info: dict[str, Any], choice: Choice) -> bool:
        """Whether the record of a champion that has just won again has to be made anew."""
        return False
