import numpy as np
import pytest

from sbnn.distillation.regression import _principal_axes


@pytest.mark.parametrize("shape", [(200, 30), (30, 200)])
def test_the_principal_axes_are_the_singular_vectors_of_tall_and_wide_inputs(shape):
    inputs = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    inputs -= inputs.mean(axis=0)
    rank = min(shape[0] - 1, shape[1])
    expected = np.linalg.svd(inputs.astype(float))[2][:rank][::-1]
    assert abs(expected @ _principal_axes(inputs)) == pytest.approx(np.eye(rank), abs=1e-3)
