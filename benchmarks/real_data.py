"""The public data sets, each with the options that name its columns."""

from common import data_folder

import contextrec as cr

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
    files = {
        "Douban books": "douban/book.tsv",
        "Douban music": "douban/music.tsv",
        "Book-Crossing": "book-crossing/ratings.csv",
    }
    return cr.read(root / files.get(name, name))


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
