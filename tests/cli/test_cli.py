"""The command line, in real processes."""

import csv
import io
import os
import shlex
import subprocess
import sys

import polars as pl
import pytest
from support import ids, rows_of, run

import contextrec as cr
from contextrec.cli.fit import _kept_arguments


def test_the_demo_says_that_it_is_synthetic():
    shown = run("demo").stdout
    assert "Synthetic" in shown and "with kids" in shown and "x as often as" in shown


def test_help_imports_nothing_heavy():
    loaded = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "contextrec", "fit", "--help"], capture_output=True, text=True
    )
    assert "--rerank" in loaded.stdout and not {"numpy", "polars", "numba"} & set(loaded.stderr.split())
    assert run("--version").stdout == f"contextrec {cr.__version__}\n"


def test_commands_equal_the_library(files, fitted, tmp_path):
    model = tmp_path / "m.crec"
    tables = files / "ratings.csv", "--users", files / "users.csv", "--items", files / "films.csv"
    done = run(
        "fit",
        *tables,
        "--context",
        "companion,age,gender",
        "--features",
        "genre",
        "-o",
        model,
        env=os.environ | {"PYTHONHASHSEED": "7"},
    )
    assert not done.stdout and "user = user" in done.stderr and "for popularity" in done.stderr
    asked = [
        "--user",
        1,
        "--history",
        "9=5",
        "--context",
        "companion=kids",
        "--exclude",
        22,
        "--where",
        "genre=Animation",
        "--novelty",
        0.5,
        "-n",
        4,
    ]
    assert rows_of("recommend", model, *asked) == list(
        fitted.recommend(
            1, history={9: 5}, context={"companion": "kids"}, exclude=22, where={"genre": "Animation"}, novelty=0.5, n=4
        )
    )
    assert rows_of("similar", model, 5) == list(fitted.similar(5))
    assert rows_of("rules", model, "--context", "age=37") == list(fitted.rules({"age": 37}))
    assert len(rows_of("similar", model, "--all", "-n", 2)) == 2 * 160
    for name, reader in {"all.csv": pl.read_csv, "all.json": pl.read_json, "all.parquet": pl.read_parquet}.items():
        run("recommend", model, "--all", "-o", tmp_path / name)
        assert reader(tmp_path / name)["item"].cast(pl.String).equals(fitted.recommend_all()["item"])
    assert [
        row["query"]
        for row in rows_of("recommend", model, "--queries", "-", "-n", 1, input="user;Companion\n1;kids\n;alone\n")
    ] == [1, 2]


def test_predict_and_evaluate(files, tmp_path):
    run(
        "fit",
        "-",
        "--model",
        "corngbr",
        "--set",
        "neighbors=30",
        "--rerank",
        "none",
        "-o",
        tmp_path / "m",
        input=(files / "ratings.csv").read_text(),
    )
    known, unknown = rows_of("predict", tmp_path / "m", "-", input="1,2\nnobody,2\n")
    assert 1 <= known["prediction"] <= 5 and unknown["prediction"] is None
    rows = rows_of(
        "evaluate",
        files / "ratings.csv",
        "--model",
        "ease",
        "--model",
        "puresvd",
        "--rerank",
        "none",
        "--split",
        "random",
        "--save-split",
        tmp_path / "split",
    )
    assert {row["model"] for row in rows} == {"ease", "puresvd", "popularity"}
    again = run(
        "evaluate",
        tmp_path / "split/train.csv",
        "--test",
        tmp_path / "split/test.csv",
        "--model",
        "ease",
        "--rerank",
        "none",
    ).stdout
    assert f"ease has ndcg@10 {next(row['value'] for row in rows if row['metric'] == 'ndcg@10'):.4f}" in again


def test_the_command_that_inspect_suggests_works(files, tmp_path):
    shown = run("inspect", files / "ratings.csv", "--items", files / "films.csv").stdout
    run(*shlex.split(shown.splitlines()[-1])[1:], cwd=tmp_path)
    assert len(cr.load(tmp_path / "model.crec").rules({"companion": "kids"}))


@pytest.mark.parametrize(
    ("command", "cause"),
    {
        "fit missing.csv -o out.crec": "missing.csv",
        "fit ratings.csv --context mood -o out.crec": "'mood'",
        "fit ratings.csv --model ease --set factors=3 -o out.crec": "regularization",
        "fit ratings.csv -o ratings.csv": "one of the inputs",
        "fit ratings.csv -o nowhere/out.crec": "does not exist",
        "recommend demo.crec --all --context compnion=kids -o out.csv": "Did you mean 'companion'",
        "recommend demo.crec --all --user 1": "--all",
        "recommend demo.crec --queries ratings.csv -o out.csv": "Unknown column 'item'",
        "recommend ratings.csv": "not a contextrec model",
        "predict demo.crec ratings.csv": "only ranks",
    }.items(),
)
def test_bad_input_exits_with_2_and_leaves_no_file(files, command, cause):
    before = {path: path.stat().st_size for path in files.iterdir()}
    assert cause in run(*command.split(), status=2, cwd=files).stderr
    assert {path: path.stat().st_size for path in files.iterdir()} == before


def test_text_stays_text_in_spreadsheets_and_any_locale(tmp_path):
    titles = {"=1+1": "=SUM(A1)", "-5": "[bold]\x1b[31m", "@x": "+cmd", "книга": "東京"}
    cr.fit(
        cr.read(pl.DataFrame({"user": "u", "item": list(titles), "title": list(titles.values())})), "toppop", None
    ).save(tmp_path / "m")
    plain = os.environ | {"LC_ALL": "C", "LANG": "C"}
    text = run("recommend", tmp_path / "m", "--format", "csv", env=plain).stdout
    assert {row["item"]: row["title"] for row in csv.DictReader(io.StringIO(text))} == {
        "'=1+1": "'=SUM(A1)",
        "-5": "[bold]\x1b[31m",
        "@x": "'+cmd",
        "книга": "東京",
    }
    assert set(cr.read(pl.read_csv(text.encode()).with_columns(user=1).select("user", "item")).items.ids) == set(titles)
    assert set(ids(rows_of("recommend", tmp_path / "m", env=plain))) == set(titles)
    table = run("recommend", tmp_path / "m", env=plain).stdout
    assert "[bold]" in table and "\x1b" not in table and "東京" in table


def test_context_values_may_be_parted_by_commas(files, fitted):
    rows = rows_of("recommend", files / "demo.crec", "--context", "companion=kids, Age=37")
    assert rows == list(fitted.recommend(context={"companion": "kids", "age": 37}))
    assert "'kids,x=1'" in run("recommend", files / "demo.crec", "--context", "companion=kids,x=1").stderr


def test_the_clearest_rules_come_first(files):
    rows = rows_of("rules", files / "demo.crec", "-n", 3)
    assert len(rows) == 3 and (rows[0]["context"], rows[0]["value"]) == ({"companion": "kids"}, "Animation")


def test_the_command_that_inspect_suggests_holds_no_password_and_no_option_of_inspect():
    typed = ["postgresql://ann:hunter2@db/shop#orders", "--format=csv", "-o", "a.csv", "-ob.csv", "--items", "i.csv"]
    url, *others = _kept_arguments(typed)
    assert "hunter2" not in url and url.endswith("/shop#orders") and others == ["--items", "i.csv"]


@pytest.mark.parametrize(("flag", "tune"), [("--tune", True), ("--no-tune", False)])
def test_fit_tunes_on_request(files, tmp_path, flag, tune):
    run("fit", files / "ratings.csv", "--model", "ease", "--rerank", "none", flag, "-o", tmp_path / "m.crec")
    expected = cr.fit(cr.read(files / "ratings.csv"), "ease", None, tune=tune)
    assert cr.load(tmp_path / "m.crec").notes == expected.notes


@pytest.mark.parametrize("words", [[], ["rules", "m.crec"]])
def test_a_usage_error_does_not_repeat_a_password(words):
    said = run(*words, "sqlite://ann:secret@/shop#orders", status=2).stderr
    assert "sqlite://ann@/shop#orders" in said
    assert "secret" not in said
