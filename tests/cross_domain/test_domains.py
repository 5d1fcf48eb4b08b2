"""Cross-domain models: tuning, evaluation, and the same results over both transports."""

import numpy as np
import polars as pl
import pytest
from support import PATIENT, events, figure, ids, run

import contextrec as cr
from contextrec.io.synthetic import demo_tables


def test_auto_uses_the_domain_that_helps_and_not_the_other(sisters):
    folder, taste = sisters
    music, remotes = cr.read(folder / "music.csv"), {name: folder / f"{name}.csv" for name in ("books", "noise")}
    lists = cr.fit(music, cr.CrossDomain(remotes=remotes))
    assert (
        "Domains that help: for ratings, books; for lists of known users, books; for lists of new users, books."
        in lists.notes
    )
    for user in range(400, 410):
        rows = lists.recommend(user, n=5)
        assert {(int(row["item"]) // 20, row.source) for row in rows} == {(taste[user], "cross-domain")}
        assert "taste in books" in rows[0].reason and not rows.notes
    assert lists.recommend("unknown to all")[0].source == "popular"
    result = cr.evaluate(
        music, [cr.CrossDomain(), cr.CrossDomain(use_remotes=False)], None, split="random", remote=remotes
    )
    assert (
        figure(result, "coverage").value == 1
        and figure(result, "mae", versus="cross-domain (use_remotes=False)").high < 0
    )


@pytest.mark.parametrize("method", ["centralized", "peers", "neighborhood", "prediction", "auto"])
def test_both_transports_give_identical_results(sisters, node, method, tmp_path):
    music, found = cr.read(sisters[0] / "music.csv"), []
    for source in (node.url, sisters[0] / "books.csv"):
        model = cr.CrossDomain(
            method=method,
            min_overlap=2,
            correlation="ratings",
            timeout=PATIENT,
            shared_items=method == "prediction",
            remotes={"books": source},
        )
        cr.fit(music, model, None).save(tmp_path / "m.crec")
        lists = cr.load(tmp_path / "m.crec")
        found.append(
            (
                lists.recommend_all(explain=True).rows(),
                lists.recommend(450),
                lists.predict([(user, 7) for user in range(450)]),
            )
        )
        assert b'"450"' not in (tmp_path / "m.crec").read_bytes()
    assert found[0] == found[1] and found[0][1][0].source == "cross-domain"


def test_evaluate_says_whether_the_other_domains_helped(sisters):
    music = cr.read(sisters[0] / "music.csv")
    books, noise = (
        cr.evaluate(music, split="users", remote={name: sisters[0] / f"{name}.csv"}) for name in ("books", "noise")
    )
    assert figure(books, "ndcg@10", versus="local + boost (no remotes)").low > 0
    assert "the other domains helped: ndcg@10" in books.verdict and "helped" not in noise.verdict


def test_a_split_by_time_is_not_the_default_with_a_remote(sisters):
    table = pl.read_csv(sisters[0] / "books.csv")
    data = cr.read(table.with_columns(timestamp=10**9 + np.random.default_rng(0).permutation(len(table))))
    helped = cr.CrossDomain(method="neighborhood", remotes={"music": sisters[0] / "music.csv"})
    assert [cr.evaluate(data, model, None).notes[0][:12] for model in ("toppop", helped)] == [
        "Split: time,",
        "Split: kfold",
    ]


def test_a_prediction_for_a_stranger_is_not_said_to_come_from_a_history(sisters):
    lists = cr.fit(cr.read(sisters[0] / "music.csv"), remote={"books": sisters[0] / "books.csv"})
    assert [row.source for row in lists.predict([("nobody", "3")])] == ["popular"]


def test_no_shared_user_is_said_plainly():
    lists = cr.fit(cr.read(events("u 10 5, v 10 1")), cr.CrossDomain(remotes={"books": events("x 10 5, y 10 2")}))
    assert "books shares no user" in lists.notes[0]


@pytest.mark.parametrize("rerank", ["filter", "boost"])
def test_rules_cross_to_data_with_no_context(fitted, rerank, files, tmp_path):
    ratings, _, films = demo_tables()
    shelves = films.select(
        "item",
        shelf=pl.col("genre").replace_strict({"Animation": "picture books", "Horror": "chillers"}, default="other"),
    )
    for name, table in {
        "books": ratings.drop("companion"),
        "shelves": shelves,
        "map": pl.DataFrame(
            {"from": ["Animation", "Horror", "Action"], "to": ["picture books", "chillers", "chillers"]}
        ),
    }.items():
        table.write_csv(tmp_path / f"{name}.csv")
    run(
        "fit",
        "books.csv",
        "--items",
        "shelves.csv",
        "--features",
        "shelf",
        "--model",
        "ease",
        "--rerank",
        rerank,
        "--rules-from",
        files / "demo.crec",
        "--map",
        "map.csv",
        "-o",
        "m",
        cwd=tmp_path,
    )
    lists = cr.load(tmp_path / "m")
    rows, (rule,) = lists.recommend(context={"companion": "kids"}, n=3), lists.rules({"companion": "kids"})
    assert (
        set(map(int, ids(rows))) <= set(shelves.filter(shelf="picture books")["item"])
        and "picture books" in rows[0].reason
    )
    assert (rule.value, rule.lift) == ("picture books", fitted.rules({"companion": "kids"})[0].lift)
    assert [rule.value for rule in lists.rules({"companion": "friends"})] == ["chillers"] * 2


def test_a_model_tells_training_what_it_needs():
    model = cr.CrossDomain(neighbors=7, remotes={"films": "films.csv"})
    changed = model.with_remotes({"books": "books.csv"})
    assert (changed.remotes, changed.neighbors) == ({"books": "books.csv"}, 7)
    assert model.remotes == {"films": "films.csv"} and model.takes_remotes
    assert (model.selector, cr.CrossDomain(method="peers").selector) == ("cross-domain", None)


def test_a_remote_that_was_a_frame_must_be_named_again_after_loading(sisters, tmp_path):
    books = pl.read_csv(sisters[0] / "books.csv")
    model = cr.CrossDomain(method="neighborhood", remotes={"books": books})
    fitted = cr.fit(cr.read(sisters[0] / "music.csv"), model, None)
    fitted.save(tmp_path / "m.crec")
    assert ids(cr.load(tmp_path / "m.crec", remotes={"books": books}).recommend(400)) == ids(fitted.recommend(400))
    with pytest.raises(cr.ContextRecError, match="books was fitted from data in memory"):
        cr.load(tmp_path / "m.crec").recommend(400)
