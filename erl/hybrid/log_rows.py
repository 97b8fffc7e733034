"""The columns of the CSV logs, and a generation's rows. docs/logs.md explains each column."""

import numpy as np

from erl.envs.task import Task
from erl.hybrid.engine import Engine
from erl.hybrid.evaluator import summary
from erl.hybrid.island_scheduler import island_score
from erl.hybrid.record import GenerationRecord
from erl.loop import Row, cell
from erl.rollout.jobs import TEST, TRAIN

_COLUMNS = {
    "learners": "generation frames learner algorithm gamma rollouts updates update_share value ucb entropy "
    "policy_q critic_loss rollout_return validation_return resets",
    "population": "generation frames member species origin parents ancestor fitness episode_length fate",
    "islands": "generation frames side share generations level",
    "transfer": "generation frames env origin test_return test_std",
    "progress": "generation frames updates seconds frames_per_second fitness_best fitness_mean diversity "
    "selection_intensity boltzmann_share migrant_elite_rate migrant_selection_rate gradient_share faults "
    "evaluation_frames test_return test_std champion_origin takeover",
}
_SEARCH_COLUMNS = ["expert_return", "apprentice_return", "search_steps"]
LEARNER_COLUMNS = _COLUMNS["learners"].split()


def columns(engine: Engine) -> dict[str, list[str]]:
    """Each log's columns. Progress is written last, so its row shows that the others are complete."""
    tasks = engine.tasks
    transfers = [task for name, task in tasks.items() if name not in (TRAIN, TEST)]
    tracked = {
        "learners": _info_columns(tasks[TRAIN]),
        "population": _info_columns(tasks[TRAIN]),
        "transfer": _info_columns(*transfers),
        "progress": _info_columns(tasks.get(TEST, tasks[TRAIN])),
    }
    if engine.config.brief_evaluations:
        tracked["progress"].insert(0, "test_episodes")
    if engine.population:
        tracked["progress"] += engine.population.breeder.columns
    if engine.portfolio:
        own = (name for learner in engine.portfolio.learners for name in learner.columns)
        tracked["learners"] += [name for name in dict.fromkeys(own) if name not in LEARNER_COLUMNS]
        tracked["learners"] += _SEARCH_COLUMNS * bool(engine.portfolio.searches)
    wanted = {"transfer": bool(transfers), "islands": bool(engine.islands)}
    return {
        name: _COLUMNS[name].split() + tracked.get(name, []) for name in _COLUMNS if wanted.get(name, True)
    }


def _info_columns(*tasks: Task) -> list[str]:
    return [
        *dict.fromkeys(f"info_{each.name}" for task in tasks for each in task.tracked if not each.has_entries)
    ]


def rows(engine: Engine, record: GenerationRecord) -> dict[str, list[Row]]:
    stamp = {"generation": record.generation, "frames": engine.budget.frames}
    transfer = [
        {"env": row["env"], "origin": row["origin"], "test_return": row["mean"], "test_std": row["std"]}
        | _info(row["info"])
        for row in (record.evaluation.transfer if record.evaluation else ())
    ]
    tables = {
        "learners": _learner_rows(engine, record),
        "population": _member_rows(record),
        "islands": _island_rows(engine, record),
        "transfer": transfer,
        "progress": [_progress_row(engine, record)],
    }
    return {
        name: [{column: cell((stamp | row).get(column)) for column in names} for row in tables[name]]
        for name, names in columns(engine).items()
    }


def _info(sums: dict[str, float]) -> Row:
    return {f"info_{key}": value for key, value in sums.items()}


def _shares(engine: Engine, record: GenerationRecord) -> dict[str, float]:
    """Of the generation's estimated cost."""
    frames, frame_cost = {"population": record.member_frames} | record.island_frames, engine.config.frame_cost
    costs = {"learners": record.gradient_cost(frame_cost)} | {
        name: n * frame_cost for name, n in frames.items()
    }
    total = sum(costs.values())
    return {name: cost / total for name, cost in costs.items()} if total else {}


def _island_rows(engine: Engine, record: GenerationRecord) -> list[Row]:
    if engine.islands is None:
        return []
    shares, (learners, *arms) = _shares(engine, record), engine.islands.scheduler.arms
    table: list[Row] = [{"side": "learners", "level": learners.score}]
    if engine.population:
        score = island_score(record.fitness)
        table.append({"side": "population", "generations": record.generation, "level": score})
    for island, arm in zip(engine.islands.all, arms, strict=True):
        table.append({"side": island.name, "generations": island.generation, "level": arm.score})
    return [row | {"share": shares.get(row["side"], 0.0)} for row in table]


def _progress_row(engine: Engine, record: GenerationRecord) -> Row:
    fitness, fates = record.fitness[np.isfinite(record.fitness)], engine.counters.migrant_fates
    row: Row = {
        "updates": engine.portfolio.updates.sum() if engine.portfolio else 0,
        "diversity": record.diversity,
        "takeover": record.takeover,
        "selection_intensity": record.turnover.intensity if record.turnover else None,
        "boltzmann_share": record.boltzmann_share,
        "gradient_share": _shares(engine, record).get("learners"),
        "faults": engine.counters.faults + engine.evaluator.faults,
        "evaluation_frames": engine.evaluator.frames,
    }
    if engine.population:
        row |= engine.population.breeder.log()
    if len(fitness):
        row |= {"fitness_best": fitness.max(), "fitness_mean": fitness.mean()}
    if judged := sum(fates.values()):
        row["migrant_elite_rate"] = fates["elite"] / judged
        row["migrant_selection_rate"] = (fates["elite"] + fates["selected"]) / judged
    if record.evaluation:
        info = record.evaluation.champion.info
        row.update(test_return=info["test_return"], test_std=info["test_std"], champion_origin=info["origin"])
        row |= {"test_episodes": len(info["test_seeds"])} | _info(info["test_info"])
    return row


def _learner_rows(engine: Engine, record: GenerationRecord) -> list[Row]:
    portfolio, table = engine.portfolio, []
    if portfolio is None:
        return []
    scores, shares = portfolio.allocator.scores(), portfolio.update_shares()
    for index, learner in enumerate(portfolio.learners):
        played = record.rollouts.get(index, [])
        row: Row = {
            "learner": learner.name,
            "algorithm": learner.algorithm_name,
            "gamma": learner.settings.gamma,
            "rollouts": len(played),
            "updates": portfolio.updates[index],
            "update_share": shares[index],
            "value": portfolio.allocator.values[index],
            "ucb": scores[index],
            "validation_return": record.evaluation.validation[learner.name] if record.evaluation else None,
            "resets": portfolio.resets[index],
        }
        if sound := [episode for episode in played if not episode.fault]:
            score = summary(sound)
            row |= {"rollout_return": score["mean"]} | _info(score["info"])
        if searches := portfolio.searches.get(index):
            values = row.get("rollout_return"), row["validation_return"], searches.steps
            row |= dict(zip(_SEARCH_COLUMNS, values, strict=True))
        table.append(row | record.measurements.get(index, {}))
    return table


def _member_rows(record: GenerationRecord) -> list[Row]:
    table = []
    for index, member in enumerate(record.members):
        row: Row = {
            "member": member.number,
            "species": member.species,
            "origin": member.origin,
            "parents": " ".join(map(str, member.parents)),
            "ancestor": member.ancestor,
            "fitness": record.fitness[index],
            "fate": record.turnover.fates[index] if record.turnover else None,
        }
        if played := record.scored.get(index):
            row["episode_length"] = sum(episode.length for episode in played) / len(played)
            row |= _info(summary(played)["info"]) if any(episode.info for episode in played) else {}
        table.append(row)
    return table
