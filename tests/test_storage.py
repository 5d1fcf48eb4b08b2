import json
import pickle
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import contextrec as cr
from contextrec.storage.events_db import EventsDatabase


def test_damaged_files_are_refused(files, tmp_path):
    whole, path = (files / "demo.crec").read_bytes(), tmp_path / "bad.crec"
    flipped = whole[:-5000] + bytes([whole[-5000] ^ 1]) + whole[-4999:]
    cases = {
        b"": "not a",
        whole[:40]: "not a",
        whole[:-9]: "cut short",
        flipped: "damaged",
        pickle.dumps(print): "not a",
        b"user,item\n1,2\n": "not a",
    }
    for content, cause in (cases | {whole.replace(b'"contextrec":"1 ', b'"contextrec":"9 '): "Upgrade"}).items():
        path.write_bytes(content)
        for mapped in (False, True):
            with pytest.raises(cr.ContextRecError, match=cause):
                cr.load(path, mapped=mapped)


def test_a_kill_during_saving_leaves_a_whole_file(files, tmp_path):
    script = (
        "import sys, contextrec as cr\nmodel = cr.load(sys.argv[1])\nwhile True: model.save(sys.argv[2]); "
        "print(flush=True)"
    )
    for delay in (0, 0.003, 0.011):
        with subprocess.Popen(
            [sys.executable, "-c", script, files / "demo.crec", tmp_path / "m.crec"], stdout=subprocess.PIPE
        ) as saver:
            saver.stdout.readline()
            time.sleep(delay)
            saver.kill()
        assert len(cr.load(tmp_path / "m.crec").recommend("1")) == 10


def test_a_new_model_is_private_and_a_replaced_one_keeps_its_permissions(fitted, tmp_path):
    fitted.save(path := tmp_path / "m.crec")
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o640)
    fitted.save(path)
    assert path.stat().st_mode & 0o777 == 0o640 and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("odd", ["plain", "two\nlines", None, "\u00e9\U0001f3ac"])
def test_many_ids_and_titles_come_back_as_they_were(odd, tmp_path):
    items = pl.DataFrame({"item": range(300), "title": [odd, *(f"film {item}" for item in range(1, 300))]})
    before = cr.fit(cr.read(items.select("item", user="item"), items=items), "toppop", None)
    before.save(tmp_path / "m")
    after = cr.load(tmp_path / "m").fitted
    assert after.users == before.fitted.users and after.catalogue.titles == items["title"].to_list()


FORMATS = Path(__file__).parent / "formats"


@pytest.mark.parametrize("path", sorted(FORMATS.glob("*/*.crec")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_model_files_of_every_format_still_answer_alike(path):
    rows = cr.load(path).recommend("3", context={"place": "home"}, n=4)
    assert [[row["item"], row.reason] for row in rows] == json.loads(path.with_name("lists.json").read_text())[
        path.stem
    ]


@pytest.mark.parametrize("path", sorted(FORMATS.glob("*/events.sql")), ids=lambda path: path.parent.name)
def test_event_databases_of_every_format_still_open(path, tmp_path):
    with closing(sqlite3.connect(tmp_path / "e.db")) as database:
        database.executescript(path.read_text())
    with closing(EventsDatabase(tmp_path / "e.db")) as events:
        assert events.hidden() == ["2"] and events.changes("gone", 0).erased
    assert cr.read(tmp_path / "e.db", context="place").to_polars().drop("timestamp").rows() == [
        ("3", "1", 5, "home"),
        ("3", "4", 2, None),
    ]
