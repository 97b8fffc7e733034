import numpy as np
import pytest

from portfolio.kernel.parts import NetworkSpec, Norm
from portfolio.residual import block_starts


@pytest.mark.parametrize(
    ("hidden", "starts"),
    [
        ((), []),
        ((8, 8), []),
        ((8, 32, 8), [1]),
        ((8, 8, 9), []),
        ((8, 8, 8, 8), [1]),
        ((8, 8, 8, 8, 8), [1, 3]),
        ((4, 8, 8, 8, 8), [3]),
    ],
)
def test_a_block_is_a_pair_of_hidden_layers_that_ends_as_wide_as_it_began(hidden, starts):
    assert block_starts((8, *hidden, 8)) == starts


def test_blocks_with_no_weights_pass_their_inputs_on():
    deep, shallow = NetworkSpec((3, 6, 9, 6, 4, 6, 2), Norm.BATCH), NetworkSpec((3, 6, 2), Norm.BATCH)
    rng = np.random.default_rng(0)
    deep_weights, weights = np.zeros(deep.size), rng.uniform(-1, 1, shallow.size)
    first, last = shallow.layers(weights)
    first.statistics[1] = 2
    deep_first, *_, deep_last = deep.layers(deep_weights)
    deep_first.matrix[:], deep_first.statistics[:], deep_last.matrix[:] = *first, last.matrix

    inputs = rng.normal(size=(20, 3))
    np.testing.assert_allclose(deep.forward(deep_weights, inputs), shallow.forward(weights, inputs))
