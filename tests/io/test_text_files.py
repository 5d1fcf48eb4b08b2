"""Delimited text, workbooks and archives."""

import csv
import gzip
import io
import zipfile

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import contextrec as cr
from contextrec.io.loading import load

CLEAN = [("7", "0195153448", 4.5, "home"), ("NA", "café", 2.0, "work"), ("7", "b", 1.0, None), ("8", "b", 5.0, "home")]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "events.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        return cr.read(tmp_path / "events.txt", **options)

    return read


@pytest.fixture
def table_of(tmp_path):
    def table_of(text):
        (tmp_path / "table.txt").write_text(text, encoding="utf-8")
        return load(tmp_path / "table.txt", "events")

    return table_of


names = st.text("abcxyzé ,;|\"'-_", min_size=1, max_size=6).map(lambda text: f"k{text}k")


@given(
    more=st.lists(
        st.tuples(
            names | st.integers(0, 99).map(str),
            names,
            st.sampled_from([1.5, 2.0, 4.5]),
            st.sampled_from(["home", "at work", None]),
        ),
        max_size=25,
    ),
    separator=st.sampled_from([",", "\t", ";", "|", " ", "::"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "latin-1"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    quirks=st.sets(st.sampled_from(["title", "comma", "gaps", "upper", "gzip", "pad", "reversed"])),
)
def test_any_dialect_reads_back(read, *, more, separator, encoding, newline, quoting, quirks):
    text, rows = io.StringIO(), [["userId", "Movie-ID", "rating", "place"]]
    rows += [
        [user, item, str(rating).replace(".", "," if "comma" in quirks else "."), place or "NULL"]
        for user, item, rating, place in CLEAN + more
    ]
    if "upper" in quirks:
        rows[0] = [name.upper() for name in rows[0]]
    rows = [
        [f" {cell} " if "pad" in quirks else cell for cell in row][:: -1 if "reversed" in quirks else 1] for row in rows
    ]
    if "gaps" in quirks:
        rows[3:3] = [[], [""] * 4]
    if "title" in quirks:
        rows[:0] = [["Ratings export"], []]
    csv.writer(
        text, delimiter="\x01" if separator == "::" else separator, lineterminator=newline, quoting=quoting
    ).writerows(rows)
    content = text.getvalue().replace("\x01", "::").encode(encoding)
    assert (
        read(gzip.compress(content) if "gzip" in quirks else content, context="place").to_polars().rows()
        == CLEAN + more
    )


def test_other_containers_and_frames(tmp_path):
    table = pl.DataFrame(CLEAN, schema=["user", "item", "rating", "place"], orient="row")
    table.write_excel(tmp_path / "a.xlsx", position="B3")
    table.write_parquet(tmp_path / "b.parquet")
    table.write_ndjson(tmp_path / "c.jsonl")
    (tmp_path / "parts").mkdir()
    for number, part in enumerate(table.iter_slices(2)):
        part.write_parquet(tmp_path / "parts" / f"{number}.parquet")
    paths = [tmp_path / name for name in ("a.xlsx", "b.parquet", "c.jsonl", "parts", "parts/*.parquet")]
    for source in (*paths, table.lazy(), table.to_pandas(), table.to_arrow(), [table[:1], table[1:]]):
        assert cr.read(source, context="place").to_polars().rows() == CLEAN


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("user,item,rating\nu,a,5\n\nu,b,five\n", r"events.txt, line 4, column 'rating': 'five'"),
        ('user,item,note,rating\nu,a,"a\nb",5\nu,b,c,inf\n', "line 4"),
        ('user,item,rating\nu,"Heroes,5\nv,b,1\nw,12",3\n', "line 2.*stray quote"),
        ("user,item,rating\nu,a,5\nu,b\nv,a,3\n", "line 3: the row 'u,b' ends after column 2"),
        ("user,item,rating\nu,a,5\nu,b,4,5\nv,a,3\n", "line 3: .* has 4 cells"),
        ('user,item,rating\nu,"a,5\nu,b,4\n', "line 2: a quote"),
        ("", "is empty"),
        ("user,item,rating\n", "no rows below its header"),
        ("user;item;cnt\nu;a;1,234\nu;b;7\n", "decimal="),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "not text"),
        (gzip.compress(b"user,item\n" * 99)[:-9], "Cannot read"),
    ],
)
def test_bad_tables_name_the_place(read, content, cause):
    with pytest.raises(cr.ContextRecError, match=cause):
        read(content)


def test_a_repeated_header_is_no_event(read):
    assert read("user,item\nu,a\nuser,item\nv,b\n").users.ids == ["u", "v"]


@pytest.mark.parametrize(
    "text",
    [
        "1 2 3\t9\n4 5 1\t8\n7 2 5\t6\n",
        "1\t2\t3\t9\n4 5  1 8\n7\t2\t5\t6\n",
        "a\tb\tc\td\n1 2 3 9\n4\t5 1\t8\n7 2 5 6\n",
    ],
)
def test_spaces_and_tabs_mixed(table_of, text):
    assert table_of(text).frame.rows() == [("1", "2", "3", "9"), ("4", "5", "1", "8"), ("7", "2", "5", "6")]


@pytest.mark.parametrize("row", [("ann lee", "green tea", "4"), ("1", "2", "2020-01-31 18:30")])
def test_spaces_within_tab_separated_cells_stay(table_of, row):
    assert table_of(("\t".join(row) + "\n") * 5).frame.rows() == [row] * 5


@pytest.mark.parametrize("first", [3, 300])
def test_two_stray_quotes_join_no_rows(table_of, first):
    rows = [(f"u{number}", f"i{number}", "plain") for number in range(1000)]
    rows[first] = ("ann", "tea", '"Heroes')
    rows[first + 500] = ("bo", "jam", 'vinyl 12"')
    assert table_of("user\titem\tnote\n" + "".join("\t".join(row) + "\n" for row in rows)).frame.rows() == rows


def test_a_quoted_cell_may_still_hold_a_line_break(table_of):
    assert table_of('user\titem\tnote\nu\ta\t"one\ntwo"\nv\tb\tc\n').frame["note"].to_list() == ["one\ntwo", "c"]


@pytest.mark.parametrize(
    ("footer", "lines"),
    [
        ("Total,,9\n", "1 line"),
        ("\nSource: our shop, 2026\n", "1 line"),
        ("Total,,9\n\n* without returns\n\n", "2 lines"),
        ("Exported by Ann on Monday", "1 line"),
        ("\n(2 rows affected)\n", "1 line"),
    ],
)
def test_totals_and_footnotes_are_skipped_and_counted(table_of, footer, lines):
    table = table_of("user,item,rating\nu,a,5\nv,b,4\n" + footer)
    assert table.frame.rows() == [("u", "a", "5"), ("v", "b", "4")]
    assert [note.fields["lines"] for note in table.notes if note.code == "skipped_footer"] == [lines]


def test_a_last_row_of_data_is_no_footer(table_of):
    assert table_of("user,item,rating\nu,a,5\ntotal,b,4\n").frame.height == 2
    assert table_of("title,year\nHeat,1995\nToy Story,1995\nThe Thing,\n").frame.height == 3
    assert table_of('user,item,note\nu,a,b\nv,b,"one\n\nand two"\n').frame.height == 2
    with pytest.raises(cr.ContextRecError, match=r"line 4.*ends after column 1"):
        table_of("user,item,rating\nu,a,5\nv,b,4\nw")


@pytest.mark.parametrize(
    "text",
    [
        "tea,jam,oil\njam,tea\noil,rice,jam,tea\nrice,oil\n",
        "tea,jam,oil,\njam,tea,,\noil,rice,jam,tea\nrice,oil,,\n",
        "tea\njam\noil\ntea,jam\nrice\njam,oil,rice\n",
        "1 2 3\n2 5\n3 4 7 9\n1 4 5 6 8\n",
    ],
)
def test_baskets_are_refused_by_name(table_of, text):
    with pytest.raises(cr.ContextRecError, match="one basket a row"):
        table_of(text)


def test_the_first_visible_sheet_is_read_without_its_footnote(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        hidden, shown = book.add_worksheet("lookup"), book.add_worksheet("ratings")
        hidden.write_column(0, 0, ["code", "x"])
        for number, row in enumerate([["user", "item"], ["u", "a"], ["v", "b"], [], [None, "* 2 votes"]]):
            shown.write_row(number, 0, row)
        shown.activate()
        hidden.hide()
    table = load(tmp_path / "a.xlsx", "events")
    assert table.frame.rows() == [("u", "a"), ("v", "b")]
    assert [note.code for note in table.notes] == ["sheet_chosen", "skipped_footer", "skipped_rows"]
    assert load(f"{tmp_path}/a.xlsx#LOOKUP", "items").frame.width == 1


def test_a_zip_of_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/events.csv", "user,item\nu,a\n")
        archive.writestr("__MACOSX/export/._events.csv", "\0")
        archive.writestr("README.txt", "Our events")
    assert load(tmp_path / "a.zip", "events").frame.rows() == [("u", "a")]
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("items.csv", "item\na\n")
    with pytest.raises(cr.ContextRecError, match=r"export/events\.csv, items\.csv"):
        load(tmp_path / "a.zip", "events")


def test_too_many_columns_are_refused(table_of):
    names = ",".join(f"column{number}" for number in range(40_000))
    with pytest.raises(cr.ContextRecError, match="over 10,000 columns"):
        table_of(f"{names}\n{names}\n")


@pytest.mark.parametrize("items", ["1,A|B|C\n2,A|B|D\n", "1,A;B;C\n2,A;B;D\n", "1;A|B|C\n2;A|B|D\n"])
def test_lists_of_one_length_do_not_decide_the_separator_of_a_table_with_no_header(tmp_path, items):
    (tmp_path / "items.txt").write_text(items)
    data = cr.read({"user": ["a", "a"], "item": [1, 2]}, items=tmp_path / "items.txt")
    assert set(data.items.ids) == {"1", "2"}


def test_a_comma_in_every_name_is_no_separator(read):
    assert set(read("Lee, Ann;tea;5\nRoy, Bo;jam;3\n").users.ids) == {"Lee, Ann", "Roy, Bo"}


def test_ids_that_were_exported_with_a_decimal_comma_are_whole(read):
    data = read("user;item\n17850,0;3,0\n12,0;3,1\n")
    assert set(data.users.ids) == {"17850", "12"}
    assert set(data.items.ids) == {"3,0", "3,1"}


def test_a_quoted_cell_that_ends_in_a_separator_and_a_space_needs_no_slow_parser(read, monkeypatch):
    monkeypatch.delattr("contextrec.io.delimited._parse_row_by_row")
    data = read('user,item,title\nu,a,"Mug, tall, "\nv,b,Jug\n')
    assert list(data.catalogue.titles) == ["Mug, tall,", "Jug"]
