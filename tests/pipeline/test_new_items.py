"""Items with no events, listed at the fit or added since: in lists, in `similar`, under rules, and in `evaluate`."""

import numpy as np
import polars as pl
import pytest
from support import figure, ids, rows_of

import contextrec as cr
from contextrec.data import splits
from contextrec.data.text_index import ItemVectors, TextIndex
from contextrec.io.read_item_updates import read_item_updates
from contextrec.live.records import LiveEvent
from contextrec.live.writer import EventsDatabase
from contextrec.pipeline.placement import affinity
from contextrec.recommender import Recommender

THEMES = ["tea", "bike", "paint", "chess", "garden", "guitar", "tent", "yarn", "robot", "surf"]
NEW = [{"item": f"new-{theme}", "title": f"{theme} {theme}kit", "kind": theme, "price": 5.0} for theme in THEMES[:2]]
NEW.append({"item": "new-odd", "title": "unheard of", "kind": None, "price": 50.0})


def tables():
    """Each user keeps to one theme, but for one item."""
    random = np.random.default_rng(0)
    items = [
        {"item": f"{theme}{n}", "title": f"{theme} {theme}kit model{n}", "kind": theme, "price": float(n)}
        for theme in THEMES
        for n in range(12)
    ]
    events = []
    for number in range(200):
        theme = THEMES[number % 10]
        own = [f"{theme}{n}" for n in random.choice(12, 6, replace=False)]
        for step, item in enumerate([items[random.integers(120)]["item"], *own, own[0]]):
            events.append(
                {"user": f"{theme}-fan{number}", "item": item, "order": 10 * number + step // 2, "position": step}
            )
    return pl.DataFrame(events), pl.DataFrame(items)


def fit(*new, model="ease"):
    events, items = tables()
    items = pl.concat([items, pl.DataFrame(list(new), schema=items.schema)])
    scenarios = ["home", "next", "cart", "again"]
    return cr.fit(cr.read(events, items=items, features="kind"), model, scenario=scenarios)


class Shop:
    """A model over a live store, which is written as the server writes it."""

    def __init__(self, fitted, path):
        self.store = EventsDatabase(path)
        self.lists = Recommender(fitted, store=self.store.reader)

    def post(self, rows):
        overlay = self.lists.overlay
        catalogue = overlay.catalogue()
        log, time = overlay.live_catalogue.next_stamp()
        updates = read_item_updates(rows, [catalogue], timezone="UTC", log=log, time=time)
        assert self.store.add_item_update(updates.to_json(), after=overlay.live_catalogue.number)

    def view(self, user, item):
        self.store.add(
            [LiveEvent(user=user, item=item, rating=None, event="view", timestamp=1, scale=None, context="{}", id=None)]
        )


@pytest.fixture(scope="module", params=["added", "listed", "added to auto"])
def shop(request, tmp_path_factory):
    listed = NEW if request.param == "listed" else []
    fitted = fit(*listed, model="auto" if "auto" in request.param else "ease").fitted
    shop = Shop(fitted, tmp_path_factory.mktemp("shop") / "events.db")
    if not listed:
        shop.post(NEW[:1])
        shop.post(NEW[1:])
    yield shop
    shop.store.close()


def test_new_items_reach_the_users_whose_taste_is_near(shop):
    lists = shop.lists.recommend_all(n=12, explain=True).filter(pl.col("item").str.starts_with("new"))
    reached = lists.group_by("item").agg("user")
    assert set(reached["item"]) == {"new-tea", "new-bike"}
    for item, users in reached.iter_rows():
        assert len(users) >= 15 and all(user.startswith(item.removeprefix("new-")) for user in users)
    for row in lists.head(5).iter_rows(named=True):
        (cited,) = row["evidence"]["items"]
        assert row["reason"].startswith("New, and of the same kind as") and cited.startswith(row["item"][4:])
        assert cited in ids(shop.lists.recommend(row["user"], scenario="again", n=20))
        assert shop.lists.recommend(row["user"], n=12)[row["rank"] - 1].item == row["item"]
    assert "new-tea" in ids(shop.lists.recommend("tea-fan0", scenario="next", n=20))
    assert not any(item.startswith("new") for item in ids(shop.lists.recommend(n=100)))


def test_similar_finds_their_neighbours_and_finds_them(shop):
    assert all(row.similar.startswith("tea") for row in shop.lists.similar("new-tea"))
    assert "new-tea" in [row.similar for row in shop.lists.similar("tea3", n=3)]
    assert all(row.score <= -1 for row in shop.lists.similar("new-odd"))
    assert all(row.user.startswith("bike") for row in shop.lists.audience("new-bike", n=10))


def test_a_visitor_who_views_one_gets_related_items(shop):
    shop.view("guest", "new-tea")
    for query in (
        {"history": ["new-tea"]},
        {"cart": ["new-tea"]},
        {"user": "guest"},
        {"user": "guest", "scenario": "next"},
    ):
        rows = shop.lists.recommend(**query, n=5, exclude=["new-tea"])
        assert [(row.item[:3], row.reason) for row in rows] == [("tea", "Similar to tea teakit")] * 5
        assert not rows.notes
    assert "new-tea" not in ids(shop.lists.recommend("guest", n=200)) + ids(
        shop.lists.recommend(cart=["new-tea"], n=200)
    )
    many = shop.lists.recommend_many({"history": ["chess1", "new-tea", "new-bike|yarn1"]}, n=4)
    for query, history in enumerate((["chess1"], ["new-tea"], ["new-bike", "yarn1"]), start=1):
        assert many.filter(query=query)["item"].to_list() == ids(shop.lists.recommend(history=history, n=4))
    assert {item[:4] for item in many.filter(query=3)["item"]} == {"bike", "yarn"}
    assert ids(shop.lists.recommend(history=["new-tea"], scenario="again")) == ["new-tea"]


def test_a_known_user_who_views_one_gets_related_items_and_not_it_again(shop):
    shop.view("chess-fan3", "new-bike")
    for query in ({"user": "chess-fan3"}, {"user": "chess-fan13", "history": ["new-bike"]}):
        assert "Similar to bike bikekit" in [row.reason for row in shop.lists.recommend(**query, n=4)]
        assert "new-bike" not in ids(shop.lists.recommend(**query, n=200))
    assert "new-tea" in ids(shop.lists.recommend("tea-fan10", n=20))
    assert "new-tea" not in ids(shop.lists.recommend("tea-fan10", history=["new-tea"], n=20))
    assert "new-tea" not in ids(shop.lists.recommend("tea-fan10", cart=["new-tea"], scenario="home", n=20))


@pytest.mark.parametrize("query", [{"user": "tea-fan0"}, {"history": ["bike1", "new-tea"]}, {}, {"cart": ["tea1"]}])
def test_rules_and_pages_hold_as_on_the_full_ranking(shop, query):
    full = shop.lists.recommend(**query, n=500)
    catalogue = shop.lists.overlay.catalogue()
    price = {item: catalogue.columns["price"].cell(index) for index, item in enumerate(catalogue.items.ids)}
    assert {"new-bike", "new-odd"} <= set(ids(full)) and len(set(ids(full))) == len(full)
    for n in (1, 7, 10, 30, 119):
        assert ids(shop.lists.recommend(**query, n=n)) == ids(full)[:n]
    for low in (3, 5, 20):
        passing = [item for item in ids(full) if price[item] >= low]
        assert ids(shop.lists.recommend(**query, where={"price": {"gte": low}})) == passing[:10]
    promoted = shop.lists.recommend(**query, promote=[{"where": {"price": 5}, "factor": 4}], n=8)
    expected = sorted((row.score * (4 if price[row.item] == 5 else 1) for row in full), reverse=True)
    assert [row.score for row in promoted] == pytest.approx(expected[:8])
    assert ids(shop.lists.recommend(**query, pin=["new-odd"], n=3)) == ["new-odd", *ids(full)[:2]]


def test_known_items_keep_their_order_and_a_new_title_counts(tmp_path):
    before = fit()
    shop = Shop(before.fitted, tmp_path / "events.db")
    shop.post([*NEW, *({"item": f"tea-{colour}", "title": "tea teakit", "kind": "tea"} for colour in range(10))])
    after = ids(shop.lists.recommend("tea-fan0", n=40))
    known = [item for item in after if "-" not in item]
    assert known == ids(before.recommend("tea-fan0", n=len(known)))
    assert sum("-" in item for item in after[:10]) <= 2

    shop.post([{"item": "yarn1", "title": "unheard of too"}, {"item": "chess1", "title": "Renamed"}])
    assert shop.lists.similar("new-odd")[0].similar == "yarn1"
    assert "Renamed" in shop.lists.recommend(history=["chess1"])[0].reason
    shop.store.close()


def among_many_new_items(family):
    """Fans of tea have five of its `family` items, and 100 new items of no theme join one new tea."""
    random = np.random.default_rng(0)
    sizes = dict.fromkeys(THEMES, 12) | {"tea": family}
    titles = {f"{theme}{n}": f"{theme} model{n}" for theme in THEMES for n in range(sizes[theme])}
    titles |= {f"new{n}": f"odd{n}" for n in range(100)} | {"new-tea": "tea"}
    events = [
        {"user": f"{theme}-fan{number}", "item": f"{theme}{n}"}
        for theme in THEMES
        for number in range(60)
        for n in random.choice(sizes[theme], 5, replace=False)
    ]
    items = {"item": list(titles), "title": list(titles.values())}
    return cr.fit(cr.read(pl.DataFrame(events), items=items), "ease", None)


@pytest.mark.parametrize(("family", "in_top_ten"), [(8, True), (30, False)])
def test_one_of_many_new_items_enters_the_top_ten_only_where_the_known_ones_are_not_as_near(family, in_top_ten):
    recommender = among_many_new_items(family)
    listed = recommender.recommend_all(n=20).filter(pl.col("item").str.starts_with("new"))
    assert set(listed["item"]) == {"new-tea"}
    assert listed.height >= 55 and listed["user"].str.starts_with("tea").all()
    assert ((listed["rank"] <= 10) == in_top_ten).all()

    full = ids(recommender.recommend("tea-fan0", n=500))
    for n in (3, 10, 15):
        assert ids(recommender.recommend("tea-fan0", n=n)) == full[:n]
    for only in ([*full[::2], "new-tea"], full[1:], [*full[15::20], "new-tea"]):
        assert ids(recommender.recommend("tea-fan0", only=only)) == [item for item in full if item in only][:10]
    assert all(item.startswith("tea") for item in ids(recommender.recommend(history=["new-tea"], n=5)))


def test_affinities_equal_the_dense_formula():
    fitted = fit(*NEW).fitted
    new, vectors = fitted.pipeline.new_items.items, fitted.text_index.vectors.dense()
    cosines = vectors @ vectors[new].T
    has = fitted.histories.strengths.dense() > 0
    plain = has @ cosines / np.sqrt(has.sum(1, keepdims=True))
    popularity, shares = np.log1p(has.sum(0)[has.any(0)]), vectors[has.any(0)] ** 2
    of_terms = (popularity / popularity.mean() @ shares + 0.5) / (shares.sum(0) + 0.5)
    assert fitted.text_index.appeals == pytest.approx(of_terms, abs=1e-5)
    expected = plain * (vectors[new] ** 2 @ of_terms)
    found = affinity.Affinity.at_fit(fitted)
    assert found.of(fitted.histories).dense() == pytest.approx(expected, abs=1e-5)
    assert found.of_items(fitted.histories.between(3, 4), new) == pytest.approx(expected[3], abs=1e-5)
    assert found.highest(fitted.queries(np.arange(200))) == pytest.approx(expected.max(1), abs=1e-5)


def test_of_two_new_items_as_near_the_one_like_best_sellers_comes_first_and_a_dislike_leads_to_none():
    titles = {
        "a": "tea red",
        "b": "tea blue",
        "c": "mug blue",
        "d": "mug red",
        "e": "tea",
        "x": "tea red",
        "y": "tea blue",
    }
    takers = {"a": 1, "b": 30, "c": 30, "d": 1, "e": 5}
    events = [{"user": f"{item}{n}", "item": item, "rating": 1 + n % 5} for item in takers for n in range(takers[item])]
    items = {"item": list(titles), "title": list(titles.values())}
    recommender = cr.fit(cr.read(pl.DataFrame(events), items=items), "ease", None)
    for rating, expected in [(5, ["y", "x"]), (3, ["y", "x"]), (1, ["x", "y"])]:
        rows = recommender.recommend(history={"e": rating}, only=["x", "y"])
        assert ids(rows) == expected and (rows[0].source == "history") == (rating > 1)


def test_filters_follow_updates(tmp_path):
    shop, random = Shop(fit().fitted, tmp_path / "events.db"), np.random.default_rng(0)
    table = {row["item"]: row for row in tables()[1].to_dicts()}
    for _ in range(12):
        item = str(random.choice([*table, *"abcdefghijklmnopqrstuvwxyz" * 2]))
        row = {"item": item, "price": [None, random.uniform(-1, 13), 4][random.integers(3)]}
        row |= {
            "kind": str(random.choice(["Tea", "mint", "bike"])),
            "colour": str(random.choice(["red", "RED", "tan"])),
        }
        shop.post([row])
        table[item] = row
        for where, passes in (
            ({"price": {"gte": 4}}, lambda row: row["price"] is not None and row["price"] >= 4),
            ({"price": None}, lambda row: row["price"] is None),
            ({"kind": ["tea", "mint"]}, lambda row: row["kind"] in ("tea", "Tea", "mint")),
            ({"colour": "Red"}, lambda row: row.get("colour") in ("red", "RED")),
        ):
            assert set(ids(shop.lists.recommend(where=where, n=200))) == {key for key in table if passes(table[key])}
    shop.store.close()


def test_an_update_of_a_feature_with_no_column_leaves_the_other_items_their_values(tmp_path):
    events = {"user": list("uvwxyz"), "item": list("abcdef"), "size": [38, 39] * 3, "eco": [True] * 3 + [False] * 3}
    data = cr.read(events | {"genre": ["jazz", "folk"] * 3}, features=["size", "genre", "eco"])
    shop = Shop(cr.fit(data, "toppop", None).fitted, tmp_path / "events.db")
    shop.post([{"item": "a", "size": 39, "genre": ["folk"], "eco": False}])
    shop.post([{"item": "f", "size": "one size", "genre": None, "eco": 1}])
    afresh = Recommender(shop.lists.fitted, store=shop.store.reader)  # reads both updates as one
    for rules, expected in [
        ({"max_per": {"size": 1}}, "acf"),
        ({"max_per": {"genre": 1}}, "acf"),
        ({"where": {"eco": True}}, "bcf"),
        ({"where": {"eco": False}}, "ade"),
        ({"where": {"size": {"lte": 38}}}, "ce"),
        ({"where": {"genre": None}}, "f"),
    ]:
        assert ids(shop.lists.recommend(**rules)) == ids(afresh.recommend(**rules)) == list(expected)
    shop.store.close()


def test_a_prepared_update_shows_only_once_it_is_stored(tmp_path):
    shop = Shop(fit().fitted, tmp_path / "events.db")
    live = shop.lists.overlay.live_catalogue

    def prepared(item):
        log, time = live.next_stamp()
        rows = [{"item": item, "price": 99}]
        updates = read_item_updates(rows, [shop.lists.overlay.catalogue()], timezone="UTC", log=log, time=time)
        live.prepare(updates, updates.to_json())
        return updates.to_json()

    def dear_items():
        return set(ids(shop.lists.recommend(where={"price": 99})))

    body = prepared("tea1")
    assert not dear_items()
    assert shop.store.add_item_update(body, after=live.number)
    assert dear_items() == {"tea1"}

    prepared("never-stored")
    shop.post([{"item": "tea2", "price": 99}])  # another worker came first
    assert dear_items() == {"tea1", "tea2"}
    shop.store.close()


def test_affinities_follow_updates(tmp_path):
    fitted = fit(*NEW).fitted
    shop = Shop(fitted, tmp_path / "events.db")
    shop.post([{"item": "a", "title": "chess clock"}, {"item": "new-tea", "title": "surf wax", "kind": "surf"}])
    shop.post([{"item": "a", "title": "tent clock"}, {"item": "b", "title": "clock"}, {"item": "tea1", "title": "wax"}])
    placement = shop.lists.overlay.state().placement
    vectors = placement.affinity.vectors.of(np.arange(placement.size)).dense()
    has = fitted.histories.strengths.dense() > 0
    expected = has @ vectors[:123] @ vectors[placement.new_items].T / np.sqrt(has.sum(1, keepdims=True))
    appeals = np.append(fitted.text_index.appeals, np.ones(vectors.shape[1] - len(fitted.text_index.appeals)))
    expected *= vectors[placement.new_items] ** 2 @ appeals
    assert placement.affinity.of(fitted.histories).dense() == pytest.approx(expected, abs=1e-5)
    everything = np.arange(placement.size)
    for item in (0, *placement.new_items):
        cosines = placement.affinity.vectors.cosines_with(item, everything)
        assert cosines == pytest.approx(vectors @ vectors[item], abs=1e-5)
    assert [row.similar for row in shop.lists.similar("b") if row.score > -1] == ["a"]
    shop.store.close()


def test_a_term_that_users_keep_to_outweighs_one_as_rare_that_they_do_not():
    events, items = tables()
    data = cr.read(events, items=items.with_columns(title=pl.format("{} lot{}", "kind", pl.int_range(120) % 10)))
    cosines = ItemVectors(TextIndex.of(data.catalogue, data.histories, len(data.users))).cosines
    index = data.items.index
    (of_tea,) = cosines(np.array([index("tea3")]))
    assert of_tea[index("tea4")] > 2 * of_tea[index("bike1")] > 0


def test_the_items_split_measures_new_and_known_items_apart(tmp_path):
    events, items = tables()
    data = cr.read(events, items=items)
    train, test = splits.by_item(data, 0.1, seed=0)
    assert np.count_nonzero(train.item_events == 0) == 12 and len(train) + len(test) == len(data)

    result = cr.evaluate(data, "ease", None, split="items", at=3)
    lists, new = (
        cr.fit(train.without_time(), "ease", None),
        [data.items.ids[i] for i in np.flatnonzero(train.item_events == 0)],
    )
    wanted = test.to_polars().filter(pl.col("item").is_in(new)).group_by("user").agg(pl.col("item").unique())
    recalls = [np.isin(own, ids(lists.recommend(user, only=new, n=3))).mean() for user, own in wanted.iter_rows()]
    among_new = figure(result, "recall@3", "ease", segment="among-new").value
    assert among_new == pytest.approx(np.mean(recalls))
    assert among_new > 2 * figure(result, "recall@3", "popularity", segment="among-new").value
    assert figure(result, "recall@3", "tf-idf neighbours", segment="among-new").value > 0.5

    events.write_csv(tmp_path / "events.csv")
    rows = rows_of("evaluate", tmp_path / "events.csv", "--model", "ease", "--split", "items")
    assert {"new", "known", "among-new", "among-known"} <= {row["segment"] for row in rows}
    with pytest.raises(cr.ContextRecError, match="measures home lists"):
        cr.evaluate(data, "ease", split="items", scenario="next")
