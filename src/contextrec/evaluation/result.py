"""The outcome of an evaluation or a study: all rows, a few tables to read, and the verdict."""

import html
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import polars as pl

from contextrec.core.rows import Rows, printable
from contextrec.evaluation.metric_table import MetricTable, Setup, as_columns, interval
from contextrec.evaluation.run import Run
from contextrec.evaluation.verdict import CROSS_DOMAIN, NO_CONTEXT, NO_REMOTES, verdict, without_remotes
from contextrec.metrics.lists import Key


class Findings(Rows):
    """Iterates over every figure. Printed, it shows the `summary` tables and the `verdict`."""

    def __init__(
        self, columns: Mapping[str, Sequence[Any]], notes: Sequence[str], summary: dict[str, Rows], verdict: list[str]
    ) -> None:
        super().__init__(columns, notes)
        self.summary, self.verdict = summary, "\n".join(verdict)

    def __repr__(self) -> str:
        tables = (f"{printable(title)}\n{rows!r}" for title, rows in self.summary.items())
        return "\n\n".join([printable("\n".join(self.notes)), *tables, printable(self.verdict)])

    def _repr_html_(self) -> str:
        tables = "".join(f"<h4>{html.escape(title)}</h4>{rows._repr_html_()}" for title, rows in self.summary.items())
        notes, verdict = (
            "".join(f"<p>{html.escape(line)}</p>" for line in lines) for lines in (self.notes, self.verdict.split("\n"))
        )
        return verdict + tables + notes


class Evaluation(Findings):
    def __init__(self, run: Run, has_context: bool) -> None:
        ledger, probe = run.ledger, run.protocol.name == "probe"
        usual = 3 if probe else 10
        n = usual if usual in run.at else max(run.at)
        metric = f"recall@{n}" if probe and run.lists is None else f"ndcg@{n}"
        rows = [
            row
            for setup, rival in _comparisons(ledger.setups)
            for key in ledger.keys(setup)
            for row in ledger.row(setup, key, rival)
        ]
        super().__init__(
            as_columns(rows), run.notes, _summary(ledger, metric, run.at), verdict(ledger, metric, has_context)
        )
        self._per_user = run.per_user

    def per_user(self) -> pl.DataFrame:
        """Each user's own figures under each set-up, averaged over their contexts and the splits."""
        return pl.concat(self._per_user).group_by("model", "rerank", "setting", "user", maintain_order=True).mean()


def _comparisons(setups: list[Setup]) -> list[tuple[Setup, Setup | None]]:
    """Every set-up alone, every pair of them, and each control against the set-up that it belongs to."""

    def compared(first: Setup, second: Setup) -> bool:
        if second.control == NO_REMOTES:
            return first.model == CROSS_DOMAIN and not first.control and second == without_remotes(first)
        return not (first.control or second.control) or first[:3] == second[:3]

    pairs = [
        (second, first) if first.control == NO_CONTEXT else (first, second)
        for first, second in combinations(setups, 2)
        if compared(first, second)
    ]
    return [*((setup, None) for setup in setups), *pairs]


def _summary(ledger: MetricTable, lead: str, at: Sequence[int]) -> dict[str, Rows]:
    setups, n = ledger.setups, lead.partition("@")[2]
    keys = list(dict.fromkeys(key for setup in setups for key in ledger.keys(setup)))

    def table(columns: dict[str, Key], with_interval: int) -> Rows:
        cells: dict[str, Sequence[Any]] = {"set-up": [str(setup) for setup in setups]}
        for place, (name, key) in enumerate(item for item in columns.items() if item[1] in keys):
            found = [ledger.estimate(setup, key) for setup in setups]
            cells[name] = [interval(one) if place < with_interval else one and f"{one.value:.4f}" for one in found]
        return Rows(cells)

    others = [lead, f"ndcg@{n}", *(f"recall@{size}" for size in at), f"hit_rate@{n}", f"tail_share@{n}", "mae"]
    tables = {
        "All cases, with 95% intervals": table({metric: Key(metric) for metric in others}, 1),
        f"{lead} by segment": table({segment: Key(lead, segment) for segment in ("head", "tail", "cold")}, 3),
    }
    if slices := list(dict.fromkeys(key.slice for key in keys if key.slice)):
        cells = {
            str(setup): [interval(ledger.estimate(setup, Key(lead, "all", name))) for name in slices]
            for setup in setups
            if setup.control in ("", NO_CONTEXT)
        }
        tables[f"{lead} by context"] = Rows({"context": slices, **cells})
    return tables
