"""Text files as editors and spreadsheets save them."""

import io

# A byte-order mark overrules these, and the first that fits is used. Libraries that guess from the
# frequencies of characters misread some short, valid UTF-8 files. Latin-1 fits any bytes.
_ENCODINGS = ("utf-8", "windows-1252", "latin-1")


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 with a byte-order mark, or Windows-1252, with plain line ends."""
    if data.isascii():  # as a run's own logs are, so that it does not pay for the import
        text = data.decode()
    else:
        from bs4.dammit import UnicodeDammit

        text = UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or ""
    return io.StringIO(text, newline=None).read()
