"""What a learner's searches have cost."""

from typing import Any

# Estimated milliseconds of one simulation, and of copying an environment for it.
_SIMULATION_COST, _COPY_COST = 0.08, 0.1


class SearchCost:
    """`steps` counts the steps in copies of the environment. They are not frames, but cost as much."""

    def __init__(self, planner: Any, frame_cost: float) -> None:
        self._search_cost, self._step_cost = (
            planner.rules.simulations * _SIMULATION_COST,
            frame_cost + _COPY_COST,
        )
        self.cost_per_frame = self._search_cost + planner.copies * planner.rules.simulations * self._step_cost
        self.frames = self.steps = 0

    def add(self, frames: int, steps: int) -> None:
        self.frames, self.steps = self.frames + frames, self.steps + steps

    def spent(self) -> float:
        return float(self.frames * self._search_cost + self.steps * self._step_cost)
