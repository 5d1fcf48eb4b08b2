"""Every error that a user can cause. Each message gives the value, the place and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import SupportsInt


class ContextRecError(Exception):
    """Something that the user can mend."""

    def _render_traceback_(self) -> list[str]:
        """For IPython: the caller's own frames and the message, since the fault is in the input."""
        import traceback

        frames = traceback.extract_tb(self.__traceback__)[1:]  # the first is IPython's
        ours = __file__.removesuffix("errors.py")
        theirs = traceback.format_list([frame for frame in frames if not frame.filename.startswith(ours)])
        return [*(text.rstrip() for text in theirs), f"{type(self).__name__}: {self}"]


class DataError(ContextRecError):
    """A table cannot be read, or does not hold what the job needs."""


class SettingError(ContextRecError):
    """An option, a setting or a part of a query has no usable value."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class StorageError(ContextRecError):
    """A model file, a database or an output file cannot be read or written."""


class CapacityError(ContextRecError):
    """The job is past a stated limit, or would not fit in memory."""


class ForkError(ContextRecError):
    """The job cannot run in a forked process."""


class RemoteError(ContextRecError):
    """Another domain or a cluster did not give a usable answer."""


def unknown(kind: str, given: object, choices: Iterable[str]) -> str:
    """The message for a name that is not among `choices`, with the nearest one."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if not by_folded:
        return f"Unknown {kind} {given!r}: there are none to choose from."
    nearest = get_close_matches(str(given).casefold(), by_folded, n=1, cutoff=0.5)
    guess = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    return f"Unknown {kind} {given!r}.{guess} Choose from: {some(by_folded.values(), 30)}."


def some(values: Iterable[object], most: int = 5) -> str:
    """The first few values, for a message."""
    texts = [str(value) for value in values]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def counted(number: SupportsInt, noun: str) -> str:
    return f"{int(number):,} {noun}{'' if int(number) == 1 else 's'}"
