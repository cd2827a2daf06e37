"""A noise model under which the expected target depends on the functions' means alone."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from sbnn.distributions import Link, Predictive
from sbnn.likelihoods.base import Gaussians
from sbnn.likelihoods.covariates import Sources
from sbnn.likelihoods.noise import NoiseModel
from sbnn.numerics.replacing import replaceable
from sbnn.shapes import Outputs, Values, Vector

# The largest shift, in standard deviations of the latent function, which count as at least 1.
_MOST_SHIFT = 200.0


@dataclass(frozen=True, eq=False)
class SteadyNoise(NoiseModel):
    """The noise of a monotone model. Under a skew, a bound or a link, the expected target moves
    with the spread, and so could turn back where the function does not. Each row's first function
    is therefore shifted until its mean is what `typical_variance` and `typical_sources` give."""

    typical_variance: Float[np.ndarray, " outputs"]
    typical_sources: Float[np.ndarray, " 3"]

    def predictive(
        self, f: Gaussians, sources: Sources, link: Link, exposure: Vector
    ) -> Predictive:
        plain, first = super().predictive, np.eye(f.mean.shape[1])[0]

        def expected(mean: Outputs, variance: Outputs, own: Sources) -> Vector:
            means = plain(Gaussians(mean, variance), own, link, np.ones(len(mean))).mean()
            return means[:, -1] if means.ndim > 1 else means

        def miss(shift: Values, rows: Values) -> Values:
            at = rows.astype(int).ravel()
            found = expected(f.mean[at] + shift.reshape(-1, 1) * first, f.variance[at], sources[at])
            return (found - wanted[at]).reshape(shift.shape)

        if not len(sources):
            return plain(f, sources, link, exposure)
        wanted = expected(
            f.mean, 0 * f.mean + self.typical_variance, 0 * sources + self.typical_sources
        )
        shifts = roots(miss, _MOST_SHIFT * np.sqrt(1 + f.variance[:, 0]))
        return plain(f._replace(mean=f.mean + shifts[:, None] * first), sources, link, exposure)


@replaceable
def roots(miss: Callable[[Values, Values], Values], most: Vector) -> Vector:
    """For each row, the shift within ±`most` at which the rising function `miss(shifts, rows)` is
    zero, or else is nearest to it."""
    from scipy.optimize.elementwise import bracket_root, find_root

    rows = (np.arange(len(most)),)
    around = bracket_root(miss, -0.3, 0.3, xmin=-most, xmax=most, args=rows, maxiter=40)
    found = find_root(miss, around.bracket, args=rows, tolerances={"xatol": 1e-13})
    (low, high), (below, above) = around.bracket, around.f_bracket
    return np.where(found.success, found.x, np.where(abs(below) < abs(above), low, high))
