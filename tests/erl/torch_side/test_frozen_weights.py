"""A policy acts as it was trained, though the file of its pretrained weights has changed."""

import numpy as np
import pytest
import torch

import erl
from portfolio.modules import network
from tests.runs import UNPROBED, tiny

SOURCE = """
from pathlib import Path
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, space, outputs):
        super().__init__()
        values = torch.load(Path(__file__).with_name("pretrained.pt"))
        self.weight = nn.Parameter(values[:3].clone(), requires_grad=False)
        self.register_buffer("shift", values[3].bfloat16(), persistent=False)
        self.scale, self.head = values[4].clone(), nn.Linear(values.shape[1], outputs)
    def forward(self, rows):
        return self.head((rows @ self.weight + self.shift) * self.scale)
"""


def pretrain(folder, seed):
    torch.save(torch.randn(5, 4, generator=torch.Generator().manual_seed(seed)), folder / "pretrained.pt")
    network._module_cache.cache_clear()  # as in a new process


def test_a_saved_policy_keeps_its_frozen_tensors_and_resuming_with_others_is_refused(tmp_path):
    (tmp_path / "net.py").write_text(SOURCE)
    pretrain(tmp_path, 1)
    settings = {"learners": [], "frames": 300, **UNPROBED}
    run = erl.train(tiny(tmp_path / "run", network=f"{tmp_path}/net.py:Net", **settings))
    rows = np.random.default_rng(0).normal(size=(8, 3))
    before = run.policy.predict(rows)[0]
    pretrain(tmp_path, 2)
    np.testing.assert_array_equal(erl.load_policy(run.folder).predict(rows)[0], before)
    with pytest.raises(erl.InputError, match=r"other values in weight.*Put back the file"):
        erl.resume(run.folder, frames=400)
    erl.train(tiny(tmp_path / "next", init_policy=run.folder, **settings))
    kept = erl.resume(tmp_path / "next", frames=400).policy.to_torch().state_dict()
    pretrain(tmp_path, 1)
    assert any(torch.equal(each, torch.load(tmp_path / "pretrained.pt")[:3]) for each in kept.values())
    assert erl.resume(run.folder, frames=400).finished
