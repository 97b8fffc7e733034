"""A real Ray cluster that can reach nothing but itself.

A starting Ray head probes cloud metadata addresses, so it only ever starts in a network namespace that
has nothing but loopback. `run_isolated` makes one; its process namespace also ends whatever is left.
"""

import ctypes
import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1]
_NAMESPACES = ["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
_RAY_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_MODE": "disabled",
}
_SYSTEM_CONFIG = {
    # Ray gives its workers a low priority, which starves them on a busy machine.
    "worker_niceness": 0,
    # By default a killed node counts as alive for many seconds.
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 200,
    "health_check_failure_threshold": 5,
}
_BOOTSTRAP_FILE = "ray_bootstrap_config.yaml"  # its presence turns the probes off
_SIOCSIFFLAGS, _IFF_UP, _CLONE_NEWNS = 0x8914, 0x1, 0x20000


def _unshare():
    return ["unshare", *([] if os.geteuid() == 0 else ["--map-root-user"]), *_NAMESPACES]


def can_isolate():
    if sys.platform != "linux" or not shutil.which("unshare"):
        return False
    return subprocess.run([*_unshare(), "true"], capture_output=True).returncode == 0


def run_isolated(*arguments, timeout, code=ROOT):
    """Run `python ARGUMENTS` in new namespaces, with a scratch home. Errors are merged into `stdout`.

    The engine's packages come from the folder `code`.
    """
    # Directly under /tmp, because Ray's socket paths are limited to 107 bytes.
    with tempfile.TemporaryDirectory(prefix="r", dir="/tmp") as home:
        Path(home, _BOOTSTRAP_FILE).write_text("{}")
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("RAY_", "PYTEST_")) and not name.lower().endswith("_proxy")
        }
        return subprocess.run(
            [*_unshare(), sys.executable, "-m", "tests.ray_cluster", *arguments],
            cwd=code,
            env=inherited | _RAY_SETTINGS | {"HOME": home, "TMPDIR": home, "PYTHONPATH": f"{code}:{ROOT}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=timeout,
        )


def is_isolated():
    return (
        [name for _, name in socket.if_nameindex()] == ["lo"]
        and (Path.home() / _BOOTSTRAP_FILE).is_file()
        and all(os.environ.get(name) == value for name, value in _RAY_SETTINGS.items())
    )


def _hide(folder):
    """Cover the folder with an empty one, for this thread and the processes that it starts."""
    libc = ctypes.CDLL(None, use_errno=True)
    if folder and (libc.unshare(_CLONE_NEWNS) or libc.mount(b"none", bytes(folder), b"tmpfs", 0, None)):
        raise OSError(ctypes.get_errno(), f"cannot hide {folder}")


class IsolatedCluster:
    """Its nodes cannot see into `hidden`, just as other machines cannot see the user's disk."""

    def __init__(self, head_cpus, hidden=None):
        assert is_isolated(), "Ray may only start under run_isolated."
        from ray.cluster_utils import Cluster

        self._starter = ThreadPoolExecutor(1, initializer=_hide, initargs=(hidden,))
        self._cluster = Cluster(shutdown_at_exit=False, enable_token_auth=False)
        self.head = self.add_node(head_cpus, include_dashboard=False, _system_config=_SYSTEM_CONFIG)
        self.address = self._cluster.address

    def add_node(self, cpus, **options):
        options |= {"num_cpus": cpus, "node_ip_address": "127.0.0.1", "num_gpus": 0, "resources": {"TPU": 0}}
        return self._starter.submit(self._cluster.add_node, **options).result()

    def lose(self, node):
        self._cluster.remove_node(node, allow_graceful=False)
        self._cluster.wait_for_nodes(timeout=120)


def _be_first_process(arguments):
    """Bring loopback up, then run the command, and collect orphans until it ends."""
    assert os.getpid() == 1 and is_isolated()
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    command = os.posix_spawn(sys.executable, [sys.executable, *arguments], os.environ)
    while (ended := os.wait())[0] != command:
        pass
    return os.waitstatus_to_exitcode(ended[1])


if __name__ == "__main__":
    sys.exit(_be_first_process(sys.argv[1:]))
