"""Reward normalisation and return redistribution. Each learner has its own view of the raw rewards."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from portfolio.options import ReplaySettings
from portfolio.replay.store import redistributed_rewards

# Rewards count as sparse while at least this share of the steps have the same reward.
_SPARSE_SHARE = 0.95


class RewardView(NamedTuple):
    """A learner sees `(reward - shift) / unit`, from the buffer's `column`.

    A terminal state counts as giving the reward 0 for ever. `terminal_value` is the discounted sum of those
    rewards after the shift. So the shift changes every value by the same amount, and never the best policy.
    """

    column: str = "rewards"
    shift: float = 0.0
    unit: float = 1.0
    terminal_value: float = 0.0

    @property
    def scale(self) -> float:
        """With a unit of 0, every reward so far equals the shift."""
        return 1 / self.unit if self.unit else 0.0

    def returns(self, shifted_sums: np.ndarray, discounts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Scaled n-step returns. `discounts` are those of the next state, which `ends` marks as terminal."""
        if self.terminal_value:
            shifted_sums = shifted_sums + self.terminal_value * discounts * ends
        return shifted_sums if self.unit == 1 else (shifted_sums * np.float64(self.scale)).astype(np.float32)

    def in_raw_units(self, values: Any) -> Any:
        """A critic's values in the units of the raw rewards."""
        return values * self.unit - self.terminal_value

    def reported(self, measured: dict[str, float]) -> dict[str, float]:
        """Converts `policy_q` to raw units. The loss stays, since a categorical critic's has no unit."""
        return {
            name: self.in_raw_units(value) if name == "policy_q" else value
            for name, value in measured.items()
        }


RAW_REWARDS = RewardView()


class RewardStatistics:
    """Running statistics of all rewards, which determine each learner's view. A checkpoint holds them."""

    def __init__(self, goal_reward: float = 0.0) -> None:
        # The reward for reaching a goal, which hindsight makes common however rare it is.
        self.goal_reward = goal_reward
        self.count = self.usual_count = 0
        self.mean = self.usual = self.shift = self.survival_bonus = 0.0
        # Sums of squared distances from the mean, for the raw and for the redistributed rewards.
        self.squares = self.spread_squares = 0.0
        self.has_ended = self.ended_in_warm_up = self.is_settled = False
        # How many steps with an unusual reward followed another such step.
        self.repeats = 0

    def add(self, episodes: Sequence[np.ndarray], any_terminated: bool) -> None:
        """Add each episode's rewards, rounded as replay stores them."""
        raw = np.concatenate(episodes).astype(np.float32).astype(np.float64)
        redistributed = np.concatenate([redistributed_rewards(each) for each in episodes]).astype(np.float64)
        if not self.count:
            self.usual = float(np.sort(raw)[len(raw) // 2])
        self.usual_count += int(np.count_nonzero(raw == self.usual))
        for unusual in (each.astype(np.float32) != self.usual for each in episodes):
            self.repeats += int(np.count_nonzero(unusual[1:] & unusual[:-1]))
        mean, count = float(raw.mean()), self.count + len(raw)
        gap = mean - self.mean
        between = gap * gap * self.count * len(raw) / count
        self.squares += float(np.square(raw - mean).sum()) + between
        self.spread_squares += float(np.square(redistributed - mean).sum()) + between
        self.mean, self.count = self.mean + gap * (len(raw) / count), count
        self.has_ended |= any_terminated
        if not self.is_settled:
            self.ended_in_warm_up = self.has_ended
            # Where episodes end by themselves, a constant reward is a survival bonus or a time penalty, and
            # must stay.
            self.shift = 0.0 if self.has_ended else float(np.float32(self.mean))
            self.survival_bonus = float(np.float32(max(self.mean, 0))) if self.has_ended else 0.0

    def freeze_shift(self) -> None:
        """Called before the first update. Changing the shift later would change every learned value."""
        self.is_settled = True

    @property
    def may_be_delayed(self) -> bool:
        """A delayed reward is rare, and paid in a lump.

        One that lasts for several steps shows which states earn it, and redistribution would hide that.
        """
        are_sparse = self.usual_count >= _SPARSE_SHARE * self.count
        return are_sparse and self.repeats <= (1 - _SPARSE_SHARE) * (self.count - self.usual_count)

    def view(self, settings: ReplaySettings, learner: int = 0) -> RewardView:
        """That of the learner with these settings and this index."""
        redistributes = settings.spread == "on" or (settings.spread == "auto" and self.may_be_delayed)
        column = "spread_rewards" if redistributes else "rewards"
        if not (settings.normalize_rewards and self.count):
            return RewardView(column)
        # Without a discount, a shifted terminal state would be worth infinitely much.
        shift = self.shift if settings.gamma < 1 else 0.0
        std = math.sqrt((self.spread_squares if redistributes else self.squares) / self.count)
        sizes = [std, self.mean - shift]
        if self.has_ended:
            sizes.append(shift)
        if settings.hindsight_share:
            sizes.append(self.goal_reward - shift)
        terminal_value = -shift / (1 - settings.gamma) if shift else 0.0
        if settings.drop_survival_bonus:
            shift += self.survival_bonus  # with no `terminal_value` to make up for it
        return RewardView(column, shift, math.sqrt(sum(size * size for size in sizes)), terminal_value)

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
