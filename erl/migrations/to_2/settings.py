"""Settings, wherever they are stored: in config.toml, in checkpoints and in study.json.

A resumed run's config.toml is written again while its versions.json keeps the old format's number, so these
steps leave settings that are already up to date as they are.
"""

import json
import re
from typing import Any

from erl.migrations.stored_settings import with_settings_changed
from erl.migrations.to_2.evolution import evolution_settings

# Format 1 grew. Settings and options that a file lacks get the values that its run implied.
_IMPLIED: dict[str, Any] = {
    "objective": "",
    "objective_kwargs": {},
    "stop_at": None,
    "endless_cap": 1000,
    "short_time_limit": 0,
    "short_rollouts": 0,
    "frame_stack": 1,
    "wrapper": [],
    "action_mask": "none",
    "play": "together",
    "behaviour": [],
    "islands": [],
    "island_size": 16,
    "network": "plain",
    "critic_network": "plain",
    "brief_evaluations": False,
    "evaluation_share": 0.0,
    "acting_device": "cpu",
    "data_parallel": 1,
}
_ONLY_GIVEN = (
    "preset",
    "init_policy",
    "env_kwargs",
    "track_info",
    "test_env",
    "test_env_kwargs",
    "transfer_env",
)
_MUTATIONS = {"ssne": {"bias_noise": 0.0}, "proximal": {"idle": 0.01}}
_LEARNER = {"window": 16, "device": "", "precision": "float32"}
_FROM_REPLAY = _LEARNER | {
    "burn_in": 16,
    "normalize_rewards": False,
    "drop_survival_bonus": False,
    "spread": "off",
    "average_share": 0.0,
}


def migrate(kind: str, tree: Any) -> Any:
    if kind == "study":
        tree = tree | {"runs": {name: _study_run(run) for name, run in tree["runs"].items()}}
    return with_settings_changed(kind, tree, _settings)


def _study_run(run: dict[str, Any]) -> dict[str, Any]:
    """The first studies did not record what their command gave. Some values can have come only from it."""
    settings = run["settings"]
    given = {
        name: value
        for name, value in settings.items()
        if name != "env"
        and (":" in str(value) or (name in _ONLY_GIVEN and value not in ("default", "", [], {})))
    }
    return {"given": given, "data": {}} | run


def _settings(stored: dict[str, Any]) -> dict[str, Any]:
    stored = evolution_settings(stored)
    settings = stored if stored.get("objective") else _IMPLIED | stored
    if _name(str(settings["objective"])) == "supervised":
        settings = {"data_parallel": 1} | settings
    if isinstance(mutation := settings.get("mutation"), str):
        settings = settings | {"mutation": _completed(mutation, _MUTATIONS.get(_name(mutation), {}))}
    if isinstance(settings.get("learners"), list):
        settings = settings | {"learners": [_learner(spec) for spec in settings["learners"]]}
    return settings


def _learner(spec: str) -> str:
    if _name(spec) in ("td3", "ddpg") or (_name(spec) == "sac" and "target_entropy=" in spec):
        return _completed(spec, _FROM_REPLAY | {"layer_norm": False})
    if _name(spec) in ("sac", "d4pg", "dqn", "rainbow"):
        return _completed(spec, _FROM_REPLAY)
    return _completed(spec, _LEARNER) if _name(spec) == "a2c" else spec


def _name(spec: str) -> str:
    return spec.partition(",")[0]


def _completed(spec: str, implied: dict[str, Any]) -> str:
    named = re.findall(r",\s*(\w+)\s*=", spec)
    return spec + "".join(f",{key}={json.dumps(value)}" for key, value in implied.items() if key not in named)
