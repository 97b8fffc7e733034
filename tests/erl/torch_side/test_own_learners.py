"""A learner of the user's own is treated as any other, and its contract check finds what it should."""

import numpy as np
import pytest

import erl
from erl.cli import main
from erl.learners import Learner, check
from tests import own_torch
from tests.own_torch import Regress
from tests.runs import ROOT, assert_same_run, log, tiny

EXAMPLE = f"{ROOT}/examples/my_learner.py:Munchausen"
SMALL = {"hidden": (8,)}


@pytest.mark.parametrize(
    ("spec", "column"),
    [
        (f"{EXAMPLE},n_step=2,priority_exponent=0.5,temperature=0.1", "bonus"),
        (f"{own_torch.__file__}:Reinforce", "length"),
    ],
)
def test_it_plays_learns_migrates_logs_and_resumes_beside_a_built_in(tmp_path, spec, column):
    settings = {
        "env": "CartPole-v1",
        "learners": [spec, "dqn"],
        "migrants": 2,
        "split": "fixed",
        "frames": 700,
    }
    erl.train(tiny(tmp_path / "whole", **settings))
    erl.train(tiny(tmp_path / "parts", **settings | {"frames": 500}))
    erl.resume(tmp_path / "parts", frames=700)
    assert_same_run(tmp_path / "whole", tmp_path / "parts")
    name, learners = spec.rpartition(":")[2].partition(",")[0] + "-0", log(tmp_path / "whole", "learners")
    assert learners.groupby("learner")[column].count().astype(bool).to_dict() == {name: True, "dqn-1": False}
    assert name in set(log(tmp_path / "whole", "population").ancestor)
    assert list((tmp_path / "whole" / "code").iterdir())


def test_options_reach_the_constructor_and_its_defaults_reach_the_engine(tmp_path):
    made = []

    class Mine(Regress):
        def __init__(self, kit, *, gamma=0.5, flavour="plain"):
            super().__init__(kit)
            made.append((gamma, flavour, kit.settings.gamma, kit.settings.n_step))

    run = erl.train(tiny(tmp_path, learners=[Mine], frames=200))
    assert made[-1] == (0.5, "plain", 0.5, 1) and set(run.log("learners").gamma) == {0.5}
    with pytest.raises(erl.InputError, match=r"learners=\.\.\."):
        erl.resume(tmp_path, frames=300)
    assert erl.resume(tmp_path, frames=300, learners=[Mine]).finished


def changed(**members):
    return type("Mine", (Regress,), members)


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (dict, "subclass of erl.learners.Learner"),
        (type("Idle", (Learner,), {}), "would never learn"),
        (changed(__init__=lambda self, kit: Learner.__init__(self)), r"self.actor = kit.actor\(\)"),
        (
            changed(wanted=lambda self, batch: batch.rewards),
            r"Mine-0 raised AttributeError in update\(\) \(.*own_torch.py, line \d+",
        ),
        (changed(update=lambda self, batch: {"loss": 1}), "reports 'loss'.*`columns`"),
        (changed(update=lambda self, batch: 1.5), "must return a dict"),
        (changed(columns=("updates",)), "has a column updates already"),
        (changed(exploration=lambda self: 0.1), "must return an erl.learners.Exploration"),
        (f"{EXAMPLE},temprature=1", "Did you mean temperature"),
        (f"{EXAMPLE},temperature=hot", "temperature cannot be 'hot'"),
        (f"{EXAMPLE},n_step=0", "n_step cannot be 0"),
        (EXAMPLE, "needs a Discrete action space"),
    ],
)
def test_a_learner_that_cannot_work_is_refused_before_any_folder(tmp_path, learner, message):
    with pytest.raises(erl.InputError, match=message):
        erl.train(tiny(tmp_path / "run", learners=[learner]))
    assert not (tmp_path / "run").exists()


def test_one_that_fails_later_leaves_a_run_that_resumes_once_it_is_mended(tmp_path):
    def tiring(self, batch):
        self.count = getattr(self, "count", 0) + 1
        return 1 / np.array([1.0] * limit)[self.count]

    limit, learner = 20, changed(wanted=tiring)
    with pytest.raises(erl.RunError, match=r"IndexError in update.*then resume"):
        erl.train(tiny(tmp_path, learners=[learner], split="fixed", checkpoint_every=1, frames=600))
    limit = 1000
    assert erl.resume(tmp_path, learners=[learner]).finished


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("HiddenCounter", "misses some state. Look at: ticks"),
        ("Unseeded", "second run with the same seed"),
        ("TrainsACopy", "never changed its actor"),
        ("Explodes", "NaN or infinite"),
    ],
)
def test_the_check_names_what_is_broken(name, message):
    with pytest.raises(erl.InputError, match=message):
        check(getattr(own_torch, name), "CartPole-v1", **SMALL)


def test_the_check_passes_sound_learners(capsys):
    check(own_torch.Reinforce, "CartPole-v1", network="gru", **SMALL)
    assert main(["check", "CartPole-v1", "--learners", EXAMPLE]) == 0
    assert "resumes exactly" in capsys.readouterr().out
    assert len((ROOT / "examples" / "my_learner.py").read_text().splitlines()) < 100
