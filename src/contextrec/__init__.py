"""Explained, context-aware recommendations from a table of ratings or events.

The imports below are the whole public surface. Each runs on first use, so that `--help` is instant.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from contextrec import datasets as datasets
    from contextrec.cluster.lists import write_lists as write_lists
    from contextrec.cluster.scan import scan as scan
    from contextrec.comparison import evaluate as evaluate
    from contextrec.context.boost import ContextBoost as ContextBoost
    from contextrec.context.filter import RuleFilter as RuleFilter
    from contextrec.data.dataset import Dataset as Dataset
    from contextrec.data.histories import Batch as Batch
    from contextrec.data.inspection import inspect as inspect
    from contextrec.data.reader import read as read
    from contextrec.domains.model import CrossDomain as CrossDomain
    from contextrec.errors import ContextRecError as ContextRecError
    from contextrec.kernels.threads import set_threads as set_threads
    from contextrec.models.asysvd import AsySVD as AsySVD
    from contextrec.models.base import Model as Model
    from contextrec.models.base import Scorer as Scorer
    from contextrec.models.corngbr import CorNgbr as CorNgbr
    from contextrec.models.ease import EASE as EASE
    from contextrec.models.ials import IALS as IALS
    from contextrec.models.movieavg import MovieAvg as MovieAvg
    from contextrec.models.nncosngbr import NNCosNgbr as NNCosNgbr
    from contextrec.models.puresvd import PureSVD as PureSVD
    from contextrec.models.rp3beta import RP3beta as RP3beta
    from contextrec.models.toppop import TopPop as TopPop
    from contextrec.models.userknn import UserKNN as UserKNN
    from contextrec.recommender import Recommender as Recommender
    from contextrec.recommender import fit as fit
    from contextrec.recommender import load as load
    from contextrec.recommender import mine_rules as mine_rules
    from contextrec.rows import Rows as Rows
    from contextrec.settings import setting as setting
    from contextrec.studies.catalogue import reproduce as reproduce
    from contextrec.training.auto import Auto as Auto

__version__ = "0.1.0"


@cache
def _homes() -> dict[str, str]:
    """The module of each public name, read from the imports above."""
    import re
    from pathlib import Path

    return {
        name: home
        for home, name in re.findall(r"^    from (contextrec\S*) import (\w+) as", Path(__file__).read_text(), re.M)
    }


def __dir__() -> list[str]:
    return sorted(_homes())


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__all__":
            return __dir__()
        if (home := _homes().get(name)) is None:
            raise AttributeError(f"module 'contextrec' has no attribute {name!r}")
        globals()[name] = import_module(f"{home}.{name}") if home == __name__ else getattr(import_module(home), name)
        return globals()[name]
