"""The study as `reproduce` runs it."""

from pathlib import Path

from contextrec.core.notes import Note
from contextrec.evaluation.report.page import Report, Section, Statements
from contextrec.evaluation.report.terms import CONTEXT_RS, MOVIELENS, SAMPLED_RECALL
from contextrec.evaluation.result import Findings
from contextrec.evaluation.studies.claims import headline, listed, tiles
from contextrec.evaluation.studies.context_rules import figures, tables
from contextrec.evaluation.studies.context_rules.claims import papers_claims
from contextrec.evaluation.studies.context_rules.experiment import Experiment
from contextrec.evaluation.studies.movielens import ML_1M

TERMS = {
    "asysvd": "Asymmetric SVD: latent factors that are trained to predict ratings.",
    "corngbr": "Item neighbours by Pearson correlation, which predict ratings.",
    "movieavg": "The items with the highest mean rating, the same for everyone.",
    "nncosngbr": "Item neighbours by cosine, summed without normalising.",
    "plain": "A model on its own, with no filter.",
    "puresvd": "Latent factors from the SVD of the ratings, with missing ones as 0.",
    "toppop": "The most rated items, the same for everyone.",
    **SAMPLED_RECALL,
}


class Study:
    """Runs the experiment on the MovieLens data in `folder`, on `repeats` splits from `seed` on."""

    def __init__(self, folder: Path, repeats: int, seed: int) -> None:
        self._experiment = Experiment(folder, repeats, seed)
        self._seed = seed

    def findings(self) -> Findings:
        """Return our results beside the paper's."""
        experiment = self._experiment
        notes = [
            Note("study_data", "Data: {data}", data=self._data_text()),
            *experiment.protocol.notes(),
            *self._method(),
        ]
        verdict = [*self._other_data(), *(claim.note() for claim in papers_claims(experiment))]
        return Findings(tables.all_columns(experiment), notes, tables.summary(experiment), verdict)

    def report(self) -> Report:
        """Return what the HTML report says."""
        experiment = self._experiment
        claims = papers_claims(experiment)
        return Report(
            kind="Study",
            title="Context-RS: the paper beside our results",
            facts={
                "Source": "Cremonesi, Garza, Quintarelli and Turrin, CARS 2011.",
                "Task": "Find held-out top ratings, with and without a filter by rules from age and gender to genre.",
                "Data": self._data_text(),
                "Settings": f"The paper's six models; least confidence 0%, 15% and 20%; seed {self._seed}.",
                "Split": " ".join(experiment.protocol.notes()).removeprefix("Split: "),
            },
            cautions=self._other_data(),
            headline=headline(claims, "the paper's"),
            tiles=tiles(claims),
            sections=[
                figures.differences(experiment),
                Section("Claims", "", [listed("", claims)]),
                figures.tables(experiment),
                figures.curves(experiment),
                Section("Method", "", [Statements.of("", self._method())]),
            ],
            sources=[CONTEXT_RS, MOVIELENS],
            own_terms={**TERMS, "tail": f"The items with under {experiment.tail_below:.0f} ratings."},
        )

    def _data_text(self) -> str:
        experiment = self._experiment
        whose = ", as in the paper" if experiment.is_on_papers_data else ""
        return f"{experiment.data_name}{whose}: {experiment.data!r}."

    def _other_data(self) -> list[Note]:
        if self._experiment.is_on_papers_data:
            return []
        text = "This ran on {data}. The paper used {papers}, so its figures are not expected here."
        return [Note("other_data", text, data=self._experiment.data_name, papers=ML_1M)]

    def _method(self) -> list[Note]:
        tail = "The tail is the items with under {ratings:.0f} ratings. An item that the filter removes is a miss."
        rules = (
            "Table 2 counts ratings of 3 or more, divides by all ratings, and keeps support of 0.1% and lift above 1."
        )
        return [Note("study_method", tail, ratings=self._experiment.tail_below), Note("study_method", rules)]
