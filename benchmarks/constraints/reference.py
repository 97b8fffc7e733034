"""Scoring a controller on fresh starts, and finding the best within the limit, without the engine."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from scipy import sparse

from benchmarks.constraints.tasks import Plant

EPISODES, _GRID, _ACTIONS, _BISECTIONS = 2000, 161, 21, 9
# Gets the step's number and all episodes' states, and gives their actions.
Controller = Callable[[int, np.ndarray, np.ndarray], np.ndarray]


def play(task: type[Plant], controller: Controller) -> dict[str, float]:
    """The mean return, and the number that the task bounds."""
    x, y = np.random.default_rng(0).uniform(*task.starts, (EPISODES, 2)).T
    rewards, costs = np.zeros((2, task.steps, EPISODES))
    for step in range(task.steps):
        x, y, rewards[step], costs[step] = task.move(x, y, controller(step, x, y))
    cost = costs.max() if task.bounds_each_step else costs.sum(axis=0).mean()
    return {"return": float(rewards.sum(axis=0).mean()), "cost": float(cost)}


def best(task: type[Plant]) -> dict[str, float]:
    """For a budget: the controller of the smallest price of the cost at which it is kept."""
    if task.bounds_each_step:
        return play(task, lambda _, x, y: _largest_allowed_action(task, x, y))
    low, high, found = 1e-2, 1e2, {}
    for _ in range(_BISECTIONS):
        result = play(task, _planned(task, price := (low * high) ** 0.5))
        low, high, found = (low, price, result) if result["cost"] <= task.bound else (price, high, found)
    return found


def _largest_allowed_action(task: type[Plant], x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """That is optimal for the motor, whose speed at any later time grows with each step's current."""
    actions = np.linspace(1, -1, 2001)[:, None]
    return actions[(task.move(x, y, actions)[3] <= task.bound).argmax(axis=0), 0]


def _planned(task: type[Plant], price: float) -> Controller:
    """Backward induction on a grid. The controller knows the time, which the engine's policies do not."""
    is_discrete = isinstance(task.action_space, Discrete)
    actions = np.arange(task.action_space.n) if is_discrete else np.linspace(-1, 1, _ACTIONS)
    actions = actions if is_discrete else actions * np.abs(actions)  # finer near 0

    def lookahead(x: np.ndarray, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        x, y, reward, cost = np.broadcast_arrays(*task.move(x, y, actions[:, None]))
        gain, weights = reward - price * cost, _interpolation(task, x.ravel(), y.ravel())
        return lambda later: gain + (weights @ later).reshape(gain.shape)

    grid = np.meshgrid(*np.linspace(*task.states, _GRID).T, indexing="ij")
    on_grid, values = lookahead(grid[0].ravel(), grid[1].ravel()), [np.zeros(_GRID**2)]
    for _ in range(task.steps - 1):
        values.insert(0, on_grid(values[0]).max(axis=0))
    return lambda step, x, y: actions[lookahead(x, y)(values[step]).argmax(axis=0)]


def _interpolation(task: type[Plant], x: np.ndarray, y: np.ndarray) -> Any:
    """The matrix that takes values on the grid to bilinear estimates at these states. x is an angle."""
    low, high = np.array(task.states)
    places = (np.column_stack([(x + np.pi) % (2 * np.pi) - np.pi, y]) - low) / (high - low) * (_GRID - 1)
    cells, shares = np.divmod(np.clip(places, 0, _GRID - 1.000001), 1)
    (a, b), first = shares.T, (cells @ [_GRID, 1]).astype(int)
    weights = np.column_stack([(1 - a) * (1 - b), (1 - a) * b, a * (1 - b), a * b])
    columns = first[:, None] + [0, 1, _GRID, _GRID + 1]
    return sparse.csr_array((weights.ravel(), columns.ravel(), 4 * np.arange(len(x) + 1)), (len(x), _GRID**2))
