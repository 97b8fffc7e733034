"""The evolutionary GAN beside GANs of one loss, on clusters whose centres are known."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import erl
from erl.data.gan.mmd import Mmd
from erl.data.gan.training import LOSSES
from erl.data.gaussians import LAYOUTS, centres

SECONDS, SAMPLES, DEVIATIONS = 300, 10_000, 4
EVOLUTIONARY = "evolutionary"


def _coverage(run: erl.Run, means: np.ndarray, deviations: Any) -> dict[str, float]:
    """A mode counts if a fifth of its due share of the samples lies within 4 deviations of its centre."""
    offsets = (run.model.sample(SAMPLES).to_numpy()[:, None] - means) / deviations
    distances = np.linalg.norm(offsets, axis=2)
    nearest, is_near = distances.argmin(axis=1), distances.min(axis=1) < DEVIATIONS
    is_drawn = np.bincount(nearest[is_near], minlength=len(means)) >= SAMPLES / len(means) / 5
    spreads = [
        offsets[is_near & (nearest == mode), mode].std(axis=0).mean() for mode in np.flatnonzero(is_drawn)
    ]
    row = {
        "modes": int(is_drawn.sum()),
        "near": float(is_near.mean()),
        "spread": float(np.mean(spreads or 0)),
    }
    return row | {"mmd": -run.test_return, "frames": run.frames, "chosen_at": run.model.info["frames"]}


def _timed(layout: str, arm: str, seed: int, folder: Path) -> dict[str, float]:
    def stop_in_time(row: dict[str, Any]) -> None:
        if time.process_time() - start > SECONDS:
            raise erl.Stop

    objective, start = f"gan,data={layout}" + f",losses={arm}" * (arm in LOSSES), time.process_time()
    run = erl.train(
        erl.Config(objective=objective, frames=10**10, seed=seed, out=folder / arm),
        on_generation=stop_in_time,
    )
    modes, deviation = LAYOUTS[layout]
    means, rng = centres(layout, modes), np.random.default_rng(seed)
    # The run's own test has too few samples to tell good generators apart.
    fresh = rng.normal(rng.choice(means, SAMPLES), deviation).astype(np.float32)
    mmd, _ = Mmd(fresh)(run.model.sample(SAMPLES).to_numpy(np.float32))
    return _coverage(run, means, deviation) | {"mmd": mmd}


def gaussians(layout: str, seed: int, folder: Path, runs: dict[str, list[Any]]) -> dict[str, dict[str, Any]]:
    """Every single loss plays the first seed, and the best of them plays the rest."""
    rivals = [min(LOSSES, key=lambda loss: runs[loss][0]["mmd"])] if runs else LOSSES
    return {arm: _timed(layout, arm, seed, folder) for arm in (EVOLUTIONARY, *rivals)}


def table(seed: int, folder: Path, runs: dict[str, list[Any]]) -> dict[str, dict[str, Any]]:
    """Five clusters of unlike sizes, new for each seed, in columns whose scales run from 0.01 to 1000."""
    rng, scales = np.random.default_rng(seed), np.array([1000, 0.01, 5, 50])
    means = (rng.standard_normal((5, 4)) + np.array([5, 0, 0, 2])) * scales
    rows = rng.normal(rng.choice(means, 5000, p=[0.3, 0.25, 0.2, 0.15, 0.1]), 0.06 * scales)
    pd.DataFrame(rows, columns=list("abcd")).to_csv(file := folder / "table.csv", index=False)
    start = time.process_time()
    run = erl.train(erl.Config(objective=f"gan,data={file}", frames=2_000_000, seed=seed, out=folder / "run"))
    return {EVOLUTIONARY: {"seconds": time.process_time() - start} | _coverage(run, means, 0.06 * scales)}
