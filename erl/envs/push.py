"""A pushing puzzle, in which one careless push can lose the episode."""

import zlib
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from erl.errors import InputError

_SIDE, _WALLS, _PULLS, _HELD_OUT_ONE_IN = 5, 3, 25, 5
# The room lies in a wider plane, so that the view from any cell fits.
_MARGIN = _SIDE - 1
_WIDTH, _VIEW = _SIDE + 2 * _MARGIN, 2 * _MARGIN + 1
_ROOM = [
    row * _WIDTH + column
    for row in range(_MARGIN, _MARGIN + _SIDE)
    for column in range(_MARGIN, _MARGIN + _SIDE)
]
_MOVES = (-_WIDTH, -1, 1, _WIDTH)
_AROUND = ((np.arange(_VIEW) - _MARGIN)[:, None] * _WIDTH + np.arange(_VIEW) - _MARGIN).ravel()
_FLOOR, _GOAL, _BOX = 1, 2, 4
_PLANES = np.array([[_FLOOR], [_GOAL], [_BOX]], np.uint8)


class Push(gymnasium.Env[dict[str, np.ndarray], int]):
    """Push each of the `boxes` onto a goal, in a new room each time. Solving it earns 1 in all.

    A box on a goal earns a share of that, until it is pushed off. The view is centred on the player. A fifth
    of the starts are held out, and come only with `unseen`.
    """

    metadata = {"render_modes": [], "reusable": True, "track_info": ["is_success"]}  # noqa: RUF012

    def __init__(self, boxes: int = 2, unseen: bool = False) -> None:
        if type(boxes) is not int or not 1 <= boxes <= 3:
            raise InputError(f"boxes must be 1, 2 or 3, not {boxes!r}.")
        self._boxes, self._unseen = boxes, bool(unseen)
        self.action_space = spaces.Discrete(len(_MOVES))  # type: ignore[assignment]
        self.observation_space = spaces.Dict(  # type: ignore[assignment]
            action_mask=spaces.MultiBinary(len(_MOVES)), view=spaces.MultiBinary(3 * _VIEW**2)
        )

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        super().reset(seed=seed)
        while True:
            self._scramble()
            is_unseen = zlib.crc32(self._cells, self._player) % _HELD_OUT_ONE_IN == 0
            if not self._placed() and is_unseen == self._unseen and any(map(self._allows, _MOVES)):
                return self._observation(), {}

    def _scramble(self) -> None:
        """Backwards from a solved room, so that there is a solution."""
        cells, places = bytearray(_WIDTH**2), self.np_random.permutation(_ROOM).tolist()[_WALLS:]
        for number, place in enumerate(places):
            cells[place] = _FLOOR | (_GOAL | _BOX) * (number < self._boxes)
        player = places[-1]
        for move in (
            _MOVES[each] for each in self.np_random.integers(len(_MOVES), size=_PULLS * self._boxes)
        ):
            if cells[player + move] & (_FLOOR | _BOX) == _FLOOR:
                if cells[player - move] & _BOX:
                    cells[player - move], cells[player] = cells[player - move] ^ _BOX, cells[player] | _BOX
                player += move
        self._cells, self._player = bytes(cells), player

    def step(self, action: int) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        before, move = self._placed(), _MOVES[action]
        if self._allows(move):
            self._player += move
            if (cells := bytearray(self._cells))[self._player] & _BOX:
                cells[self._player] ^= _BOX
                cells[self._player + move] |= _BOX
                self._cells = bytes(cells)
        is_solved = self._placed() == self._boxes
        reward = (self._placed() - before) / self._boxes
        return self._observation(), reward, is_solved, False, {"is_success": is_solved}

    def _placed(self) -> int:
        return self._cells.count(_FLOOR | _GOAL | _BOX)

    def _allows(self, move: int) -> bool:
        near, far = self._cells[self._player + move], self._cells[self._player + 2 * move]
        return bool(far & (_FLOOR | _BOX) == _FLOOR if near & _BOX else near & _FLOOR)

    def _observation(self) -> dict[str, np.ndarray]:
        view = np.frombuffer(self._cells, np.uint8)[self._player + _AROUND] & _PLANES > 0
        return {
            "action_mask": np.array([*map(self._allows, _MOVES)], np.int8),
            "view": view.view(np.int8).ravel(),
        }
