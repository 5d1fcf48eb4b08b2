"""The slides' experiment on distributed collaborative filtering, with MovieLens in the place of EachMovie."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from contextrec.core.notes import Note, counted
from contextrec.core.progress import track
from contextrec.core.rows import Rows
from contextrec.cross_domain.messages import Answer, Question
from contextrec.cross_domain.model import CrossDomain
from contextrec.cross_domain.network import WHOLE, Network
from contextrec.cross_domain.node import Node
from contextrec.cross_domain.remotes import Remotes
from contextrec.cross_domain.scorer import NetworkScorer
from contextrec.data import splits
from contextrec.data.columns import Texts
from contextrec.data.dataset import Dataset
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
from contextrec.training.fit import finish, fit_base

if TYPE_CHECKING:
    from contextrec.evaluation.report.page import Section

TITLE = "Cross-domain collaborative filtering: the slides' claims on MovieLens"
GENRES = ("Action", "Animation", "Comedy", "Drama", "Children's", "Horror", "Romance", "Thriller")
HELD_OUT = 0.1
BLOCK_USERS = 500
METERED_USERS = 100
METERED_TIMEOUT = 600

# Cases are sliced by the share of the target genre that the user has rated.
BIN_WIDTH = 0.03
BINS = ("<3%", *(f"{low}-{low + 3}%" for low in range(3, 33, 3)), ">33%")
SHORT_BELOW = 0.06
SHORT = "<6%"
LONG = "6% or more"

# The lower triangles of slides 29 and 30, in thousandths and in the order of GENRES.
PUBLISHED: dict[Literal["content", "ratings"], list[list[int]]] = {
    "content": [
        [1000],
        [860, 1000],
        [935, 913, 1000],
        [932, 848, 965, 1000],
        [820, 914, 905, 841, 1000],
        [902, 765, 868, 873, 739, 1000],
        [913, 838, 957, 987, 832, 850, 1000],
        [943, 787, 903, 938, 772, 939, 913, 1000],
    ],
    "ratings": [
        [129],
        [95, 167],
        [78, 74, 72],
        [67, 59, 58, 63],
        [86, 125, 71, 56, 119],
        [93, 77, 65, 60, 67, 149],
        [75, 74, 70, 65, 72, 60, 91],
        [109, 82, 74, 69, 76, 98, 74, 109],
    ],
}
SLIDES = CrossDomain(similarity="cosine", domain_by="genre")
MODELS = {
    "centralized": replace(SLIDES, method="centralized"),
    "local": replace(SLIDES, method="local"),
    "prediction": replace(SLIDES, method="prediction"),
    "peers": replace(SLIDES, method="peers"),
    "neighborhood, uniform": replace(SLIDES, method="neighborhood", correlation="uniform"),
    "neighborhood, content": replace(SLIDES, method="neighborhood", correlation="content"),
    "neighborhood, ratings": replace(SLIDES, method="neighborhood", correlation="ratings"),
    "centralized, Pearson": CrossDomain(method="centralized", domain_by="genre"),
    "auto, no remotes": CrossDomain(domain_by="genre", use_remotes=False),
    "auto": CrossDomain(domain_by="genre"),
}
SETUPS = {name: Setup("cross-domain", setting=name) for name in MODELS}
CHARTS = {
    "Slide 31": ("centralized", "local", "prediction"),
    "Slide 32": ("centralized", "peers"),
    "Slide 33": ("centralized", "neighborhood, uniform", "neighborhood, content", "neighborhood, ratings"),
    "Past the slides": ("centralized, Pearson", "auto, no remotes", "auto"),
}
COVERAGE_CHART = ("centralized", "local", "peers", "neighborhood, ratings", "auto")
RESULT_COLUMNS = (*COLUMNS, "published")
LOWER, HIGHER = -1, 1
NEGLIGIBLE_MAE = 0.005


class _Correlation(NamedTuple):
    first: str
    second: str
    ours: float
    published: float


@dataclass
class _MeteredTransport:
    """A transport that counts the bytes that HTTP would carry."""

    node: Node
    size: int = 0

    def ask(self, question: Question, *, patient: bool = False) -> Answer:
        answer = self.node.ask(question)
        for message in (question, answer):
            self.size += len(json.dumps(vars(message), separators=(",", ":")))
        return answer


def _in_eight_genres(data: Dataset) -> Dataset:
    """The ratings of the slides' genres, with those as the only features."""
    catalogue = data.catalogue
    kept, labels = [], []
    for label, (_, value) in enumerate(catalogue.labels):
        genre = "Children's" if value == "Children" else value  # releases of MovieLens spell it both ways
        if genre in GENRES:
            kept.append(label)
            labels.append(("genre", genre))
    features = catalogue.holders.take(np.array(kept)).transposed()
    data = replace(data, catalogue=replace(catalogue, labels=labels, features=features))
    return data.take(features.lengths()[data.item] > 0)


def _with_plots(data: Dataset, folder: Path) -> tuple[Dataset, str]:
    """The data with the films' plots as item text if they are at hand, and a description of the text."""
    plots_path = folder.parent / "ml-1m-plots" / "movies_extrainfos.dat"
    if not (plots_path.is_file() and (folder / "movies.dat").is_file()):
        return data, "titles, as there is no ml-1m-plots beside the folder"
    frame = load(plots_path, "plots").frame
    ids, texts = cells.coded(frame["1"]).cells(), frame["10"]  # the file has no header
    plots = dict(zip(ids, texts, strict=True))
    catalogue = replace(data.catalogue, descriptions=Texts.of(plots.get(item) for item in data.items.ids))
    return replace(data, catalogue=catalogue), "the plots in ml-1m-plots"


def _errors_by_genre(fitted: FittedModel, test: Dataset) -> Floats:
    """Each case's error. A case is a rating with one of its genres as the target, as in the slides."""
    scorer = fitted.pipeline.scorer
    assert isinstance(scorer, NetworkScorer)
    genres = [genre for _, genre in test.catalogue.labels]
    predictions = np.full((len(test), len(genres)), np.nan, np.float32)

    def predict_block(span: tuple[int, int]) -> None:
        start, stop = span
        events = np.flatnonzero((test.user >= start) & (test.user < stop))
        batch = fitted.queries(np.arange(start, stop))
        rows = test.user[events] - np.int32(start)
        for target, pairs, ratings in scorer.predict_by_target(batch, rows, test.item[events]):
            if target == WHOLE:
                predictions[events[pairs]] = ratings[:, None]
            else:
                predictions[events[pairs], genres.index(target)] = ratings

    parallel_map(predict_block, spans(len(test.users), BLOCK_USERS))
    cases = test.catalogue.features.take(test.item)
    predicted = predictions[cases.rows(), cases.indices].clip(test.feedback.low, test.feedback.high)
    return np.asarray(predicted - test.value[cases.rows()])


def _bytes_per_user(model: CrossDomain, fitted: FittedModel, test: Dataset) -> float:
    """The traffic for one user's predictions, over a sample of users who are asked about one at a time."""
    scorer: Any = fitted.pipeline.scorer
    network: Network = replace(scorer.network)
    meters = {target.name: _MeteredTransport(network.node(target)) for target in network.targets if target.name}
    vars(network)["remotes"] = Remotes.of(meters, METERED_TIMEOUT)  # in place of the cached property
    users = np.unique(test.user)
    if model.method == "centralized":  # all ratings move once, for all users
        network.remotes.ask(Question("ratings"), trace=None)
    else:
        metered_scorer = replace(scorer, network=network)
        users = users[:: max(1, len(users) // METERED_USERS)]
        for user in users:
            items = test.item[test.user == user]
            metered_scorer.predict(fitted.queries(np.array([user])), np.zeros_like(items), items)
    return sum(meter.size for meter in meters.values()) / len(users)


def _rated_shares(train: Dataset) -> Floats:
    """Users x genres: the share of the genre's rated items that the user has rated."""
    features = train.catalogue.features
    pairs, _ = train.pairs
    rated = (pairs.with_values(np.ones_like(train.histories.values)) @ features).dense()
    genre_sizes = features.where(train.item_events[features.rows()] > 0).column_sums()
    return np.asarray(rated / np.maximum(genre_sizes, 1))


def _slices(shares: Floats) -> dict[str | None, Flags]:
    """The cases of each slice, from each case's rated share. None is all of them."""
    slices: dict[str | None, Flags] = {None: shares >= 0, SHORT: shares < SHORT_BELOW, LONG: shares >= SHORT_BELOW}
    bins = np.minimum(shares // BIN_WIDTH, len(BINS) - 1)
    for index, label in enumerate(BINS):
        slices[label] = bins == index
    return slices


def _row(**values: Any) -> tuple[Any, ...]:
    """A row of the results that is no estimate. The columns that are not named stay empty."""
    values["segment"] = "all"
    return tuple(values.get(column) for column in RESULT_COLUMNS)


class Study:
    """Runs the experiment on the MovieLens data in `folder`, on `repeats` splits from `seed` on."""

    def __init__(self, folder: Path, repeats: int, seed: int) -> None:
        self._data, self._text_source = _with_plots(_in_eight_genres(read(folder).without_time()), folder)
        self._table = MetricTable(seed)
        self._repeats = repeats
        self._bytes_per_user: dict[str, float] = {}
        for split_seed in range(seed, seed + repeats):
            self._run_split(split_seed)
        network = SLIDES.network(self._data)
        self._correlation_tables = {kind: replace(SLIDES, correlation=kind).correlations(network) for kind in PUBLISHED}

    def _run_split(self, seed: int) -> None:
        train, test = splits.probe(self._data, HELD_OUT, seed)
        errors = {}
        for name, model in track(MODELS.items(), "Methods", len(MODELS)):
            fitted = finish(fit_base(train, model, seed, scenarios=["home"]), None)
            errors[name] = _errors_by_genre(fitted, test)
            self._bytes_per_user[name] = _bytes_per_user(model, fitted, test)

        cases = train.catalogue.features.take(test.item)
        users = test.user[cases.rows()]
        slices = _slices(_rated_shares(train)[users, cases.indices])
        answered_by_all = ~np.isnan(np.sum(list(errors.values()), axis=0))
        for name, setup in SETUPS.items():
            for label, in_slice in slices.items():
                in_common = in_slice & answered_by_all
                own = error_figures(users[in_slice], errors[name][in_slice], len(test.users))
                common = error_figures(users[in_common], errors[name][in_common], len(test.users))
                metrics = {"coverage": own.get("coverage"), "mae": common.get("mae"), "own_mae": own.get("mae")}
                self._table.add(
                    setup, [(Key(name=key, slice=label), metric) for key, metric in metrics.items() if metric]
                )

    def _value(self, name: str, metric: str, label: str | None = None) -> float | None:
        estimate = self._table.estimate(SETUPS[name], Key(name=metric, slice=label))
        return estimate.value if estimate else None

    def _correlations(self, kind: Literal["content", "ratings"]) -> Iterator[_Correlation]:
        ours = self._correlation_tables[kind]
        for first, row in zip(GENRES, PUBLISHED[kind], strict=True):
            for second, thousandths in zip(GENRES, row, strict=False):
                if first in ours and second in ours:
                    yield _Correlation(first, second, ours[first][second], thousandths / 1000)

    def findings(self) -> Findings:
        """Return the metrics, their summary and the verdict on each claim."""
        rows = [*self._metric_rows(), *self._correlation_rows()]
        return Findings(as_columns(rows, RESULT_COLUMNS), self._notes(), self._summary(), list(self._claims()))

    def _metric_rows(self) -> Iterator[tuple[Any, ...]]:
        for name, setup in SETUPS.items():
            keys = self._table.keys(setup)
            wanted: list[tuple[Key, Setup | None]] = [(key, None) for key in keys]
            rivals = ("centralized, Pearson", "auto, no remotes") if name == "auto" else ("centralized", "local")
            for rival in rivals:
                if rival != name:
                    wanted += [(key, SETUPS[rival]) for key in keys if key.metric == "mae"]
            for key, versus in wanted:
                for row in self._table.row(setup, key, versus):
                    yield (*row, None)  # the slides publish these only as charts
            yield _row(
                model=setup.model,
                rerank=setup.rerank,
                setting=name,
                metric="bytes_per_user",
                value=self._bytes_per_user[name],
            )

    def _correlation_rows(self) -> Iterator[tuple[Any, ...]]:
        for kind in PUBLISHED:
            for pair in self._correlations(kind):
                yield _row(
                    model="correlation",
                    rerank="none",
                    setting=kind,
                    slice=f"{pair.first} / {pair.second}",
                    metric="correlation",
                    value=pair.ours,
                    published=pair.published,
                )

    def _summary(self) -> dict[str, Rows]:
        overview: dict[str, Sequence[Any]] = {
            "method": list(SETUPS),
            "MAE": [interval(self._table.estimate(setup, Key("mae"))) for setup in SETUPS.values()],
            f"MAE, {SHORT} rated": [self._value(name, "mae", SHORT) for name in SETUPS],
            "coverage": [self._value(name, "coverage") for name in SETUPS],
            "bytes a user": [round(self._bytes_per_user[name]) for name in SETUPS],
        }
        tables = {"MAE on the cases that every method answers": Rows(overview)}
        for kind in PUBLISHED:
            texts = {}
            for pair in self._correlations(kind):
                texts[pair.first, pair.second] = f"{pair.ours:.3f} ({pair.published:.3f})"
            columns: dict[str, Sequence[Any]] = {"genre": GENRES}
            for second in GENRES:
                columns[second] = [texts.get((first, second)) for first in GENRES]
            tables[f"Correlations by {kind}: ours (the slides')"] = Rows(columns)
        return tables

    def _notes(self) -> list[Note]:
        return [
            Note(
                "study_data",
                "Data: {data}; {held_out:.0%} held out, {repeats}. Item text: {text}.",
                data=repr(self._data),
                held_out=HELD_OUT,
                repeats=counted(self._repeats, "time"),
                text=self._text_source,
            ),
            Note(
                "study_method",
                "The slides' methods use cosine over co-rated items, 6 items in common and 20 neighbours. "
                "Children's stands for family.",
            ),
            Note(
                "study_method",
                "A case is a rating with one of its genres as the target. "
                "Its bin is the share of that genre that the user has rated.",
            ),
            Note("study_method", "The slides give MAE on a scale of 0 to 1, which is ours divided by 4."),
        ]

    def _judge(
        self,
        claim: str,
        name: str,
        sign: int,
        rival: str,
        *,
        metric: str = "mae",
        label: str | None = None,
        strictly: bool = True,
    ) -> Note:
        """The verdict on a claim that `name` has a `LOWER` or `HIGHER` metric than `rival`."""
        key = Key(name=metric, slice=label)
        return judged(claim, self._table, SETUPS[name], key, SETUPS[rival], sign=sign, strictly=strictly)

    def _claims(self) -> Iterator[Note]:
        claim = "Local beats centralized for users who rated under 6% of the genre"
        yield self._judge(claim, "local", LOWER, "centralized", label=SHORT)

        difference = self._table.estimate(SETUPS["prediction"], Key("mae"), SETUPS["local"])
        alike = difference is not None and (abs(difference.value) < NEGLIGIBLE_MAE or not direction(difference))
        outcome = "holds" if alike else "does not hold"
        text = "Distributed prediction is very like local: {outcome}. The difference in mae is {difference}."
        yield Note("claim", text, outcome=outcome, difference=interval(difference, signed=True))

        claim = "Peer identification is no worse than centralized for longer histories"
        yield self._judge(claim, "peers", LOWER, "centralized", label=LONG, strictly=False)
        claim = "Peer identification is worse than centralized for short ones"
        yield self._judge(claim, "peers", HIGHER, "centralized", label=SHORT)
        claim = "Peer identification does not beat local"
        yield self._judge(claim, "peers", HIGHER, "local", strictly=False)

        claim = "Neighbourhood formation with uniform weights does not beat centralized"
        yield self._judge(claim, "neighborhood, uniform", HIGHER, "centralized", strictly=False)
        for kind in PUBLISHED:
            claim = f"With correlations by {kind}, it beats centralized"
            yield self._judge(claim, f"neighborhood, {kind}", LOWER, "centralized")
        claim = "It does not beat local"
        yield self._judge(claim, "neighborhood, ratings", HIGHER, "local", strictly=False)

        claim = "Local answers fewer cases than centralized"
        yield self._judge(claim, "local", LOWER, "centralized", metric="coverage")
        claim = "Neighbourhood formation answers more than local"
        yield self._judge(claim, "neighborhood, ratings", HIGHER, "local", metric="coverage")

        for kind in PUBLISHED:
            pairs = [pair for pair in self._correlations(kind) if pair.first != pair.second]
            agreement = np.corrcoef([pair.ours for pair in pairs], [pair.published for pair in pairs])[0, 1]
            text = "Between genres, our correlations by {kind} agree with the slides' at r = {agreement:.2f}."
            yield Note("agreement", text, kind=kind, agreement=float(agreement))

        claim = "Ours: auto beats centralized Pearson"
        yield self._judge(claim, "auto", LOWER, "centralized, Pearson")
        claim = "Ours: for short histories, the remotes help auto"
        yield self._judge(claim, "auto", LOWER, "auto, no remotes", label=SHORT)

    def sections(self) -> list["Section"]:
        """Return the charts of the report."""
        from contextrec.evaluation.report import charts
        from contextrec.evaluation.report.page import Section

        axis = "share of the genre that the user has rated"
        errors = [charts.lines(title, BINS, self._curves(names, "mae"), axis, "MAE") for title, names in CHARTS.items()]
        coverage_curves = self._curves(COVERAGE_CHART, "coverage")
        coverage = charts.lines("Coverage", BINS, coverage_curves, axis, "share of cases answered")
        heat_maps = []
        for table in self._correlation_tables.values():
            genres = list(table)
            values = np.array([[table[first][second] for second in genres] for first in genres])
            heat_maps.append(charts.heat_map(values, genres, genres, lifts=False))
        return [
            Section("MAE by length of history", "On the cases that every method answers.", [*errors, coverage]),
            Section("Correlations by content, and by ratings", charts=heat_maps),
        ]

    def _curves(self, names: Sequence[str], metric: str) -> dict[tuple[str, str], list[float]]:
        curves = {}
        for name in names:
            values = [self._value(name, metric, label) for label in BINS]
            curves[name, ""] = [np.nan if value is None else value for value in values]
        return curves
