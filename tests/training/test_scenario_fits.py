"""Which scenarios a fit gives, what their rankers learn from, and their rules for seen items."""

import numpy as np
import polars as pl
import pytest

import contextrec as cr
from contextrec.data.event_log import JUST_NOW
from contextrec.models.cooccurrence import Cooccurrence
from contextrec.training import ranking, scenario_fit, scenarios
from contextrec.training.fit import fit_base
from contextrec.training.variations import varied

DAY = 86_400


def orders(users=150, seed=0):
    """Each customer orders every week: two staples of their own, and one pair of items that go together."""
    random, rows = np.random.default_rng(seed), []
    for user in range(users):
        staples = 100 + random.choice(30, 2, replace=False)
        for week in range(8):
            pair = 2 * random.integers(40)
            time = 1_700_000_000 + 7 * DAY * week + 600 * user
            rows += [(user, 8 * user + week, item, time) for item in (*staples, pair, pair + 1)]
    return pl.DataFrame(rows, schema=["user", "order", "item", "timestamp"], orient="row")


@pytest.fixture(scope="module")
def table():
    return orders()


@pytest.fixture(scope="module")
def shop(table):
    return cr.fit(cr.read(table))


def listed(recommender, *user, **request):
    return [int(row["item"]) for row in recommender.recommend(*user, explain=False, **request)]


@pytest.mark.parametrize(
    ("dropped", "expected"),
    [
        ([], ("home", "next", "cart", "again", "trending")),
        (["order"], ("home", "next", "again", "trending")),
        (["timestamp"], ("home", "next", "cart", "again")),
        (["order", "timestamp"], ("home", "again")),
    ],
)
def test_a_fit_gives_every_scenario_that_the_data_supports(dropped, expected):
    recommender = cr.fit(cr.read(orders(users=30).drop(dropped)))
    assert recommender.fitted.scenarios == expected
    assert all(listed(recommender, "3", scenario=name) for name in expected)


def test_a_scenario_that_the_data_lacks_says_what_it_needs(table):
    with pytest.raises(cr.ContextRecError, match="cart scenario needs orders"):
        cr.fit(cr.read(table.drop("order")), scenario="cart")
    with pytest.raises(cr.ContextRecError, match="again scenario needs users who take the same item"):
        cr.fit(cr.read(table.unique(["user", "item"])), scenario="again")


def test_each_scenario_has_its_rule_for_the_users_own_items(shop, table):
    own = table.filter(user=3)["item"]
    staples = set(own.filter(own >= 100))
    assert not set(listed(shop, "3", n=200)) & set(own)
    assert set(listed(shop, "3", n=2, include_seen=True)) == staples
    assert set(listed(shop, "3", n=2, scenario="next")) == staples
    assert set(listed(shop, "3", n=2, scenario="again")) == staples
    assert set(listed(shop, "3", n=200, scenario="again")) == set(own)


def test_a_cart_is_completed_and_never_listed(shop):
    assert listed(shop, cart=[10], n=1) == [11]
    assert not {10, 11} & set(listed(shop, "3", cart=[10, 11], n=200, include_seen=True))


def test_what_was_only_viewed_is_no_reorder(table):
    views = table.filter(pl.col("item") < 100).with_columns(event=pl.lit("view"))
    purchases = table.filter(pl.col("item") >= 100).with_columns(event=pl.lit("purchase"))
    recommender = cr.fit(cr.read(pl.concat([views, purchases]).drop("order")), scenario="again")
    assert set(listed(recommender, "3", scenario="again")) == set(purchases.filter(user=3)["item"])


def test_a_named_model_answers_the_scenarios_that_are_asked_for(table):
    data = cr.read(table)
    assert cr.fit(data, "ease", None).fitted.scenarios == ("home",)
    assert listed(cr.fit(data, "ease", None, scenario="cart"), cart=[10], n=1) == [11]


def test_a_plain_blend_weighs_context_where_that_gains():
    # After any of ten items comes item 100 on a phone, and item 200 at a desk.
    on_phone = np.arange(600) % 2 == 0
    visits = {
        "user": np.repeat(np.arange(600), 2),
        "item": np.column_stack([np.arange(600) // 60, np.where(on_phone, 100, 200)]).ravel(),
        "position": np.tile([1, 2], 600),
        "device": np.repeat(np.where(on_phone, "phone", "desk"), 2),
    }
    recommender = cr.fit(cr.read(visits, context="device"), scenario="next")
    assert listed(recommender, history=[3], scenario="next", context={"device": "phone"}, n=1) == [100]
    assert listed(recommender, history=[3], scenario="next", context={"device": "desk"}, n=1) == [200]


def test_habits_in_context_need_the_boost():
    random = np.random.default_rng(0)
    on_phone = random.random((200, 20)) < 0.5
    items = (np.arange(200)[:, None] + 50 * on_phone) % 200
    devices = np.where(on_phone, "phone", "desk").ravel()
    data = cr.read({"user": np.repeat(np.arange(200), 20), "item": items.ravel(), "device": devices}, context="device")
    with_context, without = cr.fit(data, scenario="again"), cr.fit(data, rerank=None, scenario="again")

    def first(recommender, device):
        return listed(recommender, "7", scenario="again", context={"device": device}, n=1)

    assert (first(with_context, "desk"), first(with_context, "phone")) == ([7], [57])
    assert first(without, "desk") == first(without, "phone")


@pytest.mark.parametrize("task", [scenarios.REPEATS, scenarios.NEXT, scenarios.CART], ids=lambda task: task.label)
@pytest.mark.parametrize("timed", [True, False])
def test_no_source_is_fitted_on_the_orders_that_a_ranker_learns_from(table, task, timed):
    # Each order gets an item of its own, which gives it away wherever it appears.
    marks = table.unique("order").with_columns(item=1000 + pl.col("order"))
    data = cr.read(pl.concat([table, marks]).drop([] if timed else ["timestamp"]))
    is_mark = np.array(data.items.ids, int) >= 1000
    folds = task.folds(fit_base(data, cr.Auto(), seed=0, scenarios=["next"]).held_out)
    assert folds
    for fold in folds:
        wanted = fold.cases.relevant.indices
        assert is_mark[wanted].any()
        assert not fold.train.item_events[wanted[is_mark[wanted]]].any()
        asked = fold.cases.queries.histories.strengths.dense() > 0
        assert not (asked & (fold.cases.relevant.dense() > 0))[:, is_mark].any()


def test_varied_cases_keep_their_carts_and_only_lose_history(table):
    (fold,) = scenarios.CART.folds(fit_base(cr.read(table), cr.Auto(), seed=0, scenarios=["cart"]).held_out)
    before, after = fold.cases.queries, varied(fold.cases, fold.train, seed=0).queries
    had, has, carts = (
        before.histories.strengths.dense() > 0,
        after.histories.strengths.dense() > 0,
        before.carts.dense() > 0,
    )
    assert (carts <= has).all() and (has <= had).all()
    assert 0.2 < (has == carts).all(axis=1).mean() < 0.5
    assert (after.events.time == JUST_NOW).sum() > carts.sum()


def test_a_source_that_scenarios_share_is_fitted_once(table, monkeypatch):
    data, sizes, fit = cr.read(table), [], Cooccurrence.fit
    monkeypatch.setattr(Cooccurrence, "fit", lambda self, part, seed: sizes.append(len(part)) or fit(self, part, seed))
    cr.fit(data, scenario=["next", "cart"])
    assert sizes.count(len(data)) == 1


def test_one_time_for_all_of_a_users_events_is_no_order(table):
    exported = table.drop("order").with_columns(timestamp=pl.col("timestamp").max().over("user"))
    recommender = cr.fit(cr.read(exported), validation="random")
    assert recommender.scenarios == ("home", "again", "trending")
    own = exported.filter(user=3)["item"]
    assert set(listed(recommender, "3", scenario="again", n=2)) == set(own.filter(own >= 100))


def test_users_who_share_a_date_do_not_share_the_order_of_its_events():
    # Everyone takes items 0 and 1 on one day, along with an item of their own.
    users = np.arange(400)
    items = np.column_stack([0 * users, 0 * users + 1, 2 + users]).ravel()
    data = cr.read({"user": users.repeat(3), "item": items, "date": ["2026-01-05"] * len(items)})
    in_order = np.array(data.items.ids, int)[data.ordered.events.item]
    assert 0.4 < in_order[in_order < 2][::2].mean() < 0.6


def test_carts_are_held_out_where_all_orders_have_one_time(table):
    data = cr.read(table.with_columns(timestamp=1_700_000_000))
    assert scenarios.CART.folds(fit_base(data, cr.Auto(), seed=0, scenarios=["cart"]).held_out)


@pytest.mark.parametrize("scenario", [None, "again"])
def test_random_validation_needs_no_readable_times(scenario):
    data = cr.read(orders(users=30).with_columns(timestamp=pl.lit("soon")))
    assert listed(cr.fit(data, scenario=scenario, validation="random"), "3", scenario="again")


@pytest.fixture
def trees_always_win(monkeypatch):
    monkeypatch.setattr(ranking, "LEAST_CASES", 1)
    monkeypatch.setattr(ranking, "LEAST_EVENTS", 1)
    monkeypatch.setattr(scenario_fit, "WIN_ERRORS", -99)


def test_include_seen_shows_seen_items_under_a_ranker_too(trees_always_win):
    data = cr.datasets.demo()
    ranked, plain = cr.fit(data, scenario="home"), cr.fit(data, scenario="home", ranker=False)
    assert ranked.fitted.pipeline.ranker is not None
    with_seen = listed(ranked, "42", include_seen=True)
    assert with_seen == listed(plain, "42", include_seen=True)
    assert set(with_seen) - set(listed(ranked, "42", n=1000))


def note_of(recommender, code):
    (note,) = [note for note in recommender.notes if note.code == code]
    return note


def test_the_notes_of_home_tell_of_the_ranker_that_serves_it(trees_always_win):
    recommender = cr.fit(cr.datasets.demo(), scenario="home")
    assert "for the chosen model alone" in note_of(recommender, "scenario_ranker")
    assert note_of(recommender, "context_gain").fields["known"] == "the ranker weighs it"
    default = note_of(recommender, "novelty_default").fields["known"]
    assert default == recommender.fitted.pipeline.novelty.known
    assert sum("Novelty defaults" in note for note in recommender.notes) == 1


def test_a_batch_gives_the_reasons_of_single_calls_under_the_ranker_of_ratings(trees_always_win):
    lines = cr.datasets.shop().to_polars().unique(["user", "item"], keep="first", maintain_order=True)
    ratings = lines.with_columns(rating=np.random.default_rng(0).integers(1, 6, len(lines)))
    recommender = cr.fit(cr.read(ratings), scenario="home")
    users = [str(user) for user in range(1, 61)]
    batch = recommender.recommend_many({"user": users}, n=3, explain=True)
    assert batch["reason"].to_list() == [row.reason for user in users for row in recommender.recommend(user, n=3)]


def test_the_filter_does_not_handicap_the_rival_of_the_trees(trees_always_win):
    data = cr.datasets.demo()
    filtered, plain = (cr.fit(data, rerank=rerank, scenario="home", tune=True) for rerank in ("filter", None))
    assert note_of(filtered, "scenario_ranker") == note_of(plain, "scenario_ranker")


def test_a_blend_that_could_not_be_tuned_says_so(table):
    hurried = cr.fit(cr.read(table), scenario="cart", time_budget=0.001)
    assert note_of(hurried, "scenario_blend").fields["lacking"] == "time"
    one_order = cr.fit(cr.read(table.head(4)), scenario="cart")
    assert note_of(one_order, "scenario_blend").fields["lacking"] == "data"
