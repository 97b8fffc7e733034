"""Finding sentinel values, such as -9999 for "no reading", and glitches among an observation's entries."""

import numpy as np

_MOST_ROWS, _FEWEST_ROWS, _MOST_VALUES = 512, 32, 1_000_000
# Distances from an entry's interquartile range, in widths of that range. Ordinary values are within _NEAR,
# and sentinels and glitches are beyond _FAR.
_NEAR, _FAR = 10, 30
# Far values are sentinels if few distinct ones recur, and glitches if they are rare. Otherwise they are real.
_MOST_SENTINELS, _GLITCH_SHARE = 4, 0.03


class ReservoirSample:
    """A uniform sample of all rows so far (reservoir sampling), as a pure function of those rows."""

    def __init__(self, size: int) -> None:
        self.rows = np.zeros((0, size), np.float32)
        self._most = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_VALUES // max(size, 1)))

    def add(self, batch: np.ndarray, seen: int) -> None:
        """`seen` rows came before this batch."""
        room = self._most - len(self.rows)
        self.rows, batch = np.concatenate([self.rows, batch[:room]], dtype=np.float32), batch[room:]
        places = np.random.default_rng(seen).random(len(batch)) * (seen + room + 1 + np.arange(len(batch)))
        taken = places < self._most
        self.rows[places[taken].astype(int)] = batch[taken]

    def without_sentinels(self, deviation: np.ndarray) -> dict[int, np.ndarray]:
        """The ordinary values of each entry whose standard `deviation` is mostly due to far-off ones."""
        if len(self.rows) < _FEWEST_ROWS:
            return {}
        ordered = np.sort(self.rows, axis=0)
        low, high = _middle_range(ordered)
        found = {}
        for entry in np.flatnonzero((high > low) & (deviation > 2 * (high - low))).tolist():
            values = ordered[:, entry].astype(np.float64)
            distances = np.maximum(low[entry] - values, values - high[entry]) / (high[entry] - low[entry])
            ordinary, far = values[distances <= _NEAR], values[distances > _FAR]
            # An entry that is constant up to numerical noise, and changes now and then, has no glitches.
            are_glitches = len(far) <= _GLITCH_SHARE * len(values) and ordinary.std() > 1e-6
            are_sentinels = 0 < len(np.unique(far)) <= min(_MOST_SENTINELS, len(far) // 2)
            has_gap = len(ordinary) + len(far) == len(values)
            if has_gap and (are_sentinels or are_glitches) and deviation[entry] > 3 * ordinary.std():
                found[entry] = ordinary
        return found


def _middle_range(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The quartiles or, where those are equal, the outer deciles."""
    quarter, tenth = len(ordered) // 4, len(ordered) // 10
    low, high = np.where(
        ordered[quarter] < ordered[~quarter], ordered[[quarter, ~quarter]], ordered[[tenth, ~tenth]]
    ).astype(np.float64)
    return low, high
