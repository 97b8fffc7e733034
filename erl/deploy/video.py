"""Filming one episode."""

import contextlib
import itertools
import math
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from erl.envs import generators
from erl.envs.task import Task
from erl.envs.wrappers import Env
from erl.errors import InputError, RunError, require_extra
from erl.extras import install_advice
from erl.rollout.child import SECONDS_TO_STOP, ChildProcess
from erl.rollout.controller import controlling, is_controller, own_observation
from erl.rollout.jobs import TEST, Job
from erl.rollout.task_messages import deserialise_tasks, serialise_tasks
from populations.networks.acting import Actor, ActorBatch

# Viewers slow down a GIF that is faster than 50 frames a second, so faster episodes lose frames.
_FASTEST = {".gif": 50, ".mp4": 60}
# Not SDL's dummy video driver, which some environments take as a request to draw nothing.
_WITHOUT_A_DISPLAY = {"SDL_VIDEODRIVER": "offscreen", "SDL_AUDIODRIVER": "dummy", "MUJOCO_GL": "egl"}
_EGL_REMEDY = "Without a display, install EGL, or install OSMesa and set MUJOCO_GL=osmesa."


def require_video_format(path: Path) -> None:
    if path.suffix.lower() not in _FASTEST or path.is_dir():
        raise InputError(f"Cannot write a video as {path}. Name a file that ends with .gif or .mp4.")
    if path.suffix.lower() == ".mp4":
        require_extra("video", "An MP4 video", "imageio_ffmpeg")


def record(actor: Actor, task: Task, seed: int, path: Path) -> None:
    """Write the episode that starts from `seed`, at the environment's own speed."""
    has_display = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    unset = (
        {}
        if has_display
        else {name: value for name, value in _WITHOUT_A_DISPLAY.items() if name not in os.environ}
    )
    # MuJoCo and dm_control choose their OpenGL when they are imported, so only a new process can be told.
    order = _order(actor, task, seed, path) if "MUJOCO_GL" in unset else None
    os.environ.update(unset)
    try:
        if order and "dm_control" in sys.modules:  # its failure would fill the console
            _film_in_child(order, task)
        else:
            _film(actor, task, seed, path)
    except InputError as error:
        if not (order and "GL" in str(error.__cause__)):
            raise
        _film_in_child(order, task)
    finally:
        for name in unset:
            os.environ.pop(name, None)


def _order(actor: Actor, task: Task, seed: int, path: Path) -> bytes | None:
    try:
        return pickle.dumps((serialise_tasks({"": task}), actor, seed, path))
    except InputError:  # the environment cannot leave this process
        return None


def _film_in_child(order: bytes, task: Task) -> None:
    child = ChildProcess(__name__)
    try:
        child.send(order)
        error = child.receive()
    except EOFError:
        error = _cannot_draw(task, RuntimeError(f"its process {child.end(1)}"))
    finally:
        child.end(SECONDS_TO_STOP)
    if error:
        raise error


def serve(orders: Iterator[bytes], reply: Callable[[object], None]) -> None:
    """The child's end of `_film_in_child`."""
    for order in orders:
        try:
            tasks, actor, seed, path = pickle.loads(order)
            _film(actor, deserialise_tasks(tasks)[""], seed, path)
        except (InputError, OSError) as error:
            reply(error)
        except Exception as error:
            reply(RunError(f"Filming failed with {type(error).__name__}: {error}. {_EGL_REMEDY}"))
        else:
            reply(None)


def _film(actor: Actor, task: Task, seed: int, path: Path) -> None:
    suffix = path.suffix.lower()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{path.stem}.partial{suffix}")
    try:
        with generators.preserved(), contextlib.closing(_drawing_env(task, seed)) as env:
            rate = (env.metadata.get("render_fps") or 30) / task.source.wrapper_config.frame_skip
            stride = math.ceil(rate / _FASTEST[suffix])
            steps = itertools.islice(played_steps(actor, task, env, seed), None, None, stride)
            frames = (_picture(task, env) for _ in steps)
            (_write_gif if suffix == ".gif" else _write_mp4)(frames, rate / stride, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _drawing_env(task: Task, seed: int) -> Env:
    if task.play != "together":
        generators.seed_all(seed + 1)
    try:
        # A vector environment draws all its lanes, and only the first is filmed.
        lanes = {"num_envs": 1} if task.lanes and "num_envs" in task.source.kwargs else {}
        return task.source.make(render_mode="rgb_array", **lanes)
    except InputError:
        raise
    except Exception as error:
        raise _cannot_draw(task, error) from error


def played_steps(actor: Actor, task: Task, env: Env, seed: int) -> Iterator[None]:
    """Pauses after the reset and after each step."""
    if task.play != "together":
        generators.seed_all(seed, env)
    observation = env.reset(seed=seed)[0]
    yield
    if task.agents:
        from erl.rollout.vector.team import TeamPlayer

        yield from TeamPlayer(task).steps(Job("the policy", actor, seed, task.step_cap, stream=TEST), env)
        return
    with _acting(actor, task, seed) as act:
        for _ in range(task.step_cap):
            actions = act(observation, task.observations.encode(observation, batched=False))
            observation, _, terminated, truncated, _ = env.step(task.actions.each(actions)[0])
            yield
            if terminated or truncated:
                return


@contextlib.contextmanager
def _acting(actor: Actor, task: Task, seed: int) -> Iterator[Callable[[Any, np.ndarray], np.ndarray]]:
    """What chooses the action, from the observation and its encoded form."""
    if is_controller(actor.network):
        with controlling(task, seed) as new_episode:
            controller = new_episode()
            yield lambda observation, encoded: controller.act(own_observation(task, observation), encoded[0])
    else:
        actors = ActorBatch([actor], [0])
        yield lambda observation, encoded: actors.act(encoded)[0]


def _picture(task: Task, env: Env) -> np.ndarray:
    try:
        picture = np.array(env.render())
        if picture.ndim != 3 or picture.shape[2] not in (3, 4):
            raise ValueError(f"render() returned the shape {picture.shape}")
    except Exception as error:
        raise _cannot_draw(task, error) from error
    if picture.dtype.kind in "bf" and picture.max() <= 1:
        picture = np.rint(255 * picture)
    return np.ascontiguousarray(picture[..., :3], np.uint8)


def _cannot_draw(task: Task, error: Exception) -> InputError:
    remedy = 'It must accept render_mode="rgb_array", and render() must return [height, width, 3] bytes.'
    if "pygame" in str(error):
        remedy = install_advice("video")
    elif task.source.uses_mujoco or "GL" in str(error):
        remedy = _EGL_REMEDY
    return InputError(f"{task.source.name} cannot be drawn ({type(error).__name__}: {error}). {remedy}")


def _write_gif(frames: Iterator[np.ndarray], rate: float, path: Path) -> None:
    from PIL import Image

    images = (Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE) for frame in frames)
    next(images).save(path, save_all=True, append_images=images, duration=round(100 / rate) * 10, loop=0)


def _write_mp4(frames: Iterator[np.ndarray], rate: float, path: Path) -> None:
    import imageio_ffmpeg

    # H.264 needs even sides.
    even = (np.pad(frame, [(0, side % 2) for side in frame.shape[:2]] + [(0, 0)], "edge") for frame in frames)
    first = next(even)
    writer = imageio_ffmpeg.write_frames(str(path), first.shape[1::-1], fps=rate, macro_block_size=1)
    with contextlib.closing(writer):
        writer.send(None)
        for frame in itertools.chain([first], even):
            writer.send(frame)
