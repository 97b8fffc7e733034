"""Whether a learner keeps the protocol: that it learns, repeats and resumes."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from erl import storage
from erl.errors import InputError, RunError
from erl.hybrid.build.engine import assemble
from erl.hybrid.engine import Engine
from erl.rollout.runners import single_process_runner
from erl.settings.config import Config
from portfolio.learners.snapshots import unstorable
from portfolio.portfolio import Portfolio

_SMALL = {
    "population": 0,
    "rollouts": 1,
    "split": "fixed",
    "max_episode_steps": 50,
    "warmup_frames": 50,
    "batch_size": 32,
}
_WITHOUT_EVALUATION = {"updates_per_frame": 0.1, "frames": 10**9, "eval_every": 10**9, "test_episodes": 1}
_MOST_FRAMES, _GENERATIONS_WITH_UPDATES = 20_000, 3


def check_learner(learner: Any, env: Any, **settings: Any) -> None:
    """Train a class or a SPEC briefly on `env`, and raise `InputError` if it breaks the protocol."""
    config = Config(
        **_SMALL | _WITHOUT_EVALUATION | {"validation_episodes": 1} | settings, env=env, learners=[learner]
    )
    first = assemble(config)
    config, (tested,) = first.config, _portfolio(first).learners
    name, initial = f"The learner {tested.algorithm_name}", tested.genome()
    _train_briefly(first, name)
    if np.array_equal(tested.genome(), initial):
        raise InputError(f"{name} never changed its actor. Give its optimiser self.actor.parameters().")

    again = assemble(config)
    _train_briefly(again, name)
    if _stored(again) != _stored(first):
        raise InputError(
            f"{name} behaved differently in a second run with the same seed. Keep no state in globals or "
            "on the class, and draw from a seeded generator, or from torch's, which the engine seeds."
        )

    resumed = _resumed(first)
    for engine in (first, resumed):
        _train_briefly(engine, name)
    if _stored(resumed) != _stored(first):
        suspects = (
            ", ".join(unstorable(getattr(tested, "agent", None)))
            or "a closure, or a plain attribute of a module"
        )
        raise InputError(
            f"{name} behaved differently after a checkpoint, which misses some state. Look at: "
            f"{suspects}. Keep state in tensors, arrays, numbers, or an object with state_dict() "
            "and load_state_dict()."
        )


def _portfolio(engine: Engine) -> Portfolio:
    assert engine.portfolio
    return engine.portfolio


def _train_briefly(engine: Engine, name: str) -> None:
    """Play until it has learned a few times."""
    portfolio, trained, limit = _portfolio(engine), 0, engine.budget.frames + _MOST_FRAMES
    with closing(single_process_runner(engine.tasks, engine.config.episode_timeout)) as runner:
        while trained < _GENERATIONS_WITH_UPDATES and engine.budget.frames < limit:
            before = portfolio.genome(0), portfolio.updates[0]
            try:
                engine.generation(runner)
            except RunError as error:
                raise InputError(str(error).removesuffix(" Fix it, then resume.")) from error
            if portfolio.resets[0]:
                raise InputError(
                    f"{name} made a weight NaN or infinite. Look at its losses and its step size."
                )
            trained += portfolio.updates[0] > before[1] or not np.array_equal(portfolio.genome(0), before[0])


def _stored(engine: Engine) -> bytes:
    return storage.encode("checkpoint", engine.state())


def _resumed(engine: Engine) -> Engine:
    new, replay = assemble(engine.config), _portfolio(engine).replay
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "state")).write_bytes(_stored(engine))
        new.restore(storage.load(file, "checkpoint"))
    _portfolio(new).replay.written = oldest = replay.written - len(replay)
    _portfolio(new).replay.extend(replay.read(oldest, replay.written))
    return new
