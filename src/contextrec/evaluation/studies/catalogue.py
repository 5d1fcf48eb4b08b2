"""The public `reproduce`."""

from importlib import import_module
from pathlib import Path

from contextrec import datasets
from contextrec.core.errors import DataError, SettingError
from contextrec.core.notes import unknown
from contextrec.evaluation.result import Findings
from contextrec.io.files import StrPath, check_writable
from contextrec.kernels.threads import limit_blas
from contextrec.training.options import checked_seed

STUDIES = {"context-rules": ("ml-1m", 5), "cross-domain": ("ml-1m", 1), "item-selection": ("ml-100k", 1)}
"""Each study's own data set and number of splits."""


@limit_blas()
def reproduce(
    study: str,
    folder: StrPath | None = None,
    *,
    report: StrPath | None = None,
    repeats: int | None = None,
    seed: int = 0,
) -> Findings:
    """Run a study on a MovieLens folder; by default the one that it was made for."""
    if study not in STUDIES:
        raise SettingError(unknown("study", study, STUDIES), "study")
    usual_data, usual_repeats = STUDIES[study]
    if repeats is not None and not 1 <= repeats <= 100:
        raise SettingError(f"--repeats is {repeats}. Give 1 to 100.", "repeats")
    if report:
        check_writable(report)
    path = Path(folder) if folder else datasets.folder(usual_data)
    if not path.is_dir():
        raise DataError(f"{path} is no folder. Name a MovieLens folder as it is published, such as {usual_data}.")
    module = import_module(f"{__package__}.{study.replace('-', '_')}")
    outcome = module.Study(
        path / usual_data if (path / usual_data).is_dir() else path, repeats or usual_repeats, checked_seed(seed)
    )
    findings: Findings = outcome.findings()
    if report:
        from contextrec.evaluation.report.page import write_page

        write_page(report, module.TITLE, findings, outcome.sections())
    return findings
