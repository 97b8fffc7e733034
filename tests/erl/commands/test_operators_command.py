import json
import math

import numpy as np
import pytest

from erl.cli import main
from populations import selection
from populations.characterise import characterise
from tests.runs import ROOT

EXAMPLE = ROOT / "examples" / "my_ops.py"


def measured(capsys, *arguments):
    assert main(["operators", "--json", *arguments]) == 0
    return json.loads(capsys.readouterr().out)


def test_intensities_match_theory(capsys):
    theory = {
        "tournament,size=2": 0.564,
        "tournament,size=3": 0.846,
        "tournament,size=5": 1.163,
        "truncation,fraction=0.5": 0.798,
        "rank": 0.564,
    }
    rows = measured(capsys, "--selection", *theory, "--noise", "0")
    assert {row["operator"]: row["intensity"] for row in rows} == pytest.approx(theory, abs=0.02)


def test_noise_weakens_selection_by_the_square_root_of_heritability(capsys):
    exact, noisy = measured(capsys, "--selection", "tournament", "--noise", "0", "2")
    assert noisy["intensity"] == pytest.approx(0.846 / math.sqrt(1 + 2**2), abs=0.02)
    assert noisy["takeover_time"] > 2 * exact["takeover_time"]
    assert noisy["best_takes_over"] < exact["best_takes_over"]


def test_the_control_has_no_intensity_and_loses_members_by_chance_alone():
    profile = characterise(selection.random, members=20)
    assert profile.intensity == pytest.approx(0, abs=0.015)
    assert profile.loss_of_diversity == pytest.approx((1 - 1 / 20) ** 20, abs=0.005)
    assert profile.best_takes_over == pytest.approx(1 / 20, abs=0.035)


def test_doubling_the_better_half_takes_over_in_log2_generations():
    profile = characterise(
        lambda fitness, count, rng: np.argsort(-fitness)[: count // 2].repeat(2), members=64
    )
    assert (profile.takeover_time, profile.best_takes_over, profile.loss_of_diversity) == (6, 1, 0.5)


def test_an_operator_that_keeps_everyone_never_takes_over(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("populations.characterise._MEMBERS_FOR_TAKEOVER", 0)  # the fewest trials
    monkeypatch.setattr("populations.characterise._MEMBERS_FOR_ONE_STEP", 0)
    (tmp_path / "[red].py").write_text("def keep(fitness, count, rng):\n    return list(range(count))\n")
    spec = f"{tmp_path / '[red].py'}:keep"
    (row,) = measured(capsys, "--selection", spec, "--noise", "0", "--population", "4")
    assert (row["takeover_time"], row["loss_of_diversity"]) == (None, 0)


def test_the_mean_matters_to_proportional_selection(capsys):
    (row,) = measured(capsys, "--selection", "proportional", "--noise", "0", "--mean", "10")
    assert row["intensity"] == pytest.approx(1 / 10, abs=0.015)  # the s.d. over the mean


def test_the_example_operator_is_half_as_intense_as_a_duel_with_no_upsets(capsys, monkeypatch):
    monkeypatch.chdir(EXAMPLE.parent)
    assert main(["operators", "--selection", "my_ops.py:pick,upset=0.25", "--noise", "0"]) == 0
    (line,) = [line for line in capsys.readouterr().out.splitlines() if "my_ops" in line]
    assert float(line.split()[2]) == pytest.approx(0.564 / 2, abs=0.02)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--population", "1"], "2 or more"),
        (["--noise", "0", "-1"], "noise is -1"),
        (["--seed", "-1"], "seed is -1"),
        (["--selection", "tornament"], "tournament"),
        (["--selection", "tournament,size=0"], "size must be"),
    ],
)
def test_bad_input_is_refused_with_its_cause(capsys, arguments, cause):
    assert main(["operators", *arguments]) == 2
    assert cause in capsys.readouterr().err
