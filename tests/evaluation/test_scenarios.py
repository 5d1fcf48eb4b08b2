"""`evaluate` for each scenario: its cases, splits, rivals and controls."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support import events, figure, ids, run

import contextrec as cr
from contextrec.data import splits
from contextrec.evaluation.protocol import Protocol, default_split
from contextrec.evaluation.scenarios import Scenario
from contextrec.evaluation.setups import ContextControls
from contextrec.training import ranking, scenario_fit
from contextrec.training.auto import Auto
from contextrec.training.fit import finish, fit_base


@pytest.mark.parametrize("split", ["last", "time", "random", "kfold", "users", "probe"])
@pytest.mark.parametrize(
    ("scenario", "rules"),
    [
        ("home", []),
        ("next", ["successors", "own most bought"]),
        ("cart", ["same-order cosine"]),
        ("again", ["own most bought"]),
        ("trending", ["recent popularity"]),
    ],
)
def test_every_split_measures_every_scenario_against_its_rules(orders, scenario, rules, split):
    options = {"scenario": scenario, "split": split, "folds": 2, "at": 10}
    if split in ("users", "probe"):
        options["test_share"] = 0.5  # enough users for a verdict
    if (scenario, split) == ("again", "users"):
        with pytest.raises(cr.ContextRecError, match="nothing to test"):
            cr.evaluate(cr.read(orders), "toppop", None, **options)
        return
    result = cr.evaluate(cr.read(orders), "toppop", None, **options)
    rivals = [line.fields["rival"] for line in result.verdict.fields["lines"] if line.code == "comparison"]
    assert rivals == ["popularity", *rules]
    leaks = split == "last" or (scenario != "home" and split != "time")
    assert ("future_leaks" in [note.code for note in result.notes]) == leaks


def test_next_is_measured_on_the_served_lists():
    random = np.random.default_rng(0)
    paths = {f"u{user}": (np.cumsum(random.integers(1, 4, 6)) + user) % 30 for user in range(200)}
    rows = [(user, str(item), place) for user, path in paths.items() for place, item in enumerate(path)]
    table = pl.DataFrame(rows, schema=["user", "item", "position"], orient="row")
    train = cr.read(table.filter(pl.col("position") < 5))
    served = cr.fit(train, "transitions", None, scenario="next")
    reciprocal_ranks = []
    for user, path in paths.items():
        listed = ids(served.recommend(user, n=10, scenario="next"))
        reciprocal_ranks.append(1 / (listed.index(str(path[-1])) + 1) if str(path[-1]) in listed else 0)

    by_split = cr.evaluate(cr.read(table), "transitions", None, scenario="next")
    # A test table follows the training events, although its own positions start again.
    test = table.filter(position=5).with_columns(position=0)
    by_table = cr.evaluate(train, "transitions", None, scenario="next", test=test)
    for result in (by_split, by_table):
        assert figure(result, "mrr@10", "transitions").value == pytest.approx(np.mean(reciprocal_ranks))


def test_a_test_tables_timestamps_order_its_events():
    train = cr.read(events("u a 10, u b 20, v a 10, v b 20, v c 30, v d 40", "user item timestamp"))
    test = events("u d 60, u c 50", "user item timestamp")
    result = cr.evaluate(train, "toppop", None, scenario="next", test=test, at=1)
    assert figure(result, "hit_rate@1", "successors").value == 1
    assert figure(result, "hit_rate@1", "successors").cases == 2


def test_again_counts_only_repeats(orders):
    customers = orders.drop_nulls()
    last = customers.filter(pl.col("order") == pl.col("order").max().over("user"))
    repeats = last.join(customers.join(last, on="order", how="anti"), on=["user", "item"], how="semi")
    result = cr.evaluate(cr.read(customers), "toppop", None, scenario="again", split="last", at=40)
    assert figure(result, "sampled_recall@40", "toppop").cases == len(repeats) < len(last)
    assert figure(result, "recall@40", "toppop").value == 1


def test_again_takes_no_view_for_a_purchase():
    rows = "u a view 1, u b purchase 2, u b purchase 3, u c purchase 4, u a purchase 5, u b purchase 6, u c view 7"
    data = cr.read(events(rows, "user item event position"))
    cases = Scenario("again").cases(splits.divide(data, data.position > np.sort(data.position)[3]), seed=0)
    assert [data.items.ids[item] for item in cases.relevant.indices] == ["b"]


def test_guests_and_customers_carts_are_reported_apart(orders):
    data = cr.read(orders)
    held_out = orders.filter(pl.col("order") > splits.by_time(data, 0.3).train.order.max())
    carts = held_out.group_by("order").agg(pl.col("user").first(), pl.len()).filter(pl.col("len") > 1)
    result = cr.evaluate(data, "toppop", None, scenario="cart", split="time", test_share=0.3)
    assert figure(result, "ndcg@10", "toppop", segment="guests").cases == carts["user"].null_count()
    assert figure(result, "ndcg@10", "toppop", segment="customers").cases == carts["user"].count()


def test_a_random_split_keeps_orders_whole_and_in_their_order(orders):
    protocol = Protocol.named("random", scenario=Scenario("cart"))
    (train, test), _ = next(protocol.splits(cr.read(orders), seed=0))
    (_, reversed_test), _ = next(protocol.splits(cr.read(orders.reverse()), seed=0))
    assert not set(train.order) & set(test.order)
    assert set(test.order) == set(reversed_test.order)
    assert len(set(test.order)) == pytest.approx(0.2 * 600, rel=0.2)
    assert train.time is not None


def test_the_default_split_suits_the_scenario(orders):
    customers, guests = cr.read(orders), cr.read(orders.drop("user", "timestamp"))
    chosen = [default_split(customers, Scenario(name), allow_time=True) for name in ("next", "again", "trending")]
    assert chosen == ["last", "last", "time"]
    assert default_split(guests, Scenario("cart"), allow_time=True) == "users"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scenario": "nxt"}, "next"),
        ({"scenario": "trending"}, "needs events at different times"),
        ({"scenario": "cart", "lists": events("u1 i1 1", "user item rank")}, "cannot answer a cart"),
        ({"scenario": "next", "test": events("u1 i1, u1 i2", "user item")}, "in what order"),
        ({"split": "last", "test_share": 0.1}, "one step of each user"),
    ],
)
def test_what_a_scenario_cannot_measure_is_an_error(orders, options, cause):
    with pytest.raises(cr.ContextRecError, match=cause):
        cr.evaluate(cr.read(orders.drop("timestamp")), "toppop", **options)


@pytest.mark.parametrize("with_trees", [False, True])
def test_the_controls_of_context_reach_sources_and_ranker(orders, monkeypatch, with_trees):
    if with_trees:  # this shop is too small for trees to be tried, or to win
        monkeypatch.setattr(ranking, "LEAST_CASES", 1)
        monkeypatch.setattr(ranking, "LEAST_EVENTS", 1)
        monkeypatch.setattr(scenario_fit, "gain_lower_bound", lambda *gains: 1)
    data, scenario = cr.read(orders, context="daypart"), Scenario("next")
    base = fit_base(data, Auto(), 0, scenarios=["next"])
    real = scenario.pipeline(finish(base, "boost"))
    real = replace(real, novelty=replace(real.novelty, known=0.123))
    controls = ContextControls(base, scenario)
    blind, shuffled = controls.without_context(real), controls.with_shuffled_context(real, cr.ContextBoost())
    assert [pipeline.ranker is not None for pipeline in (real, blind, shuffled)] == [with_trees] * 3
    assert blind.novelty.known == shuffled.novelty.known == 0.123

    def change_with_the_daypart(pipeline):
        users = np.flatnonzero(~data.guests)
        queries = [
            data.queries(users, context=np.full((len(users), 1), data.context.keys[0].code(daypart)))
            for daypart in ("morning", "evening")
        ]
        scorer = pipeline.scorer
        morning, evening = (
            scorer.score(query) if pipeline.ranker is None else pipeline.ranker.rank(query, None).dense()
            for query in queries
        )
        return np.nansum(np.abs(morning - evening))

    assert change_with_the_daypart(blind) == 0
    assert change_with_the_daypart(shuffled) < change_with_the_daypart(real)


@pytest.mark.parametrize("scenario", ["next", "cart", "again", "trending"])
def test_the_report_has_each_scenarios_rules_and_examples(orders, scenario, tmp_path):
    result = cr.evaluate(cr.read(orders), "toppop", None, scenario=scenario, report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    title = {"next": "Next-item", "cart": "Cart", "again": "Buy-again", "trending": "Trending"}[scenario]
    assert f"<h1>{title} lists" in page
    assert "A heavier user" in page
    assert all(f">{row.model}<" in page for row in result)


def test_the_command_takes_a_scenario(orders, tmp_path):
    orders.write_csv(tmp_path / "orders.csv")
    done = run("evaluate", tmp_path / "orders.csv", "--scenario", "cart", "--split", "last", "--model", "toppop")
    assert "same-order cosine" in done.stdout
