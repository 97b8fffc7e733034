"""What a study asks of whatever executes its runs, and how one run is executed."""

import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from erl.errors import InputError, NothingFeasible, RunError
from erl.masking import masked
from erl.plugins.user_code import own_modules
from erl.runs.folder import CONFIG_FILE, RunFolder
from erl.runs.training import continue_run, start_run
from erl.settings.config import AUTO, Config, applies, settings_with
from erl.settings.stored import placeholders, stored_settings
from erl.settings.traits import Trait
from erl.studies.infeasible import record_infeasible

# The checkpoints from which a run is extended would be a large part of the cost of a run this short.
_BRIEF_SECONDS = 0.5


@dataclass(frozen=True)
class Progressed:
    frames: int


@dataclass(frozen=True)
class Finished:
    pass


@dataclass(frozen=True)
class Failed:
    message: str
    details: str = ""


Event = Progressed | Finished | Failed


class Executor(Protocol):
    def __call__(self, configs: Sequence[Config], report: Callable[[int, Event], None]) -> None:
        """Bring the run in each config's `out` folder to its end, as `complete_run` does.

        Calls ``report(index, event)`` on the caller's thread. Every run's last event is `Finished` or
        `Failed`, and one failure does not stop the rest. Nothing is left running after a return or an
        exception, KeyboardInterrupt included.
        """


def complete_run(config: Config, report: Callable[[Event], None]) -> None:
    """Start the run in `config.out`, or resume it if it has begun, and report how it ends."""
    assert config.out is not None

    def on_generation(row: dict[str, Any]) -> None:
        report(Progressed(int(row["frames"])))

    imported = set(sys.modules)
    try:
        if (config.out / CONFIG_FILE).is_file():
            continue_run(
                RunFolder(config.out), _settings_to_resume_with(config), on_generation, command=config
            )
        else:
            start_run(config, on_generation, _BRIEF_SECONDS if config.objective else 0)
    except NothingFeasible as ending:
        record_infeasible(config.out, config.frames, ending.violation)
        report(Finished())
    except (Exception, SystemExit) as error:
        expected = isinstance(error, InputError | RunError)
        message = str(error) if expected else f"{type(error).__name__}: {error}"
        report(Failed(masked(message), masked(traceback.format_exc())))
    else:
        report(Finished())
    finally:
        # The next run imports the user's modules afresh, so no state leaks from seed to seed.
        for name in own_modules(imported):
            del sys.modules[name]


def in_this_process(configs: Sequence[Config], report: Callable[[int, Event], None]) -> None:
    """The `Executor` for environments that no other process can play."""
    for index, config in enumerate(configs):
        complete_run(on_machine(config, ray="", workers=0), partial(report, index))


def on_machine(config: Config, **changes: Any) -> Config:
    """The config with those of the changes that apply to it."""
    return config.replace(
        **{name: value for name, value in changes.items() if applies(name, config.objective)}
    )


def _settings_to_resume_with(config: Config) -> dict[str, Any]:
    """This machine's settings, and the Python objects that the run's config.toml could not hold."""
    objects = placeholders(stored_settings(config))
    names = objects + settings_with(Trait.ADJUSTABLE | (Trait.KEYWORDS if objects else Trait.NONE))
    if config.kernel == AUTO:  # the run keeps the one that it resolved
        names = [name for name in names if name != "kernel"]
    return {name: getattr(config, name) for name in names if applies(name, config.objective)}
