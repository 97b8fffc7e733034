"""Runs on a function. What they share with every loop is in tests/erl/hybrid/test_contract.py."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import erl
from erl.cli import main
from tests.runs import assert_same_run
from tests.stopped_runs import crashed, killed_runs, linux_only

HILL = "def f(genomes, rng, top=0.5):\n    return -((genomes - top) ** 2).sum(axis=1)\n"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def hill(genomes, rng):
    return -((genomes - 0.5) ** 2).sum(axis=1)


def settings(objective, options=None, **changes):
    own = {"objective": objective, "objective_kwargs": {"genes": 4} | (options or {})}
    return own | {"frames": 200, "population": 10} | changes


def train(*arguments, **changes):
    return erl.train(erl.Config(**settings(*arguments, **changes)))


@pytest.mark.parametrize(("frames", "repeats"), [(1, 1), (7, 1), (203, 1), (2, 3), (200, 3)])
@pytest.mark.parametrize("noise", [0, 1])
def test_frames_and_evaluation_frames_are_exactly_the_rows_that_the_function_saw(frames, repeats, noise):
    rows = []

    def counted(genomes, rng):
        rows.append(len(genomes))
        return hill(genomes, rng) + (rng.random(len(genomes)) if noise else 0)

    run = train(counted, frames=frames, fitness_episodes=repeats)
    last = run.log().iloc[-1]
    assert last["frames"] == frames and frames + last["evaluation_frames"] == sum(rows)
    if noise:
        assert run.log("population")["fitness"].count() == frames // repeats
    else:
        assert sum(rows) == frames


def test_a_files_function_is_maximised_and_its_best_vector_is_at_hand(capsys):
    Path("my.py").write_text(HILL)
    assert main(["--objective", "my.py:f,genes=5,top=3", "--frames", "3000"]) == 0
    assert "runs/f-seed0, and its best vector in best.txt" in capsys.readouterr().out
    run = erl.resume("runs/f-seed0")
    np.testing.assert_allclose(run.best, 3, atol=0.1)  # beyond the default range, which does not bind
    assert np.array_equal(np.loadtxt("runs/f-seed0/best.txt"), run.best)
    assert run.test_return == -((run.best - 3) ** 2).sum() == run.log("population")["fitness"].max()
    with pytest.raises(erl.InputError, match=r"run\.best"):
        erl.load_policy(run.folder)
    Path("my.py").unlink()
    assert main(["evaluate", "runs/f-seed0", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["returns"] == [run.test_return] * 10


def test_a_given_range_binds_each_gene():
    high = np.array([0.1, 0.2, 0.3, 9])
    run = train(hill, {"low": 0, "high": high}, frames=2000)
    assert (run.best <= high).all() and np.allclose(run.best, [0.1, 0.2, 0.3, 0.5], atol=0.02)
    assert erl.resume(run.folder, frames=2100).finished


def test_the_test_return_is_unbiased_where_the_best_fitness_is_not():
    runs = [train("sphere,noise=5", seed=seed, frames=300, test_episodes=25) for seed in range(20)]
    errors = [run.test_return + (run.best**2).sum() for run in runs]
    assert abs(np.mean(errors)) < 3 / 20**0.5 and 0.5 < np.std(errors) < 1.5
    assert np.mean([run.log("population")["fitness"].max() for run in runs]) > 5


def test_evaluating_never_changes_training_and_loses_no_record():
    often, once = (train("rastrigin,noise=1", eval_every=every).log("population") for every in (1, 10**6))
    assert often.equals(once)

    class RandomSearch:
        def breed(self, context, count, rng):
            return rng.uniform(-5, 5, (count, 4))

    run = train("rastrigin", evolution=RandomSearch, eval_every=10**6)
    assert run.test_return == run.log("population")["fitness"].max() > run.log()["fitness_best"].iloc[-1]


def test_an_operator_sees_the_cases_and_the_behaviour():
    seen = []

    def detailed(genomes, rng):
        return {"cases": -(genomes[:, :3] ** 2), "behaviour": genomes[:, 3], "behaviour_range": (-1, 1)}

    def pick(fitness, count, rng, context):
        seen.append(context)
        return rng.integers(len(fitness), size=count)

    train(detailed, selection=pick, fitness_episodes=2)
    genomes = seen[0].genomes.astype(float)
    np.testing.assert_allclose(seen[0].returns, -(genomes[:, :3] ** 2))
    np.testing.assert_allclose(seen[0].fitness, seen[0].returns.mean(axis=1))
    assert np.array_equal(seen[0].behaviour, genomes[:, 3:])
    assert np.array_equal(seen[0].behaviour_range, [[-1], [1]])


def test_a_built_in_problem_gives_its_cases_and_behaviour_to_whatever_may_read_them():
    seen = []

    class Watching:
        def breed(self, context, count, rng):
            seen.append(context)
            return context.genomes

    train("sphere", evolution=Watching, frames=20)
    np.testing.assert_allclose(seen[0].returns, -(seen[0].genomes ** 2))
    np.testing.assert_allclose(seen[0].behaviour, seen[0].genomes.reshape(10, 2, 2).mean(axis=2))


def spoils_its_input(genomes, rng):
    fitness = hill(genomes, rng)
    genomes[:] = np.nan
    return fitness


def reuses_its_output(genomes, rng, kept=np.zeros(1000)):  # noqa: B008
    kept[: len(genomes)] = hill(genomes, rng)
    return kept[: len(genomes)]


@pytest.mark.parametrize(
    "function",
    [
        spoils_its_input,
        reuses_its_output,
        lambda *given: hill(*given)[:, None],
        lambda *given: [*hill(*given)],
    ],
)
def test_harmless_habits_change_nothing(function):
    assert train(function).log("population").equals(train(hill).log("population"))


@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf])
def test_a_member_without_a_finite_score_ranks_last_and_is_counted(fault, caplog):
    faults = []

    def function(genomes, rng):
        faults.extend(genomes[:, 0] > 0)
        return np.where(genomes[:, 0] > 0, fault, hill(genomes, rng))

    run = train(function)
    assert run.best[0] <= 0 and np.isfinite(run.test_return) and caplog.text.count("NaN or infinity") == 1
    assert run.log()["faults"].iloc[-1] == sum(faults) > 0


def risky(genomes, rng, threshold=0):
    """Past the threshold it pays 10, but fails three times in ten."""
    is_bold = genomes[:, 0] > threshold
    return np.where(is_bold, np.where(rng.random(len(genomes)) < 0.3, np.nan, 10), 1)


def test_a_vector_that_fails_at_times_does_not_beat_one_that_never_does():
    for seed in range(3):
        run = train(risky, seed=seed)
        assert run.best[0] <= 0 and run.test_return == 1


def test_failed_evaluations_count_in_the_test_score():
    run = train(risky, {"threshold": -100})
    score = erl.evaluate(run.folder, objective=risky, episodes=200)
    assert score["faults"] > 40 and score["mean"] == pytest.approx(10 * (1 - score["faults"] / 200))
    assert erl.evaluate(run.folder, objective=risky)["mean"] == run.test_return < 10


def test_failures_that_strike_all_vectors_alike_do_not_spoil_the_choice():
    def unreliable(genomes, rng):
        return np.where(rng.random(len(genomes)) < 0.1, np.nan, hill(genomes, rng))

    run = train(unreliable, frames=400)
    assert run.test_return == run.log("population")["fitness"].max()


def test_generations_of_only_nan_are_played_again_after_resuming():
    outage = []

    def function(genomes, rng):
        return hill(genomes, rng) * (np.nan if outage else 1)

    train(function, out="whole")
    config = erl.Config(**settings(function, out="run", checkpoint_every=1))
    with pytest.raises(erl.RunError, match="3 generations in a row"):
        erl.train(config, on_generation=lambda row: row["generation"] == 5 and outage.append(True))
    outage.clear()
    erl.resume("run", objective=function)
    assert_same_run("whole", "run")


def test_a_refusal_in_the_first_generation_leaves_the_folder_free(capsys):
    command = ["--objective", "sphere", "--frames", "100", "--out", "run", "--evolution"]
    assert main([*command, "map-elites,cells=1000000"]) == 2
    assert "10,000,000 cells" in capsys.readouterr().err and not Path("run").exists()
    assert main([*command, "map-elites,cells=10"]) == 0


@pytest.mark.parametrize(
    "words",
    [
        "--env Pendulum-v1 --population 1000 --fitness-episodes 101",
        "--objective sphere --population 10000 --fitness-episodes 11",
        "--env Pendulum-v1 --island-size 200 --fitness-episodes 1000 --play together --frame-cost 0.1",
    ],
)
def test_too_many_fitness_episodes_are_refused(words, capsys):
    assert main([*words.split(), "--frames", "200"]) == 2
    assert "100,000 fitness episodes" in capsys.readouterr().err and not Path("runs").exists()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_lowest_float_may_be_a_penalty():
    run = train(lambda genomes, rng: np.where(genomes[:, 0] < 0.7, -sys.float_info.max, 1.0), eval_every=1)
    assert run.test_return == 1


@pytest.mark.parametrize("frames", [10, 200])
def test_a_function_with_no_finite_score_ends_the_run_until_it_is_mended(frames):
    Path("my.py").write_text(HILL.replace("return", "return float('nan') *"))
    with pytest.raises(erl.RunError, match=r"my\.py:f gave NaN or infinity"):
        train("my.py:f", frames=frames, out="run")
    Path("my.py").write_text(HILL)
    assert erl.resume("run").test_return == train(hill, frames=frames).test_return


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("genomes.sum()", "returned the shape () as its fitness; it must give one number for each of the"),
        ("genomes.sum(axis=0)", "returned the shape (2,)"),
        ("genomes ** 2", "returned the shape (3, 2)"),
        ("None", "returned NoneType None"),
        ("genomes[:, 0], genomes", "More goes in a dict"),
        ("genomes[:, 0] * 1j", "as its fitness"),
        ("{'fitness': genomes[:, 0], 'behavior': genomes}", "Did you mean behaviour"),
        ("{'behaviour': genomes}", "neither fitness nor cases"),
        ("{'cases': genomes.T}", "the shape (2, 3) as its cases"),
        ("{'cases': genomes, 'behaviour': genomes, 'behaviour_range': (1, 0)}", "(lowest, highest)"),
        ("{'objectives': genomes[:, 0]}", "only one objective"),
        ("{'objectives': genomes, 'cases': genomes}", "both cases and objectives"),
        ("1 / 0", "my.py, line 2"),
    ],
)
def test_a_misbehaving_function_is_named_before_a_folder_is_made(body, cause, capsys):
    Path("my.py").write_text(f"def f(genomes, rng):\n    return {body}\n")
    assert main(["--objective", "my.py:f,genes=2"]) == 2
    assert cause in capsys.readouterr().err and not Path("runs").exists()


def test_cases_that_change_in_number_are_named():
    with pytest.raises(erl.InputError, match=r"'cases': 9, .* after .*'cases': 2"):
        train(lambda genomes, rng: {"cases": genomes @ genomes.T})


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("sphere --hidden 8 --learners sac", "hidden, learners mean nothing with an objective"),
        ("sphere --preset cerl", "preset means nothing"),
        ("sphere --workers 2", "workers means nothing"),
        ("sphere --env CartPole-v1", "not both"),
        ("sphere --population 1", "Raise --population"),
        ("spere", "Did you mean sphere"),
        ("sphere,nois=1", "Did you mean noise"),
        ("sphere,noise=-1", "noise must be 0 or more"),
        ("sphere,genes=0", "genes must be a whole number"),
        ("sphere,genes=99999999999", "genes must be a whole number"),
        ("sphere,low=9", "low must be below high"),
        ("trap,genes=10", "divide the 10 genes"),
        ("my.py", "Write my_file.py:name"),
        ("sphere --genes 3", "Write --objective NAME,genes=VALUE"),
        ("my.py:f", "Add ,genes=20"),
        ("my.py:f,genes=3,low=0", "both low and high"),
        ("bbob", "write bbob,function=1"),
        ("zdt,function=5", "one of its functions, 1, 2, 3, 4, 6"),
        ("nk,instance=-1", "needs an instance from 1"),
        ("nk,genes=4,k=4", "k must be a whole number below genes"),
        ("dtlz,function=2,genes=2", "and at most genes"),
        ("zdt,function=1,reference=[1,2,3]", "has 2 objectives"),
        ("tsp,genome=bits", "is defined for genome=permutation"),
        ("my.py:f,genes=3,genome=ints", "real, bits or permutation"),
        ("my.py:f,genes=3,genome=bits,low=0,high=1", "leave out low and high"),
        ("my.py:f,genes=3,noisy=maybe", "true or false for the switch noisy"),
        ("onemax --mutation gaussian", "cannot vary bit strings. Choose from: flip, swap"),
        ("tsp --crossover uniform", "cannot vary permutations. Choose from: order, pmx"),
        ("sphere --mutation flip", "cannot vary real genes"),
        ("onemax --evolution cma", "needs real genes"),
        ("sphere --evolution de --population 3", "at least 4 members"),
        ("sphere --evolution comma,mu=5,lambda=4", "5 parents from 4 children"),
        ("sphere --evolution plus,lamda=4", "mu and lambda, and not lamda"),
        ("my.py:g,genes=3", "has nothing called 'g'"),
    ],
)
def test_bad_settings_are_refused_by_name(words, cause, capsys):
    Path("my.py").write_text(HILL)
    assert main(["--objective", *words.split()]) == 2
    assert cause in capsys.readouterr().err and not Path("runs").exists()


def test_a_lambda_is_given_again_to_resume_and_to_evaluate():
    function, whole = (lambda genomes, rng: hill(genomes, rng) + rng.random(len(genomes))), Path("whole")
    score = train(function, out=whole).test_return
    crashed(settings(function, out="run", checkpoint_every=1), 100)
    with pytest.raises(erl.InputError, match=r"objective=\.\.\."):
        erl.resume("run")
    erl.resume("run", objective=function)
    assert_same_run(whole, "run")
    with pytest.raises(erl.InputError, match="Name it yourself"):
        erl.evaluate("run")
    assert erl.evaluate("run", objective=function)["mean"] == score
    assert erl.evaluate("run", objective=function, seed=1, episodes=3)["mean"] != score


def test_a_vector_is_scored_without_noise_and_a_lone_file_calls_no_code():
    run = train("sphere,noise=1,shift=2")
    assert erl.evaluate(run.folder, objective="sphere,noise=0")["mean"] == -((run.best - 2) ** 2).sum()
    assert erl.evaluate(run.folder, objective="rastrigin")["std"] == 0
    with pytest.raises(erl.InputError, match="video means nothing"):
        erl.evaluate(run.folder, video="film.gif")
    Path("my.py").write_text(HILL)
    shutil.copy(train("my.py:f").folder / "policy.safetensors", "lone.safetensors")
    with pytest.raises(erl.InputError, match="so it is not called"):
        erl.evaluate("lone.safetensors")


@linux_only
def test_sigkill_at_any_write_changes_nothing(tmp_path):
    own = settings("rastrigin,noise=1", frames=100, checkpoint_every=30)
    begun, checkpointed = killed_runs(tmp_path, 3, own)
    assert 0 < checkpointed < len(begun)
    for folder in begun:
        assert np.array_equal(erl.resume(folder).best, np.loadtxt(folder / "best.txt"))
        assert_same_run(tmp_path / "unbroken", folder)
        assert not list(folder.rglob("*.partial"))
