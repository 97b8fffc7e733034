"""Building the kernel on first use, and keeping the build."""

import importlib.metadata
import subprocess
import sys
import tempfile

import pytest

import erl
from portfolio.learners.fast.kernel import library
from tests.runs import ROOT, tiny


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A kernel that builds in no time, with an empty cache."""
    folder = tmp_path / "source"
    folder.mkdir()
    (folder / "kernel.c").write_text('#include "part.h"\nint answer(void) { return ANSWER; }')
    (folder / "part.h").write_text("#define ANSWER 42")
    monkeypatch.setattr(library, "SOURCE", folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    library.load_kernel.cache_clear()
    yield folder
    library.load_kernel.cache_clear()


def answer():
    library.load_kernel.cache_clear()
    return library.load_kernel().answer()


def builds(tmp_path):
    return sorted((tmp_path / "cache" / "erl-engine").iterdir())


def test_a_build_is_kept_until_its_source_changes(source, tmp_path, monkeypatch):
    assert answer() == 42
    with monkeypatch.context() as patch:
        patch.delattr(library, "build")
        assert answer() == 42
    (source / "part.h").write_text("#define ANSWER 43")
    assert answer() == 43 and len(builds(tmp_path)) == 2


@pytest.mark.parametrize("damage", [lambda whole: b"", lambda whole: whole[:-9] + b"123456789"])
def test_a_damaged_build_is_mended(source, tmp_path, damage):
    answer()
    (path,) = builds(tmp_path)
    damaged = damage(path.read_bytes())
    path.unlink()  # this process has the old file mapped
    path.write_bytes(damaged)
    assert answer() == 42
    (mended,) = builds(tmp_path)
    assert mended.read_bytes() != damaged


def test_it_needs_no_cache_and_leaves_nothing_behind(source, tmp_path, monkeypatch):
    (tmp_path / "cache").write_text("a file, so that even root can make no folder here")
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    assert answer() == 42 and not any((tmp_path / "scratch").iterdir())

    (tmp_path / "scratch").rmdir()
    with pytest.raises(library.KernelError, match="Set XDG_CACHE_HOME"):
        answer()


def test_many_processes_build_at_once(source, tmp_path):
    script = (
        "import pathlib, sys; from portfolio.learners.fast.kernel import library;"
        f"library.SOURCE = pathlib.Path({str(source)!r}); sys.exit(library.load_kernel().answer())"
    )
    processes = [subprocess.Popen([sys.executable, "-c", script], cwd=ROOT) for _ in range(4)]
    assert [process.wait() for process in processes] == [42] * 4
    assert len(builds(tmp_path)) == 1


@pytest.mark.parametrize("cause", ["pip install ziglang", "undeclared identifier 'ANSWER'"])
def test_a_kernel_that_cannot_be_built_is_refused_with_the_remedy(source, tmp_path, monkeypatch, cause):
    (source / "part.h").write_text("")
    if "ziglang" in cause:
        version = importlib.metadata.version
        monkeypatch.setattr(importlib.metadata, "version", lambda name: version(name.replace("zig", "no-")))
    with pytest.raises(erl.InputError, match=f"(?s){cause}.*--kernel numpy"):
        erl.train(tiny(tmp_path / "run"))
    assert not (tmp_path / "run").exists()
    assert erl.train(tiny(tmp_path / "run", kernel="numpy", frames=10)).finished


def test_it_builds_for_arm_and_calls_no_library(tmp_path):
    # With `-z defs` the linker refuses any symbol that the source does not define.
    flags = ["-target", "aarch64-linux-gnu", "-Wall", "-Wextra", "-Werror", "-Wl,-z,defs"]
    header = library.build("baseline", tmp_path, *flags).read_bytes()[:20]
    assert header.startswith(b"\x7fELF") and header[18] == 183  # EM_AARCH64
