"""What the console shows of items."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from contextrec.core.errors import SettingError
from contextrec.core.rows import Rows
from contextrec.data.catalogue import Catalogue, same_name
from contextrec.data.columns import Column
from contextrec.recommender import Recommender
from contextrec.server.console import schemas

RELATED_ROWS = 8
MAX_VALUES = 200
SUMMARY_COLUMNS = 4
SHORT_TEXT = 30  # characters


def cards(recommender: Recommender, ids: Iterable[str]) -> list[schemas.Card]:
    """Return a card for each distinct id, also for one that the catalogue lacks."""
    catalogue = recommender.overlay.catalogue()
    hidden = set(recommender.overlay.hidden())
    found = []
    for item in dict.fromkeys(ids):
        index = catalogue.items.index(item)
        known = index >= 0
        title = catalogue.titles[index] if known and catalogue.titles else None
        cells = _cells(catalogue, index) if known else {}
        found.append(schemas.Card(item=item, title=title or item, hidden=item in hidden, known=known, cells=cells))
    return found


def _cells(catalogue: Catalogue, index: int) -> dict[str, Any]:
    """The item's cells, and its values of the features that no column holds."""
    cells: dict[str, Any] = {name: column.cell(index) for name, column in catalogue.columns.items()}
    for label in catalogue.features.indices[catalogue.features.row(index)].tolist():
        feature, value = catalogue.labels[label]
        if not _has_column(catalogue, feature):
            cells.setdefault(feature, []).append(value)
    return {name: cell for name, cell in cells.items() if cell is not None}


def _has_column(catalogue: Catalogue, feature: str) -> bool:
    return any(same_name(feature, name) for name in catalogue.columns)


def item_columns(catalogue: Catalogue) -> list[schemas.ItemColumn]:
    """Describe all that lists can be filtered by, with the features first."""
    of_features: list[schemas.ItemColumn] = []
    others: list[schemas.ItemColumn] = []
    for feature in catalogue.labels_by_feature:
        if not _has_column(catalogue, feature):
            values = [value for name, value in catalogue.labels if name == feature]
            of_features.append(schemas.ItemColumn(name=feature, kind="list", values=values[:MAX_VALUES], summary=True))
    for name, column in catalogue.columns.items():
        values = _commonest_values(column)
        is_feature = catalogue.feature_named(name) is not None
        summary = is_feature or _is_brief(column, values)
        group = of_features if is_feature else others
        group.append(schemas.ItemColumn(name=name, kind=column.kind, values=values, summary=summary))

    columns = of_features + others
    in_summary = [described for described in columns if described.summary]
    for described in in_summary[SUMMARY_COLUMNS:]:
        described.summary = False
    return columns


def _commonest_values(column: Column) -> list[str]:
    if column.texts is None:
        return []
    counts = np.bincount(column.values, minlength=len(column.texts))
    commonest = np.argsort(-counts, kind="stable")[:MAX_VALUES]
    return [column.texts[code] or "" for code in commonest.tolist() if counts[code]]


def _is_brief(column: Column, values: list[str]) -> bool:
    """Numbers, flags, and short texts that items share are brief. Links, codes and blurbs are not."""
    if column.texts is None:
        return column.kind != "date"
    is_shared = len(column.texts) <= len(column.values) / 2
    return is_shared and sum(map(len, values)) <= SHORT_TEXT * len(values)


def item_details(recommender: Recommender, item: str) -> schemas.ItemDetails:
    """Describe an item, with its neighbours and what it is bought with.

    Raises:
        SettingError: The item is unknown.
    """
    catalogue = recommender.overlay.catalogue()
    index = catalogue.items.index(item)
    if index < 0:
        raise SettingError("There is no item {item!r}. Search for it by title.", "item", code="unknown_item", item=item)
    popularity = recommender.fitted.pipeline.novelty.popularity
    people = popularity[index] if index < len(popularity) else 0
    similar = _related(lambda: recommender.similar(item, n=RELATED_ROWS))
    similar.rows = [row for row in similar.rows if row["score"] > 0]  # the others only fill the list
    bought_with = schemas.Related(rows=[], notes=["It was added after the fit, so none of its orders are known."])
    if index < len(recommender.fitted.catalogue):
        bought_with = _related(lambda: recommender.bought_together(item))
    named = [item, *(row["similar"] for row in similar.rows), *(row["other"] for row in bought_with.rows)]
    return schemas.ItemDetails(
        model=recommender.version,
        cards=cards(recommender, named),
        item=item,
        description=None if catalogue.descriptions is None else catalogue.descriptions[index],
        people=int(people),
        popularity_rank=int(np.count_nonzero(popularity > people)) + 1 if people else None,
        similar=similar,
        bought_with=bought_with,
    )


def audience(recommender: Recommender, item: str) -> schemas.Related:
    """Return the users who would most like an item."""
    return _related(lambda: recommender.audience(item, n=RELATED_ROWS))


def _related(find: Callable[[], Rows]) -> schemas.Related:
    """A model that cannot answer one question about an item can still answer the others."""
    try:
        rows = find()
    except SettingError as error:
        return schemas.Related(rows=[], notes=[error.note.for_command_line()])
    notes = [note.for_command_line() for note in rows.notes]
    return schemas.Related(rows=list(rows[:RELATED_ROWS]), notes=notes)
