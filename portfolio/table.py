"""The table of algorithms, and the form in which a run's kernel setting builds each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np

from populations.networks.protocol import ActionHead
from portfolio import costs, options
from portfolio.kernel.compiled_learner import CompiledLearner
from portfolio.learner import Learner, LearnerSpec, Settings, with_defaults
from portfolio.learner_setup import ModuleBlueprints, Setup
from portfolio.learners.fast.a2c import A2c
from portfolio.learners.fast.algorithm import Algorithm
from portfolio.learners.fast.blueprints import Blueprints, MlpBlueprints
from portfolio.learners.fast.d4pg import D4pg
from portfolio.learners.fast.discrete_sac import DiscreteSac
from portfolio.learners.fast.dqn import Dqn
from portfolio.learners.fast.sac import Sac
from portfolio.learners.fast.stack import Stack
from portfolio.learners.fast.stacked_learner import SharedStack, StackedLearner
from portfolio.learners.fast.td3 import Td3

_AUTOGRAD = "portfolio.learners"


@dataclass(frozen=True)
class Entry:
    """An algorithm's options and forms.

    `compiled` names a function of the kernel. `plain` is the `module:Class` of an `Agent`, so that torch
    is imported only when it is used. A new algorithm needs only that.
    """

    settings_type: type[Settings]
    by_hand: type[Algorithm[Any]] | None = None
    compiled: str = ""
    plain: str = ""


_D4PG = with_defaults(options.D4pgSettings, n_step=5, priority_exponent=0.6)
_RAINBOW = with_defaults(
    options.DqnSettings, n_step=3, epsilon=0.0, double=True, dueling=True, noisy=True, atoms=51,
    priority_exponent=0.6, max_grad_norm=10.0,
)  # fmt: skip
_A2C = Entry(with_defaults(options.A2cSettings, learning_rate=3e-3), A2c)
_PPO = Entry(with_defaults(options.PpoSettings, max_grad_norm=0.5), plain=f"{_AUTOGRAD}.ppo:Ppo")

CONTINUOUS = {
    "sac": Entry(options.SacSettings, Sac, "sac", f"{_AUTOGRAD}.sac:Sac"),
    "td3": Entry(options.Td3Settings, Td3, "td3", f"{_AUTOGRAD}.td3:Td3"),
    "ddpg": Entry(options.DdpgSettings, Td3, "td3", f"{_AUTOGRAD}.td3:Td3"),
    "d4pg": Entry(_D4PG, D4pg),
    "a2c": _A2C,
    "ppo": _PPO,
}
DISCRETE = {
    "sac": Entry(
        options.DiscreteSacSettings, DiscreteSac, "discrete_sac", f"{_AUTOGRAD}.discrete_sac:DiscreteSac"
    ),
    "dqn": Entry(options.DqnSettings, Dqn, "dqn", f"{_AUTOGRAD}.dqn:Dqn"),
    "rainbow": Entry(_RAINBOW, Dqn, "dqn", f"{_AUTOGRAD}.dqn:Dqn"),
    "a2c": _A2C,
    "ppo": _PPO,
}
# Besides the discrete ones, for a single choice.
_SEARCHING = {"learning_rate": 2e-3, "max_grad_norm": 5.0}
PLANNING = {
    "exit": Entry(
        with_defaults(options.ExitSettings, **_SEARCHING, n_step=20, reuse=48.0),
        plain=f"{_AUTOGRAD}.expert_iteration:ExpertIteration",
    ),
    "muzero": Entry(
        with_defaults(options.MuZeroSettings, **_SEARCHING, simulations=12, root="gumbel", optimism=0.0),
        plain=f"{_AUTOGRAD}.muzero:MuZero",
    ),
}
# Besides the discrete ones, for an action that is a map.
_PIXEL_A2C = with_defaults(options.PixelA2cSettings, learning_rate=5e-3, gamma=0.9, max_grad_norm=1.0)
PER_PIXEL = {"pixel_a2c": Entry(_PIXEL_A2C, plain=f"{_AUTOGRAD}.pixel_a2c:PixelA2c")}


def table_for(head: ActionHead) -> dict[str, Entry]:
    if not head.discrete:
        return CONTINUOUS
    return DISCRETE | (PER_PIXEL if head.grid else PLANNING if head.size == 1 else {})


def entry_of(spec: LearnerSpec, head: ActionHead) -> Entry:
    return Entry(type(spec.settings)) if spec.own else table_for(head)[spec.algorithm_name]


def has_plain_form(spec: LearnerSpec, head: ActionHead) -> bool:
    settings = spec.settings
    is_rainbow = isinstance(settings, options.DqnSettings) and (settings.noisy or settings.atoms > 1)
    return bool(spec.own or entry_of(spec, head).plain) and not is_rainbow


def form_of(spec: LearnerSpec, blueprints: Blueprints | ModuleBlueprints, kernel: str) -> str:
    """The kernel that takes this learner's updates: the one asked for, unless only another can."""
    entry, settings = entry_of(spec, blueprints.head), spec.settings
    is_placed = settings.device or settings.precision != "float32"
    if entry.by_hand is None or is_placed or isinstance(blueprints, ModuleBlueprints):
        return "torch"
    if not has_plain_form(spec, blueprints.head) or not isinstance(blueprints, MlpBlueprints):
        return "numpy"
    return kernel if kernel == "torch" or entry.compiled else "numpy"


def make_learners(
    specs: Sequence[LearnerSpec], setup: Setup, kernel: str, rngs: Sequence[np.random.Generator]
) -> list[Learner]:
    """A learner's place in the list is the producer under which replay stores its steps."""
    entries = [entry_of(spec, setup.network.head) for spec in specs]

    def stack_of(indices: list[int]) -> Stack:
        algorithm = entries[indices[0]].by_hand
        assert algorithm
        settings = [specs[index].settings for index in indices]
        return Stack(algorithm, settings, indices, setup, [rngs[index] for index in indices])

    learners: dict[int, Learner] = {}
    groups: dict[Any, list[int]] = {}
    for index, (spec, entry) in enumerate(zip(specs, entries, strict=True)):
        form = form_of(spec, setup.blueprints, kernel)
        if form == "torch":
            learner_type = resolve_name(f"{_AUTOGRAD}.torch_learner:TorchLearner")
            learners[index] = learner_type(
                spec, spec.own or resolve_name(entry.plain), index, setup, rngs[index]
            )
        elif form == "compiled" and setup.replay.xp.name == "cpu":
            learners[index] = CompiledLearner(spec, entry.compiled, stack_of([index]), setup)
        else:
            structure = tuple(getattr(spec.settings, option) for option in spec.settings.structure)
            groups.setdefault((form, spec.algorithm_name, structure), []).append(index)
    for (form, _, _), indices in groups.items():
        shared = SharedStack(stack_of(indices))
        # On a device, the hand-written form stands in for the compiled one. The costs stay those stored.
        model = costs.COMPILED if form == "compiled" else costs.NUMPY
        for row, index in enumerate(indices):
            learners[index] = StackedLearner(specs[index], shared, row, setup, model)
    return [learners[index] for index in range(len(specs))]
