"""The study as `reproduce` runs it."""

from pathlib import Path

from contextrec.core.notes import Note, counted
from contextrec.evaluation.report.page import Report, Section, Statements
from contextrec.evaluation.result import Findings
from contextrec.evaluation.studies.claims import listed
from contextrec.evaluation.studies.cross_domain import figures, tables
from contextrec.evaluation.studies.cross_domain.claims import own_claims, slides_claims
from contextrec.evaluation.studies.cross_domain.data import StudyData, read_study_data
from contextrec.evaluation.studies.cross_domain.experiment import HELD_OUT, Experiment
from contextrec.evaluation.studies.cross_domain.slides import PUBLISHED
from contextrec.evaluation.studies.description import SLIDES, Description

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
        data = read_study_data(folder)
        self._experiment = Experiment(data.ratings, repeats, seed)
        self._description = _description(data, repeats, seed)

    def findings(self) -> Findings:
        """Return the metrics, their summary and the verdict on each claim."""
        experiment = self._experiment
        verdict = [claim.note() for claim in slides_claims(experiment)]
        for kind in PUBLISHED:
            text = "Between genres, our correlations by {kind} agree with the slides' at r = {agreement:.2f}."
            verdict.append(Note("agreement", text, kind=kind, agreement=experiment.agreement(kind)))
        verdict += [claim.note() for claim in own_claims(experiment)]
        return self._description.findings(tables.all_columns(experiment), tables.summary(experiment), verdict)

    def report(self) -> Report:
        """Return what the HTML report says."""
        experiment = self._experiment
        claims = slides_claims(experiment)
        lists = [listed("From the slides", claims), listed("Past the slides", own_claims(experiment))]
        sections = [
            figures.differences(experiment),
            Section("Claims", "", lists),
            figures.results(experiment),
            figures.curves(experiment),
            figures.correlations(experiment),
            Section("Method", "", [Statements.of("", [Note("study_method", text) for text in METHOD])]),
        ]
        return self._description.report(claims, sections, TERMS)


def _description(data: StudyData, repeats: int, seed: int) -> Description:
    split = f"{HELD_OUT:.0%} of the ratings held out at random, in {counted(repeats, 'split')}."
    other_data = "This ran on {data}. The slides used EachMovie, so an outcome here need not be the outcome there."
    return Description(
        title="Distributed collaborative filtering",
        source=SLIDES,
        task="Predict a rating in one genre, with more or less help from the other genres.",
        data=f"{data.name}, in eight genres: {data.ratings!r}. Item text: {data.text_source}.",
        settings=f"{SETTINGS} Seed {seed}.",
        split=Note("split", "Split: {split}", split=split),
        method=[Note("study_method", text) for text in (SETTINGS, *METHOD)],
        cautions=[Note("other_data", other_data, data=data.name)],
    )
