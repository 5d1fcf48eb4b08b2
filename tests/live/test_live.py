"""The live store: what a server accepted reaches every list and every later fit, and nothing erased lingers."""

import pickle
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import Server, events, ids, rows_of, run, wait_for

import contextrec as cr
from contextrec.core.urls import is_url
from contextrec.live.moving import move
from contextrec.live.queries import MAX_LIVE_EVENTS
from contextrec.live.reader import EventsReader
from contextrec.live.records import LiveEvent
from contextrec.live.writer import EventsDatabase

RATINGS = "u a 5 2026-01-01, u b 4 2026-01-01, v a 5 2026-01-01, v c 4 2026-01-01, w d 1 2026-01-01, w c 5 2026-01-01"
FORMAT_1 = Path(__file__).parent.parent / "formats" / "1" / "events.sql"
DAY = 86_400_000


def ratings():
    return events(RATINGS, "user item rating timestamp")


def event(user, item, rating=None, kind=None, *, when=None, scale="1.0 to 5.0", context="{}"):
    return LiveEvent(user, item, rating, kind, when or int(time.time() * 1000), scale, context)


def store(path, *added, erase=(), hide=()):
    with closing(EventsDatabase(path)) as database:
        database.add(added)
        for user in erase:
            database.erase(user)
        for item in hide:
            database.set_hidden(item, hidden=True)
    return path


@pytest.fixture
def model(files, tmp_path):
    return Path(shutil.copy(files / "demo.crec", tmp_path / "m.crec"))


def test_the_library_and_the_command_line_honour_the_store(model, fitted, address):
    top, liked = fitted.recommend("1")[0]["item"], fitted.recommend("2")[1]["item"]
    is_beside = not is_url(address)  # a file beside the model is found without an option
    named = [] if is_beside else ["--events", address]
    store(model.with_suffix(".events.db") if is_beside else address, event("2", liked, 5), erase=["3"], hide=[top])
    loaded = cr.load(model, events="auto" if is_beside else address)
    for lists in (loaded.recommend_all(), pl.DataFrame(rows_of("recommend", model, "--all", *named))):
        assert top not in lists["item"] and set(lists["user"]) == set(fitted.fitted.users.ids) - {"3"}
        expected = fitted.recommend("2", history={liked: 5}, exclude=top)
        assert lists.filter(user="2")["item"].to_list() == ids(expected)
    assert loaded.recommend_many(pl.DataFrame({"user": ["3", "1"]}), n=1).select("user", "query").rows() == [("1", 2)]
    assert loaded.recommend_many(pl.DataFrame({"user": ["3"]})).is_empty()
    assert ids(loaded.recommend("3")) == ids(fitted.recommend(exclude=top)) and not len(loaded.rules(user="3"))
    assert top not in [row["similar"] for row in rows_of("similar", model, "--all", *named)]
    assert ids(cr.load(model, events=None).recommend("1"))[0] == top
    assert ids(rows_of("recommend", model, "--user", "1", "--events", "none"))[0] == top


def test_a_store_that_appears_after_loading_is_honoured(model):
    loaded = cr.load(model)
    top = loaded.recommend()[0]["item"]
    store(model.with_suffix(".events.db"), hide=[top])
    wait_for(lambda: top not in ids(loaded.recommend()))


def test_an_impression_does_not_bring_an_erased_user_back(model, address):
    store(store(address, erase=["3"]), event("3", "1", kind="impression"))
    assert "3" not in cr.load(model, events=address).recommend_all(n=1)["user"]


def test_a_pickle_takes_the_live_state_along(model, fitted):
    database = store(model.with_suffix(".events.db"), hide=[fitted.recommend("1")[0]["item"]])
    loaded = cr.load(model)
    before, pickled = loaded.recommend("1"), pickle.dumps(loaded)
    database.unlink()
    assert pickle.loads(pickled).recommend("1") == before != fitted.recommend("1")


def test_hidden_items_stay_hidden_through_a_refit_wherever_the_model_goes(tmp_path):
    database = store(tmp_path / "live.db", hide=["a"])
    refitted = cr.fit(cr.read([ratings(), database]), "toppop", None)
    refitted.save(path := tmp_path / "other.crec")
    assert "a" not in ids(refitted.recommend())
    store(database, hide=["c"])
    assert ids(cr.load(path).recommend()) == ["b", "d"]
    database.unlink()
    assert ids(cr.load(path).recommend()) == ["c", "b", "d"]
    with Server("serve", path) as server:
        assert server.http.get("/hidden").json() == ["a"] and "a" not in server.listed()
        assert cr.read([ratings(), path.with_suffix(".events.db")]).live.hidden == ["a"]
        server.http.delete("/hidden/a")
        assert server.listed()[0] == "a"


def value_of(recommender, user, item):
    """The value that a list for `user` would go by."""
    seen = []

    class Spy(cr.Scorer):
        def score(self, batch):
            seen.append(dict(zip(batch.histories.strengths.indices.tolist(), batch.histories.values, strict=True)))
            return np.zeros((1, len(recommender.fitted.catalogue)), np.float32)

    object.__setattr__(recommender.fitted.pipeline, "scorer", Spy())
    recommender.recommend(user, explain=False)
    return seen[0].get(recommender.fitted.catalogue.items.index(item))


def served_and_refitted(tmp_path, table, database, user, item):
    cr.fit(cr.read(table), "toppop", None).save(tmp_path / "m.crec")
    served = cr.load(tmp_path / "m.crec", events=database)
    refitted = cr.fit(cr.read([table, database]), "toppop", None)
    return [value_of(recommender, user, item) for recommender in (served, refitted)]


@pytest.mark.parametrize(
    ("sent", "expected"),
    [([(1, 2020)], 5), ([(2, 2026.5), (1, 2020)], 2), ([(2, 2026.5), (3, 2026.2)], 2), ([(2, 2026.5), (3, 2026.5)], 3)],
)
def test_the_newest_rating_counts_whenever_it_arrives(tmp_path, sent, expected, address):
    added = [event("u", "a", rating, when=int((year - 1970) * 365.25 * DAY)) for rating, year in sent]
    database = store(address, *added)
    assert served_and_refitted(tmp_path, ratings(), database, "u", "a") == [expected] * 2


def test_a_live_rating_keeps_its_meaning_on_another_scale(tmp_path, address):
    database = store(address, event("u", "c", 5), event("u", "d", 1))
    out_of_ten = ratings().with_columns(rating=pl.col("rating").cast(int) * 2)
    assert served_and_refitted(tmp_path, out_of_ten, database, "u", "c") == [10, 10]
    views = ratings().drop("rating")
    assert served_and_refitted(tmp_path, views, database, "u", "c") == [1, 1]
    assert all(value < 0 for value in served_and_refitted(tmp_path, views, database, "u", "d"))
    assert cr.read(database).feedback.scale == "1.0 to 5.0"


def test_an_impression_is_no_liking_and_the_item_stays_listed(tmp_path, address):
    table = events("u a view, u b impression, v a view, v b view, w c Impression", "user item event")
    data = cr.read(table)
    assert data.to_polars().select("user", "item").rows() == [("u", "a"), ("v", "a"), ("v", "b")]
    assert len(cr.read(table, weights={"impression": 0.5})) == 5
    cr.fit(data, "nncosngbr", None).save(tmp_path / "m.crec")
    before = cr.load(tmp_path / "m.crec").recommend("u")
    store(address, event("u", "b", kind="impression", scale="counts"))
    assert cr.load(tmp_path / "m.crec", events=address).recommend("u") == before and ids(before)[0] == "b"


def test_a_live_return_cancels_a_stored_purchase(tmp_path, address):
    table = events("u a view, u a cart, u a purchase, v a view, v b view", "user item event")
    database = store(address, event("u", "a", kind="return", scale="counts"))
    assert served_and_refitted(tmp_path, table, database, "u", "a") == [0, 0]


def test_live_context_never_changes_what_a_column_is(tmp_path, address):
    table = pl.DataFrame({"user": np.arange(40) // 2, "item": np.arange(40) % 3, "store": np.arange(40) % 7})
    items = pl.DataFrame({"item": range(3), "kind": "old"})
    cr.fit(cr.read(table), "toppop", None).save(tmp_path / "m.crec")
    contexts = [
        {"Store": 2.5},
        {"store": "web"},
        {"store": 3, "kind": "x", "user": "y"},
        {"mood": 1.5},
        {"mood": "sad"},
    ]
    sent = [{"user": "new", "item": item, "context": context} for item, context in enumerate(contexts)]
    sent += [{"user": "odd", "item": 0, "event": f"type {number}", "timestamp": "2099-01-01"} for number in range(300)]
    with Server("serve", tmp_path / "m.crec", "--events", address) as server:
        answer = server.post("/events", sent)
    assert answer["accepted"] == len(sent) and "'mood'" in answer["notes"][-1] and "future" in answer["notes"][0]
    data = cr.read([table, address], items=items, context="store,mood", features="kind")
    assert [key.values for key in data.context.keys] == [[*"0123456", "2.5", "web"], ["1.5", "sad"]]
    assert data.to_polars().filter(user="new")["store"].to_list() == ["2.5", "web", "3", None, None]
    assert data.catalogue.labels == [("kind", "old")] and len(cr.fit(data).recommend("new", include_seen=True))
    assert cr.read(address).time.max() <= time.time() * 1000


def test_the_file_alone_holds_every_acknowledged_event(model, tmp_path):
    with Server("serve", model) as server:
        server.post("/events", [{"user": "new", "item": "1"}])
        shutil.copy(model.with_suffix(".events.db"), tmp_path / "copy.db")
        server.post("/events", [{"user": "newer", "item": "1"}])
        server.kill()
    model.with_suffix(".events.db").rename(tmp_path / "moved.db")
    assert cr.read(tmp_path / "copy.db").users.ids == ["new"]
    assert cr.read(tmp_path / "moved.db").users.ids == ["new", "newer"]


def test_databases_that_began_as_copies_are_both_read_and_nothing_counts_twice(tmp_path, address):
    table = events("u a, v b, v c, v d", "user item")
    first = store(tmp_path / "first.db", event("u", "b", scale="counts"), event("gone", "a", scale="counts"))
    second = address
    move(first, second, keep=True)
    store(first, *[event("u", "c", scale="counts", when=DAY * day) for day in (1, 2)], erase=["gone"])
    store(second, event("u", "d", scale="counts"))
    both = cr.read([table, first, second])
    assert sorted(both.to_polars().filter(pl.col("user") != "v")["item"]) == list("abccd")
    for data in (both, cr.read([table, first])):
        cr.fit(data, "toppop", None).save(tmp_path / "m.crec")
        assert [value_of(cr.load(tmp_path / "m.crec", events=second), "u", item) for item in "bd"] == [1, 1]


def test_a_reader_neither_blocks_an_erasure_nor_keeps_its_rows(model):
    path = model.with_suffix(".events.db")

    def lingers():
        return any(b"private matter" in file.read_bytes() for file in model.parent.glob("*.db*"))

    with Server("serve", model) as server, closing(sqlite3.connect(path, isolation_level=None)) as reader:
        server.post("/events", [{"user": "7", "item": "a private matter"}])
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM events").fetchall()
        answer = server.http.delete("/users/7", timeout=20)
        assert answer.status_code == 202 and answer.json()["erased_events"] == 1 and lingers()
        assert server.post("/events", [{"user": "8", "item": "1"}])["accepted"] == 1
        reader.execute("ROLLBACK")
        wait_for(lambda: not lingers())


def test_file_rows_dated_after_an_erasure_count(tmp_path, address):
    database = store(address, erase=["u"])
    now = int(time.time() * 1000)
    times = [now - DAY, now + 1000, now + 9000 * DAY, None, now]
    table = pl.DataFrame({"user": list("uuuuv"), "item": list("abcdb"), "timestamp": times})
    data = cr.read([table, database])
    assert data.to_polars().select("user", "item").rows() == [("u", "b"), ("v", "b")]
    cr.fit(data, "toppop", None).save(tmp_path / "m.crec")
    assert value_of(cr.load(tmp_path / "m.crec"), "u", "b") == 1


def test_a_store_that_cannot_be_read_is_an_error_and_not_an_unfiltered_list(model):
    model.with_suffix(".events.db").write_bytes(b"damaged" * 100)
    assert "Cannot read the events" in run("recommend", model, "--all", status=2).stderr


def test_a_plain_sqlite_file_is_refused_with_the_way_to_read_its_tables(tmp_path):
    path = tmp_path / "shop.db"
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE orders (user, item)")
    before = path.read_bytes()
    for open_it in (cr.read, EventsDatabase):
        with pytest.raises(cr.ContextRecError) as caught:
            open_it(path)
        assert caught.value.code == "not_an_events_database" and f"sqlite:///{path}#TABLE" in str(caught.value)
    assert path.read_bytes() == before


def test_sessions_and_orders_are_kept_and_stand_in_for_a_missing_user(model, fitted, address):
    sent = [
        {"user": "7", "session": "s1", "order": 501, "item": "1"},
        {"session": "s2", "order": "o2", "item": "2"},
        {"order": "o3", "item": "3"},
    ]
    with Server("serve", model, "--events", address) as server:
        refused = server.post("/events", [*sent, {"item": "4"}], 422)
        assert (refused["code"], refused["field"]) == ("no_user", "3.user")
        assert server.post("/events", sent)["accepted"] == 3
        assert server.listed(user="s2") == ids(fitted.recommend(history=["2"]))
    reader = EventsReader(address)
    for copy in (reader, pickle.loads(pickle.dumps(reader))):
        stored = [(row.user, row.session, row.order) for row in copy.everything().events.values()]
        assert stored == [("7", "s1", "501"), ("s2", "s2", "o2"), ("o3", None, "o3")]


def test_a_flood_of_impressions_does_not_push_out_a_rating(model, address):
    path = store(address, event("new", "5", 5))
    recommender = cr.load(model, events=address)
    before = recommender.recommend("new")
    store(path, *[event("new", "9", kind="impression", when=1 + number) for number in range(MAX_LIVE_EVENTS + 1)])
    assert recommender.recommend("new") == before
    kept = EventsReader(path).changes("new", after=0).events
    assert EventsReader(path).changes_of_all(after=0)["new"].events == kept
    assert [row.timestamp for row in kept[1:]] == list(range(3, MAX_LIVE_EVENTS + 2))


OPEN_EACH_NAMED_FILE = """
import sys
from contextrec.live.writer import EventsDatabase

for line in sys.stdin:
    EventsDatabase(line.strip()).close()
    print("opened", flush=True)
"""


def format_1_database(path, journal_mode):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(FORMAT_1.read_text())
        database.executescript(f"INSERT INTO erased_ids VALUES (x'01'); PRAGMA journal_mode = {journal_mode}")
    return path


def query(path, text):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(text).fetchall()


@pytest.mark.parametrize("journal_mode", ["WAL", "DELETE"])
def test_format_1_migrates_whole_when_two_processes_open_it_at_once(tmp_path, journal_mode):
    original = format_1_database(tmp_path / "original.db", journal_mode)
    paths = [shutil.copy(original, tmp_path / f"{number}.db") for number in range(20)]
    command = [sys.executable, "-c", OPEN_EACH_NAMED_FILE]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as first, subprocess.Popen(command, **pipes) as second:
        for path in paths:
            for worker in (first, second):
                print(path, file=worker.stdin, flush=True)
            assert [worker.stdout.readline() for worker in (first, second)] == ["opened\n"] * 2

    ((identity, last, hidden_changes),) = query(original, "SELECT * FROM state")
    for path in paths:
        for table in ("events", "erased", "erased_ids", "hidden"):
            columns = ", ".join(name for (name,) in query(original, f"SELECT name FROM pragma_table_info('{table}')"))
            rows = query(original, f"SELECT * FROM {table}")
            assert rows and query(path, f"SELECT {columns} FROM {table}") == rows
        assert query(path, "SELECT last, hidden_changes FROM counters") == [(last, hidden_changes)]
        assert EventsReader(path).taken_by({identity: last}) == last


def test_a_reader_of_format_1_sees_later_writes_of_the_old_release_and_of_this_one(tmp_path):
    path = format_1_database(tmp_path / "e.db", "WAL")
    reader = EventsReader(path)
    with closing(sqlite3.connect(path)) as old_server:
        old_server.executescript("INSERT INTO hidden VALUES ('3')")
    wait_for(lambda: reader.hidden([]) == ["2", "3"])
    assert query(path, "PRAGMA user_version") == [(1,)]
    store(path, hide=["4"])
    wait_for(lambda: reader.hidden([]) == ["2", "3", "4"])


READ_WITHOUT_RIGHTS = """
import os, sys
from contextrec.live.reader import EventsReader

EventsReader(sys.argv[1]).everything()  # imports all that it takes, while the files can still be read
if os.getuid() == 0:
    os.setuid(65534)
reader = EventsReader(sys.argv[2])
for _ in sys.stdin:
    print(len(reader.everything().events), reader.erasures(), reader.hidden([]), flush=True)
"""


def test_format_1_opens_in_a_read_only_folder_and_is_followed_once_it_is_served(tmp_path):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are closed to other users
        path = format_1_database(Path(folder, "e.db"), "WAL")
        command = [sys.executable, "-c", READ_WITHOUT_RIGHTS, shutil.copy(path, tmp_path), path]
        path.parent.chmod(0o555)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reader:

            def read():
                print(file=reader.stdin, flush=True)
                return reader.stdout.readline().strip()

            assert read() == "2 {'gone': 3} ['2']"
            path.parent.chmod(0o755)
            with closing(EventsDatabase(path)) as database:
                database.set_hidden("4", hidden=True)
                assert read() == "2 {'gone': 3} ['2', '4']"


def test_ending_an_experiment_leaves_the_store_of_an_older_server_alone(tmp_path):
    path = format_1_database(tmp_path / "e.db", "WAL")
    assert "No lists have been counted" in run("experiment", "--events", path, "--end", status=2).stderr
    assert query(path, "PRAGMA user_version") == [(1,)]


def test_format_1_moves_whole_to_another_database(tmp_path, address):
    path = format_1_database(tmp_path / "old.db", "WAL")
    before = EventsReader(path).everything()
    move(path, address)
    reader = EventsReader(address)
    assert reader.everything() == before and len(before.events) == 2 and before.hidden == ["2"]
    assert [event.item for event in reader.changes("3", after=0).events] == ["1", "4"]
    assert reader.erasures() == {"gone": 3} and reader.changes(None, after=0).last_erasure == 3
