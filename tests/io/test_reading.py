"""What the columns of a tidy table are taken to mean."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import events

import contextrec as cr
from contextrec.pipeline.queries import given_context


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "events.txt").write_text(content, encoding="utf-8")
        return cr.read(tmp_path / "events.txt", **options)

    return read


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
        ("user,item,rating\n,a,5\n", "line 2, column 'user'"),
        ("user,item,rating\nu,a,5\nv,,4\n", "line 3, column 'item'"),
        ("userId,customer,item\n1,2,3\n", 'could each be the user.*columns={"user": "NAME"}'),
        ("who,what,rating\n1,2,3\n", 'no user column.*columns={"user": "NAME"}'),
        ("user,item,rating\nu,a,5\nu,b,4\nv,a,55\nv,b,3\n", "line 4.*'55'"),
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
    ("ratings", "threshold"), [([1, 5], 4), ([2, 10], 8), ([0.5, 5], 4), ([0, 1], 1), ([0.1, 0.33, 1], 0.73)]
)
def test_the_threshold_does_not_depend_on_which_marks_were_given(ratings, threshold):
    data = cr.read({"user": "u", "item": range(len(ratings)), "rating": [float(rating) for rating in ratings]})
    assert data.feedback.positive == pytest.approx(threshold)


def test_counts_that_were_scaled_into_0_to_1_are_counts():
    plays = np.random.default_rng(0).zipf(2, 400)
    table = pl.DataFrame({"user": np.arange(400) // 10, "item": np.arange(400) % 37})
    assert cr.read(table.with_columns(rating=plays / plays.max())).positive.all()
    assert cr.read(table.with_columns(rating=np.linspace(0, 1, 400))).feedback.rated


@pytest.mark.parametrize(
    ("counts", "unrated"),
    [([90, 40, 50, 45, 80, 40], 0), ([45, 40, 50, 45, 80, 40], None), ([99, 50, 30, 20, 9, 9], None)],
)
def test_zero_stars_are_no_rating_where_they_stand_apart(counts, unrated):
    stars = np.repeat(np.arange(6), counts)
    rows = np.arange(len(stars))
    assert cr.read({"user": rows % 20, "item": rows // 20, "My Rating": stars}).feedback.unrated == unrated


def test_context_from_time_and_bins_survive_the_model_file(tmp_path):
    table = pl.DataFrame(
        {"user": range(10), "item": [1, 2] * 5, "timestamp": 1580495400, "heat": np.arange(10) + 20.5, "zip": range(10)}
    )
    cr.fit(
        cr.read(table, context="weekday,daypart,heat,zip", timezone="Asia/Tokyo", bins={"heat": 2}), "toppop", None
    ).save(tmp_path / "m")
    context = cr.load(tmp_path / "m").fitted.context
    codes = given_context(context, {"timestamp": "2020-01-31T18:30Z", "heat": 99, "zip": 3}, []).codes
    found = context.named([codes[place] for place in range(4)])
    assert found == {"weekday": "Saturday", "daypart": "night", "heat": "24.5+", "zip": "3"}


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
        "amazon-beauty/events.csv.gz": "198,502 events, 22,363 users, 12,101 items",
        "diginetica/train.csv.gz": "906,140 events, 186,670 users, 43,097 items",
        "online-retail/orders.csv.gz": "541,909 events, 4,372 users, 4,070 items; 3,710 guests",
        "tafeng/baskets.csv.gz": "571,933 events, 13,858 users, 11,997 items",
        "gowalla/*.csv.gz": "1,027,370 events, 29,858 users, 40,981 items",
        "foursquare-nyc/events.csv.gz": "147,938 events, 1,083 users, 5,135 items",
    }.items(),
)
def test_real_data_loads_as_it_lies(real, path, counts):
    assert repr(cr.read(real / path)).startswith(counts)


def test_real_baskets_are_told_apart(real):
    assert len(np.unique(cr.read(real / "tafeng/baskets.csv.gz").order)) == 91_227


def test_both_spellings_of_an_accent_are_one_id(read):
    assert read("user,item\nu,caf\u00e9\nv,cafe\u0301\n").items.ids == ["café"]
