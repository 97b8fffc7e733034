"""Users' names in the table and the drawing of a map."""

import csv

import matplotlib
import numpy as np

from erl.envs.placement.hardware import Hardware, Memory
from erl.envs.placement.report import draw_placement, write_placement
from erl.envs.placement.simulator import Simulator
from erl.envs.placement.workload import Operator, Workload

MODEL = Workload("net$^$.onnx", tuple(Operator(name, "other", 8, 8, 1) for name in ("=2*3", "17", "conv")))
CHIP = Hardware((Memory("@far", 1000, 1.0), Memory("_L2$_$", 100, 2.0)), compute=1.0)
MAP = np.array([[0, 1], [1, 0], [1, 1]])


def test_names_stay_text_in_the_table(tmp_path):
    write_placement(Simulator(MODEL, CHIP), MAP, tmp_path / "map.csv")
    rows = csv.DictReader((tmp_path / "map.csv").read_text().splitlines())
    assert [(row["node"], row["weights"], row["output"]) for row in rows] == [
        ("'=2*3", "'@far", "_L2$_$"),
        ("'17", "_L2$_$", "'@far"),
        ("conv", "_L2$_$", "_L2$_$"),
    ]


def test_names_stay_text_in_the_drawing(tmp_path):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        draw_placement(Simulator(MODEL, CHIP), MAP, 1.0, tmp_path / "map.svg")
    drawing = (tmp_path / "map.svg").read_text(encoding="utf-8")
    assert "net$^$.onnx: speed-up" in drawing and "_L2$_$: peak" in drawing and "_L2$_$</text>" in drawing
