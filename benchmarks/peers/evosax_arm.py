"""evosax's SimpleGA on a gymnax task, run in the peer's own environment as `evosax_arm.py TASK MEMBERS`.

Each line of input names a way to play, a seed and a number of frames. The answer is frames per CPU-second.
"""

import sys
import time
from functools import partial

import jax
import jax.numpy as jnp
import optax
from evosax.algorithms import SimpleGA
from evosax.problems import GymnaxProblem
from evosax.problems.networks import MLP

TASK, MEMBERS = sys.argv[1], int(sys.argv[2])
OUTPUTS = {"CartPole-v1": 2, "Acrobot-v1": 3, "Pendulum-v1": 1}[TASK]


def to_action(outputs, key):
    return outputs.argmax() if OUTPUTS > 1 else 2 * jnp.tanh(outputs)


POLICY = MLP((64, 64, OUTPUTS), activation=jax.nn.relu, output_fn=to_action)
PROBLEM = GymnaxProblem(TASK, POLICY)
STRATEGY = SimpleGA(MEMBERS, PROBLEM.sample(jax.random.key(0)), optax.constant_schedule(0.02))


def own_rollouts(key, members, statistics):
    """As evosax plays. Only the steps up to an episode's end count, after which its clock is 0 again."""
    returns, statistics, info = PROBLEM.eval(key, members, statistics)
    return returns, statistics, ((info["env_states"][1].time == 0).argmax(axis=-1) + 1).sum()


def tuned_rollouts(key, members, statistics):
    """Written for speed: it stops when all episodes have ended, and has no resets, new keys or normaliser."""
    env, parameters = PROBLEM.env, PROBLEM.env_params

    def step(weights, seen, state):
        return env.step_env(key, state, POLICY.apply(weights, seen), parameters)

    def advance(carried):
        seen, states, is_live, returns, lengths = carried
        seen, states, rewards, terminated, _ = jax.vmap(step)(members, seen, states)
        returns, lengths = returns + is_live * rewards, lengths + is_live
        return seen, states, is_live & ~terminated & (lengths < PROBLEM.episode_length), returns, lengths

    starts = jax.vmap(lambda _: env.reset_env(key, parameters))(jnp.arange(MEMBERS))
    first = *starts, jnp.ones(MEMBERS, bool), jnp.zeros(MEMBERS), jnp.zeros(MEMBERS, int)
    *_, returns, lengths = jax.lax.while_loop(lambda carried: carried[2].any(), advance, first)
    return returns, statistics, lengths.sum()


@jax.jit
def start(key):
    members = jax.vmap(PROBLEM.sample)(jax.random.split(key, MEMBERS))
    return key, STRATEGY.init(key, members, jnp.zeros(MEMBERS), STRATEGY.default_params), PROBLEM.init(key)


@partial(jax.jit, static_argnums=0)
def generation(play, key, state, statistics):
    key, ask_key, play_key, tell_key = jax.random.split(key, 4)
    members, state = STRATEGY.ask(ask_key, state, STRATEGY.default_params)
    returns, statistics, frames = play(play_key, members, statistics)
    return (
        key,
        STRATEGY.tell(tell_key, members, -returns, state, STRATEGY.default_params)[0],
        statistics,
        frames,
    )


def rate(play, seed: int, limit: int) -> float:
    began, carried, frames = time.process_time(), start(jax.random.key(seed)), 0
    while frames < limit:
        *carried, taken = generation(play, *carried)
        frames += int(taken)
    return frames / (time.process_time() - began)


if __name__ == "__main__":
    for way, *numbers in map(str.split, sys.stdin):
        print(rate({"own": own_rollouts, "tuned": tuned_rollouts}[way], *map(int, numbers)), flush=True)
