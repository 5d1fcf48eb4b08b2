"""The console in a real browser."""

import re
import shutil
from dataclasses import replace

import polars as pl
import pytest
from playwright.sync_api import expect
from support import Server, wait_for

import contextrec as cr
from contextrec.io.synthetic import demo_tables

MARKUP = "<img src=x onerror=alert(1)>"
LIST = "**/console/recommend*"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The shop's model; and one of films whose titles and genres hold markup, with two titles that are the same."""
    folder = tmp_path_factory.mktemp("browser")
    fitted = cr.fit(cr.datasets.shop(context=True)).fitted
    pipeline = replace(fitted.pipeline, novelty=replace(fitted.pipeline.novelty, known=0.35, new=0.07))
    cr.Recommender(replace(fitted, pipeline=pipeline)).save(folder / "shop.crec")
    ratings, users, films = demo_tables()
    titles = pl.when(pl.col("item") <= 2).then(pl.lit("unknown")).otherwise(pl.col("title") + MARKUP)
    films = films.with_columns(title=titles, genre=pl.col("genre").str.replace("Drama", MARKUP))
    data = cr.read(ratings, users=users, items=films, context="companion,age", features="genre")
    cr.fit(data, "ease").save(folder / "films.crec")
    return folder


@pytest.fixture(scope="module")
def shop(folder):
    return cr.load(folder / "shop.crec", events=None)


@pytest.fixture(scope="module")
def server(folder):
    """An experiment between the two."""
    with Server("serve", folder / "shop.crec", folder / "films.crec") as server:
        yield server


def expect_list(page, rows):
    expect(page.locator("#list .title")).to_have_text([row.title for row in rows])


def pick(page, label, text):
    page.get_by_role("combobox", name=label).fill(text)
    page.keyboard.press("Enter")


def add_rule(page, kind, column, value):
    page.get_by_label("Kind of rule").select_option(kind)
    page.get_by_label("Column").select_option(column)
    page.get_by_label("Value", exact=True).fill(value)
    page.keyboard.press("Enter")


def test_each_control_changes_the_list_and_the_address_keeps_it(server, shop, page):
    page.goto(server.url)
    expect_list(page, shop.recommend())
    page.get_by_label("User", exact=True).fill("7")
    before = shop.recommend("7")
    expect_list(page, before)
    household = shop.fitted.context.named(shop.fitted.context.traits[shop.fitted.users.index("7")])["household"]
    expect(page.get_by_label("household").locator("option:checked")).to_have_text(f"{household} (stored)")

    page.get_by_label("weather").select_option("sunny")
    query = {"user": "7", "context": {"weather": "sunny"}}
    after = shop.recommend(**query)
    expect_list(page, after)
    ranks = {row["item"]: row.rank for row in before}
    rises = [ranks[row["item"]] - row.rank if row["item"] in ranks else None for row in after]
    marks = ["new" if rise is None else f"↑{rise}" if rise > 0 else f"↓{-rise}" for rise in rises if rise != 0]
    assert marks
    expect(page.locator("#list .move")).to_have_text(marks)

    page.get_by_role("radio", name="Cart").check()
    pick(page, "Add to the cart", "flour")
    expect(page.locator("#list .title").first).to_have_text("Yeast")
    add_rule(page, "where", "price", "5")
    add_rule(page, "cap", "brand", "2")
    add_rule(page, "promote", "aisle", "Drinks")
    query |= {"cart": ["flour"], "where": {"price": {"lte": 5}}, "max_per": {"brand": 2}}
    promoted = shop.recommend(**query, promote=[{"where": {"aisle": "Drinks"}, "factor": 2}])
    expect_list(page, promoted)
    page.reload()
    expect_list(page, promoted)
    page.go_back()
    expect_list(page, shop.recommend(**query))

    page.get_by_role("combobox", name="Add to the history").fill("caviar")
    expect(page.get_by_text("No item matches “caviar”.")).to_be_visible()
    assert [variant["lists"] for variant in server.http.get("/experiment").json()["variants"]] == [0, 0]


def test_the_slider_shows_each_default_and_returns_to_it(server, shop, page):
    page.goto(server.url)
    slider = page.get_by_role("slider", name="Novelty")
    expect(slider).to_have_attribute("aria-valuetext", "0.07 (default)")
    slider.press("End")
    expect_list(page, shop.recommend(novelty=1))
    page.get_by_role("button", name="Reset novelty to the default").click()
    expect_list(page, shop.recommend())
    expect(slider).to_have_value("0.07")
    page.get_by_label("User", exact=True).fill("7")
    expect(slider).to_have_value("0.35")


def test_every_rule_that_a_reason_cites_is_in_the_table(server, shop, page):
    page.goto(f"{server.url}/#/explore?user=7&context.weather=sunny&n=30")
    rows = shop.recommend("7", context={"weather": "sunny"}, n=30)
    expect_list(page, rows)
    shown = {}
    for line in page.get_by_label("Cited rules").locator("tbody tr").all():
        when, _, lift, ranks = line.locator("td").all_text_contents()
        shown |= {int(rank): (when, float(lift[:-1])) for rank in ranks.split(", ")}
    cited = {row.rank: row.evidence for row in rows if row.evidence["context_kind"]}
    assert len(cited) > 6
    assert shown.keys() == cited.keys()
    for rank, (when, lift) in shown.items():
        assert when == "".join(f"{part['key']} {part['value']}" for part in cited[rank]["context"])
        assert lift == pytest.approx(cited[rank]["context_lift"], abs=0.006)


def test_no_list_outlives_a_request_that_hangs_or_fails(server, shop, page):
    page.clock.install()
    page.goto(f"{server.url}/#/explore?user=7")
    expect_list(page, shop.recommend("7"))
    page.route(LIST, lambda route: None)
    with page.expect_request(LIST):
        page.get_by_label("User", exact=True).fill("8")
        assert not page.locator("#list").is_visible()
    assert not page.locator("#list").count()
    page.clock.fast_forward(21_000)
    expect(page.get_by_role("alert")).to_contain_text("did not answer within 20 seconds")

    page.route(LIST, lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_role("alert")).to_contain_text("answered 502")
    page.route(LIST, lambda route: route.abort())
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.unroute(LIST)
    page.get_by_role("button", name="Try again").click()
    expect_list(page, shop.recommend("8"))


def test_feedback_and_hiding_reach_the_live_store(server, shop, page):
    page.goto(f"{server.url}/#/explore?user=ann")
    expect(page.get_by_text("Like and Dislike store real events for user ann")).to_be_visible()
    liked = shop.recommend()[0]
    page.get_by_role("button", name=f"Like {liked.title}", exact=True).dblclick()
    history = page.get_by_role("region", name="History").get_by_role("listitem")
    expect(history).to_have_text([re.compile(f"{liked.title}.*like.*live")])

    page.goto(f"{server.url}/#/item?search=flour")
    page.get_by_role("link", name="Flour").click()
    expect(page.get_by_role("region", name="Bought with").locator(".title").first).to_have_text("Yeast")
    first = server.post("/audience", {"item": "flour"})["items"][0]["user"]
    expect(page.get_by_role("region", name="Audience").get_by_role("link").first).to_have_text(f"User {first}")
    page.get_by_role("button", name="Hide Flour").press("Enter")
    expect(page.get_by_role("button", name="Show Flour")).to_be_focused()
    assert server.http.get("/hidden").json() == ["flour"]
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Hide Flour")).to_be_focused()
    assert server.http.get("/hidden").json() == []


def test_on_a_phone_the_list_is_on_the_first_screen_and_text_stays_text(server, page):
    def check(region):
        expect(page.get_by_role("region", name=region).locator("li, td").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert not page.locator("img").count()

    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(f"{server.url}/#/explore?variant=films&user=bob&pin=1&pin=2")
    check("Recommended")
    expect(page.locator("#list li").nth(1)).to_be_in_viewport(ratio=1)
    expect(page.locator("#list .name").nth(0)).to_have_text("unknown1")
    expect(page.locator("#list .name").nth(1)).to_have_text("unknown2")
    expect(page.locator("#list .title").nth(2)).to_contain_text(MARKUP)
    page.locator("#list .title").nth(2).click()
    check("Neighbours")

    page.get_by_role("link", name="Rules", exact=True).click()
    check("Lift map")
    page.get_by_role("button", name=re.compile("^companion kids, Animation: lift")).click()
    rules = page.get_by_role("region", name="Table of rules").locator("tbody tr")
    expect(rules).to_have_text([re.compile("companion kids.*Animation")])
    page.get_by_label("Search the rules").fill("hail")
    expect(page.get_by_text("No rule matches.")).to_be_visible()


def test_a_wrong_key_is_told_and_a_swap_renews_the_controls(folder, shop, page, tmp_path, monkeypatch):
    model = shutil.copy(folder / "shop.crec", tmp_path / "m.crec")
    monkeypatch.setenv("CONTEXTREC_CLIENT_KEY", "oats")
    with Server("serve", model, key="sesame") as server:
        page.goto(f"{server.url}/#/explore?scenario=trending&context.weather=sunny")
        page.get_by_label("Key", exact=True).fill("barley")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That key is wrong.")
        page.keyboard.type("oats")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("limited key")
        page.keyboard.type("sesame")
        page.keyboard.press("Enter")
        expect_list(page, shop.recommend(scenario="trending", context={"weather": "sunny"}))

        films = cr.load(folder / "films.crec", events=None)
        films.save(model)
        expect(page.locator("footer")).to_contain_text(cr.load(model, events=None).version)
        expect_list(page, films.recommend())
        expect(page.get_by_label("companion")).to_be_visible()
        expect(page.get_by_label("weather")).to_have_count(0)
    assert "sesame" not in server.said


def test_health_shows_the_traffic_and_the_experiment(server, page):
    for user in range(12):
        answer = server.post("/recommend", {"user": f"visitor {user}"})
        if user < 3:
            click = {"user": f"visitor {user}", "item": answer["items"][0]["item"], "event": "click"}
            server.post("/events", [click | {"list_id": answer["list_id"]}])
    wait_for(lambda: sum(variant["lists"] for variant in server.http.get("/experiment").json()["variants"]) == 12)
    page.goto(f"{server.url}/#/health")
    expect(page.locator(".tile").nth(1)).to_contain_text("Lists12")
    expect(page.locator(".tile").nth(2)).to_contain_text("Clicks325.0% per list")
    expect(page.locator(".verdict")).to_have_text(server.http.get("/experiment").json()["verdict"])
    expect(page.get_by_role("row", name="/recommend").locator("td").nth(1)).to_have_text("12")
    page.get_by_role("combobox", name="Variant").select_option("films")
    expect(page.get_by_role("region", name="Model: films")).to_contain_text("160")


def test_health_tells_of_an_outage_and_shows_the_counts_after_it(folder, page, postgres_server):
    with Server("serve", folder / "films.crec", "--events", postgres_server.new_database()) as server:
        with postgres_server.killed():
            server.post("/recommend", {"user": "1"})
            page.goto(f"{server.url}/#/health")
            expect(page.locator(".failure")).to_contain_text(
                ["The live store is down. Lists come from the model alone"]
            )
            expect(page.get_by_role("row", name="/recommend")).to_be_visible()
        wait_for(lambda: server.http.get("/health").json()["live_store"] == "ok")
        page.reload()
        expect(page.locator(".tile").nth(1)).to_contain_text("Lists1")
        expect(page.locator(".failure")).to_have_count(0)
