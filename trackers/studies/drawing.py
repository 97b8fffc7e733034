"""What all of a study's figures share: their style, the variants' lines and legend, and their files."""

import io
import logging
import math
import textwrap
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator, NullLocator

from trackers.studies.statistics import Floats

_log = logging.getLogger("erl")

WIDTH = 7.0  # inches, a printed page's
# Okabe and Ito's palette, which colour-blind readers can tell apart, with grey for its faint yellow.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#999999")
# These tell variants apart in black and white, and when the colours run out.
_DASHES = ("solid", "dashed", "dotted", "dashdot", (0, (6, 1, 1, 1, 1, 1)))
_MARKERS = "os^vDPX"
_LEGEND_LINE = 0.17  # inches
_LEGEND_CHARACTERS, _KEY_CHARACTERS = 100, 9
_MOST_DECADE_TICKS = 5
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the browser draws the text, so any script works
    "svg.hashsalt": "report",  # the same results give the same bytes
    "pdf.fonttype": 42,  # publishers refuse Type 3, the default
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
    "text.usetex": False,
    "font.size": 8,
    "axes.axisbelow": True,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titley": 1.02,  # searching for a title's place would measure every tick again
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 9),
    "lines.linewidth": 1.2,
    "grid.color": "#e8e8e8",
}
_WITHOUT_DATES = {
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
    "pdf": dict.fromkeys(["CreationDate", "Creator", "Producer"]),
}


def render(draw: Callable[[], Figure], name: str) -> dict[str, bytes]:
    """The contents of the figure's file, by format."""
    files = {}
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph .* missing from")
        figure = draw()
        for kind, metadata in _WITHOUT_DATES.items():
            figure.savefig(file := io.BytesIO(), format=kind, metadata=metadata)
            files[kind] = file.getvalue()
    if any(str(warning.message).startswith("Glyph") for warning in caught):
        _log.warning(
            f"The PDF figure of {name} shows boxes for characters that its font lacks. Use the SVG, "
            "or name a font that has them as font.family in a matplotlibrc file."
        )
    return files


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def line(index: int) -> dict[str, Any]:
    return {"color": colour(index), "linestyle": _DASHES[index % len(_DASHES)]}


def dots(index: int) -> dict[str, Any]:
    return {"marker": _MARKERS[index % len(_MARKERS)], "markersize": 3.5, "markeredgewidth": 0}


def label_of(name: str, width: int) -> str:
    # A control character would make the SVG unreadable.
    return textwrap.fill("".join(char if char.isprintable() else " " for char in name), width)


def add_legend(figure: Figure, variants: list[str]) -> float:
    """Returns its height in inches."""
    labels = [label_of(name, _LEGEND_CHARACTERS - _KEY_CHARACTERS) for name in variants]
    columns = max(1, _LEGEND_CHARACTERS // (max(map(len, labels)) + _KEY_CHARACTERS))
    keys = [Line2D([], [], **line(index), **dots(index)) for index in range(len(labels))]
    legend = figure.legend(
        keys, ["name"] * len(keys), loc="outside upper center", ncols=columns, frameon=False, handlelength=4
    )
    # Set afterwards, since some versions drop a label that starts with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
    return _LEGEND_LINE * (1 + math.ceil(sum(1 + label.count("\n") for label in labels) / columns))


def use_frames_axis(axes: Axes, limit: int, steps: int = 4) -> None:
    axes.set_xlim(0, limit)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_major_locator(MaxNLocator(steps, steps=[1, 2, 2.5, 5, 10], integer=True))


def use_log_axis(axes: Axes, which: str, values: Floats) -> None:
    """An axis that holds all these positive values, and at least two powers of ten."""
    decades = np.log10(values[np.isfinite(values)])
    low, high = (decades.min(), decades.max()) if len(decades) else (0, 1)
    margin = 0.04 * (high - low) + 0.02
    low, high = low - margin, high + margin
    if math.floor(high) <= math.ceil(low):
        low, high = math.floor(low), math.ceil(high)
    axes.set(**{f"{which}scale": "log", f"{which}lim": (10.0**low, 10.0**high)})
    powers, axis = np.arange(math.ceil(low), math.floor(high) + 1), getattr(axes, f"{which}axis")
    axis.set_ticks(10.0 ** powers[powers % math.ceil(len(powers) / _MOST_DECADE_TICKS) == 0])
    axis.set_minor_locator(NullLocator())
    # Matplotlib's own labels are formulas, which these figures switch off.
    axis.set_major_formatter(
        FuncFormatter(lambda value, _: "10" + str(round(math.log10(value))).translate(_SUPERSCRIPTS))
    )
