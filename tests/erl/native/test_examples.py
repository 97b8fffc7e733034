"""The examples in C, and the page that shows them."""

import ctypes

import numpy as np

import erl
from erl.deploy.c_header import header_text
from erl.envs.native.program import HEADER_FOLDER, compile_with_libc
from erl.envs.task import open_task
from erl.policies.policy import Policy
from populations.networks.acting import Actor
from populations.networks.mlp import Mlp
from populations.networks.normaliser import Normaliser
from portfolio.kernel.compiler import load_uncached
from tests.runs import ROOT

EXAMPLES = ROOT / "examples"


def test_the_page_shows_the_example_as_it_is():
    assert (EXAMPLES / "hill.c").read_text() in (ROOT / "docs/guides/c-environments.md").read_text()
    env = erl.make_c_env(EXAMPLES / "hill.c", steepness=5)
    env.reset(seed=0)
    assert any(env.step([0])[2] for _ in range(200))


def hand_written_controller(task):
    """Rows of (lift, roll, pitch, yaw) for each observation entry, mixed into the four throttles."""
    gains = np.zeros((13, 4))
    gains[[2, 5], 0] = -1.5, -1
    gains[[1, 4, 7, 9], 1] = 0.08, 0.08, -0.35, -0.05
    gains[[0, 3, 6, 10], 2] = -0.08, -0.08, 0.35, -0.05
    gains[11, 3], gains[12, 0] = -0.2, -0.019
    mixer = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [-1, 1, 1, -1], [1, -1, 1, -1]])
    scaling = Normaliser(np.zeros(12, bool)).scaling
    actor = Actor(Mlp(12, (), task.actions.head), np.float32(gains @ mixer).ravel(), scaling)
    return Policy(actor, task.observations, task.actions, {})


def test_the_c_program_flies_the_quadrotor_with_an_exported_controller(capfd):
    policy = hand_written_controller(open_task(str(EXAMPLES / "quadrotor.c"), {}))

    def build(folder):
        (folder / "policy.h").write_text(header_text(policy))
        flags = ["-O1", "-Wall", "-Werror", f"-I{folder}", f"-I{HEADER_FOLDER}", "-Dmain=fly"]
        return compile_with_libc([*flags, EXAMPLES / "fly_quadrotor.c"], folder / "fly.so")

    program = load_uncached(build)
    assert program.fly() == 0 == ctypes.CDLL(None).fflush(None)
    assert "hovers in 100 starts of 100" in capfd.readouterr().out
