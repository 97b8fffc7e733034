"""What `erl plot` draws of a run's result, beside its logs: samples, uncertainty, or a policy's pictures."""

import contextlib
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from erl import storage
from erl.data.dataset import Dataset
from erl.data.gan.model import Generator
from erl.data.loading import load_model
from erl.data.pictures import picture_grid
from erl.deploy.model_data import data_of
from erl.deploy.recorded_task import task_of
from erl.deploy.video import played_steps
from erl.errors import InputError
from erl.plugins.user_code import chdir_back
from erl.policies.policy import POLICY_FILE, Policy, fitted, load_policy
from trackers.model_plots import plot_amounts, plot_panels, plot_samples, plot_uncertainty

_MOST_POINTS, _MOST_ERROR_BARS, _MOST_PICTURES, _EPISODES = 2000, 300, 64, 3


def draw_any_result(folder: Path, beside: Path, number: str, env: str | None, trust: bool) -> str:
    """Draws the result into a file `beside` the plot, if the run has one. Returns a line for the user."""
    try:
        tree = storage.load(folder / POLICY_FILE, "policy")
    except storage.DamagedFile:
        return ""
    try:
        if "model" in tree:
            model = load_model(folder, trust=trust)
            figure = (_samples if isinstance(model, Generator) else _uncertainty)(model, data_of(model))
        elif tree.get("actions", {}).get("map"):
            with chdir_back():
                figure = _panels(load_policy(folder, trust=trust), env)
        else:
            return ""
    except InputError as reason:
        return f"The result is not drawn: {reason}"
    figure.savefig(target := beside.with_stem(f"{beside.stem}-result{number}"), dpi=110)
    return f"Wrote {target}"


def _samples(model: Generator, data: Dataset) -> Figure:
    coder, real = data.coder, data.test.rows
    if coder.shape:
        real = real[:_MOST_PICTURES].reshape(-1, *coder.shape)
        drawn = coder.scaled_pictures(model.sample_pictures(len(real)))
        return plot_panels([{"held out": picture_grid(real), "drawn": picture_grid(drawn)}])
    tables = coder.decode(real[:_MOST_POINTS]), model.sample(min(len(real), _MOST_POINTS))
    if not (names := [each["name"] for each in coder.columns if not each.keys() & {"choices", "dates"}]):
        raise InputError("its data has no column of numbers.")
    return plot_samples(names, *(np.asarray(table[names], float) for table in tables))


def _uncertainty(model: Any, data: Dataset) -> Figure:
    import torch

    likelihood, outputs = model.ensemble.likelihood, model.ensemble.outputs(data.test.rows)
    if "choices" not in (target := model.tree["target"]):
        found = {
            name: each.numpy()[:_MOST_ERROR_BARS] for name, each in likelihood.predictions(outputs).items()
        }
        actual = data.test.targets[:_MOST_ERROR_BARS].astype(float) * target["scale"] + target["shift"]
        return plot_amounts(target["name"], actual, found["prediction"], found["uncertainty"])
    scores = likelihood.scores(outputs, torch.tensor(data.test.targets)).numpy()
    return plot_uncertainty(
        scores, likelihood.predictions(outputs)["uncertainty"].numpy(), likelihood.score_name
    )


def _panels(policy: Policy, env: str | None) -> Figure:
    (actor, task), rows = fitted(policy, task_of(policy, env)), []
    with contextlib.closing(task.source.make()) as instance:
        if not instance.has_wrapper_attr("panels"):
            raise InputError("its environment has no method panels(), which gives pictures by their titles.")
        for seed in policy.info["test_seeds"][:_EPISODES]:
            deque(played_steps(actor, task, instance, seed), 0)
            rows.append(instance.get_wrapper_attr("panels")())
    return plot_panels(rows)
