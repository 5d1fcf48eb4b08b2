"""The groups of options that commands share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from contextrec.cli import terminal
from contextrec.core.errors import SettingError

if TYPE_CHECKING:
    from contextrec.data.dataset import Dataset


def option(about: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=about, metavar=metavar, show_default=False)


ModelPath = Annotated[str, typer.Argument(metavar="MODEL", help="A model file from fit.")]
Count = Annotated[int, typer.Option("-n", metavar="N", help="Items in each list.")]
Seed = Annotated[int, typer.Option(metavar="N", help="Seed of every random choice.")]
Context = Annotated[list[str] | None, option("A context value; repeat for more keys.", "KEY=VALUE")]
Novelty = Annotated[float | None, option("From best sellers (0) to the long tail (1) [default: the model's].", "0..1")]
Remote = Annotated[
    list[str] | None, option("Another domain: its events file, or its node's address.", "NAME=FILE_OR_URL")
]
Events = Annotated[
    str,
    option("The live store to honour, or none [default: the database beside the model, if there is one].", "FILE.db"),
]
Cluster = Annotated[str | None, option("Work on a Dask cluster; local starts one on this machine.", "ADDRESS|local")]
Report = Annotated[str | None, option("Also write a page that opens offline.", "FILE.html")]


def pairs(texts: list[str] | None, name: str) -> list[tuple[str, str]]:
    for text in texts or ():
        if "=" not in text:
            raise SettingError(f"{name} got {text!r}. Write it as NAME=VALUE.")
    return [(key.strip(), value.strip()) for key, _, value in (text.partition("=") for text in texts or ())]


def mapping(texts: list[str] | None, name: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, value in pairs(texts, name):
        if found.setdefault(key, value) != value:
            raise SettingError(f"{name} gives {key} as both {found[key]!r} and {value!r}. Keep one.")
    return found


@dataclass
class Data:
    events: Annotated[
        list[str],
        typer.Argument(
            metavar="EVENTS...",
            help="Files, patterns, a folder of Parquet parts, a MovieLens folder, or - for standard input.",
        ),
    ]
    users: Annotated[str | None, option("A table of users, with their traits.", "FILE")] = None
    items: Annotated[str | None, option("A table of items, with titles and features.", "FILE")] = None
    context: Annotated[
        list[str] | None,
        option("Columns of the events or the users; or weekday, weekend, daypart, hour, month.", "COL,..."),
    ] = None
    features: Annotated[list[str] | None, option("Columns of the items or the events.", "COL,...")] = None
    column: Annotated[
        list[str] | None,
        option("The column of user, item, rating, timestamp, event, title or text; no name means none.", "ROLE=NAME"),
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
        return [*self.events, self.users, self.items]

    def arguments(self) -> dict[str, Any]:
        """For `read` and `inspect`."""
        plain = {name: value for name, value in vars(self).items() if name not in ("column", "weight")}
        bins = {
            key: int(text) if text.isdecimal() else list(filter(None, text.split(",")))
            for key, text in mapping(self.bins, "--bins").items()
        }
        names = {name: None if plain[name] is None else ",".join(plain[name]) for name in ("context", "features")}
        return (
            plain
            | names
            | {"columns": mapping(self.column, "--column"), "weights": mapping(self.weight, "--weight"), "bins": bins}
        )

    def read(self) -> "Dataset":
        from contextrec import read

        data = read(**self.arguments())
        terminal.say(*data.notes, f"Read {data!r}.")
        return data


@dataclass
class Tuning:
    set: Annotated[
        list[str] | None, option("A setting of the model or of the rules, such as factors=64.", "KEY=VALUE")
    ] = None
    min_support: Annotated[float | None, option("Least support of a rule [default: 0.0001].", "SHARE")] = None
    min_confidence: Annotated[float | None, option("Least confidence of a rule [default: 0].", "SHARE")] = None
    min_lift: Annotated[float | None, option("A rule's lift must be above this [default: 1].", "N")] = None
    remote: Remote = None
    domain_by: Annotated[str | None, option("Cut the catalogue into domains by a feature.", "FEATURE")] = None
    seed: Seed = 0

    def settings(self) -> dict[str, Any]:
        thresholds = {
            name: value for name, value in vars(self).items() if name.startswith("min_") and value is not None
        }
        return (
            mapping(self.set, "--set")
            | thresholds
            | {
                name: value
                for name, value in {"remote": mapping(self.remote, "--remote"), "domain_by": self.domain_by}.items()
                if value
            }
        )


@dataclass
class Filters:
    exclude: Annotated[list[str] | None, option("An item that must not be listed.", "ITEM")] = None
    only: Annotated[list[str] | None, option("List only these items.", "ITEM")] = None
    where: Annotated[
        list[str] | None, option("Keep items with this feature: OR within a feature, AND across.", "FEATURE=VALUE")
    ] = None

    def arguments(self) -> dict[str, Any]:
        where: dict[str, list[str]] = {}
        for feature, value in pairs(self.where, "--where"):
            where.setdefault(feature.casefold(), []).append(value)
        return {"exclude": self.exclude or None, "only": self.only or None, "where": where}
