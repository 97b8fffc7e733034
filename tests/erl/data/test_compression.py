import numpy as np
import pytest

import erl
from erl.cli import main
from erl.deploy.compression.student import Student, weight_matrices
from erl.policies.policy import parts_of
from populations.networks.layout import layered
from tests.runs import tiny
from tests.stopped_runs import contents
from tests.tables import gan, supervised


def test_the_smallest_weights_are_pruned_and_no_layer_is_emptied():
    layout = layered([(10, 10), (10, 2)])
    genome = np.random.default_rng(0).standard_normal(layout.size, np.float32)
    layout.views(genome)[2][:] *= 1e-3
    (student := Student(layout, genome, binary=False)).prune(0.75)
    pruned = student.genome().numpy(force=True)
    assert sum(np.count_nonzero(each.view(pruned)) for each in weight_matrices(layout)) == 30
    for segment, before, after in zip(
        layout.segments, layout.views(genome), layout.views(pruned), strict=True
    ):
        assert (
            after.all()
            if segment.role == "bias"
            else abs(before[after == 0]).max() < abs(after[after != 0]).min()
        )


@pytest.mark.parametrize(
    "settings", [{}, {"env": "erl/Cue-v0", "network": "gru", "learners": "none"}], ids=["plain", "gru"]
)
def test_a_pruned_policy_imitates_the_original_and_is_scored_and_exported(tmp_path, capsys, settings):
    run = erl.train(tiny(tmp_path, frames=200, **{"hidden": (32, 32)} | settings))
    before, file = contents(tmp_path), tmp_path / "compressed.safetensors"
    assert main(["compress", str(tmp_path), "--sparsity", "0.6", "--steps", "80" if settings else "400"]) == 0
    assert before.items() <= contents(tmp_path).items()
    small, last = erl.load_policy(file), capsys.readouterr().out.splitlines()[-2].split()
    actor = parts_of(small)[0]
    weights = np.concatenate(
        [each.view(actor.weights).ravel() for each in weight_matrices(actor.network.layout)]
    )
    assert last[1:3] == [f"{np.count_nonzero(weights):,}", f"{(weights == 0).mean():.1%}"]
    assert (weights == 0).sum() == np.ceil(0.6 * len(weights))
    assert erl.evaluate(file)["mean"] == small.info["test_return"] == pytest.approx(float(last[-1]), rel=1e-4)
    assert small.info["test_return"] == pytest.approx(run.test_return, rel=0.02)
    assert main(["export", str(file)]) == 0


def test_an_ensemble_becomes_one_binary_network(tmp_path, table):
    run, file = supervised(tmp_path, table), tmp_path / "compressed.safetensors"
    assert main(["compress", str(tmp_path), "--binary", "--steps", "200"]) == 0
    model = erl.load_model(file)
    (genome,) = model.tree["weights"]
    for segment in weight_matrices(model.ensemble.network.layout):
        assert not np.ptp(abs(segment.view(genome)), axis=0).any()
    assert erl.evaluate(file)["mean"] == model.info["test_return"] >= 0.95 * run.test_return
    assert main(["export", str(file)]) == 0


def test_a_generator_is_pruned_and_bad_flags_are_refused(tmp_path, capsys):
    folder = str(gan(tmp_path).folder)
    for words, message in (
        (["--sparsity", "80"], "such as 0.8"),
        (["--steps", "0"], "whole number from 1"),
        (["--episodes", "3"], "leave --episodes out"),
        (["--to", f"{folder}/policy.safetensors"], "another name"),
    ):
        assert main(["compress", folder, *words]) == 2 and message in capsys.readouterr().err
    assert main(["compress", folder, "--steps", "80", "--sparsity", "0.5"]) == 0
    original, small = (
        erl.load_model(each).sample(500) for each in (folder, tmp_path / "compressed.safetensors")
    )
    assert (original - small).abs().to_numpy().mean() < 0.3 * original.std().mean()
