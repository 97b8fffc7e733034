"""Which kernel acts and takes the updates."""

import sys

from erl.errors import InputError
from erl.policies.kinds import recipe_of
from erl.settings.config import AUTO, Config
from populations.networks.mlp import Mlp
from populations.networks.protocol import Network
from portfolio.kernel.library import KernelError, load_kernel


def resolve_kernel(config: Config, network: Network) -> str:
    """It follows from the settings and the platform, so that a run never depends on what is installed."""
    kernel, is_covered = config.kernel, isinstance(network, Mlp)
    if kernel == AUTO and recipe_of(network):
        return "torch"
    if kernel == AUTO:
        on_cpu = config.device == "cpu" or not config.learners
        kernel = "compiled" if is_covered and on_cpu and sys.platform != "win32" else "numpy"
    if kernel == "compiled" and is_covered:
        try:
            load_kernel()
        except KernelError as error:
            raise InputError(
                f"The compiled kernel cannot be built: {error}\n"
                "A new run can do without it, more slowly: add --kernel numpy."
            ) from None
    return kernel
