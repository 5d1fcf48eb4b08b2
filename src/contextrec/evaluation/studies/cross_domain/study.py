"""The study as `reproduce` runs it."""

from pathlib import Path

from contextrec.core.notes import Note, counted
from contextrec.evaluation.report.page import Report, Section, Statements
from contextrec.evaluation.report.terms import DISTRIBUTED_CF, MOVIELENS
from contextrec.evaluation.result import Findings
from contextrec.evaluation.studies.claims import headline, listed, tiles
from contextrec.evaluation.studies.cross_domain import figures, tables
from contextrec.evaluation.studies.cross_domain.claims import own_claims, slides_claims
from contextrec.evaluation.studies.cross_domain.data import read_study_data
from contextrec.evaluation.studies.cross_domain.experiment import HELD_OUT, Experiment
from contextrec.evaluation.studies.cross_domain.slides import PUBLISHED

SETTINGS = "The slides' methods use cosine over co-rated items, 6 items in common and 20 neighbours."
METHOD = (
    "Each genre is a domain, and Children's stands for family.",
    "A case is a rating with one of its genres as the target. "
    "Its bin is the share of that genre that the user has rated.",
    "The slides give MAE on a scale of 0 to 1, which is ours divided by 4.",
)
TERMS = {
    "auto": "Our own method, which learns how much to trust each other domain. The slides do not have it.",
    "bytes a user": "What the domains would send each other for one user's predictions.",
    "centralized": "The other domains send all their ratings, which are then treated as one table.",
    "coverage": "The share of cases for which a method can predict a rating.",
    "local": "The target domain predicts from its own ratings alone.",
    "neighborhood": "Neighbourhood formation: the other domains send similar users with their similarities. Domains "
    "weigh the same (uniform), or by how alike their items' texts (content) or ratings are.",
    "peers": "Peer identification: the other domains send only the ids of similar users.",
    "prediction": "Distributed prediction: each domain that has the item predicts, and the target takes the mean.",
}


class Study:
    """Runs the experiment on the MovieLens data in `folder`, on `repeats` splits from `seed` on."""

    def __init__(self, folder: Path, repeats: int, seed: int) -> None:
        self._data = read_study_data(folder)
        self._repeats = repeats
        self._seed = seed
        self._experiment = Experiment(self._data.ratings, repeats, seed)

    def findings(self) -> Findings:
        """Return the metrics, their summary and the verdict on each claim."""
        experiment = self._experiment
        verdict = [self._other_data(), *(claim.note() for claim in slides_claims(experiment))]
        for kind in PUBLISHED:
            text = "Between genres, our correlations by {kind} agree with the slides' at r = {agreement:.2f}."
            verdict.append(Note("agreement", text, kind=kind, agreement=experiment.agreement(kind)))
        verdict += [claim.note() for claim in own_claims(experiment)]
        notes = [
            Note("study_data", "Data: {data}", data=self._data_text()),
            Note("split", "Split: {split}", split=self._split_text()),
            *(Note("study_method", text) for text in (SETTINGS, *METHOD)),
        ]
        return Findings(tables.all_columns(experiment), notes, tables.summary(experiment), verdict)

    def report(self) -> Report:
        """Return what the HTML report says."""
        experiment = self._experiment
        claims = slides_claims(experiment)
        lists = [listed("From the slides", claims), listed("Past the slides", own_claims(experiment))]
        return Report(
            kind="Study",
            title="Distributed collaborative filtering",
            facts={
                "Source": "Slides by Ricci, with Berkovsky, Kuflik and Baltrunas.",
                "Task": "Predict a rating in one genre, with more or less help from the other genres.",
                "Data": self._data_text(),
                "Settings": f"{SETTINGS} Seed {self._seed}.",
                "Split": self._split_text(),
            },
            cautions=[self._other_data()],
            headline=headline(claims, "the slides'"),
            tiles=tiles(claims),
            sections=[
                figures.differences(experiment),
                Section("Claims", "", lists),
                figures.results(experiment),
                figures.curves(experiment),
                figures.correlations(experiment),
                Section("Method", "", [Statements.of("", [Note("study_method", text) for text in METHOD])]),
            ],
            sources=[DISTRIBUTED_CF, MOVIELENS],
            own_terms=TERMS,
        )

    def _data_text(self) -> str:
        data = self._data
        return f"{data.name}, in eight genres: {data.ratings!r}. Item text: {data.text_source}."

    def _split_text(self) -> str:
        return f"{HELD_OUT:.0%} of the ratings held out at random, in {counted(self._repeats, 'split')}."

    def _other_data(self) -> Note:
        text = "This ran on {data}. The slides used EachMovie, so an outcome here need not be the outcome there."
        return Note("other_data", text, data=self._data.name)
