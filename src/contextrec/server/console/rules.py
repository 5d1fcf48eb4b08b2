"""Searching a model's rules, and laying their lifts out as a map. There may be millions, so the work is on arrays."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from contextrec.core.notes import Note
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.queries import given_context
from contextrec.recommender import Recommender
from contextrec.server.console import schemas
from contextrec.server.console.items import cards
from contextrec.server.console.search import ItemSearch, as_words, words_of

MAP_ROWS, MAP_COLUMNS = 20, 12
SEARCHED_ITEMS = 1000  # the best matches of a search, whose basket rules are listed


def context_rules(recommender: Recommender, query: schemas.ContextRuleQuery) -> schemas.ContextRules:
    """Return a page of the context rules that match a query.

    Raises:
        SettingError: A context key is unknown.
    """
    fitted, rules = recommender.fitted, recommender.fitted.rules
    notes: list[Note] = list(recommender.rules.notes)
    found = np.arange(len(rules))
    if query.context:
        codes = given_context(fitted.context, query.context, notes).over(fitted.context.traits_of(-1))
        found = rules.holding(tuple(codes[0].tolist()))
    if query.value is not None:
        wanted = np.array([label == (query.feature, query.value) for label in fitted.catalogue.labels], np.bool_)
        found = found[wanted[rules.counts.indices[found]]]
    for word in words_of(query.search):
        found = found[_mention(fitted, found, word)]

    counts = rules.counts.values[found]
    measures = {
        "evidence": rules.surprise[found],
        "lift": rules.lift[found],
        "confidence": counts / rules.part_sizes[rules.part[found]],
        "count": counts,
    }
    page = found[_page(measures[query.sort], query)]
    return schemas.ContextRules.model_validate(
        {
            "model": recommender.version,
            "notes": [note.for_command_line() for note in notes],
            "items": list(recommender.rules.at(page)),
            "total": len(found),
        }
    )


def _mention(fitted: FittedModel, chosen: Ints, word: str) -> Flags:
    """Which of the chosen rules have a word that begins so, in a condition or in their feature value."""
    rules = fitted.rules
    in_antecedent = np.zeros(len(rules.parts), np.bool_)
    for place, key in enumerate(fitted.context.keys):
        in_value = _have_word([f"{key.name} {value}" for value in key.values], word)
        in_antecedent |= np.isin(rules.parts.conditions[:, place], np.flatnonzero(in_value))
    in_label = _have_word([f"{feature} {value}" for feature, value in fitted.catalogue.labels], word)
    return np.asarray(in_antecedent[rules.part[chosen]] | in_label[rules.counts.indices[chosen]])


def _have_word(texts: Sequence[str], word: str) -> Flags:
    # One letter or digit is a whole value, as in "gender F", and not the start of "Fantasy".
    pattern = f" {word} " if len(word) == 1 else f" {word}"
    return as_words(pl.Series(texts, dtype=pl.String)).str.contains(pattern, literal=True).to_numpy()


def _page(measure: Floats, query: schemas.RuleQuery) -> Ints:
    """The places of the query's page, when the highest measure comes first."""
    order = np.argsort(-measure.astype(np.float64), kind="stable")
    return order[query.offset : query.offset + query.n]


def basket_rules(recommender: Recommender, search: ItemSearch, query: schemas.RuleQuery) -> schemas.BasketRules:
    """Return a page of the "bought together" rules that have an item that the search finds, on either side."""
    rules = recommender.fitted.basket_rules
    notes = [note.for_command_line() for note in recommender.bought_together.notes]
    if rules is None:
        return schemas.BasketRules(model=recommender.version, notes=notes, items=[], total=0)
    found = np.arange(len(rules))
    if query.search.strip():
        items = search.find(query.search, limit=SEARCHED_ITEMS)
        found = np.flatnonzero(np.isin(rules.antecedent, items) | np.isin(rules.counts.indices, items))

    counts = rules.counts.values
    measures = {"evidence": counts, "count": counts, "lift": rules.lift, "confidence": rules.confidence}
    rows = recommender.bought_together.at(found[_page(measures[query.sort][found], query)])
    return schemas.BasketRules.model_validate(
        {
            "model": recommender.version,
            "cards": cards(recommender, [*rows.columns["item"], *rows.columns["other"]]),
            "notes": notes,
            "items": list(rows),
            "total": len(found),
        }
    )


def lift_map(recommender: Recommender, key: str | None, feature: str | None) -> schemas.LiftMap:
    """Lay out the rules whose one condition is on a key, for the commonest values of that key and of a feature.

    Args:
        recommender: The model.
        key: A context key. The default is the one with the best-supported rule.
        feature: A feature. The default is the first.

    Raises:
        SettingError: The key or the feature is unknown.
    """
    fitted, rules = recommender.fitted, recommender.fitted.rules
    simple = np.flatnonzero(rules.parts.lengths[rules.part] == 1)
    if not len(simple):
        return schemas.LiftMap(model=recommender.version)
    if key is None:
        strongest = simple[rules.surprise[simple].argmax()]
        place = int(rules.parts.conditions[rules.part[strongest]].argmax())
    else:
        place = fitted.context.place(key)
    feature = feature or next(iter(fitted.catalogue.labels_by_feature))
    of_feature = list(fitted.catalogue.values_of(feature, field="feature").values())

    on_key = rules.parts.conditions[rules.part[simple], place] >= 0
    chosen = simple[on_key & np.isin(rules.counts.indices[simple], of_feature)]
    codes = rules.parts.conditions[rules.part[chosen], place]
    labels = rules.counts.indices[chosen]
    columns = sorted(_commonest(codes, rules.part_sizes[rules.part[chosen]])[:MAP_COLUMNS])
    rows = _commonest(labels, rules.label_counts[labels])[:MAP_ROWS]
    cells = list(zip(labels.tolist(), codes.tolist(), strict=True))
    lifts = dict(zip(cells, rules.lift[chosen].tolist(), strict=True))
    counts = dict(zip(cells, rules.counts.values[chosen].astype(np.int64).tolist(), strict=True))
    context_key = fitted.context.keys[place]
    return schemas.LiftMap(
        model=recommender.version,
        key=context_key.name,
        feature=fitted.catalogue.labels[of_feature[0]][0],
        columns=[context_key.values[code] for code in columns],
        rows=[fitted.catalogue.labels[label][1] for label in rows],
        lifts=[[lifts.get((label, code)) for code in columns] for label in rows],
        counts=[[counts.get((label, code)) for code in columns] for label in rows],
    )


def _commonest(values: Ints, sizes: Floats) -> list[int]:
    """The distinct values, with those of the largest size first."""
    return list(dict.fromkeys(values[np.argsort(-sizes, kind="stable")].tolist()))
