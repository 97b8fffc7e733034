"""Format 1 held some learners as flat arrays. They must reach today's learners whole, moments included."""

import shutil

import numpy as np
import pytest

import erl
from erl import storage
from erl.hybrid.build.engine import assemble
from erl.runs.folder import RunFolder
from tests.portfolio.learners import adam_states
from tests.runs import ROOT

STORED = ROOT / "tests" / "stored_runs"
RUNS = [
    *(
        f"{release}/{name}"
        for release in ("first-release", "commit-2260831")
        for name in ("continuous", "discrete", "graph")
    ),
    "commit-2260831/numpy-kernel",
]


def flat_arrays(portfolio):
    """Each learner's arrays. In these runs, the learners that share a stack are neighbours."""
    if "learners" in portfolio:
        return [each["arrays"] for each in portfolio["learners"]]
    return [
        {name: array[row] for name, array in stack["arrays"].items()}
        for stack in portfolio["stacks"]
        for row in range(len(stack["arrays"]["actor"]))
    ]


def values(arrays):
    return np.sort(np.concatenate([[], *map(np.ravel, arrays)]))


@pytest.mark.parametrize("kernel", ["compiled", "torch"])
@pytest.mark.parametrize("run", RUNS)
def test_every_weight_and_moment_arrives_in_its_place(tmp_path, monkeypatch, run, kernel):
    folder = shutil.copytree(STORED / run, tmp_path / "run")
    (path,) = folder.glob("checkpoints/generation-*")
    config = RunFolder(folder).read_config().replace(kernel=kernel, transfer_env=[])
    portfolio = assemble(config).portfolio
    portfolio.restore(storage.load(path, "checkpoint")["engine"]["portfolio"])
    monkeypatch.setattr(storage, "migrated", lambda kind, tree, version: tree)
    stored = flat_arrays(storage.load(path, "checkpoint")["engine"]["portfolio"])

    # The runs of the first release were checkpointed after their learners had trained.
    assert all(arrays["actor_steps"] for arrays in stored) or not run.startswith("first")
    for learner, arrays in zip(portfolio.learners, stored, strict=True):
        parts = [part for part in ("actor", "critic", "log_alpha", "log_spread") if part in arrays]
        weights = [
            arrays[part + suffix] for part in parts for suffix in ("", "_target") if part + suffix in arrays
        ]
        weights += [arrays["value_range"]] if getattr(learner.settings, "atoms", 1) > 1 else []
        np.testing.assert_array_equal(values(learner.state()["weights"].values()), values(weights))

        states, trained = adam_states(learner), [part for part in parts if arrays[f"{part}_steps"]]
        steps = {int(array) for key, array in states.items() if key[2] == "step"}
        assert steps == {int(arrays[f"{part}_steps"]) for part in trained}
        for name, suffix, factor in (("exp_avg", "_mean", 0.1), ("exp_avg_sq", "_square", 0.001)):
            found = values(array for key, array in states.items() if key[2] == name)
            np.testing.assert_allclose(
                found, factor * values(arrays[part + suffix] for part in trained), 1e-6, 1e-38
            )

        # The first layer starts both layouts. A graph's was stored as a genome is, and an MLP's by output.
        actor, first_layer = arrays["actor"][0], learner.actor(None).network.layout.views(learner.genome())[0]
        inputs, outputs = first_layer.shape
        if run.endswith("graph"):
            np.testing.assert_array_equal(learner.genome(), actor)
        else:
            np.testing.assert_array_equal(
                first_layer.T, actor[: outputs * (1 + inputs)].reshape(outputs, -1)[:, 1:]
            )


def test_a_run_with_the_numpy_kernel_resumes_and_a_new_one_is_refused(tmp_path):
    folder = shutil.copytree(STORED / "commit-2260831" / "numpy-kernel", tmp_path / "run")
    assert (
        erl.resume(folder, frames=440).finished and 'kernel = "auto"' in (folder / "config.toml").read_text()
    )
    with pytest.raises(erl.InputError, match="must be 'auto', 'compiled' or 'torch'"):
        erl.Config(env="Pendulum-v1", kernel="numpy")
