"""The scale of a chart's axis."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullLocator

_LEAST_RATIO = 50


def use_log_axis_near_zero(axes: Axes) -> None:
    """Scores that approach 0 from below get a logarithmic axis, on which the late ones can be told apart."""
    values = np.concatenate([[], *(np.asarray(line.get_ydata(), float) for line in axes.lines)])
    values = values[np.isfinite(values)]
    errors = -values[values < 0]
    if not len(errors) or values.max() > 0 or errors.max() < _LEAST_RATIO * errors.min():
        return
    farthest, nearest = errors.max(), errors.min()
    # Nearer to 0 than any other score, the axis is linear, so that a score of exactly 0 has a place.
    axes.set_yscale("symlog", linthresh=nearest / 2)
    axes.set_ylim(-1.5 * farthest, -nearest / 1.5 if values.max() else nearest / 10)
    decades = np.arange(np.ceil(np.log10(nearest / 1.5)), np.floor(np.log10(1.5 * farthest)) + 1)
    axes.set_yticks(-(10.0 ** decades[:: max(1, len(decades) // 4)]))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(
        FuncFormatter(lambda value, _: f"{value:g}".replace("-", "\N{MINUS SIGN}"))
    )
