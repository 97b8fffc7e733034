import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch

import erl
from erl.cli import main
from erl.data.supervised.particles import stein_loss
from erl.settings.specs import parse_spec
from tests.runs import ROOT, assert_same_run
from tests.tables import SUPERVISED, bars, flowers, supervised


@pytest.fixture(scope="module")
def classifier(table, tmp_path_factory):
    return supervised(tmp_path_factory.mktemp("classifier"), table)


def test_a_classifier_learns_with_several_optimisers_and_predicts_with_its_uncertainty(classifier, table):
    assert classifier.test_return >= 0.95 and classifier.log("population").optimiser.nunique() > 1
    assert main(["predict", str(classifier.folder), str(table)]) == 0
    written = pd.read_csv(classifier.folder / "predictions.csv", keep_default_na=False)
    assert (written.prediction.str.lstrip("'") == flowers().kind).mean() > 0.95 and "'=rose" in set(
        written.prediction
    )
    np.testing.assert_allclose(written.filter(like="p_").sum(axis=1), 1, atol=1e-5)
    between = flowers().assign(length=5500, width=0.005, petals=5, price=60)
    reordered = classifier.model.predict(flowers().drop(columns="kind").iloc[:, ::-1])
    np.testing.assert_allclose(reordered.uncertainty, written.uncertainty, rtol=1e-5)
    assert classifier.model.predict(between).uncertainty.mean() > 2 * written.uncertainty.mean()
    with pytest.raises(erl.InputError, match="'sand', which the training data did not have"):
        classifier.model.predict(flowers().assign(soil="sand"))


def test_onnx_takes_raw_columns(classifier):
    assert main(["export", str(classifier.folder)]) == 0
    raw = flowers().drop(columns="kind").assign(soil=flowers().soil == "séché").to_numpy(np.float32)
    (chances,) = onnxruntime.InferenceSession(classifier.folder / "policy.onnx").run(["p"], {"samples": raw})
    np.testing.assert_allclose(chances, classifier.model.predict(flowers()).filter(like="p_"), atol=1e-4)


def test_the_test_part_has_no_influence_on_training(tmp_path):
    data = flowers()
    data.to_csv(tmp_path / "true.csv", index=False)
    data.loc[170:, "price"] = data.price[170:].to_numpy()[::-1]
    data.to_csv(tmp_path / "spoilt.csv", index=False)
    true, spoilt = (
        supervised(tmp_path / name, tmp_path / f"{name}.csv", "price", ",shuffle=false")
        for name in ("true", "spoilt")
    )
    assert true.test_return > 0.9 > 0 > spoilt.test_return
    pd.testing.assert_frame_equal(true.log("population"), spoilt.log("population"))
    pd.testing.assert_frame_equal(predicted := true.model.predict(flowers()), spoilt.model.predict(flowers()))
    assert ((predicted.prediction - flowers().price).abs() < 2 * predicted.uncertainty).mean() > 0.85
    assert predicted.uncertainty.median() < flowers().price.std() / 2


def test_a_small_noisy_table_is_not_overfitted(tmp_path):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2300, 10))
    data = pd.DataFrame(features, columns=[*"abcdefghij"])
    data["y"] = features[:, :4].sum(axis=1) / 2 + rng.normal(size=2300)  # the best possible R² is 0.5
    data[:300].to_csv(file := tmp_path / "small.csv", index=False)
    config = erl.Config(
        objective=f"supervised,data={file},target=y", frames=25_600, population=2, out=tmp_path / "run"
    )
    predicted, new = erl.train(config).model.predict(data[300:]), data.y[300:]
    errors = predicted.prediction - new
    assert 1 - (errors**2).mean() / new.var() > 0.4
    assert 0.9 < (errors.abs() < 2 * predicted.uncertainty).mean() < 0.99


def test_particles_are_pushed_apart():
    points = torch.tensor([[0.0], [1.0], [3.0]], requires_grad=True)
    stein_loss(points).backward()
    assert points.grad[0] > 0 > points.grad[2]


@pytest.mark.parametrize("ensemble", ["svgd", "hypernetwork"])
def test_particles_learn_disagree_off_the_data_and_resume(tmp_path, table, ensemble):
    runs = [
        supervised(tmp_path / f"{n}", table, options=f",ensemble={ensemble},repulsion={n}") for n in (0, 100)
    ]
    strange = flowers().assign(
        length=flowers().length[::-1].to_numpy(),
        width=flowers().width.sample(frac=1, random_state=0).to_numpy() * 3,
    )
    unrepelled, repelled = (run.model.predict(strange).disagreement.mean() for run in runs)
    assert repelled > unrepelled and runs[1].test_return >= 0.9
    supervised(tmp_path / "cut", table, options=f",ensemble={ensemble},repulsion=100", frames=2500)
    assert_same_run(runs[1].folder, erl.resume(tmp_path / "cut", frames=SUPERVISED["frames"]).folder)


def test_pictures_get_convolutions_smoothing_mixup_and_averaged_weights(tmp_path, pictures):
    run = supervised(tmp_path, pictures, "y")
    assert run.config.network == "cnn" and run.test_return >= 0.9
    resolved = {"smoothing": 0.02, "mixup": 0.2, "average": True, "schedule": "cosine"}
    assert resolved.items() <= parse_spec(run.config.objective).options.items()
    assert (run.model.predict(bars()[0]).prediction == bars()[1]).mean() > 0.9


def test_new_pictures_are_brought_to_the_training_scale_or_refused(tmp_path, pictures):
    model, as_bytes = supervised(tmp_path, pictures, "y", frames=640).model, bars()[0]
    for same in (as_bytes / 255, as_bytes.astype(np.uint16) * 257, as_bytes[:, None], as_bytes.astype(float)):
        np.testing.assert_allclose(model.predict(same).p_1, model.predict(as_bytes).p_1, atol=1e-5)
    with pytest.raises(erl.InputError, match="Give them on that scale"):
        model.predict((as_bytes - as_bytes.mean()) / as_bytes.std())
    assert list(model.predict(pictures).row) == list(range(120))


def test_a_users_network_and_a_lone_member(tmp_path, table):
    run = supervised(
        tmp_path, table, network=f"{ROOT}/examples/my_network.py:Residual,width=8", population=1, frames=1280
    )
    assert run.test_return > 0.8 and erl.evaluate(tmp_path)["mean"] == run.test_return


def test_changed_data_is_refused_and_moved_data_can_be_named(tmp_path, table):
    run = supervised(tmp_path / "run", file := shutil.copy(table, tmp_path), frames=2000)
    flowers(199).to_csv(file, index=False)
    with pytest.raises(erl.InputError, match="does not hold the samples"):
        erl.evaluate(run.folder)
    with pytest.raises(erl.InputError, match="data"):
        erl.resume(run.folder, frames=2100)
    assert erl.evaluate(run.folder, data=table)["mean"] == run.test_return
    flowers().iloc[:, ::-1].rename(columns=str.upper).to_csv(
        resaved := tmp_path / "new.csv", sep=";", index=False
    )
    assert erl.evaluate(run.folder, data=resaved)["mean"] == run.test_return
    moved = run.config.objective.replace(str(file), str(table))
    assert erl.resume(run.folder, frames=2100, objective=moved).finished


def test_operators_are_compared_on_data(tmp_path, table):
    objective = f"supervised,data={table},target=kind,steps=2"
    tables = erl.studies.compare(
        objective=objective,
        selection=["tournament", "random"],
        seeds=2,
        out=tmp_path,
        jobs=1,
        **SUPERVISED | {"frames": 400},
    )
    assert len(tables.runs) == 4 and tables.summary.shape[0] == 2


def test_a_classifier_is_calibrated_on_the_validation_part(tmp_path, table):
    run = supervised(tmp_path, table, options=",smoothing=0.5")
    # Uncalibrated, that smoothing would hold each of three classes' chances below two thirds.
    assert run.model.predict(flowers()).filter(like="p_").max(axis=1).median() > 0.85
    assert erl.evaluate(tmp_path)["info"]["log_loss"] == run.log()["test_log_loss"].iloc[-1] < 0.25
