"""The commands that listen: serve and node."""

from pathlib import Path
from typing import Annotated

import typer

from contextrec.cli import terminal
from contextrec.cli.app import command
from contextrec.cli.options import Data, ModelPath, Remote, mapping, option
from contextrec.errors import SettingError

Host = Annotated[str, typer.Option(metavar="H", help="Any address but loopback needs CONTEXTREC_API_KEY.")]
Port = Annotated[int, typer.Option(metavar="P", help="0 picks a free one.")]


@command
def serve(
    model: ModelPath,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    workers: Annotated[int, typer.Option(metavar="W", help="Processes that answer.")] = 1,
    events: Annotated[
        Path | None, option("The database of live events [default: beside the model].", "FILE.db")
    ] = None,
    remote: Remote = None,
) -> None:
    """Serve lists over HTTP, take live feedback, and show a page to explore the model."""
    from contextrec.server import launch

    launch.serve(Path(model), events, mapping(remote, "--remote"), host, port, workers, terminal.say)


@command
def node(
    data: Data,
    domain: Annotated[str, option("This domain's name.", "NAME")],
    host: Host = "127.0.0.1",
    port: Port = 8001,
    share: Annotated[
        str, typer.Option(metavar="KIND,...", help="All that may leave. Also: ratings, sums, terms.")
    ] = "peers,similarities,predictions",
    max_peers: Annotated[int, typer.Option(metavar="N", help="The most peers in an answer about one user.")] = 500,
    rate: Annotated[
        int, typer.Option(metavar="N", help="The most users that may be asked about in a minute.")
    ] = 120_000,
) -> None:
    """Answer other domains' questions about the users of this one."""
    from contextrec.data.options import name_list
    from contextrec.domains.node import Node
    from contextrec.server.node import node_app
    from contextrec.server.plumbing import free_port, run

    if min(max_peers, rate) < 1:
        raise SettingError("--max-peers and --rate must be 1 or more.")
    port, shares = free_port(host, port), name_list(share)
    app = node_app(Node.of(domain, data.read(), shares, max_peers), rate)
    terminal.say(f"The domain {domain} shares: {', '.join(shares) or 'nothing'}.")
    run(app, host, port, terminal.say)
