"""Parsing dates and times into seconds since 1970, and writing them back in the format that they had."""

import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

_LIKE_A_DATE = re.compile(r"\d{8}|\d+[-/. :]\w.*|\w+\.? \d+, \d.*|.* \d+:\d\d.*")
_ZONE = re.compile(r" ?(Z|UTC|[-+]\d\d:?\d\d)$")
# Nobody writes the day between the year and the month, the month first between points, or 31012024.
_UNUSED_FORMAT = re.compile(r"%Y.?%d|%m\.%d|%\w%\w%Y")
_FORMATS_THAT_PANDAS_MISSES = (
    "%H:%M:%S",
    "%H:%M",
    "%m/%d/%y",
    "%d/%m/%y",
    "%d.%m.%y",
    "%d-%b-%y",
    "%m/%d/%y %H:%M",
    "%d/%m/%y %H:%M",
)
# The sets of strftime fields that programs write without a leading zero, as in 1/31/2024.
_UNPADDED_FIELDS = ("", "d", "dm", "H", "I", "dmH", "dmI", "dI")
_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")


class ParsedDates(NamedTuple):
    """`seconds` has NaN for each text that does not fit the `format`."""

    format: str
    seconds: np.ndarray

    @property
    def is_complete(self) -> bool:
        return bool(np.isfinite(self.seconds).all())


def parse_dates(texts: Sequence[str], date_format: str) -> ParsedDates:
    moments = pd.to_datetime(list(texts), format=date_format, errors="coerce", utc=True)
    return ParsedDates(date_format, np.asarray((moments - _EPOCH) / pd.Timedelta(seconds=1), float))


def best_parses(texts: Sequence[str]) -> list[ParsedDates]:
    """The parses that fit the most texts. There are two if no text tells the day from the month."""
    examples = [text for text in texts[:5] if _LIKE_A_DATE.fullmatch(text)]
    if not examples:
        return []
    with warnings.catch_warnings(action="ignore"):  # pandas warns of each guess that goes against `dayfirst`
        guesses = [guess_datetime_format(each, dayfirst) for each in examples for dayfirst in (False, True)]
    formats = [each for each in guesses if each and "%Y" in each and not _UNUSED_FORMAT.match(each)]
    parses = [parse_dates(texts, each) for each in dict.fromkeys(formats) or _FORMATS_THAT_PANDAS_MISSES]
    if formats and formats[0].startswith("%Y-%m-%d") and not parses[0].is_complete:
        # Programs leave out a time of midnight, or a fraction of zero, so ISO dates may differ in length.
        parses.append(ParsedDates(max(formats, key=len), parse_dates(texts, "ISO8601").seconds))
    most = max(np.isfinite(each.seconds).sum() for each in parses)
    distinct: dict[bytes, ParsedDates] = {}
    for each in parses:
        if np.isfinite(each.seconds).sum() == most > 0:
            distinct.setdefault(each.seconds.tobytes(), each)
    return list(distinct.values())


def date_style(texts: Sequence[str], parsed: ParsedDates) -> dict[str, Any]:
    """What `format_dates` needs to write dates like these texts.

    That is the `format`, the time `zone`, the digits of a second's `fraction`, the `unpadded` fields, and the
    `step` in seconds that all the dates are multiples of.
    """
    style: dict[str, Any] = {"format": parsed.format, "zone": "", "fraction": 0}
    if re.search("%[zZ]", parsed.format) and (zone := _ZONE.search(texts[0])):
        style["zone"] = zone[0]
    if "%f" in parsed.format:
        style["fraction"] = min(
            6, max(len(each) for text in texts for each in re.findall(r"\.(\d+)|$", text))
        )

    def matches(unpadded: str) -> int:
        written = format_dates(parsed.seconds[:500], style | {"unpadded": unpadded})
        return int((written.astype(str) == np.array(texts[:500])).sum())

    whole_step = next((step for step in (86_400, 60) if not (parsed.seconds % step).any()), 1)
    step = 10.0 ** -style["fraction"] if style["fraction"] else whole_step
    return style | {"unpadded": max(_UNPADDED_FIELDS, key=matches), "step": step}


def format_dates(seconds: np.ndarray, style: dict[str, Any]) -> np.ndarray:
    offset = pd.Timestamp(f"2000-01-01 00:00{style['zone']}").utcoffset() or pd.Timedelta(0)
    moments = pd.DatetimeIndex((seconds * 1e6).round().astype("datetime64[us]")) + offset
    # strftime has no portable way to drop digits. So < marks a leading zero to remove, and > the fraction's
    # end.
    date_format = re.sub(" ?%[zZ]", style["zone"], style["format"]).replace("%f", "%f>")
    for field in style["unpadded"]:
        date_format = date_format.replace(f"%{field}", f"<%{field}")
    marked = re.compile(rf"<0?|\d{{{6 - style['fraction']}}}>")
    texts = np.array([marked.sub("", text) for text in moments.strftime(date_format)], object)
    return texts.astype(np.int64) if date_format == "%Y%m%d" else texts
