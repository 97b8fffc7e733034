"""Deep Q-learning (Mnih et al. 2015), and Rainbow (Hessel et al. 2018) as it with every option on.

The network gives a score per factor and choice, and an action's score is the mean of its factors'.
The best scores are the greedy action under every option, so they alone are the genome.

Departures: the target network trails softly; the error is squared; epsilon is constant; a rollout
keeps one sample of noisy weights. With `atoms`, the score tilts a distribution that the actions
share, `logits[j] = base[j] + score * tilt[j]`, whose mean rises with the score.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from populations.networks.acting import Exploration
from portfolio.backend import Array, Backend
from portfolio.learners.fast.algorithm import Algorithm, Batch, Part
from portfolio.learners.fast.blueprints import Blueprint, Blueprints
from portfolio.learners.fast.categorical import Categorical
from portfolio.learners.fast.choices import Choices
from portfolio.learners.fast.noisy import WeightNoise
from portfolio.options import DqnSettings

# From the lowest atom's tilt to the highest's.
TILT_SPAN = 20.0


class Dqn(Algorithm[DqnSettings]):
    """With `noisy`, the actor's first copy holds the mean weights and its second their deviations."""

    @classmethod
    def _network(cls, settings: DqnSettings, blueprints: Blueprints) -> Blueprint:
        return blueprints.policy(
            extra_outputs=settings.atoms if settings.atoms > 1 else int(settings.dueling)
        )

    @classmethod
    def parts(cls, settings: DqnSettings, blueprints: Blueprints) -> dict[str, Part]:
        network = cls._network(settings, blueprints)
        if settings.noisy:
            WeightNoise(network)  # refuses the networks that it does not suit
        return {"actor": Part(network, copies=1 + settings.noisy, has_target=True)}

    @classmethod
    def passes(cls, settings: DqnSettings) -> dict[str, float]:
        return {"actor": 4 + settings.double + 2 * settings.noisy + 4 * (settings.atoms > 1)}

    @classmethod
    def initial_state(
        cls, settings: DqnSettings, blueprints: Blueprints, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        state = super().initial_state(settings, blueprints, rng)
        if settings.noisy:
            deviations = WeightNoise(cls._network(settings, blueprints)).first_deviations(
                settings.noise_scale
            )
            state["actor"][1] = state["actor_target"][1] = deviations
        return state | {"value_range": settings.first_range()}

    @classmethod
    def exploration(
        cls, settings: DqnSettings, blueprints: Blueprints, row: dict[str, np.ndarray]
    ) -> Exploration:
        return Exploration(action_noise=settings.epsilon, correlation=settings.correlation)

    @classmethod
    def rollout_weights(
        cls,
        settings: DqnSettings,
        blueprints: Blueprints,
        row: dict[str, np.ndarray],
        rng: np.random.Generator,
    ) -> np.ndarray:
        if not settings.noisy:
            return row["actor"][0]
        noise = WeightNoise(cls._network(settings, blueprints))
        return row["actor"][0] + row["actor"][1] * noise.expand(Backend(), noise.factors(rng))

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        xp, state, shared = self.xp, self.state, self.settings[0]
        self.choices, self.actor_optimiser = Choices(xp, self.head), self.optimiser("actor")
        self.weight_noise = WeightNoise(self._parts["actor"].shape) if shared.noisy else None
        # Noisy passes run on samples of the weights, which start out as the means.
        self.sampled = [
            state[name][:, :1] + 0 if shared.noisy else state[name] for name in ("actor", "actor_target")
        ]
        self.online = self.bind("actor", self.sampled[0], self.actor_optimiser.gradient[:, :1])
        self.target = self.bind("actor", self.sampled[1], share=self.online)
        self.tau = self.column("tau", axes=3)
        self.categorical = Categorical(xp, shared.atoms, state["value_range"])
        self.tilt = (self.categorical.places - 0.5) * TILT_SPAN

    def noise(self, updates: int, rngs: Sequence[np.random.Generator]) -> Sequence[Any]:
        """The factors `[L, 2, count]` of the online and the target network's noise."""
        if self.weight_noise is None:
            return super().noise(updates, rngs)
        return self.xp.array(np.stack([self.weight_noise.factors(rng, updates, 2) for rng in rngs], axis=1))

    def _mix(self, chosen: Array, observations: Array) -> Array:
        """Each score's weight in the value of a one-hot action. Dueling centres the allowed scores."""
        if not self.settings[0].dueling:
            return chosen
        allowed = self.choices.allowed(observations)
        return chosen - allowed / self.xp.sum(allowed, -2)

    def _heads(self, outputs: Array, mix: Array) -> Array:
        """Values `[L, 1, 1, B]`, or logits `[L, 1, atoms, B]`, of the action that `mix` picks out."""
        scores, shared = outputs[..., : self.head.outputs, :], outputs[..., self.head.outputs :, :]
        score = self.choices.total(self.choices.split(scores) * mix)
        if self.settings[0].atoms > 1:
            return shared + score * self.tilt
        return shared + score if self.settings[0].dueling else score

    def update(self, batch: Batch, noise: Any, step: int) -> dict[str, Array]:
        xp, choices, shared = self.xp, self.choices, self.settings[0]
        size, width = self.head.size, self.head.outputs
        if self.weight_noise:
            noise = self.weight_noise.expand(xp, noise)
            for side, (sample, name) in enumerate(zip(self.sampled, ("actor", "actor_target"), strict=True)):
                xp.multiply(self.state[name][:, 1], noise[:, side], out=sample[:, 0])
                sample += self.state[name][:, :1]

        next_observations = batch.next_inputs[..., :-size, :]
        next_outputs = self.target.forward(next_observations)
        chooser = self.online.forward(next_observations) if shared.double else next_outputs
        best = choices.best(chooser[..., :width, :], next_observations)
        following = self._heads(next_outputs, self._mix(best, next_observations))

        mix = self._mix(choices.one_hot(batch.inputs[..., -size:, :]), batch.inputs)
        outputs = self.online.forward(batch.inputs[..., :-size, :])
        if shared.atoms > 1:
            categorical = self.categorical
            next_masses = categorical.softmax(following)[0]
            following, target = categorical.mean(next_masses), categorical.target(next_masses, batch)
            masses, log_masses = categorical.softmax(self._heads(outputs, mix))
            loss, slope = categorical.divergence(target, log_masses), (masses - target) * batch.weights
            score_slope = xp.matmul(self.tilt.mT, slope)
        else:
            error = self._heads(outputs, mix) - (batch.returns + batch.discounts * following)
            loss, slope = error * error, error * batch.weights
            score_slope = slope

        # The outputs have served, so their array takes the slope.
        outputs[..., :width, :] = choices.merge(mix * (score_slope / size)[:, :, None])
        outputs[..., width:, :] = slope
        self.online.backward(outputs)
        if self.weight_noise:
            gradient = self.actor_optimiser.gradient
            xp.multiply(gradient[:, 0], noise[:, 0], out=gradient[:, 1])
        self.actor_optimiser.step()
        self.actor_optimiser.polyak_update(self.state["actor_target"], self.tau)
        return {"critic_loss": loss, "policy_q": following}

    def value(self, inputs: Array) -> Array:
        size = self.head.size
        mix = self._mix(self.choices.one_hot(inputs[..., -size:, :]), inputs)
        heads = self._heads(self.online.forward(inputs[..., :-size, :]), mix)
        return (
            self.categorical.mean(self.categorical.softmax(heads)[0]) if self.settings[0].atoms > 1 else heads
        )
