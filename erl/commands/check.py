"""Examine an environment, and get a command to start with."""

import argparse

from erl.commands.flags import add_setting_flags, given_settings
from erl.masking import masked
from erl.settings.config import AUTO, Config
from erl.settings.stored import with_secrets

_ENVIRONMENT_SETTINGS = (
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
    add_setting_flags(parser, skip=Config.model_fields.keys() - set(_ENVIRONMENT_SETTINGS))
    parser.add_argument(
        "--learners",
        nargs="+",
        dest="own",
        default=[],
        metavar="SPEC",
        help="Also check that these learn, repeat and resume.",
    )


def run(arguments: argparse.Namespace) -> int:
    from erl.hybrid.build.networks import make_network
    from erl.hybrid.build.tasks import open_tasks
    from erl.plugins.user_code import chdir_back
    from erl.probes.report import check_report
    from erl.rollout.jobs import TRAIN

    given = given_settings(arguments)
    config = with_secrets(Config(**given))
    with chdir_back():
        task = open_tasks(config, None)[TRAIN]
        if config.network != AUTO:
            _show("Network", f"{make_network(config, task).layout.size:,} weights; it passed its trial")
        for label, text in check_report(task, config, given, _describe_price):
            _show(label, text)
    for spec in arguments.own:
        from erl.learners import check

        check(spec, **{name: getattr(config, name) for name in given})
        _show("Learner", f"{spec} learns, repeats and resumes exactly")
    return 0


def _describe_price(frame_cost: float) -> str:
    from erl.envs.task import SLOW_FRAME_COST
    from erl.hybrid.build.pricing import effort

    factor, price = effort(frame_cost), f"about {frame_cost:.2g} ms a frame"
    if frame_cost >= SLOW_FRAME_COST:
        return f"{price}. That is slow, so a run evolves less and takes up to {factor:g} times the updates"
    if factor < 1:
        return f"{price}. That is fast, so a run evolves more and takes {factor:g} times the updates"
    return price if factor == 1 else f"{price}, so a run takes {factor:g} times the usual updates"


def _show(label: str, text: str) -> None:
    print(f"{label:<18}{masked(text)}")
