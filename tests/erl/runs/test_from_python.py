"""What a script hands to a run means the same in a worker, in a later process and from another folder."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import erl
from erl.studies import compare
from tests.quirky_envs import Copy
from tests.runs import TINY, assert_same_run, tiny
from tests.stopped_runs import crashed

PRICE = 1.0


class Shop(Copy):
    """Each step pays PRICE times the number that `terms` leads to."""

    length = 1

    def __init__(self, terms=1.0):
        self.terms = terms

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, PRICE * _amount(self.terms), *rest


def _amount(terms):
    if isinstance(terms, dict) and (1, 2) in terms:
        return _amount(terms[1, 2])
    match terms:
        case {"deep": [inner]} | {7: inner} | tuple([inner]):
            return _amount(inner)
        case Path() | str():
            return float(Path(terms).read_text())
        case set() | pd.DataFrame() | np.ndarray():
            return float(len(terms))
        case float():
            return terms
    return 5.0 if hasattr(terms, "acquire") else 0.0


@pytest.mark.parametrize(
    "terms",
    [{7: 5.0}, {"deep": [{(1, 2): (5.0,)}]}, set(range(5)), {7: Path("price")}, {"deep": ["price.txt"]}],
)
def test_a_keyword_means_the_same_later_and_from_another_folder(tmp_path, monkeypatch, terms):
    monkeypatch.chdir(tmp_path)
    for name in ("price", "price.txt"):
        Path(name).write_text("5")
    assert erl.train(tiny("run", env=Shop, env_kwargs={"terms": terms}, frames=20)).test_return == 5
    monkeypatch.chdir("run")
    assert erl.evaluate(".")["mean"] == 5
    assert set(erl.resume(".", frames=60).log().fitness_best.dropna()) == {5}


@pytest.mark.parametrize("terms", [pd.DataFrame({"close": range(5)}), np.zeros(5), threading.Lock()])
def test_an_object_that_no_file_can_hold_trains_and_is_asked_for_again(tmp_path, terms):
    given = {"env": Shop, "env_kwargs": {"terms": terms}}
    assert erl.train(tiny(tmp_path, frames=20, workers="auto", **given)).test_return == 5
    with pytest.raises(erl.InputError, match=r"env=\.\.\., env_kwargs=\.\.\."):
        erl.resume(tmp_path, frames=40)
    with pytest.raises(erl.InputError, match="environment and that keyword again"):
        erl.evaluate(tmp_path)
    assert (
        erl.resume(tmp_path, frames=40, **given).test_return == erl.evaluate(tmp_path, **given)["mean"] == 5
    )


def test_a_run_plays_the_scripts_environment_and_not_a_workers(tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(globals(), "PRICE", 5.0)
    assert erl.train(tiny(tmp_path, env=Shop, frames=20, workers=1)).test_return == 5
    assert "behaves differently than in this script" in caplog.text


def test_runs_that_start_together_claim_their_own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(3) as threads:
        runs = list(threads.map(erl.train, [tiny(None, frames=40)] * 3))
    assert len({run.folder for run in runs}) == 3 and all(run.finished for run in runs)


def first(fitness, count, rng):
    return np.zeros(count, int)


def last(fitness, count, rng):
    return np.full(count, len(fitness) - 1)


def test_resuming_with_other_code_is_refused(tmp_path):
    erl.train(tiny(tmp_path, env=Shop, selection=first, frames=20))
    for name, other in (("selection", last), ("env", Copy)):
        with pytest.raises(erl.InputError, match=f"{name} cannot change"):
            erl.resume(tmp_path, frames=40, **{name: other})
    assert erl.resume(tmp_path, frames=40, env=Shop, selection=first).finished


def test_resuming_names_the_data_file_and_the_package_that_changed(tmp_path, caplog):
    (price := tmp_path / "price.txt").write_text("5")
    erl.train(tiny(tmp_path / "run", env=Shop, env_kwargs={"terms": str(price)}, frames=20))
    price.write_text("6")
    versions = tmp_path / "run/versions.json"
    versions.write_text(json.dumps(json.loads(versions.read_text()) | {"numpy": "1.0"}))
    erl.resume(tmp_path / "run", frames=40)
    assert "price.txt, numpy (1.0, now" in caplog.text


COUNTING = """
calls = 0

def pick(fitness, count, rng):
    global calls
    calls += 1
    return (rng.integers(len(fitness), size=count) + calls) % len(fitness)
"""


def test_every_run_starts_from_a_fresh_import_of_its_operator(tmp_path):
    (tmp_path / "ops.py").write_text(COUNTING)
    settings = TINY | {"selection": f"{tmp_path}/ops.py:pick", "frames": 500, "learners": "none"}
    settings |= {"founders": "plain", "eval_every": 500}
    compare(**settings | {"selection": [settings["selection"]]}, seeds=2, jobs=1, out=tmp_path / "study")
    alone = erl.train(erl.Config(**settings, seed=1, out=tmp_path / "alone"))
    (second,) = (tmp_path / "study").glob("runs/*/*/seed-1")
    assert erl.resume(second).log("population").equals(alone.log("population"))

    stopped = crashed(settings | {"seed": 1, "out": tmp_path / "stopped", "checkpoint_every": 10**6}, 200)
    assert_same_run(erl.resume(stopped).folder, alone.folder)
