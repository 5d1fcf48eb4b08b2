"""The groups of options that commands share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from contextrec.cli import terminal
from contextrec.core.errors import SettingError

if TYPE_CHECKING:
    from contextrec.data.dataset import Dataset


def option(about: str, metavar: str | None = None, *names: str) -> Any:
    """Declare an option whose help text, `about`, says by itself what the default is."""
    return typer.Option(*names, help=about, metavar=metavar, show_default=False)


TABLE = "FILE|URL#TABLE"
"""The placeholder in the help for any table that is read."""

ModelPath = Annotated[str, typer.Argument(metavar="MODEL", help="A model file from fit.")]
Seed = Annotated[int, typer.Option(metavar="N", help="Seed of every random choice.")]
Context = Annotated[list[str] | None, option("A context value; repeat for more keys.", "KEY=VALUE")]
Novelty = Annotated[float | None, option("From best sellers (0) to the long tail (1) [default: the model's].", "0..1")]
Remote = Annotated[
    list[str] | None, option("Another domain: its events file, or its node's address.", "NAME=FILE_OR_URL")
]
Events = Annotated[
    str, option("The live store to honour: a file, a postgresql:// URL, or none [default: the model's own].", "STORE")
]
Tune = Annotated[
    bool | None,
    option(
        "Tune novelty, repeats and new users' lists on held-out events [default: with the boost].",
        None,
        "--tune/--no-tune",
    ),
]
Cluster = Annotated[str | None, option("Work on a Dask cluster; local starts one on this machine.", "ADDRESS|local")]
Report = Annotated[str | None, option("Also write a page that opens offline.", "FILE.html")]


def parse_pairs(texts: list[str] | None, flag: str) -> list[tuple[str, str]]:
    """Split each `NAME=VALUE` that was given for the option `flag`.

    Raises:
        SettingError: A text has no equals sign.
    """
    pairs = []
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not equals:
            raise SettingError("{flag} got {text!r}. Write it as NAME=VALUE.", code="not_a_pair", flag=flag, text=text)
        pairs.append((name.strip(), value.strip()))
    return pairs


def parse_mapping(texts: list[str] | None, flag: str) -> dict[str, str]:
    """Return each `NAME=VALUE` that was given for the option `flag`, by name.

    Raises:
        SettingError: A text has no equals sign, or a name has two values.
    """
    values: dict[str, str] = {}
    for name, value in parse_pairs(texts, flag):
        if name in values and values[name] != value:
            text = "{flag} gives {name} as both {first!r} and {second!r}. Keep one."
            raise SettingError(text, code="conflicting_options", flag=flag, name=name, first=values[name], second=value)
        values[name] = value
    return values


def _parse_bins(text: str) -> int | list[str]:
    """A count of bins, or their edges."""
    if text.isdecimal():
        return int(text)
    return [edge for edge in text.split(",") if edge]


@dataclass
class DataOptions:
    """Which tables to read, and how."""

    events: Annotated[
        list[str],
        typer.Argument(
            metavar="EVENTS...",
            help="Files, patterns, a folder of Parquet parts, a MovieLens folder, a database table as URL#TABLE, "
            "or - for standard input.",
        ),
    ]
    users: Annotated[str | None, option("A table of users, with their traits.", TABLE)] = None
    items: Annotated[str | None, option("A table of items, with titles and features.", TABLE)] = None
    context: Annotated[
        list[str] | None,
        option("Columns of the events or the users; or weekday, weekend, daypart, hour, month.", "COL,..."),
    ] = None
    features: Annotated[list[str] | None, option("Columns of the items or the events.", "COL,...")] = None
    column: Annotated[
        list[str] | None,
        option(
            "The column of user, item, rating, timestamp, event, session, order, position, event_id, anonymous_id, "
            "status, cancelled, title or text; no name means none.",
            "ROLE=NAME",
        ),
    ] = None
    feedback: Annotated[
        Literal["ratings", "counts"] | None, option("What the numbers are [default: by their name and spread].")
    ] = None
    positive: Annotated[float | None, option("The least value that is a liking [default: by the scale].", "N")] = None
    unrated: Annotated[
        str, option('The rating that means "seen, not rated", or none [default: 0, if it is a spike].', "N")
    ] = "auto"
    weight: Annotated[list[str] | None, option("The weight of an event type.", "TYPE=N")] = None
    bins: Annotated[
        list[str] | None, option("Bin a numeric context: a count of bins, or edges such as 18,30,50.", "KEY=N")
    ] = None
    timezone: Annotated[str, option("For context from time, and times with no offset [default: UTC].", "NAME")] = "UTC"
    dates: Annotated[Literal["dmy", "mdy"] | None, option("Whether dates give the day or the month first.")] = None
    decimal: Annotated[str | None, option("The decimal mark, where it could be either.", ".|,")] = None
    encoding: Annotated[
        str | None, option("Of text files [default: UTF-8, UTF-16 with a mark, or Windows-1252].", "NAME")
    ] = None
    sheet: Annotated[str | None, option("The sheet of the events. Any workbook also takes FILE#SHEET.", "NAME")] = None

    @property
    def inputs(self) -> list[str | None]:
        """The tables that are read, which no output may replace."""
        return [*self.events, self.users, self.items]

    def arguments(self) -> dict[str, Any]:
        """Return the options as keyword arguments of `read`, `inspect` and `scan`."""
        arguments = dict(vars(self))
        arguments["columns"] = parse_mapping(arguments.pop("column"), "--column")
        arguments["weights"] = parse_mapping(arguments.pop("weight"), "--weight")
        arguments["bins"] = {key: _parse_bins(text) for key, text in parse_mapping(self.bins, "--bins").items()}
        for name in ("context", "features"):
            if arguments[name] is not None:
                arguments[name] = ",".join(arguments[name])
        return arguments

    def read(self) -> "Dataset":
        """Read the tables, and print how they were understood."""
        from contextrec import read

        data = read(**self.arguments())
        terminal.say(*data.notes, f"Read {data!r}.")
        return data


@dataclass
class TrainingOptions:
    """The settings of a fit."""

    set: Annotated[
        list[str] | None, option("A setting of the model or of the rules, such as factors=64.", "KEY=VALUE")
    ] = None
    min_support: Annotated[float | None, option("Least support of a rule [default: 0.0001].", "SHARE")] = None
    min_confidence: Annotated[float | None, option("Least confidence of a rule [default: 0].", "SHARE")] = None
    min_lift: Annotated[float | None, option("A rule's lift must be above this [default: 1].", "N")] = None
    remote: Remote = None
    domain_by: Annotated[str | None, option("Cut the catalogue into domains by a feature.", "FEATURE")] = None
    tune: Tune = None
    seed: Seed = 0

    def settings(self) -> dict[str, Any]:
        """Return the settings of the model and the re-ranker that were given, by name."""
        named = {
            "min_support": self.min_support,
            "min_confidence": self.min_confidence,
            "min_lift": self.min_lift,
            "remote": parse_mapping(self.remote, "--remote") or None,
            "domain_by": self.domain_by or None,
        }
        given = {name: value for name, value in named.items() if value is not None}
        return parse_mapping(self.set, "--set") | given
