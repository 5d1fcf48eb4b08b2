"""`URL#TABLE` as an input and as an output, on SQLite and on a PostgreSQL server of the tests' own."""

import json

import polars as pl
import pytest
import sqlalchemy as sql
from postgres_server import PASSWORD
from support import run

import contextrec as cr
from contextrec.cli.output import Output
from contextrec.core.urls import redact
from contextrec.io import output
from contextrec.io.loading import load

OLD = pl.DataFrame({"user": ["ann"], "item": ["tea"]})
NEW = pl.DataFrame({"user": ["bo", "cy"], "item": ["jam", "=oil"]})


@pytest.fixture(scope="module")
def postgres(postgres_server):
    return postgres_server.new_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/shop.sqlite"
    url = request.getfixturevalue("postgres")
    execute(url, "DROP SCHEMA public CASCADE", "CREATE SCHEMA public")
    return url


def execute(url, *statements):
    """Run statements, and return the rows of the last."""
    with sql.create_engine(url, poolclass=sql.NullPool).begin() as connection:
        for statement in statements:
            result = connection.execute(sql.text(statement))
        return [tuple(row) for row in result] if result.returns_rows else None


def test_from_tables_to_a_table_of_lists(url, tmp_path):
    execute(
        url,
        "CREATE TABLE orders (customer_id integer, sku text)",
        "INSERT INTO orders VALUES (1, '007'), (1, 'jam'), (2, '007')",
        "CREATE VIEW products AS SELECT DISTINCT sku, upper(sku) AS title FROM orders",
    )
    fit = ["fit", f"{url}#orders", "--items", f"{url}#products", "--model", "toppop", "--rerank", "none"]
    printed = [run(*fit, "-o", tmp_path / "m.crec"), run("recommend", tmp_path / "m.crec", "--all", "-o", f"{url}#top")]
    assert execute(url, 'SELECT "user", rank, item, title FROM top') == [("2", 1, "jam", "JAM")]
    assert "#top" in printed[1].stderr
    assert not [done for done in printed if PASSWORD in done.stdout + done.stderr]
    assert PASSWORD.encode() not in (tmp_path / "m.crec").read_bytes()


@pytest.mark.parametrize("name", ['x"; DROP TABLE kept; --', "Top 10%", "my.lists", "order", "a:b"])
def test_a_tables_name_is_only_a_name(url, name):
    execute(url, "CREATE TABLE kept (a integer)")
    output.save([OLD], f"{url}#{name}")
    output.save([NEW.clear(), NEW], f"{url}#{name}")
    assert load(f"{url}#{name}", "lists").frame.equals(NEW)
    assert set(sql.inspect(sql.create_engine(url, poolclass=sql.NullPool)).get_table_names()) == {"kept", name}


@pytest.mark.parametrize("new", [NEW, NEW.with_columns(rank=1)], ids=["same columns", "other columns"])
def test_a_failure_midway_leaves_the_old_rows(url, new):
    def pieces():
        yield new
        raise KeyboardInterrupt

    output.save([OLD], f"{url}#lists")
    with pytest.raises(KeyboardInterrupt):
        output.save(pieces(), f"{url}#lists")
    assert execute(url, "SELECT * FROM lists") == OLD.rows()
    output.save([new], f"{url}#lists")
    assert execute(url, "SELECT * FROM lists") == new.rows()


def test_readers_see_the_old_rows_until_the_end_and_views_survive(url):
    def pieces():
        yield NEW
        assert execute(url, "SELECT * FROM shown") == OLD.rows()
        yield NEW

    output.save([OLD], f"{url}#lists")
    execute(url, "CREATE VIEW shown AS SELECT * FROM lists")
    output.save(pieces(), f"{url}#lists")
    assert execute(url, "SELECT * FROM shown") == NEW.rows() * 2


def test_no_rows_leave_an_empty_table(url):
    output.save([OLD], f"{url}#lists")
    output.save([], f"{url}#lists")
    assert execute(url, "SELECT * FROM lists") == []


def test_objects_are_written_as_json(url):
    output.save([pl.DataFrame({"context": [{"place": "home"}]})], f"{url}#rules")
    assert json.loads(execute(url, "SELECT context FROM rules")[0][0]) == {"place": "home"}


def test_postgresql_types(postgres):
    user = "9f1c2d3e-4a5b-4c6d-8e7f-001122334455"
    execute(
        postgres,
        "CREATE TABLE typed (user_id uuid, data jsonb, rating numeric, created_at timestamptz, address inet)",
        f"""INSERT INTO typed VALUES ('{user}', '{{"sku": "a"}}', 4, '2020-02-01 00:00+05:30', '127.0.0.1'),
            ('{user}', '{{"sku": "b", "more": [1]}}', 2.5, NULL, NULL)""",
    )
    data = cr.read(f"{postgres}#typed", columns={"item": "data.sku"})
    assert data.to_polars().select("user", "item", "rating").rows() == [(user, "a", 4), (user, "b", 2.5)]
    assert data.time[0] == 1580495400000


def test_an_sqlite_column_may_mix_types(tmp_path, monkeypatch):
    monkeypatch.setattr("contextrec.io.databases.BATCH_ROWS", 1)
    url = f"sqlite:///{tmp_path}/a.sqlite"
    execute(url, "CREATE TABLE t (user, item, rating)", "INSERT INTO t VALUES (7, 'a', NULL), ('bo', 'b', 4)")
    assert load(f"{url}#t", "events").frame.rows() == [("7", "a", None), ("bo", "b", 4)]


def test_an_input_is_never_written_over(url):
    output.save([OLD], f"{url}#orders")
    Output(output=f"{url}#lists").check([f"{url}#orders"])
    respelt = url.replace("/shop.sqlite", "/./shop.sqlite").replace("postgresql:", "postgresql+psycopg:")
    with pytest.raises(cr.ContextRecError, match="is one of the inputs") as caught:
        Output(output=f"{respelt}#orders").check([f"{url}#orders"])
    assert PASSWORD not in str(caught.value)


def test_the_file_of_an_input_is_never_written_over(tmp_path):
    file = tmp_path / "shop.sqlite"
    output.save([OLD], f"sqlite:///{file}#orders")
    for written, read in [(str(file), f"sqlite:///{file}#orders"), (f"sqlite:///{file}#events", str(file))]:
        with pytest.raises(cr.ContextRecError, match="is one of the inputs"):
            Output(format="csv", output=written).check([read])


def test_errors_name_the_cause_and_no_password(postgres, tmp_path):
    output.save([OLD], f"{postgres}#orders")
    faults = {
        f"{postgres}#order": "Did you mean 'orders'",
        postgres: "end it in #TABLE",
        postgres.replace(PASSWORD, f"not-{PASSWORD}") + "#orders": "password authentication failed",
        postgres.replace(PASSWORD, f"a@{PASSWORD}") + "#orders": "%40",
        postgres.replace(PASSWORD, f"a#{PASSWORD}"): "password authentication failed",
        postgres.replace("postgresql:", "postgress:") + "#orders": "no known kind of database",
        f"sqlite:///{tmp_path}/missing.sqlite#orders": "there is no file",
    }
    for source, cause in faults.items():
        with pytest.raises(cr.ContextRecError, match=cause) as caught:
            cr.read(source)
        assert PASSWORD not in f"{caught.value} {caught.value.fields}"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgresql://ann:p@s/s#w:d@db:5432/shop#orders", "postgresql://ann@db:5432/shop#orders"),
        ("postgresql://db:5432/shop?password=p@s#s&sslmode=require#t", "postgresql://db:5432/shop?sslmode=require#t"),
        ("postgresql://db/shop?user=ann&password=word#t", "postgresql://db/shop?user=ann#t"),
        ("sqlite:///C:/ann@work/shop.sqlite#t", "sqlite:///C:/ann@work/shop.sqlite#t"),
        ("ann:1@2.csv", "ann:1@2.csv"),
    ],
)
def test_redact(text, shown):
    assert redact(text) == shown
