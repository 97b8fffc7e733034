"""One process's connection to the others: gloo on the CPU, NCCL on GPUs. Both use only the loopback address.

It does not use torch's default process group, which may belong to the user's program.
"""

import io
import os
import pickle
import threading
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import cloudpickle
import torch
from torch import Tensor, distributed

from portfolio.processes import ProcessLost

_TO_CONNECT, _TO_ANSWER = timedelta(minutes=1), timedelta(minutes=10)
_NCCL_ON_LOOPBACK = {"NCCL_SOCKET_IFNAME": "=lo", "NCCL_NET": "Socket", "NCCL_RAS_ENABLE": "0"}
_SHARED = "shared"


class Connection:
    """The processes meet through the file `meeting`. On GPUs, each must have set its current device."""

    def __init__(self, meeting: str, rank: int, count: int, device: str) -> None:
        self.rank, self.count, self.device = rank, count, device
        self.generators = [torch.default_generator]
        self._first_abort = threading.Lock()
        store = distributed.FileStore(meeting, count)
        store.set_timeout(_TO_CONNECT)
        if device == "cuda":
            torch.cuda.init()
            self.generators.append(torch.cuda.default_generators[torch.cuda.current_device()])
            os.environ.update(_NCCL_ON_LOOPBACK)
            options = distributed.ProcessGroupNCCL.Options()
            options._timeout = _TO_ANSWER
            self._backend = distributed.ProcessGroupNCCL(store, rank, count, options)
        else:
            # By default gloo would look up this machine's name, and listen on that address.
            options = distributed.ProcessGroupGloo._Options()
            options._devices = [distributed.ProcessGroupGloo.create_device(hostname="127.0.0.1")]
            options._timeout = _TO_CONNECT
            self._backend = distributed.ProcessGroupGloo(store, rank, count, options)
            self._backend._set_default_timeout(_TO_ANSWER)
        self.add_up(torch.zeros(1, device=device))  # NCCL connects only now

    def add_up(self, values: Tensor) -> None:
        self._wait_for(self._backend.allreduce, values)

    def _broadcast(self, values: Tensor) -> None:
        """From the first process. As bytes, since a backend may lack the type."""
        self._wait_for(self._backend.broadcast, values.detach().reshape(-1).view(torch.uint8))

    def _wait_for(self, collective: Callable[[list[Tensor]], Any], values: Tensor) -> None:
        try:
            if values.numel():
                collective([values]).wait()
        except RuntimeError as error:
            raise ProcessLost(f"The processes lost their connection: {str(error).splitlines()[0]}") from error

    def send(self, value: Any, shared: Any, deliver: Callable[[bytes], None]) -> None:
        """The first process `deliver`s a pickle to the others. Its tensors go from device to device.

        In place of the object `shared`, each of them reads its own copy.
        """
        tensors: dict[int, tuple[int, Tensor]] = {}

        def reference(each: Any) -> Any:
            if each is shared and shared is not None:
                return _SHARED
            if type(each) is not Tensor or each.device.type != self.device or each.is_sparse:
                return None
            number, _ = tensors.setdefault(id(each), (len(tensors), each))
            return number, tuple(each.shape), each.dtype, each.requires_grad

        class Pickler(cloudpickle.Pickler):
            persistent_id = staticmethod(reference)

        Pickler(message := io.BytesIO()).dump(value)
        deliver(message.getvalue())
        for _, tensor in tensors.values():
            self._broadcast(tensor.contiguous())

    def receive(self, message: bytes, shared: Any) -> Any:
        tensors: list[Tensor] = []

        def referenced(reference: Any) -> Any:
            if reference == _SHARED:
                return shared
            number, shape, dtype, requires_grad = reference
            if number == len(tensors):
                tensors.append(
                    torch.empty(shape, dtype=dtype, device=self.device, requires_grad=requires_grad)
                )
                self._broadcast(tensors[-1])
            return tensors[number]

        class Unpickler(pickle.Unpickler):
            persistent_load = staticmethod(referenced)

        return Unpickler(io.BytesIO(message)).load()

    def finish(self) -> None:
        """On a GPU a call only queues its work, and a failure shows when that is waited for."""
        if self.device == "cuda":
            torch.cuda.synchronize()

    def abort(self) -> None:
        """NCCL would go on waiting for a dead process, while gloo notices the closed socket."""
        if self.device == "cuda" and self._first_abort.acquire(blocking=False):
            self._backend.abort()
