"""What a learner sees of the rewards. Replay keeps them as they were paid."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from portfolio.learner import Measurements, ReplaySettings
from portfolio.replay.store import redistributed_rewards

# Rewards are rare while at least this share of the steps pay one same value.
_USUAL_SHARE = 0.95


class RewardView(NamedTuple):
    """A learner sees `(reward - shift) / unit`, from the buffer's `column`.

    A terminal state counts as paying 0 for ever, and `ending` is the discounted sum of that, once shifted.
    So the shift changes every value by the same amount, and never the best policy.
    """

    column: str = "rewards"
    shift: float = 0.0
    unit: float = 1.0
    ending: float = 0.0

    @property
    def scale(self) -> float:
        """With a unit of 0, every reward so far equals the shift."""
        return 1 / self.unit if self.unit else 0.0

    def returns(self, shifted_sums: np.ndarray, discounts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Completes n-step sums. `discounts` are those of the next state, which is terminal where `ends`."""
        if self.ending:
            shifted_sums = shifted_sums + self.ending * discounts * ends
        return shifted_sums if self.unit == 1 else (shifted_sums * np.float64(self.scale)).astype(np.float32)

    def paid(self, values: Any) -> Any:
        """A critic's values in the units of the rewards as they were paid."""
        return values * self.unit - self.ending

    def reported(self, measured: Measurements) -> Measurements:
        """The loss stays as the learner sees it, since a categorical critic's has no unit."""
        return {name: self.paid(value) if name == "policy_q" else value for name, value in measured.items()}


AS_PAID = RewardView()


class RewardStatistics:
    """Running statistics of all rewards so far, from which each learner's view follows."""

    def __init__(self, goal_reward: float = 0.0) -> None:
        # What a reached goal pays, which hindsight makes common however rare it is.
        self.goal_reward = goal_reward
        self.count = self.usual_count = 0
        self.mean = self.usual = self.shift = self.survival_bonus = 0.0
        # Sums of squared distances from the mean, which spreading does not move.
        self.squares = self.spread_squares = 0.0
        self.has_ended = self.ended_in_warm_up = self.is_settled = False

    def add(self, episodes: Sequence[np.ndarray], any_terminated: bool) -> None:
        """Take in each episode's rewards, rounded as replay stores them."""
        paid = np.concatenate(episodes).astype(np.float32).astype(np.float64)
        spread = np.concatenate([redistributed_rewards(each) for each in episodes]).astype(np.float64)
        if not self.count:
            self.usual = float(np.sort(paid)[len(paid) // 2])
        self.usual_count += int(np.count_nonzero(paid == self.usual))
        mean, count = float(paid.mean()), self.count + len(paid)
        gap = mean - self.mean
        between = gap * gap * self.count * len(paid) / count
        self.squares += float(np.square(paid - mean).sum()) + between
        self.spread_squares += float(np.square(spread - mean).sum()) + between
        self.mean, self.count = self.mean + gap * (len(paid) / count), count
        self.has_ended |= any_terminated
        if not self.is_settled:
            self.ended_in_warm_up = self.has_ended
            # Where episodes end by themselves, an offset is a price on time, and is part of the task.
            self.shift = 0.0 if self.has_ended else float(np.float32(self.mean))
            self.survival_bonus = float(np.float32(max(self.mean, 0))) if self.has_ended else 0.0

    def settle(self) -> None:
        """Fix the shift, before the first update. Moving it would move every value a long way."""
        self.is_settled = True

    @property
    def are_rare(self) -> bool:
        return self.usual_count >= _USUAL_SHARE * self.count

    def view(self, settings: ReplaySettings) -> RewardView:
        spreads = settings.spread == "on" or (settings.spread == "auto" and self.are_rare)
        column = "spread_rewards" if spreads else "rewards"
        if not (settings.normalize_rewards and self.count):
            return RewardView(column)
        # Without a discount, a shifted terminal state would be worth infinitely much.
        shift = self.shift if settings.gamma < 1 else 0.0
        deviation = math.sqrt((self.spread_squares if spreads else self.squares) / self.count)
        sizes = [deviation, self.mean - shift]
        if self.has_ended:
            sizes.append(shift)
        if settings.hindsight_share:
            sizes.append(self.goal_reward - shift)
        ending = -shift / (1 - settings.gamma) if shift else 0.0
        if settings.drop_survival_bonus:
            shift += self.survival_bonus  # with no `ending` to make up for it
        return RewardView(column, shift, math.sqrt(sum(size * size for size in sizes)), ending)

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
