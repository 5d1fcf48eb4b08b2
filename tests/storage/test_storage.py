import os
import pickle
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest

import contextrec as cr
from contextrec.core.errors import StorageError
from contextrec.io import output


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
    for content, cause in (cases | {whole.replace(b'"contextrec":"2 ', b'"contextrec":"9 '): "Upgrade"}).items():
        path.write_bytes(content)
        for mapped in (False, True):
            with pytest.raises(cr.ContextRecError, match=cause):
                cr.load(path, mapped=mapped)


@contextmanager
def python(script, *arguments, **options):
    """A program that has printed its first line."""
    command = [sys.executable, "-c", script, *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def freeze_during_a_save(saver, folder):
    while True:
        saver.send_signal(signal.SIGSTOP)
        os.waitpid(saver.pid, os.WUNTRACED)
        if any(path.is_file() and path.stat().st_size for path in folder.rglob("*") if path.name != "m.crec"):
            return
        saver.send_signal(signal.SIGCONT)
        time.sleep(0.001)


SAVING = """
import sys, contextrec as cr
model = cr.load(sys.argv[1])
model.save(sys.argv[2])
print(flush=True)
while True:
    model.save(sys.argv[2])
"""


def test_sigterm_during_a_save_leaves_only_a_whole_file(files, tmp_path):
    with python(SAVING, files / "demo.crec", tmp_path / "m.crec") as saver:
        freeze_during_a_save(saver, tmp_path)
        saver.terminate()
        saver.send_signal(signal.SIGCONT)
        assert saver.wait() == -signal.SIGTERM
    assert names(tmp_path) == ["m.crec"]
    assert len(cr.load(tmp_path / "m.crec").recommend("1")) == 10


def test_the_next_save_spares_a_live_draft_and_removes_a_killed_one(files, fitted, tmp_path):
    with python(SAVING, files / "demo.crec", tmp_path / "m.crec") as saver:
        freeze_during_a_save(saver, tmp_path)
        before = set(tmp_path.rglob("*"))
        fitted.save(tmp_path / "other.crec")
        assert before < set(tmp_path.rglob("*"))
    assert len(cr.load(tmp_path / "m.crec").recommend("1")) == 10
    fitted.save(tmp_path / "other.crec")
    assert names(tmp_path) == ["m.crec", "other.crec"]


def test_savers_in_one_folder_do_not_harm_each_other(files, fitted, tmp_path):
    with python(SAVING, files / "demo.crec", tmp_path / "m.crec") as saver:
        for _ in range(100):
            fitted.save(tmp_path / "m.crec")
        assert saver.poll() is None


def test_a_save_leaves_the_programs_signal_handling_as_it_was(fitted, tmp_path):
    before = signal.getsignal(signal.SIGTERM)
    try:
        signal.signal(signal.SIGTERM, own := lambda *_: None)
        fitted.save(tmp_path / "m.crec")
        assert signal.getsignal(signal.SIGTERM) is own
    finally:
        signal.signal(signal.SIGTERM, before)


def test_a_forked_child_leaves_its_parents_scratch_folder_alone(tmp_path):
    script = """
import os, pathlib, signal, sys
from contextrec.io.workspace import Workspace
with Workspace(pathlib.Path(sys.argv[1])) as workspace:
    for end in (sys.exit, lambda: signal.raise_signal(signal.SIGTERM)):
        if not os.fork():
            end()
        os.wait()
        assert workspace.path.is_dir()
assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert names(tmp_path) == []


def test_a_kill_during_parquet_output_leaves_nothing_in_the_temporary_folder(tmp_path):
    script = """
import sys, polars as pl
from contextrec.io.output import write
def pieces():
    yield pl.DataFrame({"user": ["ann"]})
    print(flush=True)
    input()
write(pieces(), sys.stdout.buffer, "parquet")
"""
    with python(script, env=os.environ | {"TMPDIR": str(tmp_path)}):
        pass
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_parquet_output_takes_empty_pieces(tmp_path):
    rows, path = pl.DataFrame({"user": ["ann", "bo"]}), tmp_path / "lists.parquet"
    output.save([pl.DataFrame({"user": []}), rows, rows.clear(), rows], path)
    assert pl.read_parquet(path).equals(pl.concat([rows, rows]))
    output.save([rows.clear()], path)
    assert pl.read_parquet(path).schema == rows.schema
    output.save([], path)
    assert pl.read_parquet(path).is_empty()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("form", ["csv", "json", "parquet"])
def test_a_full_disk_is_a_clear_error(form, fitted):
    with pytest.raises(StorageError, match="/dev/full: the disk is full"):
        output.save(fitted.batches(), "/dev/full", form)


def test_a_write_that_fails_midway_keeps_the_old_file(files, tmp_path):
    script = """
import resource, sys, pytest, contextrec as cr
from contextrec.core.errors import StorageError
from contextrec.io.output import save
model = cr.load(sys.argv[1])
lists = list(model.batches())
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
with pytest.raises(StorageError, match="Cannot write old: File too large"):
    model.save("old")
with pytest.raises(StorageError, match="temporary folder.* File too large"):
    save(lists, "old", "parquet")
"""
    (tmp_path / "old").write_text("as it was")
    subprocess.run([sys.executable, "-B", "-c", script, files / "demo.crec"], check=True, cwd=tmp_path)
    assert names(tmp_path) == ["old"] and (tmp_path / "old").read_text() == "as it was"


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
