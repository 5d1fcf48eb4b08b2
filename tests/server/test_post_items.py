"""`POST /items` on real servers and stores, and what Python, the command line and a refit then see."""

import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import polars as pl
import pytest
from support import Server, ids, rows_of, run

import contextrec as cr
from contextrec.io.synthetic import demo_tables
from contextrec.live.address import open_reader


def cell(catalogue, item, column):
    return catalogue.columns[column].cell(catalogue.items.index(item))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("items")
    ratings, _, films = demo_tables()
    ratings.write_csv(folder / "ratings.csv")
    films.rename({"title": "name"}).with_columns(price=10.0, in_stock=True).write_csv(folder / "films.csv")
    arguments = ["ratings.csv", "--items", "films.csv", "--features", "genre", "--model", "ease", "-o", "films.crec"]
    run("fit", *arguments, cwd=folder)
    shutil.copy(folder / "films.crec", folder / "other.crec")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with Server("serve", folder / "films.crec", "--workers", "2") as server:
        yield server


def test_every_worker_and_program_sees_an_update_at_once(server, folder):
    loaded = cr.load(folder / "films.crec")
    loaded.recommend("1")
    rows = [{"item": 3, "Price": 2.5, "name": "Renamed"}, {"item": "a", "title": "Iron Pursuit II", "price": 1}]
    assert server.post("/items", rows) == {"added": 1, "updated": 1, "notes": []}

    cheap = {"where": {"price": {"lt": 5}}}
    with ThreadPoolExecutor(8) as pool:  # each thread has a connection of its own
        answers = list(pool.map(lambda _: server.post("/recommend", cheap)["items"], range(24)))
    for rows in [*answers, loaded.recommend(**cheap), pickle.loads(pickle.dumps(loaded)).recommend(**cheap)]:
        assert [(row["item"], row["title"]) for row in rows] == [("3", "Renamed"), ("a", "Iron Pursuit II")]
    assert set(ids(rows_of("recommend", folder / "films.crec", "--all", "--where", "price<5"))) == {"3", "a"}
    assert cell(loaded.overlay.catalogue(), "3", "in_stock") is True
    assert server.post("/similar", {"item": "a"})["items"][0]["similar"] == "1"

    assert server.post("/events", [{"user": "visitor", "item": "a", "event": "view"}])["notes"] == []
    first = server.post("/recommend", {"user": "visitor"})
    assert (first["items"][0]["reason"], first["notes"]) == ("Similar to Iron Pursuit II", [])
    assert server.http.put("/hidden/a").json()["known"]
    assert server.listed(**cheap) == ["3"]


@pytest.mark.parametrize(
    ("row", "field"),
    [
        ({"item": 5, "price": "cheap"}, "1.price"),
        ({"item": 5, "price": True}, "1.price"),
        ({"item": 5, "in_stock": 1}, "1.in_stock"),
        ({"item": 5, "title": 7}, "1.title"),
        ({"item": 5, "genre": [["Drama"]]}, "1.genre"),
        ({"item": 5, "weight": "heavy"}, "1.weight"),
        ({"item": 5, "since": "2020-02-31"}, "1.since"),
        ({"item": " "}, "1.item"),
        ({"price": 1}, "1.item"),
        ("5", "1"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(server, folder, row, field):
    store = open_reader(folder / "films.events.db")
    before = store.last_item_update()
    refusal = server.post("/items", [{"item": "never", "weight": 2, "since": "2020-01-01"}, row], 422)
    assert refusal["field"] == field and refusal["error"].startswith("Row 1:")
    assert store.last_item_update() == before


def test_a_body_that_is_no_array_is_refused(server):
    assert server.post("/items", {"item": "a"}, 422)["field"] == "body"
    assert server.http.post("/items", content="[", headers={"Content-Type": "application/json"}).status_code == 422


def test_workers_that_write_at_once_lose_nothing(server, folder):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda item: server.post("/items", [{"item": item, "shelf": item}]), range(1, 41)))
    catalogue = cr.load(folder / "films.crec").overlay.catalogue()
    assert [cell(catalogue, str(item), "shelf") for item in range(1, 41)] == list(range(1, 41))


def test_updates_outlast_a_crash_a_merge_and_a_refit(folder, address):
    films = pl.read_csv(folder / "films.csv")
    with Server("serve", folder / "other.crec", "--events", address) as server:
        new = {"item": "0", "title": "Fresh", "genre": ["Western", "Drama"], "since": "2024-05-01", "size": {"cm": 3}}
        notes = server.post("/items", [new, {"item": 4, "price": None}])["notes"]
        assert notes == ["New columns: since (date), size.cm (number)."]
        # Each of these is over the limit of other bodies, and the second has the log merged.
        for price in (11, 12):
            rows = [{"item": item, "price": price} for item in (1, 2, 3)]
            server.post("/items", rows + [{"item": item, "text": f"{price} " * 30_000} for item in range(1, 15)])
        server.kill()
    assert len(open_reader(address).item_updates()) == 1

    # For item 1 the table is as it was, for 2 it lags one update behind, and for 3 it has moved on.
    prices = pl.col("item").replace_strict({2: 11.0, 3: 99.0}, default=10.0)
    data = cr.read([folder / "ratings.csv", address], items=films.with_columns(price=prices), features="genre")
    assert "The items table has newer values for 1 cell." in " ".join(data.notes)
    cr.fit(data, "ease").save(folder / "refitted.crec")
    for catalogue in (data.catalogue, cr.load(folder / "refitted.crec", events=address).overlay.catalogue()):
        assert [cell(catalogue, item, "price") for item in "12345"] == [12, 12, 99, None, 10]
        assert cell(catalogue, "0", "since") == datetime(2024, 5, 1, tzinfo=UTC)
        assert catalogue.labels == sorted(catalogue.labels) and ("genre", "Western") in catalogue.labels
    plain = cr.read(folder / "ratings.csv").to_polars().select("user", "item")
    assert data.to_polars().select("user", "item").equals(plain)
