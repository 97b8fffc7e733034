"""The array library behind the learners: NumPy on the CPU, torch on a device.

Learners are written once against these functions. At their sizes NumPy has a third of torch's
cost per call and faster products, and it spares a run the import of torch.
"""

from typing import Any

import numpy as np

Array = Any


class Backend:
    """NumPy. Reductions keep the axis that they reduce."""

    name = "cpu"

    def __init__(self, library: Any = np) -> None:
        self.matmul, self.multiply, self.divide = library.matmul, library.multiply, library.divide
        self.tanh, self.exp, self.log, self.sqrt = library.tanh, library.exp, library.log, library.sqrt
        self.minimum, self.maximum, self.where = library.minimum, library.maximum, library.where
        self.greater, self.subtract, self.floor = library.greater, library.subtract, library.floor

    def array(self, values: np.ndarray) -> Array:
        return values

    def numpy(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def zeros(self, *shape: int) -> Array:
        return np.zeros(shape, np.float32)

    def take(self, array: Array, rows: Array) -> Array:
        return array.take(rows, axis=0)

    def clip(self, array: Array, low: float, high: float, out: Array = None) -> Array:
        return array.clip(low, high, out=out)

    def sum(self, array: Array, axis: int) -> Array:
        return np.add.reduce(array, axis, keepdims=True)

    def min(self, array: Array, axis: int) -> Array:
        return np.minimum.reduce(array, axis, keepdims=True)

    def max(self, array: Array, axis: int) -> Array:
        return np.maximum.reduce(array, axis, keepdims=True)

    def floats(self, array: Array) -> Array:
        return array.astype(np.float32)

    def bin_pairs(self, bins: Array, here: Array, above: Array) -> Array:
        """For `[..., N, B]` arrays: each column's sums of `here` in `bins` and of `above` in `bins + 1`."""
        count, batch = bins.shape[-2:]
        starts = np.arange(0, bins.size, count * batch)[:, None, None] + np.arange(batch)
        # fmax turns a diverged learner's NaN into a bin of its own columns.
        places = (np.fmax(bins, 0).reshape(-1, count, batch).astype(np.intp) * batch + starts).ravel()
        sums = np.bincount(places, here.ravel(), bins.size)
        sums[batch:] += np.bincount(places, above.ravel(), bins.size)[:-batch]
        return sums.astype(np.float32).reshape(bins.shape)


class TorchBackend(Backend):
    """torch on the named device."""

    def __init__(self, device: str, remedy: str = "--device cpu") -> None:
        try:
            import torch
        except ImportError as error:
            raise ValueError(
                f"The device {device!r} needs torch ({error}). Use --device cpu or, in the project's folder, "
                "run: pip install '.[torch]'"
            ) from error

        super().__init__(torch)
        self.name, self._torch = device, torch
        try:
            self._device = torch.device(device)
            torch.zeros(1, device=self._device).cpu()
        except (RuntimeError, AssertionError, ImportError) as error:
            reason = str(error).splitlines()[0]
            raise ValueError(f"The device {device!r} is not available ({reason}). Use {remedy}.") from error

    def array(self, values: np.ndarray) -> Array:
        # Learners work in float32, and Apple's GPUs have no float64.
        is_double = np.asarray(values).dtype == np.float64
        tensor = self._torch.from_numpy(np.array(values, np.float32 if is_double else None, order="C"))
        if self._device.type != "cuda":
            return tensor.to(self._device)
        # From pinned memory the copy is queued behind the updates instead of waiting for them.
        return tensor.pin_memory().to(self._device, non_blocking=True)

    def numpy(self, array: Array) -> np.ndarray:
        return np.asarray(array.cpu().numpy())

    def zeros(self, *shape: int) -> Array:
        return self._torch.zeros(shape, dtype=self._torch.float32, device=self._device)

    def take(self, array: Array, rows: Array) -> Array:
        return array[rows]

    def clip(self, array: Array, low: float, high: float, out: Array = None) -> Array:
        return self._torch.clamp(array, low, high, out=out)

    def sum(self, array: Array, axis: int) -> Array:
        return array.sum(axis, keepdim=True)

    def min(self, array: Array, axis: int) -> Array:
        return array.amin(axis, keepdim=True)

    def max(self, array: Array, axis: int) -> Array:
        return array.amax(axis, keepdim=True)

    def floats(self, array: Array) -> Array:
        return array.float()

    def bin_pairs(self, bins: Array, here: Array, above: Array) -> Array:
        # A dense sum, because a GPU's scatter adds in a different order each time.
        numbers = self._torch.arange(bins.shape[-2], device=self._device)[:, None, None]
        matches = bins[..., None, :, :] == numbers
        sums, raised = ((matches * each[..., None, :, :]).sum(-2) for each in (here, above))
        sums[..., 1:, :] += raised[..., :-1, :]
        return sums


def backend_for(device: str) -> Backend:
    """`cpu` is NumPy. Any other name goes to torch, so `cpu:0` runs the device path without a GPU."""
    return Backend() if device == "cpu" else TorchBackend(device)
