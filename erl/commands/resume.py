"""Continue a stopped run, or extend it with a larger --frames."""

import argparse

from erl.commands.flags import add_setting_flags, add_trust_flag, given_settings, user_path
from erl.commands.train import run_with_progress
from erl.settings.config import Config, settings_with
from erl.settings.traits import Trait


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=user_path, help="The run folder.")
    # Keywords may only give secrets again.
    changeable = set(settings_with(Trait.ADJUSTABLE | Trait.TRANSIENT | Trait.KEYWORDS)) - {"out"}
    add_setting_flags(parser, skip=Config.model_fields.keys() - changeable, defaults=False)
    # It is accepted only so that the refusal can give the remedy.
    parser.add_argument(
        "--constraint", nargs="+", action="extend", default=argparse.SUPPRESS, help=argparse.SUPPRESS
    )
    add_trust_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    from erl.runs.folder import RunFolder
    from erl.runs.training import continue_run

    folder, changes = arguments.folder, given_settings(arguments)
    frames = RunFolder(folder).read_config().replace(**changes).frames
    return run_with_progress(
        lambda console: continue_run(RunFolder(folder), changes, console, trust=arguments.trust),
        folder,
        frames,
    )
