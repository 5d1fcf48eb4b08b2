"""The metrics of lists and of predictions, against sums done by hand."""

import numpy as np
import pytest

from contextrec.metrics.lists import accuracy, error_figures


def test_accuracy_of_two_lists():
    found = np.array([[False, True, False, True], [False, False, False, True]])
    metrics = accuracy(found, wanted=np.array([2, 1]), n=3)
    second_place = 1 / np.log2(3)
    assert metrics["ndcg"] == pytest.approx([second_place / (1 + second_place), 0])
    assert metrics["recall"] == pytest.approx([1 / 2, 0])
    assert metrics["precision"] == pytest.approx([1 / 3, 0])
    assert metrics["hit_rate"] == pytest.approx([1, 0])
    assert metrics["mrr"] == pytest.approx([1 / 2, 0])


def test_errors_cover_only_the_answered_cases():
    metrics = error_figures(np.array([0, 1, 1]), np.array([3.0, np.nan, -4.0]), users=2)
    values = {name: metric.value for name, metric in metrics.items()}
    assert values == pytest.approx({"coverage": 2 / 3, "mae": 3.5, "rmse": 12.5**0.5})
