"""The users who would most like an item."""

import numpy as np
import polars as pl
import pytest
from support import Server, data_of, random_ratings, rows_of

import contextrec as cr
from contextrec.data import splits
from contextrec.pipeline import audience

TEA, TOOLS = [f"tea{number}" for number in range(8)], [f"tool{number}" for number in range(30)]


def users_of(rows):
    return [row["user"] for row in rows]


@pytest.fixture(scope="module")
def shop():
    """Tea drinkers, tool buyers, one user who has nearly everything, a guest, and a tea that nobody has yet."""
    random = np.random.default_rng(0)
    owned = {f"drinker{number}": random.choice(TEA, 4, replace=False) for number in range(30)}
    owned |= {f"builder{number}": random.choice(TOOLS, 12, replace=False) for number in range(30)}
    owned |= {"collector": TEA[1:] + TOOLS, None: TEA[1:]}
    events = pl.DataFrame(
        [(user, str(item), f"visit-{user}") for user, items in owned.items() for item in items],
        schema=["user", "item", "session"],
        orient="row",
    )
    items = pl.DataFrame({"item": [*TEA, "newtea", *TOOLS], "aisle": ["tea"] * 9 + ["tools"] * 30})
    recommender = cr.fit(cr.read(events, items=items, features="aisle"), "ease", None)
    return recommender, {user for user, items in owned.items() if "tea0" in items}


def test_the_scores_are_those_of_the_dense_formula(monkeypatch):
    monkeypatch.setattr(audience, "CHUNK", 7)
    ratings = random_ratings()
    recommender = cr.fit(data_of(ratings), "toppop", None)
    likes = ratings * (ratings > recommender.fitted.pipeline.disliked)
    assert (likes != ratings).any()
    weights = ((likes[:, 3] > 0) / (ratings > 0).sum(axis=1)) @ likes
    weights[3] = 0
    profile = weights / np.sqrt((likes > 0).sum(axis=0))
    cosines = likes @ profile / np.linalg.norm(profile) / np.linalg.norm(ratings, axis=1)
    expected = [user for user in np.argsort(-cosines) if not ratings[user, 3]][:10]

    rows = recommender.audience(3, n=10)
    assert [(row.item, row.rank, row.user) for row in rows] == [("3", n + 1, str(u)) for n, u in enumerate(expected)]
    assert [row.score for row in rows] == pytest.approx(cosines[expected], rel=1e-4)


def test_taste_wins_over_a_long_history_and_owners_and_guests_are_left_out(shop):
    recommender, owners = shop
    rows = recommender.audience("tea0", n=1000)
    kinds = [user.rstrip("0123456789") for user in users_of(rows)]
    assert kinds == ["drinker"] * (30 - len(owners)) + ["collector"] + ["builder"] * 30
    assert owners.isdisjoint(users_of(rows))
    assert [note.code for note in rows.notes] == ["audience_filled"]


def test_an_item_with_no_events_goes_by_similar_items(shop):
    rows = shop[0].audience("newtea", n=30)
    assert all(user.startswith("drinker") for user in users_of(rows)) and len(rows) == 30
    assert [note.code for note in rows.notes] == ["audience_of_new_item"]


def test_it_finds_more_later_users_than_the_most_active_do(demo):
    train, test = splits.by_share(demo, 0.2, seed=0)[:2]
    recommender, lengths = cr.fit(train, "toppop", None), np.bincount(train.user)
    found = by_activity = 0
    for item in range(0, len(demo.items), 2):
        takers = test.user[test.item == item]
        others = np.setdiff1d(np.arange(len(lengths)), train.user[train.item == item])
        by_activity += np.isin(others[np.argsort(-lengths[others])[:30]], takers).sum()
        found += np.isin(train.users.indices(users_of(recommender.audience(demo.items.ids[item], n=30))), takers).sum()
    assert found > 1.2 * by_activity


def test_an_unknown_item_is_an_error(shop):
    with pytest.raises(cr.ContextRecError, match="Unknown item 'coffee'"):
        shop[0].audience("coffee")


def test_the_service_and_the_command_honour_live_events_and_erasures(shop, tmp_path):
    model = tmp_path / "shop.crec"
    shop[0].save(model)
    erased, buyer, only_shown, *_ = before = users_of(shop[0].audience("tea0"))
    with Server("serve", model) as server:
        assert users_of(server.post("/audience", {"item": "tea0"})["items"]) == before
        server.http.delete(f"/users/{erased}")
        events = [
            {who: name, "item": item} for who, name in [("user", "newcomer"), ("session", "s9")] for item in TEA[1:]
        ]
        server.post("/events", [*events, {"user": buyer, "item": "tea0"}])
        server.post("/events", [{"user": only_shown, "item": "tea0", "event": "impression"}])
        after = users_of(server.post("/audience", {"item": "tea0"})["items"])
        server.post("/audience", {"item": "coffee"}, status=422)
        server.post("/items", [{"item": "addedtea", "aisle": "tea"}])
        server.post("/events", [{"user": "newcomer", "item": "addedtea"}])
        for_added = users_of(server.post("/audience", {"item": "addedtea", "n": 20})["items"])
        assert [user.rstrip("0123456789") for user in for_added] == ["drinker"] * 20
    assert after[0] == "newcomer" and set(after[1:]) == set(before) - {erased, buyer}
    assert users_of(rows_of("audience", model, "tea0", "-n", 5)) == after[:5]
