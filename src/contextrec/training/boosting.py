"""Growing a ranker's trees with LightGBM."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from contextrec.core.errors import SettingError
from contextrec.ranker.forest import Forest, head_start
from contextrec.training.examples import Examples

TREES, TREES_A_ROUND, DEPTH = 120, 20, 6
PARAMETERS = {
    "max_depth": DEPTH,
    "min_data_in_leaf": 100,
    "lambda_l2": 10.0,
    "feature_fraction": 0.5,
    "max_bin": 63,
    "bin_construct_sample_cnt": 30_000,
    "use_missing": False,  # `Forest` knows only thresholds
    "lambdarank_truncation_level": 20,
    "lambdarank_norm": False,
    # OpenMP's threads spin while they wait, which costs dearly on a busy machine. Forests grow side by side.
    "num_threads": 1,
    "deterministic": True,
    "force_row_wise": True,
    "verbose": -1,
}


class Growth(NamedTuple):
    """How one scenario's trees are grown."""

    objective: Literal["lambdarank", "binary"]
    """LightGBM's name for the loss."""
    leaves: int = 24
    learning_rate: float = 0.1
    head_start: str | None = None
    """See `Forest.head_start`."""


def grow_forest(examples: Examples, growth: Growth, seed: int) -> Iterator[Forest]:
    """Fit trees that put each query's relevant candidates first, and yield the new trees of each round.

    Args:
        examples: The candidates, with their features and labels.
        growth: The loss and the size of the trees.
        seed: For the features that each tree may use.
    """
    lightgbm = _lightgbm()

    parameters = PARAMETERS | {
        "objective": growth.objective,
        "num_leaves": growth.leaves,
        "learning_rate": growth.learning_rate,
        "seed": seed % 2**31,
    }
    sizes = examples.candidates.lengths()
    rows = lightgbm.Dataset(
        examples.features.T, examples.relevant.astype(np.float32), group=sizes[sizes > 0], params=parameters
    )
    if growth.head_start is not None:
        rows.set_init_score(head_start(examples.features[examples.names.index(growth.head_start)]))
    booster = lightgbm.Booster(parameters, rows)
    for start in range(0, TREES, TREES_A_ROUND):
        for _ in range(TREES_A_ROUND):
            booster.update()
        if booster.current_iteration() <= start:  # no split gains any more
            return
        trees = booster.dump_model(start_iteration=start, num_iteration=TREES_A_ROUND)
        forest = Forest.of_lightgbm(trees, examples.names, DEPTH)
        yield replace(forest, head_start=growth.head_start) if start == 0 else forest


def _lightgbm() -> Any:
    """Import the library, which only a fit needs. Its wheel does not bring OpenMP along."""
    try:
        import lightgbm
    except OSError as error:
        text = (
            "LightGBM cannot be loaded: {reason}. Install OpenMP (libgomp1 on Debian and Ubuntu, libomp on macOS), "
            "or fit with the setting ranker=false."
        )
        raise SettingError(text, code="lightgbm_not_loaded", reason=str(error)) from None
    return lightgbm
