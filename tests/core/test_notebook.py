"""What a notebook shows, from a real kernel."""

import nbformat
import pytest
from nbclient import NotebookClient

CELLS = {
    "data": "import contextrec as cr, pandas as pd\nratings = pd.read_csv('ratings.csv')\ncr.read(ratings)",
    "list": "rec = cr.load('demo.crec')\nrec.recommend(42)",
    "pandas": "rec.recommend(42).to_pandas()['rank'].tolist()",
    "error": "def ask():\n    rec.recommend(42, context={'compnion': 'kids'})\nask()",
    "progress": """
import time
from contextrec.core.progress import track
for step in track(range(3), 'Waiting', 3):
    time.sleep(0.6)
""",
}


@pytest.fixture(scope="module")
def shown(files):
    """Each cell's outputs, and every text that a display was ever given."""
    book, updates = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS.values()))), []

    class Watching(NotebookClient):
        def process_message(self, message, *rest):
            updates.append(message["content"].get("data", {}).get("text/plain"))
            return super().process_message(message, *rest)

    Watching(book, allow_errors=True, resources={"metadata": {"path": str(files)}}).execute()
    return {name: cell.outputs for name, cell in zip(CELLS, book.cells, strict=True)} | {"updates": updates}


def test_a_data_set_says_how_it_was_read(shown):
    assert "4 or more is positive" in shown["data"][0].data["text/plain"]


def test_rows_are_a_table_and_go_to_pandas(shown):
    assert shown["list"][0].data["text/html"].count("<tr>") == 11
    assert shown["pandas"][0].data["text/plain"] == str(list(range(1, 11)))


def test_an_error_shows_only_the_callers_lines(shown):
    *frames, message = shown["error"][0].traceback
    assert len(frames) == 2 and "rec.recommend(42" in frames[1] and "Did you mean 'companion'" in message


def test_a_long_loop_shows_its_progress_and_leaves_nothing(shown):
    assert "Waiting: 2 of 3" in shown["updates"]
    assert [output.data["text/plain"] for output in shown["progress"]] == [""]
