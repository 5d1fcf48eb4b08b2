"""Gaussian noise for differential privacy: how much is needed, and a source that repeats it from a secret."""

import hashlib
import math

import numpy as np
from scipy.special import ndtri

from contextrec.core.errors import SettingError
from contextrec.kernels.jit import Floats

LEAST_EPSILON = 0.01
MOST_EPSILON = 4.0
DELTA = 1e-6


def check_epsilon(epsilon: float) -> None:
    """Raise `SettingError` unless a node may offer this epsilon."""
    if not LEAST_EPSILON <= epsilon <= MOST_EPSILON:
        text = "{--epsilon} is {value:g}. Choose from {least:g} to {most:g}; less is more private."
        raise SettingError(text, "epsilon", code="bad_epsilon", value=epsilon, least=LEAST_EPSILON, most=MOST_EPSILON)


def noise_scale(epsilon: float) -> float:
    """Return the standard deviation that makes one release of L2 sensitivity 1 private at `epsilon` and `DELTA`.

    OpenDP accounts in zero-concentrated privacy, whose costs add up. So several releases, each chosen after seeing
    the last, keep the same bound if each has the deviation `scale * sensitivity / sqrt(share)` and the shares sum to 1.
    """
    import opendp.prelude as dp  # slow to import, and needed only for a node's first draw

    check_epsilon(epsilon)
    dp.enable_features("contrib")

    def is_enough(scale: float) -> bool:
        gaussian = dp.m.make_gaussian(dp.atom_domain(T=float, nan=False), dp.absolute_distance(T=float), scale)
        spent, _ = dp.c.make_fix_delta(dp.c.make_zCDP_to_approxDP(gaussian), DELTA).map(1.0)  # type: ignore[no-untyped-call]
        return bool(spent <= epsilon)

    return float(dp.binary_search(is_enough, bounds=(1.0, 1000.0)))


def standard_normal(secret: bytes, label: str, *shape: int) -> Floats:
    """Return noise that is always the same for one secret and label, and unpredictable without the secret.

    NumPy's generators would not do: their state can be worked out from their output.
    """
    stream = hashlib.shake_256(secret + label.encode()).digest(8 * math.prod(shape))
    # 52 random bits a number, so that adding a half is exact and no uniform value is 0 or 1.
    whole_numbers = np.frombuffer(stream, "<u8") >> np.uint64(12)
    uniform = (whole_numbers + 0.5) / 2**52
    return np.asarray(ndtri(uniform)).reshape(shape)
