"""What a run spends on its function, how it finds noise, and its log of improvements."""

import itertools

import numpy as np
import pytest

import erl
from tests.runs import assert_same_run
from tests.stopped_runs import crashed

STRATEGIES = ["genetic", "plus,mu=1,lambda=1", "comma,mu=2,lambda=6", "de", "cma", "es", "cem"]


def bowl(genomes, rng):
    return -((genomes - 0.3) ** 2).sum(axis=1)


def train(out, objective, options=None, **settings):
    options = {"genes": 3} | (options or {})
    return erl.train(erl.Config(objective=objective, objective_kwargs=options, out=out, **settings))


@pytest.mark.parametrize("evolution", STRATEGIES)
def test_the_improvements_are_those_of_the_functions_own_record(evolution, tmp_path):
    seen = []

    def recorded(genomes, rng):
        seen.extend(bowl(genomes, rng).tolist())
        return bowl(genomes, rng)

    run = train(tmp_path, recorded, evolution=evolution, frames=333)
    best = np.maximum.accumulate(seen)
    rises = np.flatnonzero(np.diff(best, prepend=-np.inf) > 0)
    logged = np.loadtxt(tmp_path / "improvements.csv", delimiter=",", skiprows=1)
    assert len(seen) == 333 and run.test_return == best[-1] == bowl(run.best[None], None)
    assert logged[:, 1].tolist() == (rises + 1).tolist() and logged[:, 2].tolist() == best[rises].tolist()
    assert len(set(seen)) >= 333 - 12 or evolution == "genetic", "few vectors are evaluated twice"


@pytest.mark.parametrize(
    "settings",
    [
        *({"objective": "rastrigin,genes=3", "evolution": each} for each in STRATEGIES[1:5]),
        {"objective": "rastrigin,genes=3,noise=1", "evolution": "plus,mu=3,lambda=2"},
        {"objective": "trap,genes=2,block=2", "evolution": "cma,growth=2"},
        {"objective": "tsp,genes=8", "population": 20},
        {"objective": "zdt,function=1,genes=4", "population": 20},
        {"objective": f"{__file__}:bowl,genes=3", "evolution": "es"},
    ],
    ids=lambda each: "-".join(map(str, each.values()))[-30:],
)
def test_a_crashed_run_and_an_extended_one_end_as_the_unbroken_one(settings, tmp_path):
    whole = erl.train(erl.Config(**settings, frames=400, out=tmp_path / "whole"))
    erl.resume(crashed(settings | {"frames": 400, "out": tmp_path / "crashed", "checkpoint_every": 60}, 250))
    erl.train(erl.Config(**settings, frames=237, out=tmp_path / "short"))
    erl.resume(tmp_path / "short", frames=400)
    for other in (tmp_path / "crashed", tmp_path / "short"):
        assert_same_run(whole.folder, other)
        for file in [*whole.folder.glob("front.csv"), whole.folder / "improvements.csv"]:
            assert file.read_bytes() == (other / file.name).read_bytes()


@pytest.mark.parametrize("evolution", ["genetic", "plus,mu=1,lambda=1", "cma"])
@pytest.mark.parametrize("is_noisy_from", [-1e9, -0.01], ids=["everywhere", "near the top"])
def test_noise_that_does_not_come_from_the_given_generator_is_found(evolution, is_noisy_from, tmp_path):
    own = np.random.default_rng(0)

    def simulator(genomes, rng):
        exact = bowl(genomes, rng)
        return exact + (exact > is_noisy_from) * own.normal(0, 0.01, len(exact))

    run = train(tmp_path, simulator, evolution=evolution, frames=800, test_episodes=400)
    assert run.test_return == pytest.approx(bowl(run.best[None], None)[0], abs=0.002)
    assert run.log("improvements").fitness.max() > run.test_return + 0.005


def test_rounding_that_depends_on_the_batch_is_not_noise(tmp_path):
    run = train(tmp_path, lambda genomes, rng: bowl(genomes, rng) * (1 + 1e-15 * len(genomes)), frames=500)
    assert run.log().evaluation_frames.iloc[-1] == 0


def test_the_user_may_say_whether_there_is_noise(tmp_path):
    seen = []

    def shuffles(genomes, rng):
        seen.extend(map(tuple, rng.permutation(genomes)))
        return bowl(genomes, rng)

    train(tmp_path / "exact", shuffles, {"noisy": False}, evolution="de", frames=200)
    assert len(seen) == len(set(seen)) == 200
    assert train(tmp_path / "noisy", bowl, {"noisy": "yes"}, frames=200).log().evaluation_frames.iloc[-1] > 0


def test_an_option_that_the_function_takes_is_its_own(tmp_path):
    def own(genomes, rng, genome, reference):
        return np.full(len(genomes), len(genome) + reference)

    assert train(tmp_path, own, {"genome": "ACGT", "reference": 3}, frames=20).test_return == 7


def test_the_one_plus_one_ea_logs_few_rows_and_its_exact_hitting_time(tmp_path):
    run = train(tmp_path, "onemax,genes=40", evolution="plus,mu=1,lambda=1", frames=2000)
    progress, improvements = run.log(), run.log("improvements")
    assert progress.generation.equals(progress.frames) and len(progress) < 160
    assert improvements.fitness.iloc[-1] == 0 and improvements.frames.equals(improvements.generation)
    assert (tmp_path / "best.txt").read_text() == "1\n" * 40 and run.best.dtype == np.int64


@pytest.mark.parametrize("evolution", ["genetic", "cem", "comma,mu=2,lambda=10"])
def test_an_ordinary_population_logs_every_generation(evolution, tmp_path):
    run = train(tmp_path, "sphere,genes=2,noise=1", evolution=evolution, population=10, frames=1300)
    assert run.log().generation.tolist() == list(range(1, 131))
    assert run.log("population").generation.tolist() == np.arange(1, 131).repeat(10).tolist()


def test_how_many_generations_are_logged_changes_no_result(tmp_path):
    settings = {"evolution": "comma,mu=2,lambda=4", "frames": 900}
    few, every = (
        train(tmp_path / str(each), "rastrigin,noise=1", **settings, eval_every=each) for each in ("auto", 1)
    )
    assert len(every.log()) == 225 and few.log().generation[:100].tolist() == list(range(1, 101))
    members = every.log("population")
    assert len(few.log()) < 115 and few.log("improvements").equals(every.log("improvements"))
    logged = members[members.generation.isin(few.log().generation)].reset_index(drop=True)
    assert few.log("population").equals(logged)


def test_a_function_that_spawns_generators_resumes_exactly(tmp_path):
    def parallel(genomes, rng):
        return bowl(genomes, rng) + [each.normal() for each in rng.spawn(len(genomes))]

    whole = train(tmp_path / "whole", parallel, frames=400)
    erl.resume(train(tmp_path / "short", parallel, frames=250).folder, frames=400, objective=parallel)
    assert_same_run(whole.folder, tmp_path / "short")


def test_a_stop_does_not_wait_for_many_slow_generations(tmp_path, monkeypatch):
    clock = itertools.count()
    monkeypatch.setattr("erl.functions.loop._SECONDS_BEFORE_STOP", -1)
    monkeypatch.setattr("erl.runs.stopping.Stopper.due", property(lambda self: next(clock) > 150))
    settings = {"evolution": "plus,mu=1,lambda=1", "frames": 300}
    stopped = train(tmp_path / "stopped", "onemax,genes=99", **settings)
    monkeypatch.undo()
    assert 100 < stopped.frames <= 151 and erl.resume(stopped.folder).finished
    assert_same_run(train(tmp_path / "whole", "onemax,genes=99", **settings).folder, stopped.folder)


def test_genes_have_all_the_precision_of_float64(tmp_path):
    def ridge(genomes, rng):
        gaps = genomes - 3.3
        return -(gaps[:, 0] ** 2 + 100 * np.sqrt((gaps[:, 1:] ** 2).sum(axis=1)))

    run = train(tmp_path, ridge, {"genes": 2, "low": -5, "high": 5}, evolution="cma", frames=1800)
    assert run.test_return > -1e-8 and np.array_equal(np.loadtxt(tmp_path / "best.txt"), run.best)
