"""Each scenario and each option through Python, HTTP and the command line, on a small and a large shop.

python benchmarks/every_request.py [--write]
"""

import http.client
import json
from contextlib import closing
from functools import partial

import generated
import numpy as np
from common import CONTEXTREC, DETAILS, SCRATCH, Table, busy_machine, cpu_seconds, data_folder, duration, process, timed
from interfaces import listening

import contextrec as cr

USERS = 100


def kinds_of_request(items: list[str]) -> dict[str, tuple[dict, list[str]]]:
    """Each kind's options, as Python and JSON take them and as the command line does."""
    cart = items[:3]
    return {
        "`home`": ({}, []),
        "`next`": ({"scenario": "next"}, ["--scenario", "next"]),
        "`cart`": ({"cart": cart}, [word for item in cart for word in ("--cart", item)]),
        "`again`": ({"scenario": "again"}, ["--scenario", "again"]),
        "`trending`": ({"scenario": "trending"}, ["--scenario", "trending"]),
        "`history`": ({"history": items[:1]}, ["--history", items[0]]),
        "`novelty`": ({"novelty": 0.9}, ["--novelty", "0.9"]),
        "`where`": ({"where": {"price": {"lte": 20}}}, ["--where", "price<=20"]),
        "`max_per`": ({"max_per": {"brand": 2}}, ["--max-per", "brand=2"]),
        "`promote`": ({"promote": [{"where": {"brand": "b1"}, "factor": 1.5}]}, ["--promote", "brand=b1:1.5"]),
        "`pin`": ({"pin": items[:1]}, ["--pin", items[0]]),
        "`offset`": ({"offset": 50}, ["--offset", "50"]),
    }


def in_python(recommender: cr.Recommender, users: list[str], options: dict) -> None:
    for user in users:
        recommender.recommend(user, **options)


def over_http(connection: http.client.HTTPConnection, users: list[str], options: dict) -> None:
    for user in users:
        body = json.dumps({"user": user, **options})
        connection.request("POST", "/recommend", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        answer = response.read()
        assert response.status == 200, answer


def add_rows(table: Table, name: str, path) -> None:
    data = cr.read(path, items=generated.shop_columns(cr.read(path).items.series))
    cr.fit(data).save(model := SCRATCH / f"{name}.crec")
    recommender = cr.load(model, events=None)
    users = np.random.default_rng(0).choice(recommender.recommend_all(n=1, scenario="trending")["user"], USERS).tolist()
    kinds = kinds_of_request([row["item"] for row in recommender.recommend()])
    jobs = {kind: partial(in_python, recommender, users, options) for kind, (options, _) in kinds.items()}
    python = {kind: timed(job, 1)[0] for kind, job in jobs.items()}
    idle = {kind: cpu_seconds(job) for kind, job in jobs.items()}
    with busy_machine():
        busy = {kind: cpu_seconds(job) for kind, job in jobs.items()}
    with (
        listening([*CONTEXTREC, "serve", model]) as (port, _),
        closing(http.client.HTTPConnection("127.0.0.1", port)) as connection,
    ):
        served = {kind: timed(partial(over_http, connection, users, kinds[kind][0]), 1)[0] for kind in kinds}
    for kind, (options, flags) in kinds.items():
        command, _ = process([*CONTEXTREC, "recommend", model, "--user", users[0], *flags])
        pipeline = recommender.fitted.pipeline_for("cart" if "cart" in options else options.get("scenario", "home"))
        times = python[kind] / USERS, served[kind] / USERS, command
        has_ranker = "no" if pipeline.ranker is None else "yes"
        table.add(f"{len(data.items):,}", kind, has_ranker, *map(duration, times), f"{busy[kind] / idle[kind]:.2f}x")


if __name__ == "__main__":
    columns = "Items", "Request", "Ranker", "Python", "HTTP", "Command line", "CPU time when busy"
    results = Table(DETAILS, "every-request", *columns)
    add_rows(results, "retail", data_folder() / "online-retail/orders.csv.gz")
    add_rows(results, "generated", generated.file_of("shop"))
    results.close()
