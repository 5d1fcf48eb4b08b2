"""Every user's list, written as partitioned Parquet."""

import shutil
from functools import lru_cache
from pathlib import Path
from typing import Any
from uuid import uuid4

from contextrec.cluster.client import check_shared, connected, each, slots
from contextrec.errors import StorageError
from contextrec.kernels.threads import spans
from contextrec.progress import track
from contextrec.recommender import Recommender, load
from contextrec.storage.files import StrPath
from contextrec.storage.output import save

MARKER = "_SUCCESS"
MOST_ROWS = 500_000


def write_lists(model: StrPath, folder: StrPath, *, cluster: Any = "local", n: int = 10, **options: Any) -> list[str]:
    """Write the lists of a saved model's users to a folder, which appears only once it is whole. Returns the notes.

    The options are those of `Recommender.recommend_all`.
    """
    model, folder, notes = Path(model).resolve(), Path(folder).resolve(), list[str]()
    recommender = load(model, mapped=True)
    version, users = recommender.version, len(recommender.fitted.users)
    list(recommender.batches(span=(0, 1), n=n, notes=notes, **options))  # bad options fail here, before any work
    ours = folder.is_dir() and all(path.name == MARKER or path.match("lists-*.parquet") for path in folder.iterdir())
    if folder.exists() and not ours:
        raise StorageError(f"{folder} holds other things than lists. Name a new folder.")
    draft = folder.with_name(f".{folder.name}.{uuid4().hex[:8]}.tmp")

    def write(span: tuple[int, int]) -> None:
        save(_opened(model, version).batches(span=span, n=n, **options), draft / f"lists-{span[0]:012}.parquet")

    try:
        draft.mkdir()
        with connected(cluster) as client:
            check_shared(client, [model, draft])
            parts = spans(users, max(1, min(MOST_ROWS // n, -(-users // (2 * slots(client))))))
            list(track(each(client, write, parts), "Listing", len(parts)))
        for stray in draft.glob(".*.tmp"):  # of a task that died
            stray.unlink()
        (draft / MARKER).touch()
        if ours:
            folder.replace(draft.with_suffix(".old"))
        draft.replace(folder)
        if ours:  # only once the new lists are in place
            shutil.rmtree(draft.with_suffix(".old"))
    except OSError as error:
        raise StorageError(f"Cannot write {folder}: {error.strerror or error}. Choose another place.") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return notes


@lru_cache(1)
def _opened(model: Path, version: str) -> Recommender:
    if (recommender := load(model, mapped=True)).version != version:
        raise StorageError(f"{model} changed while its lists were being made. Run this again.")
    return recommender
