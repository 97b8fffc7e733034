"""Tune settings with Optuna, pruning poor trials early, then check the winner on fresh seeds.

pip install optuna
python examples/tune_with_optuna.py [TRIALS]
"""

import sys
import tempfile
from typing import Any

import optuna

import erl
from erl.studies import compare

# For an environment, put {"env": "Pendulum-v1", ...} here, and suggest its settings below.
TASK = {"objective": "rastrigin", "frames": 5000, "eval_every": 500}


def score(trial: optuna.Trial) -> float:
    settings = {
        "population": trial.suggest_int("population", 10, 200, log=True),
        "selection": f"tournament,size={trial.suggest_int('size', 2, 10)}",
        "mutation": f"polynomial,eta={trial.suggest_float('eta', 2, 100, log=True):.3g}",
    }
    trial.set_user_attr("settings", settings)

    def prune_if_behind(row: dict[str, Any]) -> None:
        if row["test_return"] is not None:
            # Generations end at other frames in each trial, and the pruner compares equal steps.
            trial.report(row["test_return"], step=row["frames"] // TASK["eval_every"])
            if trial.should_prune():
                raise erl.Stop

    with tempfile.TemporaryDirectory() as folder:
        config = erl.Config(**TASK, **settings, seed=trial.number, out=folder)
        run = erl.train(config, on_generation=prune_if_behind)
    if not run.finished:
        raise optuna.TrialPruned
    return run.test_return


def main(trials: int) -> None:
    pruner = optuna.pruners.MedianPruner(n_warmup_steps=3)
    study = optuna.create_study(
        direction="maximize", sampler=optuna.samplers.TPESampler(seed=0), pruner=pruner
    )
    study.optimize(score, n_trials=trials)
    pruned = study.get_trials(states=[optuna.trial.TrialState.PRUNED])
    tuned = study.best_trial.user_attrs["settings"]
    print(f"Pruned {len(pruned)} of {trials} trials. The best scored {study.best_value:.3g} with {tuned}.")

    # The best of many trials was partly lucky, so its own score is no evidence.
    with tempfile.TemporaryDirectory() as folder:
        result = compare(**TASK, variants={"tuned": tuned, "default": {}}, seed=1000, seeds=10, out=folder)
    print(result.pairs[["a", "b", "difference", "low", "high", "verdict"]].to_string(index=False))


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    main(int(sys.argv[1]) if sys.argv[1:] else 40)
