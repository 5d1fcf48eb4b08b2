"""The store's own promises, on both databases."""

import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from postgres_server import PASSWORD

import contextrec as cr
from contextrec.live.reader import EventsReader
from contextrec.live.records import LiveEvent
from contextrec.live.writer import EventsDatabase


def event(user, item="a", **fields):
    return LiveEvent(user, item, rating=None, event=None, timestamp=1_700_000_000_000, scale="counts")._replace(
        **fields
    )


@pytest.fixture
def database(address):
    with closing(EventsDatabase(address)) as database:
        yield database


def test_events_come_back_as_they_were_sent(database):
    texts = [
        "nul \x00 here",
        "\x01\x01",
        "\x01\x02\x00",
        "%(user)s :after ? 100%",
        "'; DROP TABLE events; --",
        "\\ 茶 🫖",
    ]
    sent = [event(text, text, id=text, order=text, event=text, rating=0.1) for text in texts]
    assert database.add(sent) == len(sent)
    assert [database.reader.changes(text, after=0).events for text in texts] == [[one] for one in sent]
    assert list(database.reader.everything().events.values()) == sent


def test_a_retry_is_stored_once_and_never_undoes_an_erasure(database):
    told = []
    first, second = event("u", id="1"), event("u", id="2")
    database.add([first, first, event("v", id="1")], then=lambda _, new: told.append(new))
    database.add([first, second, event("u"), event("u")], then=lambda _, new: told.append(new))
    assert told == [[0, 2], [1, 2, 3]]
    assert database.erase("u").events == 4
    assert database.add([first, second]) == 0 and database.add([]) == 0


def test_a_failure_within_a_write_stores_nothing(database):
    with pytest.raises(ZeroDivisionError):
        database.add([event("u")], then=lambda *_: 1 / 0)
    assert database.add([event("v")]) == 1
    assert database.reader.everything().events == {1: event("v")}


def test_item_updates_form_a_log_that_one_writer_extends_at_a_time(database):
    reader = database.reader
    assert reader.last_item_update() == 0
    assert [database.add_item_update(body, after=after) for body, after in [("a", 0), ("b", 0), ("c", 1)]] == [
        1,
        None,
        2,
    ]
    assert [update.body for update in reader.item_updates()] == ["a", "c"]
    assert [update.body for update in reader.item_updates(after=1)] == ["c"]
    assert database.add_item_update("all", after=2, replaces_all=True) == reader.last_item_update() == 3
    assert [update.body for update in reader.item_updates()] == ["all"]


def test_numbers_become_visible_in_order_under_concurrent_writers(address):
    """A fit that has seen a number takes all below it as read, so none of those may appear later."""
    done = threading.Event()

    def write(database):
        for _ in range(25):
            database.add([event("u")] * 3)

    def look(reader):
        while not done.is_set():
            snapshot = reader.everything()
            assert list(snapshot.events) == list(range(1, max(snapshot.branch_ends.values()) + 1))

    with ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        writers = list(pool.map(lambda _: stack.enter_context(closing(EventsDatabase(address))), range(3)))
        looking = pool.submit(look, writers[0].reader)
        try:
            list(pool.map(write, writers))
        finally:
            done.set()
        looking.result()
        assert len(writers[0].reader.everything().events) == 3 * 25 * 3


def test_a_pickled_reader_has_the_content_and_no_password(database, address):
    database.add([event("u")])
    for reader in (database.reader, EventsReader(address)):
        pickled = pickle.dumps(reader)
        assert PASSWORD.encode() not in pickled
        assert pickle.loads(pickled).changes("u", after=0).events == [event("u")]


def test_a_store_of_a_later_release_is_refused(database, address):
    with database.transaction() as connection:
        is_sqlite = connection.dialect.name == "sqlite"
        connection.exec_driver_sql(
            "PRAGMA user_version = 9" if is_sqlite else "UPDATE contextrec.counters SET format = 9"
        )
    for open_it in (EventsReader, EventsDatabase):
        with pytest.raises(cr.ContextRecError, match="Upgrade contextrec"):
            open_it(address)


def test_a_command_with_no_store_does_without_sqlalchemy(files):
    code = (
        "import sys, contextrec as cr; cr.load(sys.argv[1]).recommend('1'); cr.read(sys.argv[2]); print(*sys.modules)"
    )
    arguments = [files / "demo.crec", files / "ratings.csv"]
    modules = subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).split()
    assert "contextrec.live.address" in modules and "sqlalchemy" not in modules
