"""A run's record in Weights & Biases. W&B's own environment variables say where it is kept."""

import os
import shutil
from collections.abc import Sequence
from typing import Any

from trackers.records import DEFAULT_PROJECT, Ending, RunDescription, Step

# Left to itself, W&B also uploads the console's output, code, the state of git, the installed packages,
# and the command line, which may hold a secret.
_ONLY_THE_LOGS: dict[str, Any] = {
    "console": "off",
    "host": "",
    "save_code": False,
    "disable_git": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
}


class WandbRecord:
    """Its files go into the run folder's wandb/. It leaves alone any W&B run that the user has begun."""

    def __init__(self, run: RunDescription) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        defaults = _ONLY_THE_LOGS | {"project": DEFAULT_PROJECT, "run_id": run.identifier, "quiet": True}
        if earlier_copies := list(run.folder.glob("wandb/offline-run-*")):
            defaults["mode"] = "offline"  # a resume must not upload what the user chose to keep here
        settings = {
            name: each for name, each in defaults.items() if f"WANDB_{name.upper()}" not in os.environ
        }
        self._record = wandb.init(
            dir=run.folder,
            name=os.environ.get("WANDB_NAME", run.name),
            config=run.settings | run.adjustable_settings,
            allow_val_change=True,
            resume="allow",
            reinit="create_new",
            settings=wandb.Settings(symlink=False, **settings),
        )
        # A server says how far the record has got. Offline that is 0, so the whole of it is written again.
        self._first_step = self._record.step
        for folder in earlier_copies:
            shutil.rmtree(folder)

    def send(self, steps: Sequence[Step]) -> None:
        for frames, numbers in steps:
            if frames >= self._first_step:
                self._record.log(numbers, step=frames, commit=True)

    def end(self, ending: Ending) -> None:
        self._record.finish(exit_code=int(ending == "failed"))
