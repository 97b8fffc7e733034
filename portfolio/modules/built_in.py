"""The built-in networks. They follow the same protocol as a user's module."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from portfolio.faults import ModuleFault

# The first layer has a stride of 4 along a side of at least _LARGE_SIDE. Later layers halve the sides until
# none exceeds _LAST_SIDE.
_LARGE_SIDE, _LAST_SIDE = 36, 11


def _leaves(node: Any) -> Iterator[Any]:
    """The parts of a space, or of its tensors."""
    if isinstance(node, spaces.Dict | dict | spaces.Tuple | tuple):
        for part in node.values() if isinstance(node, spaces.Dict | dict) else node:
            yield from _leaves(part)
    else:
        yield node


def side_axes(shape: tuple[int, ...]) -> tuple[int, int]:
    """Height and width are the longest pair of neighbours among the last three axes."""

    def plausibility(first: int) -> tuple[int, bool]:
        return min(shape[first : first + 2]), shape[first] == shape[first + 1]

    first = max(range(max(len(shape) - 3, 0), len(shape) - 1), key=plausibility)
    return first, first + 1


class ChannelsFirst:
    """Every axis but height and width, such as colours and stacked frames, counts as channels."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        axes = side_axes(shape)
        self._order = (0, *(1 + axis for axis in sorted(range(len(shape)), key=lambda axis: axis in axes)))
        self.sides, self.has_channels_last = [shape[axis] for axis in axes], axes == (0, 1) and len(shape) > 2
        self.depth = math.prod(shape) // math.prod(self.sides)

    def __call__(self, pictures: Tensor) -> Tensor:
        pictures = pictures.permute(self._order)
        return pictures.flatten(1, -3) if pictures.ndim > 3 else pictures[:, None]


class Convolutions(nn.Module):
    def __init__(self, shape: tuple[int, ...], channels: int) -> None:
        super().__init__()
        self._channels_first = ChannelsFirst(shape)
        sides, depth, layers = self._channels_first.sides, self._channels_first.depth, list[nn.Module]()
        while not layers or max(sides) > _LAST_SIDE:
            kernel, stride, padding = zip(
                *(_convolution_shape(side, not layers) for side in sides), strict=True
            )
            layers += [nn.Conv2d(depth, depth := channels * (2 if layers else 1), kernel, stride, padding)]
            layers += [nn.ReLU(inplace=True)]
            sides = [
                (n + 2 * p - k) // s + 1 for n, k, s, p in zip(sides, kernel, stride, padding, strict=True)
            ]
        self.layers, self.features = nn.Sequential(*layers), depth * math.prod(sides)

    def forward(self, pictures: Tensor) -> Tensor:
        maps = self.layers(self._channels_first(pictures))
        # The maps lie in memory as the picture does, and flattening them in that order copies nothing.
        return (maps.permute(0, 2, 3, 1) if self._channels_first.has_channels_last else maps).flatten(1)


def _convolution_shape(side: int, is_first: bool) -> tuple[int, int, int]:
    """A layer's kernel, stride and padding along a side."""
    if is_first and side >= _LARGE_SIDE:
        return 8, 4, 2 * bool(side % 4)  # without padding, the last pixels would be missed
    return (4, 2, side % 2) if side > _LAST_SIDE else (min(3, side), 1, 0)


class Encoder(nn.Module):
    """Pictures go through convolutions, and the features of all parts are concatenated.

    With `any_grid`, if a space has no pictures, its arrays of two or more axes are treated as pictures.
    """

    def __init__(self, space: spaces.Space[Any], channels: int, any_grid: bool = False) -> None:
        super().__init__()
        if type(channels) is not int or not 1 <= channels <= 1024:
            raise ModuleFault(f"cannot have {channels!r} channels. Give a whole number from 1 to 1024")
        parts = list(_leaves(space))
        grids = [isinstance(each, spaces.Box | spaces.MultiBinary) and len(each.shape) > 1 for each in parts]
        pictures = [isinstance(each, spaces.Box) and each.is_bounded() for each in parts]
        chosen = grids if any_grid and not any(pictures) else pictures
        if any_grid and not any(chosen):
            raise ModuleFault("needs a picture, or any array with two axes or more. Leave --network out")
        self.parts = nn.ModuleList(
            Convolutions(part.shape, channels) if is_picture else nn.Identity()
            for part, is_picture in zip(parts, chosen, strict=True)
        )
        widths = zip(self.parts, map(spaces.flatdim, parts), strict=True)
        self.features = sum(getattr(layer, "features", width) for layer, width in widths)

    def forward(self, observations: Any, batch_axes: int = 1) -> Tensor:
        """`[rows, features]`, with the leading `batch_axes` merged."""
        pairs = zip(self.parts, _leaves(observations), strict=True)
        parts = [layer(part.flatten(0, batch_axes - 1)) for layer, part in pairs]
        parts = [part.flatten(1) if part.ndim > 1 else part[:, None] for part in parts]
        return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]


def _dense(*widths: int) -> list[nn.Module]:
    return [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]


class Dense(nn.Module):
    def __init__(self, space: spaces.Space[Any], outputs: int, hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Flatten(), *_dense(spaces.flatdim(space), *hidden, outputs)[:-1])

    def forward(self, observations: Tensor) -> Tensor:
        return self.layers(observations)


class Cnn(nn.Module):
    def __init__(
        self, space: spaces.Space[Any], outputs: int, hidden: tuple[int, ...], *, channels: int = 16
    ) -> None:
        super().__init__()
        self.encoder = Encoder(space, channels, any_grid=True)
        self.layers = nn.Sequential(*_dense(self.encoder.features, *hidden, outputs)[:-1])

    def forward(self, observations: Any) -> Tensor:
        return self.layers(self.encoder(observations))


def _median(first: Tensor, second: Tensor, third: Tensor) -> Tensor:
    return first.minimum(second).maximum(first.maximum(second).minimum(third))


def median_of_three(maps: Tensor) -> Tensor:
    """Down the columns, then along the rows. It removes isolated pixels and keeps edges."""
    maps = nn.functional.pad(maps, (1, 1, 1, 1), mode="replicate")
    maps = _median(maps[:, :, :-2], maps[:, :, 1:-1], maps[:, :, 2:])
    return _median(maps[..., :-2], maps[..., 1:-1], maps[..., 2:])


class Fcn(nn.Module):
    """Fully convolutional, with `hidden` channels. Dilated middle layers widen its receptive field."""

    def __init__(
        self,
        space: spaces.Box,
        outputs: int,
        hidden: tuple[int, ...],
        *,
        kernel: int = 3,
        median: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(space, spaces.Box) or len(space.shape) < 2:
            raise ModuleFault("gives a map for a picture, and this is none. Use another")
        if type(kernel) is not int or kernel not in (1, 3, 5, 7):
            raise ModuleFault(f"cannot have a kernel of {kernel!r}. Give 1, 3, 5 or 7")
        if type(median) is not bool:
            raise ModuleFault(f"cannot have median={median!r}. Give true or false")
        self._channels_first, self._median = ChannelsFirst(space.shape), median
        dilations = [min(2**place, 2 ** (len(hidden) - 1 - place), 8) for place in range(len(hidden))]
        self.layers = nn.ModuleList(
            nn.Conv2d(*pair, kernel, padding=kernel // 2 * dilation, dilation=dilation if kernel > 1 else 1)
            for pair, dilation in zip(pairwise((self._channels_first.depth, *hidden)), dilations, strict=True)
        )
        self.last = nn.Conv2d(hidden[-1], outputs, 1)
        for layer in self.layers:
            nn.init.kaiming_normal_(layer.weight)
        self.last.weight.detach().mul_(0.1)
        if kernel > 1:
            # Half of the first layer starts as filters with a mean of 0, which respond to contrast alone.
            edge_filters = self.layers[0].weight.detach()[::2]
            edge_filters.sub_(edge_filters.mean((2, 3), keepdim=True)).mul_(3)

    def forward(self, pictures: Tensor) -> Tensor:
        maps = 4 * self._channels_first(pictures) - 2
        maps = (median_of_three(maps) if self._median else maps).contiguous(memory_format=torch.channels_last)
        for place, layer in enumerate(self.layers):
            update = layer(maps).relu()
            maps = maps + update if place and layer.in_channels == layer.out_channels else update
        return self.last(maps)


class Gru(nn.Module):
    """The last of `hidden` is the width of the memory, and of the layer after it."""

    cell_type: Any = nn.GRU
    state_parts = 1

    def __init__(
        self, space: spaces.Space[Any], outputs: int, hidden: tuple[int, ...], *, channels: int = 16
    ) -> None:
        super().__init__()
        self.encoder = Encoder(space, channels)
        widths, size = (self.encoder.features, *hidden[:-1]), hidden[-1]
        self.before = nn.Sequential(*_dense(*widths))
        self.cell = self.cell_type(widths[-1], size, batch_first=True)
        self.after = nn.Sequential(*_dense(widths[-1] + size, size, outputs)[:-1])
        self.state_size = self.state_parts * size

    def forward(self, observations: Any, state: Tensor) -> tuple[Tensor, Tensor]:
        features = self.before(self.encoder(observations, batch_axes=2))
        features = features.reshape(state.shape[0], -1, features.shape[1])
        memory, state = self.recurrent_pass(features, state[None])
        return self.after(torch.cat([features, memory], dim=2)), state[0]

    def recurrent_pass(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        memory, state = self.cell(features, state.contiguous())
        return memory, state


class Lstm(Gru):
    cell_type, state_parts = nn.LSTM, 2

    def recurrent_pass(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        size = self.cell.hidden_size
        memory, parts = self.cell(features, (state[..., :size].contiguous(), state[..., size:].contiguous()))
        return memory, torch.cat(parts, dim=2)
