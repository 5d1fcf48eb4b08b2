"""The default model: choose, tune and blend for NDCG@10 on held-out data."""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from contextrec.core.errors import CapacityError
from contextrec.core.notes import Note, counted
from contextrec.core.scenarios import SCENARIOS
from contextrec.core.settings import Settings, setting
from contextrec.data.dataset import Dataset
from contextrec.models.base import Model, Scorer
from contextrec.models.cooccurrence import Cooccurrence
from contextrec.training.blending import best_blend
from contextrec.training.budget import GB, Clock, machine_memory
from contextrec.training.candidates import search_spaces
from contextrec.training.model_search import ModelSearch, Trial
from contextrec.training.validation import Validation

USUAL_SECONDS, USUAL_MEMORY = 20.0, 4 * GB
LEAST_FITS = 5  # of the quicker of the first two candidates, however large the data
MODELS_IN_MEMORY = 3  # the search holds several fitted models at once
LEAST_USERS = 5  # to compare models on


@dataclass(frozen=True)
class Auto(Settings):
    """Tries EASE, iALS, RP3beta, NNCosNgbr and PureSVD, tunes the best, and blends them with popularity.

    Example:
        >>> import contextrec as cr
        >>> recommender = cr.fit(cr.datasets.demo(), cr.Auto(validation="random"), rerank=None)
        >>> [note.code for note in recommender.notes[:2]]
        ['model_chosen', 'validation_score']
    """

    validation: Literal["auto", "random"] = setting(
        "auto", "`auto` holds out the latest events and tunes recency, if there are timestamps"
    )
    time_budget: float | None = setting(
        None, "seconds to aim for; none means a fixed effort for the data's size", above=True
    )
    memory_budget: float | None = setting(None, "GB for the models; none means 4, or half of the machine's", above=True)
    ranker: bool = setting(default=True, about="train a ranker for each scenario, and keep it where it clearly wins")
    takes_remotes: ClassVar[bool] = False
    scenarios: ClassVar[tuple[str, ...]] = SCENARIOS

    def memory_of_one_model(self) -> float:
        """Return the bytes that one model may take, since a fit holds several at once."""
        usual = min(USUAL_MEMORY, machine_memory() / 2)
        return (usual if self.memory_budget is None else self.memory_budget * GB) / MODELS_IN_MEMORY

    @property
    def selector(self) -> str:
        """See `Model.selector`."""
        return "auto"

    @classmethod
    def name(cls) -> str:
        """See `Model.name`."""
        return "auto"

    def uses_outside_data(self) -> bool:
        """See `Model.uses_outside_data`."""
        return False

    def without_remotes(self) -> None:
        """See `Model.without_remotes`."""

    def __str__(self) -> str:
        changes = self.changes()
        return f"auto({changes})" if changes else "auto"


class Choice(NamedTuple):
    """What a selector chose, with the held-out data that later steps go on to tune on."""

    model: Model
    validation: Validation
    scorers: list[Scorer]
    """The model fitted on each fold."""
    half_life: float | None = None
    """The days after which an event of a history counts half."""
    notes: tuple[Note, ...] = ()
    clock: Clock | None = None


def choose(data: Dataset, settings: Auto, seed: int) -> Choice:
    """Try the candidates, tune the best, and blend them.

    Args:
        data: The events.
        settings: The kind of validation, and the budgets.
        seed: The seed of every random choice.

    Returns:
        The choice. With too little data or time to compare models, it is an untuned one.

    Raises:
        CapacityError: No model fits in the memory budget.
    """
    memory = settings.memory_of_one_model()
    spaces = search_spaces(data, memory)
    if not spaces:
        text = "No model of {items:,} items fits in {gigabytes:.2g} GB. Raise memory_budget."
        raise CapacityError(text, code="no_model_fits", items=len(data.items), gigabytes=memory * MODELS_IN_MEMORY / GB)
    usual_seconds = max(USUAL_SECONDS, LEAST_FITS * min(space.seconds for space in spaces[:2]))
    clock = Clock(settings.time_budget or usual_seconds, strict=settings.time_budget is not None)
    validation = Validation.of_known_users(data, seed, by_time=_by_time(data, settings))
    if validation.users < LEAST_USERS:
        return _untuned(spaces[0].start, clock, lacking="data")

    search = ModelSearch(data, validation, clock, seed, memory=memory)
    search.try_models(spaces)
    if not search.leaders:
        quickest = min(spaces, key=lambda space: space.seconds)
        return _untuned(quickest.start, clock, lacking="time")
    if validation.by_time:
        search.try_half_lives()
    best = best_blend(search)
    return Choice(best.model, search.validation, best.scorers, search.half_life, _notes(search, best), clock)


def for_other_scenarios(data: Dataset, settings: Auto, seed: int) -> Choice:
    """Return a quick, untuned choice for a fit without `home`. It serves only to relate items."""
    clock = None if settings.time_budget is None else Clock(settings.time_budget, strict=True)
    return Choice(Cooccurrence(), Validation([], by_time=_by_time(data, settings)), scorers=[], clock=clock)


def _by_time(data: Dataset, settings: Auto) -> bool:
    return settings.validation == "auto" and data.clock() is not None


def _untuned(model: Model, clock: Clock, lacking: str) -> Choice:
    text = "Chose {model}, untuned: there is too little {lacking} to compare models."
    note = Note("model_chosen", text, model=str(model), lacking=lacking)
    return Choice(model, Validation([]), scorers=[], notes=(note,), clock=clock)


def _notes(search: ModelSearch, best: Trial) -> tuple[Note, ...]:
    validation, clock = search.validation, search.clock
    text = (
        "Chose {model}, on histories with a half-life of {half_life:g} days." if search.half_life else "Chose {model}."
    )
    chosen = Note("model_chosen", text, model=str(best.model), half_life=search.half_life)
    score = Note(
        "validation_score",
        "NDCG@10 is {ndcg:.3f} against {popularity:.3f} for popularity, on {held_out} ({users}). "
        "The choice was made on these, so use evaluate for a fair figure.",
        ndcg=float(best.gains.mean()),
        popularity=float(validation.popularity_gains().mean()),
        held_out="the latest events" if validation.by_time else "a random fifth of each user's items",
        users=counted(validation.users, "user"),
    )
    if not (clock.strict and clock.refused):
        return chosen, score
    text = "The time budget cut the search short by {steps}."
    return chosen, score, Note("search_cut_short", text, steps=counted(clock.refused, "step"))
