"""The public `evaluate`: checks the options, runs the comparison, and writes what was asked for."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from contextrec.core.errors import SettingError, StorageError
from contextrec.core.notes import Note
from contextrec.core.scenarios import checked_scenario
from contextrec.data.dataset import Dataset
from contextrec.evaluation.measurements import Measurements, MeasureOptions
from contextrec.evaluation.protocol import Protocol, default_split
from contextrec.evaluation.report.evaluation import write_report
from contextrec.evaluation.result import Evaluation
from contextrec.evaluation.run import Run
from contextrec.evaluation.scenarios import Scenario
from contextrec.evaluation.setups import SetupGrid
from contextrec.fitting import checked_data
from contextrec.io.align import with_test
from contextrec.io.files import StrPath, check_writable
from contextrec.io.options import name_list
from contextrec.io.output import format_of, save
from contextrec.io.tables import Source
from contextrec.kernels.threads import limit_blas
from contextrec.pipeline.options import checked_novelty, listed
from contextrec.training.options import ModelOption, RerankOption, checked_seed, resolve
from contextrec.training.scenarios import check_supported

MAX_CUTOFF = 1000
MAX_CUTOFFS = 50


@limit_blas()
def evaluate(
    data: Dataset,
    models: ModelOption | Sequence[ModelOption] = "auto",
    rerank: RerankOption | Sequence[RerankOption] = "boost",
    *,
    scenario: str = "home",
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
    tune: bool | None = None,
    seed: int = 0,
    **settings: Any,
) -> Evaluation:
    """Compare every pair of a model and a re-ranker on held-out events, with simple baselines and the controls.

    Args:
        data: The events, from `read`.
        models: One model or several, by name or as objects.
        rerank: One re-ranker or several, to try on each model: `boost`, `filter` or None.
        scenario: The lists to measure: `home`, `next`, `cart`, `again` or `trending`.
        split: What to hold out: `time`, `last`, `kfold`, `random`, `users`, `items` or `probe`. By default the data
            and the scenario decide.
        test: A table to test on, in place of a split. All of `data` is then trained on.
        lists: Another tool's lists, to measure too: a table of user, item, and rank or score.
        repeats: How many times to split, each time with another seed.
        at: The list lengths to measure at.
        by: Context keys. The metrics are also given for each of their values.
        report: Where to write an HTML report.
        test_share: The share to hold out. By default it is the split's own.
        folds: The number of folds of `kfold`.
        novelty: The novelty dial, from 0 to 1. By default each model uses its own.
        include_seen: Whether to test on repeats too, so that lists may hold what the user already has.
        per_user: Where to write each user's own metrics.
        save_split: A folder to write `train.csv` and `test.csv` in, for other tools.
        tune: Whether each fit tunes the defaults of a list, as for `fit`. The baselines are never tuned.
        seed: The seed of every random choice.
        **settings: Settings for the models and re-rankers that have them, such as `factors=64`. `set` takes a
            dictionary of those.

    Returns:
        Rows of every metric with its 95% interval. `summary` has the main ones, `verdict` says what they show, and
        `per_user()` gives each user's own.

    Raises:
        ContextRecError: An option cannot be used, the data lacks what the scenario needs, the split leaves nothing to
            test, or a file cannot be read or written.

    Example:
        >>> import contextrec as cr
        >>> result = cr.evaluate(cr.datasets.demo(), "ease", rerank=None, split="random")
        >>> "clearly beats popularity" in result.verdict
        True
    """
    data = checked_data(data)
    seed = checked_seed(seed)
    grid = _grid(models, rerank, settings, tune=tune)
    if not grid.reranks or (not grid.models and lists is None):
        text = "There is nothing to evaluate. Name a model and a re-ranker, or give lists."
        raise SettingError(text, "models", code="nothing_to_evaluate")
    if test is not None and split is not None:
        text = "Both {--split} and {--test} were given. The test table is the split, so drop one."
        raise SettingError(text, "split", code="split_and_test")

    asked = Scenario(checked_scenario(scenario), include_seen=include_seen)
    check_supported(data, [asked.name])
    if lists is not None and asked.name == "cart":
        text = "{--lists} has one list for each user, which cannot answer a cart. Drop it, or the scenario."
        raise SettingError(text, "lists", code="lists_for_carts")

    notes: list[Note] = []
    if test is None:
        # Outside data is not cut at the same moment, so a split by time would let the future in.
        allow_time = repeats == 1 and not any(model.uses_outside_data() for model in grid.models)
        name = split or default_split(data, asked, allow_time=allow_time)
        protocol = Protocol.named(name, share=test_share, folds=folds, repeats=repeats, scenario=asked)
    else:
        protocol = Protocol.given(with_test(data, test, notes), repeats=repeats, scenario=asked)
    if protocol.runs > 1 and (lists is not None or save_split):
        text = "{--lists} and {--save-split} need one split. Pass {--split:random} or {--test}, with no repeats."
        raise SettingError(text, "split", code="needs_one_split")
    if lists is not None and test is None:
        text = "The given lists must come from this split's training side, which {--save-split} writes out."
        notes.append(Note("lists_need_same_split", text))

    _check_outputs(report, per_user)
    options = MeasureOptions(
        at=_cutoffs(at),
        by=[data.context.place(key) for key in name_list(by)],
        novelty=checked_novelty(novelty),
        for_report=report is not None,
    )
    if save_split:
        _save_split(Path(save_split), protocol, data, seed)

    measurements = Measurements(protocol, options, seed)
    notes += Run(protocol, grid, measurements, lists).measure(data, seed)
    result = Evaluation(measurements, [*protocol.notes(), *notes], has_context=bool(data.context.keys))
    if per_user:
        save([result.per_user()], per_user)
    if report:
        write_report(report, data, measurements, result, tune=tune, seed=seed)
    return result


def _grid(models: Any, rerank: Any, settings: dict[str, Any], *, tune: bool | None) -> SetupGrid:
    """`model` and `set` are the command line's names, which are taken here too."""
    settings = dict(settings)
    models = settings.pop("model", models)
    settings |= settings.pop("set", None) or {}
    chosen, reranks = resolve(listed(models), listed(rerank), settings)
    return SetupGrid(list(dict.fromkeys(chosen)), list(dict.fromkeys(reranks)), tune=tune)


def _check_outputs(report: StrPath | None, per_user: StrPath | None) -> None:
    """Fail before the work, and not after it."""
    if report:
        check_writable(report)
    if per_user:
        check_writable(per_user)
        format_of(per_user)


def _cutoffs(at: Any) -> list[int]:
    parts = at.split(",") if isinstance(at, str) else listed(at)
    texts = [str(part).strip() for part in parts]
    if not 0 < len(texts) <= MAX_CUTOFFS or not all(map(_is_cutoff, texts)):
        text = "{--at} is {at!r}. Give up to {most} list lengths from 1 to {longest}, such as 3,10."
        raise SettingError(text, "at", code="bad_cutoffs", at=at, most=MAX_CUTOFFS, longest=MAX_CUTOFF)
    return sorted({int(text) for text in texts})


def _is_cutoff(text: str) -> bool:
    is_short = len(text) < 10  # `int` refuses a text of thousands of digits
    return text.isdecimal() and is_short and 1 <= int(text) <= MAX_CUTOFF


def _save_split(folder: Path, protocol: Protocol, data: Dataset, seed: int) -> None:
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        text = "Cannot make the folder {folder}: {reason}. Choose another place."
        raise StorageError(text, code="unwritable_folder", folder=str(folder), reason=error.strerror) from None
    train_path, test_path = folder / "train.csv", folder / "test.csv"
    for path in (train_path, test_path):
        if path.exists():
            text = "{path} exists already. Name another folder, or remove it."
            raise StorageError(text, code="file_exists", path=str(path))
    split, _ = next(protocol.splits(data, seed))
    save([split.train.to_polars()], train_path)
    save([split.test.to_polars()], test_path)
