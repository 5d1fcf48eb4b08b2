"""The model that is being served, with the events that came after its fit."""

from functools import cached_property

from contextrec.data.names import plain_name
from contextrec.live.serving import ServingReader
from contextrec.live.unread import UnreadStore
from contextrec.recommender import Recommender

SMALL_CATALOGUE = 50_000  # so many items are scored sooner than a request is handed to a thread


class ServedModel:
    """One version of the model. A request holds on to it, so a swap never changes a request midway.

    Attributes:
        variant: The name under which it is served.
        recommender: The model, with the live store laid over it.
        store: The view of the live store that it goes by.
        written: When its file was written, in seconds since 1970.
    """

    def __init__(
        self, variant: str, recommender: Recommender, store: ServingReader | UnreadStore, *, written: float
    ) -> None:
        self.variant = variant
        self.recommender = Recommender(recommender.fitted, recommender.version, store=store)
        self.store = store
        self.written = written

    @cached_property
    def context_names(self) -> set[str]:
        """The plain names that a request's context may have."""
        context = self.recommender.fitted.context
        names = {plain_name(key.name) for key in context.keys}
        if context.timed:
            names.add("timestamp")
        return names

    @cached_property
    def has_small_catalogue(self) -> bool:
        """Whether scoring every item takes only a moment."""
        return len(self.recommender.fitted.catalogue) <= SMALL_CATALOGUE

    @cached_property
    def lists_quickly(self) -> bool:
        """Whether a short list takes only a moment."""
        fitted = self.recommender.fitted
        scorer = fitted.pipeline.scorer
        return (self.has_small_catalogue or scorer.is_searched(len(fitted.catalogue))) and not scorer.asks_other_domains

    def finds_similar_to(self, item: str) -> bool:
        """Return whether it can list the items that are like this one."""
        return self.recommender.model.finds_similar and self.knows(item)

    def knows(self, item: str) -> bool:
        """Return whether the catalogue has this item now."""
        return self.recommender.overlay.catalogue().items.index(item) >= 0
