"""What the default fit leaves out, to save time and memory."""

import weakref
from dataclasses import replace

import numpy as np
import polars as pl

import contextrec as cr
from contextrec.models.cooccurrence import Cooccurrence
from contextrec.pipeline.options import ListOptions
from contextrec.training import blending, model_search, ranking, scenario_fit
from contextrec.training.candidates import search_spaces
from contextrec.training.sources import SourceConditions, for_home, with_neighbors_in_memory
from contextrec.training.tuning import harmless_novelty
from contextrec.training.validation import AT, Validation

GB = 2**30


def events(users, items, each):
    user = np.arange(users * each) // each
    item = np.random.default_rng(0).permutation(len(user)) % items
    return cr.read(pl.DataFrame({"user": user, "item": item}))


def starts(data, memory=GB):
    return {space.start.name(): space.start for space in search_spaces(data, memory)}


def test_ease_is_left_out_where_few_items_share_users():
    assert "ease" not in starts(events(users=2000, items=2000, each=4))
    assert "ease" in starts(events(users=2000, items=2000, each=40))
    assert "ease" in starts(events(users=200, items=500, each=4))


def test_neighbour_models_shrink_to_the_memory_that_there_is():
    data = events(users=2000, items=2000, each=4)
    memory = cr.RP3beta(neighbors=50).memory(data)
    assert starts(data, memory)["rp3beta"].neighbors == 20

    conditions = SourceConditions(data, hides_seen=True, uses_context=False, memory=memory, chosen=cr.RP3beta())
    models = [with_neighbors_in_memory(plan, conditions).model for plan in for_home(conditions)]
    assert models[:2] == [cr.RP3beta(), Cooccurrence(neighbors=50)]


def test_gfcf_is_a_source_only_on_a_large_catalogue():
    def has_gfcf(data):
        conditions = SourceConditions(data, hides_seen=True, uses_context=False, memory=GB, chosen=cr.RP3beta())
        return any(isinstance(plan.model, cr.GFCF) for plan in for_home(conditions))

    assert has_gfcf(events(users=4000, items=12_000, each=4))
    assert not has_gfcf(events(users=4000, items=2000, each=4))


def test_a_time_budget_lifts_the_limit_on_tuning(demo, monkeypatch):
    fitted_settings = set()
    fit = cr.EASE.fit

    def noted_fit(model, *arguments):
        fitted_settings.add(model)
        return fit(model, *arguments)

    monkeypatch.setattr(cr.EASE, "fit", noted_fit)
    monkeypatch.setattr(model_search, "TUNING_SECONDS", 0)
    cr.fit(demo, cr.Auto(ranker=False), None, scenario="home")
    assert len(fitted_settings) == 1
    cr.fit(demo, cr.Auto(ranker=False, time_budget=600), None, scenario="home")
    assert len(fitted_settings) > 1


def test_new_users_share_the_list_of_their_context(demo):
    fold = Validation.of_new_users(demo, seed=0).folds[0]
    reranker = cr.fit(demo, "toppop").fitted.pipeline.reranker
    pipeline = replace(fold.plain, reranker=reranker)
    one_by_one = pipeline.lists(fold.cases.queries, ListOptions(AT)).items
    assert 1 < len(np.unique(one_by_one, axis=0)) < len(one_by_one)
    assert np.array_equal(fold.lists(pipeline, novelty=None), one_by_one)


def test_a_sampled_fold_grows_around_its_sample(demo):
    small = Validation.of_known_users(demo, seed=0, by_time=False, queries=50).folds[0]
    large = small.enlarged(200, seed=0)
    assert (len(small.cases), len(large.cases)) == (50, 200)
    assert large.train is small.train and set(small.cases.user) < set(large.cases.user)


def test_a_home_ranker_must_gain_more_for_more_users(demo, monkeypatch):
    monkeypatch.setattr(ranking, "LEAST_CASES", 0)
    monkeypatch.setattr(ranking, "LEAST_EVENTS", 0)
    monkeypatch.setattr(scenario_fit, "WIN_ERRORS", -20)  # the trees win, unless much more is asked of them
    monkeypatch.setattr(scenario_fit, "AMPLE_GAIN", np.inf)

    def outcome():
        return cr.fit(demo, rerank=None, scenario="home").notes[-1].code

    assert outcome() == "scenario_ranker"
    monkeypatch.setattr(scenario_fit, "USERS_A_PERCENT", 1)
    assert outcome() == "validation_score"  # with no times, none are grown
    monkeypatch.setattr(scenario_fit, "TIMELESS_GAIN", np.inf)
    assert outcome() == "scenario_blend"


def test_with_many_users_equal_models_are_joined_only_for_a_clear_gain(demo, monkeypatch):
    monkeypatch.setattr(blending, "ADDITION_ERRORS", np.inf)  # no gain is clear
    monkeypatch.setattr(blending, "ALONE_ERRORS", np.inf)

    def parts():
        return len(cr.fit(demo, cr.Auto(ranker=False), None, scenario="home").model.terms())

    assert parts() > 1
    monkeypatch.setattr(blending, "MANY_USERS", len(demo.users))
    assert parts() == 1


def test_a_large_fit_frees_each_fold_before_the_next_and_gives_the_same_lists(monkeypatch):
    monkeypatch.setattr(ranking, "LEAST_CASES", 0)
    monkeypatch.setattr(ranking, "LEAST_EVENTS", 0)
    data = cr.datasets.shop()
    usual = cr.fit(data)

    earlier_folds, still_held = [], []
    prepare = scenario_fit.ScenarioFit._prepare

    def noted_prepare(fit, task):
        still_held.extend(train for train in earlier_folds if train() is not None)
        earlier_folds.extend(weakref.ref(fold.train) for fold, _ in fit.bench.folds(task))
        return prepare(fit, task)

    monkeypatch.setattr(scenario_fit.ScenarioFit, "_prepare", noted_prepare)
    monkeypatch.setattr(scenario_fit, "MOST_KEPT_EVENTS", 0)
    lean = cr.fit(data)
    assert len(earlier_folds) >= 4 and not still_held
    for scenario in ("home", "next", "again"):
        assert lean.recommend_all(scenario=scenario).equals(usual.recommend_all(scenario=scenario))


def test_a_default_novelty_needs_proof_that_it_is_harmless():
    base = np.full(1600, 0.25)

    def chosen(spread):
        """The mean of the gains stays, so only their noise can speak against a step."""
        return harmless_novelty(lambda _: base + spread * np.resize([1, -1], len(base)), base)

    assert chosen(spread=0.01) > 0
    assert chosen(spread=0.04) == 0  # a loss of 0.8% is within the interval
