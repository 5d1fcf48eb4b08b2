"""Typed notes and errors, and how each interface spells their options."""

import ast
import json
import pickle

import pytest

from contextrec.core.errors import SettingError
from contextrec.core.notes import Note, Option, counted, some, unknown
from contextrec.storage.tree import TreeWriter, build


@pytest.mark.parametrize(
    ("option", "command_line", "python"),
    [
        ("{--min-support}", "--min-support", "`min_support`"),
        ("{--dates:dmy}", "--dates dmy", '`dates="dmy"`'),
        ("{--include-seen:True}", "--include-seen", "`include_seen=True`"),
        ("{--positive:-0.5}", "--positive -0.5", "`positive=-0.5`"),
        ("{--column:user={name}}", "--column user=Email", '`columns={"user": "Email"}`'),
        ("{--column:rating=}", "--column rating=", '`columns={"rating": ""}`'),
        ("{--set:ranker=false}", "--set ranker=false", "`ranker=False`"),
    ],
)
def test_each_interface_spells_an_option_in_its_own_way(option, command_line, python):
    note = Note("hint", "Pass " + option, name="Email")
    assert (note.for_command_line(), str(note)) == (f"Pass {command_line}", f"Pass {python}")


@pytest.mark.parametrize("value", [".", "..", "-", "1.2.3", "007", "\u0663"])
def test_what_only_resembles_a_number_is_quoted(value):
    literal = Option("decimal", value).for_python().strip("`").removeprefix("decimal=")
    assert ast.literal_eval(literal) == value


def test_a_users_text_is_never_taken_as_a_template():
    note = Note("odd", "No item {item}.", item="{--only} {item}").within("{table}: {note}", table="{x}")
    assert note == note.for_command_line() == "{x}: No item {--only} {item}."


def test_a_note_within_another_keeps_its_code_fields_and_options():
    note = Note("few", "{count} rules. Lower {--min-support}.", count=3).within("{path}: {note}", path="m.crec")
    assert (note.code, note.fields) == ("few", {"count": 3, "path": "m.crec"})
    assert note.for_command_line() == "m.crec: 3 rules. Lower --min-support."


def stored_and_built(note):
    return build(json.loads(json.dumps(TreeWriter().node(note))), {})


@pytest.mark.parametrize("copy", [stored_and_built, lambda note: pickle.loads(pickle.dumps(note))])
def test_a_note_survives_the_model_file_and_a_pickle(copy):
    note = copy(Note("few", "{count} rules. Try {--dates:dmy}.", count=3))
    assert (note.code, note.fields, note.for_command_line()) == ("few", {"count": 3}, "3 rules. Try --dates dmy.")


def test_an_error_reaches_another_process_whole():
    error = pickle.loads(pickle.dumps(SettingError("{n} is too few. Raise {--at}.", "at", code="few", n=0)))
    assert (type(error), error.code, error.field, error.fields["n"]) == (SettingError, "few", "at", 0)
    assert error.note.for_command_line() == "0 is too few. Raise --at."


def test_an_unknown_name_comes_with_the_nearest():
    assert unknown("key", "WETHER", ["Weather", "mood"]).fields["nearest"] == "Weather"
    assert unknown("key", "zzz", ["mood"]) == "Unknown key 'zzz'. Choose from: mood."
    assert "none to choose from" in unknown("key", "mood", [])


def test_counts_and_long_lists_read_as_prose():
    assert (counted(1, "user"), counted(1200, "user")) == ("1 user", "1,200 users")
    assert (some("abc", most=3), some("abcd", most=2)) == ("a, b, c", "a, b and 2 more")
