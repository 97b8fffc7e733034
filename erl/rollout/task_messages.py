"""Tasks as bytes, for another process."""

import pickle
from collections.abc import Mapping

import cloudpickle

from erl.envs.task import Task
from erl.errors import InputError
from erl.plugins.user_code import SOURCES, import_source


def serialise_tasks(tasks: Mapping[str, Task]) -> bytes:
    """Includes the user's files as this process read them, because they may have been edited since."""
    code = [
        SOURCES[module]
        for task in tasks.values()
        for module in task.source.modules.values()
        if module in SOURCES
    ]
    try:
        return pickle.dumps((code, cloudpickle.dumps(tasks)))
    except Exception as error:  # an object's own pickling may raise anything
        raise InputError(f"The environment cannot be sent to a worker ({error}). Use --workers 0.") from error


def deserialise_tasks(message: bytes) -> Mapping[str, Task]:
    code, tasks = pickle.loads(message)
    for path, source in code:
        import_source(path, source)
    return pickle.loads(tasks)
