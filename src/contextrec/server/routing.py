"""Which variant answers a request, and under what its list is counted."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from fastapi import Response

from contextrec.core.errors import SettingError
from contextrec.core.notes import Note
from contextrec.core.rows import Rows
from contextrec.data.names import plain_name
from contextrec.live.counts import Experiment
from contextrec.server import answers
from contextrec.server.counting import ListCounter
from contextrec.server.served import ServedModel
from contextrec.server.variants import Variants

Question = Callable[[ServedModel], Rows]


class Router:
    """Puts each question to its user's variant."""

    def __init__(self, variants: Variants, counter: ListCounter) -> None:
        self._variants = variants
        self._counter = counter

    def answer(
        self, question: Question, user: str | None, scenario: str | None = None, *, is_comparable: bool = True
    ) -> Response:
        """Answer a request.

        Args:
            question: Gets the rows from a model.
            user: The user or the session. With none the first variant answers, so that pages join up.
            scenario: What to count the list under. None is for rows that are no list.
            is_comparable: Whether every variant could give this list. If not, it stays out of their comparison.

        Raises:
            ContextRecError: No variant can answer.
        """
        experiment = self._counter.experiment
        own = self._variants.served(self._variant_of(user, experiment))
        try:
            served, rows = own, question(own)
        except SettingError as error:
            served, rows = self._from_another(question, own, error)
        if scenario is None or experiment is None:
            return answers.response(served, rows)
        compared_user = user if is_comparable and served is own else None
        return answers.response(served, rows, self._counter.count(experiment, compared_user, served.variant, scenario))

    def usable_context(self, served: ServedModel, context: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
        """Return a request's context without the keys that only other variants have.

        An application sends the same to all, and one model with a key and one without is a usual experiment.
        """
        if not context or len(self._variants.names) == 1:
            return context
        only_elsewhere = set().union(*(other.context_names for other in self._variants.all())) - served.context_names
        return {name: value for name, value in context.items() if plain_name(name) not in only_elsewhere} or None

    def _variant_of(self, user: str | None, experiment: Experiment | None) -> str | None:
        if user is None or len(self._variants.names) == 1:
            return None
        return self._counter.design.variant_of(user, shuffle=0 if experiment is None else experiment.shuffle)

    def _from_another(self, question: Question, own: ServedModel, error: SettingError) -> tuple[ServedModel, Rows]:
        """A request must not fail for some users only, because their variant lacks a scenario, a column or an item."""
        for other in self._variants.all():
            if other.variant == own.variant:
                continue
            with suppress(SettingError):
                rows = question(other)
                text = "The variant {other} answered, since {own} cannot: {cause}"
                note = Note("other_variant", text, other=other.variant, own=own.variant, cause=error.note)
                return other, Rows(rows.columns, [*rows.notes, note])
        raise error
