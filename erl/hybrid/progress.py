"""The scheduler's rule: an upper confidence bound on what each arm will have reached after more work.

An arm is a learner or a lineage. Costs are estimates in milliseconds. Nothing here depends on the unit of the
returns, or on their offset.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

# The history gets a row whenever the cost has grown by this factor. It only keeps the history short.
_HISTORY_STEP = 1.05
# A gain of less than this share of the range may be noise, and so does not end a plateau.
_NOISE = 0.05


@dataclass
class Arm:
    """`record` is its best score so far. `history` has rows of its cost, its record, and that per step.

    An arm that `follows` another owes its score to migrants, and so shows no progress of its own. One
    that `is_warming_up` cannot be judged yet, and gets as large a bonus as all learners.
    """

    cost: float = 0.0
    score: float | None = None
    length: float = 1.0
    record: float = -math.inf
    record_length: float = 1.0
    follows: bool = False
    is_warming_up: bool = False
    history: list[list[float]] = field(default_factory=list)

    def note(self, score: float, length: float = 1.0) -> None:
        """`length` is the mean length of the episodes behind the score."""
        if not math.isfinite(score):
            return
        self.score, self.length = score, length
        if score > self.record:
            self.record, self.record_length = score, length
        if not self.history or self.cost > _HISTORY_STEP * self.history[-1][0]:
            self.history.append([self.cost, self.record, self.record / self.record_length])

    def forecast(self, more_cost: float) -> float:
        """Its record after that much more work, if each doubling of its cost pays what the last one did.

        What came only from longer episodes does not count, since that gain ends at the time limit.
        """
        if not self.history or self.follows:
            return self.record
        costs, records, rates = zip(*self.history, strict=True)
        earlier = max(
            np.interp(self.cost / 2, costs, records),
            np.interp(self.cost / 2, costs, rates) * self.record_length,
        )
        return self.record + max(self.record - float(earlier), 0) * math.log2(1 + more_cost / self.cost)

    def plateau(self, noise: float) -> float:
        """What it has cost since it came within `noise` of its record."""
        if not self.history or self.follows:
            return self.cost
        return self.cost - next((row[0] for row in self.history if row[1] >= self.record - noise), self.cost)


class ProgressRule:
    """Weighs each arm by how far its forecast is ahead of all others, and by its chance to catch up.

    `exploration` is the uncertainty of a lineage's forecast, as a share of the range of the scores. A
    learner's is the whole range, since its gains come late, after many updates that show nothing.
    """

    def __init__(self, *, exploration: float = 0.25) -> None:
        if not exploration > 0:
            raise ValueError("it needs exploration > 0")
        self._exploration = exploration

    def weigh(self, arms: Sequence[Arm], learners: int, trial_cost: float) -> tuple[np.ndarray, np.ndarray]:
        """Each arm's share of the work, and its upper bound. The learners are the first arms."""
        total, span = sum(arm.cost for arm in arms), score_range(arms)
        forecasts = np.array([arm.forecast(total) for arm in arms])
        # An untried lineage may equal the best record, so it waits only while another arm gains fast.
        forecasts[learners:][np.isinf(forecasts[learners:])] = max(
            arm.record for arm in arms if not arm.follows
        )
        leads = _leads(arms, forecasts, learners) / span
        gaps = np.maximum(-leads, 0)
        gaps[[arm.follows for arm in arms]] = 0  # its episodes feed the learners, so they are not lost
        trials = np.array([arm.plateau(_NOISE * span) for arm in arms]) / trial_cost
        uncertainty = np.where(np.arange(len(arms)) < learners, 1, self._exploration) / np.sqrt(1 + trials)
        # Learners trail only behind each other, or a member that stands still could starve them all.
        gaps[:learners] = _gaps(arms[:learners], forecasts[:learners], uncertainty[:learners]) / span

        # As under any UCB rule, an arm's share falls with the square of its gap over its uncertainty.
        bonus = uncertainty / (1 + gaps / uncertainty) ** 2
        bonus[:learners] /= bonus[:learners].sum()  # a plateau moves work among the learners, not from them
        bonus[[arm.is_warming_up for arm in arms]] = 1
        weights = np.maximum(leads, 0) / self._exploration + bonus
        return weights / weights.sum(), leads + uncertainty


def _leads(arms: Sequence[Arm], forecasts: np.ndarray, learners: int) -> np.ndarray:
    """Over every record and over the other arms' forecasts, so a stalled leader has none."""
    follows, best = [arm.follows for arm in arms], max(arm.record for arm in arms if not arm.follows)
    rivals = np.where(follows, -np.inf, forecasts)
    bars = np.array([np.delete(rivals, index).max(initial=best) for index in range(len(arms))])
    leads = np.subtract(forecasts, bars, out=np.zeros(len(arms)), where=np.isfinite(forecasts + bars))
    # A lineage that earns less per step than the best learner has no lead, since that will learn to last too.
    learner = int(forecasts[:learners].argmax())
    rates = forecasts / [arm.record_length for arm in arms]
    only_lasts = (np.arange(len(arms)) >= learners) & (rates < rates[learner]) & (forecasts > 0)
    return np.where(only_lasts | follows, np.minimum(leads, 0), leads)


def _gaps(arms: Sequence[Arm], forecasts: np.ndarray, uncertainty: np.ndarray) -> np.ndarray:
    """How far each is behind what another might earn in episodes as long as its own.

    One that earns more per step may yet learn to last as long. That hope fades with its uncertainty.
    """
    lengths = np.array([arm.record_length for arm in arms])
    ratios = lengths[:, None] / lengths
    growth = np.minimum(ratios, 1) + uncertainty * np.maximum(ratios - 1, 0)
    targets = np.where(forecasts > 0, forecasts * growth, forecasts).max(axis=1)
    return np.subtract(targets, forecasts, out=np.zeros(len(arms)), where=np.isfinite(forecasts))


def score_range(arms: Sequence[Arm]) -> float:
    """From the lowest first score to the best record."""
    starts = [arm.history[0][1] for arm in arms if arm.history]
    return (max(arm.record for arm in arms) - min(starts) if starts else 0.0) or 1.0
