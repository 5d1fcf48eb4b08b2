"""A node's draws of taste vectors on disk, with the pairs that each has spent, so that none is released twice.

A draw is found by the events that it holds. The domain's name, the data's path and the working folder may all change.
"""

import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from filelock import FileLock

from contextrec.core.errors import SettingError, StorageError
from contextrec.core.notes import Note, counted
from contextrec.cross_domain.basis import DIMENSIONS, Basis
from contextrec.cross_domain.noise import DELTA, MOST_EPSILON
from contextrec.cross_domain.tastes import Fingerprints, Tastes, pairs_of
from contextrec.data.dataset import Dataset
from contextrec.io.files import replacing

FORMAT = 1
PAIR = ["user", "item"]


@dataclass(frozen=True, eq=False)
class Draw:
    """One file. `spent` holds the pairs of all releases; `domain` and `source` are those of the latest."""

    path: Path
    tastes: Tastes
    spent: pl.DataFrame
    domain: str
    source: str


def open_tastes(
    data: Dataset, folder: Path, *, domain: str, source: str, epsilon: float | None, refresh: bool
) -> tuple[Tastes, list[Note]]:
    """Return the taste vectors of this data: those that the folder holds, or else a first draw, which is saved there.

    Args:
        data: The node's events.
        folder: Where the draws are kept.
        domain: The node's name.
        source: The full paths of the events.
        epsilon: None means that of the stored draw, or the largest allowed for a new one.
        refresh: Whether to release the pairs that are new, and to forget the users who have left.

    Returns:
        The vectors, and what to tell the owner.

    Raises:
        SettingError: Going on might release the same events twice.
        StorageError: The folder cannot be used, or a file in it is damaged.
    """
    pairs = pairs_of(data)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder / "lock"):  # nodes that start together must not each make a draw
            draws = [_load(path) for path in sorted(folder.glob("*.npz"))]
            unspent = _unspent(pairs, draws)
            draw = _draw_of(pairs, draws, domain, source)
            if draw is None:
                if not refresh:
                    _check_source_is_new(source, draws)
                tastes = Tastes.draw(unspent, epsilon or MOST_EPSILON)
                draw = Draw(folder / f"{tastes.dimensions[0]}.npz", tastes, unspent, domain, source)
                _save(draw)
                notes = _notes_on_first_draw(draw, left_out=len(pairs) - len(unspent))
            else:
                _check_epsilon_is_the_same(epsilon, draw)
                if refresh:
                    draw = replace(_refreshed(draw, pairs, unspent), domain=domain, source=source)
                    _save(draw)
                notes = _notes_on_new_pairs(draw, len(unspent), released=refresh)
    except OSError as error:
        text = "Cannot keep the node's state in {folder}: {reason}. Name a lasting folder with {--state}."
        raise StorageError(text, code="unwritable_state", folder=folder, reason=error.strerror) from None
    text = (
        "The taste vectors are private at epsilon {epsilon:g}, delta {delta:g}, for as long as {path} is kept, "
        "and kept secret."
    )
    notes.append(Note("privacy_bound", text, epsilon=draw.tastes.epsilon, delta=DELTA, path=draw.path))
    return draw.tastes.without(_departed(draw, pairs)), notes


def _draw_of(pairs: pl.DataFrame, draws: list[Draw], domain: str, source: str) -> Draw | None:
    """The draw that is mostly of these pairs. Under the same name or path, the data may have grown or shrunk a lot."""
    best, most_shared = None, 0
    for draw in draws:
        shared = len(pairs.join(draw.spent, on=PAIR, how="semi"))
        smaller, larger = sorted([len(pairs), len(draw.spent)])
        is_familiar = draw.domain == domain or draw.source == source
        needed = (smaller if is_familiar else larger) / 2
        if shared > max(needed, most_shared):
            best, most_shared = draw, shared
    return best


def _unspent(pairs: pl.DataFrame, draws: list[Draw]) -> pl.DataFrame:
    """The pairs that no draw has released. Of a removed user that is no longer known, so none of theirs count."""
    for draw in draws:
        pairs = pairs.join(draw.spent, on=PAIR, how="anti")
        pairs = pairs.join(pl.DataFrame({"user": draw.tastes.removed}), on="user", how="anti")
    return pairs


def _check_source_is_new(source: str, draws: list[Draw]) -> None:
    for draw in draws:
        if draw.source == source and len(draw.spent):
            raise SettingError(
                "{path} holds taste vectors from the same files, but of other users or items. If these are the "
                "same events under other ids, a new draw would release them twice: restore the data options. "
                "If they are other events, pass {--refresh:True}.",
                code="ids_changed",
                path=draw.path,
            )


def _check_epsilon_is_the_same(epsilon: float | None, draw: Draw) -> None:
    if epsilon is not None and epsilon != draw.tastes.epsilon:
        raise SettingError(
            "The taste vectors of these events were drawn at epsilon {drawn:g}, and a draw at {given:g} would add to "
            "what callers know. Drop {--epsilon}. To draw again all the same, delete {path}; for a caller who sees "
            "both draws, the two epsilons add up.",
            "epsilon",
            code="epsilon_changed",
            drawn=draw.tastes.epsilon,
            given=epsilon,
            path=draw.path,
        )


def _departed(draw: Draw, pairs: pl.DataFrame) -> Fingerprints:
    return np.setdiff1d(draw.tastes.users, pairs["user"].unique().to_numpy())


def _refreshed(draw: Draw, pairs: pl.DataFrame, unspent: pl.DataFrame) -> Draw:
    """A release is made even if nothing is new, or its absence would tell callers so."""
    tastes = draw.tastes.without(_departed(draw, pairs)).with_release(unspent)
    still_held = draw.spent.join(pairs, on="user", how="semi")
    return replace(draw, tastes=tastes, spent=pl.concat([still_held, unspent]))


def _notes_on_first_draw(draw: Draw, left_out: int) -> list[Note]:
    pairs = counted(len(draw.spent), "user-item pair")
    notes = [Note("tastes_drawn", "Drew new taste vectors from {pairs}.", pairs=pairs)]
    if left_out:
        text = "Left out {pairs} that another draw in {folder} has released."
        notes.append(Note("pairs_already_released", text, pairs=counted(left_out, "pair"), folder=draw.path.parent))
    if len(draw.tastes.basis.slots) <= DIMENSIONS:
        text = "Too few items have enough users to stand out from the noise, so the vectors will not help."
        notes.append(Note("too_small_for_tastes", text))
    return notes


def _notes_on_new_pairs(draw: Draw, count: int, *, released: bool) -> list[Note]:
    if released:
        text = "Release {release} adds {pairs}."
        return [Note("tastes_refreshed", text, release=draw.tastes.releases, pairs=counted(count, "user-item pair"))]
    if count:
        text = "Not released: {pairs}. {--refresh:True} adds them."
        return [Note("pairs_waiting", text, pairs=counted(count, "new user-item pair"))]
    return []


def _save(draw: Draw) -> None:
    tastes = draw.tastes
    with replacing(draw.path, private=True) as draft, draft.open("wb") as file:
        np.savez(
            file,
            format=FORMAT,
            domain=draw.domain,
            source=draw.source,
            spent_users=draw.spent["user"].to_numpy(),
            spent_items=draw.spent["item"].to_numpy(),
            secret=np.frombuffer(tastes.secret, np.uint8),
            epsilon=tastes.epsilon,
            scale=tastes.scale,
            slots=tastes.basis.slots,
            directions=tastes.basis.directions,
            release_secrets=[np.frombuffer(secret, np.uint8) for secret in tastes.release_secrets],
            users=tastes.users,
            vectors=tastes.vectors,
            removed=tastes.removed,
        )


def _load(path: Path) -> Draw:
    try:
        with path.open("rb") as file, np.load(file) as saved:
            if saved["format"] > FORMAT:
                text = "{path} was written by a later release. Upgrade contextrec."
                raise StorageError(text, code="state_too_new", path=path)
            tastes = Tastes(
                secret=saved["secret"].tobytes(),
                epsilon=float(saved["epsilon"]),
                scale=float(saved["scale"]),
                basis=Basis(saved["slots"], saved["directions"]),
                release_secrets=tuple(secret.tobytes() for secret in saved["release_secrets"]),
                users=saved["users"],
                vectors=saved["vectors"],
                removed=saved["removed"],
            )
            spent = pl.DataFrame({"user": saved["spent_users"], "item": saved["spent_items"]})
            return Draw(path, tastes, spent, str(saved["domain"]), str(saved["source"]))
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError):
        raise StorageError(
            "{path} is damaged, so the node cannot tell which events it has released. Restore it from a backup. "
            "If you delete it, those events are drawn again, and for a caller who sees both draws the epsilons add up.",
            code="damaged_state",
            path=path,
        ) from None
