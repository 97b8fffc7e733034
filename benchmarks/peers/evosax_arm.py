"""evosax's SimpleGA on a gymnax task, run in the peer's own environment as `evosax_arm.py TASK MEMBERS`.

Each line of input is a seed and a number of frames. The answer is that run's frames per CPU-second.
"""

import sys
import time
from itertools import pairwise

import gymnax
import jax
import jax.numpy as jnp
import optax
from evosax.algorithms import SimpleGA

ENV, PARAMETERS = gymnax.make(sys.argv[1])
MEMBERS, IS_DISCRETE = int(sys.argv[2]), hasattr(ENV.action_space(PARAMETERS), "n")
WIDTHS = ENV.observation_space(PARAMETERS).shape[0], 64, 64, ENV.num_actions


def network(key):
    return [
        (jax.random.normal(own_key, (inputs, outputs)) / inputs**0.5, jnp.zeros(outputs))
        for own_key, (inputs, outputs) in zip(jax.random.split(key, 3), pairwise(WIDTHS), strict=True)
    ]


def act(layers, values):
    for weights, biases in layers[:-1]:
        values = jax.nn.relu(values @ weights + biases)
    outputs = values @ layers[-1][0] + layers[-1][1]
    return outputs.argmax() if IS_DISCRETE else PARAMETERS.max_torque * jnp.tanh(outputs)


def play(members, key):
    """Faster than evosax's own rollouts: it stops when all episodes have ended, and computes no resets."""
    step = jax.vmap(lambda layers, seen, state: ENV.step_env(key, state, act(layers, seen), PARAMETERS))

    def advance(carried):
        seen, states, is_live, returns, lengths = carried
        seen, states, rewards, terminated, *_ = step(members, seen, states)
        returns, lengths = returns + is_live * rewards, lengths + is_live
        return (
            seen,
            states,
            is_live & ~terminated & (lengths < PARAMETERS.max_steps_in_episode),
            returns,
            lengths,
        )

    starts = jax.vmap(lambda _: ENV.reset_env(key, PARAMETERS))(jnp.arange(MEMBERS))
    first = *starts, jnp.ones(MEMBERS, bool), jnp.zeros(MEMBERS), jnp.zeros(MEMBERS, int)
    *_, returns, lengths = jax.lax.while_loop(lambda carried: carried[2].any(), advance, first)
    return returns, lengths.sum()


STRATEGY = SimpleGA(MEMBERS, network(jax.random.key(0)), optax.constant_schedule(0.02))


@jax.jit
def start(key):
    members = jax.vmap(network)(jax.random.split(key, MEMBERS))
    return STRATEGY.init(key, members, jnp.zeros(MEMBERS), STRATEGY.default_params)


@jax.jit
def generation(key, state):
    key, ask_key, play_key, tell_key = jax.random.split(key, 4)
    members, state = STRATEGY.ask(ask_key, state, STRATEGY.default_params)
    returns, frames = play(members, play_key)
    return key, STRATEGY.tell(tell_key, members, -returns, state, STRATEGY.default_params)[0], frames


def rate(seed: int, limit: int) -> float:
    began, key, frames = time.process_time(), jax.random.key(seed), 0
    state = start(key)
    while frames < limit:
        key, state, taken = generation(key, state)
        frames += int(taken)
    return frames / (time.process_time() - began)


if __name__ == "__main__":
    for line in sys.stdin:
        print(rate(*map(int, line.split())), flush=True)
