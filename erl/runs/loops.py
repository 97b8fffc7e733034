"""The table of loops. A run imports only its own."""

import importlib

from erl.loop import Loop
from erl.probes.settings import ProbeFunction, probe_and_log
from erl.runs.mirrors import require_mirrors
from erl.settings.config import Config
from erl.settings.subjects import subject_of

# Each makes a `Loop` from a config and an `ProbeFunction`, which is for environments.
LOOPS = {
    "hybrid": "erl.hybrid.loop:hybrid_loop",
    "function": "erl.functions.build:function_loop",
    "gan": "erl.data.gan.build:gan_loop",
    "supervised": "erl.data.supervised.build:supervised_loop",
}


def make_loop(config: Config, probe: ProbeFunction = probe_and_log) -> Loop:
    """Whatever can be wrong with a config is found here, before any file is written."""
    require_mirrors(config)
    module, _, name = LOOPS[subject_of(config.objective)].partition(":")
    loop: Loop = getattr(importlib.import_module(module), name)(config, probe)
    return loop
