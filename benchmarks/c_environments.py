"""Environments in C: the runner against plain C, and the quadrotor."""

import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

import erl
from benchmarks.peers import machine
from benchmarks.scoring import REPORT_SEEDS
from erl.deploy.c_header import header_text
from erl.envs.native.program import HEADER_FOLDER, TASKS_FOLDER
from erl.envs.task import Task, open_task
from erl.policies.policy import Policy
from erl.rollout.jobs import TRAIN, Job, Runner
from erl.rollout.local import LocalRunner
from populations.networks.acting import Actor
from populations.networks.mlp import Mlp
from populations.networks.normaliser import Normaliser
from portfolio.kernel.compiler import compile_c

EXAMPLES = Path(__file__).parents[1] / "examples"
TASKS = {"erl/CartPole-v1": "cartpole.c", "erl/Acrobot-v1": "acrobot.c", "erl/Pendulum-v1": "pendulum.c"}
QUADROTOR = "--learners none --evolution es,linear=true --population 64 --fitness-episodes 4 --frames 20M"
# The task's own file and one network in a program without the engine. It prints its steps per second.
# The sizes are constants, so that the compiler can keep a layer in registers.
_PLAIN_C = """
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "policy.h"
static double next_random(void *unused) { return rand() / (RAND_MAX + 1.0); }
static inline void dense(const float *matrix, int inputs, const float *in, float *out) {
    typedef float Units __attribute__((ext_vector_type(64), aligned(4)));
    Units sums = ((const Units *)matrix)[inputs];
    for (int i = 0; i < inputs; i++) sums += in[i] * ((const Units *)matrix)[i];
    *(Units *)out = sums > 0 ? sums : (Units)0;
}
static void act(const float *observation, float *action) {
    enum { OUTPUTS = sizeof policy_matrix2 / sizeof(float) / 65 };
    float first[64], second[64], outputs[OUTPUTS];
    dense(policy_matrix0, POLICY_OBSERVATION_SIZE, observation, first);
    dense(policy_matrix1, 64, first, second);
    int best = 0;
    for (int j = 0; j < OUTPUTS; j++) {
        outputs[j] = policy_matrix2[64 * OUTPUTS + j];
        for (int i = 0; i < 64; i++) outputs[j] += second[i] * policy_matrix2[i * OUTPUTS + j];
        best = outputs[j] > outputs[best] ? j : best;
    }
    action[0] = OUTPUTS > 1 ? best : 2 * tanhf(outputs[0]);
}
int main(void) {
    ErlRandom random = {next_random, NULL};
    float observation[POLICY_OBSERVATION_SIZE], action[POLICY_ACTION_SIZE];
    long steps = 0;
    clock_t start = clock();
    while (steps < 1000000) {
        Env env = {0};
        env_setup(&env, NULL);
        env_reset(&env, &random);
        for (int step = 0; step < LIMIT; step++) {
            env_observe(&env, observation);
            steps++;
            act(observation, action);
            if (env_step(&env, action, &random).terminated) break;
        }
    }
    printf("%f", steps * (double)CLOCKS_PER_SEC / (clock() - start));
}
"""


def random_generation(task: Task) -> list[Job]:
    """64 random members of 64x64, whose steps are recorded."""
    network, rng = Mlp(task.observations.size, (64, 64), task.actions.head), np.random.default_rng(0)
    scaling = Normaliser(task.observations.continuous()).scaling
    actors = [Actor(network, network.initial(rng), scaling) for _ in range(64)]
    return [Job("", actor, 0, task.step_cap, record=True) for actor in actors]


def _rate(runner: Runner, jobs: list[Job]) -> float:
    start, steps = time.process_time(), 0
    while steps < 1_000_000:
        steps += sum(episode.length for episode in runner.start(jobs)())
    return steps / (time.process_time() - start)


def _output_of(folder: Path, *arguments: str | Path) -> str:
    flags = ["-O3", "-fno-sanitize=all", f"-I{HEADER_FOLDER}", f"-I{folder}"]
    return subprocess.check_output([compile_c([*flags, *arguments], folder / "program")], text=True)


def against_plain_c(name: str, folder: Path) -> dict[str, float]:
    """Frames per CPU-second."""
    task = open_task(name, {})
    jobs = random_generation(task)
    (folder / "policy.h").write_text(header_text(Policy(jobs[0].actor, task.observations, task.actions, {})))
    (folder / "plain.c").write_text(_PLAIN_C)
    flags = f"-DLIMIT={task.step_cap} -ffast-math -fno-finite-math-only -mprefer-vector-width=512"
    program = *flags.split(), "-include", TASKS_FOLDER / TASKS[name], folder / "plain.c"
    with closing(LocalRunner({TRAIN: task})) as runner:
        ours = statistics.median(_rate(runner, jobs) for _ in range(3))
        length = statistics.mean(episode.length for episode in runner.play(jobs))
    plain = statistics.median(float(_output_of(folder, *program)) for _ in range(3))
    return {"runner": ours, "plain_c": plain, "ratio": ours / plain, "episode_length": length}


def quadrotor(seed: int, folder: Path) -> dict[str, float]:
    """The documented commands. Their CPU time includes the start, the probes and the workers."""
    run, command = folder / f"quadrotor-{seed}", [sys.executable, "-m", "erl"]
    flags = [
        "--env",
        str(EXAMPLES / "quadrotor.c"),
        *QUADROTOR.split(),
        "--seed",
        str(seed),
        "--out",
        str(run),
    ]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*command, "train", *flags], check=True, capture_output=True)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    subprocess.run([*command, "export", run, "--to", folder / "policy.h"], check=True, capture_output=True)
    flown = re.findall(r"\d+", _output_of(folder, EXAMPLES / "fly_quadrotor.c"))[0]
    hovers = erl.evaluate(run, episodes=1000, seed=10**6)["info"]["is_success_last"]
    return {"cpu_seconds": seconds, "share_that_hovers": hovers, "hovers_of_100_from_c": int(flown)}


def measure() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        return machine.describe() | {
            "runner": {name: against_plain_c(name, Path(scratch)) for name in TASKS},
            "quadrotor": [quadrotor(seed, Path(scratch)) for seed in REPORT_SEEDS],
        }
