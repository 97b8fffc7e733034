"""Data-parallel training, in two processes on the CPU that talk over the loopback address."""

import os
import signal
import sys
from contextlib import closing, nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import erl
from erl.data_parallel.group import ProcessGroup
from erl.errors import InputError, RunError
from erl.hybrid.build import portfolio as portfolio_build
from erl.hybrid.build.engine import assemble
from erl.plugins.user_code import load_object
from erl.rollout.local import LocalRunner
from erl.runs.loops import make_loop
from portfolio.modules.isolation import seeded
from portfolio.modules.splitting import split_pass
from tests.runs import ROOT, UNPROBED, assert_same_run, tiny
from tests.tables import flowers

OWN = ROOT / "tests" / "own_torch.py"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
# An odd batch gives the processes unequal parts.
SHORT = {"frames": 120, "population": 0, "batch_size": 15, "kernel": "torch", "warmup_frames": 20} | UNPROBED


@pytest.fixture(scope="module")
def group():
    load_object(f"{OWN}:Line")  # before the other process starts, as in a run
    with (group := ProcessGroup(2, "cpu")).opened():
        yield group


def weights_after_training(config):
    engine = assemble(config)
    with closing(LocalRunner(engine.tasks)) as runner:
        before = [
            each.clone() for learner in engine.portfolio.learners for each in learner.agent.parameters()
        ]
        while engine.budget.left:
            engine.generation(runner)
    after = [each.detach() for learner in engine.portfolio.learners for each in learner.agent.parameters()]
    assert engine.portfolio.updates.all()
    return [torch.cat([each.flatten() for each in weights]) for weights in (before, after)]


@pytest.mark.parametrize(
    "settings",
    [
        {"learners": "sac"},
        {"learners": "td3", "critic_network": f"{OWN}:Bilinear"},
        {"learners": "xqc"},
        {"learners": "ppo,steps=40,epochs=1", "network": "gru"},
        {"learners": "rainbow", "env": "CartPole-v1"},
        {"learners": "dqn,window=4,burn_in=2", "env": "CartPole-v1", "network": "lstm"},
        {"learners": "muzero,simulations=2,reuse=1,unroll=2", "env": "CartPole-v1"},
        {"learners": f"{OWN}:Reinforce", "env": "CartPole-v1"},
    ],
    ids=lambda settings: settings["learners"].rpartition(":")[2],
)
def test_two_processes_learn_as_one_does_on_the_joined_batch(tmp_path, monkeypatch, group, settings):
    config = tiny(tmp_path, **SHORT | settings)
    first, alone = weights_after_training(config)
    monkeypatch.setattr(portfolio_build, "processes_for", lambda config: group)
    _, together = weights_after_training(config.replace(data_parallel=2))
    assert (together - alone).norm() < 1e-3 * (alone - first).norm()
    assert not torch.equal(together, alone)  # the sums were taken in another order, so the batch was split


@pytest.mark.parametrize("ensemble", ["average", "svgd", "hypernetwork"])
def test_two_processes_fit_data_as_one_does(tmp_path, monkeypatch, group, ensemble):
    flowers().to_csv(file := tmp_path / "flowers.csv", index=False)
    objective = f"supervised,data={file},target=kind,steps=6,ensemble={ensemble}"
    config = erl.Config(objective=objective, hidden=(8,), population=2, batch_size=15, frames=180)
    alone = make_loop(config)
    monkeypatch.setattr("erl.data.supervised.build.processes_for", lambda config: group)
    together = make_loop(config.replace(data_parallel=2))
    group.share(together._trainer)
    for loop in (alone, together):
        loop.generation()
    first, second = (loop.state()["champion"]["weights"] for loop in (alone, together))
    assert 0 < np.abs(first - second).max() < 1e-5


class CountsRows(nn.Linear):
    def forward(self, rows):
        return torch.cat([super().forward(rows).tanh(), rows.new_full((len(rows), 1), len(rows))], dim=1)


def with_gradient_penalty(module, rows):
    outputs = split_pass(module, rows)
    (slopes,) = torch.autograd.grad(outputs[:, 0].sum(), rows, create_graph=True)
    loss = (slopes**2).sum() + (module.weight**2).sum()
    return outputs[:, 1].tolist(), torch.autograd.grad(loss, module.weight)[0]


def test_each_process_passes_its_own_rows_and_penalties_count_once(group):
    module, rows = CountsRows(3, 1), torch.randn(5, 3, requires_grad=True)
    sizes, gradient = group.run(with_gradient_penalty, module, rows)
    assert sizes == [2, 2, 3, 3, 3]
    torch.testing.assert_close(gradient, with_gradient_penalty(module, rows)[1])


def dropped_twice():
    masks = [split_pass(nn.Dropout(), torch.ones(2, 100)) for _ in range(2)]
    return torch.cat(masks), split_pass(nn.Identity(), torch.rand(1, 5).expand(2, -1))


def test_dropout_differs_among_processes_and_passes_and_leaves_them_in_step(group):
    with seeded(0):
        masks, later_draws = group.run(dropped_twice)
    assert len(masks.unique(dim=0)) == 4 and torch.equal(*later_draws)


@on_linux
def test_the_processes_use_only_the_loopback_address(group):
    files = [
        each
        for pid in ("self", group._children[0]._process.pid)
        for each in Path(f"/proc/{pid}/fd").iterdir()
    ]
    sockets = {os.readlink(each) for each in files if each.exists()}
    tables = [each.read_text().splitlines()[1:] for each in Path("/proc/net").glob("tcp*")]
    rows = [line.split() for table in tables for line in table]
    assert {row[1].partition(":")[0] for row in rows if f"socket:[{row[9]}]" in sockets} == {"0100007F"}


class OnlyTheFirstSurvives(nn.Identity):
    def forward(self, rows):
        if rows[0] == 1:
            raise MemoryError("no room")
        return rows


def test_another_process_failing_is_reported_with_its_traceback():
    reported = r"(?s)Process 2 of 2 .* failed:.*MemoryError: no room.*can resume"
    with pytest.raises(RunError, match=reported), (group := ProcessGroup(2, "cpu")).opened():
        group.run(split_pass, OnlyTheFirstSurvives(), torch.arange(2.0)[:, None])


def children():
    listed = (each.read_text().split() for each in Path("/proc/self/task").glob("*/children"))
    return {int(pid) for pids in listed for pid in pids}


@on_linux
def test_a_run_whose_other_process_is_killed_says_so_and_resumes_to_the_same_bytes(
    tmp_path, monkeypatch, group
):
    settings = SHORT | {"learners": "sac", "split": "fixed", "rollouts": 1, "checkpoint_every": 1}
    with monkeypatch.context() as patch:  # to spare the start of one more process
        patch.setattr(portfolio_build, "processes_for", lambda config: group)
        patch.setattr(group, "opened", nullcontext)
        erl.train(tiny(tmp_path / "whole", **settings, data_parallel=2))
    others = children()

    def kill(row):
        if row["generation"] == 3:
            (pid,) = children() - others
            os.kill(pid, signal.SIGKILL)

    with pytest.raises(RunError, match=r"Process 2 of 2 .* died from signal 9"):
        erl.train(tiny(tmp_path / "parts", **settings, data_parallel=2), on_generation=kill)
    erl.resume(tmp_path / "parts")
    assert children() == others
    assert_same_run(tmp_path / "whole", tmp_path / "parts")
    assert erl.resume(tmp_path / "parts", frames=160, data_parallel=1).finished


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"network": f"{OWN}:Busy"}, "BatchNorm1d.*LayerNorm or GroupNorm"),
        ({"learners": "none", "population": 4}, "use --workers"),
        ({"learners": "sac,device=cpu:0"}, "device of its own"),
        ({"device": "cuda:1"}, "CUDA_VISIBLE_DEVICES"),
        ({"device": "cuda", "data_parallel": 64}, "needs 64 GPUs"),
        ({"batch_size": 1}, "Raise --batch-size"),
    ],
)
def test_what_cannot_be_split_is_refused_before_the_run(tmp_path, changes, remedy):
    with pytest.raises(InputError, match=remedy):
        erl.train(tiny(tmp_path / "run", **SHORT | {"learners": "sac", "data_parallel": 2} | changes))
    assert not (tmp_path / "run").exists()
