"""Dates and times as seconds since 1970, and back into the spelling that they had."""

import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

_LIKE_A_DATE = re.compile(r"\d{8}|\d+[-/. :]\w.*|\w+\.? \d+, \d.*|.* \d+:\d\d.*")
_ZONE = re.compile(r" ?(Z|UTC|[-+]\d\d:?\d\d)$")
# Those that pandas does not guess.
_FORMATS = (
    "%H:%M:%S",
    "%H:%M",
    "%m/%d/%y",
    "%d/%m/%y",
    "%d.%m.%y",
    "%d-%b-%y",
    "%m/%d/%y %H:%M",
    "%d/%m/%y %H:%M",
)
_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")


class Reading(NamedTuple):
    """`seconds` has NaN for each text that does not fit the `format`."""

    format: str
    seconds: np.ndarray


def read_as(texts: Sequence[str], form: str) -> Reading:
    moments = pd.to_datetime(list(texts), format=form, errors="coerce", utc=True)
    return Reading(form, np.asarray((moments - _EPOCH) / pd.Timedelta(seconds=1), float))


def readings(texts: Sequence[str]) -> list[Reading]:
    """Those that fit the most texts. There are two if nothing tells the day from the month."""
    if not (examples := [text for text in texts[:5] if _LIKE_A_DATE.fullmatch(text)]):
        return []
    with warnings.catch_warnings(action="ignore"):  # of each guess that goes against `dayfirst`
        guesses = [
            guess_datetime_format(text, dayfirst=first) for text in examples for first in (False, True)
        ]
    # Nobody writes the day between the year and the month, nor the month first between points.
    forms = [
        each for each in guesses if each and "%Y" in each and not re.match(r"%Y.?%d|%m\.%d|%\w%\w%Y", each)
    ]
    found = [read_as(texts, form) for form in dict.fromkeys(forms) or _FORMATS]
    if forms and forms[0].startswith("%Y-%m-%d") and np.isnan(found[0].seconds).any():
        # Programs leave out a time of midnight, or a fraction of zero.
        found.append(Reading(max(forms, key=len), read_as(texts, "ISO8601").seconds))
    most = max(np.isfinite(each.seconds).sum() for each in found)
    best = {each.seconds.tobytes(): each for each in found[::-1] if np.isfinite(each.seconds).sum() == most}
    return list(best.values())[::-1] if most else []


def style_of(texts: Sequence[str], reading: Reading) -> dict[str, Any]:
    """What `spelt` needs: the format, and what a format leaves open."""
    style: dict[str, Any] = {"format": reading.format, "zone": "", "fraction": 0, "bare": ""}
    if re.search("%[zZ]", reading.format) and (zone := _ZONE.search(texts[0])):
        style["zone"] = zone[0]
    if "%f" in reading.format:
        style["fraction"] = min(
            6, max(len(each) for text in texts for each in re.findall(r"\.(\d+)|$", text))
        )
    some, seconds = np.array(texts[:500], object), reading.seconds[:500]
    # The fields that have no leading zero, as in 1/31/2024.
    bare = ("", "d", "dm", "H", "I", "dmH", "dmI", "dI")
    style["bare"] = max(bare, key=lambda fields: (spelt(seconds, style | {"bare": fields}) == some).sum())
    days = 86_400 if not (reading.seconds % 86_400).any() else 60 if not (reading.seconds % 60).any() else 1
    return style | {"step": 10.0 ** -style["fraction"] if style["fraction"] else days}


def spelt(seconds: np.ndarray, style: dict[str, Any]) -> np.ndarray:
    zone, form = style["zone"], re.sub(" ?%[zZ]", style["zone"], style["format"])
    offset = pd.Timestamp(f"2000-01-01 00:00{zone}").utcoffset() or pd.Timedelta(0)
    moments = pd.DatetimeIndex((seconds * 1e6).round().astype("datetime64[us]")) + offset
    # strftime has no portable way to drop digits, so they are marked and then taken out.
    form = re.sub(r"%(\w)", lambda field: "<" * (field[1] in style["bare"]) + field[0], form).replace(
        "%f", "%f>"
    )
    marked = re.compile(rf"<0?|\d{{{6 - style['fraction']}}}>")
    texts = np.array([marked.sub("", text) for text in moments.strftime(form)], object)
    return texts.astype(np.int64) if form == "%Y%m%d" else texts
