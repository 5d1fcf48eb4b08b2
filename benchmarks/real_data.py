"""The public data sets, each with the options that name its columns."""

import polars as pl
from common import data_folder

import contextrec as cr
from contextrec.data.splits import Split
from contextrec.evaluation.ordered_splits import after_training
from contextrec.io.align import with_test

FRAPPE_CONTEXT = "daytime,weekday,homework,weather,country"


def load(name: str) -> cr.Dataset:
    root = data_folder()
    if name == "Frappe":
        return cr.read(
            root / "frappe/frappe.csv", items=root / "frappe/meta.csv", context=FRAPPE_CONTEXT, features="category"
        )
    if name == "DePaulMovie":
        return cr.read(root / "depaulmovie/ratings.txt", context="time,location,companion")
    if name == "TripAdvisor":
        return cr.read(
            root / "tripadvisor-v2/Data_TripAdvisor_v2.csv", context="UserState,TripType", features="ItemState"
        )
    if name == "Foursquare NYC":
        return cr.read(root / "foursquare-nyc/events.csv.gz", context="weekday,hour")
    files = {
        "Online Retail": "online-retail/orders.csv.gz",
        "Douban books": "douban/book.tsv",
        "Douban music": "douban/music.tsv",
        "Book-Crossing": "book-crossing/ratings.csv",
    }
    return cr.read(root / files.get(name, name))


def beauty(*, published_order: bool) -> cr.Dataset:
    """Amazon Beauty with its titles. Without the published positions, the events of one day are shuffled."""
    folder = data_folder() / "amazon-beauty"
    columns = {} if published_order else {"position": ""}
    return cr.read(folder / "events.csv.gz", items=folder / "items.csv.gz", columns=columns)


def tafeng() -> Split:
    """The published split, which holds out each user's last basket."""
    baskets = pl.read_csv(data_folder() / "tafeng/baskets.csv.gz")
    train, test = (baskets.filter(split=side).drop("split") for side in ("history", "test"))
    return after_training(with_test(cr.read(train), test, notes=[]))


def diginetica() -> Split:
    """The published split. Its test part lists each session's prefixes, longest first; here they are sessions again."""
    folder = data_folder() / "diginetica"
    prefixes = pl.read_csv(folder / "test.csv.gz", infer_schema=False)
    whole = pl.concat_str("prefix", "target", separator=" ")
    sessions = prefixes.filter(whole.ne_missing(pl.col("prefix").shift()))
    sessions = sessions.select(session="test " + pl.col("case"), item=whole.str.split(" "))
    test = sessions.with_columns(position=pl.int_ranges(pl.col("item").list.len())).explode("item", "position")
    assert len(test) - len(sessions) == len(prefixes)
    return after_training(with_test(cr.read(folder / "train.csv.gz"), test, notes=[]))


NAMES = (
    "ml-100k",
    "ml-1m",
    "ml-latest-small",
    "Frappe",
    "DePaulMovie",
    "TripAdvisor",
    "Douban books",
    "Douban music",
    "Book-Crossing",
)
