"""What one evaluation is asked to do."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from erl.champion.racing import Candidate


class Family(NamedTuple):
    """The name of a candidate, and a source of ever more cautious forms of it, or of ever less cautious."""

    name: str
    relatives: Callable[[bool], Generator[Candidate, None, None]]


@dataclass(frozen=True)
class Plan:
    candidates: Sequence[Candidate]
    frames: int
    """Those that training has taken."""
    step_cap: int
    """Training's."""
    time_limit: int = 0
    """How long an episode can last, if that is known to differ from the cap."""
    allowance: float = 0.0
    """A soft limit on the race's frames."""
    budget: tuple[float, int] | None = None
    """A hard limit, given as (frames, the longest that an episode may be)."""
    most_tests: int | None = None
    """If this cuts the test short, the race is brief too."""
    longest_test: int = 0
    """How far a test episode that a guessed cap cuts is followed, to see whether it ends."""
    is_last: bool = False
    training_had_faults: bool = False
    """If so, a winner must show that it causes none."""
    fallbacks: Sequence[Candidate] = ()
    """Further policies, best first, in case all candidates cause faults or break a limit."""
    families: Sequence[Family] = ()
    """Forms of the learners with other penalties, among which the last race under constraints searches."""
