"""Charts as SVG text."""

import io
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
Series = Mapping[tuple[str, str], Sequence[float]]
"""Values by (group, variant). A group has one colour, and a variant one dash."""


@contextmanager
def _canvas(into: list[str], width: float = 5.4, height: float = 3.9) -> Iterator[Any]:
    import warnings

    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        figure = Figure((width, height), layout="constrained")
        yield figure.subplots()
        figure.savefig(
            text := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None}
        )
    into.append(text.getvalue())


def lines(title: str, x: Sequence[Any], series: Series, x_label: str, y_label: str) -> str:
    groups, variants = (list(dict.fromkeys(names)) for names in zip(*series, strict=True))
    with _canvas(svg := list[str](), height=3.6 + 0.17 * len(series) / (1 + (len(series) > 6))) as axes:
        for (group, variant), values in series.items():
            style = {
                "color": COLOURS[groups.index(group) % len(COLOURS)],
                "linestyle": DASHES[variants.index(variant) % len(DASHES)],
            }
            axes.plot(x, values, marker=".", label=_short(f"{group}, {variant}" if variant else group, 60), **style)
        axes.set(title=title, xlabel=x_label, ylabel=y_label)
        axes.grid(alpha=0.25)
        if isinstance(x[0], str):
            axes.tick_params(axis="x", labelrotation=45)
        elif list(x) == list(range(x[0], x[0] + len(x))):
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.figure.legend(loc="outside lower center", frameon=False, ncols=1 + (len(series) > 6), fontsize=8)
    return svg[0]


def trade_off(points: Mapping[str, tuple[float, float]], x_label: str, y_label: str) -> str:
    with _canvas(svg := list[str]()) as axes:
        axes.plot(*zip(*points.values(), strict=True), marker="o", color=COLOURS[0])
        spread, last = np.ptp(list(points.values()), axis=0), None
        for label, point in points.items():
            if last is None or (np.abs(np.subtract(point, last)) > 0.06 * spread).any():  # else labels would overlap
                axes.annotate(label, last := point, xytext=(4, 5), textcoords="offset points")
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.margins(0.08)
        axes.grid(alpha=0.25)
    return svg[0]


def popularity(counts: Ints, head: int) -> str:
    """`counts` in falling order, of which the first `head` are the head."""
    with _canvas(svg := list[str]()) as axes:
        for name, first, last, colour in (("head", 0, head, COLOURS[1]), ("tail", head - 1, len(counts), COLOURS[0])):
            ranks = np.unique(np.geomspace(first + 1, last, 200).round().astype(np.int64))
            size = last - first - (name == "tail")
            axes.fill_between(
                ranks, counts[ranks - 1], color=colour, alpha=0.75, linewidth=0, label=f"{name}: {size:,} items"
            )
        axes.set(xlabel="items, most popular first", ylabel="people", ylim=0)
        axes.legend(frameon=False)
    return svg[0]


def heat_map(values: Floats, rows: Sequence[str], columns: Sequence[str], lifts: bool = True) -> str:
    """Lifts get a scale that is centred on 1."""
    with _canvas(svg := list[str](), 2.4 + 0.46 * len(columns), 1.5 + 0.28 * len(rows)) as axes:
        scale = {"norm": LogNorm(0.4, 2.5), "cmap": "RdBu_r"} if lifts else {"cmap": "Blues"}
        mesh = axes.pcolormesh(
            np.maximum(values, 1e-3) if lifts else values, edgecolors="white", linewidth=0.5, **scale
        )
        for (row, column), value in np.ndenumerate(values):
            if not np.isnan(value):
                shade = float(mesh.norm(max(value, 1e-3) if lifts else value))
                dark = abs(shade - 0.5) > 0.33 if lifts else shade > 0.6
                axes.text(
                    column + 0.5,
                    row + 0.5,
                    f"{value:.{2 if lifts else 3}f}"[:5],
                    ha="center",
                    va="center",
                    fontsize=7,
                    color="white" if dark else "black",
                )
        axes.set_xticks(np.arange(len(columns)) + 0.5, [_short(name, 22) for name in columns], rotation=45, ha="right")
        axes.set_yticks(np.arange(len(rows)) + 0.5, [_short(name, 28) for name in rows])
        axes.invert_yaxis()
        axes.spines[:].set_visible(False)
    return svg[0]


def _short(text: str, most: int) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text).lstrip("_")
    return text if len(text) <= most else text[: most - 1] + "\u2026"
