"""What every study says of itself, in a terminal and in a report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from contextrec.core.notes import Note
from contextrec.core.rows import Rows
from contextrec.evaluation.report.page import Report, Section
from contextrec.evaluation.report.terms import CONTEXT_RS, DISTRIBUTED_CF, MOVIELENS
from contextrec.evaluation.result import Findings
from contextrec.evaluation.studies.claims import Claim, headline, tiles


class Publication(NamedTuple):
    """The document whose experiment a study repeats."""

    name: str
    citation: str
    possessive: str


PAPER = Publication("Cremonesi, Garza, Quintarelli and Turrin, CARS 2011.", CONTEXT_RS, "the paper's")
SLIDES = Publication("Slides by Ricci, with Berkovsky, Kuflik and Baltrunas.", DISTRIBUTED_CF, "the slides'")


@dataclass(frozen=True, kw_only=True)
class Description:
    """What a study ran, and on which data."""

    title: str
    source: Publication
    task: str
    data: str
    settings: str
    split: Note
    method: Sequence[Note]
    cautions: Sequence[Note]
    """What a reader must know before the results."""

    def findings(
        self, columns: Mapping[str, Sequence[Any]], summary: dict[str, Rows], verdict: Sequence[Note]
    ) -> Findings:
        """Return the results, with this description as their notes and the cautions ahead of the verdict."""
        notes = [Note("study_data", "Data: {data}", data=self.data), self.split, *self.method]
        return Findings(columns, notes, summary, [*self.cautions, *verdict])

    def report(self, claims: Sequence[Claim], sections: Sequence[Section], terms: Mapping[str, str]) -> Report:
        """Return a report that opens with this description and with how many of the source's claims hold."""
        return Report(
            kind="Study",
            title=self.title,
            facts={
                "Source": self.source.name,
                "Task": self.task,
                "Data": self.data,
                "Settings": self.settings,
                "Split": self.split.removeprefix("Split: "),
            },
            cautions=self.cautions,
            headline=headline(claims, self.source.possessive),
            tiles=tiles(claims),
            sections=sections,
            sources=[self.source.citation, MOVIELENS],
            own_terms=terms,
        )
