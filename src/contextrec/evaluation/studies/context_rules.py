"""Cremonesi, Garza, Quintarelli and Turrin, "Top-N recommendations on Unpopular Items with Contextual Knowledge"."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from contextrec.context.filter import RuleFilter
from contextrec.core.errors import DataError
from contextrec.core.progress import track
from contextrec.core.rows import Row, Rows
from contextrec.evaluation.metric_table import COLUMNS, MetricTable, Setup, as_columns, interval
from contextrec.evaluation.protocol import SHARES, Protocol
from contextrec.evaluation.result import Findings
from contextrec.evaluation.verdict import direction
from contextrec.fitting import mine_rules
from contextrec.io.reader import read
from contextrec.metrics.cases import Cases
from contextrec.metrics.lists import Key, ListMetrics, Segment
from contextrec.metrics.ranks import NegativePool, rank
from contextrec.training.fit import Trainer
from contextrec.training.registry import named_models

if TYPE_CHECKING:
    from contextrec.evaluation.report.page import Section

TITLE = "Context-RS: the paper's results beside ours"
CONFIDENCES, AT = (0.0, 0.15, 0.2), range(1, 11)
TAIL_BELOW, PAPER_RATINGS = 990, 1_000_209
# Table 1, recall@3 in percent: plain on all items and on the tail, then with the filter at confidence 0.
TABLE_1 = {
    "puresvd": (28.90, 14.14, 29.32, 16.17),
    "asysvd": (13.47, 4.40, 14.26, 6.96),
    "nncosngbr": (25.75, 7.75, 26.33, 9.60),
    "corngbr": (7.59, 2.91, 8.63, 3.97),
    "toppop": (14.35, 0.03, 16.07, 0.06),
    "movieavg": (0.50, 0.27, 1.77, 0.42),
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


def filtered(model: str, confidence: float) -> Setup:
    return Setup(model, "filter", f"min_confidence={confidence:g}")


def recall(n: int, segment: str) -> Key:
    return Key(f"recall@{n}", segment)


def published() -> dict[tuple[Setup, Key, Setup | None], float]:
    """Every recall and gain that the paper states as a number, in percent."""
    figures: dict[tuple[Setup, Key, Setup | None], float] = {
        (Setup("toppop"), recall(10, "tail"), None): 0.25,
        (filtered("toppop", 0.15), recall(10, "tail"), None): 18.9,
        (filtered("toppop", 0.15), recall(10, "tail"), Setup("toppop")): 18.6,
        (filtered("puresvd", 0.15), recall(5, "tail"), Setup("puresvd")): 7.6,
    }
    for model, row in TABLE_1.items():
        for key, plain, with_filter in zip((recall(3, "all"), recall(3, "tail")), row[:2], row[2:], strict=True):
            figures[Setup(model), key, None], figures[filtered(model, 0), key, None] = plain, with_filter
            figures[filtered(model, 0), key, Setup(model)] = with_filter - plain
    return figures


class Study:
    def __init__(self, folder: Path, repeats: int, seed: int) -> None:
        self.data, self.ledger = read(folder), MetricTable(seed)
        if not self.data.context.keys:
            raise DataError(f"{folder} has no ages and genders, which this study needs. Use ml-1m or ml-100k.")
        self.protocol = Protocol("probe", SHARES["probe"], repeats)
        self.tail_below = TAIL_BELOW * len(self.data) / PAPER_RATINGS
        segments = Segment("all"), Segment("tail", items=self.data.item_events < self.tail_below)
        for split, own in track(self.protocol.splits(self.data, seed), "Splits", repeats):
            split = self.protocol.testable(split, [])
            cases, rivals = Cases.of(split, self.protocol.relevant(split.test)), NegativePool.of(split)
            for model in TABLE_1:
                trainer = Trainer(split.train, named_models()[model](), own)
                for setup, rerank in {
                    Setup(model): None,
                    **{filtered(model, least): RuleFilter(min_confidence=least) for least in CONFIDENCES},
                }.items():
                    judged = ListMetrics(
                        split.train, cases, rank(trainer.fitted(rerank).pipeline, cases, 1, rivals=rivals), rivals
                    )
                    figures = (entry for segment in segments for entry in judged.sampled(segment, AT))
                    self.ledger.add(
                        setup,
                        ((key._replace(metric=key.metric.removeprefix("sampled_")), figure) for key, figure in figures),
                    )

    def findings(self) -> Findings:
        paper, rows = published(), []
        for setup in self.ledger.setups:
            for rival in [None] if setup.rerank == "none" else [None, Setup(setup.model)]:
                for key in self.ledger.keys(setup):
                    figure = paper.get((setup, key, rival))
                    rows += [
                        (*row, None if figure is None else round(figure / 100, 4))
                        for row in self.ledger.row(setup, key, rival)
                    ]
        rules = list(self._rules())
        for gender, genre, count, *shares in rules:
            for metric, ours, theirs in (("support", *shares[:2]), ("confidence", *shares[2:])):
                rows.append(
                    (
                        "rules",
                        "none",
                        f"genre={genre}",
                        "all",
                        f"age=35-44, gender={gender}",
                        None,
                        metric,
                        ours,
                        None,
                        None,
                        count,
                        theirs,
                    )
                )
        table_2 = [
            (gender, genre, *(None if share is None else f"{100 * share:.2f}" for share in shares))
            for gender, genre, _, *shares in rules
        ]
        summary = {
            "Table 1: recall@3 in percent": self._table_1(),
            "Table 2: rules for ages 35-44, in percent": Rows(
                as_columns(
                    table_2, ("gender", "genre", "support", "paper's support", "confidence", "paper's confidence")
                )
            ),
        }
        notes = [
            f"Data: {self.data!r}.",
            str(self.protocol),
            f"The tail is the items with under {self.tail_below:.0f} ratings. "
            "An item that the filter removes is a miss.",
            "Table 2 counts ratings of 3 or more, divides by all ratings, and keeps support of 0.1% and lift above 1.",
        ]
        same = sum(row[2] == row[3] and row[4] == row[5] for row in table_2)
        verdict = [
            f"Table 2: {same} of its {sum(map(len, TABLE_2.values()))} rules match to the last digit, among the "
            f"{len(rules)} that either of us has.",
            *self._claims(),
        ]
        return Findings(as_columns(rows, (*COLUMNS, "published")), notes, summary, verdict)

    def _rules(self) -> Iterator[tuple[Any, ...]]:
        """Gender, genre, count; then support and confidence, each ours and the paper's."""
        mined = mine_rules(self.data, 0.001, positive=3, denominator="all")
        for gender, printed in TABLE_2.items():
            ours = {rule.value: rule for rule in mined({"gender": gender, "age": "35-44"}) if len(rule.context) == 2}
            for genre in dict.fromkeys([*printed, *ours]):
                rule = ours.get(genre, Row())
                support, confidence = (
                    (round(share / 100, 4) for share in printed[genre]) if genre in printed else (None, None)
                )
                yield (
                    gender,
                    genre,
                    rule.get("count"),
                    rule.get("support"),
                    support,
                    rule.get("confidence"),
                    confidence,
                )

    def _percent(self, setup: Setup, key: Key, versus: Setup | None = None) -> str | None:
        return interval(self.ledger.estimate(setup, key, versus), versus is not None, 100, 1)

    def _table_1(self) -> Rows:
        rows = [
            (
                model,
                name,
                self._percent(setup, recall(3, "all")),
                f"{paper[0]:.2f}",
                self._percent(setup, recall(3, "tail")),
                f"{paper[1]:.2f}",
            )
            for model, figures in TABLE_1.items()
            for name, setup, paper in (
                ("plain", Setup(model), figures[:2]),
                ("filter", filtered(model, 0), figures[2:]),
            )
        ]
        return Rows(as_columns(rows, ("model", "version", "all items", "paper, all", "tail", "paper, tail")))

    def _claims(self) -> Iterator[str]:
        gaps = {
            model: 100 * found.value - row[0]
            for model, row in TABLE_1.items()
            if (found := self.ledger.estimate(Setup(model), recall(3, "all")))
        }
        apart = ", ".join(f"{model} {gap:+.1f}" for model, gap in gaps.items() if abs(gap) > 1.5)
        yield (
            f"Plain models: {sum(abs(gap) <= 1.5 for gap in gaps.values())} of {len(gaps)} are within 1.5 points "
            "of Table 1 on all items" + (f" (apart: {apart})." if apart else ".")
        )
        for segment, words in {"all": "all items", "tail": "the tail"}.items():
            signs = {
                model: direction(self.ledger.estimate(filtered(model, 0), recall(3, segment), Setup(model)))
                for model in TABLE_1
            }
            helped, harmed = (", ".join(model for model in signs if signs[model] == sign) or "none" for sign in (1, -1))
            yield (
                f"The paper says that the filter helps every model on {words}. "
                f"Here it clearly helps {helped}, and clearly harms {harmed}."
            )
        gain = self._percent(filtered("puresvd", 0.15), recall(5, "tail"), Setup("puresvd"))
        yield f"At confidence 15% the paper gives PureSVD +7.6 points of tail recall@5. Here: {gain}."
        plain, with_filter = (
            self._percent(setup, recall(10, "tail")) for setup in (Setup("toppop"), filtered("toppop", 0.15))
        )
        yield (
            "For new users the paper takes TopPop's tail recall@10 from 0.25 to 18.9. "
            f"Here it goes from {plain} to {with_filter}."
        )

    def sections(self) -> list["Section"]:
        from contextrec.evaluation.report import charts
        from contextrec.evaluation.report.page import Section

        models, figures = list(TABLE_1), []
        for place, title in enumerate(("2a: latent factors", "2b: neighbourhoods", "2c: not personalised")):
            series = {
                (model, name): [
                    100 * found.value if (found := self.ledger.estimate(setup, recall(n, "tail"))) else 0 for n in AT
                ]
                for model in models[2 * place : 2 * place + 2]
                for name, setup in {
                    "plain": Setup(model),
                    **{f"filter at {least:.0%}": filtered(model, least) for least in CONFIDENCES},
                }.items()
            }
            figures.append(charts.lines(f"Figure {title}", AT, series, "N", "tail recall, %"))
        return [
            Section(
                "Recall at N on the tail",
                "The paper draws these curves with each filter above its plain model.",
                figures,
            )
        ]
