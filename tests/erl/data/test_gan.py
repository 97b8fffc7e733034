import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image

import erl
from erl.cli import main
from erl.data.gan.mmd import Mmd
from erl.data.gan.training import LOSSES
from erl.runs.loops import make_loop
from tests.tables import GAN, flowers, gan


def trainer_of(options="", **changes):
    loop = make_loop(erl.Config(objective=f"gan,data=ring,blur=0{options}", **GAN | changes))
    return loop._trainer, loop._real[:32]


def test_the_mmd_is_zero_within_its_error_for_like_samples_and_grows_with_a_gap():
    rng = np.random.default_rng(0)
    measure = Mmd(rng.standard_normal((500, 3), np.float32))
    (same, error), (near, _), (far, _) = (
        measure(rng.standard_normal((500, 3), np.float32) + gap) for gap in (0, 0.3, 1)
    )
    assert abs(same) < 3 * error < near < far


def test_each_mutant_steps_down_its_own_loss():
    trainer, real = trainer_of(population=2)
    children, (real_logits, _) = trainer.mutate(real, np.random.default_rng(0))
    for parent in range(2):
        for index, loss in enumerate(LOSSES.values()):
            weights = trainer.generators.weights[parent : parent + 1].clone().requires_grad_()
            logits = trainer.discriminator(
                trainer.generate(weights, trainer.draw_latents(32, np.random.default_rng(0)))
            )[0]
            (gradient,) = torch.autograd.grad(loss(logits[0], real_logits[0]), weights)
            torch.testing.assert_close(
                children.first_moments[4 * parent + index],
                gradient[0] / gradient.norm() / 2,
                atol=1e-4,
                rtol=0,
            )
            assert (children.weights[4 * parent + index] - weights[0]) @ gradient[0] < 0


def test_the_saved_generator_draws_what_the_trained_one_does():
    trainer, _ = trainer_of(hidden=(16, 8))
    latents = trainer.draw_latents(300, np.random.default_rng(0))
    saved = trainer.generate.folded(trainer.generators.weights[0].numpy())
    np.testing.assert_allclose(
        trainer.generate.network.outputs_on(saved, latents.numpy()),
        trainer.generate(trainer.generators.weights, latents)[0],
        atol=1e-4,
    )


def test_a_sample_does_not_depend_on_its_batch():
    trainer, _ = trainer_of()
    latents = trainer.draw_latents(50, np.random.default_rng(0))
    few, many = (trainer.generate(trainer.generators.weights, each) for each in (latents[:3], latents))
    torch.testing.assert_close(few, many[:, :3])


def test_it_learns_and_the_users_operator_decides_whose_child_survives(tmp_path):
    def second(fitness, count, rng, context):
        assert context.origins[1] == "non_saturating" and len(context.genomes) == len(fitness)
        return np.ones(count, int)

    settings = {"options": ",modes=2,learning_rate=0.02,blur=0.2", "hidden": (16, 16), "eval_every": 3200}
    run = gan(tmp_path / "run", **settings, selection=second, frames=6400, crossover_rate=0.5)
    log, children = run.log(), run.log("population").groupby("operator").children.sum()
    assert (log.selected_non_saturating == 1).all() and not log.selected_minimax.any()
    assert children["minimax"] == 200 and 70 < children["crossover"] < 130
    untrained = gan(tmp_path / "untrained", **settings, frames=1)
    assert log.test_mmd.iloc[-1] == -run.test_return < -untrained.test_return / 2


def test_one_member_with_one_loss_is_a_plain_gan(tmp_path):
    log = gan(tmp_path, options=",losses=least_squares").log()
    assert (log.selected_least_squares == 1).all() and log.fitness_best.isna().all()


def test_samples_come_in_the_datas_own_columns_units_and_dialect(tmp_path, capsys):
    data, file = flowers(), tmp_path / "mine.csv"
    data.to_csv(file, index=False, sep=";", decimal=",", encoding="cp1252")
    run = gan(tmp_path / "run", file, ",separator=';',decimal=',',encoding=cp1252", population=2)
    assert main(["sample", str(run.folder), "--count", "2k"]) == 0
    drawn = pd.read_csv(
        run.folder / "samples.csv", sep=";", decimal=",", encoding="cp1252", keep_default_na=False
    )
    assert list(drawn) == list(data) and len(drawn) == 2000 and drawn.petals.dtype == np.int64
    assert set(drawn.kind) == {"iris", "'=rose", "NA"} and set(drawn.soil) == set(data.soil)
    assert drawn.length.between(data.length.min(), data.length.max()).all() and drawn.length.std() > 100
    pd.testing.assert_frame_equal(run.model.sample(5, seed=1), run.model.sample(5, seed=1))

    assert main(["export", str(run.folder)]) == 0
    session = onnxruntime.InferenceSession(run.folder / "policy.onnx")
    (exported,) = session.run(
        None, {"noise": np.random.default_rng(0).standard_normal((4000, 14), np.float32)}
    )
    np.testing.assert_allclose(exported[:, 0].mean(), drawn.length.mean(), atol=0.1 * drawn.length.std())
    np.testing.assert_allclose(exported[:, 3].mean(), (drawn.soil == "séché").mean(), atol=0.05)

    for target in (file, run.folder / "progress.csv", tmp_path / "sheet.png"):
        before = target.exists() and target.read_bytes()
        assert main(["sample", str(run.folder), "--to", str(target)]) == 2
        assert before == (target.exists() and target.read_bytes())
    assert main(["predict", str(run.folder), str(file)]) == 2 and "erl sample" in capsys.readouterr().err


def test_pictures_are_drawn_as_a_grid_or_an_array(tmp_path, pictures):
    folder = str(gan(tmp_path, pictures, ",ignore=y").folder)
    assert (
        main(["sample", folder, "--count", "4"]) == main(["sample", folder, "--to", f"{folder}/x.npy"]) == 0
    )
    with Image.open(tmp_path / "samples.png") as sheet:
        assert sheet.width == sheet.height and sheet.width % 13 == 0
    drawn = np.load(tmp_path / "x.npy")
    assert (drawn.shape, drawn.dtype) == ((1000, 6, 6), np.uint8)
    assert main(["plot", folder]) == main(["export", folder]) == 0 and (tmp_path / "plot-result.png").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"objective": "gan"}, "data is required"),
        ({"objective": "gan,data=grid,modes=10"}, "square number"),
        ({"objective": "gan,data=ring,losses=hinge"}, "minimax"),
        ({"objective": "gan,data=none.csv"}, "no file"),
        ({"objective": "gan,data=ring", "learners": "sac"}, "means nothing with the objective gan"),
        ({"objective": "gan,data=ring", "population": 10_000, "batch_size": 60_000}, "Lower"),
    ],
)
def test_bad_settings_are_refused_before_a_folder_is_made(tmp_path, settings, message):
    with pytest.raises(erl.InputError, match=message):
        erl.train(erl.Config(**settings, out=tmp_path / "run"))
    assert not (tmp_path / "run").exists()
