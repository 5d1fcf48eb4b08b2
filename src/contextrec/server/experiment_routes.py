"""The routes that show whether the lists work."""

from typing import Annotated

from fastapi import FastAPI, Query
from pydantic import BaseModel

from contextrec.experiment.report import DayCounts, Report, counts_by_day, report_on
from contextrec.server.counting import ListCounter

MAX_DAYS = 36_500


class Days(BaseModel):
    """The counts over time. A day with no list has no row."""

    days: list[DayCounts]


def add_experiment_routes(app: FastAPI, counter: ListCounter) -> None:
    """Add the routes that read the counts, and the one that ends an experiment."""

    @app.get("/experiment")
    def experiment(number: int | None = None) -> Report:
        """Each variant's counts and rates, with a verdict. By default of the experiment that this server is in."""
        with counter.snapshot() as connection:
            return report_on(connection, counter.join_experiment().number if number is None else number)

    @app.post("/experiment/end")
    def end_experiment() -> Report:
        """End the experiment and report on it. The next begins at once, with the users dealt out afresh."""
        ended = counter.begin_afresh()
        with counter.snapshot() as connection:
            return report_on(connection, ended.number)

    @app.get("/counts")
    def daily_counts(days: Annotated[int, Query(ge=1, le=MAX_DAYS)] = 30) -> Days:
        """The lists, clicks and conversions of each day, variant and scenario."""
        with counter.snapshot() as connection:
            return Days(days=counts_by_day(connection, days))
