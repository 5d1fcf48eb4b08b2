"""The client key asks for lists and sends events, and does nothing else."""

import os
import re
import shutil

import pytest
from support import Server, run

from contextrec.live.moving import move

CLIENT = {"Authorization": "Bearer for-the-shop"}
OPEN_TO_CLIENTS = {("post", "/recommend"), ("post", "/similar"), ("post", "/events")}


@pytest.fixture(scope="module")
def server(files, tmp_path_factory):
    model = shutil.copy(files / "demo.crec", tmp_path_factory.mktemp("keys"))
    with with_both_keys(model, "--client-columns", "genre,price,colour") as running:
        running.post("/items", [{"item": "1", "price": 9, "prices": 4, "margin": 0.4}])
        yield running


def with_both_keys(*arguments):
    server = Server("serve", *arguments, key="for-the-operator")
    server.env["CONTEXTREC_CLIENT_KEY"] = "for-the-shop"
    return server


def rules_on(column):
    return {"where": {column: 9}, "max_per": {column: 1}, "promote": [{"where": {column: 9}, "factor": 2}]}


def operations(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    return {(method, path): operation for path, methods in paths.items() for method, operation in methods.items()}


def test_the_client_key_gets_lists_and_its_events_shape_them(server):
    first = server.http.post("/recommend", json={"user": "1"}, headers=CLIENT).json()["items"][0]["item"]
    assert server.http.post("/similar", json={"item": first}, headers=CLIENT).json()["items"]
    sent = server.http.post("/events", json=[{"user": "1", "item": first, "rating": 5}], headers=CLIENT)
    assert sent.json()["accepted"] == 1
    assert first not in server.listed(user="1")


@pytest.mark.parametrize(("path", "body"), [("/recommend", {}), ("/similar", {"item": "1"})])
def test_only_the_full_key_switches_off_the_default_rules(server, path, body):
    body = body | {"default_rules": False}
    answer = server.http.post(path, json=body, headers=CLIENT)
    assert (answer.status_code, answer.json()["field"]) == (403, "default_rules")
    assert server.post(path, body)["items"]


@pytest.mark.parametrize(("path", "body"), [("/recommend", {}), ("/similar", {"item": "2"})])
@pytest.mark.parametrize("field", ["where", "max_per", "promote"])
def test_the_client_key_uses_only_the_columns_that_were_opened_to_it(server, path, body, field):
    def ask(column):
        return server.http.post(path, json=body | {field: rules_on(column)[field]}, headers=CLIENT)

    assert ask("price").json()["items"] == server.post(path, body | {field: rules_on("price")[field]})["items"]
    for column in ("margin", "prices"):
        assert server.post(path, body | {field: rules_on(column)[field]})
        refused = ask(column)
        assert (refused.status_code, refused.json()["field"]) == (403, field) and "--client-columns" in refused.text
    assert ask("margin").text == ask("nothing").text.replace("nothing", "margin")
    assert ask("colour").status_code == 422 and "margin" not in ask("colour").text


def test_by_default_the_client_key_has_no_column_and_is_not_told_where_the_store_is(files, tmp_path):
    with with_both_keys(shutil.copy(files / "demo.crec", tmp_path)) as server:
        assert server.http.post("/recommend", json={"where": {"genre": "Drama"}}, headers=CLIENT).status_code == 403
        move(tmp_path / "demo.events.db", tmp_path / "elsewhere.db")
        refused = server.http.post("/events", json=[{"user": "1", "item": "1"}], headers=CLIENT)
        assert (refused.status_code, refused.json()["error"]) == (503, "The live store failed. Send the request again.")


def test_every_other_route_is_closed_to_the_client_key(server):
    before = server.listed(user="2")
    closed = operations(server).keys() - OPEN_TO_CLIENTS - {("get", "/health")}
    assert {("delete", "/users/{id}"), ("put", "/hidden/{item}"), ("get", "/metrics")} <= closed
    for method, path in [*closed, ("post", "/added-later"), ("get", "/events"), ("post", "/events/")]:
        answer = server.http.request(method, re.sub(r"{\w+}", "2", path), json={}, headers=CLIENT)
        assert (answer.status_code, answer.json()["code"]) == (403, "client_key_refused"), (method, path)
    assert server.listed(user="2") == before
    assert server.http.get("/hidden").json() == []


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer for-the-sho", "Basic for-the-shop"])
def test_a_wrong_key_opens_nothing(server, header):
    assert server.http.post("/recommend", json={}, headers={"Authorization": header}).status_code == 401


def test_the_schema_says_which_operations_take_the_client_key(server):
    described = {name for name, about in operations(server).items() if {"client_key": []} in about.get("security", [])}
    assert described == OPEN_TO_CLIENTS
    assert server.http.get("/openapi.json").json()["components"]["securitySchemes"].keys() == {"key", "client_key"}


@pytest.mark.parametrize(("full", "remedy"), [("", "Set CONTEXTREC_API_KEY too"), ("s3cret", "Make it another key")])
def test_a_client_key_that_would_limit_nothing_is_an_error(files, full, remedy):
    keys = {"CONTEXTREC_API_KEY": full, "CONTEXTREC_CLIENT_KEY": "s3cret"}
    said = run("serve", files / "demo.crec", "--port", "0", status=2, env=os.environ | keys, timeout=120).stderr
    assert remedy in said and "s3cret" not in said
