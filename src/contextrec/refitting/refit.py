"""The public `refit`: the nightly job in one call."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from contextrec.core.errors import SettingError
from contextrec.core.notes import Note
from contextrec.core.rows import Rows
from contextrec.io.files import StrPath, writing_to
from contextrec.kernels.threads import limit_blas
from contextrec.live.address import erased_users, open_reader
from contextrec.pipeline.fitted import FittedModel
from contextrec.recommender import Recommender
from contextrec.refitting.accuracy import accuracy
from contextrec.refitting.checks import Check, losses
from contextrec.refitting.lists import common_users, listed_items
from contextrec.refitting.repeat import live_stores, password_hint, repeat_fit
from contextrec.refitting.training_events import TrainingEvents, sampled_share
from contextrec.storage import model_file


@dataclass(frozen=True)
class RefitResult:
    """What a refit did.

    Attributes:
        replaced: Whether the file now holds the new model.
        checks: Rows of `check`, `old`, `new` and `passed`. For a count, `new` is how many of the old are still there.
        notes: How the data was read, what the fit chose, and why the file was replaced or not.
        recommender: The new model, whether it was saved or not.
    """

    replaced: bool
    checks: Rows
    notes: list[Note]
    recommender: Recommender

    def __repr__(self) -> str:
        return "\n".join([repr(self.checks), *self.notes])


@limit_blas()
def refit(
    path: StrPath,
    *,
    events: StrPath | Sequence[StrPath] | Literal["auto"] | None = "auto",
    force: bool = False,
    cluster: Any = None,
    on_note: Callable[[Note], None] | None = None,
) -> RefitResult:
    """Repeat a model's fit on its sources as they are now, and replace its file if the new model is sound.

    The file stays as it is if the new model is clearly worse on the latest events, if its lists are much shorter,
    or if it has lost most of its users, items, titles or latest events, a column of the items, a scenario, or writes
    of the live store. Refits of one file take turns.

    Args:
        path: The model file. It must come from a fit of files or database tables.
        events: The live store, or several. By default they are those that the last fit read, and the database
            beside the model. None reads no store.
        force: Replace the file even if a check fails.
        cluster: For a model that was fitted on a cluster: another Dask client or address, or `local`.
        on_note: Is called with each note as it arises.

    Returns:
        The outcome. Its `replaced` says whether the file has the new model, and its `checks` and `notes` say why.

    Raises:
        ContextRecError: The file does not record its sources, one of them cannot be read, or the fit fails. The file
            is then as it was.

    Example:
        >>> import contextrec as cr
        >>> cr.datasets.write_demo(".")
        >>> cr.fit(cr.read("ratings.csv"), "ease").save("films.crec")
        >>> cr.refit("films.crec").replaced
        True
    """
    notes = []

    def say(note: Note) -> None:
        notes.append(note)
        if on_note is not None:
            on_note(note)

    path = Path(path).expanduser()
    _refittable(path)  # fail before a lock file is made
    with _one_at_a_time(path, say), password_hint():
        old, old_version = _refittable(path)
        assert old.origin is not None
        stores = live_stores(old, path, events)
        new = repeat_fit(old, stores, folder=path.parent, cluster=cluster, say=say)
        served = Recommender(old, store=open_reader(stores[0]) if stores else None)
        checks = _compare(served, new, erased_users(stores), old.origin.seed, say)
        faults = [check.fault for check in checks if check.fault]
        for fault in faults:
            say(fault)

        replaced = False
        if faults and not force:
            text = "Kept {path} as it was. Check the sources, or pass {--force:True} if the change is meant."
            say(Note("refit_kept", text, path=str(path)))
        elif model_file.load(path, mapped=True)[1] != old_version:
            text = "Kept {path}, since another program replaced it during this refit."
            say(Note("refit_overtaken", text, path=str(path)))
        else:
            new.save(path)
            replaced = True
            say(Note("refit_replaced", "Replaced {path}.", path=str(path)))
    return RefitResult(replaced, _rows_of(checks), notes, new)


def _refittable(path: Path) -> tuple[FittedModel, str]:
    """The model in a file, and its version."""
    fitted, version = model_file.load(path)
    if fitted.origin is None:
        text = (
            "{path} does not record how it was made: it comes from an earlier release, or from a frame, a pipe or "
            "another object that cannot be read again. Fit it once from files or database tables, with contextrec "
            "fit or with paths in Python. From then on it can be refitted."
        )
        raise SettingError(text, "path", code="no_origin", path=str(path))
    return fitted, version


@contextmanager
def _one_at_a_time(path: Path, say: Callable[[Note], None]) -> Iterator[None]:
    """Else a slow refit of older data could replace a quick one of newer. The system frees a killed process's lock."""
    target = path.resolve()
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    with writing_to(lock.lock_file):
        try:
            lock.acquire(blocking=False)
        except Timeout:
            say(Note("refit_waiting", "Waiting for another refit of {path} to end.", path=str(path)))
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _compare(
    old: Recommender, new: Recommender, erased: set[str], seed: int, say: Callable[[Note], None]
) -> list[Check]:
    """Erased users are left out on both sides, so that erasing many is not taken for a loss."""
    share = sampled_share(old.fitted, new.fitted)
    before = TrainingEvents.of(old.fitted, share=share, erased=erased)
    after = TrainingEvents.of(new.fitted, share=share, erased=erased)
    if share < 1:
        say(Note("refit_sample", "The models are compared on {share:.2%} of their users.", share=share))
    accuracy_check, evidence = accuracy(before, after, seed)
    say(evidence)
    return [*losses(before, after), listed_items(old, new, common_users(before, after)), accuracy_check]


def _rows_of(checks: list[Check]) -> Rows:
    return Rows(
        {
            "check": [check.name for check in checks],
            "old": [check.old for check in checks],
            "new": [check.new for check in checks],
            "passed": [check.fault is None for check in checks],
        }
    )
