"""The table of loops. A run imports only its own."""

import importlib

from erl.assembly.examining import Examiner, examine_and_tell
from erl.loops.protocol import Loop
from erl.settings.config import Config

# Each makes a `Loop` from a config and an `Examiner`, which is for environments.
LOOPS = {"hybrid": "erl.runs.hybrid_loop:hybrid_loop", "function": "erl.assembly.function:function_loop"}


def loop_name(config: Config) -> str:
    return "function" if config.objective else "hybrid"


def make_loop(config: Config, examiner: Examiner = examine_and_tell) -> Loop:
    """Whatever can be wrong with a config is found here, before any file is written."""
    module, _, name = LOOPS[loop_name(config)].partition(":")
    loop: Loop = getattr(importlib.import_module(module), name)(config, examiner)
    return loop
