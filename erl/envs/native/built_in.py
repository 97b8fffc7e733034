"""The entry points of the built-in tasks in C."""

from erl.envs.native.env import Maker
from erl.envs.native.program import TASKS_FOLDER, Program


def _maker(file: str) -> Maker:
    return Maker(Program.read(TASKS_FOLDER / file), adds_time_limit=False)


cartpole = _maker("cartpole.c")
acrobot = _maker("acrobot.c")
pendulum = _maker("pendulum.c")
mountain_car = _maker("mountain_car.c")
mountain_car_continuous = _maker("mountain_car_continuous.c")
sparse_swing_up = _maker("sparse_swing_up.c")
deceptive_maze = _maker("deceptive_maze.c")
