"""MovieLens in the shape of the slides' data: eight genres, and plots as item text."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from contextrec.core.errors import DataError
from contextrec.data.columns import Texts
from contextrec.data.dataset import Dataset
from contextrec.evaluation.studies.cross_domain.slides import GENRES
from contextrec.evaluation.studies.movielens import data_name
from contextrec.io import cells
from contextrec.io.loading import load
from contextrec.io.reader import read

PLOTS = Path("ml-1m-plots", "movies_extrainfos.dat")


class StudyData(NamedTuple):
    """The ratings, with what they are in words."""

    ratings: Dataset
    name: str
    text_source: str
    """What the correlations by content are computed from."""


def read_study_data(folder: Path) -> StudyData:
    """Read a MovieLens folder.

    Raises:
        DataError: Its films have none of the slides' genres.
    """
    whole = read(folder).without_time()
    ratings, text_source = _with_plots(_in_eight_genres(whole, folder), folder)
    return StudyData(ratings, data_name(whole, folder), text_source)


def _in_eight_genres(data: Dataset, folder: Path) -> Dataset:
    """The ratings of the slides' genres, with those as the only features."""
    catalogue = data.catalogue
    kept, labels = [], []
    for label, (_, value) in enumerate(catalogue.labels):
        genre = "Children's" if value == "Children" else value  # releases of MovieLens spell it both ways
        if genre in GENRES:
            kept.append(label)
            labels.append(("genre", genre))
    if not kept:
        text = "{folder} has no film in the genres that this study needs, such as Drama. Use ml-1m or ml-100k."
        raise DataError(text, code="study_needs_genres", folder=str(folder))
    features = catalogue.holders.take(np.array(kept)).transposed()
    data = replace(data, catalogue=replace(catalogue, labels=labels, features=features))
    return data.take(features.lengths()[data.item] > 0)


def _with_plots(data: Dataset, folder: Path) -> tuple[Dataset, str]:
    """The data with the films' plots as item text if they are at hand, and a description of the text."""
    if not (folder / "movies.dat").is_file():
        return data, "titles, as plots can be matched only to MovieLens-1M's ids"
    # The folder may be given as `.`, or may be a link with the plots beside either end.
    places = [folder.absolute().parent / PLOTS, folder.resolve().parent / PLOTS]
    plots_path = next((path for path in places if path.is_file()), None)
    if plots_path is None:
        return data, f"titles, as there is no {PLOTS.as_posix()} beside the folder"
    frame = load(plots_path, "plots").frame
    ids, texts = cells.coded(frame["1"]).cells(), frame["10"]  # the file has no header
    plots = dict(zip(ids, texts, strict=True))
    catalogue = replace(data.catalogue, descriptions=Texts.of(plots.get(item) for item in data.items.ids))
    return replace(data, catalogue=catalogue), "the plots in ml-1m-plots"
