"""A further process of data-parallel training. It repeats the first process's calls, and keeps no results."""

import pickle
import random
import signal
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from erl.data_parallel.connection import Connection
from erl.plugins.user_code import import_source
from portfolio.modules.isolation import deterministic
from portfolio.modules.splitting import split_among
from portfolio.processes import ProcessLost


def global_state(connection: Connection) -> tuple[Any, ...]:
    """What a call depends on besides its arguments: the global generators, and whether a GPU uses TF32."""
    states = [each.get_state().numpy() for each in connection.generators]
    precision = torch.backends.cuda.matmul.fp32_precision
    return states, random.getstate(), np.random.get_state(), precision  # noqa: NPY002


def _set_global_state(connection: Connection, state: tuple[Any, ...]) -> None:
    of_torch, of_python, of_numpy, precision = state
    for generator, each in zip(connection.generators, of_torch, strict=True):
        generator.set_state(torch.tensor(each))
    random.setstate(of_python)
    np.random.set_state(of_numpy)  # noqa: NPY002
    torch.backends.cuda.matmul.fp32_precision = precision


def serve(requests: Iterator[bytes], reply: Callable[[object], None]) -> None:
    """It replies None when it is ready to connect, and after that only with the traceback of a failure."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the first process decides when to stop
    try:
        for request in requests:
            sources, gpu, *arguments = pickle.loads(request)
            for source in sources:
                import_source(*source)
            if gpu is not None:
                torch.cuda.set_device(gpu)
            reply(None)
            _follow(Connection(*arguments), requests)
    except ProcessLost:
        # Another process has failed. This one waits to be ended, so that it is not taken for the cause.
        for _ in requests:
            pass
    except (Exception, SystemExit):
        reply(traceback.format_exc().rstrip())


def _follow(connection: Connection, requests: Iterator[bytes]) -> None:
    shared = None
    for request in requests:
        function, arguments, state = connection.receive(request, shared)
        if function is None:
            shared = arguments
            continue
        _set_global_state(connection, state)
        with deterministic(connection.device), split_among(connection):
            function(*arguments)
