"""The columns of the CSV logs, and a generation's rows. docs/reference/logs.md explains each column."""

import math
from typing import Any

import numpy as np

from erl.envs.task import Task
from erl.hybrid.engine import Engine
from erl.hybrid.episode_statistics import training_statistics
from erl.hybrid.evaluation.testing import summary
from erl.hybrid.lineage import OPEN, Lineage
from erl.hybrid.record import GenerationRecord, ScoredGeneration
from erl.loop import Row, cell
from erl.rollout.jobs import TEST, TRAIN, Episode

_COLUMNS = {
    "learners": "generation frames learner algorithm gamma rollouts updates update_share value ucb entropy "
    "policy_q critic_loss rollout_return validation_return resets rollout_length action_bias",
    "population": "generation frames member species origin parents ancestor fitness episode_length fate "
    "lineage lineage_generation",
    "islands": "generation frames side share generations level",
    "transfer": "generation frames env origin test_return test_std",
    "progress": "generation frames updates seconds frames_per_second fitness_best fitness_mean diversity "
    "selection_intensity boltzmann_share migrant_elite_rate migrant_selection_rate gradient_share faults "
    "evaluation_frames test_return test_std champion_origin takeover episode_length operator_share "
    "test_length train_return train_length terminated_share step_reward final_reward action_bias critic_loss "
    "highest_step_reward random_return random_std random_length random_episodes",
}
_MEANS = ("fitness_mean", "diversity", "takeover", "selection_intensity", "boltzmann_share")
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
    if engine.config.constraint:
        tracked["progress"].append("violation")
        tracked["population"].append("violation")
        tracked["learners"] += _multiplier_columns(engine)
    if tasks[TRAIN].controller is not None:
        tracked["progress"].append("controller_return")
    if engine.population:
        tracked["progress"] += engine.population.breeder.columns
    if engine.portfolio:
        own = (name for learner in engine.portfolio.learners for name in learner.columns)
        tracked["learners"] += [name for name in dict.fromkeys(own) if name not in LEARNER_COLUMNS]
        tracked["learners"] += _SEARCH_COLUMNS * bool(engine.portfolio.searches)
    wanted = {"transfer": bool(transfers), "islands": any(each.name != OPEN for each in engine.lineages)}
    return {
        name: _COLUMNS[name].split() + tracked.get(name, []) for name in _COLUMNS if wanted.get(name, True)
    }


def _info_columns(*tasks: Task) -> list[str]:
    return [
        *dict.fromkeys(f"info_{each.name}" for task in tasks for each in task.tracked if not each.has_entries)
    ]


def _multiplier_columns(engine: Engine) -> list[str]:
    return [f"multiplier_{number}" for number, _ in enumerate(engine.config.constraint, 1)]


def rows(
    engine: Engine, record: GenerationRecord, logs: dict[str, list[str]], baseline: Row
) -> dict[str, list[Row]]:
    """`logs` are the engine's `columns`, and `baseline` has the cells that describe random actions."""
    stamp = {"generation": record.generation, "frames": engine.budget.frames}
    transfer = [
        {"env": row["env"], "origin": row["origin"], "test_return": row["mean"], "test_std": row["std"]}
        | _info(row["info"])
        for row in (record.evaluation.transfer if record.evaluation else ())
    ]
    tables = {
        "learners": _learner_rows(engine, record),
        "islands": _island_rows(engine, record),
        "transfer": transfer,
        "progress": [_progress_row(engine, record) | _training_figures(engine, record) | baseline],
    }
    members = _member_rows(engine, record, _cells(stamp, logs["population"]))
    return {
        name: members if name == "population" else [_cells(stamp | row, names) for row in tables[name]]
        for name, names in logs.items()
    }


def _cells(row: Row, names: list[str]) -> Row:
    return {name: cell(row[name]) if name in row else None for name in names}


def _info(sums: dict[str, float]) -> Row:
    return {f"info_{key}": value for key, value in sums.items()}


def _share(record: GenerationRecord, side: str) -> float:
    """Of the generation's estimated cost."""
    return record.costs.get(side, 0.0) / (sum(record.costs.values()) or 1)


def _island_rows(engine: Engine, record: GenerationRecord) -> list[Row]:
    scores, arms = np.array(engine.learners.scores()), engine.scheduler.arms[engine.learners.count :]
    table: list[Row] = [{"side": "learners", "level": max(scores[np.isfinite(scores)], default=None)}]
    for lineage, arm in zip(engine.lineages, arms, strict=True):
        table.append({"side": lineage.name, "generations": lineage.generation, "level": arm.score})
    return [row | {"share": _share(record, row["side"])} for row in table]


def _logged_lineages(engine: Engine) -> list[Lineage]:
    return [lineage for lineage in engine.lineages if not lineage.is_island]


def _population_figures(lineages: list[Lineage]) -> Row:
    """Over the latest generation of each lineage, weighted by its size."""
    row: Row = {}
    for name in (*_MEANS, "fitness_best"):
        if having := [each for each in lineages if each.summary.get(name) is not None]:
            values = np.array([each.summary[name] for each in having], float)
            sizes = np.array([len(each.population.members) for each in having])
            row[name] = values @ (sizes / sizes.sum()) if name in _MEANS else values.max()
    return row


def _progress_row(engine: Engine, record: GenerationRecord) -> Row:
    counters, fates = engine.counters, engine.counters.migrant_fates
    row = _population_figures(_logged_lineages(engine)) | {
        "updates": engine.portfolio.updates.sum() if engine.portfolio else 0,
        "gradient_share": _share(record, "learners"),
        "faults": counters.faults + engine.evaluator.episodes.faults,
        "evaluation_frames": engine.evaluator.episodes.frames,
        "episode_length": sum(episode.length for episode in record.episodes) / len(record.episodes),
        "operator_share": counters.operator_frames / max(engine.budget.frames, 1),
    }
    if engine.population and (engine.lineages[0].generation or record.latest(OPEN)):
        row |= engine.population.breeder.log()
    if judged := sum(fates.values()):
        row["migrant_elite_rate"] = fates["elite"] / judged
        row["migrant_selection_rate"] = (fates["elite"] + fates["selected"]) / judged
    if record.evaluation:
        info = record.evaluation.champion.info
        row.update(test_return=info["test_return"], test_std=info["test_std"], champion_origin=info["origin"])
        row["test_length"] = info.get("test_length")
        row["controller_return"] = info.get("controller_return")
        row |= {"test_episodes": len(info["test_seeds"])} | _info(info["test_info"])
        row["violation"] = info.get("violation")
    return row


def _training_figures(engine: Engine, record: GenerationRecord) -> Row:
    """Beside learners, members are left out: most of them search, and would hide the learners' progress."""
    groups = [*record.rollouts.values()]
    if engine.portfolio is None:
        groups = [played for scored in record.scored for played in scored.episodes]
    row = _statistics(engine, [episode for group in groups for episode in group])
    if losses := [each["critic_loss"] for each in record.measurements.values() if "critic_loss" in each]:
        row["critic_loss"] = sum(losses) / len(losses)
    return row


def _statistics(engine: Engine, episodes: list[Episode]) -> Row:
    return training_statistics(episodes, not engine.tasks[TRAIN].actions.head.discrete)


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
            "validation_return": record.evaluation.validation.get(learner.name)
            if record.evaluation
            else None,
            "resets": portfolio.resets[index],
        }
        if sound := [episode for episode in played if not episode.fault]:
            score = summary(sound)
            row |= {"rollout_return": score["mean"]} | _info(score["info"])
            figures = _statistics(engine, sound)
            row |= {"rollout_length": figures["train_length"], "action_bias": figures.get("action_bias")}
        if portfolio.penalties:
            multipliers = portfolio.penalties.multipliers(index) / engine.config.reward_scale
            row |= dict(zip(_multiplier_columns(engine), multipliers, strict=True))
        if searches := portfolio.searches.get(index):
            values = row.get("rollout_return"), row["validation_return"], searches.steps
            row |= dict(zip(_SEARCH_COLUMNS, values, strict=True))
        table.append(row | record.measurements.get(index, {}))
    return table


def _member_rows(engine: Engine, record: GenerationRecord, blank: Row) -> list[Row]:
    """They are made as finished cells, since a run on a cheap simulator logs thousands of them a second."""
    names = [lineage.name for lineage in _logged_lineages(engine)]
    table: list[Row] = []
    for scored in record.scored:
        if scored.lineage in names:
            shared = blank | {"lineage": scored.lineage, "lineage_generation": scored.number}
            table += _rows_of(scored, shared, names.index(scored.lineage), len(names))
    return table


def _rows_of(scored: ScoredGeneration, shared: Row, place: int, lineages: int) -> list[Row]:
    """Each lineage numbers its members from 0, so the log interleaves their numbers."""
    table = []
    for member, fitness in zip(scored.members, scored.fitness.tolist(), strict=True):
        row = shared.copy()
        row["member"] = member.number * lineages + place
        row["species"], row["origin"], row["ancestor"] = member.species, member.origin, member.ancestor
        row["parents"] = " ".join([str(parent * lineages + place) for parent in member.parents])
        row["fitness"] = fitness if math.isfinite(fitness) else None
        table.append(row)
    measured: dict[str, list[Any]] = {
        "fate": scored.outcome.fates if scored.outcome else [],
        "episode_length": scored.lengths.mean(axis=1).tolist() if scored.episodes else [],
    }
    if scored.violation is not None:
        measured["violation"] = [*map(cell, scored.violation)]
    for name in shared:
        if name.startswith("info_"):
            measured[name] = [_mean_info(played, name.removeprefix("info_")) for played in scored.episodes]
    for name, values in measured.items():
        for row, value in zip(table, values, strict=False):
            row[name] = value
    return table


def _mean_info(episodes: list[Episode], key: str) -> float | None:
    """An episode that lacks the entry counts as 0, unless all do."""
    values = [episode.info[key] for episode in episodes if key in episode.info]
    return cell(sum(values) / len(episodes)) if values else None
