import numpy as np
import pytest

from tests.tables import bars, flowers


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    flowers().to_csv(file := tmp_path_factory.mktemp("data") / "flowers.csv", index=False)
    return file


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    np.savez(file := tmp_path_factory.mktemp("data") / "bars.npz", **dict(zip("xy", bars(), strict=True)))
    return file
