"""Popularity counts people, and never outweighs a history."""

import numpy as np
import polars as pl
import pytest
from distributed import Client
from support import ids

import contextrec as cr
from contextrec.cluster import distributed_dataset, survey
from contextrec.context.item_lifts import ItemLifts
from contextrec.context.rules import RuleSettings, mine
from contextrec.data.query import Batch
from contextrec.models.blend import Blend, Tilt
from contextrec.training.validation import Validation, half_lives

START, DAY = 1_600_000_000, 86_400


def orders(*rows):
    table = pl.DataFrame(rows, schema=["user", "item", "quantity", "day"], orient="row")
    return cr.read(table.select("user", "item", "quantity", timestamp=START + DAY * pl.col("day")))


def by_item(data, values):
    return dict(zip(data.items.ids, values.tolist(), strict=True))


@pytest.fixture(scope="module")
def visits():
    """Places say nothing of items, but for one user who takes item 30 at home 2,000 times."""
    random = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "user": random.integers(0, 300, 3000),
            "item": np.minimum(random.geometric(0.12, 3000), 29),
            "place": random.choice(["home", "work"], 3000),
        }
    )
    repeats = pl.DataFrame({"user": [0] * 2000, "item": 30, "place": "home"}, schema=table.schema)
    return pl.concat([table, repeats]).with_columns(kind=pl.format("k{}", pl.col("item") % 10))


def read_visits(table):
    return cr.read(table, context="place", features="kind")


@pytest.mark.parametrize(("model", "rerank"), [("auto", "boost"), ("ease", None)])
def test_repeats_do_not_lead_a_new_users_list(visits, model, rerank):
    first = cr.fit(read_visits(visits), model, rerank).recommend(context={"place": "home"}, novelty=0)[0]
    people = visits.group_by("item").agg(pl.col("user").n_unique())
    item, count = people.sort("user").row(-1)
    assert (first["item"], first.reason) == (str(item), f"Picked by {count} people")


def test_the_papers_toppop_and_filter_count_events(visits):
    for model, rerank in (("toppop", "boost"), ("toppop", None), ("ease", "filter")):
        first = cr.fit(cr.read(visits.select("user", "item")), model, rerank).recommend(novelty=0)[0]
        assert (first["item"], first.reason) == ("30", "Picked 2,000 times")


def test_repeats_move_neither_the_head_nor_novelty_nor_the_boost(visits):
    def measures(table):
        data = read_visits(table)
        pipeline, lifts = cr.fit(data, "ease", None).fitted.pipeline, ItemLifts.of(data)
        rules = mine(data, RuleSettings(), people=True)
        novelty = pipeline.novelty.factors(0.7)
        return data.head, novelty, lifts.observed.dense(), lifts.expected, rules.counts.dense(), rules.lift

    for repeated, once in zip(measures(visits), measures(visits.head(3001)), strict=True):
        assert np.allclose(repeated, once)


def test_item_lifts_can_be_recounted(visits):
    data = read_visits(visits)
    lifts, fans = ItemLifts.of(data), visits.unique()
    for part, codes in enumerate(lifts.parts.conditions.tolist()):
        here = fans.filter(place=data.context.named(codes)["place"])
        observed = by_item(data, lifts.observed.dense()[part])
        expected = by_item(data, lifts.observed.with_values(lifts.expected).dense()[part])
        assert observed["1"] == len(here.filter(item=1))
        assert expected["1"] == pytest.approx(len(here) * len(fans.filter(item=1)) / len(fans))
    assert len(lifts.parts) == 2


def test_listed_rules_count_events_under_the_boost(visits):
    data = read_visits(visits)
    assert cr.fit(data, "ease").fitted.rules.total == len(visits)


def test_a_person_counts_once_by_their_latest_liking_and_a_full_return_not_at_all():
    data = orders(
        ("u", "a", 1, 0),
        ("u", "a", 30, 10),
        ("u", "a", -1, 20),
        ("v", "a", 2, 20),
        ("u", "b", 500, 20),
        ("u", "b", -500, 20),
        ("v", "c", 7, 0),
    )
    assert by_item(data, data.item_fans) == by_item(data, data.item_audience) == {"a": 2, "b": 0, "c": 1}
    assert by_item(data, data.item_likes) == {"a": 3, "b": 1, "c": 1}
    recent = cr.TopPop(half_life=10).fit(data, 0).scores
    assert by_item(data, recent) == pytest.approx({"a": 1.5, "b": 0, "c": 0.25}, abs=1e-3)
    reasons = [row.reason for row in cr.fit(data, "toppop", None, people=True).recommend(n=2)]
    assert reasons == ["Picked by 2 people", "Picked by 1 person"]


@pytest.mark.parametrize(("value", "flag", "least"), [(True, True, None), ("true", True, None), ("2", False, 2)])
def test_positive_goes_to_toppop_or_to_the_rules_by_its_kind(demo, value, flag, least):
    fitted = cr.fit(demo, "toppop", None, positive=value).fitted
    assert fitted.model == cr.TopPop(positive=flag)
    assert fitted.rules.total == (demo.positive if least is None else demo.value >= least).sum()
    with pytest.raises(cr.ContextRecError, match="positive is True"):
        cr.fit(demo, "ease", None, positive=True)


@pytest.fixture(scope="module")
def shop():
    """Each customer keeps to one of ten shelves of 20 items, on which the favourites change as time goes by."""
    random = np.random.default_rng(0)
    user, day = random.integers(0, 500, 12_000), random.random(12_000) * 200
    place = (day // 20 + random.geometric(0.25, len(day))).astype(int) % 20
    seconds = (START + day * DAY).astype(int)
    quantity = random.integers(1, 50, len(day))
    return pl.DataFrame({"user": user, "item": 20 * (user % 10) + place, "quantity": quantity, "timestamp": seconds})


def test_one_item_steers_a_blend_that_was_tuned_on_long_histories(shop, tmp_path):
    cr.fit(cr.read(shop)).save(tmp_path / "model.crec")
    lists = cr.load(tmp_path / "model.crec")
    assert lists.model.tilt.trend > 0
    for item in (8, 68, 148):
        rows = lists.recommend(history=[str(item)], n=5)
        assert {int(listed) // 20 for listed in ids(rows)} == {item // 20}
        assert {(row["source"], row.reason) for row in rows} == {("history", f"Because you chose {item}")}


def test_the_strongest_tilt_has_the_same_say_at_any_amount_and_its_contributions_add_up(shop):
    data = cr.read(shop)
    lists = cr.fit(data, Blend(((cr.EASE(), 1.0),), Tilt(1, 1, 10)), None)
    assert ids(lists.recommend(history={"8": 1})) == ids(lists.recommend(history={"8": 5000}))
    scorer, query = lists.fitted.pipeline.scorer, Batch(data.histories.between(3, 4), [None])
    contributions = scorer.contributions(query, np.arange(len(data.items), dtype=np.int32))
    assert np.allclose(contributions.sum(axis=1), np.nan_to_num(scorer.score(query)[0]), atol=1e-4)


def test_a_history_that_says_nothing_gets_popular_items_and_is_told_so(shop):
    data = cr.read(shop, items=pl.DataFrame({"item": np.arange(201)}))
    rows = cr.fit(data, Blend(((cr.EASE(), 1.0),), Tilt(0.5)), None).recommend(history=["200"])
    assert {(row["source"], row.reason[:9]) for row in rows} == {("popular", "Picked by")}


def test_short_queries_hold_one_to_three_items_of_their_own_history(shop):
    fold = Validation.of_known_users(cr.read(shop), 0, by_time=False).folds[0]
    cases = fold.shortened(0).cases
    short, whole = cases.queries.histories.strengths, fold.train.histories.take(cases.user).strengths
    assert set(short.lengths().tolist()) == {1, 2, 3} and cases.queries.stored is None
    assert np.array_equal(whole.dense()[short.rows(), short.indices], short.values)


def test_a_few_wrong_dates_do_not_move_the_half_lives(shop):
    wrong = shop.head(2).with_columns(timestamp=pl.Series([START - 9000 * DAY, START + 20_000 * DAY]))
    assert half_lives(cr.read(pl.concat([shop, wrong]))) == pytest.approx(half_lives(cr.read(shop)), rel=0.05)


def test_a_cluster_counts_the_same_people(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_EVENTS", 6000)
    monkeypatch.setattr(distributed_dataset, "PART_EVENTS", 4000)
    path, options = tmp_path / "shop.parquet", {"context": "place", "features": "kind"}
    shop.with_columns(
        place=pl.format("p{}", (pl.col("item") + (pl.col("quantity") > 45)) % 3),
        kind=pl.format("k{}", pl.col("item") % 3),
    ).write_parquet(path)
    with Client(n_workers=1, threads_per_worker=2, dashboard_address="127.0.0.1:0", host="127.0.0.1") as client:
        there = cr.fit(cr.scan(path, **options), cluster=client).fitted
    here = cr.read(path, **options)
    assert len(there.histories.checksums) > 1
    assert np.array_equal(there.pipeline.novelty.popularity, here.item_fans)
    assert np.allclose(there.pipeline.scorer.factors, there.model.tilt.factors(here), rtol=1e-3)
    assert np.array_equal(there.pipeline.reranker.lifts.observed.dense(), ItemLifts.of(here).observed.dense())
    assert np.allclose(there.pipeline.reranker.rules.lift, mine(here, RuleSettings(), people=True).lift, rtol=1e-4)
