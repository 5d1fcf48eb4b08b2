"""The command that shows the product at work on synthetic data."""

import sys
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

import contextrec as cr
from contextrec.cli import terminal
from contextrec.cli.app import command
from contextrec.cli.options import option
from contextrec.cli.output import keep_inputs
from contextrec.core.errors import SettingError
from contextrec.core.notes import Note
from contextrec.core.rows import Rows

DEMO_ROWS = 3
HOST, PORT = "127.0.0.1", 8000
FIRST_SCREEN = "/#/explore?user=7"


@command
def demo(
    *,
    output: Annotated[
        str | None, option("Also save the demo's model, to try other commands on.", "MODEL", "-o", "--output")
    ] = None,
    tables: Annotated[
        Path | None, option("Also write its ratings.csv, users.csv and films.csv to a folder.", "FOLDER")
    ] = None,
    shop: Annotated[
        Path | None, option("Only write a synthetic shop's orders.csv, products.csv and customers.csv.", "FOLDER")
    ] = None,
    serve: Annotated[bool, typer.Option("--serve", help="Open the console on a synthetic shop instead.")] = False,
    port: Annotated[int | None, option(f"For --serve; 0 picks a free one [default: {PORT}].", "P")] = None,
) -> None:
    """See it work, on a small synthetic data set. Needs no network."""
    keep_inputs([output], [])
    if shop and (serve or tables or output):
        text = "{--shop} only writes the shop's tables. Drop the other options."
        raise SettingError(text, "shop", code="conflicting_options")
    if serve and tables:
        text = "{--tables} writes the film demo's tables, and {--serve} shows a shop. Drop one of them."
        raise SettingError(text, "tables", code="conflicting_options")
    if port is not None and not serve:
        raise SettingError("{--port} goes with {--serve}.", "port", code="conflicting_options")
    if shop:
        cr.datasets.write_shop(shop)
        terminal.say("Wrote orders.csv, products.csv and customers.csv.")
    elif serve:
        _serve_shop(output, PORT if port is None else port)
    else:
        _show_films(output, tables)


def _serve_shop(output: str | None, port: int) -> None:
    from contextrec.io.files import TEMPORARY_FOLDER, writing_to
    from contextrec.io.workspace import Workspace
    from contextrec.server import launch
    from contextrec.server.application import bound_socket

    bound_socket(HOST, port).close()  # fail before the fit
    data = cr.datasets.shop(context=True)
    terminal.say(f"A synthetic shop with planted habits: {data!r}.")

    def say(note: str) -> None:
        terminal.say(note)
        if isinstance(note, Note) and note.code == "serving" and sys.stderr.isatty():
            webbrowser.open(note.fields["url"] + FIRST_SCREEN)

    with writing_to(TEMPORARY_FOLDER):
        workspace = Workspace()
    with workspace:
        model = Path(output).expanduser() if output else workspace.path / "shop.crec"
        cr.fit(data).save(model)
        if not output:
            terminal.say("Ctrl+C stops it, and deletes its model and its events. To keep them, add -o MODEL.")
        launch.serve(model, events=None, remotes={}, host=HOST, port=port, workers=1, say=say)


def _show_films(output: str | None, tables: Path | None) -> None:
    if tables:
        cr.datasets.write_demo(tables)
    data = cr.datasets.demo()
    recommender = cr.fit(data)
    print(f"Synthetic film ratings with planted context effects: {data!r}.")
    lists = {
        "User 1, alone": recommender.recommend(1, context={"companion": "alone"}, n=DEMO_ROWS),
        "The same user, with kids": recommender.recommend(1, context={"companion": "kids"}, n=DEMO_ROWS),
        "A new user, aged 22, with friends": recommender.recommend(
            context={"age": 22, "companion": "friends"}, n=DEMO_ROWS
        ),
    }
    for title, rows in lists.items():
        columns = {name: rows.columns[name] for name in ("rank", "title", "reason")}
        terminal.show(Rows(columns), f"\n{title}", header=False)

    simple_rules = [rule for rule in recommender.rules if len(rule.context) == 1]
    strongest = sorted(simple_rules, key=lambda rule: -rule.lift)[:DEMO_ROWS]
    columns = {name: [rule[name] for rule in strongest] for name in strongest[0]}
    terminal.show(Rows(columns), "\nThe strongest simple rules")

    context_gain = next(note for note in recommender.notes if note.code == "context_gain")
    print(f"\n{terminal.text_of(context_gain)}")
    if output:
        recommender.save(output)
        terminal.say(f"Wrote {output}.")
