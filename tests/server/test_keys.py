"""The client key asks for lists and sends events, and does nothing else."""

import os
import re
import shutil

import pytest
from support import Server, run

CLIENT = {"Authorization": "Bearer for-the-shop"}
OPEN_TO_CLIENTS = {("post", "/recommend"), ("post", "/similar"), ("post", "/events")}


@pytest.fixture(scope="module")
def server(files, tmp_path_factory):
    model = shutil.copy(files / "demo.crec", tmp_path_factory.mktemp("keys"))
    starting = Server("serve", model, key="for-the-operator")
    starting.env["CONTEXTREC_CLIENT_KEY"] = "for-the-shop"
    with starting as running:
        yield running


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
