"""Small, quick runs and ways to compare them."""

from pathlib import Path

import pandas as pd

import erl

ROOT = Path(__file__).parents[1]
CLOCK_COLUMNS = ["seconds", "frames_per_second"]
# Before version 3, pandas may misread a float's last digit.
_EXACT = {"float_precision": "round_trip"} if pd.__version__.startswith("2.") else {}
TINY = {
    "env": "Pendulum-v1",
    "max_episode_steps": 20,
    "frames": 1200,
    "population": 5,
    "hidden": (8, 8),
    "critic_hidden": (8, 8),
    "batch_size": 16,
    "updates_per_frame": 0.1,
    "warmup_frames": 50,
    "validation_episodes": 2,
    "test_episodes": 2,
    "workers": 0,
    "frame_cost": 0.1,  # or the runs would depend on how fast this machine is
}

UNPROBED = {"play": "together", "frame_cost": 0.1}


def tiny(out, **changes):
    return erl.Config(**TINY | {"out": out} | changes)


def measured(out, **changes):
    """A tiny run that times its own frames."""
    settings = {name: value for name, value in TINY.items() if name != "frame_cost"}
    return erl.Config(**settings | {"out": out} | changes)


def log(folder, name="progress"):
    return pd.read_csv(Path(folder) / f"{name}.csv", **_EXACT)


def assert_same_logs(first, second):
    """Clock columns aside."""
    names = [sorted(path.stem for path in Path(each).glob("checkpoints/*.rows")) for each in (first, second)]
    assert names[0] == names[1] and "progress" in names[0]
    for name in names[0]:
        logs = [log(folder, name).drop(columns=CLOCK_COLUMNS, errors="ignore") for folder in (first, second)]
        pd.testing.assert_frame_equal(*logs, check_exact=True)


def assert_same_run(first, second):
    """Equal logs, and equal bytes in the final policy."""
    assert_same_logs(first, second)
    assert (Path(first) / "policy.safetensors").read_bytes() == (
        Path(second) / "policy.safetensors"
    ).read_bytes()
