"""What a user is told when settings or options do not validate."""

from typing import Any

from pydantic import BaseModel, ValidationError

from erl.errors import suggestion

# Names in the ERL and CERL research code, and those usual in other libraries, with the setting for each.
NAMES_ELSEWHERE = {
    "total_steps": "frames (a count, so 2 becomes 2M)",
    "popsize": "population",
    "pop_size": "population",
    "rollsize": "rollouts",
    "rollout_size": "rollouts",
    "gradperstep": "updates_per_frame (summed over the learners)",
    "savetag": "out",
    "portfolio": "learners",
    **dict.fromkeys(["steps", "timesteps", "total_timesteps"], "frames"),
    **dict.fromkeys(["algo", "algorithm"], "learners"),
    "learning_starts": "warmup_frames",
}
# Options of a learner that other libraries take as settings of the run.
LEARNER_OPTIONS = {"lr": "learning_rate", **{name: name for name in ("learning_rate", "gamma", "tau")}}


def unknown_name(name: str, known: Any, kind: str) -> str:
    if kind == "setting" and name in NAMES_ELSEWHERE:
        return f"There is no setting {name!r}. Use {NAMES_ELSEWHERE[name]}."
    if kind == "setting" and (option := LEARNER_OPTIONS.get(name)):
        return f'There is no setting {name!r}. It is an option, as in learners = "sac,{option}=VALUE".'
    return (
        f"There is no {kind} {name!r}.{suggestion(name, known) or ' Choose from: ' + ', '.join(known) + '.'}"
    )


def explain(error: ValidationError, model: type[BaseModel], kind: str) -> str:
    """One sentence for each field that is wrong."""
    sentences: dict[str, str] = {}
    for problem in error.errors():
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            sentence = unknown_name(name, model.model_fields, kind)
        elif problem["type"] == "missing":
            sentence = f"The {kind} {name} is required: {model.model_fields[name].description}"
        else:
            reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it must")
            sentence = f"The {kind} {name} cannot be {problem['input']!r:.80}: {reason}."
        sentences.setdefault(name, sentence)
    return " ".join(sentences.values())
