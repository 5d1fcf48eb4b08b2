"""The commands that ask a saved model: recommend, similar, predict and rules."""

import re
import sys
from typing import Annotated

import typer

import contextrec as cr
from contextrec.cli import terminal
from contextrec.cli.app import command
from contextrec.cli.options import Cluster, Context, Count, Events, Filters, ModelPath, Novelty, Remote, mapping, option
from contextrec.cli.output import Output
from contextrec.core.errors import SettingError
from contextrec.core.rows import SHOWN


@command
def recommend(
    model: ModelPath,
    filters: Filters,
    out: Output,
    user: Annotated[
        str | None, option("A known user. With no user and no history, the list is a new user's.", "ID")
    ] = None,
    everyone: Annotated[bool, option("A list for every user.", None, "--all")] = False,
    queries: Annotated[
        str | None, option("A list for each row of a table with user and context columns.", "FILE")
    ] = None,
    history: Annotated[
        list[str] | None, option("An item to add to the history; with no rating, it is liked.", "ITEM[=RATING]")
    ] = None,
    context: Context = None,
    n: Count = 10,
    novelty: Novelty = None,
    include_seen: Annotated[bool, option("Also list items that are in the history.", None, "--include-seen")] = False,
    explain: Annotated[bool, option("Give reasons in batches too.", None, "--explain")] = False,
    remote: Remote = None,
    cluster: Cluster = None,
    events: Events = "auto",
) -> None:
    """List the best items for one user, for a table of queries, or for everyone."""
    if (user is not None or bool(history)) + everyone + (queries is not None) > 1:
        raise SettingError("--all and --queries go neither together nor with --user or --history. Keep one.")
    recommender = _load(model, events, remote)
    asked = {
        "context": _context(context, recommender),
        "n": n,
        "novelty": novelty,
        "include_seen": include_seen,
        **filters.arguments(),
    }
    if cluster:
        if (
            not (everyone and out.output)
            or remote
            or out.format
            or out.output.lower().endswith((".csv", ".tsv", ".json"))
        ):
            raise SettingError(
                "--cluster writes Parquet parts: it goes with --all and -o FOLDER, and not with --format or --remote."
            )
        return terminal.say(
            *cr.write_lists(model, out.output, cluster=cluster, events=_store(events), explain=explain, **asked),
            f"Wrote {out.output}.",
        )
    out.check([model, queries])
    if everyone or queries is not None:
        out.pieces(recommender.batches(queries, explain=explain, notes=(notes := list[str]()), **asked))
        return terminal.say(*dict.fromkeys(notes))
    items = recommender.fitted.catalogue.items
    # An id may itself hold "=".
    rated = [
        (text, None) if "=" not in text or items.index(text) >= 0 else tuple(text.rsplit("=", 1))
        for text in history or ()
    ]
    return out.rows(recommender.recommend(user, history=rated or None, **asked))


@command
def similar(
    model: ModelPath,
    filters: Filters,
    out: Output,
    item: Annotated[str | None, typer.Argument(metavar="ITEM", help="An item's id.")] = None,
    everyone: Annotated[bool, option("For every item.", None, "--all")] = False,
    n: Count = 10,
    events: Events = "auto",
) -> None:
    """List the items that are most like an item."""
    if (item is None) != everyone:
        raise SettingError("Give either an item or --all.")
    out.check([model])
    recommender = _load(model, events)
    if everyone:
        out.pieces(recommender.similar_batches(n, **filters.arguments()))
    else:
        out.rows(recommender.similar(item, n, **filters.arguments()))


@command
def predict(
    model: ModelPath,
    pairs: Annotated[str, typer.Argument(metavar="PAIRS", help="A table of user and item.")],
    out: Output,
    remote: Remote = None,
    events: Events = "auto",
) -> None:
    """Predict the rating of each pair of a user and an item."""
    out.check([model, pairs])
    out.rows(_load(model, events, remote).predict(pairs))


@command
def rules(
    model: ModelPath,
    out: Output,
    context: Context = None,
    n: Annotated[int | None, option(f"Only the first N [default: all; on a terminal, {SHOWN}].", "N", "-n")] = None,
) -> None:
    """List the rules from context to item features, the clearest first; with --context, those that hold there."""
    from contextrec.pipeline.options import checked_count

    out.check([model])
    recommender = cr.load(model, mapped=True, events=None)
    rows = recommender.rules(_context(context, recommender))
    if n is None and out.as_table and sys.stdout.isatty():
        n = SHOWN
    out.rows(rows if n is None else rows.first(checked_count(n), "rule"))


def _store(events: str) -> str | None:
    return None if events == "none" else events


def _load(model: str, events: str, remote: list[str] | None = None) -> "cr.Recommender":
    return cr.load(model, mapped=True, remotes=mapping(remote, "--remote"), events=_store(events))


def _context(texts: list[str] | None, recommender: "cr.Recommender") -> dict[str, str]:
    """A comma parts two values only before a key of the model, since a value may hold one."""
    keys = "|".join(re.escape(key.name) for key in recommender.fitted.context.keys) or "(?!)"
    parts = [part for text in texts or () for part in re.split(rf"(?i),(?=\s*(?:{keys})\s*=)", text)]
    return mapping(parts, "--context")
