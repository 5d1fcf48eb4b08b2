"""The commands that ask a saved model: recommend, similar, audience, predict and rules."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import contextrec as cr
from contextrec.cli import terminal
from contextrec.cli.app import command
from contextrec.cli.options import TABLE, Cluster, Context, Events, ModelPath, Remote, option, parse_mapping
from contextrec.cli.output import Output
from contextrec.cli.request import RecommendOptions, SimilarOptions
from contextrec.core.errors import SettingError
from contextrec.core.notes import Note
from contextrec.core.rows import SHOWN
from contextrec.core.urls import is_url


@command
def recommend(
    *,
    model: ModelPath,
    user: Annotated[
        str | None, option("A known user. With no user and no history, the list is a new user's.", "ID")
    ] = None,
    everyone: Annotated[bool, option("A list for every user but guests.", None, "--all")] = False,
    queries: Annotated[
        str | None, option("A list for each row of a table with user, history, cart or context columns.", TABLE)
    ] = None,
    history: Annotated[
        list[str] | None,
        option("An item to add to the history, oldest first; with no rating, it is liked.", "ITEM[=RATING]"),
    ] = None,
    cart: Annotated[
        list[str] | None, option("An item of an open order; repeat for more. It implies --scenario cart.", "ITEM")
    ] = None,
    context: Context = None,
    options: RecommendOptions,
    out: Output,
    remote: Remote = None,
    cluster: Cluster = None,
    events: Events = "auto",
) -> None:
    """List the best items for one user, for a table of queries, or for everyone."""
    for_one_user = user is not None or bool(history) or bool(cart)
    if [for_one_user, everyone, queries is not None].count(True) > 1:
        text = "Give only one of these: {--all}, {--queries}, or a query with {--user}, {--history} or {--cart}."
        raise SettingError(text, code="conflicting_options")
    recommender = _load(model, events, remote)
    arguments = {"context": _parse_context(context, recommender), **options.arguments()}
    if cluster:
        folder = out.output
        is_folder = folder and "://" not in folder and not folder.lower().endswith((".csv", ".tsv", ".json"))
        if not (folder and is_folder and everyone) or remote or out.format:
            text = (
                "{--cluster} writes Parquet parts: it goes with {--all} and -o FOLDER, "
                "and not with {--format} or {--remote}."
            )
            raise SettingError(text, code="conflicting_options")
        cluster_notes = cr.write_lists(model, folder, cluster=cluster, events=_store(events), **arguments)
        terminal.say(*cluster_notes, f"Wrote {folder}.")
        return
    out.check([model, queries, _store_path(recommender)])
    if everyone or queries is not None:
        notes: list[Note] = []
        out.pieces(recommender.batches(queries, notes=notes, **arguments))
        terminal.say(*dict.fromkeys(notes))
    else:
        rated_items = _parse_history(history, recommender)
        out.rows(recommender.recommend(user, history=rated_items, cart=cart or None, **arguments))


@command
def similar(
    *,
    model: ModelPath,
    item: Annotated[str | None, typer.Argument(metavar="ITEM", help="An item's id.")] = None,
    everyone: Annotated[bool, option("For every item.", None, "--all")] = False,
    options: SimilarOptions,
    out: Output,
    events: Events = "auto",
) -> None:
    """List the items that are most like an item."""
    if (item is None) != everyone:
        raise SettingError("Give either an item or {--all}.", code="conflicting_options")
    recommender = _load(model, events)
    out.check([model, _store_path(recommender)])
    if everyone:
        out.pieces(recommender.similar_batches(**options.arguments()))
    else:
        out.rows(recommender.similar(item, **options.arguments()))


@command
def audience(
    *,
    model: ModelPath,
    item: Annotated[str, typer.Argument(metavar="ITEM", help="An item's id.")],
    n: Annotated[int, option("Users in the list.", "N", "-n")] = 100,
    out: Output,
    events: Events = "auto",
) -> None:
    """List the users who would most like an item, without those who have it."""
    recommender = _load(model, events)
    out.check([model, _store_path(recommender)])
    out.rows(recommender.audience(item, n=n))


@command
def predict(
    model: ModelPath,
    pairs: Annotated[str, typer.Argument(metavar="PAIRS", help="A table of user and item: a file, or URL#TABLE.")],
    out: Output,
    remote: Remote = None,
    events: Events = "auto",
) -> None:
    """Predict the rating of each pair of a user and an item."""
    recommender = _load(model, events, remote)
    out.check([model, pairs, _store_path(recommender)])
    out.rows(recommender.predict(pairs))


@command
def rules(
    model: ModelPath,
    out: Output,
    context: Context = None,
    n: Annotated[int | None, option(f"Only the first N [default: all; on a terminal, {SHOWN}].", "N", "-n")] = None,
) -> None:
    """List the rules from context to item features, the clearest first; with --context, those that hold there."""
    from contextrec.live.address import default_path
    from contextrec.pipeline.options import checked_count

    out.check([model, str(default_path(Path(model)))])
    recommender = cr.load(model, mapped=True, events=None)
    rows = recommender.rules(_parse_context(context, recommender))
    if n is None and out.as_table and sys.stdout.isatty():
        n = SHOWN
    out.rows(rows if n is None else rows.first(checked_count(n), "rule"))


def _store(events: str) -> str | None:
    return None if events == "none" else events


def _store_path(recommender: "cr.Recommender") -> str | None:
    store = recommender.overlay.store
    return None if store is None or is_url(store.name) else store.name


def _load(model: str, events: str, remote: list[str] | None = None) -> "cr.Recommender":
    return cr.load(model, mapped=True, remotes=parse_mapping(remote, "--remote"), events=_store(events))


def _parse_history(texts: list[str] | None, recommender: "cr.Recommender") -> list[Any] | None:
    """Each `ITEM[=RATING]` as an item and its rating. A known id may itself hold an equals sign."""
    items = recommender.overlay.catalogue().items
    history: list[tuple[str, str | None]] = []
    for text in texts or ():
        item, equals, rating = text.rpartition("=")
        if equals and items.index(text) < 0:
            history.append((item, rating))
        else:
            history.append((text, None))
    return history or None


def _parse_context(texts: list[str] | None, recommender: "cr.Recommender") -> dict[str, str]:
    """A comma separates two values only before a key of the model, since a value may hold one."""
    keys = "|".join(re.escape(key.name) for key in recommender.fitted.context.keys)
    if keys and texts:
        comma_before_key = re.compile(rf",(?=\s*(?:{keys})\s*=)", re.IGNORECASE)
        texts = [part for text in texts for part in comma_before_key.split(text)]
    return parse_mapping(texts, "--context")
