"""Notes in and beside rows."""

import contextrec as cr


def test_only_notes_are_respelt_for_the_command_line():
    note = cr.Note("few_rules", "Lower {--min-support}.")
    rows = cr.Rows({"value": ["`min_support`", note, None], "rank": [1, 2, 3]}, [note])
    respelt = rows.for_command_line()
    assert respelt.columns == {"value": ["`min_support`", "Lower --min-support.", None], "rank": [1, 2, 3]}
    assert respelt.notes == [note]
    assert rows[1].value == "Lower `min_support`."


def test_first_says_when_it_leaves_rows_out():
    rows = cr.Rows({"rank": [1, 2, 3]})
    assert rows.first(2, "rule").notes == ["These are the first 2 of 3 rules."]
    assert not rows.first(3, "rule").notes
