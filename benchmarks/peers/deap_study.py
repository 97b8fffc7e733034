"""A study of tournament sizes on BBOB, as a user of DEAP and ioh would write it. It imports no erl."""

import json
import random
import sys

import ioh
from deap import algorithms, base, creator, tools

creator.create("Cost", base.Fitness, weights=(-1.0,))
creator.create("Individual", list, fitness=creator.Cost)


def error(problem, size: int, frames: int) -> float:
    """50 members, of which two are elites, with simulated binary crossover and polynomial mutation."""
    genes, toolbox = problem.meta_data.n_variables, base.Toolbox()
    toolbox.register("mate", tools.cxSimulatedBinaryBounded, eta=15, low=-5, up=5)
    toolbox.register("mutate", tools.mutPolynomialBounded, eta=20, low=-5, up=5, indpb=1 / genes)
    members = [creator.Individual(random.uniform(-5, 5) for _ in range(genes)) for _ in range(50)]
    while True:
        for member in members:
            if problem.state.evaluations == frames:
                return problem.state.current_best.y - problem.optimum.y
            if not member.fitness.valid:
                member.fitness.values = (problem(member),)
        parents = tools.selTournament(members, 48, size)
        members = tools.selBest(members, 2) + algorithms.varAnd(parents, toolbox, 0.9, 1.0)


def main(folder: str, functions: list[int], sizes: list[int], genes: int, seeds: int, frames: int) -> None:
    errors = []
    for size in sizes:
        logger = ioh.logger.Analyzer(root=folder, algorithm_name=f"tournament-{size}")
        for function in functions:
            for seed in range(seeds):
                random.seed(seed)
                problem = ioh.get_problem(function, seed + 1, genes)
                problem.attach_logger(logger)
                errors.append(error(problem, size, frames))
                problem.reset()
                problem.detach_logger()
        logger.close()
    print(json.dumps(errors))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
