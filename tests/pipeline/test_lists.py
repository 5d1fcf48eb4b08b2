import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support import events, ids

import contextrec as cr
from contextrec.context.boost import BoostWeights
from contextrec.io.synthetic import demo_tables

SMALL = "u a 5, u b 4, v a 5, v c 4, w d 5"


@pytest.mark.parametrize("model", ["auto", "nncosngbr", "puresvd", "toppop"])
def test_a_list_holds_exactly_what_is_left(model):
    lists = cr.fit(cr.read(events(SMALL)), model)
    assert ids(lists.recommend("u", exclude="c")) == ["d"]
    assert list(lists.recommend("u", only=[])) == []
    assert sorted(ids(lists.recommend("u", include_seen=True))) == list("abcd")


def test_a_short_list_is_filled_by_a_named_fallback():
    rows = cr.fit(cr.read(events(SMALL)), cr.NNCosNgbr(), None).recommend("u")
    assert [(row["item"], row.source) for row in rows] == [("c", "history"), ("d", "popular")]
    assert rows[0].score > rows[1].score


def test_an_excluded_item_appears_nowhere(fitted):
    for query in ({"user": "1"}, {"context": {"companion": "kids"}}, {"history": ["5"]}):
        top = fitted.recommend(**query)[0]["item"]
        assert ids(fitted.recommend(**query, exclude=[top], n=9)) == ids(fitted.recommend(**query))[1:]
        assert top not in fitted.recommend_all(exclude=[top])["item"]
    top = fitted.similar("5")[0].similar
    assert top not in [row.similar for row in fitted.similar("5", 200, exclude=[top])]


def test_where_is_or_within_a_feature_and_and_across():
    items = events("a red big, b blue big, c green big, d red small", "item colour size")
    lists = cr.fit(cr.read(events(SMALL), items=items, features="colour,size"), "toppop", None)
    assert sorted(ids(lists.recommend(where={"Colour": ["RED", "blue"], "size": "big"}))) == ["a", "b"]
    assert "No item has colour 'pink'" in lists.recommend(where={"colour": "pink"}).notes[0]


def test_unknown_users_values_and_keys(fitted):
    stranger = fitted.recommend("nobody")
    assert {row.source for row in stranger} == {"popular"} and "no history" in stranger.notes[0]
    assert {row.source for row in fitted.recommend(context={"companion": "kids"})} == {"context"}
    unseen = fitted.recommend(context={"companion": "dog", "gender": "f"})
    assert unseen == fitted.recommend(context={"gender": "F"}) and "'dog'" in unseen.notes[0]
    with pytest.raises(cr.ContextRecError, match="Did you mean 'companion'"):
        fitted.recommend(context={"compnion": "kids"})


def test_traits_fill_in_and_ids_have_one_rule(fitted):
    _, age, gender = demo_tables()[1].row(6)
    assert fitted.recommend(7) == fitted.recommend("7") == fitted.recommend(7.0, context={"age": age, "gender": gender})


def test_a_history_adds_to_the_users_own(fitted, demo):
    own, top = set(demo.to_polars().filter(user="1")["item"]), fitted.recommend("1")[0]["item"]
    assert not set(ids(fitted.recommend("1", history={top: 5}, n=500))) & (own | {top})


@pytest.mark.parametrize(
    "wrong",
    [
        {"n": 0},
        {"n": "3"},
        {"novelty": 2},
        {"history": {"1": 9}},
        {"history": {"1": "five"}},
        {"context": "kids"},
        {"where": {"gnere": "x"}},
    ],
)
def test_bad_queries_are_our_errors(fitted, wrong):
    with pytest.raises(cr.ContextRecError):
        fitted.recommend("1", **wrong)


@pytest.mark.parametrize("users", [["1", "2"], np.array([1, 2]), pl.Series([1, 2])])
def test_several_users_are_not_taken_as_one_id(fitted, users):
    with pytest.raises(cr.ContextRecError, match="recommend_many"):
        fitted.recommend(users)


def test_context_that_has_no_say_for_known_users_gets_a_note(fitted):
    pipeline = fitted.fitted.pipeline
    pipeline = replace(pipeline, reranker=replace(pipeline.reranker, known=BoostWeights()))
    lists, kids = cr.Recommender(replace(fitted.fitted, pipeline=pipeline)), {"companion": "kids"}
    assert "not used for known users" in lists.recommend("1", context=kids).notes[0]
    assert not lists.recommend(context=kids).notes and not fitted.recommend("1", context=kids).notes


def test_a_table_of_queries_equals_single_lists(fitted):
    queries = [
        {"user": "1", "companion": "kids"},
        {"user": None, "companion": "friends"},
        {"user": None, "companion": None},
        {"user": "x", "companion": None},
    ]
    lists = fitted.recommend_many(pl.DataFrame(queries), n=3, explain=True)
    for number, query in enumerate(queries, 1):
        single = fitted.recommend(query["user"], context={"companion": query["companion"]}, n=3).to_polars()
        assert lists.filter(query=number).drop("query", "score").rows() == single.drop("score").rows()


def test_reasons_can_be_recounted(fitted):
    ratings, users, films = demo_tables()
    table = ratings.join(users, on="user").join(films, on="item")
    liked, checked = table.filter(pl.col("rating") >= 4), 0
    for user in range(1, 40):
        for row in fitted.recommend(user, context={"companion": "partner"}):
            history, _, rule = row.reason.partition("; ")
            if history.startswith("Because you liked "):
                mine = "|".join(map(re.escape, liked.filter(user=user)["title"]))
                assert re.fullmatch(rf"Because you liked ({mine})( and ({mine}))?", history)
            if found := re.fullmatch(
                r"(?:with a (\w+), )?(\w+)(?: aged (\S+))? like (\S+) ([\d.]+)x as often as \w+", rule
            ):
                companion, who, age, what, lift = found.groups()
                conditions = {"gender": {"women": "F", "men": "M"}.get(who), "age": age, "companion": companion}
                holds = pl.col("title") == row.title if what == "this" else pl.col("genre") == what
                shares = [
                    part.select(holds.mean()).item()
                    for part in (liked.filter(**{key: value for key, value in conditions.items() if value}), liked)
                ]
                assert shares[0] / shares[1] == pytest.approx(float(lift), abs=0.051) and float(lift) > 1
                checked += 1
    assert checked > 100


def test_a_low_rating_is_never_called_a_liking(demo):
    rows = cr.fit(demo, cr.PureSVD(), None).recommend(history={"1": 1})
    assert all(row.reason.startswith("Because you rated") for row in rows)


@pytest.mark.parametrize("query", [{"user": "1"}, {}])
def test_novelty_moves_lists_to_the_tail(fitted, demo, query):
    def popularity(novelty):
        return demo.item_events[demo.items.indices(ids(fitted.recommend(**query, novelty=novelty)))]

    assert popularity(0).mean() > popularity(0.85).mean() >= popularity(1).mean()
    assert popularity(1).max() <= demo.item_events[demo.head].min()


@pytest.mark.parametrize("model", ["auto", "ease", "nncosngbr"])
def test_items_with_no_events_are_found_by_their_features(model):
    ratings, _, films = demo_tables()
    new = pl.DataFrame({"item": [901, 902], "title": ["Fresh Fear", "First Love"], "genre": ["Horror", "Romance"]})
    lists = cr.fit(cr.read(ratings, items=pl.concat([films, new]), features="genre"), model)
    horror = films.filter(genre="Horror")["item"]
    assert {int(row.similar) for row in lists.similar(901)} <= set(horror)
    assert "901" in [row.similar for row in lists.similar(horror[0], 40)]
    first = lists.recommend(history=horror[:5], only=[901, 902])[0]
    assert first["item"] == "901" and first.reason.startswith("New")


def test_many_threads_may_ask_at_once(fitted):
    def ask(user):
        return fitted.recommend(user, context={"companion": "kids"}), fitted.recommend_all(n=2).drop("score").rows()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(ask, range(1, 25))) == list(map(ask, range(1, 25)))


def test_rows_keep_text_as_text():
    items = pl.DataFrame({"item": list("abcd"), "title": ["[bold]x", "<script>", "\x1b[31mred", "=SUM(A1)"]})
    rows = cr.fit(cr.read(events(SMALL), items=items), "toppop", None).recommend()
    assert "[bold]x" in repr(rows) and "\x1b" not in repr(rows)
    assert "&lt;script&gt;" in rows._repr_html_() and "<script>" not in rows._repr_html_()


def test_a_history_of_dislikes_does_not_bring_more_of_the_same(fitted):
    assert (
        ids(fitted.recommend(history={"12": 1}))
        == ids(fitted.recommend(exclude="12"))
        != ids(fitted.recommend(history={"12": 5}))
    )


@pytest.mark.parametrize("model", ["auto", "ease", "toppop"])
@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        ("u a 1, u b 5, v a 5, v b 5, v c 4", "user item rating"),
        ("u a 70000, u a -70000, u b 2, u b -1, v a 1, v b 1, v c 1", "user item quantity"),
        ("u a view, u a cart, u a purchase, u a refund, u b view, v a view, v c view", "user item event"),
        ("u a purchase, u a purchase, u a purchase, u a dislike, u b view, v a view, v c view", "user item event"),
    ],
)
def test_a_disliked_or_returned_item_is_never_listed(model, rows, columns):
    lists = cr.fit(cr.read(events(rows, columns)), model)
    assert sorted(ids(lists.recommend("u", include_seen=True))) == ["b", "c"]
    assert sorted(lists.recommend_all(include_seen=True).filter(user="u")["item"]) == ["b", "c"]
    assert "a" in ids(lists.recommend("v", include_seen=True))


def test_a_purchase_after_a_dislike_overrides_it():
    rows = "u a dislike 2020-01-01, u a purchase 2020-02-01, u a purchase 2020-02-02, u a purchase 2020-02-03"
    lists = cr.fit(cr.read(events(rows, "user item event timestamp")), "toppop", None)
    assert ids(lists.recommend("u", include_seen=True)) == ["a"]


@pytest.mark.parametrize("typos", [1, 20])
def test_a_few_events_dated_years_ahead_hardly_change_the_lists(typos):
    random = np.random.default_rng(0)
    days = np.sort(random.uniform(0, 400, 5000))
    trend = (days / 8 + random.normal(0, 3, len(days))).clip(0).astype(int)
    table = pl.DataFrame(
        {"user": random.integers(400, size=len(days)), "item": trend, "timestamp": 1.7e9 + days * 86_400}
    )
    wrong = table.head(typos).with_columns(timestamp=pl.col("timestamp") + 36 * 365 * 86_400)
    clean, mistyped = (cr.read(rows) for rows in (table, pl.concat([wrong, table[typos:]])))
    assert mistyped.latest_time == clean.latest_time == clean.time.max() and "after the rest" in mistyped.notes[-1]
    expected, found = (ids(cr.fit(data).recommend(n=5)) for data in (clean, mistyped))
    assert min(map(int, found)) > 40 and len(set(expected) & set(found)) >= 4


def test_batches_keep_their_notes(fitted, caplog):
    assert "'nothing'" in fitted.recommend_all(exclude="nothing").notes[0]
    assert "unknown user" in fitted.recommend_many(pl.DataFrame({"user": ["nobody"]})).notes[0]
    assert "unknown user" in caplog.text


@pytest.mark.parametrize("model", ["auto", "ials", "corngbr", cr.UserKNN(selection="ipcc")])
def test_a_recommender_can_be_pickled_after_use(demo, model):
    def answers(lists):
        predictions = lists.predict([("1", "2")]) if lists.model.predicts else lists.similar("5")
        return lists.recommend("1", context={"companion": "kids"}, novelty=0.6), lists.rules({"age": 30}), predictions

    lists = cr.fit(demo, model)
    assert answers(lists) == answers(pickle.loads(pickle.dumps(lists)))


def test_a_users_event_long_after_an_old_export_is_their_newest_unless_it_lies_in_the_future():
    days = [f"2011-01-{day:02}" for day in range(1, 29)]
    table = {"user": ["ann"] * 30, "item": range(30), "timestamp": [*days, "2020-01-01", "2200-01-01"]}
    *_, last_of_export, late, to_come = replace(cr.read(table), half_life=1.0).histories.strengths.values
    assert late == last_of_export > to_come


def test_similar_items_are_filled_by_features_and_then_by_popularity():
    data = cr.read(
        events("u a 5, u b 4, v c 5, w d 5, x d 5, y e 5"),
        items=events("a red, b blue, c red, d green, e green", "item colour"),
        features="colour",
    )
    lists = cr.fit(data, "nncosngbr", None)
    rows = lists.similar("a")
    assert [(row.similar, row.score > -1) for row in rows] == [("b", True), ("c", False), ("d", False), ("e", False)]
    assert [row.similar for row in lists.similar("a", where={"colour": "green"})] == ["d", "e"]
