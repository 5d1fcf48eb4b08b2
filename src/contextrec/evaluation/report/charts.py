"""Charts as SVG text."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from contextrec.kernels.jit import Floats, Ints

COLOURS = ("#0b62a4", "#d55e00", "#00876c", "#a23b9a", "#8a6d00", "#3a3a3a", "#56b4e9", "#e69f00")
DASHES = ("-", "--", ":", "-.")
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "contextrec",
    "text.parse_math": False,  # a "$" in a user's label is a dollar sign
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
MAX_SERIES_IN_ONE_COLUMN = 6
MIN_LABEL_GAP = 0.06  # of an axis's range; closer labels would overlap
MIN_LIFT = 1e-3  # a logarithmic scale cannot show 0

Series = Mapping[tuple[str, str], Sequence[float]]
"""Values by (group, variant). A group has one colour, and a variant one dash."""


def lines(title: str, x: Sequence[Any], series: Series, x_label: str, y_label: str) -> str:
    """Draw a line for each series over the same `x`."""
    groups = list(dict.fromkeys(group for group, _ in series))
    variants = list(dict.fromkeys(variant for _, variant in series))
    legend_columns = 2 if len(series) > MAX_SERIES_IN_ONE_COLUMN else 1
    with _axes(height=3.6 + 0.17 * len(series) / legend_columns) as axes:
        for (group, variant), values in series.items():
            axes.plot(
                x,
                values,
                marker=".",
                label=_label(f"{group}, {variant}" if variant else group, max_length=60),
                color=COLOURS[groups.index(group) % len(COLOURS)],
                linestyle=DASHES[variants.index(variant) % len(DASHES)],
            )
        axes.set(title=title, xlabel=x_label, ylabel=y_label)
        axes.grid(alpha=0.25)
        if isinstance(x[0], str):
            axes.tick_params(axis="x", labelrotation=45)
        elif isinstance(x, range):
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.figure.legend(loc="outside lower center", frameon=False, ncols=legend_columns, fontsize=8)
        return _svg(axes)


def trade_off(points: Mapping[str, tuple[float, float]], x_label: str, y_label: str) -> str:
    """Draw a path through labelled points."""
    coordinates = np.array(list(points.values()))
    min_gap = MIN_LABEL_GAP * np.ptp(coordinates, axis=0)
    with _axes() as axes:
        axes.plot(coordinates[:, 0], coordinates[:, 1], marker="o", color=COLOURS[0])
        last_labelled = None
        for label, point in zip(points, coordinates, strict=True):
            if last_labelled is None or (np.abs(point - last_labelled) > min_gap).any():
                axes.annotate(label, point, xytext=(4, 5), textcoords="offset points")
                last_labelled = point
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.margins(0.08)
        axes.grid(alpha=0.25)
        return _svg(axes)


def popularity(counts: Ints, head: int) -> str:
    """Draw the long tail from `counts` in falling order, of which the first `head` are the head."""
    areas = [
        (f"head: {head:,} items", 1, head, COLOURS[1]),
        (f"tail: {len(counts) - head:,} items", head, len(counts), COLOURS[0]),  # from `head`, to leave no gap
    ]
    with _axes() as axes:
        for label, first_rank, last_rank, colour in areas:
            ranks = np.unique(np.geomspace(first_rank, last_rank, num=200).round().astype(np.int64))
            axes.fill_between(ranks, counts[ranks - 1], color=colour, alpha=0.75, linewidth=0, label=label)
        axes.set(xlabel="items, most popular first", ylabel="people", ylim=0)
        axes.legend(frameon=False)
        return _svg(axes)


def heat_map(values: Floats, rows: Sequence[str], columns: Sequence[str], *, lifts: bool = True) -> str:
    """Draw a table of shaded values, where NaN is blank. `lifts` get a scale that is centred on 1."""
    shaded = np.maximum(values, MIN_LIFT) if lifts else values
    scale = {"norm": LogNorm(0.4, 2.5), "cmap": "RdBu_r"} if lifts else {"cmap": "Blues"}
    with _axes(width=2.4 + 0.46 * len(columns), height=1.5 + 0.28 * len(rows)) as axes:
        mesh = axes.pcolormesh(shaded, edgecolors="white", linewidth=0.5, **scale)
        for (row, column), value in np.ndenumerate(values):
            if np.isnan(value):
                continue
            shade = float(mesh.norm(shaded[row, column]))
            is_dark = abs(shade - 0.5) > 0.33 if lifts else shade > 0.6
            text = f"{value:.2f}" if lifts else f"{value:.3f}"
            colour = "white" if is_dark else "black"
            axes.text(column + 0.5, row + 0.5, text[:5], ha="center", va="center", fontsize=7, color=colour)
        column_labels = [_label(name, max_length=22) for name in columns]
        axes.set_xticks(np.arange(len(columns)) + 0.5, column_labels, rotation=45, ha="right")
        axes.set_yticks(np.arange(len(rows)) + 0.5, [_label(name, max_length=28) for name in rows])
        axes.invert_yaxis()
        axes.spines[:].set_visible(False)
        return _svg(axes)


@contextmanager
def _axes(width: float = 5.4, height: float = 3.9) -> Iterator[Any]:
    """The style applies until the block ends, so call `_svg` inside it."""
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        yield Figure((width, height), layout="constrained").subplots()


def _svg(axes: Any) -> str:
    text = io.StringIO()
    axes.figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    return text.getvalue()


def _label(text: str, max_length: int) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    text = text.lstrip("_")  # matplotlib leaves such labels out of a legend
    return text if len(text) <= max_length else text[: max_length - 1] + "\u2026"
