"""Every error that a user can cause. Each message gives the value, the place and the remedy."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from contextrec.core.notes import Note


class ContextRecError(Exception):
    """An error in the input or the surroundings, which the user can fix.

    Attributes:
        note: The message, with its code and fields.
        field: The option or the part of a request that is at fault, if there is one.

    Example:
        >>> import contextrec as cr
        >>> try:
        ...     cr.load("missing.crec")
        ... except cr.ContextRecError as error:
        ...     error.code
        'unreadable_model'
    """

    def __init__(self, message: str, /, field: str | None = None, *, code: str | None = None, **fields: Any) -> None:
        """Make an error from a template, as for a `Note`, or from a finished note or text.

        Args:
            message: With a `code`, a template. Without one, a `Note` or a plain text.
            field: The option or the part of a request that is at fault.
            code: What kind of error this is, for programs.
            **fields: The template's values.
        """
        if code is not None:
            self.note = Note(code, message, field=field, **fields) if field else Note(code, message, **fields)
        elif isinstance(message, Note):
            self.note = message
        else:
            self.note = Note.of_parts("error", {}, [message])
        self.field = field
        super().__init__(self.note)

    @property
    def code(self) -> str:
        """What kind of error this is, such as `unknown_item`."""
        return self.note.code

    @property
    def fields(self) -> Mapping[str, Any]:
        """The values that the message was made from, by name."""
        return self.note.fields

    def _render_traceback_(self) -> list[str]:
        """For IPython: the caller's own frames and the message, since the fault is in the input."""
        import traceback

        package = str(Path(__file__).parent.parent)
        frames = traceback.extract_tb(self.__traceback__)[1:]  # the first is IPython's
        callers = traceback.format_list([frame for frame in frames if not frame.filename.startswith(package)])
        return [*(text.rstrip() for text in callers), f"{type(self).__name__}: {self}"]


class DataError(ContextRecError):
    """A table cannot be read, or does not hold what the job needs."""


class SettingError(ContextRecError):
    """An option, a setting or a part of a query has no usable value."""


class StorageError(ContextRecError):
    """A model file, a database or an output file cannot be read or written."""


class CapacityError(ContextRecError):
    """The job is past a stated limit, or would not fit in memory."""


class ForkError(ContextRecError):
    """The job cannot run in a forked process."""


class RemoteError(ContextRecError):
    """Another domain or a cluster did not give a usable answer."""
