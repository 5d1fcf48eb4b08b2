"""The model that is being served, with the events that came after its fit."""

from functools import cached_property

from contextrec.data.names import plain_name
from contextrec.live.writer import EventsDatabase
from contextrec.recommender import Recommender


class ServedModel:
    """One version of the model. A request holds on to it, so a swap never changes a request midway.

    Attributes:
        variant: The name under which it is served.
        recommender: The model, with the live store laid over it.
        events: The live store, which all variants share.
        written: When its file was written, in seconds since 1970.
    """

    def __init__(self, variant: str, recommender: Recommender, events: EventsDatabase, *, written: float) -> None:
        self.variant = variant
        self.recommender = Recommender(recommender.fitted, recommender.version, store=events.reader)
        self.events = events
        self.written = written

    @cached_property
    def context_names(self) -> set[str]:
        """The plain names that a request's context may have."""
        context = self.recommender.fitted.context
        names = {plain_name(key.name) for key in context.keys}
        if context.timed:
            names.add("timestamp")
        return names

    def knows(self, item: str) -> bool:
        """Return whether the catalogue has this item now."""
        return self.recommender.overlay.catalogue().items.index(item) >= 0
