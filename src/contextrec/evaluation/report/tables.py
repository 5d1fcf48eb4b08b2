"""The tables of a report."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from contextrec.core.rows import Rows, as_text
from contextrec.evaluation.report.charts import Badge
from contextrec.metrics.estimates import Estimate

MOST_COLUMNS = 8  # beside the first; this many fit across a printed page


class Cell(NamedTuple):
    """A text with a smaller line under it, such as its interval."""

    text: str = ""
    detail: str = ""
    is_best: bool = False
    badge: Badge | None = None
    is_control: bool = False
    """In the first column, this sets the row under the one that it belongs to."""


@dataclass(frozen=True)
class Table:
    """Rows of cells. The first cell of a row is its heading."""

    kind: ClassVar[str] = "table"
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    is_prose: bool = False
    """Prose is set from the left and wraps. Numbers are set from the right."""

    @classmethod
    def of(cls, title: str, rows: Rows, *, is_prose: bool = False) -> "Table":
        """Return a table of plain rows."""
        cells = [[Cell(as_text(value)) for value in row.values()] for row in rows]
        return cls(title, list(rows.columns), cells, is_prose=is_prose)

    def parts(self) -> Iterator[tuple[list[str], list[list[Cell]]]]:
        """Yield the columns and the rows of parts that each fit on paper. Every part repeats the first column."""
        count = len(self.columns) - 1
        width = math.ceil(count / math.ceil(count / MOST_COLUMNS))  # even parts, so that no column stands alone
        for start in range(1, len(self.columns), width):
            shown = slice(start, start + width)
            yield [self.columns[0], *self.columns[shown]], [[row[0], *row[shown]] for row in self.rows]


def estimate_cell(estimate: Estimate | None, *, is_best: bool = False, scale: float = 1, digits: int = 4) -> Cell:
    """Return a cell with a value over its interval. It is empty where nothing was measured."""
    if estimate is None:
        return Cell()
    detail = ""
    if estimate.low is not None and estimate.high is not None:
        detail = f"{scale * estimate.low:.{digits}f} to {scale * estimate.high:.{digits}f}"
    return Cell(f"{scale * estimate.value:.{digits}f}", detail, is_best=is_best)


def marked_cells(
    estimates: Sequence[Estimate | None], *, better: int | None = 1, competing: Sequence[bool] | None = None
) -> list[Cell]:
    """Return cells in which the best value is marked, unless all are the same.

    Args:
        estimates: One metric of several set-ups.
        better: The sign of an improvement, or None for a metric that has no best.
        competing: Which of them can be the best. By default all can.
    """
    if better is None:
        return [estimate_cell(estimate) for estimate in estimates]
    scores = {}
    for place, estimate in enumerate(estimates):
        if estimate is not None and (competing is None or competing[place]):
            scores[place] = better * estimate.value
    has_best = len(set(scores.values())) > 1
    cells = []
    for place, estimate in enumerate(estimates):
        is_best = has_best and scores.get(place) == max(scores.values())
        cells.append(estimate_cell(estimate, is_best=is_best))
    return cells
