"""The paper's recall on a sample of the cases, where scoring every item for all of them would take too long."""

import numpy as np
import pytest

import contextrec as cr
from contextrec.data import splits
from contextrec.metrics import ranks
from contextrec.metrics.cases import Cases
from contextrec.metrics.lists import ListMetrics, Segment
from contextrec.models import retrieval

SAMPLE = 100


@pytest.mark.parametrize("model", ["puresvd", "rp3beta", "toppop"])
def test_a_sample_is_counted_as_all_are_and_every_case_keeps_its_list(model, monkeypatch):
    split = splits.by_share(cr.datasets.demo(), 0.2, seed=0)
    cases, negatives = Cases.of(split), ranks.NegativePool.of(split)
    pipeline = cr.fit(split.train, model, None).fitted.pipeline
    whole = ranks.rank(pipeline, cases, 10, negatives=negatives)
    assert whole.counted is None

    monkeypatch.setattr(retrieval, "LEAST_ITEMS", 1)
    monkeypatch.setattr(ranks, "LEAST_ITEMS", 1)
    monkeypatch.setattr(ranks, "MOST_COUNTED_SCORES", 0)
    monkeypatch.setattr(ranks, "LEAST_COUNTED_QUERIES", SAMPLE)
    sampled = ranks.rank(pipeline, cases, 10, negatives=negatives)
    assert sampled.counted.sum() == SAMPLE < len(cases)
    np.testing.assert_array_equal(sampled.items, whole.items)

    query = cases.relevant.rows()
    in_sample = sampled.counted[query]
    chances = ranks.sampled_hits(whole.ahead[in_sample], negatives.sizes[cases.user[query[in_sample]]], at=[10])
    ((_, recall),) = ListMetrics(split.train, cases, sampled, negatives).sampled_recall(Segment("all"), at=[10])
    assert recall.cases == in_sample.sum()
    assert recall.value == pytest.approx(chances.mean())
