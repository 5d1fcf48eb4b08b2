"""The one page layout that every report uses."""

import base64
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader

from contextrec import __version__
from contextrec.core.rows import Rows, as_text
from contextrec.evaluation.result import Findings, joined
from contextrec.io.files import StrPath, replacing


class Section(NamedTuple):
    """A part of a report. Its charts are SVG texts, and its tables are given by caption."""

    title: str
    text: str = ""
    charts: Sequence[str] = ()
    tables: Mapping[str, Rows] = {}


def write_page(path: StrPath, title: str, findings: Findings, sections: Sequence[Section]) -> None:
    """Write a report: the verdict, the summary, the sections and the notes. Options are spelt as in a shell."""
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters |= {"cell": as_text, "image": _as_image}
    text = templates.get_template("page.html").render(
        title=title,
        verdict=findings.verdict.for_command_line().splitlines(),
        sections=[Section("Results", tables=findings.summary), *sections],
        notes=joined("notes", findings.notes).for_command_line().splitlines(),
        version=__version__,
    )
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def _as_image(svg: str) -> str:
    """As an image, a chart can run no script and cannot clash with another's ids."""
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
