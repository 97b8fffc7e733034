"""Finding observation entries, such as timestamps, so large that float32 would lose their changes."""

import numpy as np

from erl.envs.spaces import ObservationCodec

# Beyond this ratio of size to spread, float32 has fewer than about a thousand values for the entry.
_RATIO = 1e4
# An entry that was not seen to change is taken to change by whole units.
_LARGE = 1e6
# A smaller change, as a share of the size, is the rounding of float64.
_ROUNDING = 1e-14


def large_offsets(codec: ObservationCodec, rows: list[np.ndarray]) -> tuple[tuple[int, float], ...]:
    """(entry, offset) pairs, from encoded observations in float64."""
    seen = np.array(rows)
    with np.errstate(all="ignore"):
        seen = seen[np.isfinite(seen).all(axis=1)]
        is_rounded = (seen.astype(np.float32) != seen).any(axis=0)
    for leaf, columns in zip(codec.leaves, codec.slices, strict=True):
        if leaf["path"] in (["achieved_goal"], ["desired_goal"]):
            is_rounded[columns] = False  # hindsight swaps these, so they need equal offsets
    entries = np.flatnonzero(is_rounded & codec.continuous())
    if not len(entries):
        return ()
    values = seen[:, entries]
    middles = np.quantile(values, 0.5, axis=0, method="lower")
    # The median distance, so that a code for "no reading" does not count as a change.
    distances = np.abs(values - middles)
    spreads = np.median(distances, axis=0)
    spreads = np.where(spreads > 0, spreads, distances.max(axis=0))
    changes = spreads > _ROUNDING * np.abs(middles)
    is_lost = np.abs(middles) > np.where(changes, _RATIO * spreads, _LARGE)
    # The offset is the first typical value, which does not depend on how many steps the probes had time for.
    firsts = values[(distances <= 100 * spreads).argmax(axis=0), range(len(entries))]
    return tuple(zip(entries[is_lost].tolist(), firsts[is_lost].tolist(), strict=True))
