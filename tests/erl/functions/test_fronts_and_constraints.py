"""Several objectives, and constraints."""

import numpy as np
import pytest

import erl
from erl.cli import main
from erl.errors import NothingFeasible
from populations import front as fronts
from populations.constraints import penalised
from trackers.front_plot import plot_fronts
from trackers.plots import plot_runs


def train(out, objective, options=None, **settings):
    return erl.train(erl.Config(objective=objective, objective_kwargs=options or {}, out=out, **settings))


def two_bowls(genomes):
    return -np.column_stack([(genomes**2).sum(axis=1), ((genomes - 0.5) ** 2).sum(axis=1)])


def area(points, reference):
    points = points[(points > reference).all(axis=1)]
    points = points[points[:, 0].argsort()]
    return np.diff(points[:, 0], prepend=reference[0]) @ (points[:, 1] - reference[1])


@pytest.mark.parametrize(
    ("entry", "sign", "settings"),
    [
        ("objectives", 1, {}),
        ("objectives", 1, {"evolution": "de"}),
        ("cases", 1, {"selection": "nsga2,objectives=cases"}),
        ("cases", -1, {"selection": "nsga2,objectives=-cases", "elite_share": 0.5}),
    ],
)
def test_the_front_holds_all_that_nothing_evaluated_dominates(entry, sign, settings, tmp_path):
    seen = []

    def function(genomes, rng):
        seen.extend(two_bowls(genomes))
        return {entry: sign * two_bowls(genomes)}

    run = train(tmp_path, function, {"genes": 3, "reference": -2}, frames=700, population=20, **settings)
    points, front, last = np.unique(seen, axis=0), run.front, run.log().iloc[-1]
    expected = points[(points[:, None] <= points).all(axis=2).sum(axis=1) == 1]
    assert len(seen) == 700 and np.array_equal(front.objectives, expected) and last.front_size == len(front)
    assert np.array_equal(two_bowls(front.genomes), front.objectives)
    assert last.hypervolume == pytest.approx(area(expected, [-2, -2]))
    assert run.log().hypervolume.dropna().is_monotonic_increasing


def test_runs_of_a_function_share_a_reference_point_that_nobody_gave(tmp_path):
    def function(genomes, rng):
        return {"objectives": two_bowls(genomes)}

    runs = [
        train(tmp_path / str(seed), function, {"genes": 3}, frames=200, seed=seed, population=10 + seed)
        for seed in range(2)
    ]
    first, second = (erl.storage.load(run.folder / "policy.safetensors", "policy")["info"] for run in runs)
    assert first["reference"] == second["reference"] and runs[0].config.evolution.startswith("nsga2")
    assert runs[1].log().hypervolume.iloc[-1] == pytest.approx(
        area(runs[1].front.objectives, first["reference"])
    )
    with pytest.raises(erl.InputError, match="has no front"):
        train(tmp_path / "single", "sphere", frames=9).front  # noqa: B018


def test_another_selection_operator_keeps_the_plain_genetic_algorithm(tmp_path):
    run = train(tmp_path, "zdt,function=1", frames=60, selection="rank")
    assert run.config.evolution == "genetic" and len(run.front)


def test_the_command_ends_with_the_hypervolume(tmp_path, capsys):
    assert main(["--objective", "dtlz,function=2", "--frames", "300", "--out", str(tmp_path)]) == 0
    front = erl.resume(tmp_path).front
    ending = capsys.readouterr().out.partition("\n\n")[0].splitlines()[-1]
    assert (
        f"Hypervolume {front.hypervolume(-1.1):.6g}, of {len(front)} points" in ending
        and "front.csv" in ending
    )


def test_ask_and_tell_keeps_a_feasible_front_through_its_file(tmp_path):
    def tell(group):
        genomes = group.ask()
        group.tell(objectives=two_bowls(genomes), violation=0.25 - genomes[:, 0])
        return len(genomes)

    whole, later = (erl.Evolution(genes=2, evolution="nsga2", population=20) for _ in range(2))
    assert {tell(whole) for _ in range(25)} == {20}
    whole.save(tmp_path / "saved")
    later.load(tmp_path / "saved")
    tell(whole), tell(later)
    assert np.array_equal(whole.front.genomes, later.front.genomes)
    assert 0.25 <= whole.front.genomes[:, 0].min() < 0.26 and whole.front.objectives[:, 1].max() > -0.002
    with pytest.raises(erl.InputError, match="same entries each time"):
        whole.tell(objectives=two_bowls(whole.ask()))


def test_a_large_front_is_thinned_and_many_objectives_are_estimated(monkeypatch):
    monkeypatch.setattr(fronts, "MOST_POINTS", 10)
    line = np.linspace([0, 1], [1, 0], 50)
    front = fronts.Front(line[:0], line[:0]).joined(line, line)
    assert len(front) == 10 and front.objectives[[0, -1]].tolist() == [[0, 1], [1, 0]]
    corner = np.array([[1.0, 2, 30, 400, 5, 6]])
    assert fronts.Front(corner, corner).hypervolume(0) == pytest.approx(corner.prod(), rel=0.05)


def g06(genomes, rng):
    """Problem 6 of the CEC 2006 suite. 0.007% of it is feasible, and the best of that scores 6961.81."""
    x, y = genomes.T
    limits = [100 - (x - 5) ** 2 - (y - 5) ** 2, (x - 6) ** 2 + (y - 5) ** 2 - 82.81]
    return {"fitness": -((x - 10) ** 3 + (y - 20) ** 3), "violation": np.column_stack(limits)}


G06 = {"genes": 2, "low": [13, 0], "high": [100, 100]}


@pytest.mark.parametrize(("evolution", "least"), [("genetic", 3000), ("cma", 6961.8), ("de,f=0.8", 6961.8)])
def test_the_violation_leads_from_an_infeasible_start_to_the_feasible_optimum(evolution, least, tmp_path):
    run = train(tmp_path, g06, G06, evolution=evolution, frames=3000)
    progress = run.log()
    assert least < run.test_return < 6961.82 and (g06(run.best[None], None)["violation"] <= 0).all()
    assert progress.feasible_share[0] == 0 and progress.violation[0] > 0 == progress.violation.iloc[-1]
    assert run.log("improvements").fitness.max() < 6961.82 and not progress.faults.any()


@pytest.mark.parametrize(
    "settings",
    [{"selection": each} for each in ("proportional", "lexicase", "novelty", "nsga2")]
    + [{"evolution": "map-elites"}],
    ids=str,
)
def test_every_way_to_select_heeds_the_violation(settings, tmp_path):
    def corner(genomes, rng):
        violation = genomes.sum(axis=1) + 4
        cases = np.where(violation[:, None] > 1, np.nan, genomes)
        return {"cases": cases, "violation": violation, "behaviour": genomes[:, :2]}

    run = train(tmp_path, corner, {"genes": 5, "low": -1, "high": 1}, frames=2000, **settings)
    assert run.test_return <= -0.8 and run.log().feasible_share.iloc[-5:].mean() > 0.1
    if "evolution" in settings:
        assert (erl.load_archive(tmp_path).genomes.sum(axis=1) <= -4).all()


def test_a_run_with_nothing_feasible_says_how_near_it_came_and_can_go_on(tmp_path):
    with pytest.raises(NothingFeasible, match="Resume with more --frames") as error:
        train(tmp_path, g06, G06, frames=150)
    assert error.value.violation > 0 and not (tmp_path / "best.txt").exists()
    assert erl.resume(tmp_path, objective=g06, frames=3000).test_return > 0


@pytest.mark.parametrize("evolution", ["genetic", "plus,mu=1,lambda=1", "de", "cma", "es", "cem"])
def test_a_start_with_only_nan_goes_on_until_it_finds_the_feasible_region(evolution, tmp_path):
    def speck(genomes, rng):
        distance = np.abs(genomes - [0.7, -0.6]).max(axis=1)
        return np.where(distance < 0.05, -distance, np.nan)

    run = train(tmp_path, speck, {"genes": 2, "low": -1, "high": 1}, evolution=evolution, frames=3000)
    assert run.log("improvements").generation[0] >= 3 and run.test_return > -0.02


def test_feasibility_rules_hold_in_any_units():
    fitness, violation = np.array([1e20, 1e20, 5e20, np.nan, np.nan]), np.array([0, 2e-9, 1e-9, 3e-9, np.nan])
    found = penalised(fitness, violation)
    assert found[0] == 1e20 > found[2] > found[1] > found[3] and np.isnan(found[4])


@pytest.mark.parametrize(
    ("objective", "point"),
    [
        ("zdt,function=4", "[-1.1,-1.1]"),
        ("dtlz,function=1", "[-0.55,-0.55,-0.55]"),
        ("dtlz,function=3,objectives=2", "[-1.1,-1.1]"),
        ("dtlz,function=7", "[-1.1,-1.1,-6.6]"),
    ],
)
def test_a_run_that_stays_below_the_usual_reference_point_names_it(objective, point, tmp_path, capsys):
    assert main(["--objective", objective, "--frames", "20", "--out", str(tmp_path)]) == 0
    assert f"no point of the front is above the reference point, {point}." in capsys.readouterr().out


def test_a_plot_shows_the_whole_hypervolume_curve_and_the_fronts(tmp_path):
    runs = [
        train(tmp_path / name, name, frames=400, population=10)
        for name in ("zdt,function=1", "dtlz,function=2")
    ]
    panels = {axes.get_title(): axes for axes in plot_runs([runs[1].folder]).axes}
    measured = runs[1].log().dropna(subset="hypervolume")
    assert (
        len(measured) < 40 and panels["Hypervolume"].lines[0].get_xdata().tolist() == measured.frames.tolist()
    )
    first, second, third = plot_fronts({str(i): run.front.objectives for i, run in enumerate(runs)}).axes
    assert [len(axes.collections) for axes in (first, second, third)] == [2, 1, 1]
    assert np.array_equal(third.collections[0].get_offsets(), runs[1].front.objectives[:, 1:])
    assert main(["plot", *(str(run.folder) for run in runs)]) == 0
    assert (runs[0].folder / "plot-front.png").is_file()
