"""What cannot be trained in several processes. It is refused before the run begins."""

import pickle

import cloudpickle
import torch
from torch import nn

from erl.errors import InputError
from erl.settings.config import Config

_ALONE = "leave --data-parallel out"


def require_devices(config: Config) -> None:
    count, device = config.data_parallel, config.device
    if device not in ("cpu", "cuda"):
        raise InputError(
            f"With --data-parallel, each process takes a device of its own, so --device must be cpu or cuda, "
            f"not {device}. Choose the GPUs with the variable CUDA_VISIBLE_DEVICES."
        )
    if device == "cuda" and (found := torch.cuda.device_count()) < count:
        raise InputError(
            f"--data-parallel {count} needs {count} GPUs, and torch finds {found}. Lower it, or use "
            "--device cpu."
        )
    backend = "nccl" if device == "cuda" else "gloo"
    if not (torch.distributed.is_available() and torch.distributed.is_backend_available(backend)):
        raise InputError(f"This build of torch has no {backend} backend. Install one that has, or {_ALONE}.")
    if config.batch_size < count:
        raise InputError(
            f"A batch of {config.batch_size} cannot be split among {count} processes. Raise --batch-size, "
            "which counts the samples of all processes together."
        )


def require_splittable(name: str, module: nn.Module) -> None:
    """`name` begins a sentence."""
    try:
        copy = pickle.loads(cloudpickle.dumps(module))
    except Exception as error:  # an object's own pickling may raise anything
        raise InputError(
            f"{name} cannot be copied to another process ({error}). Keep open files, locks and the like out "
            f"of its attributes, or {_ALONE}."
        ) from error
    for layer in copy.train().modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.training:
            raise InputError(
                f"{name} has a {type(layer).__name__}, whose statistics need the whole batch in one process. "
                f"Use LayerNorm or GroupNorm in its place, or {_ALONE}."
            )
