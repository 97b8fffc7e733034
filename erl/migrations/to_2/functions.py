"""Plain vectors: runs on a function, their best vectors, saved populations, and the archives of map-elites.

Format 1 rounded vectors to float32, evaluated every champion afresh, and logged no improvements.
"""

from typing import Any

import numpy as np

_WITH_OPTIMUM_AT_ZERO = ("sphere", "rosenbrock", "rastrigin", "trap", "clauses")
# A saved population is loaded with the arguments that made it, and these defaults have changed since.
_FORMER_DEFAULTS = (
    ("evolution", "cem,", "final_noise=1e-05,", "final_noise=null,"),
    ("evolution", "map-elites,", "offset=0.0,", 'offset="auto",'),
    ("mutation", "gaussian,", "sigma=0.02,", "sigma=null,"),
)


def migrate(kind: str, tree: Any) -> Any:
    if kind == "archive":
        _add_cells(tree["archive"])
    if kind == "policy" and "vector" in tree:
        return _best(tree, tree["info"]["frames"])
    if kind == "population":
        is_of_vectors = tree.get("normaliser") is None
        _population(tree["population"], is_of_vectors)
        best = _widened(tree.get("best")) if is_of_vectors else tree["best"]
        return tree | {
            "settings": _settings(tree["settings"]),
            "best": best,
            "genome": "real",
            "known": None,
            "front": None,
        }
    if kind == "checkpoint" and (engine := tree["engine"]).get("population"):
        _population(engine["population"], is_of_vectors="record" in engine)
        if "record" in engine:
            _function_loop(engine, tree["settings"]["seed"])
    return tree


def _settings(settings: dict[str, Any]) -> dict[str, Any]:
    for name, start, old, new in _FORMER_DEFAULTS:
        if str(settings.get(name)).startswith(start):
            settings[name] = f"{settings[name]},".replace(old, new)[:-1]
    return settings


def _widened(array: Any) -> Any:
    return None if array is None else array.astype(np.float64)


def _info(info: dict[str, Any]) -> dict[str, Any]:
    optimum = 0.0 if info["objective"] in _WITH_OPTIMUM_AT_ZERO else None
    return info | {"optimum": optimum, "reference": None, "noisy": bool(info["test_std"])}


def _best(best: dict[str, Any], frames: int) -> dict[str, Any]:
    return {"vector": _widened(best["vector"]), "info": _info(best["info"]) | {"improvements_from": frames}}


def _function_loop(engine: dict[str, Any], seed: int) -> None:
    candidates = []
    if champion := engine["champion"]:
        engine["champion"] = champion = _best(champion, engine["frames"])
        origin, score = champion["info"]["origin"], champion["info"]["test_return"]
        candidates.append({"vector": champion["vector"], "origin": origin, "fitness": score})
    if record := engine["record"]:
        record["vector"] = _widened(record["vector"])
        candidates.append(record)
    # Format 1 made new generators for each generation.
    generators = (np.random.PCG64([engine["frames"], purpose, seed]) for purpose in range(2))
    engine["streams"] = [{"state": each.state, "spawned": 0} for each in generators]
    has_varied = bool(champion and champion["info"]["noisy"])
    engine["counters"] |= {"improvements_from": engine["frames"], "has_varied": has_varied}
    engine |= {
        "best": max(candidates, key=lambda each: each["fitness"], default=None),
        "known": None,
        "front": None,
    }


def _population(population: dict[str, Any], is_of_vectors: bool) -> None:
    """The members' own genomes are widened when they are restored."""
    if not isinstance(breeder := population.get("breeder"), dict):
        return
    if archive := breeder.get("archive"):
        _add_cells(archive)
    if not is_of_vectors:
        return
    if archive:
        archive["rows"]["genomes"] = _widened(archive["rows"]["genomes"])
    if breeder.keys() == {"mean", "noise", "adam"}:  # es
        breeder |= {"scale": 1.0, "path": np.zeros(len(breeder["mean"]))}
    if "mean" in breeder:
        breeder["mean"] = _widened(breeder["mean"])


def _add_cells(archive: dict[str, Any]) -> None:
    """As format 1 found them: a behaviour on an edge was at times rounded into the cell below."""
    shape, low, high = np.array(archive["shape"]), archive["low"], archive["high"]
    cells = np.clip((archive["rows"]["behaviour"] - low) / (high - low) * shape, 0, shape - 1).astype(int)
    archive["rows"]["cell"] = np.ravel_multi_index(tuple(cells.T), archive["shape"])
