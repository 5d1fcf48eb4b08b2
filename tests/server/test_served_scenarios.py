"""Scenarios over HTTP, on the command line and on a cluster, in real processes."""

import json

import polars as pl
import pytest
from support import Server, ids, rows_of, run

import contextrec as cr
from contextrec.core.scenarios import SCENARIOS
from contextrec.io.synthetic_shop import shop_tables
from contextrec.server.warm import warm_up


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "shop.crec"
    cr.fit(cr.datasets.shop()).save(path)
    return path


@pytest.fixture(scope="module")
def shop(model):
    return cr.load(model, events=None)


@pytest.fixture(scope="module")
def server(model):
    with Server("serve", model) as server:
        yield server


def test_answers_equal_the_librarys(server, shop):
    queries = [{"user": "1", "scenario": scenario} for scenario in SCENARIOS]
    queries += [{"cart": ["flour", "tea"]}, {"cart": []}, {"history": ["tea", "pots", "tea"], "scenario": "next"}]
    for query in queries:
        assert server.post("/recommend", query)["items"] == list(shop.recommend(**query))
    assert server.post("/recommend", {"scenario": "soon"}, 422)["field"] == "scenario"
    assert server.http.get("/about").json()["scenarios"] == list(SCENARIOS)


def test_live_events_count_in_their_order(server, shop):
    lists = []
    for user, history in (("ann", ["pots", "trowel"]), ("bob", ["trowel", "pots"])):
        server.post("/events", [{"user": user, "item": item} for item in history])
        lists.append(server.listed(user=user, scenario="next"))
        assert lists[-1] == ids(shop.recommend(history=history, scenario="next"))
    assert lists[0] != lists[1]

    server.post("/events", [{"user": "cy", "item": item, "order": 7} for item in ("pots", "trowel")])
    as_one_order = ids(shop.recommend(cart=["pots", "trowel"], scenario="next", n=5))
    assert server.listed(user="cy", scenario="next", exclude=["pots", "trowel"], n=5) == as_one_order


def test_a_model_without_home_is_fitted_and_served(tmp_path):
    shop_tables()[0].write_csv(tmp_path / "orders.csv")
    path = tmp_path / "m.crec"
    done = run("fit", tmp_path / "orders.csv", "--scenario", "cart", "--scenario", "next", "-o", path)
    assert done.stderr.endswith("scenarios: next, cart.\n")
    with Server("serve", path) as server:
        assert server.listed(cart=["flour"])[0] == "yeast"
        assert server.post("/similar", {"item": "flour"})["items"]
        for query in ({}, {"scenario": "again"}):
            error = server.post("/recommend", query, 422)
            assert (error["code"], error["field"]) == ("scenario_not_fitted", "scenario")


def test_warming_up_keeps_scores_that_depend_on_the_request():
    lines = shop_tables()[0]
    recommender = cr.fit(cr.read(lines, context=["daypart"]), "repeats", None)
    query = {"user": "1", "include_seen": True, "context": {"timestamp": "2024-06-01T09:00"}}
    assert warm_up(recommender, shared=None).recommend(**query) == recommender.recommend(**query)


def test_commands_equal_the_library(model, shop):
    history = ["--history", "tea", "--history", "pots", "--history", "tea"]
    expected = shop.recommend(history=["tea", "pots", "tea"], scenario="next")
    assert rows_of("recommend", model, *history, "--scenario", "next") == json.loads(json.dumps(list(expected)))
    listed = rows_of("recommend", model, "--user", 1, "--cart", "flour", "--cart", "tea")
    assert ids(listed) == ids(shop.recommend(1, cart=["flour", "tea"]))
    assert "--cart" in run("recommend", model, "--all", "--cart", "tea", status=2).stderr


def test_the_live_store_is_no_output(server, model):
    store = model.with_name("shop.events.db")
    assert "one of the inputs" in run("recommend", model, "-o", f"sqlite:///{store}#events", status=2).stderr


def test_a_cluster_lists_a_scenario_for_the_customers(model, shop, tmp_path):
    cr.write_lists(model, tmp_path / "lists", events=None, n=2, scenario="again")
    written = pl.read_parquet(tmp_path / "lists/*.parquet").select("user", "item")
    assert written.equals(shop.recommend_all(n=2, scenario="again").select("user", "item"))
    with pytest.raises(cr.ContextRecError, match="sqlite://ann@/lists#all is a URL"):
        cr.write_lists(model, "sqlite://ann:secret@/lists#all")
