"""The server's requests by route, read from the metrics that all its workers share."""

from collections import Counter

from prometheus_client.parser import text_string_to_metric_families

from contextrec.server import metrics
from contextrec.server.console import schemas

# What the console and monitors ask for is no sign of how much an application uses the server.
UNCOUNTED = ("/", "/about", "/health", "/metrics", "/experiment", "/counts", "/openapi.json", "other")
UNCOUNTED_PREFIXES = ("/console/", "/page/")


def traffic() -> tuple[list[schemas.RouteTraffic], int]:
    """Return the requests to each route, the busiest first, and the number of events that were stored."""
    requests, refused, failed = Counter[str](), Counter[str](), Counter[str]()
    seconds: dict[str, float] = {}
    events = 0
    for family in text_string_to_metric_families(metrics.exposition().decode()):
        for sample in family.samples:
            path = sample.labels.get("path", "")
            if sample.name == "contextrec_events_total":
                events += int(sample.value)
            elif sample.name == "contextrec_request_seconds_sum":
                seconds[path] = sample.value
            elif sample.name == "contextrec_requests_total":
                requests[path] += int(sample.value)
                if sample.labels["status"].startswith("4"):
                    refused[path] += int(sample.value)
                elif sample.labels["status"].startswith("5"):
                    failed[path] += int(sample.value)

    routes = [
        schemas.RouteTraffic(
            path=path.replace(":path}", "}"),
            requests=count,
            refused=refused[path],
            failed=failed[path],
            mean_seconds=seconds.get(path, 0.0) / count,
        )
        for path, count in requests.most_common()
        if count and path not in UNCOUNTED and not path.startswith(UNCOUNTED_PREFIXES)
    ]
    return routes, events
