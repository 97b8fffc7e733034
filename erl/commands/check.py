"""Examine an environment, and get a command to start with."""

import argparse

from erl.commands.flags import add_setting_flags, given_settings
from erl.settings.config import Config

_SHAPING = (
    "env_kwargs",
    "wrapper",
    "frame_skip",
    "frame_stack",
    "action_mask",
    "max_episode_steps",
    "network",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", metavar="ENV", help=Config.model_fields["env"].description)
    add_setting_flags(parser, skip=Config.model_fields.keys() - set(_SHAPING))
    parser.add_argument(
        "--learners",
        nargs="+",
        dest="own",
        default=[],
        metavar="SPEC",
        help="Also check that these learn, repeat and resume.",
    )


def run(arguments: argparse.Namespace) -> int:
    from erl.probes.survey import survey

    given = given_settings(arguments)
    for label, text in survey(Config(**given), given):
        print(f"{label:<18}{text}")
    for spec in arguments.own:
        from erl.learners import check

        check(spec, **given)
        print(f"{'Learner':<18}{spec} learns, repeats and resumes exactly")
    return 0
