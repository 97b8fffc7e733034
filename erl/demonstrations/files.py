"""Reading a file of episodes, and checking it against a task's spaces."""

import math
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from pydantic import ValidationError

from erl.demonstrations.columns import Block, Columns, FileOptions, role_columns
from erl.demonstrations.episodes import Demonstration
from erl.demonstrations.sheets import ArraySheet, CsvSheet, Sheet, array_sheet, file_arrays, listed
from erl.envs import generators
from erl.envs.play_modes import PERSISTENT_MODES
from erl.envs.task import Task
from erl.errors import InputError
from erl.input_files import ARRAY_SUFFIXES
from erl.memory import require_memory
from erl.plugins.user_code import located
from erl.settings.refusals import explain
from erl.tables import read_table

# A log rounds its numbers, so a value may pass its bounds by this share of their distance.
_TOLERANCE = 0.01
_CHECK_UNITS = "Check the order of the columns, and their units."


def read_episodes(path: Path, options: dict[str, Any], task: Task) -> list[Demonstration]:
    if task.observations.network_kind != "mlp":
        raise InputError("A file cannot hold Graph observations. Give a controller, as in my.py:act.")
    try:
        checked = FileOptions(**options)
    except ValidationError as error:
        raise InputError(explain(error, FileOptions, "option")) from None
    sheet = _sheet(path, checked, task)
    if not sheet.rows:
        raise InputError(f"{path} holds no steps. Give it a row for each.")
    codec, columns = task.observations, Columns(sheet, checked)
    step_bytes = codec.size * np.dtype(codec.recorded_type).itemsize
    require_memory(
        f"{path}, as observations", 2 * sheet.rows * step_bytes, "the file's steps, or --frame-stack"
    )

    frames = _frames(columns, "observation", task)
    _check_bounds(frames, task)
    following = _frames(columns, "next_observation", task) if columns.has("next_observation") else None
    masks = _masks(columns, task, frames)
    actions = _actions(columns, task, masks)
    rewards = columns.block("reward", 1).values[:, 0].astype(float) if columns.has("reward") else None

    spans, episodes = _episodes(columns, task, frames, following), []
    _refuse_skipped_steps(sheet, [rows for rows, _ in spans], task)
    if rewards is not None and not any(map(columns.has, ("terminated", "truncated", "done"))):
        _refuse_unmarked_outcomes(columns, rewards, [rows for rows, _ in spans], task.step_cap)
    for rows, terminated in spans:
        parts = [block.values[rows] for block in frames]
        if following:
            last = [block.values[rows][-1:] for block in following]
            parts = [np.concatenate(pair) for pair in zip(parts, last, strict=True)]
        observations = _encoded(parts, None if masks is None else masks.values[rows], task)
        paid = None if rewards is None else rewards[rows]
        episodes.append(Demonstration(observations, actions[rows], paid, terminated))
    return episodes


def _sheet(path: Path, options: FileOptions, task: Task) -> Sheet:
    if not located(path).is_dir() and path.suffix.lower() not in ARRAY_SUFFIXES:
        return CsvSheet(read_table(path, options.dialect))
    arrays, source = file_arrays(path), str(path)
    if not (actions := role_columns("action", list(arrays), options, source)):
        raise InputError(
            f"{path} has no array called actions. It has: {listed(list(arrays))}. Save the episodes with "
            f"numpy.savez(path, observations=..., actions=...), or name the array: {path},action=NAME."
        )
    sheet = array_sheet(arrays, source, next(iter(actions)), task.actions.head.size // len(actions))
    _split_off_last_observations(sheet, options)
    return sheet


def _split_off_last_observations(sheet: ArraySheet, options: FileOptions) -> None:
    """An episode of T steps is often saved with its T + 1 observations."""
    axis, steps = (1, sheet.episode_steps) if sheet.episode_steps else (0, sheet.rows)
    observations = role_columns("observation", sheet.names, options, sheet.source)
    for index, (name, words) in enumerate(observations.items()):
        if (array := sheet.arrays[name]).shape[axis : axis + 1] == (steps + 1,):
            words = [str(index)] if options.observation else words
            sheet.arrays[name] = array.take(range(steps), axis)
            sheet.arrays["_".join(["next_observations", *words])] = array.take(range(1, steps + 1), axis)


def _own_leaves(task: Task) -> list[dict[str, Any]]:
    """The parts of the observation, without a mask that the engine adds to it."""
    codec = task.observations
    return codec.leaves[:-1] if codec.has_separate_mask else codec.leaves


def _frames(columns: Columns, role: str, task: Task) -> list[Block]:
    """A block for each part of the observation. A file holds single frames, whatever the run stacks."""
    leaves, stack = _own_leaves(task), task.source.wrapper_config.frame_stack
    paths = [leaf["path"][task.observations.has_separate_mask :] for leaf in leaves]
    blocks = columns.parts(role, paths, [math.prod(leaf["shape"]) // stack for leaf in leaves])
    for leaf, block in zip(leaves, blocks, strict=True):
        width = block.values.shape[1]
        if leaf["kind"] == "one_hot":
            _check_whole(block, np.array(leaf["start"][:width]), np.array(leaf["choices"][:width]))
        elif leaf["kind"] == "binary" or leaf.get("picture", {}).get("bytes"):
            _check_whole(block, np.zeros(width), np.full(width, 2 if leaf["kind"] == "binary" else 256))
    return blocks


def _check_whole(block: Block, start: np.ndarray, choices: np.ndarray) -> None:
    values, last = block.values, start + choices - 1
    is_wrong = (values < start) | (values > last) | (values.dtype.kind == "f" and values % 1 != 0)
    block.refuse(is_wrong, f"and must be a whole number from {{:g}} to {{:g}}. {_CHECK_UNITS}", start, last)


def _check_within(block: Block, low: np.ndarray, high: np.ndarray, what: str, remedy: str) -> None:
    distance = high - low
    slack = _TOLERANCE * np.where(distance < 1e30, distance, 1)
    is_wrong = (block.values < low - slack) | (block.values > high + slack)
    block.refuse(is_wrong, f"outside the {what} space, {{:g}} to {{:g}}. {_CHECK_UNITS} {remedy}", low, high)


def _check_bounds(frames: list[Block], task: Task) -> None:
    """This finds columns in another order or unit. Only an instance of the environment has the bounds."""
    if task.play in PERSISTENT_MODES:  # such a simulator may not start a second time
        return
    with generators.preserved(), closing(task.source.make()) as env:
        whole: Any = env.observation_space
    for leaf, block in zip(_own_leaves(task), frames, strict=True):
        space, width = whole, block.values.shape[1]
        for key in leaf["path"]:
            space = space[key]
        if isinstance(space, spaces.Box):
            low, high = (bound.ravel()[:width].astype(float) for bound in (space.low, space.high))
            _check_within(block, low, high, "observation", "If the value is right, widen the space.")


def _masks(columns: Columns, task: Task, frames: list[Block]) -> Block | None:
    """The allowed choices, which are a part of the observation or have columns of their own."""
    head, name = task.actions.head, task.source.wrapper_config.action_mask
    if head.mask_at is None:
        return None
    size, beside = sum(head.choices), task.observations.has_separate_mask
    paths = (".".join(map(str, leaf["path"][beside:])) for leaf in _own_leaves(task))
    if own := [block for path, block in zip(paths, frames, strict=True) if f"{path}.".startswith(f"{name}.")]:
        values = np.hstack([each.values for each in own])
        return Block(columns.sheet, values, [origin for each in own for origin in each.origins])
    masks = columns.block("action_mask", size)
    _check_whole(masks, np.zeros(size), np.full(size, 2))
    return masks


def _actions(columns: Columns, task: Task, masks: Block | None) -> np.ndarray:
    codec = task.actions
    block = columns.block("action", codec.head.size)
    if codec.head.discrete:
        _check_whole(block, codec.start, np.array(codec.head.choices))
    else:
        _check_within(block, codec.low, codec.high, "action", "If the plant clips it, clip the log too.")
    actions = codec.encode(block.values)
    if masks is not None:
        block.refuse(~codec.are_allowed(actions, masks.values), "which that row's mask forbids. Check both.")
    return actions.astype(np.float32)


def _flags(columns: Columns, role: str) -> np.ndarray:
    if not columns.has(role):
        return np.zeros(columns.sheet.rows, bool)
    block = columns.block(role, 1)
    block.refuse((block.values != 0) & (block.values != 1), "and must be 0 or 1, or true or false.")
    return np.asarray(block.values[:, 0] != 0)


def _episodes(
    columns: Columns, task: Task, frames: list[Block], following: list[Block] | None
) -> list[tuple[slice, bool]]:
    """Each episode's rows, and whether it ends in a terminal state."""
    sheet = columns.sheet
    terminated, truncated, done = (_flags(columns, role) for role in ("terminated", "truncated", "done"))
    ends = terminated | truncated | done | np.roll(_flags(columns, "episode_start"), -1)
    if isinstance(sheet, ArraySheet) and (steps := sheet.episode_steps):
        ends[steps - 1 :: steps] = True
    for now, then in zip(frames, following or (), strict=False):
        ends[:-1] |= ~np.isclose(then.values[:-1], now.values[1:]).all(axis=1)
    if columns.has("episode"):
        ends |= _ends_of_labels(columns, ends)
    elif not (following or ends.any()) and sheet.rows > task.step_cap + 1 and not task.cap_is_guessed:
        raise InputError(
            f"{sheet.source} has {sheet.rows:,} steps and does not say where episodes end, though one has at "
            f"most {task.step_cap:,}. Add a column called episode, with the number of each row's episode, or "
            f"name it: {sheet.source},episode=NAME."
        )
    ends[-1] = True

    episodes = []
    for start, stop in pairwise([0, *(np.flatnonzero(ends) + 1).tolist()]):
        # A plain `done` is also set at the time limit, which is no terminal state.
        ended_early = done[stop - 1] and not truncated[stop - 1] and stop - start < task.step_cap
        is_terminal = terminated[stop - 1] if columns.has("terminated") else ended_early
        episodes.append((slice(start, stop), bool(is_terminal)))
    return episodes


def _refuse_skipped_steps(sheet: Sheet, spans: list[slice], task: Task) -> None:
    """Rows of single steps would teach the learners that a frame changes far less than it does."""
    skip, longest = task.source.wrapper_config.frame_skip, max(rows.stop - rows.start for rows in spans)
    if skip > 1 and longest > task.step_cap + 1:
        raise InputError(
            f"{sheet.source} has an episode of {longest:,} rows, and with --frame-skip {skip} one has at "
            f"most {task.step_cap:,} frames. Give it a row for every {skip} steps, or leave --frame-skip out."
        )


def _refuse_unmarked_outcomes(columns: Columns, rewards: np.ndarray, spans: list[slice], cap: int) -> None:
    """An unmarked end counts as a time limit. That would lose or misjudge the reward of a goal or a crash."""
    others = np.delete(rewards, [rows.stop - 1 for rows in spans])
    if not len(others):
        return
    lowest, highest = others.min() - np.ptp(others), others.max() + np.ptp(others)
    for rows in spans:
        if rows.stop - rows.start < cap and not lowest <= (last := rewards[rows.stop - 1]) <= highest:
            raise InputError(
                f"In {columns.sheet.source}, an episode ends early with the unusual reward {last:g}, in "
                f"{columns.place('reward', rows.stop - 1)}, and nothing says whether the task was over. Add "
                "a column called terminated, with 1 where it was and 0 elsewhere."
            )


def _ends_of_labels(columns: Columns, known_ends: np.ndarray) -> np.ndarray:
    """A label may come again after its episode has ended, as in files that were joined."""
    labels = columns.labels("episode")
    changes, unfinished = np.append(labels[1:] != labels[:-1], True), set()
    for start, stop in pairwise([0, *(np.flatnonzero(changes) + 1).tolist()]):
        if labels[start] in unfinished:
            raise InputError(
                f"In {columns.sheet.source}, {columns.place('episode', start)} goes back to an earlier "
                "episode. Give each episode a number of its own, and keep its rows together and in order."
            )
        if not known_ends[stop - 1]:
            unfinished.add(labels[start])
    return changes


def _encoded(frames: list[np.ndarray], masks: np.ndarray | None, task: Task) -> np.ndarray:
    """One episode's observations as the run sees them. A stack begins by repeating the first frame."""
    codec, stack, count = task.observations, task.source.wrapper_config.frame_stack, len(frames[0])
    stacks = np.maximum(np.arange(count)[:, None] + np.arange(1 - stack, 1), 0)
    parts = [part[stacks].reshape(count, -1) for part in frames]
    if codec.has_separate_mask:
        assert masks is not None
        parts.append(np.concatenate([masks, np.ones_like(masks[:1])])[:count])
    return codec.encode_parts(parts, batched=True).astype(codec.recorded_type, copy=False)
