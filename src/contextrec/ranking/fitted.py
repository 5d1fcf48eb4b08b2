"""All that a fit leaves behind, which is all that a model file holds."""

from dataclasses import dataclass, field

from contextrec.context.rules import Rules
from contextrec.data.catalogue import Catalogue
from contextrec.data.context import Context
from contextrec.data.event_log import EventLog
from contextrec.data.feedback import Feedback
from contextrec.data.histories import UserHistories
from contextrec.data.vocabulary import Vocabulary
from contextrec.models.base import Model
from contextrec.ranking.ranker import Ranker
from contextrec.stored import stored


@stored
@dataclass(frozen=True)
class Fitted:
    model: Model
    ranker: Ranker
    rules: Rules
    users: Vocabulary
    histories: UserHistories
    catalogue: Catalogue
    context: Context
    feedback: Feedback
    notes: list[str]
    """What was chosen, and on what evidence."""
    logs: dict[str, int]
    """The last number that the fit took from each branch of the events databases."""
    events: EventLog | None = None
    """The single events behind `histories`, where they are known."""
    hidden: list[str] = field(default_factory=list)
    """The ids of the items that were hidden at the fit. They stay so until a live store shows them again."""
    stores: list[str] = field(default_factory=list)
    """The paths of the events databases that the fit read."""
