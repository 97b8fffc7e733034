"""What a run is about: an environment, a function, or data."""

from typing import Any

from erl.settings.traits import Trait

# Each with the trait of the settings that apply to it, and what it does without.
SUBJECTS = {
    "function": (Trait.FUNCTION, "an objective, whose run has no environment, network, learner or worker"),
    "gan": (Trait.GAN, "the objective gan (docs/reference/data.md lists its settings)"),
    "supervised": (Trait.SUPERVISED, "the objective supervised (docs/reference/data.md lists its settings)"),
}
ON_DATA = ("gan", "supervised")
BUILT_IN_DATA = ("ring", "grid")


def subject_of(objective: Any) -> str:
    """A key of SUBJECTS, or "hybrid" without an objective."""
    if not objective:
        return "hybrid"
    name = objective.partition(",")[0].strip() if isinstance(objective, str) else ""
    return name if name in ON_DATA else "function"
