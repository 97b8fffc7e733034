"""Building the kernel on first use, and keeping the build."""

import importlib.metadata
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import erl
from portfolio.kernel import compiler, library
from tests.runs import ROOT, UNPROBED, tiny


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
        patch.delattr(library, "compile_c")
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
    (fixed,) = builds(tmp_path)
    assert fixed.read_bytes() != damaged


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
        "import pathlib, sys; from portfolio.kernel import library;"
        f"library.SOURCE = pathlib.Path({str(source)!r}); sys.exit(library.load_kernel().answer())"
    )
    processes = [subprocess.Popen([sys.executable, "-c", script], cwd=ROOT) for _ in range(4)]
    assert [process.wait() for process in processes] == [42] * 4
    assert len(builds(tmp_path)) == 1


@pytest.mark.parametrize("cause", ["pip install ziglang", "undeclared identifier 'ANSWER'"])
def test_a_kernel_that_cannot_be_built_gives_way_to_torch_unless_it_was_asked_for(
    source, tmp_path, monkeypatch, caplog, cause
):
    (source / "part.h").write_text("")
    if "ziglang" in cause:
        version = importlib.metadata.version
        monkeypatch.setattr(importlib.metadata, "version", lambda name: version(name.replace("zig", "no-")))
    with pytest.raises(erl.InputError, match=f"(?s){cause}.*--kernel torch"):
        erl.train(tiny(tmp_path / "run", kernel="compiled"))
    assert not (tmp_path / "run").exists()
    run = erl.train(tiny(tmp_path / "run", frames=200, **UNPROBED))
    assert run.finished and run.config.kernel == "torch" and run.log()["updates"].iloc[-1] > 0
    assert "uses --kernel torch" in caplog.text and cause in caplog.text


def loaded():
    library.load_kernel.cache_clear()
    return Path(library.load_kernel()._name)


def test_the_cache_is_private_under_any_umask(source, tmp_path):
    umask = os.umask(0)
    try:
        path = loaded()
    finally:
        os.umask(umask)
    assert [each.stat().st_mode & 0o777 for each in (path, path.parent, tmp_path / "cache")] == [0o700] * 3


def test_a_build_that_others_could_have_written_is_not_loaded(source, tmp_path):
    path = loaded()
    (source / "part.h").write_text("#define ANSWER 666")
    other = library.build("baseline", tmp_path)
    (source / "part.h").write_text("#define ANSWER 42")
    # Its name and checksum are in order, and the true build is gone.
    planted = other.rename(path.with_name(f"{path.stem[:-20]}{compiler.digest(other.read_bytes())}.so"))
    path.unlink()
    planted.chmod(0o777)
    planted.parent.chmod(0o777)
    assert answer() == 42 and planted.parent.stat().st_mode & 0o777 == 0o700


def test_a_cache_in_a_folder_that_others_can_write_is_not_used(source, tmp_path):
    assert loaded().is_relative_to(tmp_path / "cache")
    (tmp_path / "cache").chmod(0o777)
    assert not loaded().is_relative_to(tmp_path / "cache")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it builds for this machine")
@pytest.mark.parametrize("level", ["x86_64_v3", "x86_64_v4"])
def test_a_build_uses_no_instructions_that_were_not_checked_for(source, tmp_path, level):
    unchecked = " || ".join(f"defined __{name}__" for name in ("BMI", "BMI2", "LZCNT", "MOVBE"))
    (source / "part.h").write_text(f"#if defined __AVX2__ && !({unchecked})\n#define ANSWER 42\n#endif")
    assert library.build(level, tmp_path).exists()
