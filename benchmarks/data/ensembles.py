"""Supervised ensembles on scikit-learn's tables, and what compression leaves of one and of a policy."""

import time
from pathlib import Path
from typing import Any

from sklearn.datasets import load_diabetes, load_digits
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import erl
from benchmarks.timed import timed_run
from erl.deploy.compression.stages import compress_in_stages, load_teacher
from erl.deploy.model_data import data_of

FRAMES, STEPS = 500_000, 8000


def _compressed(folder: Path, episodes: int | None = None) -> dict[str, dict[str, Any]]:
    rows = {}
    for arm, sparsity, binary in (("pruned", 0.8, False), ("binary", 0.0, True)):
        start = time.process_time()
        first, *_, last = compress_in_stages(
            load_teacher(folder, episodes=episodes), sparsity, binary, STEPS, 0
        )
        before, after = (each.result.info["test_return"] for each in (first, last))
        rows[arm] = {
            "before": before,
            "after": after,
            "kept": after / before,
            "gone": 1 - last.weights / first.weights,
        }
        rows[arm] |= {
            "bytes_before": first.packed_bytes,
            "bytes_after": last.packed_bytes,
            "seconds": time.process_time() - start,
        }
    return rows


def _chosen_log_loss(model: Any) -> float:
    """On the test part, of the member that is best on the validation part."""
    ensemble, data = model.ensemble, data_of(model)
    chosen = ensemble.log_likelihoods(data.validation).mean(1).argmax()
    return -float(ensemble.log_likelihoods(data.test)[chosen].mean())


def digits(seed: int, folder: Path, runs: dict[str, list[Any]]) -> dict[str, dict[str, Any]]:
    load_digits(as_frame=True).frame.to_csv(file := folder / "digits.csv", index=False)
    arms = {
        "default": ("", {}),
        "one member": ("", {"population": 1}),
        "svgd": (",ensemble=svgd", {}),
        "hypernetwork": (",ensemble=hypernetwork", {}),
        "as pictures": (",shape=[8,8]", {}),
    }
    rows = {}
    for arm, (options, settings) in arms.items():
        objective, start = f"supervised,data={file},target=target{options}", time.process_time()
        model = erl.train(
            erl.Config(objective=objective, frames=FRAMES, seed=seed, out=folder / arm, **settings)
        ).model
        rows[arm] = {name: model.info[f"test_{name}"] for name in ("return", "log_loss", "member_log_loss")}
        rows[arm] |= {"seconds": time.process_time() - start, "chosen_log_loss": _chosen_log_loss(model)}
    return rows | _compressed(folder / "default")


def diabetes(seed: int, folder: Path, runs: dict[str, list[Any]]) -> dict[str, dict[str, Any]]:
    """A small table. Both models get 70% of its rows, and are scored on the rest."""
    given, new = train_test_split(load_diabetes(as_frame=True).frame, test_size=0.3, random_state=seed)
    given.to_csv(file := folder / "diabetes.csv", index=False)
    objective = f"supervised,data={file},target=target"
    run = erl.train(erl.Config(objective=objective, frames=64_000, seed=seed, out=folder / "run"))
    predicted = run.model.predict(new)
    is_covered = (predicted.prediction - new.target).abs() < 2 * predicted.uncertainty
    ridge = make_pipeline(StandardScaler(), Ridge()).fit(given.drop(columns="target"), given.target)
    return {
        "default": {"r2": r2_score(new.target, predicted.prediction), "covered": is_covered.mean()},
        "ridge": {"r2": ridge.score(new.drop(columns="target"), new.target)},
    }


def cheetah(seed: int, folder: Path, runs: dict[str, list[Any]]) -> dict[str, dict[str, Any]]:
    """The default's policy after a CPU-minute."""
    with timed_run("HalfCheetah-v5", {}, seed, 60) as (run, _):
        return _compressed(run.folder, episodes=5)
