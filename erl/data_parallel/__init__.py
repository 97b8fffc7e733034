"""Data-parallel training on one machine, with torch.distributed. This file does not import torch."""

from erl.settings.config import Config
from portfolio.processes import Processes


def processes_for(config: Config) -> Processes:
    """The other processes start only when it is `opened`."""
    if config.data_parallel == 1:
        return Processes()
    from erl.data_parallel.group import ProcessGroup
    from erl.data_parallel.refusals import require_devices

    require_devices(config)
    return ProcessGroup(config.data_parallel, config.device)
