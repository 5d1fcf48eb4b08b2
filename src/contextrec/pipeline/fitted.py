"""All that a fit leaves behind, which is all that a model file holds."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from contextrec.context.basket_rules import BasketRules
from contextrec.context.rules import Rules
from contextrec.core.notes import Note
from contextrec.core.scenarios import ScenarioName, not_fitted
from contextrec.core.stored import stored
from contextrec.data.catalogue import Catalogue
from contextrec.data.context import Context
from contextrec.data.dataset import LiveSources
from contextrec.data.event_log import EventSource
from contextrec.data.feedback import Feedback
from contextrec.data.histories import UserHistories
from contextrec.data.query import Batch, Trace
from contextrec.data.text_index import NewItemIndex, TextIndex
from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.jit import Flags, Ints
from contextrec.models.base import Model
from contextrec.pipeline.origin import Origin
from contextrec.pipeline.pipeline import Pipeline

WITH_REPEATS = "home-with-repeats"
"""The name of the pipeline that answers `home` under `include_seen`, unless that of `home` does."""


@stored("fitted")
@dataclass(frozen=True)
class FittedModel:
    """A pipeline, with what it takes to turn a caller's ids into queries and its lists back into ids."""

    model: Model
    """The settings that were fitted; under `auto`, those that were chosen."""
    pipeline: Pipeline
    rules: Rules
    users: Vocabulary
    histories: UserHistories
    events: EventSource
    """The single events behind `histories`."""
    catalogue: Catalogue
    context: Context
    feedback: Feedback
    notes: list[Note]
    """What was chosen, and on what evidence."""
    live: LiveSources
    """What the fit took from live stores."""
    scenarios: tuple[str, ...] = ("home",)
    """Those that were fitted."""
    other_pipelines: dict[str, Pipeline] = field(default_factory=dict)
    """Those of the other scenarios by name, and `WITH_REPEATS`. `pipeline` is that of `home`."""
    basket_rules: BasketRules | None = None
    """What is bought together, if `cart` was fitted."""
    guests: Flags | None = None
    """For each user, whether they are an unidentified visitor. None if nobody is."""
    default_rules: dict[str, Any] = field(default_factory=dict)
    """The business rules of every list, as the keyword arguments of `fit`."""
    origin: Origin | None = None
    """How it was made, if that can be done again."""
    text_index: TextIndex | None = None
    """The items' words and features, by which new items are placed. A file of format 1 has none."""
    new_item_index: NewItemIndex | None = None
    """For the items with no events, so that a first list need not work it out."""

    @cached_property
    def indexed_texts(self) -> TextIndex:
        """`text_index`, which is made now if the file had none."""
        return self.text_index or TextIndex.of(self.catalogue, self.histories, len(self.users))

    def pipeline_for(self, scenario: ScenarioName, *, include_seen: bool = False) -> Pipeline:
        """Return the pipeline that answers a scenario.

        Raises:
            SettingError: The model was not fitted for it.
        """
        if scenario not in self.scenarios:
            raise not_fitted(scenario, self.scenarios)
        name = WITH_REPEATS if scenario == "home" and include_seen else scenario
        pipeline = self.other_pipelines.get(name, self.pipeline)
        return pipeline.for_seen_items if include_seen else pipeline

    def queries(self, users: Ints, trace: Trace | None = None) -> Batch:
        """Return a query for each of these user indices as the fit stored them, with their traits as its context."""
        batch = Batch.of_stored(users, self.users, self.histories, self.events, self.context.traits[users])
        return batch._replace(trace=trace)
