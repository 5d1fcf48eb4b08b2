"""Where the table lies among rows of text cells: below any title, and above any total or footnote."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import polars as pl

from contextrec.core.errors import DataError
from contextrec.io.roles import known_names

Row: TypeAlias = Sequence[str]
SAMPLE_ROWS = 100
HEADER_ROWS = 12  # how far down a header is looked for
FOOTER_ROWS = 30  # how many of the last rows are looked at

_NUMBER = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")
_TOTAL = re.compile(r"(?:grand |sub)?(?:total[es]?|sum|summe|gesamt|average|mean)(?::.*| \w+)?", re.IGNORECASE)
_FOOTNOTE = re.compile(r"[*\u2020\u00a9].*\s.*|# .*|(?:source|note)s?:.*|\(\d+ rows?.*\)", re.IGNORECASE)
_PROSE = re.compile(r"[^\W\d]{2,}:? [^\W\d]{2,}")


class Start(NamedTuple):
    """The table's first row, and whether it names the columns."""

    row: int
    header: bool


class Grid(NamedTuple):
    """The cells of a text file or a sheet, from the table's first row to its last."""

    cells: pl.DataFrame
    first_line: int
    header: bool
    footer: Sequence[str] = ()
    """The text of each row that was left out below the table."""


def table_start(rows: Sequence[Row], expected: Sequence[str]) -> Start:
    """Find the first row below any title.

    Args:
        rows: The first rows.
        expected: Column names that the user gave, which mark a header as the well-known ones do.
    """
    filled_counts = [len(_filled(row)) for row in rows]
    fewest_cells = min(2, max(filled_counts))
    candidates = [index for index, count in enumerate(filled_counts) if count >= fewest_cells]
    for index in candidates[:HEADER_ROWS]:
        if known_names(rows[index], expected) >= 2:
            return Start(index, header=True)
    width, _ = commonest_width([rows[index] for index in candidates])
    first, *below = [index for index in candidates if len(rows[index]) == width or _has_number(rows[index])]
    if _has_number(rows[first]):
        return Start(first, header=False)
    has_numbers_below = any(_has_number(rows[index]) for index in below[:5])
    return Start(first, header=has_numbers_below or known_names(rows[first], expected) > 0)


def commonest_width(rows: Sequence[Row]) -> tuple[int, int]:
    """Return the commonest number of cells in a row, and how many rows have it."""
    return Counter(map(len, rows)).most_common(1)[0]


def table_end(rows: Sequence[Row], width: int) -> int:
    """Return how many of the last `rows` belong to a table of `width` columns. The rest are totals and footnotes."""
    end = len(rows)
    if width < 2:
        return end
    for index in range(len(rows) - 1, 0, -1):
        if not _filled(rows[index]):
            continue
        if not _is_footer(rows[index], rows[:index], width):
            break
        end = index
    return end


def footer_texts(rows: Sequence[Row]) -> list[str]:
    """Return the text of each row that has any."""
    return [" ".join(cells) for cells in map(_filled, rows) if cells]


def _is_footer(row: Row, above: Sequence[Row], width: int) -> bool:
    """Tell a total or a footnote from an event, which may be incomplete or cut short."""
    cells = _filled(row)
    column = next(index for index, cell in enumerate(row) if cell.strip())
    full_rows = [other for other in above if len(_filled(other)) > 1 and len(other) > column]
    if not full_rows:
        return False
    same_column = [other[column].strip() for other in full_rows]
    is_below_gap = not _filled(above[-1])
    if _TOTAL.fullmatch(cells[0]) or _FOOTNOTE.fullmatch(cells[0]):
        is_sparser = len(cells) < min(width, len(_filled(full_rows[0])))
        is_below_numbers = column == 0 and all(_NUMBER.fullmatch(cell) for cell in same_column[-3:])
        return is_sparser or is_below_gap or is_below_numbers
    if len(cells) > 1 or not _PROSE.search(cells[0]):
        return False
    return is_below_gap or not any(_PROSE.search(cell) for cell in same_column[1:])


def refuse_baskets(rows: Sequence[Row], name: str, expected: Sequence[str]) -> None:
    """Refuse rows that each list the items of one basket, which would pass for a user, an item and a rating.

    Raises:
        DataError: The rows differ in length as baskets do.
    """
    baskets = [cells for cells in map(_filled, rows) if cells]
    if len(baskets) < 3 or any(known_names(row, expected) >= 2 for row in baskets[:HEADER_ROWS]):
        return
    _, usual_count = commonest_width(baskets)
    if usual_count > 0.9 * len(baskets):
        return
    # In a table each column has values of its own. In baskets any item comes first in one and later in another.
    firsts = {basket[0] for basket in baskets}
    others = {cell for basket in baskets for cell in basket[1:]}
    shares_words = 2 * len(firsts & others) >= len(firsts) and not any(map(_has_number, baskets))
    unpadded_widths = {len(row) for row in rows if len(_filled(row)) > 1}
    is_ragged = len(unpadded_widths) > 3 and commonest_width(rows)[1] < 0.6 * len(rows)
    if shares_words or is_ragged:
        raise DataError(
            "{name} seems to hold one basket a row: its rows are lists of different lengths. "
            "Write one row for each item, with the columns order and item.",
            code="basket_layout",
            name=name,
        )


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _has_number(row: Row) -> bool:
    return any(_NUMBER.fullmatch(cell.strip()) for cell in row)
