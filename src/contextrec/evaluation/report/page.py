"""The one page layout that every report uses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from contextrec import __version__
from contextrec.core.notes import Note
from contextrec.evaluation.report.charts import Badge, DifferenceChart, HeatMap, LineChart, Tone
from contextrec.evaluation.report.tables import Table
from contextrec.evaluation.report.terms import terms_in
from contextrec.io.files import StrPath, replacing


class Statement(NamedTuple):
    """A sentence, with its outcome and the evidence for it where it has those."""

    text: str
    badge: Badge | None = None
    detail: str = ""
    tone: Tone | None = None
    """Marks a sentence that has no badge."""


@dataclass(frozen=True)
class Statements:
    """A list of sentences. One that starts with a space is set under the one before it."""

    kind: ClassVar[str] = "statements"
    title: str
    items: Sequence[Statement]

    @classmethod
    def of(cls, title: str, notes: Sequence[Note]) -> "Statements":
        """Return plain notes, with their options spelt as in a shell."""
        return cls(title, [Statement(note.for_command_line()) for note in notes])


Block = DifferenceChart | LineChart | HeatMap | Table | Statements


class Section(NamedTuple):
    """A part of a report. One that has no blocks is left out."""

    title: str
    text: str
    blocks: Sequence[Block]


class Tile(NamedTuple):
    """A headline figure."""

    label: str
    value: str
    detail: str = ""
    tone: Tone = "neutral"


@dataclass(frozen=True)
class Report:
    """What a report says, in the order in which it says it."""

    kind: str
    title: str
    facts: Mapping[str, str]
    """What was evaluated, on which data and with which settings."""
    cautions: Sequence[Note]
    """What a reader must know before the results."""
    headline: str
    tiles: Sequence[Tile]
    sections: Sequence[Section]
    sources: Sequence[str] = ()
    own_terms: Mapping[str, str] = field(default_factory=dict)
    """Meanings that add to the usual ones, or replace them."""


def write_page(path: StrPath, report: Report) -> None:
    """Write a report as one HTML file that runs no script and fetches nothing."""
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("page.html")
    sections = [section for section in report.sections if section.blocks]
    body = Markup(templates.get_template("body.html").render(report=report, sections=sections))
    text = page.render(
        report=report, body=body, terms=terms_in(body.striptags(), report.own_terms), version=__version__
    )
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
