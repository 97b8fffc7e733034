"""Checking a torch device that the user has named."""


def require_device(device: str, remedy: str = "--device cpu") -> None:
    """Raises ValueError unless torch can hold tensors there. For `cpu`, torch is not imported."""
    if device == "cpu":
        return
    import torch

    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"The device {device!r} is not available ({reason}). Use {remedy}.") from error
