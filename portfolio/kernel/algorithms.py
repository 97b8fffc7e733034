"""The algorithms that the kernel holds. Each names its networks here, and its update is in `source/`."""

from typing import Any

import numpy as np

from populations.networks.acting import Exploration, allowed_choices
from portfolio.kernel.compiled_learner import CompiledLearner
from portfolio.kernel.parts import Norm, Part, Temperature


class CompiledSac(CompiledLearner):
    function = "sac"

    def make_parts(self) -> dict[str, Part]:
        settings, size = self.settings, self.head.size
        return {
            "actor": self.make_actor(settings.learning_rate, extra_outputs=size),
            "critic": self.make_critics(2, action_inputs=size, norm=_norm(settings)),
            "log_alpha": Temperature(settings.alpha, settings.alpha_learning_rate),
        }

    def exploration(self) -> Exploration:
        actor = self.parts["actor"]
        log_std_layer = actor.spec.matrices(actor.weights[0])[-1][self.head.size :]
        bias, weights = log_std_layer[:, 0].copy(), log_std_layer[:, 1:].T.copy()
        correlation = self.settings.exploration_correlation(has_trained=bool(self.parts["critic"].steps))
        return Exploration(bias, weights, correlation=correlation)

    def value(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return _lowest_value(self.parts["critic"], states, actions)


class CompiledXqc(CompiledSac):
    function = "xqc"
    support: np.ndarray

    def make_parts(self) -> dict[str, Part]:
        settings, size = self.settings, self.head.size
        self.support = np.zeros(2, np.float32)
        return {
            "actor": self.make_actor(settings.learning_rate, extra_outputs=size),
            "critic": self.make_critics(settings.critics, settings.atoms, size, Norm.BATCH),
            "log_alpha": Temperature(settings.alpha, settings.alpha_learning_rate),
        }

    def reset(self, rng: np.random.Generator) -> None:
        super().reset(rng)
        self.support[:] = self.settings.value_low, self.settings.value_high

    def value(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        logits = self.parts["critic"].forward(np.concatenate([states, actions], axis=1, dtype=np.float32))
        masses = np.exp(logits - logits.max(axis=2, keepdims=True))
        atoms = np.linspace(self.support[0], self.support[1], self.settings.atoms)
        return np.asarray((masses @ atoms / masses.sum(axis=2)).min(axis=0))


class CompiledTd3(CompiledLearner):
    function = "td3"

    def make_parts(self) -> dict[str, Part]:
        settings, size = self.settings, self.head.size
        return {
            "actor": self.make_actor(settings.actor_learning_rate, has_target=True),
            "critic": self.make_critics(settings.critics, action_inputs=size, norm=_norm(settings)),
        }

    def exploration(self) -> Exploration:
        noise = self.settings.exploration_noise(has_trained=bool(self.parts["critic"].steps))
        return Exploration(action_noise=noise, correlation=self.settings.correlation)

    def value(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return _lowest_value(self.parts["critic"], states, actions)


class CompiledDiscreteSac(CompiledLearner):
    function = "discrete_sac"

    def make_parts(self) -> dict[str, Part]:
        return {
            "actor": self.make_actor(self.settings.learning_rate),
            "critic": self.make_critics(2, outputs=self.head.outputs),
            "log_alpha": Temperature(self.settings.alpha, self.settings.alpha_learning_rate),
        }

    def exploration(self) -> Exploration:
        log_temperatures = np.zeros(self.head.size, np.float32)
        return Exploration(log_spread=log_temperatures, correlation=self.settings.correlation)

    def value(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        outputs = self.parts["critic"].forward(states.astype(np.float32))
        by_factor = outputs.reshape(len(outputs), len(states), self.head.size, self.head.widest)
        return np.asarray(np.min([_value_of(each, actions) for each in by_factor], axis=0))


class CompiledDqn(CompiledLearner):
    function = "dqn"

    @staticmethod
    def supports(settings: Any) -> bool:
        return not settings.noisy and settings.atoms == 1

    def make_parts(self) -> dict[str, Part]:
        rate, extra_outputs = self.settings.learning_rate, int(self.settings.dueling)
        return {"actor": self.make_actor(rate, extra_outputs, has_target=True, optimiser="optimiser")}

    def exploration(self) -> Exploration:
        return Exploration(action_noise=self.settings.epsilon, correlation=self.settings.correlation)

    def value(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        head, (outputs,) = self.head, self.parts["actor"].forward(states.astype(np.float32))
        scores = outputs[:, : head.outputs].reshape(len(states), head.size, head.widest)
        if not self.settings.dueling:
            return _value_of(scores, actions)
        allowed = head.padding == 0 if head.mask_at is None else allowed_choices(head, states)
        advantages = scores - scores.mean(axis=2, keepdims=True, where=allowed)
        return np.asarray(outputs[:, -1] + _value_of(advantages, actions))


def _norm(settings: Any) -> Norm:
    return Norm.LAYER if settings.layer_norm is True else Norm.NONE


def _lowest_value(critics: Part, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    inputs = np.concatenate([states, actions], axis=1, dtype=np.float32)
    return np.asarray(critics.forward(inputs).min(axis=0)[:, 0])


def _value_of(values: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """For `[N, factors, choices]`: the mean over the factors of the chosen entries."""
    return np.asarray(
        np.take_along_axis(values, actions.astype(np.intp)[..., None], axis=2).mean(axis=(1, 2))
    )
