"""A sheet of a workbook as text cells."""

from collections.abc import Sequence

import polars as pl

from contextrec.core.errors import DataError
from contextrec.core.notes import Note, unknown
from contextrec.io import layout
from contextrec.io.archives import ZIP_MAGIC
from contextrec.io.tables import check_width

MAGICS = (ZIP_MAGIC, b"\xd0\xcf\x11\xe0")  # of xlsx and of xls


def parse(content: bytes, name: str, expected: Sequence[str], sheet: str | None, notes: list[Note]) -> layout.Grid:
    """Find the table on a sheet.

    Args:
        content: The workbook.
        name: What to call it in messages.
        expected: Column names that help to find the header.
        sheet: The sheet's name, in any letter case. By default, the first visible one.
        notes: Gains a note if there was a choice of sheets.

    Raises:
        DataError: The workbook is damaged, or the sheet is missing or empty.
    """
    title, cells = _read_sheet(content, name, sheet, notes)
    if cells.is_empty():
        template = "{name}: the sheet {sheet!r} is empty. Choose another with FILE#SHEET."
        raise DataError(template, code="empty_file", name=name, sheet=title)
    check_width(cells.width, name)
    first_rows = cells.head(layout.SAMPLE_ROWS).fill_null("").rows()
    layout.refuse_baskets(first_rows, name, expected)
    start = layout.table_start(first_rows, expected)
    cells = cells.slice(start.row)

    last_rows = cells.tail(layout.FOOTER_ROWS).fill_null("").rows()
    width = sum(bool(cell.strip()) for cell in first_rows[start.row])
    footer = last_rows[layout.table_end(last_rows, width) :]
    cells = cells.head(cells.height - len(footer))
    return layout.Grid(cells, start.row + 1, start.header, layout.footer_texts(footer))


def _read_sheet(content: bytes, name: str, sheet: str | None, notes: list[Note]) -> tuple[str, pl.DataFrame]:
    import fastexcel

    try:
        book = fastexcel.read_excel(content)
        titles = [title for title in book.sheet_names if not sheet or title.casefold() == sheet.casefold()]
        if not titles:
            raise DataError(unknown("sheet", sheet, book.sheet_names).within("{name}: {note}", name=name))
        for title in titles:
            loaded = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
            if loaded.visible == "visible":
                break
        cells = loaded.to_polars()
    except fastexcel.FastExcelError:
        template = "{name} is an archive or a damaged workbook. Unpack it, or save it again as xlsx."
        raise DataError(template, code="damaged_file", name=name) from None
    if len(titles) > 1:
        template = "{name}: read the sheet {sheet!r} (FILE#SHEET names another)."
        notes.append(Note("sheet_chosen", template, name=name, sheet=loaded.name))
    return loaded.name, cells
