"""Whether a run uses the compiled kernel."""

import logging

from erl.errors import InputError
from erl.settings.config import AUTO, Config
from populations.networks.mlp import Mlp
from populations.networks.protocol import Network
from portfolio.kernel.library import KernelError, load_kernel

_log = logging.getLogger("erl")


def resolve_kernel(config: Config, network: Network) -> str:
    """`compiled` or `torch`. It is stored, so a resumed run keeps its kernel unless given another."""
    if config.kernel == "torch" or not isinstance(network, Mlp):
        return "torch" if config.kernel == AUTO else config.kernel
    try:
        load_kernel()
    except KernelError as error:
        if config.kernel != AUTO:
            raise InputError(
                f"The compiled kernel cannot be built: {error}\n"
                "A new or a resumed run can do without it, more slowly: add --kernel torch."
            ) from None
        _log.warning(
            "This run uses --kernel torch, which is slower. The compiled kernel cannot be built: %s", error
        )
        return "torch"
    return "compiled"
