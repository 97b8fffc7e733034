"""The table of algorithms, and the choice between a learner's torch form and its compiled form."""

from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name

import numpy as np

from populations.networks.mlp import Mlp
from populations.networks.protocol import ActionHead
from portfolio import options
from portfolio.kernel.algorithms import (
    CompiledDiscreteSac,
    CompiledDqn,
    CompiledSac,
    CompiledTd3,
    CompiledXqc,
)
from portfolio.kernel.compiled_learner import CompiledLearner
from portfolio.learner import Learner, LearnerSpec
from portfolio.learner_setup import Setup
from portfolio.options import Settings, with_defaults


@dataclass(frozen=True)
class Entry:
    """An algorithm's options and its forms. Every algorithm has a torch form; a compiled one is optional.

    `agent` is the `module:name`, within `portfolio.learners`, of what makes the torch form from a `Kit`. It
    is a string so that torch is imported only by the runs that use it.
    """

    settings_type: type[Settings]
    agent: str
    compiled: type[CompiledLearner] | None = None


_XQC = with_defaults(
    options.XqcSettings, gamma=0.995, tau=0.15, alpha=0.05, target_entropy=-0.5, correlation=0.5,
    normalize_rewards=True, spread="auto", recent_share=0.25, recent_steps=10_000, average_share=0.06,
)  # fmt: skip
_D4PG = with_defaults(options.D4pgSettings, n_step=5, priority_exponent=0.6)
_RAINBOW = with_defaults(
    options.DqnSettings, n_step=3, epsilon=0.0, double=True, dueling=True, noisy=True, atoms=51,
    priority_exponent=0.6, max_grad_norm=10.0,
)  # fmt: skip
_ON_POLICY = {
    "a2c": Entry(with_defaults(options.A2cSettings, learning_rate=3e-3), "a2c:A2c"),
    "ppo": Entry(with_defaults(options.PpoSettings, max_grad_norm=0.5), "ppo:Ppo"),
}

CONTINUOUS = {
    "sac": Entry(options.SacSettings, "sac:Sac", CompiledSac),
    "xqc": Entry(_XQC, "xqc:Xqc", CompiledXqc),
    "td3": Entry(options.Td3Settings, "td3:Td3", CompiledTd3),
    "ddpg": Entry(options.DdpgSettings, "td3:Td3", CompiledTd3),
    "d4pg": Entry(_D4PG, "d4pg:D4pg"),
    **_ON_POLICY,
}
DISCRETE = {
    "sac": Entry(options.DiscreteSacSettings, "discrete_sac:DiscreteSac", CompiledDiscreteSac),
    "dqn": Entry(options.DqnSettings, "c51:dqn_or_c51", CompiledDqn),
    "rainbow": Entry(_RAINBOW, "c51:dqn_or_c51", CompiledDqn),
    **_ON_POLICY,
}
# These are offered too where the action is a single choice.
_SEARCH_DEFAULTS = {"learning_rate": 2e-3, "max_grad_norm": 5.0}
PLANNING = {
    "exit": Entry(
        with_defaults(options.ExitSettings, **_SEARCH_DEFAULTS, n_step=20, reuse=48.0),
        "expert_iteration:ExpertIteration",
    ),
    "muzero": Entry(
        with_defaults(
            options.MuZeroSettings, **_SEARCH_DEFAULTS, simulations=12, root="gumbel", optimism=0.0
        ),
        "muzero:MuZero",
    ),
}
# This is offered too where the action has a choice for each pixel.
_PIXEL_A2C = with_defaults(options.PixelA2cSettings, learning_rate=5e-3, gamma=0.9, max_grad_norm=1.0)
PER_PIXEL = {"pixel_a2c": Entry(_PIXEL_A2C, "pixel_a2c:PixelA2c")}


def table_for(head: ActionHead) -> dict[str, Entry]:
    """The algorithms that fit these actions."""
    if not head.discrete:
        return CONTINUOUS
    if head.grid:
        return DISCRETE | PER_PIXEL
    return DISCRETE | PLANNING if head.size == 1 else DISCRETE


def compiled_form(spec: LearnerSpec, setup: Setup, kernel: str) -> type[CompiledLearner] | None:
    """The class that takes this learner's updates in the kernel, or None if they are taken in torch."""
    settings = spec.settings
    has_plain_networks = isinstance(setup.network, Mlp) and not setup.critics.module
    is_float32_on_cpu = (settings.device or setup.device) == "cpu" and settings.precision == "float32"
    if kernel != "compiled" or spec.own or not has_plain_networks or not is_float32_on_cpu:
        return None
    if setup.processes.count > 1:
        return None
    compiled = table_for(setup.network.head)[spec.algorithm_name].compiled
    return compiled if compiled and compiled.supports(settings) else None


def make_learners(
    specs: Sequence[LearnerSpec], setup: Setup, kernel: str, rngs: Sequence[np.random.Generator]
) -> list[Learner]:
    """A learner's index in the list is the producer under which replay stores its steps."""
    learners: list[Learner] = []
    for producer, (spec, rng) in enumerate(zip(specs, rngs, strict=True)):
        if compiled := compiled_form(spec, setup, kernel):
            learners.append(compiled(spec, producer, setup, rng))
        else:
            learners.append(_torch_learner(spec, producer, setup, rng))
    return learners


def _torch_learner(spec: LearnerSpec, producer: int, setup: Setup, rng: np.random.Generator) -> Learner:
    from portfolio.learners.torch_learner import TorchLearner

    table = table_for(setup.network.head)
    make_agent = spec.own or resolve_name(f"portfolio.learners.{table[spec.algorithm_name].agent}")
    return TorchLearner(spec, make_agent, producer, setup, rng)
