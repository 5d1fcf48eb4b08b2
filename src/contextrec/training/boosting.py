"""Growing a ranker's trees with LightGBM."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from contextrec.core.errors import SettingError
from contextrec.ranker.forest import Forest
from contextrec.training.examples import Examples

Objective = Literal["lambdarank", "binary"]

TREES, TREES_A_ROUND, DEPTH = 120, 20, 6
PARAMETERS = {
    "learning_rate": 0.1,
    "num_leaves": 24,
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
    "force_col_wise": True,
    "verbose": -1,
}


def grow_forest(examples: Examples, objective: Objective, seed: int) -> Iterator[Forest]:
    """Fit trees that put each query's relevant candidates first, and yield the new trees of each round.

    Args:
        examples: The candidates, with their features and labels.
        objective: LightGBM's name for the loss.
        seed: For the features that each tree may use.
    """
    lightgbm = _lightgbm()

    parameters = PARAMETERS | {"objective": objective, "seed": seed % 2**31}
    sizes = examples.candidates.lengths()
    rows = lightgbm.Dataset(
        examples.features.T, examples.relevant.astype(np.float32), group=sizes[sizes > 0], params=parameters
    )
    booster = lightgbm.Booster(parameters, rows)
    for start in range(0, TREES, TREES_A_ROUND):
        for _ in range(TREES_A_ROUND):
            booster.update()
        if booster.current_iteration() <= start:  # no split gains any more
            return
        trees = booster.dump_model(start_iteration=start, num_iteration=TREES_A_ROUND)
        yield Forest.of_lightgbm(trees, examples.names, DEPTH)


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
