"""Whole runs with the default's lineages: the open one, the protected one and an island."""

from contextlib import closing

import gymnasium
import numpy as np
import pandas as pd
import pytest

import erl
from erl import storage
from erl.cli import main
from erl.errors import InputError
from erl.hybrid import log_rows
from erl.hybrid.build.engine import assemble
from erl.rollout.runners import open_runner
from tests import own_evolution
from tests.runs import TINY, assert_same_run, log, tiny
from tests.stopped_runs import killed_runs, linux_only

# Where frames are expensive, the lineages play few members at a time, so their generations span several rows.
# With much exploration, each gets its turns however it scores.
BRISK = {
    "split": "adaptive,exploration=1",
    "frame_cost": 1.9,
    "play": "together",
    "population": 14,
    "protected": 8,
    "island_size": 6,
    "frames": 4000,
}
SIDES = ["learners", "population", "protected", "es-island-0"]
OWN = own_evolution.__name__


@pytest.fixture(scope="module", autouse=True)
def short_trial():
    """The learners would otherwise have all of so short a run to themselves."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("erl.hybrid.scheduler.TRIAL_FRAMES", 300)
        yield


class Mirror(gymnasium.Env):
    """It pays for an action equal to the observation, which a linear policy soon finds."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, unit=1.0):
        self._unit = unit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._sign = np.ones(1, np.float32)
        return self._sign, {}

    def step(self, action):
        reward, self._sign = float(action[0] * self._sign[0]), -self._sign
        return self._sign, self._unit * reward, False, False, {}


# Learners that cannot learn, beside a population that cannot change.
HOPELESS = BRISK | {
    "split": "adaptive",
    "env": f"{__name__}:Mirror",
    "learners": "td3,learning_rate=1e-12,noise=0.01",
    "warmup_frames": 20,
    "mutation_rate": 0,
    "crossover_rate": 0,
    "population": 3,
    "protected": 0,
    "islands": "es,linear=true",
    "frames": 6000,
}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return erl.train(tiny(tmp_path_factory.mktemp("islands") / "run", **BRISK))


def test_the_log_says_who_got_the_compute(whole):
    sides = whole.log("islands")
    assert sides.side.tolist() == SIDES * len(whole.log())
    np.testing.assert_allclose(sides.groupby("generation").share.sum(), 1)
    assert sides.query("side == 'learners'").share.tolist() == whole.log().gradient_share.tolist()
    assert sides.tail(2).generations.min() >= 1 and sides.tail(2).level.notna().all()
    assert whole.frames == 4000 and main(["plot", str(whole.folder)]) == 0


def test_the_logs_tell_of_every_member_and_of_the_frames_that_the_operators_children_played(whole):
    members, progress = whole.log("population"), whole.log()
    generations = members.groupby(["lineage", "lineage_generation"])
    assert {(name, size) for (name, _), size in generations.size().items()} == {
        ("population", 6),
        ("protected", 8),
    }
    assert (generations.generation.nunique() == 1).all()
    assert (members.groupby("member").lineage.nunique() == 1).all()
    assert members.groupby("lineage").ancestor.count().gt(0).to_dict() == {
        "population": True,
        "protected": False,
    }
    children = members.query("origin in ('mutation', 'crossover', 'clone')").episode_length.sum()
    assert progress.operator_share.iloc[-1] * whole.frames == pytest.approx(children) and children > 0
    assert (progress.episode_length == 20).all()


def test_evaluating_never_changes_training(whole, tmp_path):
    often = erl.train(tiny(tmp_path, **BRISK, eval_every=1))
    assert often.log().test_return.notna().all() and len(often.log()) > whole.log().test_return.count()
    members = (each.log("population").drop(columns=["generation", "frames"]) for each in (often, whole))
    pd.testing.assert_frame_equal(*members, check_exact=True)
    assert often.log("learners").value.tail(2).tolist() == whole.log("learners").value.tail(2).tolist()


def resumed(engine, folder):
    storage.save(folder / "state", "test", engine.state())
    new, replay = assemble(engine.config), engine.portfolio.replay
    new.restore(storage.load(folder / "state", "test"))
    new.portfolio.replay.written = oldest = replay.written - len(replay)
    new.portfolio.replay.extend(replay.read(oldest, replay.written))
    return new


def play_to_the_limit(engine, between=lambda engine: engine):
    """The rows of the logs, the final state, and the lineages that were ever left in mid-generation."""
    rows, unfinished = [], set()
    with closing(open_runner(engine.config, engine.tasks)) as runner:
        while engine.budget.left:
            engine = between(engine)
            unfinished |= {lineage.name for lineage in engine.lineages if lineage.episodes}
            rows.append(log_rows.rows(engine, engine.generation(runner), log_rows.columns(engine), {}))
    return rows, storage.encode("test", engine.state()), unfinished


ONE_LINEAGE = {"protected": 0, "population": 8, "islands": "none"}
RESUMED = {
    "default": {},
    "two episodes each": {
        "fitness_episodes": 2,
        "population": 8,
        "protected": 4,
        "island_size": 4,
        "islands": "genetic",
        "overlap": False,
    },
    "stateful operator": {"selection": f"{OWN}:Impatient", "mutation": "proximal"},
    "behaviour": {"selection": "novelty", "behaviour": f"{OWN}:where_it_ended"},
    "map-elites": ONE_LINEAGE | {"evolution": "map-elites,cells=4"},
    "own breeder and allocator": ONE_LINEAGE | {"evolution": f"{OWN}:Climber", "allocator": f"{OWN}:InTurn"},
    "crashes": {
        "env": "tests.faulty_envs:Drift",
        "env_kwargs": {"fault": "reward", "every": 3},
        "frames": 2500,
    },
}


@pytest.mark.parametrize("name", RESUMED)
def test_a_run_resumes_exactly_in_the_middle_of_a_lineages_generation(tmp_path, monkeypatch, name):

    def engine():
        return assemble(
            tiny(None, **BRISK | {"frames": 3000, "split": "adaptive,exploration=3"} | RESUMED[name])
        )

    *unbroken, unfinished = play_to_the_limit(first := engine())
    *broken, _ = play_to_the_limit(engine(), lambda each: resumed(each, tmp_path))
    assert unfinished == {lineage.name for lineage in first.lineages}
    assert broken == unbroken and first.lineages[0].generation > 1


class Watcher:
    """Selects the first member alone, and notes what each instance was called with."""

    calls = None

    def __init__(self):
        self.seen = []
        Watcher.calls.append(self.seen)

    def __call__(self, fitness, count, rng, *, context):
        self.seen.append((len(fitness), context.generation))
        return np.zeros(count, int)

    def state(self):
        return None

    def restore(self, state):
        pass


def test_the_users_operators_breed_every_genetic_member_with_an_instance_for_each_lineage(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(Watcher, "calls", [])
    members = erl.train(tiny(tmp_path, **BRISK, selection=Watcher, boltzmann_share=0)).log("population")
    bred = members.dropna(subset="fate").groupby("lineage").lineage_generation.max()
    assert [each for each in Watcher.calls if each] == [
        [(size, generation + 1) for generation in range(bred[name])]
        for name, size in [("population", 6), ("protected", 8)]
    ]
    for name, own in members.groupby("lineage"):
        firsts = own.groupby("lineage_generation").member.first()
        children = own.query("origin in ('mutation', 'crossover', 'clone')")
        assert (
            children.parents.astype(float).tolist() == firsts[children.lineage_generation - 1].tolist() != []
        ), name


class Forgetful(own_evolution.Climber):
    """It has nothing to tell before it has seen a generation."""

    def conclude(self, context):
        self.best = context.genomes[0]

    def breed(self, context, count, rng):
        self.conclude(context)
        return super().breed(context, count, rng)

    def favourite(self):
        return self.best

    def log(self):
        return {"step": len(self.best)}


@pytest.mark.parametrize("evolution", ["genetic", "es", "map-elites,cells=4", Forgetful], ids=str)
def test_a_run_has_a_champion_and_plots_before_any_lineage_has_finished_a_generation(tmp_path, evolution):
    settings = {"population": 400, "protected": 0, "evolution": evolution, "frames": 2500, "eval_every": 1}
    progress = erl.train(tiny(tmp_path, **BRISK | settings, tensorboard=evolution == "genetic")).log()
    assert (
        len(progress) > 1 and progress.fitness_best[:-1].isna().all() and progress.test_return.notna().all()
    )
    if evolution == "genetic":
        assert main(["plot", str(tmp_path)]) == 0 and list(tmp_path.rglob("events.out.*"))


def test_workers_and_extending_change_no_byte(whole, tmp_path):
    erl.train(tiny(tmp_path, **BRISK | {"frames": 2100, "workers": 2}))
    erl.resume(tmp_path, frames=4000)
    assert_same_run(whole.folder, tmp_path)


@linux_only
def test_kills_change_no_byte(tmp_path):
    settings = TINY | BRISK | {"checkpoint_every": 400, "frames": 1500, "population": 4, "protected": 2}
    settings["island_size"] = 2
    begun, checkpointed = killed_runs(tmp_path, 2, settings)
    assert checkpointed > 1
    for folder in begun:
        erl.resume(folder)
        assert_same_run(tmp_path / "unbroken", folder)
    assert log(tmp_path / "unbroken", "islands").generations.tail(3).all()


def test_a_leading_island_gets_the_compute_and_is_the_champion(tmp_path):
    run = erl.train(tiny(tmp_path, **HOPELESS))
    assert run.log().champion_origin.iloc[-1] == "es-island-0" and run.test_return > 18
    assert run.log("islands").query("side == 'es-island-0'").share.max() > 0.5
    assert run.policy.act([-1.0])[0] < -0.9


def test_few_of_an_islands_episodes_enter_replay_and_no_migrant_enters_it():
    engine = assemble(tiny(None, **HOPELESS | {"population": 2, "islands": "genetic", "island_size": 8}))
    runner, island, own_frames = open_runner(engine.config, engine.tasks), engine.lineages[-1], 0
    shared, record = [], engine.members.record

    def noting_the_islands(step, results):
        episodes = record(step, results)
        played = [id(each.episode) for each in dict(engine.members.split(step, results))[island]]
        shared.extend(each.length for each in episodes if id(each) in played)
        return episodes

    engine.members.record = noting_the_islands
    while engine.budget.left:
        own_frames += 20 * sum(map(len, engine.generation(runner).rollouts.values()))
        assert not any(member.ancestor for member in island.population.members)
    assert 0 < sum(shared) < min(own_frames, 8 * 20 * island.generation)
    assert any(member.ancestor for member in engine.population.members)


def test_the_unit_of_rewards_changes_no_decision_of_the_default(tmp_path):
    small, large = (
        erl.train(
            tiny(
                tmp_path / str(n),
                **BRISK | {"frames": 3000},
                env=f"{__name__}:Mirror",
                env_kwargs={"unit": 2.0**n},
            )
        )
        for n in (-14, 14)
    )
    assert small.log("islands").share.tolist() == large.log("islands").share.tolist()
    assert small.log("learners").updates.tolist() == large.log("learners").updates.tolist()
    assert large.test_return == pytest.approx(2**28 * small.test_return)


@pytest.mark.parametrize(
    "changes",
    [{"split": "fixed"}, {"learners": "none"}, {"population": 0}, {"frame_cost": 5}, {"islands": "none"}],
    ids=str,
)
def test_some_runs_have_no_islands(tmp_path, changes):
    assert erl.train(tiny(tmp_path, frames=20, **changes)).config.islands == ()
    assert not (tmp_path / "islands.csv").exists()


def test_an_island_without_a_population_is_logged(tmp_path):
    run = erl.train(tiny(tmp_path, frames=20, population=0, islands="es"))
    assert run.log("islands").side.tolist() == ["learners", "es-island-0"]


def lineage_sizes(**settings):
    engine = assemble(erl.Config(**{"env": "Pendulum-v1", "frame_cost": 0.1, "hidden": 4} | settings))
    sizes = [len(each.population.members) for each in engine.lineages if not each.is_island]
    assert (engine.config.population, engine.config.protected) == (sum(sizes), sum(sizes[1:]))
    return sizes


def test_protected_members_are_part_of_a_given_population_and_are_added_to_the_default_one():
    open_members, protected = lineage_sizes()
    assert lineage_sizes(protected=protected) == [open_members, protected]
    assert lineage_sizes(protected=40) == [open_members, 40] and lineage_sizes(protected=0) == [open_members]
    assert lineage_sizes(population=12, protected=3) == [9, 3]
    assert sum(sizes := lineage_sizes(population=40)) == 40 and len(sizes) == 2


@pytest.mark.parametrize(
    "changes",
    [
        {"split": "fixed"},
        {"learners": "none"},
        {"frame_cost": 5},
        {"env": "FrozenLake-v1"},
        {"evolution": "es"},
    ],
    ids=str,
)
def test_some_runs_have_no_protected_members(changes):
    assert len(lineage_sizes(**changes)) == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"islands": "es", "learners": "none"}, "Use --evolution"),
        ({"islands": "map-elites"}, "needs the members' behaviour"),
        ({"protected": 2, "learners": "none"}, "Leave --protected out"),
        ({"protected": 2, "evolution": "es"}, "need --evolution genetic"),
        ({"protected": 1}, "each lineage needs 2 members"),
        ({"protected": 4}, "Of a population of 5, 4 cannot be protected"),
        ({"protected": 2, "population": 0}, "Raise --population"),
        ({"protected": -1}, "protected"),
        ({"islands": "ess"}, "es"),
    ],
)
def test_lineages_that_cannot_work_are_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        erl.train(tiny(tmp_path / "run", **changes))
    assert not (tmp_path / "run").exists()
