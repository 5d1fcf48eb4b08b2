"""What models are fitted on: one `Dataset`, or many that lie on a cluster."""

from typing import TypeAlias

from contextrec.data.dataset import Dataset
from contextrec.data.partitioned import Partitioned
from contextrec.kernels.sparse import Sparse

TrainingData: TypeAlias = Partitioned[Dataset]


def strengths_of(part: Dataset) -> Sparse:
    """Return a part's users x items matrix of strengths."""
    return part.histories.strengths
