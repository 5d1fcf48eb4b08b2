"""Counting and experiments as an application meets them: real servers, on both databases."""

import json
import shutil
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import Server, ids, rows_of, run, wait_for

import contextrec as cr
from contextrec.live.unread import NEVER_READ
from contextrec.live.writer import EventsDatabase


@pytest.fixture(scope="module")
def models(files, tmp_path_factory):
    """`a` has context and ratings from 1 to 5. `b` has no context, ratings from 2 to 10, and one more item."""
    folder = tmp_path_factory.mktemp("variants")
    shutil.copy(files / "demo.crec", folder / "a.crec")
    ratings = pl.read_csv(files / "ratings.csv", infer_schema=False)
    ratings = ratings.select("user", "item", rating=2 * pl.col("rating").cast(float))
    extra = ratings.filter(item="12").with_columns(item=pl.lit("only in b"))
    cr.fit(cr.read(pl.concat([ratings, extra])), "ease", rerank=None).save(folder / "b.crec")
    return folder


@pytest.fixture
def pair(models, tmp_path):
    return [shutil.copy(models / name, tmp_path / name) for name in ("a.crec", "b.crec")]


def ask(server, **body):
    """On a connection of its own, so that any worker may answer."""
    response = server.http.post("/recommend", json=body, headers={"Connection": "close"})
    assert response.status_code == 200, response.text
    return response.json()


def event(answer, user, name="click", **fields):
    return {"user": user, "item": answer["items"][0]["item"], "event": name, "list_id": answer["list_id"], **fields}


def report(server, **parameters):
    return server.http.get("/experiment", params=parameters).raise_for_status().json()


def by_variant(result, field):
    return Counter({variant["variant"]: variant[field] for variant in result["variants"]})


def metered(server, name):
    found = Counter()
    for family in text_string_to_metric_families(server.http.get("/metrics").text):
        for sample in family.samples:
            if sample.name == f"contextrec_{name}_total":
                found[sample.labels["variant"]] += sample.value
    return found


def test_an_experiment_from_its_first_list_to_its_end(pair, address):
    users = [f"user {number}" for number in range(160)]
    with Server("serve", *pair, "--events", address, "--workers", 2) as server:
        answers = {user: ask(server, user=user) for user in users}
        variants = {user: answer["variant"] for user, answer in answers.items()}
        lists = Counter(variants.values())
        assert by_variant(report(server), "lists") == lists == metered(server, "lists")
        assert report(server)["winner"] is None and len({answer["list_id"] for answer in answers.values()}) == 160
        in_a, in_b = ([user for user in users if variants[user] == name] for name in "ab")
        clicks = [event(answers[user], user, id="click") for user in in_a[:5] + in_b]
        server.post("/events", clicks[:8])
        unread = ask(server, user=in_a[0])

    # The files in another order, other processes, and a retry of what the first ones took.
    with Server("serve", *reversed(pair), "--events", address) as server:
        assert all(ask(server, session=user)["variant"] == variants[user] for user in users)
        assert server.post("/events", clicks)["duplicates"] == 8
        server.post("/events", [event(unread, in_a[0], name) for name in ("purchase", "view", None)])
        result = report(server)
        assert by_variant(result, "lists") == lists + lists + Counter(a=1) and by_variant(result, "users") == lists
        assert by_variant(result, "clicks") == Counter(a=5, b=len(in_b))
        assert by_variant(result, "conversions") == Counter(a=1) == metered(server, "conversions")
        assert result["winner"] == "b" and result["verdict"].startswith("b wins.") and not result["split_is_off"]
        rate = result["variants"][1]["click_rate"]
        assert rate["low"] < rate["value"] == 0.5 < rate["high"]
        assert rows_of("experiment", "--events", address) == result

        server.http.delete(f"/users/{in_a[0]}").raise_for_status()
        erased = report(server)
        for field, part in {"users": 1, "lists": 3, "clicks": 1, "conversions": 1}.items():
            assert by_variant(result, field) - by_variant(erased, field) == Counter(a=part)

        assert "b wins." in run("experiment", "--events", address, "--end").stdout
        wait_for(lambda: report(server)["experiment"] == 2)
        dealt = {user: ask(server, user=user)["variant"] for user in users[:40]}
        assert 5 < sum(dealt[user] != variants[user] for user in dealt) < 35
        server.post("/events", [event(answers[in_a[9]], in_a[9])])
        second, first = report(server), report(server, number=1)
        assert by_variant(second, "lists") == Counter(dealt.values()) and not by_variant(second, "clicks").total()
        assert first["ended"] and by_variant(first, "clicks") == by_variant(erased, "clicks") + Counter(a=1)
        days = server.http.get("/counts").json()["days"]
        assert sum(day["lists"] for day in days) == by_variant(first, "lists").total() + 40

        # Another host with another split.
        with Server("serve", *pair, "--events", address, "--split", "90,10") as other:
            assert ask(other, user="42") and ask(server, user="42")
            assert (report(other)["experiment"], by_variant(report(other), "lists").total()) == (3, 1)
            assert by_variant(report(server), "lists").total() == 41
            other.post("/events", [event(ask(server, user="7"), "7")])
            assert by_variant(report(server), "clicks").total() == 1
            assert other.post("/experiment/end", {})["experiment"] == 3 and report(other)["experiment"] == 4


def test_a_retry_is_credited_once_with_or_without_an_id_on_any_host(pair, address):
    with (
        Server("serve", pair[0], "--events", address) as first,
        Server("serve", pair[0], "--events", address) as second,
    ):

        def credited():
            (variant,) = report(first)["variants"]
            return variant["clicks"], variant["conversions"]

        answer = ask(first, user="ann")
        click, purchase = event(answer, "ann"), event(answer, "ann", "purchase")
        with ThreadPoolExecutor(4) as pool:
            sent = pool.map(lambda server: server.post("/events", [click, purchase, click]), [first, second] * 2)
            assert sorted(result["accepted"] for result in sent) == [0, 0, 0, 2]
        assert credited() == (1, 1)

        # These are no exact copies, so the history has them. They are still the same click and the same purchase.
        again = [click | {"id": 1}, click | {"id": 2}, click | {"timestamp": 1e9}, purchase | {"order": "second"}]
        assert second.post("/events", again)["accepted"] == 4 and credited() == (1, 1)
        others = [click | {"item": "another"}, click | {"user": "bob"}, event(ask(first, user="ann"), "ann")]
        assert second.post("/events", others)["accepted"] == 3 and credited() == (4, 1)
        assert metered(first, "clicks")["a"] + metered(second, "clicks")["a"] == 4

        may_repeat = [click | {"list_id": None}, click | {"list_id": "1.0"}, click | {"event": "cart"}]
        assert first.post("/events", may_repeat * 2)["accepted"] == 6
        first.http.delete("/users/ann").raise_for_status()
        assert second.post("/events", [click])["accepted"] == 0 and credited() == (0, 0)


def test_one_model_is_counted_too_and_a_bad_list_id_loses_no_event(pair, tmp_path):
    with Server("serve", pair[0]) as server:
        answer = ask(server, user="a name of my own")
        similar = server.post("/similar", {"item": "12", "session": "visit"})
        ask(server)
        assert server.post("/recommend", {"scenario": "cart"}, status=422)["code"] == "scenario_not_fitted"
        good = answer["list_id"]
        changed = [
            good[:place] + ("1" if good[place] == "0" else "0") + good[place + 1 :] for place in range(len(good))
        ]
        uncounted = server.post("/rules", {"n": 1})["list_id"]
        bad = [*changed, uncounted, "", "1.é", "9" * 5000, "2" + good[1:], good + "\n", 7, 1.5, True, [good], {"a": 1}]
        accepted = server.post("/events", [event(answer, "7", list_id=list_id) for list_id in [*bad, None]])
        assert accepted["accepted"] == len(bad) + 1 and f"Kept {len(bad)} events without credit" in accepted["notes"][0]
        server.post("/events", [event(answer, "7", "Product Clicked"), event(similar, "7", "Order Completed")])

        result = report(server)
        assert result["winner"] is None and result["variants"][0]["scenarios"] == [
            {"scenario": "home", "lists": 2, "clicks": 1, "conversions": 0},
            {"scenario": "similar", "lists": 1, "clicks": 0, "conversions": 1},
        ]
        assert result["variants"][0]["users"] == 2 and "leave out 1 list" in result["notes"][0]
        assert server.http.get("/experiment?number=99999999999999999999").json()["code"] == "no_experiment"

        # What a guest was shown goes with the user whom they became.
        server.post("/events", [{"user": "ann", "session": "visit", "item": "12"}])
        server.http.delete("/users/ann").raise_for_status()
        assert by_variant(report(server), "lists") == Counter(a=2)
    assert b"a name of my own" not in (tmp_path / "a.events.db").read_bytes()
    (home, _) = json.loads(run("experiment", pair[0], "--days", 2, "--format", "json").stdout)["days"]
    assert (home["variant"], home["scenario"], home["lists"], home["clicks"]) == ("a", "home", 2, 1)


def test_variants_that_differ_share_their_events_and_all_users_get_an_answer(pair, tmp_path):
    with Server("serve", *pair) as server:
        users = {ask(server, user=user)["variant"]: user for user in map(str, range(1, 12))}
        for variant, user in users.items():
            answer = ask(server, user=user, context={"companion": "kids"})
            assert answer["variant"] == variant
            assert server.post("/similar", {"item": "12", "session": user})["variant"] == variant
            top = answer["items"][0]["item"]
            assert not server.post("/events", [{"user": user, "item": top, "rating": 5}])["notes"]
            assert top not in server.listed(user=user, context={"companion": "kids"})
        assert server.post("/recommend", {"context": {"wrong": 1}}, status=422)["field"] == "context"
        assert ask(server)["variant"] == "a"
        assert ask(server, user=users["a"], session=users["b"])["variant"] == "a"

        answer = server.post("/similar", {"item": "only in b", "user": users["a"]})
        assert answer["variant"] == "b" and "since a cannot" in answer["notes"][-1]
        server.post("/similar", {"item": "only in b", "user": users["b"]})
        assert "leave out 3 lists" in report(server)["notes"][0]
        assert not server.post("/events", [{"user": "9", "item": "only in b"}])["notes"]

        served = ask(server, user=users["b"])
        assert ids(cr.load(pair[1]).recommend(users["b"])) == ids(served["items"])
        assert ids(cr.load(pair[1], events=None).recommend(users["b"])) != ids(served["items"])

        # A refit changes the model, and neither the variant nor the experiment.
        before = by_variant(report(server), "lists")
        shutil.copy(pair[0], tmp_path / "draft")
        (tmp_path / "draft").replace(pair[1])
        wait_for(lambda: server.post("/rules", {"user": users["b"], "n": 1})["model"] != served["model"])
        assert ask(server, user=users["b"])["variant"] == "b"
        assert by_variant(report(server), "lists") == before + Counter(b=1)
    with closing(sqlite3.connect(tmp_path / "b.events.db")) as store:
        assert store.execute("SELECT DISTINCT scale FROM events").fetchall() == [("1.0 to 5.0",)]


def test_an_empty_store_beside_a_new_model_does_not_displace_the_one_in_use(pair, tmp_path):
    with closing(EventsDatabase(tmp_path / "a.events.db")) as store:
        store.set_hidden("12", hidden=True)
    EventsDatabase(tmp_path / "b.events.db").close()
    with Server("serve", *reversed(pair)) as server:
        assert server.http.get("/hidden").json() == ["12"] and "b.events.db a link" in server.said
    with closing(EventsDatabase(tmp_path / "b.events.db")) as store:
        store.erase("7")
    assert "b.events.db has erased 1 user" in run("serve", *pair, "--port", 0, status=2, timeout=120).stderr


def test_lists_that_are_given_in_an_outage_are_counted_afterwards(pair, postgres_server):
    with Server("serve", *pair, "--events", postgres_server.new_database()) as server:
        with postgres_server.killed():
            answers = [ask(server, user=str(user)) for user in range(10)]
            refusal = server.http.get("/experiment")
            assert (refusal.status_code, refusal.json()["code"]) == (503, "unreadable_events")
            assert server.http.get("/health").json()["live_store"] == "unavailable"
        wait_for(lambda: server.http.get("/health").json()["live_store"] == "ok")
        server.post("/events", [event(answers[0], "0")])
        assert by_variant(report(server), "lists") == Counter(answer["variant"] for answer in answers)
        assert by_variant(report(server), "clicks") == Counter([answers[0]["variant"]])


def test_a_worker_that_starts_in_an_outage_takes_the_store_up_afterwards(pair, postgres_server):
    url = postgres_server.new_database()
    with Server("serve", pair[1], "--events", url, "--workers", 2) as server:
        workers = server.workers(2)
        with postgres_server.killed():
            for worker in workers:
                worker.kill()
            wait_for(lambda: NEVER_READ in ask(server, user="1")["notes"])
        wait_for(lambda: server.http.post("/events", json=[{"user": "1", "item": "1"}]).is_success)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["serve", "a.crec", "b.crec", "--split", "90/10"], "Give a number for each model"),
        (["serve", "a.crec", "b.crec", "--split", "1,nan"], "a number above 0 for each model"),
        (["serve", "a.crec", "old/a.crec"], "Two models are called 'a'"),
        (["experiment", "a.crec"], "Found no live store"),
    ],
)
def test_a_command_that_cannot_work_says_why(arguments, message, tmp_path):
    assert message in run(*arguments, status=2, cwd=tmp_path).stderr
