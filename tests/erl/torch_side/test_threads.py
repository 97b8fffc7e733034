import re

import pytest
import torch

from tests.tables import gan


def thread_counts():
    """Of torch itself, of OpenMP and, where torch has it, of MKL."""
    return set(re.findall(r"get_(?:num|max)_threads\(\) : (\d+)", torch.__config__.parallel_info()))


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_a_run_computes_on_one_thread_and_gives_the_callers_back(tmp_path, two_threads):
    seen = set()

    def watching(fitness, count, rng):
        seen.update(thread_counts())
        return fitness.argsort()[-count:]

    gan(tmp_path, selection=watching, frames=64)
    assert seen == {"1"} and thread_counts() == {"2"}
