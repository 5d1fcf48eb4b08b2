"""`similar`, held equal to a ranking of every item by the scorer's dense similarities."""

import random

import numpy as np
import polars as pl
import pytest
from support import Server, rows_of

import contextrec as cr
from contextrec.io.synthetic import demo_tables
from contextrec.models import retrieval, similar_items
from contextrec.models.blend import SumScorer, TiltedScorer
from contextrec.pipeline import retrieve

MODELS = {
    "ease": cr.EASE(),
    "ease of some items": cr.EASE(max_items=40),
    "rp3beta": cr.RP3beta(neighbors=5),
    "puresvd": cr.PureSVD(factors=8),
    "gfcf": "gfcf",
    "textknn": "textknn",
}


@pytest.fixture(scope="module")
def films():
    """Every fifth has no events."""
    ratings, _, films = demo_tables()
    events = ratings.filter(pl.col("item").cast(pl.Int64) % 5 > 0).select("user", "item", "rating")
    return events, films.with_columns(shelf=pl.int_range(pl.len()) % 7)


@pytest.fixture(scope="module")
def scorers(films):
    data = cr.read(films[0], items=films[1], features="genre")
    scorers = {name: cr.fit(data, model, None).fitted.pipeline.scorer for name, model in MODELS.items()}
    parts = tuple(scorers[name] for name in ("ease of some items", "rp3beta", "puresvd"))
    return scorers | {"blend": TiltedScorer(SumScorer(parts, (1.0, 1.0, 1.0)), np.ones(160, np.float32))}


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(retrieval, "LEAST_ITEMS", 0)
        monkeypatch.setattr(similar_items, "TILE_CELLS", 0)


@pytest.mark.parametrize("name", [*MODELS, "blend"])
def test_the_most_similar_are_the_best_of_all_similarities(scorers, name, size):
    scorer, items = scorers[name], np.arange(160, dtype=np.int32)[::-1].copy()
    for k, allowed in [(3, None), (200, None), (4, items % 3 == 0), (2, items < 0)]:
        dense = scorer.similar(items)
        dense[np.arange(160), items] = np.nan
        if allowed is not None:
            dense[:, ~allowed] = np.nan
        found = scorer.most_similar(items, k, allowed)
        assert found.items.shape == found.scores.shape == (160, k)
        for scores, neighbors, own in zip(dense, found.items, found.scores, strict=True):
            best = np.argsort(-scores, kind="stable")[: min(k, np.count_nonzero(~np.isnan(scores)))]
            assert (neighbors[len(best) :] == -1).all() and np.isnan(own[len(best) :]).all()
            assert own[: len(best)] == pytest.approx(scores[best], abs=1e-5)
            if name in ("puresvd", "blend"):  # two ways to multiply round differently
                assert scores[neighbors[: len(best)]] == pytest.approx(scores[best], abs=1e-5)
            else:
                assert neighbors[: len(best)].tolist() == best.tolist()


@pytest.mark.parametrize("columns", [["item", "shelf"], ["item", "shelf", "title"]])
def test_rules_hold_where_new_items_and_fillers_complete_a_list(films, columns, size, monkeypatch):
    recommender = cr.fit(cr.read(films[0], items=films[1].select(columns)), MODELS["rp3beta"], None)
    shelves = {str(item): shelf for item, shelf in films[1].select("item", "shelf").iter_rows()}
    draw = random.Random(0)
    for item in draw.sample(list(shelves), 30):
        monkeypatch.setattr(retrieve, "MOST_PROMOTION_LEVELS", draw.choice([1, 16]))
        full = recommender.similar(item, n=160)
        assert sorted(full.columns["similar"]) == sorted(shelves.keys() - {item})
        n, kept, promoted = draw.choice([1, 4, 12]), draw.sample(range(7), 3), draw.randrange(7)
        assert recommender.similar(item, n=n) == full[:n]
        passing = [row for row in full if shelves[row.similar] in kept]
        rows = recommender.similar(item, n=n, where={"shelf": kept})
        assert rows.columns["similar"] == [row.similar for row in passing[:n]]

        rows = recommender.similar(item, n=n, promote={"where": {"shelf": promoted}, "factor": 4})
        scores = [
            row.score * 4 ** np.sign(row.score) if shelves[row.similar] == promoted else row.score for row in full
        ]
        assert rows.columns["score"] == pytest.approx(sorted(scores, reverse=True)[:n])
    singly = [row for item in recommender.fitted.catalogue.items.ids for row in recommender.similar(item, n=8)]
    assert [row for rows in recommender.similar_batches(n=8) for row in rows] == singly


def test_a_pinned_or_promoted_row_says_so_through_every_interface(films, tmp_path):
    recommender = cr.fit(cr.read(films[0], items=films[1]), "ease", None)
    plain = recommender.similar("12", n=3)
    assert list(plain.columns) == ["item", "rank", "similar", "score", "title"]
    assert list(recommender.similar("12", where={"shelf": 1}, max_per={"shelf": 2}).columns) == list(plain.columns)

    second = plain[1].similar
    rules = {"n": 3, "pin": ["5"], "promote": [{"where": {"item": second}, "factor": 100}]}
    rows = recommender.similar("12", **rules)
    title = films[1].filter(pl.col("item").cast(pl.String) == "12")["title"].item()
    expected = [("5", "Pinned"), (second, f"Similar to {title}; promoted"), (plain[0].similar, f"Similar to {title}")]
    assert [(row.similar, row.reason) for row in rows] == expected
    facts = [(row.evidence["pinned"], row.evidence["promotion"], row.evidence["items"]) for row in rows]
    assert facts == [(True, None, []), (False, 100, ["12"]), (False, None, ["12"])]
    assert "reason" in recommender.similar("12", pin=["5"], exclude=["5"]).columns
    assert not recommender.similar("12", pin=["5"], only=["12"])

    model = tmp_path / "films.crec"
    recommender.save(model)
    flags = ["-n", "3", "--pin", "5", "--promote", f"item={second}:100"]
    for asked in ("12", "--all"):
        printed = [row for row in rows_of("similar", model, asked, *flags) if row["item"] == "12"]
        assert [(row["similar"], row["reason"]) for row in printed] == expected
    with Server("serve", model) as server:
        assert server.post("/similar", {"item": "12", **rules})["items"] == list(rows)
