"""Rules that were mined on one data set, applied to another through a table that maps feature values."""

from dataclasses import replace

import numpy as np

from contextrec.context.antecedents import Antecedents
from contextrec.context.boost import Boost, BoostWeights, ContextBoost, ItemLifts
from contextrec.context.filter import Filter, RuleFilter
from contextrec.context.rules import Rules, RuleSettings, passing
from contextrec.core.errors import DataError, SettingError
from contextrec.core.notes import counted, some
from contextrec.data.catalogue import Catalogue, same_name
from contextrec.data.context import Context, folded
from contextrec.io import cells
from contextrec.io.loading import load
from contextrec.io.tables import Source
from contextrec.kernels.sparse import count_pairs, stacked
from contextrec.pipeline.fitted import FittedModel

# With no context history there is nothing to tune on: a new user gets the plain lift, a known one a part of it.
KNOWN, NEW = BoostWeights(0, 0.3, 15), BoostWeights(0, 1, 15)


def with_borrowed_rules(
    fitted: FittedModel, source: FittedModel, table: Source | None, rerank: RuleSettings
) -> FittedModel:
    if not len(source.rules):
        raise DataError("The model of --rules-from has no rules. Fit it with --context and --features.")
    notes = [note for note in fitted.notes if not note.startswith(("Context", "The filter"))]
    own = fitted.catalogue
    links = _links(source.catalogue, own, table, notes)
    # A value that several of the source's map to gets one label for each, so that every rule keeps its figures.
    labels, holders, columns = list(own.labels), [own.holders], list[int]()
    for _, ours in links:
        columns.append(len(labels) if ours in columns else ours)
        if columns[-1] != ours:
            labels.append(own.labels[ours])
            holders.append(own.holders.between(ours, ours + 1))
    catalogue = replace(own, labels=labels, features=stacked(holders).transposed())
    theirs, old = np.array([label for label, _ in links]), source.rules
    counts = old.counts @ count_pairs(theirs, np.array(columns), old.counts.width, len(labels))[0]
    label_counts = np.zeros(len(labels))
    label_counts[columns] = old.label_counts[theirs]
    counts = passing(counts, old.part_sizes, label_counts, old.total, rerank)
    used = np.flatnonzero(counts.lengths())
    rules = Rules(
        Antecedents(old.parts.conditions[used]), counts.take(used), old.part_sizes[used], label_counts, old.total
    )
    pipeline = replace(fitted.pipeline, reranker=None)
    if isinstance(rerank, RuleFilter):
        pipeline = replace(pipeline, reranker=Filter(rules, catalogue.features, catalogue.holders))
    elif isinstance(rerank, ContextBoost):
        none = ItemLifts(
            Antecedents(old.parts.conditions[:0]), catalogue.holders.between(0, 0), np.zeros(0, np.float32)
        )
        pipeline = replace(pipeline, reranker=Boost(rules, none, catalogue.features, KNOWN, NEW))
    if lost := [
        key.name
        for key in fitted.context.keys
        if not any(same_name(key.name, theirs.name) for theirs in source.context.keys)
    ]:
        raise SettingError(f"The borrowed rules have no context {lost[0]!r}. Leave it out of --context.", "context")
    notes.append(
        f"Borrowed {counted(len(rules), 'rule')}, with the source's figures. "
        "This data cannot show whether they help here."
    )
    return replace(
        fitted,
        pipeline=pipeline,
        rules=rules,
        catalogue=catalogue,
        context=_context(fitted, source.context),
        notes=notes,
    )


def _links(theirs: Catalogue, ours: Catalogue, source: Source | None, notes: list[str]) -> list[tuple[int, int]]:
    """Pairs of the source's label and ours. With no table, equal values are linked."""
    if not ours.labels:
        raise SettingError("--rules-from needs item features to map the rules to. Name them with --features.")
    rows: list[tuple[str, ...]] = [("", value, "", value) for _, value in theirs.labels]
    if source is not None:
        table = load(source, "map")
        if table.frame.width not in (2, 4):
            raise DataError(
                f"{table.name} has {table.frame.width} columns. "
                "Give two (their value, ours) or four (their feature and value, ours)."
            )
        columns = [cells.coded(column).cells() for column in table.frame]
        rows = [
            ("", row[0], "", row[1]) if len(row) == 2 else row
            for row in [tuple(table.columns), *zip(*columns, strict=True)][not table.header :]
        ]

    def labels(catalogue: Catalogue, feature: str, value: str) -> list[int]:
        return [
            label
            for label, (name, text) in enumerate(catalogue.labels)
            if folded(text) == folded(value) and (not feature or same_name(name, feature))
        ]

    found = [
        [(first, second) for first in labels(theirs, *row[:2]) for second in labels(ours, *row[2:])] for row in rows
    ]
    if not any(found):
        raise DataError(
            f"--map links no value of the source ({some(value for _, value in theirs.labels)}) to one here "
            f"({some(value for _, value in ours.labels)}). Put the source's first."
        )
    header = not (labels(theirs, *rows[0][:2]) or labels(ours, *rows[0][2:]))
    if source is not None and (
        idle := [f"{row[1]} -> {row[3]}" for row, links in zip(rows[header:], found[header:], strict=True) if not links]
    ):
        notes.append(f"Ignored {counted(len(idle), 'row')} of the map with an unknown value: {some(idle)}.")
    return sorted({link for links in found for link in links})


def _context(fitted: FittedModel, theirs: Context) -> Context:
    """The source's keys, with this data's own traits where a key has the same name."""
    traits = np.full((len(fitted.users), len(theirs.keys)), -1, np.int32)
    for own, codes in zip(fitted.context.keys, fitted.context.traits.T, strict=True):
        for place, key in enumerate(theirs.keys):
            if same_name(own.name, key.name):
                traits[:, place] = np.array([*map(key.code, own.values), -1])[codes]
    return replace(theirs, traits=traits)
