"""Means and their intervals."""

import numpy as np
import pytest

from contextrec.metrics.estimates import Metric, resample


def test_intervals_match_the_normal_formula():
    values = np.random.default_rng(0).normal(1, 2, 2000)
    found = resample([Metric.over_cases(np.arange(2000), values, 2000)], 0)[0].estimate()
    assert found.high - found.low == pytest.approx(2 * 1.96 * values.std() / 2000**0.5, rel=0.1)


def test_a_constant_gain_is_clear_however_much_the_users_vary():
    user, values = np.arange(200), np.random.default_rng(0).normal(0, 5, 200)
    better, worse = resample([Metric.over_cases(user, values + 0.1, 200), Metric.over_cases(user, values, 200)], 0)
    gain = better.estimate(versus=worse)
    assert (gain.low, gain.value, gain.high) == pytest.approx((0.1, 0.1, 0.1), abs=1e-4)


def test_a_mean_over_users_weighs_each_user_once():
    user, values = np.array([0, 0, 0, 1]), np.array([1.0, 1.0, 1.0, 0.0])
    assert Metric.over_cases(user, values, 2).value == 0.75
    assert Metric.over_users(user, values, 2).value == pytest.approx(0.5)


def test_one_user_gives_no_interval():
    (resampled,) = resample([Metric.over_cases(np.array([3, 3]), np.array([1.0, 2.0]), 5)], 0)
    assert resampled.estimate() == (1.5, None, None, 2, 1)
