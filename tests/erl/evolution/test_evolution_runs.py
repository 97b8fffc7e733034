"""Whole runs with behaviour, stateful operators, strategies and archives."""

import json

import gymnasium
import numpy as np
import pytest

import erl
from erl.cli import main
from populations import characterise
from tests.own_evolution import Impatient, where_it_ended
from tests.runs import ROOT, TINY, UNPROBED, assert_same_run, log, tiny
from tests.stopped_runs import checkpoints, crashed, killed_runs, linux_only

OWN = f"{ROOT}/tests/own_evolution.py"
MAZE = {"env": "erl/Maze-v0", "learners": "none", "frames": 400}


def contexts_of(out, **settings):
    seen = []

    def spy(fitness, count, rng, *, context):
        seen.append(context)
        return rng.integers(len(fitness), size=count)

    return erl.train(tiny(out, selection=spy, **MAZE | settings)), seen


def test_an_operator_sees_the_generation_as_it_is_logged(tmp_path):
    run, seen = contexts_of(tmp_path, fitness_episodes=2, frames=600)
    members = run.log("population")
    assert [(each.generation, each.frames) for each in seen] == [(1, 200), (2, 400), (3, 600)]
    for context in seen:
        rows = members[members.generation == context.generation]
        assert context.returns.shape == context.lengths.shape == (5, 2) and context.behaviour is None
        assert context.returns.mean(axis=1) == pytest.approx(rows.fitness)
        assert ((context.ages > 0) == (rows.origin == "elite")).all() and (context.lengths == 20).all()
        assert context.genomes.shape == (5, context.layout.size) and not context.genomes.flags.writeable


def test_every_way_to_name_a_behaviour_gives_the_same_one(tmp_path):
    ways = ["position", "observation", "observation[0,1]", f"{OWN}:where_it_ended", where_it_ended]
    behaviours = [
        contexts_of(tmp_path / str(workers), behaviour=[*ways, "position:max"], workers=workers)[1][
            -1
        ].behaviour
        for workers in (0, 1)
    ]
    np.testing.assert_array_equal(*behaviours)
    *ends, peaks = np.split(behaviours[0], 6, axis=1)
    assert ends[0].std() > 0 and (peaks >= ends[0]).all()
    np.testing.assert_allclose(ends, [ends[0]] * 5, atol=1e-6)
    assert not [name for name in log(tmp_path / "0", "population") if "position" in name]


@pytest.mark.parametrize(
    "changes",
    [
        {"selection": f"{OWN}:Impatient,patience=3"},
        {"selection": "novelty,share=0.5"},
        {"evolution": "es,linear=true"},
    ],
    ids=["own", "novelty", "es"],
)
def test_crashes_change_no_byte(tmp_path, changes):
    settings = TINY | MAZE | UNPROBED | {"frames": 650, "checkpoint_every": 200, "population": 4} | changes
    erl.train(erl.Config(**settings, out=tmp_path / "unbroken"))
    for frames in (240, 350, 560):
        folder = crashed(settings | {"out": tmp_path / str(frames)}, frames)
        assert checkpoints(folder)
        erl.resume(folder)
        assert_same_run(tmp_path / "unbroken", folder)


@linux_only
def test_kills_change_no_byte_of_an_archive(tmp_path):
    own = {"frames": 450, "checkpoint_every": 100, "evolution": "map-elites", "behaviour": "position"}
    begun, checkpointed = killed_runs(tmp_path, 3, TINY | MAZE | UNPROBED | own)
    assert checkpointed > 2
    archive = tmp_path / "unbroken" / "archive.safetensors"
    for folder in begun:
        erl.resume(folder)
        assert_same_run(tmp_path / "unbroken", folder)
        assert archive.read_bytes() == (folder / archive.name).read_bytes()


@pytest.mark.parametrize(
    ("changes", "origins"),
    [
        ({"evolution": "map-elites"}, {"gradient", "crossover", "migrant"}),
        ({"evolution": "es,adam=true", "population": 4}, {"sample", "mean", "migrant"}),
        ({"evolution": "es,linear=true", "population": 4}, {"sample"}),
        ({"evolution": f"{OWN}:Climber", "allocator": f"{OWN}:InTurn"}, {"elite", "mutation", "migrant"}),
    ],
)
def test_with_learners_an_extended_run_is_the_unbroken_one(tmp_path, changes, origins):
    settings = {"learners": ["td3", "sac"], "split": "fixed"} | changes
    whole = erl.train(tiny(tmp_path / "whole", **settings))
    erl.train(tiny(tmp_path / "extended", frames=700, **settings))
    erl.resume(tmp_path / "extended", frames=whole.frames)
    assert_same_run(tmp_path / "whole", tmp_path / "extended")
    assert set(whole.log("population").origin) - {"initial"} - ({"mutation"} - origins) == origins
    if "allocator" in changes:
        learners = whole.log("learners").query("1 < generation < 6")
        assert learners.query("learner == 'td3-0'").rollouts.tolist() == [0, 3, 0, 3]
        assert not learners.query("learner == 'sac-1'").update_share.any()
        assert whole.log().step.iloc[1] == pytest.approx(0.3 * 0.97**2)


def test_each_run_has_its_own_instance(tmp_path):
    shared = Impatient()
    for name, choice in enumerate([shared, shared, Impatient]):
        erl.train(tiny(tmp_path / str(name), selection=choice, **MAZE))
        assert_same_run(tmp_path / "0", tmp_path / str(name))


def test_any_cell_is_a_policy_that_earns_its_fitness_again(tmp_path, capsys):
    class Still(gymnasium.Wrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset(seed=0)

    run = erl.train(tiny(tmp_path, evolution="map-elites", wrapper=[Still], **MAZE | {"frames": 1050}))
    archive = erl.load_archive(tmp_path)
    last = run.log().iloc[-1]
    assert last.qd_score == pytest.approx((archive.fitness - last.qd_offset).clip(0).sum())
    assert archive.fitness[0] == run.log().fitness_best.max()
    for cell, fitness in list(zip(archive.cells, archive.fitness, strict=True))[::3]:
        found = erl.evaluate(tmp_path, cell=cell, episodes=1, wrapper=[Still])["mean"]
        assert found == pytest.approx(fitness, abs=1e-4)

    cell = ",".join(map(str, archive.cells[1]))
    assert main(["export", str(tmp_path), "--cell", cell]) == main(["plot", str(tmp_path)]) == 0
    assert (tmp_path / f"cell-{cell.replace(',', '-')}.onnx").exists() and (
        tmp_path / "plot-archive.png"
    ).exists()
    for cell, message in (("31,31", "is empty. The nearest"), ("3", "grid of 32 x 32")):
        assert main(["evaluate", str(tmp_path), "--cell", cell]) == 2 and message in capsys.readouterr().err


def test_a_linear_policy_is_exported_and_trained_on(tmp_path):
    first = erl.train(tiny(tmp_path / "first", evolution="es,linear=true", **MAZE))
    assert main(["export", str(first.folder)]) == 0
    more = erl.train(tiny(tmp_path / "more", evolution="es,linear=true", init_policy=first.folder, **MAZE))
    assert more.log().fitness_mean[0] > first.log().fitness_mean[0]
    wider = erl.train(tiny(tmp_path / "wider", init_policy=first.folder, **MAZE | {"learners": "sac"}))
    assert wider.log().fitness_best[0] == pytest.approx(first.log().test_return.iloc[-1], abs=0.1)
    with pytest.raises(erl.InputError, match="needs hidden layers of 4 or more"):
        erl.train(tiny(tmp_path / "narrow", init_policy=first.folder, hidden=(8, 3), **MAZE))


class Recording:
    def __init__(self):
        self.seen = []

    def __call__(self, fitness, count, rng):
        self.seen.append({"best": range(count)})
        return np.zeros(count, int)


class Unstorable(Recording):
    def state(self):
        return self.seen

    def restore(self, state):
        self.seen = state


class WithoutRestore(Recording):
    def state(self):
        return []


class TooFewChildren:
    def breed(self, context, count, rng):
        return context.genomes[:1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"selection": Unstorable}, r"state\(\)\[0\]\['best'\] is a range"),
        ({"selection": WithoutRestore}, "needs both state"),
        ({"selection": "novelty,neighbours=0"}, "neighbours must be a whole number"),
        ({"selection": "lexicase,epsilon=-1"}, "epsilon must be 0 or more"),
        (
            {"evolution": TooFewChildren},
            r"returned the shape \(1, 114\) from breed; it must return \(5, 114\)",
        ),
        ({"evolution": where_it_ended}, "must be a class with a method breed"),
        ({"evolution": "es", "selection": "tournament"}, "uses no selection operator"),
        ({"evolution": "map-elites", "selection": "novelty"}, "uses no selection operator"),
        ({"evolution": "cem", "crossover": "uniform"}, "uses no crossover operator"),
        ({"evolution": "es", "mutation": "gaussian"}, "uses no mutation operator"),
        ({"evolution": "map-elites,cells=[2,2,2]"}, "one for each of 2 entries"),
        ({"evolution": "map-elites,cells=9999"}, "over 10,000,000 cells"),
        ({"evolution": "map-elites,low=1,high=0"}, "low must be below high"),
        ({"behaviour": "observation[2]"}, "observation's 2 entries"),
        ({"behaviour": "positon"}, "No episode has had the behaviour 'positon'"),
        ({"behaviour": lambda episode: None}, "must return a number"),
        ({"allocator": TooFewChildren, "learners": "td3"}, r"class with shares\(standing\)"),
    ],
)
def test_a_mistake_is_named_before_any_generation_is_logged(tmp_path, changes, message):
    rows = []
    with pytest.raises(erl.InputError, match=message):
        erl.train(tiny(tmp_path, **MAZE | changes), on_generation=rows.append)
    assert not rows


def test_the_operators_command_takes_operators_with_a_context(capsys, monkeypatch):
    monkeypatch.setattr(characterise, "_MEMBERS_FOR_TAKEOVER", 0)  # only the intensity is checked
    specs = ["lexicase", "novelty", "sharing", "nsga2", f"{OWN}:Impatient"]
    assert main(["operators", "--selection", *specs, "--population", "20", "--noise", "0", "--json"]) == 0
    intensity = {row["operator"]: row["intensity"] for row in json.loads(capsys.readouterr().out)}
    assert intensity["lexicase"] > 1 and intensity["nsga2"] > 0.1 > abs(intensity["novelty"])
