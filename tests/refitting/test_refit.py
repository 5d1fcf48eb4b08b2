"""A refit repeats the fit, accepts an ordinary night, and keeps the old model after a damaged export."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from postgres_server import PASSWORD
from support import Server, ids, run, same_lists, wait_for

import contextrec as cr
from contextrec.io import output
from contextrec.io.synthetic import demo_tables
from contextrec.live.records import LiveEvent
from contextrec.live.writer import EventsDatabase
from contextrec.refitting import accuracy, training_events

RATINGS, USERS, FILMS = demo_tables()
TONIGHT = RATINGS.sample(fraction=1, shuffle=True, seed=0).with_columns(
    timestamp=pl.int_range(pl.len()) * 600 + 1_600_000_000
)
YESTERDAY = TONIGHT.head(-150)
MODEL = Path("films.crec")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PGPASSWORD", raising=False)
    YESTERDAY.write_csv("ratings.csv")
    FILMS.write_csv("films.csv")
    return tmp_path


def fit(events="ratings.csv", model="ease", **options):
    recommender = cr.fit(cr.read(events, items="films.csv"), model, None, **options)
    recommender.save(MODEL)
    return recommender


def failed(result):
    return {row.check for row in result.checks if not row.passed}


def shuffled(table, column, share=1.0):
    random = np.random.default_rng(1)
    rows = np.flatnonzero(random.random(len(table)) < share)
    return table.with_columns(table[column].clone().scatter(rows, table[column].gather(random.permutation(rows))))


def write_to(address, *, events=(), erased=(), hidden=()):
    with closing(EventsDatabase(address)) as store:
        store.add([LiveEvent(user, item, 5.0, None, 1_700_000_000_000, None) for user, item in events])
        for user in erased:
            store.erase(user)
        for item in hidden:
            store.set_hidden(item, hidden=True)


def test_it_equals_the_same_fit_on_the_new_data_from_any_folder(folder, monkeypatch):
    USERS.write_csv("users.csv")
    reading = {"users": "users.csv", "items": "films.csv", "context": "companion,age", "features": "genre"}
    reading |= {"unrated": "none", "positive": 5, "timezone": "Asia/Tokyo"}
    fitting = {"model": "ials", "factors": 6, "min_support": 0.01, "seed": 7, "tune": False, "scenario": "home"}
    fitting |= {"exclude": ["3"], "max_per": {"genre": 4}}
    cr.fit(cr.read("ratings.csv", **reading), **fitting).save(MODEL)
    TONIGHT.write_csv("ratings.csv")
    cr.fit(cr.read("ratings.csv", **reading), **fitting).save("expected.crec")
    assert cr.load(MODEL).version != cr.load("expected.crec").version

    monkeypatch.chdir(folder.parent)
    assert cr.refit(folder / MODEL).replaced
    assert (folder / MODEL).read_bytes() == (folder / "expected.crec").read_bytes()


def test_auto_chooses_anew_with_its_own_settings():
    auto = cr.Auto(ranker=False, validation="random")
    fit(model=auto, scenario="home")
    TONIGHT.write_csv("ratings.csv")
    result = cr.refit(MODEL)
    expected = fit(model=auto, scenario="home")
    assert result.replaced and result.recommender.notes == expected.notes


ORDINARY = {
    "unchanged": YESTERDAY,
    "a night": TONIGHT,
    "a moving period": TONIGHT.tail(-150),
    "another order of rows": TONIGHT.sort("item"),
}
DAMAGED = {
    "shuffled items": (shuffled(TONIGHT, "item"), {"latest events", "ndcg@10"}),
    "half of the items shuffled": (shuffled(TONIGHT, "item", 0.5), {"ndcg@10"}),
    "renumbered items": (TONIGHT.with_columns(item=161 - pl.col("item").cast(pl.Int64)), {"latest events"}),
    "cut short": (TONIGHT.head(4000), {"latest events"}),
    "cut short by user": (TONIGHT.sort("user").head(4000), {"users"}),
    "a third of the users lost": (TONIGHT.sort("user").head(8000), {"ndcg@10"}),
    "cut short by item": (TONIGHT.sort("item").head(4000), {"items"}),
}


@pytest.mark.parametrize("dropped", [[], ["timestamp"]], ids=["times", "no times"])
@pytest.mark.parametrize("night", [*ORDINARY, *DAMAGED])
def test_ordinary_nights_pass_and_damaged_exports_do_not(night, dropped):
    YESTERDAY.drop(dropped).write_csv("ratings.csv")
    fit()
    before = MODEL.read_bytes(), MODEL.stat().st_ino
    table, faults = DAMAGED.get(night) or (ORDINARY[night], set())
    table.drop(dropped).write_csv("ratings.csv")
    result = cr.refit(MODEL)
    assert result.replaced == (not faults) and faults <= failed(result)
    assert ((MODEL.read_bytes(), MODEL.stat().st_ino) == before) == bool(faults)


def test_a_lost_column_keeps_the_old_model_but_an_ended_sale_does_not():
    row = pl.int_range(pl.len())
    films = FILMS.with_columns(stock=row, sale=pl.when(row < 20).then(5))
    films.write_csv("films.csv")
    fit()
    for damaged in (films.drop("stock"), films.with_columns(stock=pl.when(row < 20).then(1))):
        damaged.write_csv("films.csv")
        result = cr.refit(MODEL)
        assert not result.replaced and failed(result) == {"columns"}
    films.with_columns(sale=None).write_csv("films.csv")
    assert cr.refit(MODEL).replaced


def test_an_export_that_empties_the_lists_keeps_the_old_model_but_items_hidden_since_do_not():
    FILMS.with_columns(in_stock=True).write_csv("films.csv")
    fit(where={"in_stock": True})
    FILMS.with_columns(in_stock=pl.int_range(pl.len()) < 3).write_csv("films.csv")
    result = cr.refit(MODEL)
    assert not result.replaced and failed(result) == {"listed items"}
    FILMS.with_columns(in_stock=True).write_csv("films.csv")
    write_to("films.events.db", hidden=[str(item) for item in range(4, 161)])
    assert cr.refit(MODEL).replaced


@pytest.mark.parametrize("films", [FILMS.drop("title"), FILMS.head(50), shuffled(FILMS, "title")])
def test_lost_titles_keep_the_old_model_unless_forced(films):
    fit()
    films.write_csv("films.csv")
    result = cr.refit(MODEL)
    assert not result.replaced and failed(result) - {"columns"} == {"titles"}
    assert cr.refit(MODEL, force=True).replaced
    assert failed(cr.refit(MODEL)) == set()


def test_an_export_that_lost_its_times_lost_scenarios():
    YESTERDAY.head(3000).write_csv("ratings.csv")
    fit(model=cr.Auto(ranker=False))
    YESTERDAY.head(3000).drop("timestamp").write_csv("ratings.csv")
    assert "scenarios" in failed(cr.refit(MODEL))


def test_neither_model_is_judged_on_its_own_training_events():
    """Among random events nothing can be found, but by a model that has seen the answers."""
    random = np.random.default_rng(0)
    noise = pl.DataFrame({"user": random.integers(1, 300, 9000), "item": random.integers(1, 1000, 9000)})
    noise.head(6000).write_csv("ratings.csv")
    fit(model="ials", factors=128)
    noise.write_csv("ratings.csv")
    check = cr.refit(MODEL).checks[-1]
    assert check.check == "ndcg@10" and 0 < check.old < 0.03 and 0 < check.new < 0.03


def test_the_accuracy_is_that_of_a_fit_without_each_users_latest_items():
    fit()
    liked = YESTERDAY.filter(pl.col("rating") >= 4).unique(["user", "item"], keep="first", maintain_order=True)
    tested = pl.concat(rows.tail(min(5, (len(rows) + 1) // 3)) for rows in liked.partition_by("user"))
    stand_in = cr.fit(cr.read(YESTERDAY.join(tested, on=["user", "item"], how="anti"), items=FILMS), "ease", None)
    scores = []
    for (user,), rows in tested.group_by("user"):
        hits = np.isin(ids(stand_in.recommend(user, explain=False)), rows["item"].cast(pl.String))
        discounts = 1 / np.log2(np.arange(2, 12))
        scores.append(hits @ discounts / discounts[: len(rows)].sum())
    check = cr.refit(MODEL).checks[-1]
    assert check.old == check.new == pytest.approx(np.mean(scores), abs=1e-4)


def test_new_items_that_no_tested_event_can_hit_do_not_count_against_the_new_model():
    cr.fit(cr.read("ratings.csv", items="films.csv", features="genre"), "ease", None).save(MODEL)
    pl.concat([FILMS, FILMS.with_columns(item=pl.col("item") + 1000)]).write_csv("films.csv")
    result = cr.refit(MODEL)
    assert result.checks[-1].new == pytest.approx(result.checks[-1].old, abs=1e-6)


def test_a_large_model_is_compared_on_the_same_sample_of_users(monkeypatch):
    monkeypatch.setattr(training_events, "MOST_USERS", 200)
    fit()
    TONIGHT.write_csv("ratings.csv")
    result = cr.refit(MODEL)
    assert result.replaced and 150 < result.checks[0].old == result.checks[0].new < 250


def test_with_few_users_only_the_losses_count():
    YESTERDAY.filter(pl.col("user").cast(pl.Int64) < accuracy.LEAST_USERS).write_csv("ratings.csv")
    fit()
    result = cr.refit(MODEL)
    assert result.replaced and "refit_too_few_users" in [note.code for note in result.notes]


def test_the_live_store_is_read_and_remembered(address, monkeypatch):
    YESTERDAY.filter(pl.col("user").cast(pl.Int64) <= 20).write_csv("ratings.csv")
    fit()
    erased = [str(user) for user in range(1, 13)]  # most users, and yet no loss
    write_to(address, events=[("newcomer", "7")], erased=erased, hidden=["9"])
    assert cr.refit(MODEL, events=address).replaced
    assert PASSWORD.encode() not in MODEL.read_bytes()
    alone = cr.load(MODEL, events=None)
    assert set(alone.fitted.users.ids) == {"newcomer", *map(str, range(13, 21))}
    assert "9" not in ids(alone.recommend(n=160))

    write_to(address, events=[("latecomer", "7")])
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert "latecomer" in cr.refit(MODEL).recommender.fitted.users.ids
    assert failed(cr.refit(MODEL, events=None)) == {"live store"}


def test_the_store_beside_the_model_counts_once_and_must_not_vanish():
    fit()
    write_to("films.events.db", events=[("newcomer", "7")], erased=["1"])
    first, second = cr.refit(MODEL), cr.refit(MODEL)
    expected = cr.fit(cr.read(["ratings.csv", "films.events.db"], items="films.csv"), "ease", None).recommend_all()
    assert first.replaced and same_lists(second.recommender.recommend_all(), expected)
    Path("films.events.db").rename("elsewhere.db")
    assert failed(cr.refit(MODEL)) == {"live store"}
    assert cr.refit(MODEL, events="elsewhere.db").replaced
    with pytest.raises(cr.ContextRecError, match="no live store"):
        cr.refit(MODEL, events="ratings.csv")


def test_live_events_do_not_hide_a_renumbered_export():
    write_to("films.events.db", events=[(str(user), str(item)) for user in range(1, 601) for item in (1, 2, 3)])
    fit(["ratings.csv", "films.events.db"])
    DAMAGED["renumbered items"][0].write_csv("ratings.csv")
    assert "events" in failed(cr.refit(MODEL))


def test_a_store_that_was_moved_is_followed():
    write_to("films.events.db", erased=["1"])
    fit(["ratings.csv", "films.events.db"])
    run("move-events", "films.events.db", "moved.db")
    write_to("moved.db", erased=["2"])
    result = cr.refit(MODEL)
    assert result.replaced and result.recommender.fitted.users.ids[0] == "3"


def test_a_databases_password_is_not_stored_and_comes_from_the_environment(postgres_server):
    table = f"{postgres_server.new_database()}#ratings"
    output.save([YESTERDAY], table)
    fit(table)
    assert PASSWORD.encode() not in MODEL.read_bytes()
    with pytest.raises(cr.ContextRecError, match="PGPASSWORD"):
        cr.refit(MODEL)
    done = run("refit", MODEL, env=os.environ | {"PGPASSWORD": PASSWORD})
    assert PASSWORD not in done.stderr + done.stdout
    fit(model="cross-domain", method="neighborhood", remote={"books": table})
    assert PASSWORD.encode() not in MODEL.read_bytes()


def test_patterns_links_and_sqlite_tables_are_found_again(folder, monkeypatch):
    shop = folder / "shop [1]"
    shop.mkdir()
    monkeypatch.chdir(shop)
    YESTERDAY.write_csv("day1.csv")
    FILMS.write_csv("first.csv")
    Path("films.csv").symlink_to("first.csv")
    output.save([USERS], "sqlite:///shop.sqlite#users")
    data = cr.read("day*.csv", items="films.csv", users="sqlite:///shop.sqlite#users", context="gender")
    cr.fit(data, "ease", None).save(MODEL)

    TONIGHT.tail(150).write_csv("day2.csv")
    Path("first.csv").rename("second.csv")
    Path("films.csv").unlink()
    Path("films.csv").symlink_to("second.csv")
    monkeypatch.chdir(folder)
    assert len(cr.refit(shop / MODEL).recommender.fitted.events.of_users(np.arange(600))) == len(TONIGHT)


def test_a_new_file_that_a_list_of_files_misses_is_named():
    for day, table in enumerate(TONIGHT.iter_slices(6000)):
        table.write_csv(f"day{day}.csv")
        os.utime(f"day{day}.csv", (2**32 + day, 2**32 + day))
    fit(["day0.csv", "day1.csv"])
    (note,) = (note for note in cr.refit(MODEL).notes if note.code == "refit_unread_files")
    assert note.fields["files"] == "day2.csv"


def test_other_domains_and_borrowed_rules_are_repeated():
    shutil.copy("ratings.csv", "books.csv")
    before = fit(model="cross-domain", method="neighborhood", remote={"books": "books.csv"}).recommend("1")
    assert cr.refit(MODEL).recommender.recommend("1") == before

    cr.fit(cr.read("ratings.csv", items="films.csv", context="companion", features="genre"), "ease").save("lender.crec")
    borrower = cr.fit(cr.read("ratings.csv", items="films.csv", features="genre"), "ease", rules_from="lender.crec")
    borrower.save(MODEL)
    assert len(cr.refit(MODEL).recommender.rules) == len(borrower.rules) > 0


def test_a_nodes_key_goes_only_to_an_address_that_the_user_names(monkeypatch):
    monkeypatch.setenv("CONTEXTREC_KEY_BOOKS", "secret")
    with Server("node", "ratings.csv", "--domain", "books", "--share", "peers", key="secret") as node:
        fit(model="cross-domain", method="peers", remote={"books": node.url})
        with pytest.raises(cr.ContextRecError, match="CONTEXTREC_URL_BOOKS"):
            cr.refit(MODEL)
        monkeypatch.setenv("CONTEXTREC_URL_BOOKS", node.url)
        assert cr.refit(MODEL).replaced


@pytest.mark.parametrize("made", ["frame", "items frame", "part", "remote frame", "pipe", "released"])
def test_a_model_that_cannot_be_made_again_says_what_to_do(made):
    if made == "released":
        shutil.copy(Path(__file__).parents[1] / "formats/1/filter.crec", MODEL)
    elif made == "frame":
        fit(YESTERDAY)
    elif made == "items frame":
        cr.fit(cr.read("ratings.csv", items=FILMS), "toppop", None).save(MODEL)
    elif made == "part":
        cr.fit(cr.read("ratings.csv").take(np.arange(5000)), "toppop", None).save(MODEL)
    elif made == "remote frame":
        fit(model="cross-domain", method="neighborhood", remote={"books": YESTERDAY})
    else:
        with Path("ratings.csv").open("rb") as file:
            fit(f"/dev/fd/{file.fileno()}")
    with pytest.raises(cr.ContextRecError, match="Fit it once from files") as caught:
        cr.refit(MODEL)
    assert caught.value.code == "no_origin"


def test_a_running_server_switches_and_keeps_its_live_state():
    fit()
    with Server("serve", MODEL) as server:
        server.post("/items", [{"item": "new", "title": "A new film"}, {"item": "7", "title": "Renamed"}])
        server.post("/events", [{"user": "newcomer", "item": "new", "rating": 5}])
        assert cr.refit(MODEL).replaced
        alone = cr.load(MODEL, events=None)
        wait_for(lambda: server.http.get("/health").json()["model"] == alone.version)
        assert "new" not in server.listed(user="newcomer", n=200)
    assert "newcomer" in alone.fitted.users.ids
    assert {row.title for row in alone.recommend(only=["new", "7"])} == {"A new film", "Renamed"}


def test_the_exit_status_says_what_happened():
    fit()
    TONIGHT.head(3000).write_csv("ratings.csv")
    done = run("refit", MODEL, "--format", "json", status=3)
    assert "Kept films.crec" in done.stderr and not all(row["passed"] for row in json.loads(done.stdout))
    assert "Replaced films.crec" in run("refit", MODEL, "--force", "-o", "checks.parquet").stderr
    assert pl.read_parquet("checks.parquet")["old"][0] == 600


def test_a_model_that_was_fitted_meanwhile_is_not_overwritten():
    fit()
    result = cr.refit(MODEL, on_note=lambda note: note.code == "refit_read" and fit(model="toppop"))
    assert not result.replaced and cr.load(MODEL).model.name() == "toppop"


PAUSING = """
import os, sys
import contextrec as cr

def pause(descriptor):
    print("saving", flush=True)
    sys.stdin.readline()

os.fsync = pause
cr.refit("films.crec")
"""


def test_a_second_refit_waits_and_a_kill_during_the_save_loses_nothing(folder):
    fit()
    before = MODEL.read_bytes()
    TONIGHT.write_csv("ratings.csv")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", PAUSING], **pipes) as first:
        assert first.stdout.readline() == "saving\n"
        with subprocess.Popen([sys.executable, "-m", "contextrec", "refit", MODEL], **pipes) as second:
            said = second.stderr.readline()
            during = MODEL.read_bytes()
            first.kill()
            second.communicate()
    assert "Waiting for another refit" in said and during == before
    assert second.returncode == 0 and len(cr.load(MODEL).fitted.events.of_users(np.arange(600))) == len(TONIGHT)
    assert not list(folder.glob(".contextrec-*"))
