"""Moving a live store from one database to the other."""

from contextlib import closing

import pytest
import sqlalchemy as sql
from postgres_server import PASSWORD
from support import events, run

import contextrec as cr
from contextrec.live import tables
from contextrec.live.moving import move
from contextrec.live.reader import EventsReader
from contextrec.live.records import LiveEvent
from contextrec.live.writer import EventsDatabase


def event(user, item, **fields):
    return LiveEvent(user, item, None, None, 1_700_000_000_000, "counts", **fields)


def fill(database):
    """Give every table a row."""
    database.add([event("u", "a\x00", id="1", session="s"), event("gone", "b", id="1"), event("u", "c")])
    database.erase("gone")
    database.set_hidden("a", hidden=True)
    database.set_hidden("b", hidden=False)
    database.add_item_update("{}", after=0)
    with database.transaction() as connection:
        for table in tables.METADATA.sorted_tables:
            if not connection.execute(table.select()).first():
                row = {column.name: "x" if isinstance(column.type, sql.Text) else 1 for column in table.columns}
                connection.execute(table.insert(), row)


def content(address):
    with closing(EventsReader(address)) as reader, reader.snapshot() as connection:
        return {name: set(connection.execute(table.select())) for name, table in tables.METADATA.tables.items()}


def test_there_and_back_keeps_every_row_and_a_models_place(postgres_server, tmp_path):
    first, url, last = tmp_path / "m.events.db", postgres_server.emptied_database(), tmp_path / "back.db"
    with closing(EventsDatabase(first)) as database:
        database.add([event("u", "b")])
        cr.fit(cr.read([events("v a, v b, v c", "user item"), first]), "toppop", None).save(tmp_path / "m.crec")
        fill(database)
    before = content(first)
    assert all(before.values())

    said = run("move-events", first, url).stderr
    assert "3 events" in said and PASSWORD not in said and PASSWORD.encode() not in first.read_bytes()
    assert content(url) == before
    reader = EventsReader(url)
    taken = reader.taken_by(cr.load(tmp_path / "m.crec", events=None).fitted.live.positions)
    assert [one.item for one in reader.changes("u", after=taken).events] == ["a\x00", "c"]
    assert move(url, last) == 3 and content(last) == before
    for stale in ("auto", url):
        with pytest.raises(cr.ContextRecError) as caught:
            cr.load(tmp_path / "m.crec", events=stale)
        assert caught.value.code == "store_moved"


def test_a_server_that_still_runs_acknowledges_nothing_after_the_move(address, tmp_path):
    with closing(EventsDatabase(address)) as database:
        move(address, tmp_path / "copy.db", keep=True)
        assert database.add([event("u", "a")]) == 1
        move(address, tmp_path / "new.db")
        with pytest.raises(cr.ContextRecError):
            database.add([event("u", "b")])
    assert [len(content(tmp_path / name)["events"]) for name in ("copy.db", "new.db")] == [0, 1]


def test_a_target_that_is_not_empty_is_refused_and_nothing_changes(address, tmp_path):
    source = tmp_path / "source.db"
    with closing(EventsDatabase(source)) as database, closing(EventsDatabase(address)) as target:
        database.add([event("u", "a")])
        target.set_hidden("a", hidden=True)
    before = content(source), content(address)
    for refused, code in [(address, "store_not_empty"), (source, "same_store")]:
        with pytest.raises(cr.ContextRecError) as caught:
            move(source, refused)
        assert caught.value.code == code
    assert (content(source), content(address)) == before


def test_a_missing_source_is_not_created(tmp_path):
    with pytest.raises(cr.ContextRecError, match="Cannot read"):
        move(tmp_path / "missing.db", tmp_path / "new.db")
    assert not list(tmp_path.iterdir())
