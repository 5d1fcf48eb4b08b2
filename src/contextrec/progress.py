"""Long loops announce themselves here; an interface may listen and draw bars."""

from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Protocol, TypeVar

T = TypeVar("T")


class Listener(Protocol):
    def __call__(self, steps: Iterable[T], description: str, total: int | None) -> Iterator[T]: ...


listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def track(steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    show = listener.get()
    return show(steps, description, total) if show else steps
