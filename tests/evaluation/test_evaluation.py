"""What `evaluate` measures, and what it refuses."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import ndcg_score, precision_score, recall_score
from support import events, figure, ids

import contextrec as cr
from contextrec.io.synthetic import demo_tables


@pytest.fixture(scope="module")
def halves():
    ratings = demo_tables()[0].drop("companion")
    held = pl.Series(np.random.default_rng(0).random(len(ratings)) < 0.25)
    return cr.read(ratings.filter(~held)), ratings.filter(held)


def test_list_metrics_equal_scikit_learns_on_the_served_lists(halves):
    train, test = halves
    served, result = cr.fit(train, cr.EASE(), None), cr.evaluate(train, cr.EASE(), None, test=test, at=5)
    liked = dict(test.filter(pl.col("rating") >= 4).group_by("user").agg("item").rows())
    truth, scores = np.zeros((2, len(liked), 161))
    for row, (user, items) in enumerate(liked.items()):
        truth[row, items], scores[row, list(map(int, ids(served.recommend(user, n=5))))] = 1, [5, 4, 3, 2, 1]
    assert figure(result, "ndcg@5").value == pytest.approx(ndcg_score(truth, scores, k=5))
    assert figure(result, "recall@5").value == pytest.approx(recall_score(truth, scores > 0, average="samples"))
    assert figure(result, "precision@5").value == pytest.approx(precision_score(truth, scores > 0, average="samples"))
    assert figure(result, "hit_rate@5").value == pytest.approx((truth * scores).any(axis=1).mean())
    assert figure(result, "mrr@5").value == pytest.approx(
        np.mean([1 / (6 - best) if best else 0 for best in (truth * scores).max(axis=1)])
    )
    assert figure(result, "catalogue_coverage@5").value == pytest.approx(scores.any(axis=0).sum() / 160)
    assert result.per_user().filter(model="ease")["ndcg@5"].mean() == pytest.approx(figure(result, "ndcg@5").value)

    same = cr.evaluate(train, cr.EASE(), None, test=test, at=5, lists=served.recommend_all().drop("rank").reverse())
    assert figure(same, "ndcg@5", "ease", versus="lists").value == pytest.approx(0)


def test_rating_errors_equal_a_recount(halves):
    train, test = halves
    errors = cr.fit(train, "corngbr", None).predict(test).to_polars()["prediction"] - test["rating"]
    result = cr.evaluate(train, "corngbr", None, test=test)
    assert figure(result, "mae").value == pytest.approx(errors.abs().mean(), rel=1e-5)
    assert figure(result, "rmse").value == pytest.approx((errors**2).mean() ** 0.5, rel=1e-5)
    assert figure(result, "coverage").value == pytest.approx(errors.count() / len(errors))


@dataclass(frozen=True)
class Zeros(cr.Model, cr.Scorer):
    def fit(self, data, seed):
        return self

    def score(self, batch):
        return np.zeros((batch.size, batch.histories.strengths.width), np.float32)


def test_ties_and_empty_lists_score_nothing(halves):
    train, test = halves
    tied = pl.DataFrame({"user": 1, "item": range(1, 161), "score": 0.0})
    result = cr.evaluate(train, Zeros(), None, test=test, lists=tied)
    assert figure(result, "ndcg@10", "zeros").value == figure(result, "sampled_recall@10", "zeros").value == 0
    assert figure(result, "ndcg@10", "lists").value == 0
    assert any(f"skipped {600 - figure(result, 'ndcg@10', 'zeros').cases} users" in note for note in result.notes)


def test_a_filtered_out_item_is_a_miss():
    rows, items = "u a 5 home, v b 5 work, w a 5 home, w c 1 work", events("a red, b blue, c red", "item colour")
    train = cr.read(events(rows, "user item rating place"), items=items, context="place", features="colour")
    result = cr.evaluate(train, "toppop", ["filter", "none"], test=events("u b 5 home", "user item rating place"))
    for metric in ("recall@10", "sampled_recall@10"):
        assert [figure(result, metric, rerank=name).value for name in ("filter", "none")] == [0, 1]


def test_new_users_and_unseen_context_are_reported_apart(demo):
    result = cr.evaluate(demo, "ease", split="users", by="companion")
    assert figure(result, "ndcg@10", segment="cold").cases == figure(result, "ndcg@10").cases
    assert (
        sum(figure(result, "ndcg@10", slice=value).cases for value in ("alone", "friends", "kids", "partner"))
        == figure(result, "ndcg@10").cases
    )
    by_context = result.summary["ndcg@10 by context, for ease + boost"].to_polars()
    assert by_context.columns == ["context", "ease + boost", "ease + boost (no context)"]
    assert len(by_context) == 4
    test = events("1 150 5 dog, 1 151 5 kids, stranger 150 5 kids, 2 unheard 5 kids", "user item rating companion")
    assert figure(cr.evaluate(demo, "ease", test=test), "ndcg@10", segment="cold").cases == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"split": "time"}, "timestamps"),
        ({"split": "probe"}, "nothing to test"),
        ({"at": "0"}, "`at` is"),
        ({"folds": 1}, "`folds` is 1"),
        ({"repeats": 0}, "`repeats` is 0"),
        ({"by": "mood"}, "no context"),
        ({"split": "loo"}, "kfold"),
    ],
)
def test_what_cannot_be_measured_is_an_error(options, cause):
    with pytest.raises(cr.ContextRecError, match=cause):
        cr.evaluate(cr.read(events("u a 5, u b 4, v a 5")), **options)


@pytest.mark.parametrize(
    ("rows", "cause"), [("1 x 5 kids", "none of its items"), ("1 150 10 kids", "scale"), ("1 150 5", "companion")]
)
def test_a_test_table_must_match_the_events(demo, rows, cause):
    columns = ["user", "item", "rating", "companion"][: len(rows.split())]
    with pytest.raises(cr.ContextRecError, match=cause):
        cr.evaluate(demo, "toppop", test=events(rows, " ".join(columns)))
