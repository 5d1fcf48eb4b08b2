"""The slides' experiment on distributed collaborative filtering, with MovieLens in the place of EachMovie."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from contextrec.core.progress import track
from contextrec.core.rows import Rows
from contextrec.cross_domain.messages import Answer, Question
from contextrec.cross_domain.model import CrossDomain
from contextrec.cross_domain.network import WHOLE, Network
from contextrec.cross_domain.node import Node
from contextrec.cross_domain.remotes import Remotes
from contextrec.data import splits
from contextrec.data.dataset import Dataset
from contextrec.data.histories import Histories
from contextrec.data.query import Batch
from contextrec.evaluation.metric_table import COLUMNS, MetricTable, Setup, as_columns, interval
from contextrec.evaluation.result import Findings
from contextrec.evaluation.studies.claims import judged
from contextrec.evaluation.verdict import direction
from contextrec.io import cells
from contextrec.io.loading import load
from contextrec.io.reader import read
from contextrec.kernels.jit import Flags, Floats
from contextrec.kernels.threads import parallel_map, spans
from contextrec.metrics.lists import Key, error_figures
from contextrec.pipeline.fitted import FittedModel
from contextrec.training.fit import Trainer

if TYPE_CHECKING:
    from contextrec.evaluation.report.page import Section

TITLE = "Cross-domain collaborative filtering: the slides' claims on MovieLens"
GENRES = ("Action", "Animation", "Comedy", "Drama", "Children's", "Horror", "Romance", "Thriller")
BINS = ("<3%", *(f"{low}-{low + 3}%" for low in range(3, 33, 3)), ">33%")
SHORT, LONG = "<6%", "6% or more"
# The lower triangles of slides 29 and 30, in thousandths and in the order of GENRES.
PUBLISHED = {
    "content": "1000; 860 1000; 935 913 1000; 932 848 965 1000; 820 914 905 841 1000; 902 765 868 873 739 1000; "
    "913 838 957 987 832 850 1000; 943 787 903 938 772 939 913 1000",
    "ratings": "129; 95 167; 78 74 72; 67 59 58 63; 86 125 71 56 119; 93 77 65 60 67 149; "
    "75 74 70 65 72 60 91; 109 82 74 69 76 98 74 109",
}
SLIDES = CrossDomain(similarity="cosine", domain_by="genre")
MODELS = {
    **{method: replace(SLIDES, method=method) for method in ("centralized", "local", "prediction", "peers")},
    **{
        f"neighborhood, {name}": replace(SLIDES, method="neighborhood", correlation=name)
        for name in ("uniform", "content", "ratings")
    },
    "centralized, Pearson": CrossDomain(method="centralized", domain_by="genre"),
    "auto, no remotes": CrossDomain(domain_by="genre", use_remotes=False),
    "auto": CrossDomain(domain_by="genre"),
}
SETUPS = {name: Setup("cross-domain", setting=name) for name in MODELS}
FIGURES = {
    "Slide 31": ("centralized", "local", "prediction"),
    "Slide 32": ("centralized", "peers"),
    "Slide 33": ("centralized", "neighborhood, uniform", "neighborhood, content", "neighborhood, ratings"),
    "Past the slides": ("centralized, Pearson", "auto, no remotes", "auto"),
}
METERED_USERS = 100


@dataclass
class Meter:
    """A transport that counts the bytes that HTTP would carry."""

    node: Node
    size: int = 0

    def ask(self, question: Question, patient: bool = False) -> Answer:
        answer = self.node.ask(question)
        self.size += sum(len(json.dumps(vars(message), separators=(",", ":"))) for message in (question, answer))
        return answer


def in_eight_genres(folder: Path) -> tuple[Dataset, str]:
    """The ratings of the slides' genres, and what serves as item text."""
    data, plots = read(folder).without_time(), folder.parent / "ml-1m-plots" / "movies_extrainfos.dat"
    catalogue = data.catalogue
    kept = [label for label, (_, value) in enumerate(catalogue.labels) if value in (*GENRES, "Children")]
    features = catalogue.holders.take(np.array(kept)).transposed()
    labels = [
        ("genre", "Children's" if (value := catalogue.labels[label][1]) == "Children" else value) for label in kept
    ]
    data = replace(data, catalogue=replace(catalogue, labels=labels, features=features)).take(
        features.lengths()[data.item] > 0
    )
    if not (plots.is_file() and (folder / "movies.dat").is_file()):
        return data, "titles, as there is no ml-1m-plots beside the folder"
    table = load(plots, "plots")
    texts = dict(zip(cells.coded(table.frame["1"]).cells(), table.frame["10"], strict=True))
    return replace(data, texts=[texts.get(item) for item in data.items.ids]), "the plots in ml-1m-plots"


def errors_by_genre(fitted: FittedModel, test: Dataset) -> Floats:
    """A case is a rating with one of its genres as the target, as in the slides."""
    scorer: Any = fitted.pipeline.scorer
    genres = test.catalogue.features.take(test.item)
    names = [name for _, name in test.catalogue.labels]
    predictions = np.full((len(test), len(names)), np.nan, np.float32)

    def block(span: tuple[int, int]) -> None:
        events = np.flatnonzero((test.user >= span[0]) & (test.user < span[1]))
        batch = Batch(fitted.histories.between(*span), test.users.ids[slice(*span)])
        for name, pairs, values in scorer.by_target(batch, test.user[events] - np.int32(span[0]), test.item[events]):
            predictions[events[pairs], slice(None) if name == WHOLE else [names.index(name)]] = (
                values if name != WHOLE else values[:, None]
            )

    parallel_map(block, spans(len(test.users), 500))
    return np.asarray(
        predictions[genres.rows(), genres.indices].clip(test.feedback.low, test.feedback.high)
        - test.value[genres.rows()]
    )


class Study:
    def __init__(self, folder: Path, repeats: int, seed: int) -> None:
        self.data, self.text = in_eight_genres(folder)
        self.ledger = MetricTable(seed)
        self.repeats = repeats
        self.bytes: dict[str, float] = {}
        for own in range(seed, seed + repeats):
            train, test = splits.probe(self.data, 0.1, own)
            errors = {}
            for name, model in track(MODELS.items(), "Methods", len(MODELS)):
                fitted = Trainer(train, model, own).fitted(None)
                errors[name] = errors_by_genre(fitted, test)
                self.bytes[name] = self._bytes(name, fitted.pipeline.scorer, train.histories, test)
            self._record(train, test, errors)
        network = SLIDES.network(self.data)
        self.tables = {name: replace(SLIDES, correlation=name).correlations(network) for name in PUBLISHED}  # type: ignore[arg-type]

    def _bytes(self, name: str, scorer: Any, histories: Histories, test: Dataset) -> float:
        """For one user's predictions, over a sample of users who are asked about one at a time."""
        network: Network = replace(scorer.network)
        meters = {target.name: Meter(network.node(target)) for target in network.targets if target.name}
        remotes = vars(network)["remotes"] = Remotes(dict.fromkeys(meters, ""), meters, 600)
        if name.startswith("centralized"):  # all ratings move once, for all users
            remotes.ask(Question("ratings"), None)
            return sum(meter.size for meter in meters.values()) / len(np.unique(test.user))
        scorer, users = replace(scorer, network=network), np.unique(test.user)
        users = users[:: max(1, len(users) // METERED_USERS)]
        for user in users:
            items = test.item[test.user == user]
            scorer.predict(
                Batch(histories.between(user, user + 1), [test.users.ids[user]]), np.zeros_like(items), items
            )
        return sum(meter.size for meter in meters.values()) / len(users)

    def _record(self, train: Dataset, test: Dataset, errors: dict[str, Floats]) -> None:
        features = train.catalogue.features
        rated = (train.pairs[0].with_values(np.ones_like(train.histories.values)) @ features).dense()
        shares = rated / np.maximum(features.where(train.item_events[features.rows()] > 0).column_sums(), 1)
        genres = features.take(test.item)
        user = test.user[genres.rows()]
        share = shares[user, genres.indices]
        slices: dict[str | None, Flags] = {None: share >= 0, SHORT: share < 0.06, LONG: share >= 0.06}
        slices |= {name: np.minimum(share // 0.03, 11) == place for place, name in enumerate(BINS)}
        common = ~np.isnan(np.sum(list(errors.values()), axis=0))
        for name, found in errors.items():
            for label, chosen in slices.items():
                own, shared = (
                    error_figures(user[rows], found[rows], len(test.users)) for rows in (chosen, chosen & common)
                )
                figures = {"coverage": own.get("coverage"), "mae": shared.get("mae"), "own_mae": own.get("mae")}
                self.ledger.add(
                    SETUPS[name], ((Key(metric, "all", label), figure) for metric, figure in figures.items() if figure)
                )

    def findings(self) -> Findings:
        ledger, rows = self.ledger, list[tuple[Any, ...]]()
        for name, setup in SETUPS.items():
            rivals = ("centralized, Pearson", "auto, no remotes") if name == "auto" else ("centralized", "local")
            for rival in (None, *(SETUPS[other] for other in rivals if other != name)):
                rows += [
                    (*row, None)
                    for key in ledger.keys(setup)
                    if not rival or key.metric == "mae"
                    for row in ledger.row(setup, key, rival)
                ]
            rows.append((*setup[:3], "all", None, None, "bytes_per_user", self.bytes[name], None, None, None, None))
        rows += [
            (
                "correlation",
                "none",
                kind,
                "all",
                f"{first} / {second}",
                None,
                "correlation",
                ours,
                None,
                None,
                None,
                theirs,
            )
            for kind, first, second, ours, theirs in self._correlations()
        ]
        overview = [
            (
                name,
                interval(ledger.estimate(setup, Key("mae"))),
                *(
                    found.value if (found := ledger.estimate(setup, key)) else None
                    for key in (Key("mae", "all", SHORT), Key("coverage"))
                ),
                round(self.bytes[name]),
            )
            for name, setup in SETUPS.items()
        ]
        summary = {
            "MAE on the cases that every method answers": Rows(
                as_columns(overview, ("method", "MAE", f"MAE, {SHORT} rated", "coverage", "bytes a user"))
            )
        }
        for kind in PUBLISHED:
            cells = {
                (first, second): f"{ours:.3f} ({theirs:.3f})"
                for name, first, second, ours, theirs in self._correlations()
                if name == kind
            }
            summary[f"Correlations by {kind}: ours (the slides')"] = Rows(
                {"genre": GENRES, **{second: [cells.get((first, second)) for first in GENRES] for second in GENRES}}
            )
        notes = [
            f"Data: {self.data!r}; 10% held out, {self.repeats} time(s). Item text: {self.text}.",
            "The slides' methods use cosine over co-rated items, 6 items in common and 20 neighbours. "
            "Children's stands for family.",
            "A case is a rating with one of its genres as the target. "
            "Its bin is the share of that genre that the user has rated.",
            "The slides give MAE on a scale of 0 to 1, which is ours divided by 4.",
        ]
        return Findings(as_columns(rows, (*COLUMNS, "published")), notes, summary, list(self._claims()))

    def _correlations(self) -> Iterator[tuple[str, str, str, float, float]]:
        for kind, table in self.tables.items():
            for first, row in zip(GENRES, PUBLISHED[kind].split(";"), strict=True):
                for second, value in zip(GENRES, row.split(), strict=False):
                    if first in table and second in table:
                        yield kind, first, second, table[first][second], int(value) / 1000

    def _claims(self) -> Iterator[str]:
        def claim(
            text: str,
            name: str,
            rival: str,
            sign: int,
            where: str | None = None,
            metric: str = "mae",
            strictly: bool = True,
        ) -> str:
            return judged(text, self.ledger, SETUPS[name], Key(metric, "all", where), SETUPS[rival], sign, strictly)

        yield claim(
            "Local beats centralized for users who rated under 6% of the genre", "local", "centralized", -1, SHORT
        )
        near = self.ledger.estimate(SETUPS["prediction"], Key("mae"), SETUPS["local"])
        alike = near is not None and (abs(near.value) < 0.005 or not direction(near))
        yield (
            f"Distributed prediction is very like local: {'holds' if alike else 'does not hold'}. "
            f"The difference in mae is {interval(near, True)}."
        )
        yield claim(
            "Peer identification is no worse than centralized for longer histories",
            "peers",
            "centralized",
            -1,
            LONG,
            strictly=False,
        )
        yield claim("Peer identification is worse than centralized for short ones", "peers", "centralized", 1, SHORT)
        yield claim("Peer identification does not beat local", "peers", "local", 1, strictly=False)
        yield claim(
            "Neighbourhood formation with uniform weights does not beat centralized",
            "neighborhood, uniform",
            "centralized",
            1,
            strictly=False,
        )
        for kind in PUBLISHED:
            yield claim(
                f"With correlations by {kind}, it beats centralized", f"neighborhood, {kind}", "centralized", -1
            )
        yield claim("It does not beat local", "neighborhood, ratings", "local", 1, strictly=False)
        yield claim("Local answers fewer cases than centralized", "local", "centralized", -1, metric="coverage")
        yield claim(
            "Neighbourhood formation answers more than local", "neighborhood, ratings", "local", 1, metric="coverage"
        )
        for kind in PUBLISHED:
            pairs = [row[3:] for row in self._correlations() if row[0] == kind and row[1] != row[2]]
            yield (
                f"Between genres, our correlations by {kind} agree with the slides' at r = "
                f"{np.corrcoef(np.array(pairs).T)[0, 1]:.2f}."
            )
        yield claim("Ours: auto beats centralized Pearson", "auto", "centralized, Pearson", -1)
        yield claim("Ours: for short histories, the remotes help auto", "auto", "auto, no remotes", -1, SHORT)

    def sections(self) -> list["Section"]:
        from contextrec.evaluation.report import charts
        from contextrec.evaluation.report.page import Section

        def curves(names: tuple[str, ...], metric: str) -> dict[tuple[str, str], list[float]]:
            found = {
                name: [self.ledger.estimate(SETUPS[name], Key(metric, "all", label)) for label in BINS]
                for name in names
            }
            return {(name, ""): [one.value if one else np.nan for one in row] for name, row in found.items()}

        axis = "share of the genre that the user has rated"
        errors = [charts.lines(title, BINS, curves(names, "mae"), axis, "MAE") for title, names in FIGURES.items()]
        covered = charts.lines(
            "Coverage",
            BINS,
            curves(("centralized", "local", "peers", "neighborhood, ratings", "auto"), "coverage"),
            axis,
            "share of cases answered",
        )
        maps = [
            charts.heat_map(
                np.array([[table[first][second] for second in table] for first in table]),
                list(table),
                list(table),
                lifts=False,
            )
            for table in self.tables.values()
        ]
        return [
            Section("MAE by length of history", "On the cases that every method answers.", [*errors, covered]),
            Section("Correlations by content, and by ratings", charts=maps),
        ]
