"""Which data a study runs on."""

from pathlib import Path

from contextrec.data.dataset import Dataset

ML_1M = "MovieLens-1M"
# By the numbers of ratings and of users, since a folder can have any name and can hold a sample.
RELEASES = {(1_000_209, 6_040): ML_1M, (100_000, 943): "MovieLens-100K", (100_836, 610): "MovieLens latest-small"}


def data_name(data: Dataset, folder: Path) -> str:
    """Return the name of the MovieLens release that the data is, or else a description by its folder."""
    return RELEASES.get((len(data), len(data.users)), f"the {len(data):,} ratings in {folder.resolve().name}")
