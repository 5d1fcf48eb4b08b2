"""Rules that were mined on one data set, applied to another through a table that maps feature values."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from contextrec.context.antecedents import Antecedents
from contextrec.context.base import Reranking
from contextrec.context.rules import Rules, RuleSettings, passing
from contextrec.core.errors import DataError, SettingError
from contextrec.core.notes import Note, counted, some
from contextrec.data.catalogue import Catalogue, same_name
from contextrec.data.context import Context, folded
from contextrec.io import cells
from contextrec.io.loading import load
from contextrec.io.tables import Source
from contextrec.kernels.sparse import count_pairs, stacked
from contextrec.pipeline.fitted import FittedModel

NOTES_ON_OWN_RULES = ("context_gain", "filter_removes_nothing")  # which no longer hold once rules are borrowed


class _MapRow(NamedTuple):
    """An empty feature stands for any."""

    their_feature: str
    their_value: str
    our_feature: str
    our_value: str


class _Link(NamedTuple):
    """A label of the source's catalogue, and one of ours that it maps to."""

    theirs: int
    ours: int


def with_borrowed_rules(
    fitted: FittedModel, source: FittedModel, table: Source | None, rerank: Reranking
) -> FittedModel:
    """Replace a model's rules and re-ranker with ones from another model's rules.

    Args:
        fitted: The model that borrows.
        source: The model that has the rules.
        table: The map from the source's feature values to those here. Without one, equal values are linked.
        rerank: The re-ranker, whose thresholds the rules must reach.

    Returns:
        The model with the source's context keys and rules.

    Raises:
        ContextRecError: The source has no rules or lacks a context key, or no feature value can be linked.
    """
    if not len(source.rules):
        text = "The model of {--rules-from} has no rules. Fit it with {--context} and {--features}."
        raise DataError(text, code="no_rules_to_borrow")
    links, map_notes = _links(source.catalogue, fitted.catalogue, table)
    catalogue, links = _one_label_a_link(fitted.catalogue, links)
    rules = _mapped_rules(source.rules, links, len(catalogue.labels), rerank)

    text = "Borrowed {rules}, with the source's figures. This data cannot show whether they help here."
    borrowed = Note("rules_borrowed", text, rules=counted(len(rules), "rule"))
    kept_notes = [note for note in fitted.notes if note.code not in NOTES_ON_OWN_RULES]
    reranker = rerank.fit_borrowed(rules, catalogue)
    return replace(
        fitted,
        pipeline=replace(fitted.pipeline, reranker=reranker),
        other_pipelines={name: replace(other, reranker=reranker) for name, other in fitted.other_pipelines.items()},
        rules=rules,
        catalogue=catalogue,
        context=_borrowed_context(fitted, source.context),
        notes=[*kept_notes, *map_notes, borrowed],
    )


def _links(theirs: Catalogue, ours: Catalogue, table: Source | None) -> tuple[list[_Link], list[Note]]:
    """The links that the table makes, and a note on its rows that make none."""
    if not ours.labels:
        text = "{--rules-from} needs item features to map the rules to. Name them with {--features}."
        raise SettingError(text, code="no_features")
    rows = [_MapRow("", value, "", value) for _, value in theirs.labels] if table is None else _read_map(table)

    links: set[_Link] = set()
    ignored = []
    for number, row in enumerate(rows):
        their_labels = _labels(theirs, row.their_feature, row.their_value)
        our_labels = _labels(ours, row.our_feature, row.our_value)
        links.update(_Link(their_label, our_label) for their_label in their_labels for our_label in our_labels)
        is_header = number == 0 and not their_labels and not our_labels
        if not is_header and not (their_labels and our_labels):
            ignored.append(f"{row.their_value} -> {row.our_value}")
    if not links:
        raise DataError(
            "{--map} links no value of the source ({theirs}) to one here ({ours}). Put the source's first.",
            code="map_links_nothing",
            theirs=some(value for _, value in theirs.labels),
            ours=some(value for _, value in ours.labels),
        )
    if table is None or not ignored:
        return sorted(links), []
    text = "Ignored {rows} of the map with an unknown value: {examples}."
    return sorted(links), [Note("map_rows_ignored", text, rows=counted(len(ignored), "row"), examples=some(ignored))]


def _read_map(source: Source) -> list[_MapRow]:
    table = load(source, "map")
    if table.frame.width not in (2, 4):
        text = "{table} has {columns} columns. Give two (their value, ours) or four (their feature and value, ours)."
        raise DataError(text, code="bad_map_columns", table=table.name, columns=table.frame.width)
    columns = [cells.coded(column).cells() for column in table.frame]
    rows = list(zip(*columns, strict=True))
    if table.header:  # what was taken for a header may be a link
        rows.insert(0, tuple(table.columns))
    if table.frame.width == 2:
        return [_MapRow("", theirs, "", ours) for theirs, ours in rows]
    return [_MapRow(*row) for row in rows]


def _labels(catalogue: Catalogue, feature: str, value: str) -> list[int]:
    return [
        label
        for label, (name, text) in enumerate(catalogue.labels)
        if folded(text) == folded(value) and (not feature or same_name(name, feature))
    ]


def _one_label_a_link(catalogue: Catalogue, links: list[_Link]) -> tuple[Catalogue, list[_Link]]:
    """Copy each label that several of the source's map to, so that every rule keeps its own counts."""
    labels, holders = list(catalogue.labels), [catalogue.holders]
    distinct, taken = [], set()
    for theirs, ours in links:
        if ours in taken:
            distinct.append(_Link(theirs, len(labels)))
            labels.append(catalogue.labels[ours])
            holders.append(catalogue.holders.between(ours, ours + 1))
        else:
            distinct.append(_Link(theirs, ours))
            taken.add(ours)
    return replace(catalogue, labels=labels, features=stacked(holders).transposed()), distinct


def _mapped_rules(rules: Rules, links: list[_Link], labels: int, thresholds: RuleSettings) -> Rules:
    """The rules that reach the thresholds, with our labels in place of the source's."""
    theirs = np.array([link.theirs for link in links])
    ours = np.array([link.ours for link in links])
    mapping, _ = count_pairs(theirs, ours, rules.counts.width, labels)
    label_counts = np.zeros(labels)
    label_counts[ours] = rules.label_counts[theirs]
    counts = passing(rules.counts @ mapping, rules.part_sizes, label_counts, rules.total, thresholds)
    used = np.flatnonzero(counts.lengths())
    antecedents = Antecedents(rules.parts.conditions[used])
    return Rules(antecedents, counts.take(used), rules.part_sizes[used], label_counts, rules.total)


def _borrowed_context(fitted: FittedModel, theirs: Context) -> Context:
    """The source's keys, with this data's own traits where a key has the same name."""
    traits = np.full((len(fitted.users), len(theirs.keys)), -1, np.int32)
    for own, own_codes in zip(fitted.context.keys, fitted.context.traits.T, strict=True):
        places = [place for place, key in enumerate(theirs.keys) if same_name(own.name, key.name)]
        if not places:
            text = "The borrowed rules have no context {key!r}. Leave it out of {--context}."
            raise SettingError(text, "context", code="context_not_borrowed", key=own.name)
        for place in places:
            their_codes = [theirs.keys[place].code(value) for value in own.values]
            traits[:, place] = np.array([*their_codes, -1])[own_codes]  # a missing value, -1, picks the last
    return replace(theirs, traits=traits)
