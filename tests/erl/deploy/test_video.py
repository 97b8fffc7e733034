"""Filming where there is no display."""

import os

import numpy as np
import pytest
from PIL import Image

from erl.deploy.video import record
from erl.envs.task import open_task
from erl.policies.kinds import policy_network
from populations.networks.acting import Actor
from populations.networks.normaliser import Normaliser
from tests.stopped_runs import linux_only

SOURCE = """
import os
import numpy as np
from tests.faulty_envs import Drift

BACKEND = os.environ.get("MUJOCO_GL")

class LikeHighway(Drift):
    def render(self):
        return np.full((8, 8, 3), 255 * (os.environ.get("SDL_VIDEODRIVER") != "dummy"), np.uint8)

class LikeDmControl(Drift):
    def render(self):
        assert BACKEND == "egl", "an OpenGL platform library has not been loaded"
        return np.full((8, 8, 3), 255, np.uint8)

class Fractions(Drift):
    def render(self):
        return np.full((8, 8, 3), 0.999)
"""


@linux_only
@pytest.mark.parametrize("name", ["LikeHighway", "LikeDmControl", "Fractions"])
def test_the_film_shows_what_render_shows(tmp_path, monkeypatch, name):
    for variable in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(variable, raising=False)
    (tmp_path / "drawn.py").write_text(SOURCE)
    task, before = open_task(f"{tmp_path}/drawn.py:{name}", {}), dict(os.environ)
    network = policy_network(task.observations, task.actions.head, (4,))
    scaling = Normaliser(task.observations.continuous()).scaling
    record(Actor(network, network.initial(np.random.default_rng(0)), scaling), task, 0, tmp_path / "film.gif")
    with Image.open(tmp_path / "film.gif") as film:
        assert np.array(film.convert("L")).min() == 255
    assert dict(os.environ) == before
