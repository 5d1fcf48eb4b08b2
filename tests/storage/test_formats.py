"""What was stored once can be opened for ever."""

import importlib
import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import own_scorer  # noqa: F401 (a stored model needs its classes)
import pytest

import contextrec as cr
from contextrec.core.stored import BY_CLASS, BY_TAG
from contextrec.live.writer import EventsDatabase
from contextrec.storage.migrations import FORMAT

FORMATS = Path(__file__).parent.parent / "formats"
every_model_file = pytest.mark.parametrize(
    "path", sorted(FORMATS.glob("*/*.crec")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)


@pytest.fixture(scope="module")
def components():
    """A line for each component that a new process can load."""
    return subprocess.check_output([sys.executable, FORMATS / "components.py"], text=True).splitlines()


def test_tags_versions_and_keys_are_as_pinned(components):
    assert components == (FORMATS / "components.txt").read_text().splitlines(), (
        "If a released component has changed, raise its version and add a migration. "
        "Then run: python tests/formats/components.py > tests/formats/components.txt"
    )


def test_loading_registers_every_component_in_the_source(components):
    sources = [path.read_text(encoding="utf-8") for path in Path(cr.__file__).parent.rglob("*.py")]
    tags = re.findall(r'^@stored\(\s*"([^"]+)"', "\n".join(sources), re.M)
    assert sorted(tags) == [line.split()[0] for line in components]


@every_model_file
def test_model_files_of_every_format_still_answer_alike(path):
    rows = cr.load(path).recommend("3", context={"place": "home"}, n=4)
    expected = json.loads(path.with_name("lists.json").read_text())[path.stem]
    assert [[row["item"], row.reason] for row in rows] == expected


@every_model_file
def test_an_old_model_loses_nothing_when_it_is_saved_again(path, tmp_path):
    old = cr.load(path)
    old.save(tmp_path / "m.crec")
    new = cr.load(tmp_path / "m.crec")
    assert f'"contextrec":"{FORMAT} '.encode() in (tmp_path / "m.crec").read_bytes()
    assert (new.model, new.notes) == (old.model, old.notes)
    assert new.rules().to_polars().equals(old.rules().to_polars())
    options = {"context": {"place": "home"}, "explain": True}
    assert new.recommend_all(**options).equals(old.recommend_all(**options))


@pytest.mark.parametrize("path", sorted(FORMATS.glob("*/events.sql")), ids=lambda path: path.parent.name)
def test_event_databases_of_every_format_still_open(path, tmp_path):
    with closing(sqlite3.connect(tmp_path / "e.db")) as database:
        database.executescript(path.read_text())
    with closing(EventsDatabase(tmp_path / "e.db")) as events:
        assert events.reader.hidden([]) == ["2"] and events.reader.changes("gone", 0).erasure == 3
    rows = cr.read(tmp_path / "e.db", context="place").to_polars().drop("timestamp").rows()
    assert rows == [("3", "1", 5, "home"), ("3", "4", 2, None)]


NAMESAKE = """
from dataclasses import dataclass
import numpy as np
import contextrec as cr

@dataclass(frozen=True)
class Likes(cr.Scorer):
    items: int

    def score(self, batch):
        return np.tile({sign} * np.arange(self.items, dtype=np.float32), (batch.size, 1))

@dataclass(frozen=True)
class Ordered(cr.Model):
    def fit(self, data, seed):
        return Likes(len(data.items))
"""


@pytest.fixture
def namesakes(tmp_path, monkeypatch):
    """Two modules whose classes have the same names, and whose scorers order the items in opposite ways."""
    signs = {"ascending": 1, "descending": -1}
    for name, sign in signs.items():
        (tmp_path / f"{name}.py").write_text(NAMESAKE.format(sign=sign))
    monkeypatch.syspath_prepend(tmp_path)
    yield [importlib.import_module(name) for name in signs]
    for name in signs:
        forget(sys.modules.pop(name))


def forget(module):
    """Leave the registry as if the module had never been imported."""
    for cls in [cls for cls in BY_CLASS if cls.__module__ == module.__name__]:
        del BY_TAG[BY_CLASS.pop(cls).tag]


def test_two_scorers_of_one_name_never_load_as_each_other(namesakes, demo, tmp_path):
    for module in namesakes:
        cr.fit(demo, module.Ordered(), None).save(tmp_path / f"{module.__name__}.crec")
    for module, first_item in zip(namesakes, ["160", "1"], strict=True):
        loaded = cr.load(tmp_path / f"{module.__name__}.crec")
        assert type(loaded.fitted.pipeline.scorer) is module.Likes
        assert loaded.recommend(history=["80"], n=1)[0]["item"] == first_item

    forget(namesakes[0])
    with pytest.raises(cr.ContextRecError, match=r"needs the class ascending\."):
        cr.load(tmp_path / "ascending.crec")


def test_a_format_1_scorer_with_a_namesake_is_refused(namesakes):
    with pytest.raises(cr.ContextRecError) as raised:
        cr.load(FORMATS / "1/own-scorer.crec")
    assert raised.value.code == "ambiguous_class"
