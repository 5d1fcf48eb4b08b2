"""Every user's list, written as partitioned Parquet."""

import math
import pickle
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from contextrec.cluster.client import check_shared, connected, each, slots
from contextrec.core.errors import SettingError, StorageError
from contextrec.core.notes import Note
from contextrec.core.progress import track
from contextrec.core.request import RULE_OPTIONS, Request
from contextrec.core.urls import is_url, redact
from contextrec.fitting import load
from contextrec.io.files import StrPath, replacing, replacing_folder
from contextrec.io.output import save
from contextrec.kernels.threads import spans
from contextrec.pipeline.business.rule_set import RuleSet
from contextrec.pipeline.queries import listed_users
from contextrec.recommender import Recommender

MARKER = "_SUCCESS"
MOST_ROWS = 500_000  # in one file


def write_lists(
    model: StrPath,
    folder: StrPath,
    *,
    cluster: Any = "local",
    events: StrPath | None = "auto",
    n: int = 10,
    **options: Any,
) -> list[Note]:
    """Write the lists of all of a saved model's users to a folder of Parquet files, using a Dask cluster.

    The folder appears only once it is whole. It replaces an earlier folder of lists, and nothing else.

    Args:
        model: The model file. Every worker must see it.
        folder: Where to write. Every worker must see the folder that holds it.
        cluster: A Dask client, a scheduler's address, or `local` to start workers on this machine.
        events: The live store, as for `load`.
        n: The length of each list.
        **options: The other options of `Recommender.recommend_all`, such as `scenario`.

    Returns:
        The notes on the lists.

    Raises:
        StorageError: The model cannot be read or changes meanwhile, or the folder holds other files.
        SettingError: An option has no usable value, the folder is a URL, or the cluster extra is not installed.
        RemoteError: The cluster does not answer, or its workers fail.

    Example:
        >>> import contextrec as cr
        >>> import polars as pl
        >>> cr.fit(cr.datasets.demo(), "toppop", "none").save("demo.crec")
        >>> notes = cr.write_lists("demo.crec", "lists", cluster="local", n=3)
        >>> pl.read_parquet("lists/*.parquet").height
        1800
    """
    if is_url(folder):
        text = "{folder} is a URL, but lists from a cluster go to a folder. Name one that every worker sees."
        raise SettingError(text, "folder", code="folder_is_url", folder=redact(str(folder)))
    model = Path(model).resolve()
    folder = Path(folder).resolve()
    recommender = load(model, mapped=True, events=events)
    # SQLite cannot be read safely from other machines, so the workers get a copy of the live state.
    live_state = pickle.dumps(recommender.overlay.store)
    version = recommender.version
    user_count = len(listed_users(recommender.fitted))
    # As plain values the rules can be sent to the workers, even where the caller gave an iterator.
    given_rules = {name: options.pop(name) for name in RULE_OPTIONS if name in options}
    options |= RuleSet.of(Request(**given_rules)).arguments()
    # Listing one user gives the notes, and makes bad options fail before any work is sent out.
    notes: list[Note] = []
    list(recommender.batches(span=(0, 1), n=n, notes=notes, **options))
    if folder.exists() and not _holds_only_lists(folder):
        text = "{folder} holds other things than lists. Name a new folder."
        raise StorageError(text, code="folder_in_use", folder=folder)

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
        # Two tasks for each thread keep the workers busy to the end.
        users_a_file = min(MOST_ROWS // n, math.ceil(user_count / (2 * slots(client))))
        parts = spans(user_count, max(1, users_a_file))
        list(track(each(client, write, parts), "Listing", len(parts)))
        live_file.unlink()
        (draft / MARKER).touch()
    return notes


def _holds_only_lists(folder: Path) -> bool:
    return folder.is_dir() and all(path.name == MARKER or path.match("lists-*.parquet") for path in folder.iterdir())


@lru_cache(1)
def _opened(model: Path, version: str, live_file: Path) -> Recommender:
    """Load the model once in each worker."""
    recommender = load(model, mapped=True, events=None)
    if recommender.version != version:
        text = "{model} changed while its lists were being made. Run this again."
        raise StorageError(text, code="model_changed", model=model)
    return Recommender(recommender.fitted, version, store=pickle.loads(live_file.read_bytes()))
