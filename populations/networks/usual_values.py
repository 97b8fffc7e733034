"""The usual values of each observation entry, which a code such as -9999 for "no reading" is not among."""

import numpy as np

_MOST_ROWS, _FEWEST_ROWS, _MOST_VALUES = 512, 32, 1_000_000
# In widths of an entry's middle range: usual values lie within the first of it, and codes past the second.
_NEAR, _FAR = 10, 30
# Far values are codes if they are few, and glitches if they are rare. Otherwise they are readings.
_MOST_CODES, _GLITCH_SHARE = 4, 0.03


class Sample:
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

    def without_codes(self, deviation: np.ndarray) -> dict[int, np.ndarray]:
        """The usual values of each entry whose `deviation` is mostly due to others, far from them all."""
        if len(self.rows) < _FEWEST_ROWS:
            return {}
        ordered = np.sort(self.rows, axis=0)
        low, high = _middle_range(ordered)
        found = {}
        for entry in np.flatnonzero((high > low) & (deviation > 2 * (high - low))).tolist():
            values = ordered[:, entry].astype(np.float64)
            distances = np.maximum(low[entry] - values, values - high[entry]) / (high[entry] - low[entry])
            usual, far = values[distances <= _NEAR], values[distances > _FAR]
            # What rests with a solver's jitter, and moves now and then, has no glitches.
            are_glitches = len(far) <= _GLITCH_SHARE * len(values) and usual.std() > 1e-6
            are_codes = 0 < len(np.unique(far)) <= min(_MOST_CODES, len(far) // 2)
            has_gap = len(usual) + len(far) == len(values)
            if has_gap and (are_codes or are_glitches) and deviation[entry] > 3 * usual.std():
                found[entry] = usual
        return found


def _middle_range(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The quartiles or, where those are equal, the outer deciles."""
    quarter, tenth = len(ordered) // 4, len(ordered) // 10
    low, high = np.where(
        ordered[quarter] < ordered[~quarter], ordered[[quarter, ~quarter]], ordered[[tenth, ~tenth]]
    ).astype(np.float64)
    return low, high
