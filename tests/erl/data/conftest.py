import numpy as np
import pytest

from erl.data.dataset import load_dataset
from erl.data.options import GanOptions, SupervisedOptions
from tests.tables import bars, flowers


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    flowers().to_csv(file := tmp_path_factory.mktemp("data") / "flowers.csv", index=False)
    return file


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    np.savez(file := tmp_path_factory.mktemp("data") / "bars.npz", **dict(zip("xy", bars(), strict=True)))
    return file


@pytest.fixture(autouse=True)
def small_mmd(monkeypatch):
    """At its full size, the MMD takes longer than the training of a tiny GAN."""
    for module in ("erl.data.gan.loop", "erl.data.gan.model"):
        monkeypatch.setattr(f"{module}.MOST_SAMPLES", 400)


@pytest.fixture
def load(tmp_path):
    """Loads a DataFrame as a run would: for a predictor of its column y, or else for a GAN."""

    def load(frame, **options):
        frame.to_csv(file := tmp_path / "data.csv", index=False)
        options["data"] = str(file)
        checked = SupervisedOptions(target="y", **options) if "y" in frame else GanOptions(**options)
        return load_dataset(checked, seed=0)

    return load
