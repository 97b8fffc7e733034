"""The diagnosis of a run on a function or on data."""

import numpy as np

from erl.diagnosis.findings import Finding, Remedy, number
from erl.diagnosis.run_state import RunState, value_at

# A run is still improving if its last quarter gave this share of all that it gained after its first tenth.
_MATERIAL_SHARE = 0.1
_GENERATIONS_BEFORE_JUDGING, _WIDER_POPULATION = 10, 1000


def examine_function(run: RunState) -> tuple[str, list[Finding]]:
    info = run.champion
    if info.get("hypervolume") is not None:
        summary = (
            f"Its front has {info['front_size']:,} points, and a hypervolume of {info['hypervolume']:.6g}."
        )
        return summary, _still_improving(run, "hypervolume", run.progress.curve("hypervolume"))
    summary = "Its best vector scores {test_return:z.6g}, and is from {frames:,} frames.".format(**info)
    if (optimum := info.get("optimum")) is not None:
        summary += f" The optimum is {optimum:z.6g}."
        if info["test_return"] >= optimum:
            return summary, []
    # That log is far shorter than progress.csv, but it may begin late, and with noise it records luck.
    if info["noisy"] or info.get("improvements_from") or not (run.folder / "improvements.csv").is_file():
        return summary, _still_improving(
            run, "test score", run.progress.curve("test_return"), info["test_std"]
        )
    frames, scores = curve = run.log("improvements").curve("fitness")
    population = run.config.population
    if len(scores) != 1 or frames[0] > 1 or run.frames < _GENERATIONS_BEFORE_JUDGING * population:
        return summary, _still_improving(run, "best score", curve)
    text = (
        f"None of {run.frames:,} evaluations scored more than the first, which gave {number(scores[0])}. "
        "Check that the function reads its argument, that higher is better, and that a near miss scores more "
        "than a far one."
    )
    wider = max(min(_WIDER_POPULATION, run.config.frames), population)
    remedy = Remedy(
        "If it is flat in most places, start from many more vectors:", "train", {"population": wider}
    )
    return summary, [
        Finding("never_improved", "The search has never improved on its first vector.", text, remedy)
    ]


def examine_data(run: RunState) -> tuple[str, list[Finding]]:
    info, is_gan = run.champion, "test_mmd" in run.champion
    score, error = info["test_return"], info["test_std"]
    is_regression = info["options"].get("task") == "regression"
    name = "a squared MMD" if is_gan else "an R²" if is_regression else "an accuracy"
    result = f"{name} of {number(-score if is_gan else score)} (s.e. {error:.2g})"
    summary = f"Its model, from {info['frames']:,} frames, has {result} on {info['test_samples']:,} rows."
    frames, losses = run.progress.curve("validation_mmd" if is_gan else "validation_log_loss")
    found = _still_improving(run, "validation loss", (frames, np.minimum.accumulate(losses)), sign=-1)
    guess = 0.0 if is_regression else info.get("majority_share")
    if guess is None or score - guess > 2 * error or 2 * run.frames < run.config.frames:
        return summary, found
    text = (
        f"It has {result}, and always guessing the {'mean' if is_regression else 'commonest class'} gives "
        f"{number(guess)}. If more frames do not help, the table may have too few rows, or its columns may "
        "not tell the target."
    )
    headline = "The model is not clearly better than guessing."
    return summary, [*found, Finding("no_better_than_guessing", headline, text, run.train_longer(2))]


def _still_improving(
    run: RunState, measure: str, curve: tuple[np.ndarray, np.ndarray], noise: float = 0, sign: int = 1
) -> list[Finding]:
    if not run.is_at_limit or not (curve[0] > run.frames / 2).sum() > 1:
        return []
    early, before, last = (value_at(curve, share * run.frames) for share in (0.1, 0.75, 1))
    if not sign * (last - before) > max(_MATERIAL_SHARE * sign * (last - early), noise):
        return []
    text = f"In the last quarter of the run, the {measure} went from {before:z.5g} to {last:z.5g}."
    return [
        Finding("still_improving", "The run was still improving at its limit.", text, run.train_longer(2))
    ]
