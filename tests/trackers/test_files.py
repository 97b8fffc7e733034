import os
import sys

import pytest

from trackers import files
from trackers.decoding import decode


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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["#", 'out = "Größe"\n# 5 €, ±1 µs\n', "# §°µ×\n"])  # noqa: RUF001
def test_text_reads_alike_in_every_encoding_and_with_any_line_ends(text, encoding):
    for end in ("\n", "\r\n", "\r"):
        assert decode(text.replace("\n", end).encode(encoding)) == text
