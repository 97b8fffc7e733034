"""The placement task: workloads, cost model, repair, environment and baselines."""

import csv
import itertools

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from erl.envs.placement.architectures import ARCHITECTURES, ELEMENT_BYTES
from erl.envs.placement.env import MemoryPlacementEnv
from erl.envs.placement.hardware import DEFAULT_HARDWARE, Hardware, Memory, read_hardware
from erl.envs.placement.report import write_placement
from erl.envs.placement.simulator import Simulator
from erl.envs.placement.workload import OUTPUT, WEIGHTS, Operator, Read, Workload
from erl.envs.placement.yardsticks import greedy_search, optimum, random_search
from erl.errors import InputError
from tests.runs import ROOT

EXAMPLE_HARDWARE = ROOT / "examples" / "hardware.toml"
CHIP = Hardware((Memory("slow", 1000, 1.0), Memory("middle", 40, 4.0), Memory("fast", 20, 10.0)), compute=1.0)
# a -> b -> c, and a -> c: the output of a lives through all three steps.
TRIANGLE = Workload(
    "triangle",
    (
        Operator("a", "matmul", 8, 12, work=1, reads=(Read(0, WEIGHTS, 8),), model_input_bytes=2),
        Operator("b", "softmax", 0, 10, work=30, reads=(Read(0, OUTPUT, 12),)),
        Operator("c", "matmul", 20, 4, 1, (Read(0, OUTPUT, 12), Read(1, OUTPUT, 10), Read(2, WEIGHTS, 20))),
    ),
)


def random_workload(rng, nodes):
    operators = []
    for node in range(nodes):
        weights, output, work = (int(n) for n in rng.integers([0, 1, 0], [30, 25, 25]))
        reads = [Read(n, OUTPUT, operators[n].output_bytes) for n in range(node) if rng.random() < 0.6]
        reads.append(Read(node, WEIGHTS, weights))
        keep = bool(rng.random() < 0.2)
        operators.append(Operator(f"n{node}", "other", weights, output, work, tuple(reads), 3, keep))
    return Workload("random", tuple(operators))


def fits_step_by_step(workload, placement):
    for step in range(len(workload)):
        later_reads = {r.node for op in workload.operators[step:] for r in op.reads if r.part == OUTPUT}
        used = [0, 0, 0]
        for node, op in enumerate(workload.operators):
            used[placement[node][WEIGHTS]] += op.weight_bytes
            if node == step or (node < step and (op.is_model_output or node in later_reads)):
                used[placement[node][OUTPUT]] += op.output_bytes
        if any(size > memory.capacity for size, memory in zip(used, CHIP.memories, strict=True)):
            return False
    return True


@pytest.mark.parametrize(
    ("name", "nodes", "parameters", "multiply_adds"),
    [
        ("resnet50", 57, 25_557_032, 4.09e9),
        ("resnet101", 108, 44_549_160, 7.80e9),
        ("bert", 174, 109_482_240, 11.2e9),
    ],
)
def test_workloads_have_the_published_sizes(name, nodes, parameters, multiply_adds):
    workload = ARCHITECTURES[name]()
    assert len({op.name for op in workload.operators}) == len(workload) == nodes
    assert workload.sizes[:, WEIGHTS].sum() == parameters * ELEMENT_BYTES
    assert sum(op.work for op in workload.operators) / 2 == pytest.approx(multiply_adds, rel=0.005)


def test_latency_is_the_longer_of_arithmetic_and_transfers_at_each_step():
    a = 2 / 1 + 8 / 4 + 12 / 10
    b = 30  # its transfers take 12 / 10 + 10 / 4
    c = 12 / 10 + 10 / 4 + 20 / 1 + 4 / 10
    assert Simulator(TRIANGLE, CHIP).latency(np.array([[1, 2], [0, 1], [0, 2]])) == pytest.approx(a + b + c)


def test_heuristic_gives_each_tensor_in_turn_the_fastest_memory_with_room():
    placement = Simulator(TRIANGLE, CHIP).heuristic()
    assert placement[:, OUTPUT].tolist() == [2, 1, 1]
    assert placement[[0, 2], WEIGHTS].tolist() == [2, 1]


@pytest.mark.parametrize("seed", range(10))
def test_repair_moves_nothing_from_a_valid_map_and_makes_any_other_valid(seed):
    rng = np.random.default_rng(seed)
    workload = random_workload(rng, 6)
    simulator = Simulator(workload, CHIP)
    assert fits_step_by_step(workload, simulator.heuristic())
    verdicts = set()
    for placement in rng.choice(3, size=(100, 6, 2), p=[0.6, 0.2, 0.2]):
        repaired, valid = simulator.repair(placement), fits_step_by_step(workload, placement)
        assert simulator.fits(placement) == valid == np.array_equal(repaired, placement)
        assert fits_step_by_step(workload, repaired)
        assert (repaired <= placement).all()
        verdicts.add(valid)
    assert verdicts == {True, False}


def test_a_valid_map_earns_its_squared_speedup_and_an_invalid_one_minus_the_share_moved():
    env = MemoryPlacementEnv(TRIANGLE, CHIP)
    assert env.step(env.simulator.heuristic())[1:] == (1.0, True, False, {"speedup": 1.0, "valid": True})
    speedup = (4 + 30 + 9.7) / (22 + 30 + 46)
    _, reward, _, _, info = env.step(np.zeros((3, 2), dtype=int))
    assert (reward, info["speedup"]) == pytest.approx((speedup**2, speedup))
    # The outputs of a and b are live together and need 22 bytes of the 20.
    _, reward, _, _, info = env.step(np.array([[0, 2], [0, 2], [0, 0]]))
    assert (reward, info) == (pytest.approx(-10 / 54), {"speedup": 0.0, "valid": False})


@pytest.mark.parametrize("workload", ARCHITECTURES)
def test_environment_passes_gymnasiums_checker(workload):
    check_env(MemoryPlacementEnv(workload), skip_render_check=True)


@pytest.mark.parametrize(
    "action", [np.zeros(6, int), np.full((3, 2), 3), np.full((3, 2), -1), np.zeros((3, 2))]
)
def test_an_action_that_is_no_map_is_refused(action):
    with pytest.raises(InputError, match=r"shape \(3, 2\) with integers from 0 to 2"):
        MemoryPlacementEnv(TRIANGLE, CHIP).step(action)


@pytest.mark.parametrize("seed", range(4))
def test_optimum_equals_brute_force(seed):
    simulator = Simulator(random_workload(np.random.default_rng(seed), 4), CHIP)
    maps = sorted(
        np.array(list(itertools.product(range(3), repeat=8))).reshape(-1, 4, 2), key=simulator.latency
    )
    assert not simulator.fits(maps[0])
    best = next(placement for placement in maps if fits_step_by_step(simulator.workload, placement))
    expected = simulator.latency(simulator.heuristic()) / simulator.latency(best)
    found = optimum(simulator)
    assert simulator.fits(found.placement)
    assert (found.speedup, found.bound) == pytest.approx((expected, expected), rel=1e-5)


def test_a_solver_out_of_time_still_gives_a_valid_map_and_a_true_bound():
    simulator = Simulator(random_workload(np.random.default_rng(0), 12), CHIP)
    hurried, exact = optimum(simulator, time_limit=1e-9), optimum(simulator)
    assert simulator.fits(hurried.placement)
    assert 1 <= hurried.speedup < exact.speedup < hurried.bound < np.inf


@pytest.mark.parametrize(
    "search", [greedy_search, lambda env, n: random_search(env, n, np.random.default_rng(0))]
)
def test_searches_spend_their_budget_and_return_the_best_that_they_saw(search, monkeypatch):
    env = MemoryPlacementEnv(random_workload(np.random.default_rng(1), 4), CHIP)
    step, results = env.step, []
    monkeypatch.setattr(env, "step", lambda action: results.append(step(action)) or results[-1])
    found = search(env, 25)
    assert len(results) == 25
    assert found.speedup == max(result[4]["speedup"] for result in results) > 0
    assert step(found.placement)[4]["speedup"] == found.speedup


def test_random_search_finds_no_valid_map_of_a_large_model_unless_it_repairs():
    env, rng = MemoryPlacementEnv("resnet101"), np.random.default_rng(0)
    assert random_search(env, 5, rng).speedup == 0 < random_search(env, 5, rng, repair=True).speedup


def test_greedy_search_ends_where_no_change_of_one_node_helps():
    env = MemoryPlacementEnv(random_workload(np.random.default_rng(2), 6), CHIP)
    found = greedy_search(env, 10**6)
    for node, *pair in np.ndindex(6, 3, 3):
        changed = found.placement.copy()
        changed[node] = pair
        assert env.step(changed)[4]["speedup"] <= found.speedup


def test_the_table_names_nodes_and_memories(tmp_path):
    write_placement(Simulator(TRIANGLE, CHIP), np.array([[1, 2], [2, 1], [0, 2]]), tmp_path / "map.csv")
    rows = csv.DictReader((tmp_path / "map.csv").read_text().splitlines())
    assert [(row["node"], row["weights"], row["output"]) for row in rows] == [
        ("a", "middle", "fast"),
        ("b", "", "middle"),
        ("c", "slow", "fast"),
    ]


def test_a_latency_function_from_a_file_replaces_the_model_and_sees_only_valid_maps(tmp_path):
    device = tmp_path / "device.py"
    device.write_text(
        "def measure(placement):\n"
        "    assert placement['a'][1] != 'fast' or placement['b'][1] != 'fast'\n"
        "    return {'slow': 8.0, 'middle': 4.0, 'fast': 2.0}[placement['a'][0]]\n"
    )
    env = MemoryPlacementEnv(TRIANGLE, CHIP, latency=f"{device}:measure")
    assert env.step(np.array([[1, 0], [0, 0], [0, 0]]))[1] == 0.25
    assert env.step(np.full((3, 2), 2))[1] < 0
    env = MemoryPlacementEnv(TRIANGLE, CHIP, latency=f"{device}:measure", heuristic_latency=16.0)
    assert env.step(np.zeros((3, 2), dtype=int))[4]["speedup"] == 2.0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"latency": lambda _: float("nan")}, "latency function <lambda> returned nan"),
        ({"latency": lambda _: None}, "returned None"),
        ({"latency": lambda _: 0}, "returned 0"),
        ({"latency": lambda placement: placement["gpu"]}, "raised KeyError: 'gpu'"),
        ({"heuristic_latency": -1}, "heuristic_latency is -1"),
        ({"workload": "resnet5"}, r"'resnet5' is neither built in \(resnet50, resnet101, bert\)"),
        ({"dimensions": {"batch": 2}}, "ONNX files only"),
        ({"hardware": CHIP}, "resnet50 fits in no memory: it needs 54.73 MB .* slow holds 1 kB"),
        ({"hardware": "absent.toml"}, "absent.toml"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        MemoryPlacementEnv(**arguments)


def edited_hardware(tmp_path, old, new):
    path = tmp_path / "chip.toml"
    assert old in EXAMPLE_HARDWARE.read_text()
    path.write_text(EXAMPLE_HARDWARE.read_text().replace(old, new))
    return read_hardware(path)


def test_the_example_file_is_the_default_chip():
    assert read_hardware(EXAMPLE_HARDWARE) == DEFAULT_HARDWARE


@pytest.mark.parametrize(
    ("text", "size"), [('"4MiB"', 4 * 2**20), ('" 0.5 kB"', 500), ("4e6", 4_000_000), ('"1e3 KB"', 10**6)]
)
def test_capacities_take_decimal_and_binary_prefixes(tmp_path, text, size):
    assert edited_hardware(tmp_path, '"4 MB"', text).memories[2].capacity == size


def test_memories_are_ordered_by_bandwidth(tmp_path):
    memories = edited_hardware(tmp_path, '"6800 GB/s"', '"100 GB/s"').memories
    assert [memory.name for memory in memories] == ["DRAM", "SRAM", "LLC"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"68 GB/s"', '"68 Gb/s"', "memory 1: bandwidth is '68 Gb/s'"),
        ('"4 MB"', '"4,5 MB"', "memory 3: capacity is '4,5 MB'"),
        ('"4 MB"', "0", "capacity is 0"),
        ('"24 TOP/s"', "nan", "compute is nan"),
        ("capacity", "size", "unknown key 'size'; 'capacity' is missing"),
        ('"LLC"', '"SRAM"', "two memories are called 'SRAM'"),
        ('"LLC"', "2", "name is 2"),
    ],
)
def test_bad_hardware_files_name_the_key(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        edited_hardware(tmp_path, old, new)
