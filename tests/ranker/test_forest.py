"""Trees as plain arrays, against LightGBM's own predictions."""

import lightgbm
import numpy as np
import pytest

from contextrec.ranker.forest import Forest
from contextrec.training.boosting import DEPTH, PARAMETERS


@pytest.fixture(scope="module")
def grown():
    random = np.random.default_rng(0)
    features = random.random((5, 4000), np.float32)
    features[3] = random.integers(-1, 3, 4000)  # values that lie exactly on what a threshold divides
    labels = features[0] * features[1] + 0.2 * (features[3] == 0) + 0.1 * random.random(4000) > 0.4
    parameters = PARAMETERS | {"objective": "binary", "num_leaves": 24}
    booster = lightgbm.train(parameters, lightgbm.Dataset(features.T, labels), num_boost_round=30)
    return booster, Forest.of_lightgbm(booster.dump_model(), list("abcde"), DEPTH), features


def test_sums_are_lightgbms_raw_scores(grown):
    booster, forest, features = grown
    expected = booster.predict(features.T, raw_score=True, num_threads=1)
    np.testing.assert_allclose(forest.sums(features), expected, atol=1e-5)


def test_rounds_join_up_to_the_whole_forest(grown):
    booster, forest, features = grown
    dumps = [booster.dump_model(start_iteration=start, num_iteration=10) for start in (0, 10, 20)]
    joined = Forest.joined([Forest.of_lightgbm(dump, forest.feature_names, DEPTH) for dump in dumps])
    np.testing.assert_array_equal(joined.sums(features), forest.sums(features))


def test_contributions_add_up_and_go_to_the_features_that_matter(grown):
    _, forest, features = grown
    contributions = forest.contributions(features)
    np.testing.assert_allclose(contributions.sum(axis=1) + forest.values[:, 0].sum(), forest.sums(features), atol=1e-4)
    sizes = np.abs(contributions).mean(axis=0)
    assert sizes[[0, 1, 3]].min() > 5 * sizes[[2, 4]].max()
