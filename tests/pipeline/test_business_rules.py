"""Business rules, held equal to a slow and obvious version over the full ranking."""

import operator
import pickle
import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from support import Server, ids, rows_of, run

import contextrec as cr
from contextrec.core.scenarios import SCENARIOS
from contextrec.io.synthetic import demo_tables
from contextrec.io.synthetic_shop import shop_tables
from contextrec.pipeline.business import caps, selection, value_index
from contextrec.pipeline.placement import stage
from contextrec.recommender import Recommender

BRANDS, TAGS = ["Acme", "Bolt", "Cog", "Dyna", "Rare"], ["eco", "sale", "gift", "bulk"]
DAY = date(2024, 3, 1)
COMPARISONS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def cells_of(items):
    """Each item's cells by column, a tenth of them empty."""
    draw = random.Random(0)
    cells = {}
    for item in items:
        row = {
            "price": draw.randrange(1, 60) / 2,
            "in_stock": draw.random() < 0.7,
            "brand": draw.choices(BRANDS, [30, 10, 5, 5, 1])[0],
            "size": draw.choice("SML"),
            "tags": draw.sample(TAGS, draw.randint(1, 2)),
            "added": DAY + timedelta(days=draw.randrange(10)),
        }
        cells[str(item)] = {
            name: value if name == "size" or draw.random() > 0.1 else None for name, value in row.items()
        }
    return cells


def table_of(cells):
    return pl.DataFrame([{"item": item, **row} for item, row in cells.items()])


@pytest.fixture(scope="module")
def orders():
    return shop_tables(0)[0]


@pytest.fixture(scope="module")
def cells():
    return cells_of(sorted(cr.datasets.shop().items.ids))


@pytest.fixture(scope="module")
def shop_data(orders, cells):
    return cr.read(orders, items=table_of(cells), features="tags")


@pytest.fixture(scope="module")
def shop(shop_data):
    return cr.fit(shop_data, ranker=False)


@pytest.fixture(scope="module")
def ease(shop_data):
    """Its scores may be negative."""
    return cr.fit(shop_data, "ease", None)


@pytest.fixture(scope="module")
def with_new_items():
    """The demo's films, of which every fifth has no events, and their cells."""
    ratings, _, films = demo_tables()
    cells = cells_of(films["item"])
    items = films.with_columns(pl.col("item").cast(pl.String)).join(table_of(cells), on="item")
    events = ratings.filter(pl.col("item").cast(pl.Int64) % 5 > 0).select("user", "item", "rating")
    return cr.fit(cr.read(events, items=items, features="genre"), "ease", None), cells


@pytest.fixture(scope="module")
def ranked():
    """Walks along a ring of more items than the ranker has candidates, and the cells of those items."""
    draw, items, rows = random.Random(0), 300, []
    for user in range(3000):
        start, best_sellers, events = draw.randrange(items), draw.sample(range(20), 20), []
        for step in range(14):
            events.append((20 + (start + step) % (items - 20), draw.choice([3, 5])))
            if events[-1][1] == 3:  # only a ranker is told the last rating, so it wins
                events.append((best_sellers.pop(), 5))
        rows += [(user, *event, position) for position, event in enumerate(events[:14])]
    events = pl.DataFrame(rows, schema=["user", "item", "rating", "position"], orient="row")
    cells = cells_of(range(items))
    recommender = cr.fit(cr.read(events, items=table_of(cells)), scenario="next")
    assert recommender.fitted.pipeline_for("next").ranker is not None
    return recommender, cells


def values_in(cell):
    if cell is None:
        return []
    return cell if isinstance(cell, list) else [cell]


def meets(row, where):
    for column, wanted in where.items():
        own = values_in(row[column])
        for name, given in (wanted if isinstance(wanted, dict) else {"in": wanted}).items():
            if name in COMPARISONS:
                holds = any(COMPARISONS[name](value, given) for value in own)
            else:
                is_among = any(value in (values_in(given) or [None]) for value in own or [None])
                holds = is_among == (name == "in")
            if not holds:
                return False
    return True


def obvious(ranking, cells, *, where, exclude, max_per, promote, pin, offset, n, pinnable=None):
    """The page as items with their scores, from every item with its score. A pin has no score of its own."""
    allowed = {item for item, row in cells.items() if meets(row, where) and item not in exclude}
    scores = {item: score for item, score in ranking if item in allowed}
    for item, score in scores.items():
        factor = np.prod([entry["factor"] for entry in promote if meets(cells[item], entry["where"])])
        scores[item] = score * factor if score >= 0 else score / factor
    pins = [item for item in dict.fromkeys(pin) if item in allowed and item in (pinnable or scores)]

    listed, counts = [], Counter()
    by_score = sorted(scores, key=lambda item: -scores[item])
    for item in pins + [item for item in by_score if item not in pins]:
        keys = [(column, value) for column in max_per for value in values_in(cells[item][column])]
        if item in pins or all(counts[key] < max_per[key[0]] for key in keys):
            counts.update(keys)
            listed.append((item, None if item in pins else scores[item]))
    return listed[offset : offset + n]


def random_where(draw, most):
    conditions = [
        (
            "price",
            {draw.choice(["gt", "gte"]): draw.randrange(20) / 2, draw.choice(["lt", "lte"]): draw.randint(8, 31)},
        ),
        ("in_stock", draw.choice([True, False, {"not": False}])),
        ("brand", draw.choice([draw.sample(BRANDS, 2), {"not": draw.sample(BRANDS, 2)}, None, {"not": None}])),
        ("tags", draw.choice([draw.choice(TAGS), {"not": draw.choice(TAGS)}, {"in": TAGS[:2], "not": "gift"}])),
        ("added", {draw.choice([*COMPARISONS, "in", "not"]): DAY + timedelta(days=draw.randrange(10))}),
    ]
    return dict(draw.sample(conditions, most))


def random_rules(draw, items):
    """Factors are powers of two, which round nothing."""
    return {
        "where": random_where(draw, draw.randint(0, 3)),
        "exclude": draw.sample(items, draw.choice([0, 5])),
        "max_per": {name: draw.randint(1, 4) for name in draw.sample(["brand", "tags", "size"], draw.randint(0, 2))},
        "promote": [
            {"where": random_where(draw, draw.randint(1, 2)), "factor": draw.choice([1 / 64, 0.5, 2, 64])}
            for _ in range(draw.choice([0, 0, 1, 2]))
        ],
        "pin": draw.choices(items, k=draw.choice([0, 0, 2, 6])),
        "offset": draw.choice([0, 0, 1, 7]),
        "n": draw.choice([1, 5, 10, 40]),
    }


def assert_page(rows, column, expected, rules):
    assert [row[column] for row in rows] == [item for item, _ in expected], rules
    assert [row.rank for row in rows] == [rules["offset"] + place + 1 for place in range(len(rows))]
    scores = [row.score for row in rows]
    if rules["promote"]:
        own_scores = [row.score if score is None else score for row, (_, score) in zip(rows, expected, strict=True)]
        assert scores == pytest.approx(own_scores)
    assert scores == sorted(scores, reverse=True)


def check_random_requests(recommender, cells, scenario, seed, count, **fixed):
    draw, items = random.Random(seed), list(cells)
    for _ in range(count):
        asker = draw.choice(
            [{"user": draw.choice(recommender.fitted.users.ids)}, {"history": draw.sample(items, 3)}, {}]
        )
        query = {**asker, "scenario": scenario, "include_seen": draw.random() < 0.2}
        if scenario == "cart":
            query["cart"] = draw.sample(items, 2)
        rules = random_rules(draw, items) | fixed
        ranking = [(row.item, row.score) for row in recommender.recommend(**query, n=len(items), explain=False)]
        rows, expected = recommender.recommend(**query, **rules), obvious(ranking, cells, **rules)
        assert_page(rows, "item", expected, rules)
        for row, (item, score) in zip(rows, expected, strict=True):
            factor = np.prod([entry["factor"] for entry in rules["promote"] if meets(cells[item], entry["where"])])
            is_promoted = score is not None and factor != 1
            assert row.evidence["pinned"] == (row.reason == "Pinned") == (score is None)
            assert row.evidence["promotion"] == (pytest.approx(factor, rel=1e-5) if is_promoted else None)
            assert row.reason.lower().endswith("promoted" if factor > 1 else "demoted") == is_promoted


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_mix_of_rules_is_the_obvious_list(shop, cells, scenario):
    check_random_requests(shop, cells, scenario, seed=scenario, count=60)


def test_every_mix_of_rules_is_the_obvious_list_with_negative_scores(ease, cells):
    assert ease.recommend("1", n=len(cells))[-1].score < 0
    check_random_requests(ease, cells, "home", seed=1, count=100)


def test_every_mix_of_rules_is_the_obvious_list_under_a_ranker(ranked, monkeypatch):
    monkeypatch.setattr(caps, "FIRST_STRETCH", 4)
    check_random_requests(*ranked, "next", seed=2, count=150)


@pytest.mark.parametrize("as_if_large", [False, True])
def test_every_mix_of_rules_is_the_obvious_list_with_new_items(with_new_items, as_if_large, monkeypatch):
    """A new item that nothing places ends the list whatever its factor, so promotions are left out here."""
    if as_if_large:
        monkeypatch.setattr(stage, "LARGE_CATALOGUE", 0)
        monkeypatch.setattr(stage, "MOST_CANDIDATES", 0)
        monkeypatch.setattr(stage, "FEW_AND_MANY", (0, 1))
        monkeypatch.setattr(selection, "ITEMS_PER_LISTED", 1)
        monkeypatch.setattr(value_index, "ITEMS_PER_LISTED", 1)
    recommender, cells = with_new_items
    check_random_requests(Recommender(recommender.fitted), cells, "home", seed=5, count=150, promote=[])


def test_every_mix_of_rules_is_the_obvious_list_of_similar_items(ease, cells):
    draw, items = random.Random(3), list(cells)
    for item in draw.choices(items, k=100):
        ranking = [(row.similar, row.score) for row in ease.similar(item, n=len(items))]
        rules = random_rules(draw, items)
        expected = obvious(ranking, cells, **rules, pinnable=set(items) - {item})
        assert_page(ease.similar(item, **rules), "similar", expected, rules)


def test_pages_join_up_and_a_batch_gives_each_users_own(ranked):
    (recommender, cells), draw = ranked, random.Random(4)
    users = recommender.fitted.users.ids[:6]
    for _ in range(15):
        rules = random_rules(draw, list(cells)) | {"scenario": "next"}
        batch = recommender.recommend_many({"user": users}, **rules, explain=True)
        for user in users:
            own = [(row.rank, row.item, row.reason) for row in recommender.recommend(user, **rules)]
            assert batch.filter(user=user).select("rank", "item", "reason").rows() == own
        pages = [recommender.recommend(users[0], **rules | {"n": 4, "offset": offset}) for offset in range(0, 24, 4)]
        whole = recommender.recommend(users[0], **rules | {"n": 24, "offset": 0})
        assert [row for page in pages for row in page] == list(whole)


def test_a_promotion_changes_no_cause(ranked):
    recommender, cells = ranked
    query = {"history": ["50", "51"], "scenario": "next", "n": len(cells)}
    causes = {row.item: row.evidence["kind"] for row in recommender.recommend(**query)}
    promoted = recommender.recommend(**query, promote={"where": {"size": "S"}, "factor": 1e6})
    assert {row.item: row.evidence["kind"] for row in promoted} == causes


def test_a_page_past_the_end_is_empty(ease):
    assert not ease.recommend("1", offset=10**12, pin=ease.fitted.catalogue.items.ids[:2])
    assert ease.recommend_all(offset=1000).is_empty()


def test_the_command_line_and_http_give_the_list_of_python(ease, cells, tmp_path):
    model = tmp_path / "shop.crec"
    ease.save(model)
    where = {"price": {"gte": 2, "lte": 25}, "in_stock": True, "brand": {"not": ["Cog"]}, "added": {"gt": "2024-03-01"}}
    pin, hidden = ids(ease.recommend("1", where=where, n=100))[-2:]
    promote = [{"where": {"brand": "Bolt"}, "factor": 1.5}]
    rules = {"where": where, "max_per": {"size": 2}, "promote": promote, "pin": [pin, hidden], "n": 5, "offset": 1}
    flags = [
        "--max-per",
        "size=2",
        "--promote",
        "brand=Bolt:1.5",
        "--pin",
        pin,
        "--pin",
        hidden,
        "-n",
        5,
        "--offset",
        1,
    ]
    for condition in ("price>=2", "price <= 25", "in_stock=true", "brand!=Cog", "added>2024-03-01"):
        flags += ["--where", condition]

    expected = ids(ease.recommend("1", **rules))
    assert len(expected) == 5 and expected[0] == hidden
    assert ids(rows_of("recommend", model, "--user", 1, *flags)) == expected
    with Server("serve", model) as server:
        assert server.listed(user="1", **rules) == expected
        assert server.post("/similar", {"item": pin, **rules})["items"] == list(ease.similar(pin, **rules))
        assert "Did you mean 'price'" in str(server.post("/recommend", {"where": {"prize": 1}}, status=422))
        server.http.put(f"/hidden/{hidden}")
        assert server.listed(user="1", **rules) == ids(ease.recommend("1", **rules, exclude=hidden))
        novelty = {"item": "novelty", "price": 3, "in_stock": True, "brand": "Acme", "added": "2024-04-01"}
        server.post("/items", [novelty, {"item": pin, "price": 99}])
        assert server.listed(user="1", where=where, pin=[pin, "novelty"], n=1) == ["novelty"]


def test_default_rules_are_stored_and_a_request_adds_to_them(shop_data, ease, cells, tmp_path):
    first, second, third = ids(ease.recommend("1", where={"in_stock": True}, n=100))[-3:]
    bolt = {"where": {"brand": "Bolt"}, "factor": 2}
    defaults = {"where": {"in_stock": True, "added": {"gte": DAY}}, "max_per": {"size": 3}, "promote": [bolt]}
    cr.fit(shop_data, "ease", None, **defaults, pin=first, exclude=third).save(tmp_path / "shop.crec")
    loaded = pickle.loads(pickle.dumps(cr.load(tmp_path / "shop.crec")))

    own = {"where": {"price": {"lt": 28}}, "max_per": {"size": 9, "brand": 4}, "promote": [bolt], "pin": second}
    both = {
        "where": defaults["where"] | own["where"],
        "max_per": {"size": 3, "brand": 4},
        "promote": [bolt, bolt],
        "pin": [second, first],
        "exclude": third,
    }
    assert list(loaded.recommend("1", **own)) == list(ease.recommend("1", **both))
    assert list(loaded.similar(first, **own)) == list(ease.similar(first, **both))
    assert list(loaded.recommend("1", **own, default_rules=False)) == list(ease.recommend("1", **own))
    assert not loaded.recommend("1", where={"in_stock": False})
    assert cr.fit(shop_data, "toppop", None, **loaded.default_rules).default_rules == loaded.default_rules


def test_the_fit_command_stores_default_rules(files, tmp_path):
    tables = [files / "ratings.csv", "--items", files / "films.csv", "--model", "toppop", "--rerank", "none"]
    run("fit", *tables, "--where", "genre=Drama", "--exclude", 1, "-o", tmp_path / "m.crec")
    assert cr.load(tmp_path / "m.crec").default_rules == {"where": {"genre": {"in": ["Drama"]}}, "exclude": ["1"]}


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"where": {"prize": 3}}, "unknown_name", "Did you mean 'price'"),
        ({"max_per": {"brnad": 3}}, "unknown_name", "Did you mean 'brand'"),
        ({"promote": [{"where": {"bran": "x"}, "factor": 2}]}, "unknown_name", "Did you mean 'brand'"),
        ({"where": {"price": {"le": 3}}}, "unknown_name", "Did you mean 'lte'"),
        ({"where": {"price": "cheap"}}, "wrong_type", "Give a number"),
        ({"where": {"price": True}}, "wrong_type", "Give a number"),
        ({"where": {"price": {"lt": float("nan")}}}, "wrong_type", "Give a number"),
        ({"where": {"in_stock": "maybe"}}, "wrong_type", "Give true or false"),
        ({"where": {"in_stock": {"gt": 0}}}, "wrong_type", "no range"),
        ({"where": {"brand": {"gt": 0}}}, "wrong_type", "holds text, such as 'Acme'"),
        ({"where": {"added": {"gt": 2024}}}, "wrong_type", "Give a date"),
        ({"where": {"price": {"lt": [1, 2]}}}, "bad_condition", "one number or date"),
        ({"where": {"price": {"not": {"lt": 2}}}}, "bad_condition", "flat list"),
        ({"where": {"price": {}}}, "empty_condition", "gte"),
        ({"where": "price<3"}, "not_a_dictionary", "dictionary"),
        ({"max_per": {"brand": 0}}, "bad_cap", "1 or more"),
        ({"promote": [{"brand": "Acme"}]}, "bad_promotion", "Write it as"),
        ({"promote": [{"where": {"brand": "Acme"}, "factor": 0}]}, "bad_factor", "below 1 buries"),
        ({"pin": range(1001)}, "too_many_rules", "1,000 at most"),
        ({"offset": -1}, "bad_offset", "0 or more"),
    ],
)
def test_a_bad_rule_is_an_error_that_names_the_remedy(ease, options, code, words):
    with pytest.raises(cr.ContextRecError, match=words) as raised:
        ease.recommend("1", **options)
    assert (raised.value.code, raised.value.field) == (code, *options)


def listed_of(items, where, **reading):
    count = len(next(iter(items.values())))
    events = pl.DataFrame({"user": range(count), "item": range(count)})
    recommender = cr.fit(
        cr.read(events, items=pl.DataFrame({"item": range(count), **items}), **reading), "toppop", None
    )
    rows = recommender.recommend(where=where)
    return sorted(map(int, ids(rows))), [note.code for note in rows.notes]


def test_a_date_is_a_whole_day_in_the_zone_of_the_data():
    items = {"added": ["2024-03-01 00:10", "2024-03-01 23:50", "2024-03-02 00:10"]}
    for wanted, expected in [
        ("2024-03-01", [0, 1]),
        ({"lte": DAY}, [0, 1]),
        ({"gt": DAY}, [2]),
        ({"gte": "2024-03-01T23:50"}, [1, 2]),
        ({"lt": datetime(2024, 3, 1, tzinfo=UTC)}, [0]),
    ]:
        assert listed_of(items, {"added": wanted}, timezone="Asia/Tokyo") == (expected, [])


def test_a_range_on_numbers_among_words_names_the_words():
    prices = ["Free", "Ask us", *map(str, range(19, 60))]
    assert listed_of({"price": prices}, {"price": {"lte": 20}})[0] == [0, 2, 3]
    sizes = [["38", "40"], ["44"], ["One size"], ["39", "45"]]
    assert listed_of({"sizes": sizes}, {"sizes": {"lte": 40}}) == ([0, 3], ["stray_cells"])


def test_a_features_own_values_match_beside_those_of_its_column():
    items = {"genres": ["Drama, Crime", "Crime", "Drama, War", "War, Crime"], "new": [1, 0, 0, 1]}
    assert listed_of(items, {"Genre": "drama"}, features="genres") == ([0, 2], [])
    assert listed_of(items, {"genre": "Western"}, features="genres") == ([], ["unknown_feature_value"])
    assert listed_of(items, {"new": "new"}, features="new") == listed_of(items, {"new": True}) == ([0, 3], [])


def test_a_rule_can_name_the_id_and_the_header_of_the_titles():
    items = {"sku": ["7a", "7A", "8"], "product_name": ["Mug", "Jug", "Rug"]}
    events = {"user": ["ann", "ann", "bo", "bo", "cy", "di"], "item": ["8", "7A", "8", "7a", "8", "7A"]}
    shop = cr.fit(cr.read(events, items=items), "toppop", None)
    assert ids(shop.recommend(where={"item": "7a"})) == ["7a"]
    assert ids(shop.recommend(where={"item": {"not": [8, "7a"]}})) == ["7A"]
    assert ids(shop.recommend(promote=[{"where": {"item": "7a"}, "factor": 100}])) == ["7a", "8", "7A"]
    for column in ("title", "product_name"):
        assert ids(shop.recommend(where={column: "jug"})) == ["7A"]
