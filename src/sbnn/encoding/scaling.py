"""The scale on which a column of numbers is read."""

import numpy as np

from sbnn.distributions import Link
from sbnn.shapes import Vector

# A column with at least this skewness may be put on a log scale.
_SKEWED = 1.5


def scaling(values: Vector, warp: bool) -> Link:
    """Standardise, with the outermost 1% pulled in so that one wild cell does not set the scale."""
    inner = np.clip(values, *np.quantile(values, [0.01, 0.99], method="nearest"))
    inner = inner if np.ptp(inner) else values
    low, span = float(inner.min()), float(np.ptp(inner))
    if not span:
        return Link(low, abs(low) or 1.0)
    links = [Link(low, span)]
    if warp and len(np.unique(values)) > 5:
        bends = [share * span for share in (0.1, 0.03, 0.01)]
        # If the values span several factors of ten, try the plain logarithm too.
        bends += [low] * (0 < low < bends[-1])
        links += [Link.logarithmic(low, bend, float(values.max())) for bend in bends]
    links = [link.standardising(inner) for link in links]
    skews = [abs(np.mean(link.to_latent(inner) ** 3)) for link in links]
    # A short dilution series needs a log scale too, though it has little skewness.
    decades = 0 < low < span / 20 and np.median(inner) < span / 5
    return links[0 if skews[0] < _SKEWED and not decades else int(np.argmin(skews))]
