"""The running mean of a learner's policy."""

import numpy as np
import pytest

import erl
from portfolio.averages import Average
from tests.runs import log, tiny


@pytest.mark.parametrize("updates_per_turn", [1, 10])
def test_it_lags_a_steady_drift_by_its_share_and_smooths_jitter(updates_per_turn):
    average, rng = Average(0.1), np.random.default_rng(0)
    for updates in range(updates_per_turn, 10_001, updates_per_turn):
        average.add(np.array([updates, rng.normal()]), updates_per_turn)
    assert average.genome[0] == pytest.approx(10_000 / 1.1, rel=0.002) and abs(average.genome[1]) < 0.2


def test_after_forgetting_it_starts_from_the_next_policy():
    average = Average(0.5)
    average.add(np.full(2, np.nan), 100)
    average.reset()
    average.add(np.ones(2), 1)
    assert average.genome.tolist() == [1, 1]


def test_it_changes_the_champion_and_nothing_in_training(tmp_path):
    for share in (0, 1):
        erl.train(tiny(tmp_path / str(share), population=0, learners=f"sac,average_share={share}"))
    plain, averaged = (log(tmp_path / share, "learners") for share in "01")
    assert plain.drop(columns="validation_return").equals(averaged.drop(columns="validation_return"))
    assert log(tmp_path / "0").test_return.iloc[-1] != log(tmp_path / "1").test_return.iloc[-1]
