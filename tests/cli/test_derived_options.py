"""The command line and HTTP take their options from `Request`, and need no edit for a new one."""

import json
import subprocess
import sys

import pytest
from support import rows_of

# Gives `Request` more fields before anything reads it, and prints each request that reaches the library.
WITH_NEW_FIELDS = """
import json, sys
from typing import Annotated, NamedTuple
from contextrec.core import request
from contextrec.core.request import About

new_fields = {
    "per_brand": (Annotated[int | None, About("count", "The most items of one brand.", for_similar=True)], None),
    "wishes": (Annotated[list | None, About("items", "What is on the wish list.")], None),
}
defaults = [*request.Request._field_defaults.values(), *(default for _, default in new_fields.values())]
types = request.Request.__annotations__ | {name: annotation for name, (annotation, _) in new_fields.items()}
request.Request = NamedTuple("Request", list(types.items()))
request.Request.__new__.__defaults__ = tuple(defaults)
request.Request._field_defaults = dict(zip(types, defaults))

import contextrec.recommender
resolve_request = contextrec.recommender.resolve_request

def print_and_resolve(request, *others):
    print("request", json.dumps(request._asdict()), file=sys.stderr)
    return resolve_request(request, *others)

contextrec.recommender.resolve_request = print_and_resolve
"""
COMMAND_LINE = """
from contextrec.cli import main
main()
"""
SERVICE = """
from starlette.testclient import TestClient
from contextrec.server.launch import Setup, _app

setup = Setup({sys.argv[1]: {}}, {"demo": 1.0}, sys.argv[2], has_begun=False, client_columns=[])
with TestClient(_app(setup), base_url="http://127.0.0.1") as client:
    for path, body in json.load(sys.stdin):
        print(client.post(path, json=body).status_code)
"""


def run_with_new_fields(program, *arguments, **options):
    command = [sys.executable, "-c", WITH_NEW_FIELDS + program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    lines = [line for line in done.stderr.splitlines() if line.startswith("request ")]
    return done.stdout, [json.loads(line.removeprefix("request ")) for line in lines]


@pytest.mark.parametrize(
    ("command", "arguments", "wishes"),
    [("recommend", ["--wishes", 4, "--wishes", 5], ["4", "5"]), ("similar", [5], None)],
)
def test_a_new_field_is_an_option_of_the_commands(files, command, arguments, wishes):
    _, (request,) = run_with_new_fields(COMMAND_LINE, command, files / "demo.crec", *arguments, "--per-brand", 2)
    assert (request["per_brand"], request["wishes"], request["n"]) == (2, wishes, 10)


def test_a_new_field_is_a_field_of_the_bodies_with_the_limits_of_its_kind(files, tmp_path):
    bodies = [
        ("/recommend", {"per_brand": 2, "wishes": ["4"]}),
        ("/similar", {"item": 5, "per_brand": 3}),
        ("/recommend", {"per_brand": 1001}),
        ("/similar", {"item": 5, "wishes": ["4"]}),
    ]
    statuses, requests = run_with_new_fields(SERVICE, files / "demo.crec", tmp_path / "e.db", input=json.dumps(bodies))
    assert statuses.split() == ["200", "200", "422", "422"]
    assert [(request["per_brand"], request["wishes"]) for request in requests[-2:]] == [(2, ["4"]), (3, None)]


@pytest.mark.parametrize(
    ("arguments", "has_reasons"),
    [([], True), (["--no-explain"], False), (["--all"], False), (["--all", "--explain"], True)],
)
def test_one_query_has_reasons_by_default_and_a_batch_on_request(files, arguments, has_reasons):
    rows = rows_of("recommend", files / "demo.crec", "-n", 1, *arguments)
    assert ("reason" in rows[0]) == has_reasons
