"""Compression in stages (Zhu and Gupta 2017), each followed by distillation."""

import lzma
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from erl.data.loading import holds_model, load_model
from erl.data.model import Model
from erl.data.supervised.model import Predictor
from erl.deploy.compression.student import Student, weight_matrices
from erl.deploy.compression.teachers import GeneratorTeacher, PolicyTeacher, PredictorTeacher, Teacher
from erl.deploy.model_data import data_of
from erl.deploy.recorded_task import task_of
from erl.deploy.scoring import test_seeds
from erl.errors import InputError
from erl.plugins.user_code import chdir_back
from erl.policies.policy import Policy, load_policy
from erl.rollout.threads import single_threaded
from erl.seeds import Seeds
from portfolio.modules.isolation import seeded

STAGES = 8
# The last stages prune no further, and only recover.
_PRUNING_STAGES = 6


class Stage(NamedTuple):
    """`weights` counts those that are not zero, and `packed_bytes` is the size of all parameters in xz."""

    result: Policy | Model
    weights: int
    packed_bytes: int


def load_teacher(
    path: Path, env: Any = None, data: str | None = None, episodes: int | None = None, trust: bool = False
) -> Teacher:
    is_model = holds_model(path)
    options = {"--env": env, "--episodes": episodes} if is_model else {"--data": data}
    if unused := [flag for flag, value in options.items() if value is not None]:
        raise InputError(f"{path} holds a {'model' if is_model else 'policy'}, so leave {unused[0]} out.")
    if is_model:
        model = load_model(path, trust=trust)
        teacher_type = PredictorTeacher if isinstance(model, Predictor) else GeneratorTeacher
        return teacher_type(model, data_of(model, data))
    policy = load_policy(path, trust=trust)
    return PolicyTeacher(policy, task_of(policy, env), test_seeds(policy, episodes))


def compress_in_stages(
    teacher: Teacher, sparsity: float, binary: bool, steps: int, seed: int
) -> Iterator[Stage]:
    """The original, then each stage. The last is the result, so that no test score takes part in a choice."""
    layout = teacher.network.layout

    def stage(genome: np.ndarray | None, record: dict[str, Any]) -> Stage:
        genomes = teacher.genomes if genome is None else genome[None]
        count = sum(int(np.count_nonzero(each.view(genomes))) for each in weight_matrices(layout))
        return Stage(teacher.result(genome, record), count, len(lzma.compress(genomes.tobytes())))

    student, genome = Student(layout, teacher.genome, binary), teacher.genome
    with chdir_back(), single_threaded():
        yield stage(None, {})
        for number in range(1, STAGES + 1):
            share = sparsity * (1 - max(0, 1 - number / _PRUNING_STAGES) ** 3)
            rng, stage_steps = Seeds(seed).rng("compression", number), -(-steps // STAGES)
            with seeded(rng):
                student.prune(share)
                student.learn(teacher.distillation_loss(genome, stage_steps, rng), stage_steps)
            genome = student.genome().numpy(force=True) + np.float32(0)  # turns -0 into 0
            record = {"sparsity": share, "binary": binary, "steps": steps, "seed": seed}
            yield stage(genome, {"compression": record})
