import os
import sys

import pytest

from trackers import files


@pytest.mark.skipif(os.name != "posix", reason="it fakes macOS")
def test_on_macos_files_and_folders_are_flushed_from_the_drives_cache(tmp_path, monkeypatch):
    import fcntl

    commands = []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, command: commands.append(command))
    files.write_atomically(tmp_path / "file", b"data")
    files.sync_folder(tmp_path)
    assert commands == [51, 51]
