"""What the engine needs in order to make a torch module. This file does not import torch."""

from typing import Any, Protocol


class ModuleConstructor(Protocol):
    """Makes a torch module. It is hashable, and can be sent to another process."""

    @property
    def takes_actions(self) -> bool:
        """Whether it is a critic that is made with an `action_size` and called with the actions."""

    def __call__(self, space: Any, outputs: int, **arguments: Any) -> Any: ...

    def describe(self) -> dict[str, Any]: ...
