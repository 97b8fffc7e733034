"""Which layers of a batch-normalised critic form residual blocks, in both of its forms.

After the first hidden layer, each pair of hidden layers that ends as wide as it began is a block. Its inputs
are added to its outputs. They pass through no ReLU, so that a straight path leads through all the blocks.
"""

from collections.abc import Sequence


def block_starts(widths: Sequence[int]) -> list[int]:
    """The index of each block's first layer. `widths` go from the network's inputs to its outputs."""
    return [layer for layer in range(1, len(widths) - 3, 2) if widths[layer] == widths[layer + 2]]
