"""What is asked of torch on a GPU, against fakes."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from portfolio.learners.batches import to_device
from portfolio.modules.isolation import seeded


@pytest.mark.parametrize("device", ["cuda", "cuda:1", "mps"])
def test_the_named_device_is_seeded_and_deterministic_and_then_as_it_was(monkeypatch, device):
    states, generator = {torch.device(device): "before"}, torch.Generator
    gpus = SimpleNamespace(get_rng_state=states.get, set_rng_state=lambda new, at: states.update({at: new}))
    monkeypatch.setattr(torch, "get_device_module", lambda kind: gpus)
    monkeypatch.setattr(torch, "Generator", lambda place: generator())
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    with seeded(5, device):
        assert torch.equal(states[torch.device(device)], generator().manual_seed(5).get_state())
        assert torch.are_deterministic_algorithms_enabled() and not torch.backends.cudnn.benchmark
    assert states == {torch.device(device): "before"}
    assert torch.backends.cudnn.benchmark and not torch.are_deterministic_algorithms_enabled()


def test_no_float64_goes_to_a_device():
    assert [to_device(each, "cpu:0").dtype for each in (np.ones(2), np.arange(2))] == [
        torch.float32,
        torch.int64,
    ]
