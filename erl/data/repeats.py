"""Rows that must stay in one part, since a model that has seen one knows the other."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from erl.data.cells import FEW_VALUES

# A row or a value with more than this share of the table is a common one.
_COMMON = 0.05


def numbered_alike(columns: Iterable[np.ndarray]) -> np.ndarray:
    """A number for each row, from 0 in the order of first appearance. Equal rows have the same."""
    hashes = np.zeros(1, np.uint64)
    for column in columns:
        hashes = hashes * np.uint64(1_000_003) + pd.util.hash_array(column + 0.0)  # which makes -0 into 0
    return np.asarray(pd.factorize(hashes)[0])


def copies_among(columns: Sequence[np.ndarray], alike: np.ndarray) -> np.ndarray:
    """`alike`, but for the rows that are equal by chance, which get numbers of their own.

    Where the columns have few values, new rows will often equal training rows too. To hold such rows out
    together would score the model on a harder task than it will meet.
    """
    sizes = np.bincount(alike)[alike]
    if sizes.max() == 1:
        return alike
    # The equals that each row would have if the columns were independent.
    expected = np.full(len(alike), len(alike) - 1.0)
    for column in columns:
        expected *= _chances(column)
        if expected.max() < 1e-3:
            break
    is_common = (sizes > _COMMON * len(alike)) & (expected >= 0.5)
    are_copies = (sizes - 1)[~is_common].sum() > 2 * expected[~is_common].sum()
    is_copy = ~is_common & (are_copies | (expected < 0.01))
    return numbered_alike([np.where(is_copy, alike, -1 - np.arange(len(alike)))])


def _chances(column: np.ndarray) -> np.ndarray:
    """For each row, the chance that a new one has the same value."""
    distinct, places, counts = np.unique(column, return_inverse=True, return_counts=True)
    shares = counts / len(column)
    if len(distinct) > FEW_VALUES:
        # A fine measurement could have had many values between those that the table holds.
        gaps = np.diff(distinct.astype(float))
        shares = np.where(shares > _COMMON, shares, shares * gaps.min() / np.median(gaps))
    return np.asarray(shares[places])


def joined(groupings: Sequence[np.ndarray]) -> np.ndarray:
    """Groups in which rows are together if any of the groupings has them so. Each numbers rows from 0."""
    groupings = [groupings[0], *(each for each in groupings[1:] if each.max() + 1 < len(each))]
    if len(groupings) == 1:
        return groupings[0]
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(groupings[0])
    firsts = np.concatenate([np.unique(each, return_index=True)[1][each] for each in groupings])
    rows = np.tile(np.arange(count), len(groupings))
    links = coo_array((np.ones(len(rows)), (rows.astype(np.int32), firsts.astype(np.int32))), (count, count))
    return numbered_alike([connected_components(links, directed=False)[1]])
