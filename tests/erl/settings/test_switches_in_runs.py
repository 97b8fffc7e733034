"""Every kind of the user's code gets a word such as no as a bool."""

import pytest

import erl
from tests.runs import UNPROBED, tiny

SOURCE = """
import numpy as np

def require_false(flag):
    assert flag is False, repr(flag)

def select(fitness, count, rng, flag=True):
    require_false(flag)
    return np.zeros(count, int)

def mutate(parents, layout, rng, flag=True):
    require_false(flag)
    return parents

def objective(genomes, rng, flag=True):
    require_false(flag)
    return genomes.sum(axis=1)

class Cross:
    def __init__(self, flag=True):
        require_false(flag)
    def __call__(self, firsts, mates, layout, rng):
        return firsts

class Breeder(Cross):
    def breed(self, context, count, rng):
        return context.genomes[:count]

class Allocator:
    def __init__(self, learners, flag=True):
        require_false(flag)
    def shares(self, standing):
        return np.ones(len(standing.values))
"""
TORCH_SOURCE = """
from torch import nn
from erl.learners import Learner

class Net(nn.Linear):
    def __init__(self, space, outputs, flag=True):
        assert flag is False, repr(flag)
        super().__init__(space.shape[0], outputs)

class Idle(Learner):
    def __init__(self, kit, flag=True):
        assert flag is False, repr(flag)
        super().__init__()
        self.actor = kit.actor()
    def update(self, batch):
        return {}
"""


@pytest.mark.parametrize(
    "names", [{"selection": "select", "mutation": "mutate", "crossover": "Cross"}, {"evolution": "Breeder"}]
)
def test_objectives_operators_and_breeders(tmp_path, names):
    (tmp_path / "own.py").write_text(SOURCE)
    own = {setting: f"{tmp_path}/own.py:{name},flag=no" for setting, name in names.items()}
    objective = f"{tmp_path}/own.py:objective,genes=2,low=0,high=1,bounded=yes,flag=OFF"
    run = erl.train(erl.Config(objective=objective, frames=100, out=tmp_path / "run", **own))
    assert erl.resume(run.folder, frames=150).test_return == erl.evaluate(run.folder)["mean"] <= 2


def test_allocators_and_islands(tmp_path):
    (tmp_path / "own.py").write_text(SOURCE)
    own = {
        "allocator": f"{tmp_path}/own.py:Allocator,flag=off",
        "islands": [f"{tmp_path}/own.py:Breeder,flag=n"],
    }
    assert erl.train(tiny(tmp_path / "run", frames=50, **own, **UNPROBED)).finished


def test_networks_and_learners(tmp_path):
    (tmp_path / "own.py").write_text(TORCH_SOURCE)
    network, learner = (f"{tmp_path}/own.py:{name},flag=no" for name in ("Net", "Idle"))
    own = {"network": network, "critic_network": network, "learners": [learner]}
    run = erl.train(tiny(tmp_path / "run", frames=50, **own, **UNPROBED))
    assert erl.evaluate(run.folder)["mean"] == run.test_return
