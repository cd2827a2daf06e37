"""Room in a fitted prior for effects that its rows were too few to detect.

The evidence is greatest with such an effect switched off, and then no number of rows could bring it
back, nor any interval allow for it. An average over the parameters would keep it at about the size
that the rows cannot rule out. That is a variance of the order of σ² / n, for n rows of noise σ².
"""

from dataclasses import replace

import numpy as np

from sbnn.encoding.schema import Schema
from sbnn.kernels.additive import Additive
from sbnn.priors.gaussian_process import GaussianProcess

# The variance ε that each term gains, in units of σ² / n. It raised the coverage of segments' means
# by about a tenth.
UNDETECTED = 16.0
# A bound on ε. Without it, a few dozen rare counts left room for effects of a factor of 50.
_MOST_UNDETECTED = 0.25
# Curves for more columns would take most of a fit's time.
_MOST_CURVES = 50


def with_undetected(
    fitted: GaussianProcess, start: GaussianProcess, schema: Schema, precision: float
) -> GaussianProcess:
    """Each term of the default prior gains the variance ε, at the length scales ℓ₀ of the `start`.
    The sum has the variance a² + ε, and slopes of variance a² / ℓ² + ε / ℓ₀². One more term, of
    variance ε, gives each numeric column its own curve.

    With the `precision` n / σ², 1 / ε = precision / UNDETECTED + 1 / _MOST_UNDETECTED.
    """
    added = 1 / (precision / UNDETECTED + 1 / _MOST_UNDETECTED)
    amplitudes, factors = np.sqrt(fitted.amplitudes**2 + added), []
    for at, (factor, first) in enumerate(zip(fitted.factors, start.factors, strict=True)):
        slopes = (fitted.amplitudes[at] / factor.lengthscales) ** 2 + added / first.lengthscales**2
        factors.append(replace(factor, lengthscales=amplitudes[at] / np.sqrt(slopes)))
    wider = replace(fitted, factors=tuple(factors), amplitudes=amplitudes)

    curves = start.factors[1].without((schema.roles != "value") | schema.temporal)
    if not 0 < len(curves.reads) <= _MOST_CURVES:
        return wider
    return wider.plus([replace(curves, kernel=Additive())], [np.sqrt(added)])
