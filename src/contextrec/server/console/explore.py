"""A list for the console, with the history and the defaults that went into it."""

import math

import numpy as np

from contextrec.core.scenarios import chosen_scenario
from contextrec.data.event_log import NO_TIME, EventLog, PooledEvents
from contextrec.data.event_types import EventType
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.overlay import Live
from contextrec.recommender import Recommender
from contextrec.server.console import schemas
from contextrec.server.console.items import cards
from contextrec.server.queries import visitor_id
from contextrec.server.schemas import Recommend

LATEST_EVENTS = 30


def explore(recommender: Recommender, body: Recommend) -> schemas.Explored:
    """Return the list that `recommend` gives for a request, with the user's profile and all items' cards."""
    options = {name: value for name, value in vars(body).items() if name not in ("user", "session")}
    user = visitor_id(body.user, body.session)
    rows = recommender.recommend(user, **options)
    profile = None if user is None else _profile(recommender, user)

    given = [str(item) for item in (*(body.history or ()), *(body.cart or ()))]
    past = [] if profile is None else [event.item for event in profile.events]
    cited = [item for row in rows if row.get("evidence") for item in row.evidence["items"]]
    pinned = [str(item) for item in body.pin or ()]
    named = cards(recommender, [*rows.columns["item"], *given, *past, *cited, *pinned])
    has_history = any(card.known and card.item in {*given, *past} for card in named)
    return schemas.Explored.model_validate(
        {
            "model": recommender.version,
            "cards": named,
            "notes": rows.notes,
            "items": list(rows),
            "profile": profile,
            "default_novelty": _default_novelty(recommender.fitted, body, has_history=has_history),
        }
    )


def _default_novelty(fitted: FittedModel, body: Recommend, *, has_history: bool) -> float:
    """Each scenario has two defaults. That of new users holds where its scorer has nothing to go by."""
    scenario = chosen_scenario(body.scenario, fitted.scenarios, has_cart=body.cart is not None)
    pipeline = fitted.pipeline_for(scenario, include_seen=body.include_seen)
    if pipeline.scorer.needs_history and not has_history:
        return pipeline.novelty.new
    return pipeline.novelty.known


def _profile(recommender: Recommender, user: str) -> schemas.Profile:
    fitted = recommender.fitted
    live = recommender.overlay.of_user(user)
    index = recommender.overlay.index_of(user)
    identities = np.array([index, *live.guests])
    stored = fitted.events.of_users(identities)
    ordered = any(column is not None for column in (stored.time, stored.position, stored.order))
    if not ordered:
        pooled = PooledEvents(fitted.histories).of_users(identities)
        stored = pooled.take(np.argsort(np.nan_to_num(pooled.value), kind="stable"))
    later = _live_events(fitted, live)
    latest = stored.take(np.arange(len(stored))[-LATEST_EVENTS:])
    events = _stored_events(fitted, latest) + later
    return schemas.Profile(
        erased=live.erased,
        traits=fitted.context.named(fitted.context.traits_of(index)[0].tolist()),
        ordered=ordered,
        events=events[::-1][:LATEST_EVENTS],
        event_count=len(stored) + len(later),
    )


def _stored_events(fitted: FittedModel, log: EventLog) -> list[schemas.PastEvent]:
    events = []
    columns = [log.column(name).tolist() for name in ("item", "type", "value", "time")]
    for item, event_type, value, time in zip(*columns, strict=True):
        has_type = event_type != EventType.NONE
        # The amount of a typed event was multiplied by the type's weight, so it is no longer the data's own.
        has_value = not math.isnan(value) and (fitted.feedback.rated or not has_type)
        event = schemas.PastEvent(
            item=fitted.catalogue.items.ids[item],
            event=EventType(event_type).name.lower() if has_type else None,
            value=value if has_value else None,
            time=None if time == NO_TIME else time,
            live=False,
        )
        events.append(event)
    return events


def _live_events(fitted: FittedModel, live: Live) -> list[schemas.PastEvent]:
    """The oldest first. Impressions are left out, since they enter no history."""
    events = sorted(live.events, key=lambda event: event.timestamp)
    types, _ = fitted.feedback.classified([event.event for event in events])
    return [
        schemas.PastEvent(item=event.item, event=event.event, value=event.rating, time=event.timestamp, live=True)
        for event, event_type in zip(events, types.tolist(), strict=True)
        if event_type != EventType.IMPRESSION
    ]
