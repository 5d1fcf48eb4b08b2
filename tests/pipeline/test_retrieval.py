"""A search must give the lists that scoring every item gives."""

import tracemalloc
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import contextrec as cr
from contextrec.context.boost import BoostWeights
from contextrec.data import splits
from contextrec.metrics.cases import Cases
from contextrec.metrics.ranks import rank
from contextrec.models import retrieval
from contextrec.models.base import unit_rows
from contextrec.models.blend import Blend, Tilt
from contextrec.models.puresvd import PureSVDScorer
from contextrec.models.retrieval import Search
from contextrec.pipeline import pipeline as pipeline_module
from contextrec.pipeline.options import ListOptions

MODELS = {
    "factors": cr.IALS(factors=8, epochs=3),
    "neighbours": cr.NNCosNgbr(neighbors=3),
    "head": cr.EASE(max_items=40),
    "popularity": cr.TopPop(),
    "tilted neighbours": Blend(((cr.RP3beta(neighbors=4), 1.0), (cr.EASE(max_items=30), 0.3)), Tilt(popularity=0.5)),
    "everything": Blend(
        ((cr.PureSVD(factors=4), 1.0), (cr.IALS(factors=8, epochs=2), 2.0), (cr.RP3beta(neighbors=5), 0.5)),
        Tilt(popularity=-0.4),
    ),
}


def random_options(random, items):
    allowed = [None, random.random(items) < 0.5, random.random(items) < 0.1, np.arange(items) % 50 == 0]
    allowed = allowed[random.integers(len(allowed))]
    promotion = [None, random.choice(np.float32([1, 1, 0.2, 3]), items)][random.integers(2)]
    novelty = [None, 0.0, 0.5, 0.95][random.integers(4)]
    return ListOptions(int(random.choice([1, 5, 30, 500])), novelty, allowed, bool(random.integers(2)), promotion)


def assert_search_agrees(pipeline, queries, monkeypatch, draws):
    random = np.random.default_rng(0)
    for _ in range(draws):
        options = random_options(random, queries.histories.strengths.width)
        monkeypatch.setattr(retrieval, "LEAST_ITEMS", 10**9)
        expected = pipeline.lists(queries, options)
        monkeypatch.setattr(retrieval, "LEAST_ITEMS", 0)
        assert pipeline.scorer.search(queries) is not None
        found = pipeline.lists(queries, options)

        expected_items, found_items = expected.items, found.items
        np.testing.assert_array_equal(found_items >= 0, expected_items >= 0)
        # Sums that were added up in another order may swap two items whose scores differ in the last digit.
        assert (found_items == expected_items).mean() > 0.995
        own = expected.scores > 0
        np.testing.assert_allclose(found.scores[own], expected.scores[own], rtol=1e-3, atol=1e-5)
        same = (found_items == expected_items) & (found_items >= 0)
        np.testing.assert_array_equal(found.sources[same], expected.sources[same])


@pytest.mark.parametrize("name", MODELS)
def test_a_search_gives_the_lists_of_full_scoring(name, monkeypatch):
    data = cr.datasets.demo()
    fitted = cr.fit(data, MODELS[name], "boost", tune=False).fitted
    weights = BoostWeights(items=0.5, rules=0.5, shrinkage=2.0)._asdict()
    reranker = fitted.pipeline.reranker.with_weights(known=weights, new=weights)
    pipeline = replace(fitted.pipeline, reranker=reranker, repeat_weight=0.01, dislikes_fall_back=True)
    queries = fitted.queries(np.arange(60))
    assert_search_agrees(pipeline, queries, monkeypatch, draws=12)
    assert_search_agrees(pipeline, queries.as_strangers(), monkeypatch, draws=4)

    together = pipeline.lists(queries, ListOptions(20))
    monkeypatch.setattr(pipeline_module, "MANY_ITEMS", 0)
    by_context = pipeline.lists(queries, ListOptions(20))
    assert (by_context.items == together.items).mean() > 0.995 and (by_context.sources == together.sources).all()


def test_blocks_with_different_numbers_of_candidates_join_up():
    recommender = cr.fit(cr.datasets.demo(), cr.NNCosNgbr(neighbors=3), None)
    item = recommender.similar("12")[0].similar
    # Only the first block's queries have a score for the one item that is allowed.
    lists = recommender.recommend_many({"history": ["12"] * 100 + [""] * 100}, only=[item])
    assert lists["item"].to_list() == [item] * 200


def test_a_search_gives_up_where_all_vectors_are_equally_long(monkeypatch):
    random, items = np.random.default_rng(0), 25_000
    data = cr.read(pl.DataFrame({"user": np.arange(items) % 5000, "item": np.arange(items)}))
    fitted = cr.fit(data, cr.PureSVD(factors=2), None).fitted
    vectors = unit_rows(random.standard_normal((items, 16), np.float32))
    pipeline = replace(fitted.pipeline, scorer=PureSVDScorer(vectors, users=None))
    queries = fitted.queries(np.arange(20))
    assert_search_agrees(pipeline, queries, monkeypatch, draws=6)

    asked_for_all = []
    scorer = pipeline.scorer
    search = Search(
        queries,
        scorer.additive_form(),
        scorer._vector_index,
        lambda some: asked_for_all.append(some.size) or scorer.score(some),
    )
    search.best(10, barred=queries.histories.strengths)
    assert asked_for_all == [20]


@pytest.mark.parametrize("scenario", ["next", "cart", "again", "trending"])
def test_every_scenario_of_the_default_model_is_searched(scenario, default_shop, monkeypatch):
    fitted = default_shop.fitted
    queries = fitted.queries(np.arange(60))
    queries = queries._replace(carts=queries.in_steps(rated=False).last) if scenario == "cart" else queries
    assert_search_agrees(fitted.pipeline_for(scenario), queries, monkeypatch, draws=8)


@pytest.fixture(scope="module")
def default_shop():
    return cr.fit(cr.datasets.shop(), ranker=False)


@pytest.mark.parametrize("name", ["popularity", "neighbours", "factors"])
def test_evaluation_searches_too_and_ties_still_go_against_the_held_out_items(name, monkeypatch):
    split = splits.by_share(cr.datasets.demo(), 0.5, 1)
    pipeline, cases = cr.fit(split.train, MODELS[name], None).fitted.pipeline, Cases.of(split)
    expected = rank(pipeline, cases, 3).items
    monkeypatch.setattr(retrieval, "LEAST_ITEMS", 0)
    assert (rank(pipeline, cases, 3).items == expected).mean() > 0.999


@pytest.mark.parametrize("model", [cr.IALS(factors=8, epochs=1), cr.RP3beta(max_targets=200), cr.TopPop()])
def test_a_list_takes_no_memory_in_proportion_to_the_catalogue(model):
    random, items = np.random.default_rng(0), 100_000
    item = np.append(np.arange(items), random.zipf(1.5, items) % items)
    data = cr.read(pl.DataFrame({"user": random.integers(0, 30_000, len(item)), "item": item}))
    recommender = cr.fit(data, model, None)

    def ask():
        return recommender.recommend(history=["1", "2", "70000"]), recommender.recommend()

    def peak_of_asking():
        tracemalloc.start()
        ask()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    personal, popular = ask()
    assert len(personal) == len(popular) == 10
    assert min(peak_of_asking(), peak_of_asking()) < items  # a peak also counts whatever other threads do meanwhile
