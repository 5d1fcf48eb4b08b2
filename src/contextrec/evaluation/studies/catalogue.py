"""The public `reproduce`."""

from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from contextrec import datasets
from contextrec.core.errors import DataError, SettingError
from contextrec.core.notes import unknown
from contextrec.evaluation.report.page import write_page
from contextrec.evaluation.result import Findings
from contextrec.io.files import StrPath, check_writable
from contextrec.kernels.threads import limit_blas
from contextrec.training.options import checked_seed

MAX_REPEATS = 100


class StudyEntry(NamedTuple):
    """Where a study is, and how it runs by default. Its module has a `Study`, with `findings` and `report`."""

    module: str
    data: str
    repeats: int


STUDIES = {
    "context-rules": StudyEntry("context_rules.study", data="ml-1m", repeats=5),
    "cross-domain": StudyEntry("cross_domain.study", data="ml-1m", repeats=1),
    "item-selection": StudyEntry("item_selection", data="ml-100k", repeats=1),
}


@limit_blas()
def reproduce(
    study: str,
    folder: StrPath | None = None,
    *,
    report: StrPath | None = None,
    repeats: int | None = None,
    seed: int = 0,
) -> Findings:
    """Run an experiment of the source documents on MovieLens.

    Args:
        study: `context-rules`, `cross-domain` or `item-selection`.
        folder: A MovieLens folder as it is published. By default the study's own data set is found or downloaded.
        report: Where to write an HTML report.
        repeats: The number of splits. By default it is the study's own.
        seed: The seed of every random choice.

    Returns:
        Rows of every metric, with the `published` value where there is one. `summary` has the main tables, and
        `verdict` says which claims hold.

    Raises:
        ContextRecError: The study is unknown, the folder lacks what it needs, or the report cannot be written.

    Example:
        >>> import contextrec as cr
        >>> print(cr.reproduce("context-rules", "ml-1m").verdict)  # doctest: +SKIP
        >>> try:
        ...     cr.reproduce("context-rules", "missing")
        ... except cr.ContextRecError as error:
        ...     error.code
        'not_a_folder'
    """
    if study not in STUDIES:
        raise SettingError(unknown("study", study, STUDIES), "study")
    entry = STUDIES[study]
    if repeats is not None and not 1 <= repeats <= MAX_REPEATS:
        text = "{--repeats} is {repeats}. Give 1 to {most}."
        raise SettingError(text, "repeats", code="bad_repeats", repeats=repeats, most=MAX_REPEATS)
    if report:
        check_writable(report)

    path = _data_folder(folder, entry.data)
    module = import_module(f"{__package__}.{entry.module}")
    outcome = module.Study(path, repeats or entry.repeats, checked_seed(seed))
    findings: Findings = outcome.findings()
    if report:
        write_page(report, outcome.report())
    return findings


def _data_folder(folder: StrPath | None, name: str) -> Path:
    """The folder may also be the parent of the study's own data set."""
    path = Path(folder) if folder else datasets.folder(name)
    if not path.is_dir():
        text = "{path} is no folder. Name a MovieLens folder as it is published, such as {name}."
        raise DataError(text, code="not_a_folder", path=str(path), name=name)
    return path / name if (path / name).is_dir() else path
