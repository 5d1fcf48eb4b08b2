"""The public `evaluate`: checks the options, runs the comparison, and writes what was asked for."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from contextrec.core.errors import SettingError, StorageError
from contextrec.data.dataset import Dataset
from contextrec.evaluation.metric_table import MetricTable
from contextrec.evaluation.protocol import Protocol
from contextrec.evaluation.result import Evaluation
from contextrec.evaluation.run import Run
from contextrec.fitting import checked_data
from contextrec.io.align import with_test
from contextrec.io.files import StrPath, check_writable
from contextrec.io.options import name_list
from contextrec.io.output import format_of, save
from contextrec.io.tables import Source
from contextrec.kernels.threads import limit_blas
from contextrec.pipeline.options import checked_novelty, listed
from contextrec.training.options import ModelOption, RerankOption, checked_seed, resolve

LONGEST = 1000


@limit_blas()
def evaluate(
    data: Dataset,
    models: ModelOption | Sequence[ModelOption] = "auto",
    rerank: RerankOption | Sequence[RerankOption] = "boost",
    *,
    split: str | None = None,
    test: Source | Dataset | None = None,
    lists: Source | None = None,
    repeats: int = 1,
    at: int | str | Sequence[int] = (3, 10),
    by: str | Sequence[str] | None = None,
    report: StrPath | None = None,
    test_share: float | None = None,
    folds: int = 5,
    novelty: float | None = None,
    include_seen: bool = False,
    per_user: StrPath | None = None,
    save_split: StrPath | None = None,
    seed: int = 0,
    **settings: Any,
) -> Evaluation:
    """Compare every pair of a model and a re-ranker on held-out events, with popularity and the controls.

    The options are those of `contextrec evaluate`. Any other keyword, such as `min_confidence` or `factors`,
    is a setting for the models and re-rankers that have it; `set` takes a dictionary of those.
    """
    data, seed, notes = checked_data(data), checked_seed(seed), list[str]()
    models, given = settings.pop("model", models), settings.pop("set", None) or {}
    chosen, rerankers = resolve(listed(models), listed(rerank), settings | given)
    if not (chosen or lists is not None) or not rerankers:
        raise SettingError("There is nothing to evaluate. Name a model and a re-ranker, or give lists.", "models")
    if test is not None and split is not None:
        raise SettingError("Both --split and --test were given. The test table is the split, so drop one.", "split")
    # Another domain's data is not cut at the same moment, so a split by time would let the future in.
    usable = data.without_time() if any(model.uses_outside_data() for model in chosen) else data
    protocol = Protocol.choose(
        usable, "random" if test is not None else split, test_share, folds, repeats, include_seen
    )
    if test is not None:
        protocol = Protocol("given", 1, repeats, include_seen, with_test(data, test, notes))
    if protocol.runs > 1 and (lists is not None or save_split):
        raise SettingError(
            "--lists and --save-split need one split. Pass --split random or --test, with no repeats.", "split"
        )
    if lists is not None and test is None:
        notes.append("The given lists must come from this split's training side, which --save-split writes out.")
    for path in filter(None, (report, per_user)):
        check_writable(path)
    if per_user:
        format_of(per_user)
    places = [data.context.place(name) for name in name_list(by)]
    run = Run(
        protocol,
        list(dict.fromkeys(chosen)),
        list(dict.fromkeys(rerankers)),
        _cutoffs(at),
        places,
        checked_novelty(novelty),
        lists,
        report is not None,
        MetricTable(seed),
        MetricTable(seed),
        [str(protocol), *notes],
    )
    if save_split:
        _save_split(Path(save_split), protocol, data, seed)
    run.measure(data, seed)
    result = Evaluation(run, bool(data.context.keys))
    if per_user:
        save([result.per_user()], per_user)
    if report:
        from contextrec.evaluation.report.evaluation import write_report

        write_report(report, data, run, result)
    return result


def _cutoffs(at: Any) -> list[int]:
    texts = [str(part).strip() for part in (at.split(",") if isinstance(at, str) else listed(at))]
    if not 0 < len(texts) <= 50 or not all(text.isdecimal() and 1 <= int(text[:9]) <= LONGEST for text in texts):
        raise SettingError(f"--at is {at!r}. Give up to 50 list lengths from 1 to {LONGEST}, such as 3,10.", "at")
    return sorted({int(text) for text in texts})


def _save_split(folder: Path, protocol: Protocol, data: Dataset, seed: int) -> None:
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise StorageError(f"Cannot make the folder {folder}: {error.strerror}. Choose another place.") from None
    if taken := [name for name in ("train.csv", "test.csv") if (folder / name).exists()]:
        raise StorageError(f"{folder / taken[0]} exists already. Name another folder, or remove it.")
    split, _ = next(protocol.splits(data, seed))
    for name, side in split._asdict().items():
        save([side.to_polars()], folder / f"{name}.csv")
