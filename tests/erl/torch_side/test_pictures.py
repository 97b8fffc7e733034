"""Images get convolutions unasked, whatever their layout, and stay bytes on their way to replay."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import erl
from erl.hybrid.build.engine import assemble
from erl.rollout.local import LocalRunner
from portfolio.modules.built_in import Convolutions, side_axes
from tests.envs import Sampled
from tests.runs import UNPROBED, tiny


def pixels(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def engine_on(space, **changes):
    return assemble(tiny(None, env=lambda: Sampled(space), **UNPROBED | changes))


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((84, 84), (0, 1)),
        ((4, 84, 84), (1, 2)),
        ((210, 160, 3), (0, 1)),
        ((4, 48, 64, 3), (1, 2)),
        ((4, 3, 48, 64), (2, 3)),
        ((10, 10, 10), (0, 1)),
        ((20, 7, 7), (1, 2)),
        ((7, 7, 20), (0, 1)),
        ((5, 133, 1), (0, 1)),
    ],
)
def test_the_sides_are_found_and_every_pixel_is_seen(shape, axes):
    assert side_axes(shape) == axes
    layers, picture = Convolutions(shape, 2), torch.ones(1, *shape, requires_grad=True)
    for parameter in layers.parameters():
        parameter.detach().fill_(0.1)
    features = layers(picture)
    features.sum().backward()
    assert features.shape == (1, layers.features) and layers.features <= 4 * 11 * 11 and picture.grad.all()


@pytest.mark.parametrize(
    ("space", "stack", "step_bytes"),
    [
        (pixels(84, 84), 4, 84 * 84),
        (pixels(3, 16, 20), 1, 960),
        (spaces.Box(0, 1, (40, 40, 3)), 2, 4 * 4800),
        (
            spaces.Dict(eye=pixels(12, 12, 3), arm=spaces.Box(-9, 9, (2,)), mode=spaces.Discrete(3)),
            3,
            432 + 8 + 3,
        ),
    ],
)
def test_replay_gives_back_what_was_played_from_one_frame_a_step(space, stack, step_bytes):
    engine = engine_on(space, frame_stack=stack, warmup_frames=10, split="fixed")  # it stores in order
    assert engine.config.network.startswith("cnn") and engine.portfolio.replay.step_bytes == step_bytes + 25
    runner = LocalRunner(engine.tasks)
    episodes = [each.steps.observations for each in engine.generation(runner).episodes]
    replay = engine.portfolio.replay
    for after in (0, 1):
        stored = np.hstack(replay.observations(np.arange(len(replay)), bool(after)))
        np.testing.assert_array_equal(stored, np.vstack([each[after:][:5] for each in episodes]))
    for _ in range(3):
        engine.generation(runner)
    assert engine.portfolio.updates.all()


def test_a_picture_is_divided_by_its_peak_and_the_rest_is_standardised():
    board = spaces.Box(0, 255, (6, 6, 2), np.uint8)
    engine = engine_on(spaces.Dict(a=spaces.Box(0, 9, (1,)), b=board, c=pixels(12, 12, 1)), network="cnn")
    engine.normaliser.update(np.float32([[2] + [9] * 72 + [100] * 144, [6] + [0] * 216]))
    scaling = engine.normaliser.scaling
    assert scaling.shift.tolist() == [4] + [0] * 216
    np.testing.assert_allclose(scaling.scale, [1 / 2] + [1 / 15] * 72 + [1 / 255] * 144)


def test_small_boards_need_no_torch_and_an_image_can_be_taken_for_a_vector():
    assert engine_on(pixels(7, 7, 3)).config.network == "plain"
    engine = engine_on(pixels(12, 12, 3), network="plain")
    assert engine.config.kernel == "compiled" and engine.tasks["train"].observations.continuous().all()


def test_a_picture_that_is_no_bytes_though_its_space_says_so_is_refused(tmp_path):
    class Scaled(Sampled):
        def step(self, action):
            observation, *rest = super().step(action)
            return observation / 255, *rest

    with pytest.raises(erl.RunError, match="says whole numbers from 0 to 255"):
        erl.train(tiny(tmp_path, env=lambda: Scaled(pixels(12, 12, 3)), **UNPROBED))


def test_a_picture_past_the_limit_is_refused():
    with pytest.raises(erl.InputError, match="1 to 2,000,000"):
        engine_on(pixels(1080, 1920, 3))


def test_the_documented_atari_command_trains_on_the_screen(tmp_path):
    pytest.importorskip("cv2")
    atari = {"env": "ALE/Pong-v5", "env_kwargs": {"frameskip": 1}, "wrapper": "AtariPreprocessing"}
    small = {"population": 0, "rollouts": 1, "frames": 60, "test_episodes": 1, "validation_episodes": 1}
    run = erl.train(tiny(tmp_path, frame_stack=4, reuse_envs=True, **atari | small | UNPROBED))
    assert run.log().updates.iloc[-1] > 0 and run.policy.act(np.zeros((4, 84, 84), np.uint8)) in range(6)
