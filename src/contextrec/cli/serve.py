"""The commands that listen: serve and node."""

from pathlib import Path
from typing import Annotated

import typer

from contextrec.cli import terminal
from contextrec.cli.app import command
from contextrec.cli.options import DataOptions, Remote, option, parse_mapping
from contextrec.core.errors import SettingError
from contextrec.core.notes import unknown

Host = Annotated[str, typer.Option(metavar="H", help="Any address but loopback needs CONTEXTREC_API_KEY.")]
Port = Annotated[int, typer.Option(metavar="P", help="0 picks a free one.")]


@command
def serve(
    *,
    models: Annotated[
        list[Path], typer.Argument(metavar="MODEL...", help="A model file from fit. Several run an experiment.")
    ],
    split: Annotated[str | None, option("Each model's share of the users [default: equal].", "90,10")] = None,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    workers: Annotated[int, typer.Option(metavar="W", help="Processes that answer.")] = 1,
    events: Annotated[str | None, option("A file or a postgresql:// URL [default: beside the model].", "STORE")] = None,
    client_columns: Annotated[
        str | None,
        option("The item columns that the client key may filter, cap and promote on [default: none].", "NAME,..."),
    ] = None,
    remote: Remote = None,
) -> None:
    """Serve lists over HTTP, take live feedback, and show a page to explore the model."""
    from contextrec.io.options import name_list
    from contextrec.server import launch

    launch.serve(
        *models,
        split=None if split is None else _parse_split(split),
        events=events,
        client_columns=name_list(client_columns),
        remotes=parse_mapping(remote, "--remote"),
        host=host,
        port=port,
        workers=workers,
        say=terminal.say,
    )


def _parse_split(text: str) -> list[float]:
    try:
        return [float(weight) for weight in text.split(",")]
    except ValueError:
        template = "{--split} got {text!r}. Give a number for each model, such as 90,10."
        raise SettingError(template, "split", code="bad_split", text=text) from None


@command
def node(
    *,
    data: DataOptions,
    domain: Annotated[str, option("This domain's name.", "NAME")],
    host: Host = "127.0.0.1",
    port: Port = 8001,
    share: Annotated[
        str,
        typer.Option(
            metavar="KIND,...",
            help="All that may leave. Only tastes is private; the others give ratings or more away: "
            "peers, similarities, predictions, ratings, sums, terms.",
        ),
    ] = "tastes",
    epsilon: Annotated[
        float | None, option("The privacy bound of tastes, up to 4. Less is more private [default: 4].", "N")
    ] = None,
    state: Annotated[
        Path | None, option("Where the secret and the tastes last [default: your user's state folder].", "FOLDER")
    ] = None,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Add the events that are new to the tastes. Use it seldom.")
    ] = False,
    max_peers: Annotated[int, typer.Option(metavar="N", help="The most peers in an answer about one user.")] = 500,
    rate: Annotated[
        int, typer.Option(metavar="N", help="The most users that may be asked about in a minute.")
    ] = 120_000,
) -> None:
    """Answer other domains' questions about the users of this one."""
    from platformdirs import user_state_path

    from contextrec.cross_domain.messages import EXACT, SHAREABLE
    from contextrec.cross_domain.node import Node
    from contextrec.cross_domain.noise import check_epsilon
    from contextrec.io.options import name_list
    from contextrec.server.application import bound_socket, run
    from contextrec.server.node import node_app
    from contextrec.storage.draws import open_tastes

    if min(max_peers, rate) < 1:
        raise SettingError("{--max-peers} and {--rate} must be 1 or more.", code="out_of_range")
    shares = name_list(share)
    for kind in shares:
        if kind not in SHAREABLE:
            raise SettingError(unknown("kind in --share", kind, SHAREABLE), "share")
    if "tastes" not in shares and (epsilon is not None or refresh):
        text = "{--epsilon} and {--refresh} apply only to tastes. Drop them, or add tastes to {--share}."
        raise SettingError(text, code="conflicting_options")
    if epsilon is not None:
        check_epsilon(epsilon)
    with bound_socket(host, port) as listener:
        events = data.read()

        terminal.say(f"The domain {domain} shares: {', '.join(shares) or 'nothing'}.")
        tastes = None
        if "tastes" in shares:
            folder = state.expanduser() if state else user_state_path("contextrec") / "tastes"
            source = "\n".join(sorted(_source_name(table) for table in data.events))
            tastes, notes = open_tastes(events, folder, domain=domain, source=source, epsilon=epsilon, refresh=refresh)
            terminal.say(*notes)
        exact = [kind for kind in shares if kind in EXACT]
        if exact:
            terminal.say(*(f"Sharing {kind} gives away {EXACT[kind]}." for kind in exact))
            terminal.say("No privacy bound holds for this node, and any caller can tell which users it holds.")
        domain_node = Node.of(domain, events, shares, max_peers, tastes)
        run(node_app(domain_node, rate), listener, terminal.say)


def _source_name(table: str) -> str:
    """A name for an input that is the same from any working directory, and holds no password."""
    if "://" not in table:
        return str(Path(table).expanduser().resolve())
    from contextrec.core.urls import redact

    return redact(table)
