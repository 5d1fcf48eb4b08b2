import csv
import gzip
import hashlib
import io
import threading
import zipfile
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import events, ids

import contextrec as cr
from contextrec.io.synthetic import demo_tables

CLEAN = [("7", "0195153448", 4.5, "home"), ("NA", "café", 2.0, "work"), ("7", "b", 1.0, None), ("8", "b", 5.0, "home")]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "events.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        return cr.read(tmp_path / "events.txt", **options)

    return read


names = st.text("abcxyzé ,;|\"'-_", min_size=1, max_size=6).map(lambda text: f"k{text}k")


@given(
    st.lists(
        st.tuples(
            names | st.integers(0, 99).map(str),
            names,
            st.sampled_from([1.5, 2.0, 4.5]),
            st.sampled_from(["home", "at work", None]),
        ),
        max_size=25,
    ),
    st.sampled_from([",", "\t", ";", "|", " ", "::"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "latin-1"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sets(st.sampled_from(["title", "comma", "gaps", "upper", "gzip", "pad", "reversed"])),
)
def test_any_dialect_reads_back(read, more, separator, encoding, newline, quoting, quirks):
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
    rows[3:3] = [[], [""] * 4] * ("gaps" in quirks)
    rows[:0] = [["Ratings export"], []] * ("title" in quirks)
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


def test_ids_follow_one_rule_across_tables():
    users = pd.DataFrame({"user": [7.0, 8.0, 9.0], "gender": ["F", "f", "M"]})
    data = cr.read(pd.DataFrame({"user": ["7", 8, " 07"], "item": [1, 1, 2]}), users=users, context="gender")
    assert data.to_polars().select("user", "gender").rows() == [("7", "F"), ("8", "F"), ("07", None)]
    assert any("no row for 1 user" in note for note in data.notes)


def test_no_header_says_so(read):
    data = read("1\t10\t5\t978300760\n2\t10\t3\t978300761\n")
    assert "no header" in data.notes[0] and data.time.tolist() == [978300760000, 978300761000]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("user,item,rating\nu,a,5\n\nu,b,five\n", r"events.txt, line 4, column 'rating': 'five'"),
        ('user,item,note,rating\nu,a,"a\nb",5\nu,b,c,inf\n', "line 4"),
        ('user\titem\trating\nu\t"Heroes\t5\nv\tb\t1\nw\t12"\t3\n', "line 2.*stray quote"),
        ("user,item,rating\nu,a,5\nu,b\nv,a,3\n", "line 3: the row 'u,b' ends after column 2"),
        ("user,item,rating\nu,a,5\nu,b,4,5\nv,a,3\n", "line 3: .* has 4 cells"),
        ('user,item,rating\nu,"a,5\nu,b,4\n', "line 2: a quote"),
        ("user,item,rating\n,a,5\n", "line 2, column 'user'"),
        ("", "is empty"),
        ("user,item,rating\n", "no rows below its header"),
        ("userId,customer,item\n1,2,3\n", "--column user="),
        ("who,what,rating\n1,2,3\n", "no user column.*--column user="),
        ("user;item;cnt\nu;a;1,234\nu;b;7\n", "--decimal"),
        ("user,item,rating\nu,a,5\nu,b,4\nv,a,55\nv,b,3\n", "line 4.*'55'"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "not text"),
        (gzip.compress(b"user,item\n" * 99)[:-9], "Cannot read"),
    ],
)
def test_bad_tables_name_the_place(read, content, cause):
    with pytest.raises(cr.ContextRecError, match=cause):
        read(content)


def test_repeats_are_averaged_or_added(read):
    data = read("user,item,rating,place\nu,a,5,home\nu,a,1,cinema\nu,a,3,home\n", context="place")
    assert data.histories.values.tolist() == [3] and len(data) == 3
    assert read("user,item,cnt\nu,a,5\nu,a,1\n").histories.values.tolist() == [6]


@pytest.mark.parametrize(
    ("values", "kind", "positive"),
    [
        ([0, 1, 1, 0], "ratings", [1]),
        ([0.5, 3.5, 4, 5], "ratings", [4, 5]),
        ([-10, 0, 3, 9], "ratings", [9]),
        ([0, 1, 2, 3, 4, 5], "ratings", [4, 5]),
        ([0] * 9 + [1, 5, 7, 8, 10], "ratings", [8, 10]),
        ([1, 1, 1], "counts", [1]),
        ([1, 1, 2, 30, 28752], "counts", [1, 2, 30, 28752]),
    ],
)
def test_positive_follows_the_scale(values, kind, positive):
    data = cr.read(pl.DataFrame({"user": range(len(values)), "item": 1, "rating": values}, strict=False))
    assert data.feedback.kind == kind and np.unique(data.value[data.positive]).tolist() == positive
    assert (data.histories.strengths.values > 0).all() and np.isnan(data.value).any() == (values.count(0) == 9)


def test_event_types_have_weights_that_can_be_set():
    table = events("u a view, u a Purchase, u b add_to_cart, u c dislike", "visitorid itemid event")
    assert cr.read(table).histories.values.tolist() == [6, 3, -10]
    data = cr.read(table, weights={"view": 0.5})
    assert data.histories.values[0] == 5.5 and data.histories.strengths.values[2] == 0


@pytest.mark.parametrize(
    "cell",
    [
        "1580495400",
        "1580495400000",
        "1580495400.0",
        "202001311830",
        "20200131183000",
        "43861.7708333",
        "2020-01-31T18:30:00Z",
        "2020-01-31 19:30:00+01:00",
        "31/01/2020 18:30",
        "1/31/20 6:30 PM",
        "31 Jan 2020 18:30",
        "31.01.2020 18:30:00",
    ],
)
def test_times(read, cell):
    assert read(f"user,item,timestamp\nu,a,{cell}\n").time.tolist() == [1580495400000]


def test_an_ambiguous_date_matters_only_where_time_is_used(read):
    content = "user,item,date\nu,a,05-10-2020\nv,b,06-10-2020\n"
    assert ids(cr.fit(read(content), "toppop").recommend("u")) == ["b"]
    with pytest.raises(cr.ContextRecError, match=r"line 2.*--dates dmy"):
        cr.fit(read(content))
    assert read(content, dates="dmy").time[0] == datetime(2020, 10, 5, tzinfo=UTC).timestamp() * 1000


def test_context_from_time_and_bins_survive_the_model_file(tmp_path):
    table = pl.DataFrame(
        {"user": range(10), "item": [1, 2] * 5, "timestamp": 1580495400, "heat": np.arange(10) + 20.5, "zip": range(10)}
    )
    cr.fit(
        cr.read(table, context="weekday,daypart,heat,zip", timezone="Asia/Tokyo", bins={"heat": 2}), "toppop", None
    ).save(tmp_path / "m")
    context = cr.load(tmp_path / "m").fitted.context
    found = context.named(context.situation({"timestamp": "2020-01-31T18:30Z", "heat": 99, "zip": 3}, -1, []))
    assert found == {"weekday": "Saturday", "daypart": "night", "heat": "24.5+", "zip": "3"}


def test_context_that_the_item_decides_is_left_out_and_offered_as_a_feature():
    table = pl.DataFrame(
        {"user": range(90), "item": np.arange(90) % 9, "city": np.arange(90) % 3, "trip": np.arange(90) % 2}
    )
    data = cr.read(table, context="city,trip")
    assert [key.name for key in data.context.keys] == ["trip"] and "--features city" in data.notes[-1]
    assert cr.inspect(table)[-1].value == "--context trip --features city"


@pytest.mark.parametrize(
    "columns",
    [
        {"genres": ["A|B", "b", "(no genres listed)"]},
        {"genre": [["A", "B"], ["B"], []]},
        {"genre": ["['A', 'B']", '["B"]', "[]"]},
        {"genre": ["A, B", "B", None]},
        {"A": [1, 0, 0], "B": [1, 1, 0]},
        {"genre_A": [True, False, False], "genre_B": [True, True, False]},
    ],
)
def test_features_in_any_form(columns):
    data = cr.read(
        events("u a 5, u b 4, u c 3, u d 1"), items=pl.DataFrame({"item": list("abc"), **columns}), features="genre"
    )
    assert data.catalogue.labels == [("genre", "A"), ("genre", "B")]
    assert data.catalogue.features.dense().tolist() == [[1, 1], [0, 1], [0, 0], [0, 0]]


@pytest.mark.parametrize(
    ("path", "counts"),
    {
        "ml-1m": "1,000,209 events, 6,040 users, 3,706 items",
        "ml-100k": "100,000 events, 943 users, 1,682 items",
        "ml-latest-small": "100,836 events, 610 users, 9,724 items",
        "frappe/frappe.csv": "96,203 events, 957 users, 4,082 items",
        "depaulmovie/ratings.txt": "5,043 events, 97 users, 79 items",
        "tripadvisor-v2/Data_TripAdvisor_v2.csv": "14,175 events, 2,371 users, 2,269 items",
        "incarmusic/Data_InCarMusic.xlsx": "4,012 events, 42 users, 139 items",
        "douban/book.tsv": "96,041 events",
        "douban/music.tsv": "69,709 events",
        "book-crossing/ratings.csv": "99,998 events, 9,424 users, 63,773 items",
    }.items(),
)
def test_real_data_loads_as_it_lies(real, path, counts):
    assert repr(cr.read(real / path)).startswith(counts)


def test_the_plots_load_as_item_text(real):
    data = cr.read(
        real / "ml-100k/u.data", items=real / "ml-1m-plots/movies_extrainfos.dat", columns={"title": "2", "text": "10"}
    )
    assert any("has no row for" in note for note in data.notes) and sum(map(bool, data.texts)) > 3700


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_downloads_are_checked(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "ml-latest-small.zip", "w") as archive:
        archive.writestr("ml-latest-small/ratings.csv", "userId,movieId,rating\n1,1,4\n2,1,2\n")
        archive.writestr("ml-latest-small/movies.csv", "movieId,title,genres\n1,A film,Drama\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.delenv("CONTEXTREC_DATA", raising=False)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setattr(cr.datasets, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        with pytest.raises(cr.ContextRecError, match="checksum"):
            cr.datasets.movielens("latest-small")
        monkeypatch.setitem(
            cr.datasets.CHECKSUMS,
            "ml-latest-small",
            hashlib.sha256((tmp_path / "ml-latest-small.zip").read_bytes()).hexdigest(),
        )
        assert len(cr.datasets.movielens("latest-small")) == 2
        server.shutdown()


def test_a_repeated_header_is_no_event(read):
    assert read("user,item\nu,a\nuser,item\nv,b\n").users.ids == ["u", "v"]


def test_both_spellings_of_an_accent_are_one_id(read):
    assert read("user,item\nu,caf\u00e9\nv,cafe\u0301\n").items.ids == ["café"]


def test_inspect_does_not_offer_amounts_as_features():
    ratings, _, films = demo_tables()
    priced = films.with_columns(price=pl.format("${}.99", pl.col("item") % 30))
    assert cr.inspect(ratings, items=priced)[-1].value.endswith("--features genre")
