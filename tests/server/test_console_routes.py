"""The search and the routes behind the console."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support import Server, ids, run

import contextrec as cr
from contextrec.core.scenarios import SCENARIOS
from contextrec.io.synthetic_shop import shop_tables
from contextrec.server.console.explore import explore
from contextrec.server.console.search import ItemSearch
from contextrec.server.schemas import Recommend

# The most popular comes first, so that popularity alone would put the wrong film on top.
TITLES = [
    "Apple Pie Summer (2001)",
    "Good Harbour (1990)",
    "Geese Go South (1994)",
    "Lantern Returns, The (2003)",
    "Lantern, The (1999)",
    "Éphémères, Les (1995)",
    "Pi (2010)",
    "Go (2011)",
    "Fly, The (2012)",
    "R.U.R. (1970)",
    "A Moth's Straße",
    "東京の夜",
    "Five Days, 5 Nights",
]


def search_of(items, titles=None):
    table = None if titles is None else {"item": items, "title": titles}
    catalogue = cr.read({"user": ["u"] * len(items), "item": items}, items=table).catalogue
    return catalogue, ItemSearch(catalogue, popularity=np.arange(len(catalogue), 0, -1.0))


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("The Lantern", "Lantern, The (1999)"),
        ("lantern 2003", "Lantern Returns, The (2003)"),
        ("ephemeres", "Éphémères, Les (1995)"),
        ("LES ÉPHÉMÈRES", "Éphémères, Les (1995)"),
        ("Pi", "Pi (2010)"),
        ("Go", "Go (2011)"),
        ("goo", "Good Harbour (1990)"),
        ("arbou", "Good Harbour (1990)"),
        ("the", "Lantern Returns, The (2003)"),
        ("rur", "R.U.R. (1970)"),
        ("moths strasse", "A Moth's Straße"),
        ("京", "東京の夜"),
        ("5", "Éphémères, Les (1995)"),
        ("", "Apple Pie Summer (2001)"),
        ("(.*", None),
        ("lantern harbour", None),
    ],
)
def test_search_puts_the_closest_title_first(text, first):
    _, search = search_of(list(range(len(TITLES))), TITLES)
    assert [TITLES[index] for index in search.find(text, limit=1)] == ([first] if first else [])


def test_search_puts_an_id_before_more_popular_ones_that_begin_with_it():
    catalogue, _ = search_of([5, 15, 50, 51, 52])
    search = ItemSearch(catalogue, popularity=np.arange(5.0))
    assert [catalogue.items.ids[index] for index in search.find("5", limit=3)] == ["5", "52", "51"]


def test_an_updated_index_equals_a_new_one():
    catalogue, search = search_of(list(range(len(TITLES))), TITLES)
    later, _ = search_of(list(range(len(TITLES) + 1)), ["Go West", None, *TITLES[2:], "Go On"])
    popularity = np.arange(len(TITLES), 0, -1.0)
    assert search.covers(replace(catalogue, columns={}))
    assert not search.covers(later)
    updated = ItemSearch(later, popularity, earlier=search)
    assert updated.find("go", limit=9) == ItemSearch(later, popularity).find("go", limit=9) == [7, 0, 2, 13]


def test_search_on_real_catalogues(movielens, real):
    search = ItemSearch(movielens.catalogue, movielens.item_audience)
    for text, start in {"The Matrix": "Matrix, The", "miserables": "Misérables", "Pi": "Pi (", "Go": "Go ("}.items():
        assert movielens.catalogue.names[search.find(text, limit=1)[0]].startswith(start)
    books = cr.read(real / "douban/book.tsv")
    assert books.catalogue.names[ItemSearch(books.catalogue, books.item_audience).find("5", limit=6)[0]] == "5"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tmp_path_factory.mktemp("console") / "shop.crec"


@pytest.fixture(scope="module")
def server(model):
    with Server("demo", "--serve", "-o", model) as server:
        yield server


@pytest.fixture(scope="module")
def shop(server, model):
    return cr.load(model, events=None)


def test_the_demo_has_something_for_every_screen(server):
    about = server.http.get("/about").json()
    assert about["scenarios"] == list(SCENARIOS)
    assert [column["name"] for column in about["columns"]] == ["aisle", "brand", "price", "in_stock"]
    assert about["counts"]["context_rules"] and about["counts"]["basket_rules"]
    assert "--tables" in run("demo", "--serve", "--tables", "here", status=2).stderr


def test_the_pages_files_allow_nothing_from_outside(server):
    for path in ("/", "/page/main.js", "/page/base.css"):
        assert server.http.get(path).headers["content-security-policy"].startswith("default-src 'self';")


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_list_is_the_librarys_and_comes_with_its_default_novelty(server, shop, scenario):
    for query in ({"scenario": scenario}, {"scenario": scenario, "user": "7"}):
        answer = server.post("/console/recommend", query)
        assert answer["items"] == list(shop.recommend(**query))
        assert answer["items"] == list(shop.recommend(**query, novelty=answer["default_novelty"]))


def test_a_history_has_the_stored_and_the_live_events_until_it_is_erased(server):
    def profile():
        return server.post("/console/recommend", {"user": "9"})["profile"]

    lines = shop_tables()[0].filter(user="9")
    server.post("/events", [{"user": "9", "item": "kelp"}, {"user": "9", "item": "tea", "event": "impression"}])
    newest, *stored = profile()["events"]
    assert (newest["item"], newest["live"]) == ("kelp", True)
    assert profile()["event_count"] == lines.height + 1
    times = lines["timestamp"].dt.epoch("ms").sort(descending=True)
    assert [event["time"] for event in stored] == times.head(len(stored)).to_list()

    server.http.delete("/users/9")
    assert profile() == {"erased": True, "traits": {}, "ordered": True, "events": [], "event_count": 0}


def test_a_history_with_no_order_is_pooled_and_has_the_highest_first():
    table = {"user": ["u", "u", "u", "u", "v"], "item": ["a", "b", "a", "c", "a"], "count": [2, 4, 3, 1, 1]}
    profile = explore(cr.fit(cr.read(table), "toppop", None), Recommend(user="u")).profile
    assert not profile.ordered
    assert [(event.item, event.value) for event in profile.events] == [("a", 5), ("b", 4), ("c", 1)]


def test_search_marks_hidden_items_or_leaves_them_out(server):
    def found(**options):
        return server.http.get("/items", params={"search": "cider", **options}).json()

    server.http.put("/hidden/cider")
    assert [(row["item"], row["title"], row["hidden"]) for row in found()] == [("cider", "Cider", True)]
    assert found(hidden=False) == []
    server.http.delete("/hidden/cider")
    assert ids(found(hidden=False)) == ["cider"]


def test_an_item_that_was_added_after_the_fit_can_be_found_and_opened(server):
    assert server.http.get("/items", params={"search": "sourdough"}).json() == []
    server.post("/items", [{"item": "starter", "title": "Sourdough starter", "aisle": "Baking", "price": 2.5}])
    (card,) = server.http.get("/items", params={"search": "sourdough"}).json()
    assert (card["item"], card["cells"]) == ("starter", {"aisle": "Baking", "price": 2.5})
    details = server.post("/console/item", {"item": "starter"})
    assert (details["people"], details["popularity_rank"]) == (0, None)
    assert details["similar"]["rows"]


def test_an_items_details_are_the_librarys(server, shop):
    details = server.post("/console/item", {"item": "flour"})
    assert details["similar"]["rows"] == server.post("/similar", {"item": "flour", "n": 8})["items"]
    assert details["bought_with"]["rows"] == list(shop.bought_together("flour"))[:8]
    lines = shop_tables()[0].filter(item="flour")
    assert details["people"] == lines.select(pl.coalesce("user", pl.format("order {}", "order"))).n_unique()
    assert server.post("/console/item", {"item": "caviar"}, 422)["code"] == "unknown_item"


def test_rules_are_searched_sorted_and_paged(server, shop):
    def page(path, **query):
        return server.post(f"/console/{path}", query)["items"]

    assert page("context-rules", n=20) + page("context-rules", n=100, offset=20) == list(shop.rules)
    wanted = [rule for rule in shop.rules if rule.context.get("weather") == "sunny" and rule.value == "Garden"]
    assert len(wanted) > 1
    assert page("context-rules", search="gard SUNNY", sort="lift") == sorted(wanted, key=lambda rule: -rule.lift)
    holding = page("context-rules", context={"weather": "sunny"}, feature="aisle", value="Garden")
    assert holding == [rule for rule in wanted if len(rule.context) == 1]
    assert page("context-rules", search="hail") == []

    pairs = [(rule["item"], rule["other"]) for rule in page("basket-rules", search="yeast", n=100)]
    assert pairs == [(rule["item"], rule.other) for rule in shop.bought_together if "yeast" in rule.values()]


def test_the_lift_map_has_each_rule_of_one_condition(server, shop):
    lift_map = server.http.get("/console/lift-map", params={"key": "household"}).json()
    cells = {
        (column, row): lift
        for row, lifts in zip(lift_map["rows"], lift_map["lifts"], strict=True)
        for column, lift in zip(lift_map["columns"], lifts, strict=True)
        if lift is not None
    }
    simple = [rule for rule in shop.rules if list(rule.context) == ["household"]]
    assert cells == {(rule.context["household"], rule.value): rule.lift for rule in simple}


def test_traffic_counts_applications_and_not_the_console(server, model):
    for scenario, status in (("home", 200), ("next", 200), ("soon", 422)):
        server.post("/recommend", {"scenario": scenario}, status)
    server.post("/console/recommend", {})
    status = server.http.get("/console/status").json()
    traffic = {row["path"]: (row["requests"], row["refused"]) for row in status["traffic"]}
    assert traffic["/recommend"] == (3, 1)
    assert not [path for path in traffic if path.startswith("/console")]
    assert status["written"] == pytest.approx(model.stat().st_mtime * 1000, abs=1)
