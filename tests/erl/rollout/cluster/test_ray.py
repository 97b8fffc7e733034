"""Runs the tests of Ray, isolated from the network."""

import importlib.util

import pytest

from tests.ray_cluster import can_isolate, run_isolated


@pytest.mark.parametrize("file", ["on_cluster.py", "without_cluster.py"])
def test_in_isolation(file):
    if not importlib.util.find_spec("ray") or not can_isolate():
        pytest.skip("needs Ray, and permission to make Linux namespaces")
    file = f"tests/erl/rollout/cluster/{file}"
    result = run_isolated("-m", "pytest", "-q", "-p", "no:cacheprovider", file, timeout=400)
    assert result.returncode == 0, result.stdout
    assert "skipped" not in result.stdout.splitlines()[-1]
