"""The reports' pictures, each as the `data:` address of an SVG image."""

import base64
import io
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..detection.result import Detection
from .edits import numeric_columns
from .fidelity import spread
from .pages import visible
from .results import Survival, Tally

BLUE, ORANGE, GREY = "#1f5fa8", "#c8590a", "#c9cfd6"
WIDTH = 8.0  # inches
STRENGTH = "Strength of the evidence (z)"
MISSING = "(missing)"
MOST_COLUMNS, MOST_LABELS, LONGEST_LABEL = 12, 6, 18
RARE_SHARE, RARE_ROWS = 0.01, 5  # a value rarer than either is not named: it could be somebody's own
DECADES = 12  # the scale of chances ends at 1 in a trillion

# The browser draws the text, so it has every script's letters. Dollar signs in it are never mathematics.
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "rintaw",
    "text.parse_math": False,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@contextmanager
def _drawing(width: float, height: float) -> Iterator[Axes]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Figure((width, height), layout="constrained").subplots()


def _address(axes: Axes) -> str:
    image, figure = io.BytesIO(), axes.figure
    assert isinstance(figure, Figure)
    figure.savefig(image, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _dots(axes: Axes, labels: Sequence[str], tallies: Sequence[Tally]) -> str:
    """One line for each tally, and one dot for each of its tables."""
    z, found = np.concatenate([t.z for t in tallies]), np.concatenate([t.detected for t in tallies])
    lines = np.repeat(np.arange(len(tallies)), [len(tally.z) for tally in tallies])
    axes.plot(z[found], lines[found], "o", color=BLUE, alpha=0.6, markeredgewidth=0, markersize=7, label="mark found")
    axes.plot(z[~found], lines[~found], "x", color=ORANGE, label="not found")
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel=STRENGTH, xlim=(min(0, z.min() - 0.5), max(6, 1.05 * z.max())), ylim=(len(labels) - 0.4, -0.6))
    axes.grid(axis="y", color="#e6e9ed")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    return _address(axes)


def by_size(sizes: Sequence[Tally]) -> str:
    with _drawing(WIDTH, 0.9 + 0.25 * len(sizes)) as axes:
        return _dots(axes, [f"{tally.rows:,} rows" for tally in sizes], sizes)


def by_edit(edits: Iterable[Survival]) -> str:
    tallies = {edit.description: edit.key_only for edit in edits if edit.key_only}
    with _drawing(WIDTH, 0.9 + 0.25 * len(tallies)) as axes:
        return _dots(axes, list(tallies), list(tallies.values()))


def against_decoys(result: Detection, decoys: Tally) -> str:
    with _drawing(WIDTH, 1.6) as axes:
        labels = ["This key", f"{len(decoys.z)} unrelated keys"]
        return _dots(axes, labels, [Tally.of(result.rows, [result]), decoys])


def chance(result: Detection) -> str:
    """The p-value and the threshold on a scale of chances."""
    threshold = -math.log10(result.alpha)
    end = max(DECADES, 1.2 * threshold)
    reached = -math.log10(result.p_value)
    with _drawing(WIDTH, 1.3) as axes:
        colour = BLUE if result else ORANGE
        axes.barh(0, min(reached, end), 0.4, color=colour)
        axes.plot(min(reached, end), 0, ">" if reached > end else "o", color=colour, markersize=20, clip_on=False)
        axes.axvline(threshold, color="black", linestyle="--", linewidth=1)
        axes.annotate("threshold", (threshold, 0.45), (4, 0), textcoords="offset points")
        if end == DECADES:
            words = ["certain", "1 in 1,000", "1 in a million", "1 in a billion", "1 in a trillion"]
            axes.set_xticks(range(0, DECADES + 1, 3), words)
        else:
            axes.xaxis.set_major_formatter("1e-{x:.0f}")
        axes.set(xlim=(0, end), ylim=(-0.6, 0.8), yticks=[], xlabel="Chance of such evidence without the key")
        axes.spines["left"].set_visible(False)
        return _address(axes)


def columns(marked: pd.DataFrame, plain: pd.DataFrame) -> dict[str, str]:
    """The distributions of some columns, by name. A column of names or free text has none."""
    pictures = {}
    for name in marked.columns[spread(marked.shape[1], MOST_COLUMNS)]:
        with _drawing(WIDTH / 3, 1.6) as axes:
            draw = _histograms if marked[name].dtype.kind == "M" or numeric_columns(marked[[name]]) else _bars
            if draw(axes, marked[name], plain[name]):
                pictures[name] = _address(axes)
    return pictures


def _histograms(axes: Axes, marked: pd.Series, plain: pd.Series) -> bool:
    is_date = marked.dtype.kind == "M"
    ours, theirs = ((_years(c) if is_date else c).to_numpy(float) for c in (marked, plain))
    ours, theirs = (x[np.abs(x) < 1e300] for x in (ours, theirs))
    if not (len(ours) and len(theirs)):
        return False
    low, high = np.quantile(theirs, [0.005, 0.995])  # a few outliers would squeeze the rest into one bar
    edges = np.linspace(low, high, 21) if low < high else np.linspace(theirs.min(), theirs.max() + 1, 21)
    for values, colour in ((theirs, GREY), (ours, BLUE)):
        shares = np.histogram(values.clip(edges[0], edges[-1]), edges)[0] / len(values)
        axes.stairs(shares, edges, color=colour, fill=colour == GREY)
    axes.locator_params(nbins=4)
    axes.yaxis.set_major_formatter(_percent)
    return True


def _percent(share: float, _: object) -> str:
    return f"{100 * share:g}%"


def _years(dates: pd.Series) -> pd.Series:
    return dates.dt.year + (dates.dt.day_of_year - 1 + dates.dt.hour / 24) / 366


def _bars(axes: Axes, marked: pd.Series, plain: pd.Series) -> bool:
    ours, theirs = (c.astype(object).where(c.notna(), MISSING).map(str).value_counts() for c in (marked, plain))
    theirs = theirs[theirs >= max(RARE_SHARE * len(plain), RARE_ROWS)].head(MOST_LABELS)
    places = np.arange(len(theirs))
    axes.barh(places + 0.2, theirs / len(plain), 0.4, color=GREY)
    axes.barh(places - 0.2, ours.reindex(theirs.index, fill_value=0) / len(marked), 0.4, color=BLUE)
    labels = [
        text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 1] + "…" for text in map(visible, theirs.index)
    ]
    axes.set_yticks(places, labels, fontsize=8)
    axes.invert_yaxis()
    axes.locator_params("x", nbins=3)
    axes.xaxis.set_major_formatter(_percent)
    return bool((theirs.index != MISSING).any())
