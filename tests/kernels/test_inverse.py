"""The inverse by either route, against NumPy's in double precision."""

import numpy as np
import pytest

import contextrec as cr
from contextrec.kernels.blas import blas_threads
from contextrec.kernels.inverse import BAND, whole_inverse


@pytest.fixture(params=[1, 2], ids=["bands", "lapack"])
def either_route(request):
    with blas_threads(request.param):
        yield


def gram(size):
    random = np.random.default_rng(size)
    chosen = (random.random((size // 2 + 1, size)) < random.random(size) ** 3).astype(np.float32)
    return chosen.T @ chosen


@pytest.mark.parametrize("size", [1, 7, BAND, BAND + 1, 3 * BAND - 5])
@pytest.mark.parametrize("ridge", [1.0, 200.0])
def test_it_is_the_inverse_whatever_the_upper_triangle_holds(size, ridge, either_route):
    expected = np.linalg.inv(gram(size).astype(np.float64) + ridge * np.eye(size))
    lower = np.tril(gram(size)) + np.triu(np.full((size, size), 77, np.float32), 1)
    np.testing.assert_allclose(whole_inverse(lower, ridge=ridge), expected, atol=1e-3 * np.abs(expected).max())


def test_every_bit_is_the_same_on_any_number_of_threads(threads):
    results = []
    for count in (1, 2, 3):
        threads(count)
        with blas_threads(1):
            results.append(whole_inverse(gram(4 * BAND), ridge=10.0).tobytes())
    assert len(set(results)) == 1


def test_a_singular_matrix_is_refused(either_route):
    with pytest.raises(cr.ContextRecError, match="regularization is too small"):
        whole_inverse(np.ones((2 * BAND, 2 * BAND), np.float32), ridge=0.0)
