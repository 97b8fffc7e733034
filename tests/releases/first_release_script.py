"""A user's script, written against the first release, that calls every public name. Never adapt it."""

import gymnasium
import numpy as np

import erl
import populations
from erl.envs.bit_flip import BitFlipEnv
from erl.envs.placement.env import MemoryPlacementEnv
from erl.envs.placement.yardsticks import greedy_search, optimum, random_search
from erl.studies import compare
from populations import Context, Layout, Segment, crossover, mutation, selection

SMALL = {"hidden": [4], "critic_hidden": [4], "max_episode_steps": 10, "warmup_frames": 20, "workers": 0}
SMALL |= {"test_episodes": 2, "validation_episodes": 2, "population": 5, "batch_size": 8}
called = set()


def pick(fitness, count, rng):
    options = {
        selection.tournament: {"size": 2},
        selection.truncation: {"fraction": 0.4},
        selection.rank: {"pressure": 1.5},
        selection.proportional: {"window": True},
        selection.universal: {"window": True},
        selection.softmax: {"temperature": 2.0, "standardise": False},
        selection.random: {},
    }
    choices = [operator(fitness, count, rng, **given) for operator, given in options.items()]
    assert all(indices.shape == (count,) for indices in choices)
    called.add("selection")
    return choices[0]


def shake(genomes, layout, rng, *, context):
    assert isinstance(layout, Layout) and isinstance(context, Context)
    assert genomes.shape[1] == layout.size and context.states.shape == (256, 3)
    assert context.critic(context.states, np.zeros((256, 1))).shape == (256,)
    for segment, view in zip(layout.segments, layout.views(genomes), strict=True):
        assert isinstance(segment, Segment) and segment.name.startswith(segment.role)
        assert view.shape[1:] == segment.shape and view[0].size == segment.stop - segment.start
        assert np.shares_memory(segment.view(genomes), genomes)
    genomes = mutation.ssne(genomes, layout, rng, fraction=0.2, strength=0.1, limit=50.0)
    genomes = mutation.gaussian(genomes, layout, rng, sigma=0.01)
    called.add("mutation")
    return mutation.proximal(genomes, layout, rng, context=context, sigma=0.01)


def blend(first, second, layout, rng, *, context):
    children = crossover.ssne(first, second, layout, rng, share=0.5)
    called.add("crossover")
    return crossover.distillation(children, second, layout, rng, context=context, steps=2, learning_rate=0.01)


def make_env():
    return gymnasium.make("Pendulum-v1")


operators = {"selection": pick, "mutation": shake, "crossover": blend}
config = erl.Config(env=make_env, frames="0.3k", crossover_rate=1, **operators, **SMALL).replace(out="run")
rows = []
run = erl.train(config, on_generation=rows.append)
assert isinstance(run, erl.Run) and run.finished and run.frames == run.config.frames == 300
assert run.folder.name == "run" and run.test_return == rows[-1]["test_return"]
assert called == {"selection", "mutation", "crossover"} <= set(populations.__all__)
assert len(run.log()) == len(rows) and len(run.log(name="population")) == 5 * len(rows)
run = erl.resume(run.folder, on_generation=rows.append, frames=400, workers=0, env=make_env, **operators)
assert run.frames == rows[-1]["frames"] == 400

run.policy.save("best.safetensors")
policy = erl.load_policy("best.safetensors")
assert isinstance(policy, erl.Policy) and policy.info["test_return"] == run.test_return
assert {"env", "origin", "frames", "test_seeds", "test_return", "test_std"} <= set(policy.info)
actions, state = policy.predict(np.eye(3), state=None, episode_start=None, deterministic=True)
assert state is None and np.array_equal(actions[0], policy.act([1.0, 0.0, 0.0]))
result = erl.evaluate(policy, episodes=2, seed=7, env="Pendulum-v1", env_kwargs={"g": 9.0}, video="film.gif")
assert {"env", "episodes", "mean", "std", "returns", "seeds", "info"} <= set(result)
assert result["seeds"] == [7, 8] and result["mean"] == np.mean(result["returns"])

assert issubclass(erl.RunError, RuntimeError) and issubclass(erl.InputError, ValueError)
try:
    erl.Config(env="Pendulum-v1", population=-1)
except erl.InputError:
    called.add("refusal")
assert "refusal" in called

variants = {"rank": {"selection": "populations.selection:rank"}, "plain": {}}
study = compare(
    env="CartPole-v1", variants=variants, seeds=2, frames=100, jobs=1, rerun_changed=False, **SMALL
)
assert erl.studies.compare is compare and len(study.runs) == 4 and len(study.pairs) == 1
assert all(len(table) for table in (study.summary, study.overall, study.improvement, study.curves))

chip = MemoryPlacementEnv("resnet50")
best = optimum(chip.simulator, time_limit=1)
assert best.placement.shape == (57, 2) and best.bound >= best.speedup - 1e-6
assert greedy_search(chip, evaluations=20).speedup > 0
assert random_search(chip, evaluations=5, rng=np.random.default_rng(0), repair=True).speedup > 0
assert BitFlipEnv(bits=3).action_space == gymnasium.make("erl/BitFlip-v0", bits=3).action_space
print(erl.__version__, "ran to the end")
