"""Every user's list, written as partitioned Parquet."""

import pickle
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from contextrec.cluster.client import check_shared, connected, each, slots
from contextrec.core.errors import StorageError
from contextrec.core.progress import track
from contextrec.fitting import load
from contextrec.io.files import StrPath, replacing, replacing_folder
from contextrec.io.output import save
from contextrec.kernels.threads import spans
from contextrec.recommender import Recommender

MARKER = "_SUCCESS"
MOST_ROWS = 500_000


def write_lists(
    model: StrPath,
    folder: StrPath,
    *,
    cluster: Any = "local",
    events: StrPath | None = "auto",
    n: int = 10,
    **options: Any,
) -> list[str]:
    """Write the lists of a saved model's users to a folder, which appears only once it is whole. Returns the notes.

    `events` is the live store, as for `load`. The other options are those of `Recommender.recommend_all`.
    """
    model, folder, notes = Path(model).resolve(), Path(folder).resolve(), list[str]()
    recommender = load(model, mapped=True, events=events)
    # SQLite cannot be read safely from other machines, so the workers get a copy of the live state.
    live_state = pickle.dumps(recommender.overlay.store)
    version, users = recommender.version, len(recommender.fitted.users)
    list(recommender.batches(span=(0, 1), n=n, notes=notes, **options))  # bad options fail here, before any work
    ours = folder.is_dir() and all(path.name == MARKER or path.match("lists-*.parquet") for path in folder.iterdir())
    if folder.exists() and not ours:
        raise StorageError(f"{folder} holds other things than lists. Name a new folder.")

    with replacing_folder(folder) as draft, connected(cluster) as client:
        live_file = draft / "live-state"
        with replacing(live_file, private=True, durable=False) as file:
            file.write_bytes(live_state)

        def write(span: tuple[int, int]) -> None:
            batches = _opened(model, version, live_file).batches(span=span, n=n, **options)
            pieces = (piece for piece in batches if len(piece))
            first = next(pieces, None)
            if first is not None:  # erased users have no rows, and a span may hold no others
                save(chain([first], pieces), draft / f"lists-{span[0]:012}.parquet")

        check_shared(client, [model, draft])
        parts = spans(users, max(1, min(MOST_ROWS // n, -(-users // (2 * slots(client))))))
        list(track(each(client, write, parts), "Listing", len(parts)))
        live_file.unlink()
        (draft / MARKER).touch()
    return notes


@lru_cache(1)
def _opened(model: Path, version: str, live_file: Path) -> Recommender:
    recommender = load(model, mapped=True, events=None)
    if recommender.version != version:
        raise StorageError(f"{model} changed while its lists were being made. Run this again.")
    return Recommender(recommender.fitted, version, store=pickle.loads(live_file.read_bytes()))
