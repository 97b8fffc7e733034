"""Finding rows that must stay in one part, because a model that has seen one of them knows the others.

A grouping is an array with a group number for each row, counted from 0 in the order of first appearance.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from erl.tables.cells import FEW_VALUES

# A row or a value that makes up more than this share of the table is a common one.
_COMMON_SHARE = 0.05
# Near copies are this many times closer to each other than to any other row.
_ISOLATION = 10
_MOST_NEAR_COPIES, _PROJECTED_DIMENSIONS, _SAMPLED_ROWS = 20, 8, 1000


def group_equal_rows(columns: Iterable[np.ndarray]) -> np.ndarray:
    hashes = np.zeros(1, np.uint64)
    for column in columns:
        hashes = hashes * np.uint64(1_000_003) + pd.util.hash_array(column + 0.0)  # + 0.0 turns -0 into 0
    return np.asarray(pd.factorize(hashes)[0])


def group_copies(columns: Sequence[np.ndarray]) -> np.ndarray:
    """As `group_equal_rows`, but rows that are equal by chance each get a group of their own.

    Where the columns have few values, the user's new rows will often equal training rows too. Holding out
    such rows together would score the model on a harder task than the one that it will meet.
    """
    groups = group_equal_rows(columns)
    count, sizes = len(groups), np.bincount(groups)[groups]
    if sizes.max() == 1:
        return groups
    # For each row, the number of equal rows to expect if the columns were independent.
    expected = np.full(count, count - 1.0)
    for column in columns:
        expected *= _chance_of_same_value(column)
        if expected.max() < 1e-3:
            break
    is_common = (sizes > _COMMON_SHARE * count) & (expected >= 0.5)
    has_excess = (sizes - 1)[~is_common].sum() > 2 * expected[~is_common].sum()
    is_copy = ~is_common & (has_excess | (expected < 0.01))
    return ungrouped(groups, ~is_copy)


def _chance_of_same_value(column: np.ndarray) -> np.ndarray:
    """For each row, the chance that a new row has its value in this column."""
    distinct, indices, counts = np.unique(column, return_inverse=True, return_counts=True)
    shares = counts / len(column)
    if len(distinct) > FEW_VALUES:
        # A fine measurement could have taken many values between those that the table holds.
        gaps = np.diff(distinct.astype(float))
        shares = np.where(shares > _COMMON_SHARE, shares, shares * gaps.min() / np.median(gaps))
    return np.asarray(shares[indices])


def group_near_copies(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Groups rows that differ only by a little noise or rounding, as augmented or re-exported rows do."""
    from scipy.spatial import KDTree

    count, rng = len(columns[0]), np.random.default_rng(0)
    # With fewer than three measurements, rows often lie close together by chance.
    if sum(len(pd.unique(each[:_SAMPLED_ROWS])) > FEW_VALUES for each in columns) < 3:
        return np.arange(count)
    # A random projection roughly keeps distances, and makes the search fast.
    points = np.zeros((count, _PROJECTED_DIMENSIONS))
    for column in columns:
        points += np.outer(column / (column.std() or 1), rng.standard_normal(_PROJECTED_DIMENSIONS))
    points, point_of_row = np.unique(points, axis=0, return_inverse=True)
    # A larger cluster is a feature of the data, which new rows will share.
    tree, most = KDTree(points), min(_MOST_NEAR_COPIES, int(_COMMON_SHARE * len(points)))
    if most < 2:
        return np.arange(count)

    def leaders(indices: np.ndarray) -> np.ndarray:
        """For each point, the lowest index among itself and the neighbours before a wide gap in distance."""
        distances, neighbours = tree.query(points[indices], most + 1)
        is_gap = distances[:, 2:] > _ISOLATION * distances[:, 1:-1]
        is_before_gap = is_gap[:, ::-1].cumsum(axis=1)[:, ::-1] > 0
        return np.minimum(indices, np.where(is_before_gap, neighbours[:, 1:-1], count).min(axis=1))

    sample = rng.integers(len(points), size=_SAMPLED_ROWS)
    if (leaders(sample) != sample).mean() < 0.02:  # too few to matter, so the full search is spared
        return np.arange(count)
    return np.asarray(pd.factorize(leaders(np.arange(len(points)))[point_of_row.ravel()])[0])


def ungrouped(groups: np.ndarray, is_alone: np.ndarray) -> np.ndarray:
    """The grouping in which each row that `is_alone` has a group of its own."""
    return np.asarray(pd.factorize(np.where(is_alone, -1 - np.arange(len(groups)), groups))[0])


def merge_groupings(groupings: Sequence[np.ndarray]) -> np.ndarray:
    """The grouping in which two rows are together if any of these has them together."""
    groupings = [groupings[0], *(each for each in groupings[1:] if each.max() + 1 < len(each))]
    if len(groupings) == 1:
        return groupings[0]
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # A graph that links each row to the first row of each of its groups.
    count = len(groupings[0])
    firsts = np.concatenate([np.unique(each, return_index=True)[1][each] for each in groupings])
    rows = np.tile(np.arange(count), len(groupings))
    links = coo_array((np.ones(len(rows)), (rows.astype(np.int32), firsts.astype(np.int32))), (count, count))
    return group_equal_rows([connected_components(links, directed=False)[1]])
