"""All that a fit leaves behind, which is all that a model file holds."""

from dataclasses import dataclass

from contextrec.context.rules import Rules
from contextrec.core.notes import Note
from contextrec.core.stored import stored
from contextrec.data.catalogue import Catalogue
from contextrec.data.context import Context
from contextrec.data.dataset import LiveSources
from contextrec.data.event_log import EventSource
from contextrec.data.feedback import Feedback
from contextrec.data.histories import UserHistories
from contextrec.data.query import Batch, Trace
from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.jit import Ints
from contextrec.models.base import Model
from contextrec.pipeline.pipeline import Pipeline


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

    def queries(self, users: Ints, trace: Trace | None = None) -> Batch:
        """Return a query for each of these user indices as the fit stored them, with their traits as its context."""
        batch = Batch.of_stored(users, self.users, self.histories, self.events, self.context.traits[users])
        return batch._replace(trace=trace)
