"""What `erl plot` draws of a run's result, beside its logs: samples, uncertainty, or a policy's pictures."""

import contextlib
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from erl import storage
from erl.data.dataset import Dataset
from erl.data.gan.generator import Generator
from erl.data.model import load_model, tree_of
from erl.data.pictures import tiled
from erl.deploy.model_scoring import data_of
from erl.deploy.recorded_task import task_of
from erl.deploy.video import played_steps
from erl.errors import InputError
from erl.plugins.user_code import chdir_back
from erl.policies.policy import POLICY_FILE, Policy, fitted, load_policy
from trackers.model_plots import plot_amounts, plot_panels, plot_samples, plot_uncertainty

_POINTS, _BARS, _PICTURES, _EPISODES = 2000, 300, 64, 3


def draw_any_result(folder: Path, beside: Path, number: str, env: str | None, trust: bool) -> str:
    """Draw it, if the run has such a result, and say what came of it."""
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


def _samples(model: Any, data: Dataset) -> Figure:
    coder, real = data.coder, data.test.rows
    if coder.shape:
        real = real[:_PICTURES].reshape(-1, *coder.shape)
        samples = model.sample(len(real))
        drawn = coder.shades(np.asarray(samples[coder.names] if coder.columns else samples))
        return plot_panels([{"held out": tiled(real), "drawn": tiled(drawn)}])
    tables = coder.decode(real[:_POINTS]), model.sample(min(len(real), _POINTS))
    if not (names := [each["name"] for each in coder.columns if not each.keys() & {"choices", "dates"}]):
        raise InputError("its data has no column of numbers.")
    return plot_samples(names, *(np.asarray(table[names], float) for table in tables))


def _uncertainty(model: Any, data: Dataset) -> Figure:
    import torch

    from erl.data.supervised.predictor import ensemble_of

    belief, outputs = ensemble_of(model).belief, ensemble_of(model).outputs(data.test.rows)
    if "choices" not in (target := tree_of(model)["target"]):
        found = {name: each.numpy()[:_BARS] for name, each in belief.predictions(outputs).items()}
        actual = data.test.targets[:_BARS].astype(float) * target["scale"] + target["shift"]
        return plot_amounts(target["name"], actual, found["prediction"], found["uncertainty"])
    scores = belief.scores(outputs, torch.tensor(data.test.targets)).numpy()
    return plot_uncertainty(scores, belief.predictions(outputs)["uncertainty"].numpy(), belief.score_name)


def _panels(policy: Policy, env: str | None) -> Figure:
    (actor, task), rows = fitted(policy, task_of(policy, env)), []
    with contextlib.closing(task.source.make()) as instance:
        if not instance.has_wrapper_attr("panels"):
            raise InputError("its environment has no method panels(), which gives pictures by their titles.")
        for seed in policy.info["test_seeds"][:_EPISODES]:
            deque(played_steps(actor, task, instance, seed), 0)
            rows.append(instance.get_wrapper_attr("panels")())
    return plot_panels(rows)
