"""Lists that a ranker makes: what it learns, and that every rule of a list still holds."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import contextrec as cr
from contextrec.pipeline.options import ListOptions
from contextrec.pipeline.page import page
from contextrec.ranker.features import FeatureSet

ITEMS, BEST_SELLERS = 150, 20


def items_of(recommender, **request):
    return [row["item"] for row in recommender.recommend(scenario="next", explain=False, **request)]


def share_of_best_sellers(recommender, walks, last_rating):
    """How often a list starts with a best seller, for the users who have just given that rating to another item."""
    last = walks.filter(pl.col("position") == pl.col("position").max(), pl.col("item") >= BEST_SELLERS)
    users = last.filter(rating=last_rating).select("user")
    return (recommender.recommend_many(users, n=1, scenario="next")["item"].cast(int) < BEST_SELLERS).mean()


def test_the_ranker_learns_what_no_source_sees(ranked, walks):
    blend_alone = cr.fit(cr.read(walks), scenario="next", ranker=False)
    assert [note.code for note in ranked.notes] == ["scenario_ranker"]
    assert share_of_best_sellers(ranked, walks, last_rating=3) > 0.95
    assert share_of_best_sellers(ranked, walks, last_rating=5) < 0.05
    assert share_of_best_sellers(blend_alone, walks, last_rating=3) < 0.5


def test_a_typed_history_counts_in_its_order_and_with_its_ratings(ranked):
    assert items_of(ranked, history=["50", "51"], n=1) == ["52"]
    assert items_of(ranked, history=["50", "90", "91"], n=1) == ["92"]
    assert int(items_of(ranked, history={"50": 5, "51": 3}, n=1)[0]) < BEST_SELLERS


def test_trees_that_do_not_win_are_not_kept():
    random = np.random.default_rng(0)
    noise = {
        "user": np.repeat(np.arange(4000), 10),
        "item": random.integers(2000, size=40_000),
        "position": np.arange(40_000),
    }
    recommender = cr.fit(cr.read(noise), scenario="next")
    (note,) = [note for note in recommender.notes if note.code.startswith("scenario")]
    assert "does not clearly win" in note
    assert recommender.fitted.pipeline_for("next").ranker is None


@given(n=st.integers(1, ITEMS), excluded=st.sets(st.integers(0, ITEMS - 1).map(str)), user=st.integers(0, 50))
def test_any_list_is_the_start_of_the_whole_ranking_without_what_is_excluded(ranked, n, excluded, user):
    whole = items_of(ranked, user=user, n=1000)
    assert items_of(ranked, user=user, n=n, exclude=excluded) == [item for item in whole if item not in excluded][:n]


def test_the_whole_ranking_has_every_unseen_item_once_with_falling_scores(ranked, walks):
    rows = ranked.recommend("7", scenario="next", n=1000, explain=False)
    seen = set(walks.filter(user=7)["item"].cast(str))
    assert sorted(row["item"] for row in rows) == sorted({str(item) for item in range(ITEMS)} - seen)
    assert (np.diff([row["score"] for row in rows]) <= 0).all()


@pytest.mark.parametrize("n", [5, 120])
def test_evaluation_sees_the_lists_that_are_served(ranked, n):
    pipeline, queries = ranked.fitted.pipeline_for("next"), ranked.fitted.queries(np.arange(200))
    served = pipeline.lists(queries, ListOptions(n))
    evaluated = page(pipeline.scores(queries, ListOptions(n)), queries, ListOptions(n), personal=True)
    np.testing.assert_array_equal(served.items, evaluated.items)
    np.testing.assert_array_equal(served.scores, evaluated.scores)


def test_a_batch_gives_the_lists_of_single_requests(ranked):
    frame = ranked.recommend_all(scenario="next").head(300)
    assert frame["item"].to_list() == [item for user in frame["user"][::10] for item in items_of(ranked, user=user)]


def test_a_visitor_gets_popular_items(ranked):
    assert {row["source"] for row in ranked.recommend(scenario="next")} == {"popular"}


def test_a_saved_ranker_gives_the_same_lists(ranked, tmp_path):
    ranked.save(tmp_path / "next.crec")
    loaded = cr.load(tmp_path / "next.crec", mapped=True)
    assert loaded.recommend_all(scenario="next").equals(ranked.recommend_all(scenario="next"))


def test_neither_threads_nor_the_order_of_rows_change_the_fit(ranked, walks, threads):
    expected = ranked.recommend_all(scenario="next")
    threads(1)
    again = cr.fit(cr.read(walks.sample(fraction=1, shuffle=True, seed=1)), scenario="next")
    assert again.recommend_all(scenario="next").equals(expected)


def test_attributions_add_up_to_the_score(ranked):
    ranker, query = ranked.fitted.pipeline_for("next").ranker, ranked.fitted.queries(np.array([3]))
    scores = ranker.rank(query)
    items = scores.indices[::-7].astype(np.int32)
    total = ranker.attributions(query, items).sum(axis=1) + ranker.forest.values[:, 0].sum()
    np.testing.assert_allclose(total, 2 * np.log(scores.values[::-7]), atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"novelty": 0.9}, {"offset": 3}, {"pin": ["70"]}, {"n": 120}])
def test_a_batch_gives_the_reasons_of_single_requests(ranked, options):
    users, request = list("0123456789"), {"scenario": "next", "explain": True, **options}
    single = [row["reason"] for user in users for row in ranked.recommend(user, **request)]
    assert ranked.recommend_many({"user": users}, **request)["reason"].to_list() == single


def test_a_batch_is_explained_from_the_candidates_that_its_novelty_brought(ranked, monkeypatch):
    candidates, describe = [], FeatureSet.describe

    def recording(self, batch, *arguments, **named):
        described = describe(self, batch, *arguments, **named)
        candidates.extend(described.candidates.between(row, row + 1).indices.tolist() for row in range(batch.size))
        return described

    monkeypatch.setattr(FeatureSet, "describe", recording)
    request = {"scenario": "next", "novelty": 0.9, "explain": True}
    single = [row["reason"] for user in "01" for row in ranked.recommend(user, **request)]
    assert ranked.recommend_many({"user": ["0", "1"]}, **request)["reason"].to_list() == single
    assert candidates[2:] == candidates[:2]


def test_the_reasons_of_a_batch_need_no_second_ranking(ranked, monkeypatch):
    sizes, describe = [], FeatureSet.describe

    def recording(self, batch, *arguments, **named):
        sizes.append(batch.size)
        return describe(self, batch, *arguments, **named)

    monkeypatch.setattr(FeatureSet, "describe", recording)
    ranked.recommend_many({"user": list("0123456789")}, scenario="next", explain=True)
    assert sum(sizes) == 10


def test_a_query_of_a_block_has_the_attributions_that_it_has_alone(ranked):
    ranker, queries = ranked.fitted.pipeline_for("next").ranker, ranked.fitted.queries(np.arange(8))
    block = queries.with_memos()
    ranker.rank(block.take(np.array([6, 1, 4])))
    for row in range(queries.size):
        alone = queries.between(row, row + 1)
        items = ranker.rank(alone).indices[::5].astype(np.int32)
        in_block = ranker.attributions(block.between(row, row + 1), items)
        np.testing.assert_allclose(in_block, ranker.attributions(alone, items), atol=1e-5)
