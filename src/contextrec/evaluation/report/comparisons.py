"""The results in the report of `evaluate`: who won, by how much, and what context did."""

from collections.abc import Sequence

from contextrec.core.notes import counted
from contextrec.evaluation.measurements import Measurements
from contextrec.evaluation.metric_table import ERROR_METRICS, NO_CONTEXT, NO_REMOTES, SHUFFLED, Setup
from contextrec.evaluation.report.charts import HOW_TO_READ, TONES, Badge, Difference, DifferenceChart, outcome_of
from contextrec.evaluation.report.page import Section, Tile
from contextrec.evaluation.report.tables import Cell, Table, estimate_cell, marked_cells
from contextrec.evaluation.result import main_key, side_keys, slices_of
from contextrec.evaluation.verdict import (
    COMPARISONS,
    MIN_USERS,
    candidates_of,
    difference_text,
    direction,
    estimates_of,
    new_item_rivals,
    relative_change,
    segment_keys,
    segment_name,
)
from contextrec.metrics.lists import Key

HELPED_OR_HARMED = ("helped", "harmed")
CAUSES = {NO_CONTEXT: "context", NO_REMOTES: "the other domains"}


class Comparisons:
    """The set-ups of an evaluation, in the order of its main metric.

    Attributes:
        key: The main metric.
        candidates: The set-ups that are neither controls nor baselines, the best first.
        baseline: The strongest baseline.
    """

    def __init__(self, measurements: Measurements) -> None:
        self._measurements = measurements
        self._table = measurements.table
        self.key = main_key(measurements)
        self.candidates = candidates_of(self._table, self.key, measurements.baselines)
        self.baseline = next(iter(estimates_of(self._table, measurements.baselines, self.key)))
        self._new_item_rivals = new_item_rivals(self._table, self.key, measurements.baselines)
        # A baseline comes first, so that it wins a tie.
        self._ranking = estimates_of(self._table, [*measurements.baselines, *self.candidates], self.key)

    def headline(self) -> str:
        """Return the result in one sentence, and in a second for new items where those were held out."""
        best = self.candidates[0]
        if self._ranking[best].users < MIN_USERS:
            return "There are too few test users to tell the set-ups apart."
        subject = f"The best set-up, {best}," if len(self.candidates) > 1 else f"The set-up {best}"
        compares = COMPARISONS[direction(self._table.estimate(best, self.key, self.baseline))]
        rival = "the strongest baseline" if len(self._measurements.baselines) > 1 else "the baseline"
        text = f"{subject} {compares} {rival}, {self.baseline}."
        on_new = self.key._replace(segment="new")
        if baseline := self._new_item_rivals.get(on_new):
            compares = COMPARISONS[direction(self._table.estimate(best, on_new, baseline))]
            text += f" On new items, it {compares} {baseline}."
        return text

    def tiles(self) -> list[Tile]:
        """Return the best set-up's metric, and its lead over the baseline, the runner-up and its controls."""
        best = self.candidates[0]
        own = estimate_cell(self._ranking[best])
        rivals = {f"Against {rival}": rival for rival in [self.baseline, *self.candidates[1:2]]}
        for kind, cause in CAUSES.items():
            if control := best.control_of_kind(kind):
                rivals[f"From {cause}"] = control

        tiles = [Tile(f"{self.key.metric} of {best}", own.text, own.detail and f"95% interval {own.detail}")]
        for label, rival in rivals.items():
            difference = self._table.estimate(best, self.key, rival)
            if difference is None:
                continue
            outcome = outcome_of(difference)
            relative = relative_change(difference, base=self._table.estimate(rival, self.key))
            value = outcome.text.capitalize() if relative is None else f"{relative:+.1%}"
            tiles.append(Tile(label, value, difference_text(difference), TONES[direction(difference)]))
        return tiles

    def against_baseline(self) -> Section:
        """Return the charts of every set-up's lead over the strongest baseline, on all cases and on new items."""
        charts = []
        for key, baseline in {self.key: self.baseline, **self._new_item_rivals}.items():
            rows = []
            for setup in self._ranking:
                if setup != baseline:
                    rows += self._difference(str(setup), setup, key, baseline)
            title = f"Difference in {key.metric} from {baseline}"
            if key != self.key:
                title += f", on {segment_name(key.segment)}"
            charts.append(DifferenceChart(title, {"": rows}))
        return Section("Against the baseline", HOW_TO_READ, charts)

    def effects(self, kind: str) -> Section:
        """Return the chart of each set-up against its control of a kind, on all cases and on each segment."""
        groups = {}
        for setup in self.candidates:
            control = setup.control_of_kind(kind)
            if control is None:
                continue
            rows = []
            for key in [self.key, *segment_keys(self._table, setup, self.key)]:
                rows += self._difference(segment_name(key.segment), setup, key, control, words=HELPED_OR_HARMED)
            shuffled = setup.control_of_kind(SHUFFLED)
            if kind == NO_CONTEXT and shuffled is not None:
                rows += self._shuffled_difference(shuffled, control)
            groups[str(setup)] = rows
        charts = [DifferenceChart(f"Difference in {self.key.metric} from {kind}", groups)] if groups else []
        return Section(f"What {CAUSES[kind]} did", f"Each set-up against itself with {kind}.", charts)

    def _difference(
        self, label: str, setup: Setup, key: Key, rival: Setup, *, words: tuple[str, str] = ("better", "worse")
    ) -> list[Difference]:
        """One row of a chart, or none if the difference was not measured."""
        difference = self._table.estimate(setup, key, rival)
        if difference is None:
            return []
        return [Difference(label, difference, difference_text(difference), outcome_of(difference, words=words))]

    def _shuffled_difference(self, shuffled: Setup, plain: Setup) -> list[Difference]:
        """A control passes by gaining nothing, so a loss is no bad news here and a gain is."""
        badge = Badge("no gain", "neutral")
        if direction(self._table.estimate(shuffled, self.key, plain)) > 0:
            badge = Badge("gains too", "bad")
        return [row._replace(badge=badge) for row in self._difference(SHUFFLED, shuffled, self.key, plain)]

    def tables(self) -> Section:
        """Return the metrics of every set-up, with the winners marked."""
        best = self.candidates[0]
        overall = {key.metric: key for key in [self.key, *side_keys(self._measurements, self.key)]}
        by_segment = {segment_name(key.segment): key for key in segment_keys(self._table, best, self.key)}
        tables = [self._by_setup("All cases", overall, in_full=True)]
        if by_segment:
            tables.append(self._by_setup(f"{self.key.metric} by segment", by_segment, in_full=False))
        if slices := slices_of(self._table):
            tables.append(self._by_context(slices))
        text = (
            "Each value stands over its 95% interval. The best of each metric is marked, leaving the controls aside. "
            "A set-up that cannot be told apart from the best is tied."
        )
        return Section("Results", text, tables)

    def _by_setup(self, title: str, keys: dict[str, Key], *, in_full: bool) -> Table:
        """`in_full` adds the controls, and says who won."""
        setups, headings = [], []
        for setup in self._ranking:
            kind = "baseline" if setup in self._measurements.baselines else ""
            controls = setup.controls if in_full else ()
            setups += [setup, *controls]
            headings.append(Cell(str(setup), kind, badge=self._badge(setup) if in_full else None))
            headings += [Cell(control.control, is_control=True) for control in controls]
        competing = [not setup.control for setup in setups]
        columns = [headings]
        for key in keys.values():
            estimates = [self._table.estimate(setup, key) for setup in setups]
            columns.append(marked_cells(estimates, better=_better(key), competing=competing))
        return Table(title, ["set-up", *keys], list(zip(*columns, strict=True)))

    def _badge(self, setup: Setup) -> Badge | None:
        """Only a set-up that clearly beats some other can be a winner."""
        winner = next(iter(self._ranking))
        beaten = [rival for rival in self._ranking if direction(self._table.estimate(winner, self.key, rival)) > 0]
        if setup in beaten or self._ranking[winner].users < MIN_USERS:
            return None
        return Badge("winner", "good") if setup == winner and beaten else Badge("tied", "neutral")

    def _by_context(self, slices: Sequence[str]) -> Table:
        setups = list(self._ranking)
        rows = []
        for name in slices:
            estimates = [self._table.estimate(setup, self.key._replace(slice=name)) for setup in setups]
            users = max((estimate.users for estimate in estimates if estimate), default=0)
            rows.append([Cell(name, counted(users, "user")), *marked_cells(estimates)])
        return Table(f"{self.key.metric} by context", ["context", *map(str, setups)], rows)


def _better(key: Key) -> int | None:
    """The sign of an improvement. More of the tail is neither better nor worse."""
    if key.name == "tail_share":
        return None
    return -1 if key.name in ERROR_METRICS else 1
