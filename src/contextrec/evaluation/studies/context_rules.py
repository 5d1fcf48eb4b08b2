"""Cremonesi, Garza, Quintarelli and Turrin, "Top-N recommendations on Unpopular Items with Contextual Knowledge"."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from contextrec.context.filter import RuleFilter
from contextrec.core.errors import DataError
from contextrec.core.notes import Note
from contextrec.core.progress import track
from contextrec.core.rows import Rows
from contextrec.data.splits import Split
from contextrec.evaluation.metric_table import COLUMNS, MetricTable, Setup, as_columns, interval
from contextrec.evaluation.protocol import Protocol
from contextrec.evaluation.result import Findings
from contextrec.evaluation.verdict import direction
from contextrec.fitting import mine_rules
from contextrec.io.reader import read
from contextrec.metrics.cases import Cases
from contextrec.metrics.lists import Key, ListMetrics, Segment
from contextrec.metrics.ranks import NegativePool, rank
from contextrec.training.fit import finish, fit_base
from contextrec.training.registry import named_models

if TYPE_CHECKING:
    from contextrec.evaluation.report.page import Section

TITLE = "Context-RS: the paper's results beside ours"
CONFIDENCES = (0.0, 0.15, 0.2)
CUTOFFS = range(1, 11)
PAPER_RATINGS = 1_000_209
PAPER_TAIL_BELOW = 990  # ratings of an item
CLOSE_POINTS = 1.5
# Table 1: recall@3 in percent, by segment. The filter's least confidence is 0.
TABLE_1 = {
    "puresvd": {"plain": {"all": 28.90, "tail": 14.14}, "filter": {"all": 29.32, "tail": 16.17}},
    "asysvd": {"plain": {"all": 13.47, "tail": 4.40}, "filter": {"all": 14.26, "tail": 6.96}},
    "nncosngbr": {"plain": {"all": 25.75, "tail": 7.75}, "filter": {"all": 26.33, "tail": 9.60}},
    "corngbr": {"plain": {"all": 7.59, "tail": 2.91}, "filter": {"all": 8.63, "tail": 3.97}},
    "toppop": {"plain": {"all": 14.35, "tail": 0.03}, "filter": {"all": 16.07, "tail": 0.06}},
    "movieavg": {"plain": {"all": 0.50, "tail": 0.27}, "filter": {"all": 1.77, "tail": 0.42}},
}
# Table 2, for ages 35-44: support and confidence in percent.
TABLE_2 = {
    "F": {
        "Drama": (1.72, 34.69),
        "Comedy": (1.59, 32.16),
        "Romance": (0.87, 17.62),
        "Children's": (0.38, 7.62),
        "Musical": (0.24, 4.89),
        "Animation": (0.22, 4.36),
        "Mystery": (0.19, 3.85),
        "Fantasy": (0.15, 2.98),
    },
    "M": {
        "Action": (3.40, 22.76),
        "Thriller": (2.42, 16.18),
        "Sci-Fi": (2.15, 14.41),
        "Adventure": (1.72, 11.51),
        "War": (1.03, 6.91),
        "Horror": (0.90, 6.05),
        "Mystery": (0.52, 3.48),
        "Western": (0.33, 2.19),
        "Film-Noir": (0.30, 2.01),
        "Documentary": (0.12, 0.78),
    },
}
FIGURE_2 = {
    "Figure 2a: latent factors": ("puresvd", "asysvd"),
    "Figure 2b: neighbourhoods": ("nncosngbr", "corngbr"),
    "Figure 2c: not personalised": ("toppop", "movieavg"),
}


class RuleComparison(NamedTuple):
    """A rule of Table 2 beside ours. The values of a side that lacks the rule are None."""

    gender: str
    genre: str
    transactions: int | None
    support: float | None
    paper_support: float | None
    confidence: float | None
    paper_confidence: float | None

    def rows(self) -> Iterator[tuple[Any, ...]]:
        """Yield a row of `COLUMNS`, and the published value, for support and for confidence."""
        labels = ("rules", "none", f"genre={self.genre}", "all", f"age=35-44, gender={self.gender}", None)
        yield *labels, "support", self.support, None, None, self.transactions, self.paper_support
        yield *labels, "confidence", self.confidence, None, None, self.transactions, self.paper_confidence

    def matches(self) -> bool:
        """Return whether ours equals the paper's to its last printed digit."""
        same_support = _as_printed(self.support) == _as_printed(self.paper_support)
        return same_support and _as_printed(self.confidence) == _as_printed(self.paper_confidence)


def _filtered(model: str, confidence: float) -> Setup:
    return Setup(model, "filter", f"min_confidence={confidence:g}")


def _recall(n: int, segment: str) -> Key:
    return Key("recall", segment, at=n)


def _as_share(percent: float | None) -> float | None:
    return None if percent is None else round(percent / 100, 4)


def _as_printed(share: float | None) -> str | None:
    return None if share is None else f"{100 * share:.2f}"


def _published() -> dict[tuple[Setup, Key, Setup | None], float]:
    """Every recall and gain that the paper states as a number, in percent, by set-up, metric and rival."""
    percents: dict[tuple[Setup, Key, Setup | None], float] = {
        (Setup("toppop"), _recall(10, "tail"), None): 0.25,
        (_filtered("toppop", 0.15), _recall(10, "tail"), None): 18.9,
        (_filtered("toppop", 0.15), _recall(10, "tail"), Setup("toppop")): 18.6,
        (_filtered("puresvd", 0.15), _recall(5, "tail"), Setup("puresvd")): 7.6,
    }
    for model, versions in TABLE_1.items():
        for segment in ("all", "tail"):
            key = _recall(3, segment)
            plain, with_filter = versions["plain"][segment], versions["filter"][segment]
            percents[Setup(model), key, None] = plain
            percents[_filtered(model, 0), key, None] = with_filter
            percents[_filtered(model, 0), key, Setup(model)] = with_filter - plain
    return percents


class Study:
    """Measures the paper's six models with and without its filter, under its protocol."""

    def __init__(self, folder: Path, repeats: int, seed: int) -> None:
        self.data = read(folder)
        if not self.data.context.keys:
            text = "{folder} has no ages and genders, which this study needs. Use ml-1m or ml-100k."
            raise DataError(text, code="study_needs_context", folder=str(folder))
        self.table = MetricTable(seed)
        self.protocol = Protocol.named("probe", repeats=repeats)
        self.tail_below = PAPER_TAIL_BELOW * len(self.data) / PAPER_RATINGS
        for split, split_seed in track(self.protocol.splits(self.data, seed), "Splits", repeats):
            testable, cases = self.protocol.testable(split, split_seed, notes=[])
            self._measure(testable, cases, split_seed)

    def _measure(self, split: Split, cases: Cases, seed: int) -> None:
        negatives = NegativePool.of(split)
        segments = [Segment("all"), Segment("tail", items=self.data.item_events < self.tail_below)]
        for model in TABLE_1:
            base = fit_base(split.train, named_models()[model](), seed, scenarios=["home"])
            filters = {_filtered(model, least): RuleFilter(min_confidence=least) for least in CONFIDENCES}
            for setup, rerank in [(Setup(model), None), *filters.items()]:
                ranked = rank(finish(base, rerank).pipeline, cases, n=1, negatives=negatives)
                lists = ListMetrics(split.train, cases, ranked, negatives)
                for segment in segments:
                    recalls = lists.sampled_recall(segment, CUTOFFS)
                    self.table.add(setup, [(self.protocol.reported(key), metric) for key, metric in recalls])

    def findings(self) -> Findings:
        """Return our results beside the paper's."""
        rules = list(self._rules())
        rows = list(self._recall_rows())
        for rule in rules:
            rows += rule.rows()
        summary = {
            "Table 1: recall@3 in percent": self._table_1(),
            "Table 2: rules for ages 35-44, in percent": _table_2(rules),
        }
        verdict = [_on_table_2(rules), self._on_plain_models(), *self._on_filter()]
        return Findings(as_columns(rows, (*COLUMNS, "published")), self._notes(), summary, verdict)

    def sections(self) -> list["Section"]:
        """Return the report's version of the paper's Figure 2."""
        from contextrec.evaluation.report import charts
        from contextrec.evaluation.report.page import Section

        plots = []
        for title, models in FIGURE_2.items():
            series = {}
            for model in models:
                series[model, "plain"] = self._tail_curve(Setup(model))
                for least in CONFIDENCES:
                    series[model, f"filter at {least:.0%}"] = self._tail_curve(_filtered(model, least))
            plots.append(charts.lines(title, CUTOFFS, series, x_label="N", y_label="tail recall, %"))
        text = "The paper draws these curves with each filter above its plain model."
        return [Section("Recall at N on the tail", text, plots)]

    def _tail_curve(self, setup: Setup) -> list[float]:
        estimates = [self.table.estimate(setup, _recall(n, "tail")) for n in CUTOFFS]
        return [100 * estimate.value if estimate else 0 for estimate in estimates]

    def _notes(self) -> list[Note]:
        tail = "The tail is the items with under {ratings:.0f} ratings. An item that the filter removes is a miss."
        rules = (
            "Table 2 counts ratings of 3 or more, divides by all ratings, and keeps support of 0.1% and lift above 1."
        )
        return [
            Note("study_data", "Data: {data}.", data=repr(self.data)),
            *self.protocol.notes(),
            Note("study_method", tail, ratings=self.tail_below),
            Note("study_method", rules),
        ]

    def _recall_rows(self) -> Iterator[tuple[Any, ...]]:
        published = _published()
        for setup in self.table.setups:
            rivals = [None] if setup.rerank == "none" else [None, Setup(setup.model)]
            for rival in rivals:
                for key in self.table.keys(setup):
                    for row in self.table.row(setup, key, rival):
                        yield *row, _as_share(published.get((setup, key, rival)))

    def _rules(self) -> Iterator[RuleComparison]:
        mined = mine_rules(self.data, min_support=0.001, positive=3, denominator="all")
        for gender, printed in TABLE_2.items():
            context = {"gender": gender, "age": "35-44"}
            ours = {rule.value: rule for rule in mined(context) if len(rule.context) == len(context)}
            for genre in dict.fromkeys([*printed, *ours]):
                rule = ours.get(genre)
                paper_support, paper_confidence = printed.get(genre, (None, None))
                yield RuleComparison(
                    gender,
                    genre,
                    transactions=rule["count"] if rule else None,
                    support=rule["support"] if rule else None,
                    paper_support=_as_share(paper_support),
                    confidence=rule["confidence"] if rule else None,
                    paper_confidence=_as_share(paper_confidence),
                )

    def _percent(self, setup: Setup, key: Key, versus: Setup | None = None) -> str | None:
        return interval(self.table.estimate(setup, key, versus), signed=versus is not None, scale=100, digits=1)

    def _table_1(self) -> Rows:
        rows = []
        for model, versions in TABLE_1.items():
            for version, setup in {"plain": Setup(model), "filter": _filtered(model, 0)}.items():
                cells: list[str | None] = [model, version]
                for segment, paper in versions[version].items():
                    cells += [self._percent(setup, _recall(3, segment)), f"{paper:.2f}"]
                rows.append(tuple(cells))
        return Rows(as_columns(rows, ("model", "version", "all items", "paper, all", "tail", "paper, tail")))

    def _on_plain_models(self) -> Note:
        gaps = {}
        for model, versions in TABLE_1.items():
            if estimate := self.table.estimate(Setup(model), _recall(3, "all")):
                gaps[model] = 100 * estimate.value - versions["plain"]["all"]
        apart = [f"{model} {gap:+.1f}" for model, gap in gaps.items() if abs(gap) > CLOSE_POINTS]
        text = "Plain models: {close} of {count} are within {points} points of Table 1 on all items"
        text += " (apart: {apart})." if apart else "."
        close = len(gaps) - len(apart)
        return Note("claim", text, close=close, count=len(gaps), points=CLOSE_POINTS, apart=", ".join(apart))

    def _on_filter(self) -> Iterator[Note]:
        for segment, items in {"all": "all items", "tail": "the tail"}.items():
            models_by_sign: dict[int, list[str]] = {1: [], 0: [], -1: []}
            for model in TABLE_1:
                gain = self.table.estimate(_filtered(model, 0), _recall(3, segment), Setup(model))
                models_by_sign[direction(gain)].append(model)
            yield Note(
                "claim",
                "The paper says that the filter helps every model on {items}. "
                "Here it clearly helps {helped}, and clearly harms {harmed}.",
                items=items,
                helped=", ".join(models_by_sign[1]) or "none",
                harmed=", ".join(models_by_sign[-1]) or "none",
            )
        yield Note(
            "claim",
            "At confidence 15% the paper gives PureSVD +7.6 points of tail recall@5. Here: {gain}.",
            gain=self._percent(_filtered("puresvd", 0.15), _recall(5, "tail"), Setup("puresvd")),
        )
        yield Note(
            "claim",
            "For new users the paper takes TopPop's tail recall@10 from 0.25 to 18.9. "
            "Here it goes from {plain} to {with_filter}.",
            plain=self._percent(Setup("toppop"), _recall(10, "tail")),
            with_filter=self._percent(_filtered("toppop", 0.15), _recall(10, "tail")),
        )


def _table_2(rules: list[RuleComparison]) -> Rows:
    return Rows(
        {
            "gender": [rule.gender for rule in rules],
            "genre": [rule.genre for rule in rules],
            "support": [_as_printed(rule.support) for rule in rules],
            "paper's support": [_as_printed(rule.paper_support) for rule in rules],
            "confidence": [_as_printed(rule.confidence) for rule in rules],
            "paper's confidence": [_as_printed(rule.paper_confidence) for rule in rules],
        }
    )


def _on_table_2(rules: list[RuleComparison]) -> Note:
    return Note(
        "claim",
        "Table 2: {matching} of its {printed} rules match to the last digit, among the {count} that either of us has.",
        matching=sum(rule.matches() for rule in rules),
        printed=sum(len(genres) for genres in TABLE_2.values()),
        count=len(rules),
    )
