"""The Ray actor of a slot. It unpacks a service object in a scratch folder, and forwards calls to it."""

import platform
import shutil
import sys
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from erl.errors import InputError, RunError
from erl.rollout.cluster.code_bundle import CodeBundle
from erl.version import installed_versions


@dataclass(frozen=True)
class PermanentFailure:
    """A failure that another attempt would repeat. It is returned, because Ray rewrites raised errors."""

    message: str


class SlotActor:
    def __init__(self) -> None:
        self._service: Any = None
        self._scratch = Path(tempfile.mkdtemp(prefix="erl-slot-")).resolve()

    def identify(self) -> tuple[str, dict[str, str]]:
        return platform.node(), installed_versions()

    def open(self, bundle: CodeBundle) -> PermanentFailure | None:
        """The bundle holds a function that takes a scratch folder and returns the service."""
        try:
            self._service = bundle.unpack(self._scratch / "files")(self._scratch / "work")
        except Exception as error:
            cause = error.__cause__ if isinstance(error, InputError) and error.__cause__ else error
            missing = cause.name if isinstance(cause, ModuleNotFoundError) else None
            if missing:
                return PermanentFailure(f"it lacks the package {missing}. Install that on every node.")
            return PermanentFailure(
                f"{type(cause).__name__}: {str(cause).rstrip('.')}. Every node needs the same packages, and "
                "any file that is named by an absolute path or by a computed name."
            )
        threadpool_limits(1)
        return None

    def call(self, method: str, *arguments: Any) -> tuple[Any, bool]:
        """The service's reply, and whether its work so far has used torch."""
        return self._reply(method, *arguments), "torch" in sys.modules

    def _reply(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self._service, method)(*arguments)
        except RunError as error:
            return PermanentFailure(str(error))
        except Exception:
            return PermanentFailure(
                f"A Ray slot on {platform.node()} failed:\n{traceback.format_exc().rstrip()}"
            )

    def close(self) -> None:
        try:
            if self._service is not None:
                self._service.close()
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)
