"""The study as `reproduce` runs it."""

from pathlib import Path

from contextrec.core.notes import Note
from contextrec.evaluation.report.page import Report, Section, Statements
from contextrec.evaluation.report.terms import SAMPLED_RECALL
from contextrec.evaluation.result import Findings
from contextrec.evaluation.studies.claims import listed
from contextrec.evaluation.studies.context_rules import figures, tables
from contextrec.evaluation.studies.context_rules.claims import papers_claims
from contextrec.evaluation.studies.context_rules.experiment import Experiment
from contextrec.evaluation.studies.description import PAPER, Description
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
        self._description = _description(self._experiment, seed)

    def findings(self) -> Findings:
        """Return our results beside the paper's."""
        experiment = self._experiment
        verdict = [claim.note() for claim in papers_claims(experiment)]
        return self._description.findings(tables.all_columns(experiment), tables.summary(experiment), verdict)

    def report(self) -> Report:
        """Return what the HTML report says."""
        experiment = self._experiment
        claims = papers_claims(experiment)
        sections = [
            figures.differences(experiment),
            Section("Claims", "", [listed("", claims)]),
            figures.tables(experiment),
            figures.curves(experiment),
            Section("Method", "", [Statements.of("", self._description.method)]),
        ]
        terms = {**TERMS, "tail": f"The items with under {experiment.tail_below:.0f} ratings."}
        return self._description.report(claims, sections, terms)


def _description(experiment: Experiment, seed: int) -> Description:
    data_name, cautions = experiment.data_name, []
    if experiment.is_on_papers_data:
        data_name += ", as in the paper"
    else:
        text = "This ran on {data}. The paper used {papers}, so its figures are not expected here."
        cautions.append(Note("other_data", text, data=data_name, papers=ML_1M))
    (split,) = experiment.protocol.notes()
    tail = "The tail is the items with under {ratings:.0f} ratings. An item that the filter removes is a miss."
    rules = "Table 2 counts ratings of 3 or more, divides by all ratings, and keeps support of 0.1% and lift above 1."
    return Description(
        title="Context-RS: the paper beside our results",
        source=PAPER,
        task="Find held-out top ratings, with and without a filter by rules from age and gender to genre.",
        data=f"{data_name}: {experiment.data!r}.",
        settings=f"The paper's six models; least confidence 0%, 15% and 20%; seed {seed}.",
        split=split,
        method=[Note("study_method", tail, ratings=experiment.tail_below), Note("study_method", rules)],
        cautions=cautions,
    )
