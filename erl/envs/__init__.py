"""Making environments, turning their spaces into arrays, and the built-in tasks."""

import gymnasium

gymnasium.register("erl/BitFlip-v0", "erl.envs.bit_flip:BitFlipEnv")
gymnasium.register("erl/MemoryPlacement-v0", "erl.envs.placement.env:MemoryPlacementEnv", max_episode_steps=1)
gymnasium.register("erl/Maze-v0", "erl.envs.maze:MazeEnv", max_episode_steps=100, reward_threshold=2.0)
gymnasium.register("erl/Catch-v0", "erl.envs.catch:Catch", max_episode_steps=9, reward_threshold=0.9)
gymnasium.register("erl/Cue-v0", "erl.envs.cue:Cue", max_episode_steps=1000, reward_threshold=0.9)
gymnasium.register("erl/Denoise-v0", "erl.envs.pixels.denoise:Denoise", max_episode_steps=16)
gymnasium.register("erl/Colouring-v0", "erl.envs.pixels.colouring:Colouring", max_episode_steps=16)
gymnasium.register("erl/Push-v0", "erl.envs.push:Push", max_episode_steps=40)

for _name, _function, _steps, _threshold in (
    ("CartPole-v1", "cartpole", 500, 475.0),
    ("Acrobot-v1", "acrobot", 500, -100.0),
    ("Pendulum-v1", "pendulum", 200, None),
    ("MountainCar-v0", "mountain_car", 200, -110.0),
    ("MountainCarContinuous-v0", "mountain_car_continuous", 999, 90.0),
    ("SparseSwingUp-v0", "sparse_swing_up", 300, 150.0),
    ("DeceptiveMaze-v0", "deceptive_maze", 100, 2.0),
):
    gymnasium.register(
        f"erl/{_name}", f"erl.envs.native.built_in:{_function}", _threshold, max_episode_steps=_steps
    )
