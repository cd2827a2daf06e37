"""The target: its bounds, its gross outliers, its rounding, and the scale to model it on."""

from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr

from sbnn.errors import InputError, listed, warn
from sbnn.predictive import Link
from sbnn.shapes import Mask, Vector

_BENDS = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)


def check_range(y: Vector, lower: float, upper: float) -> None:
    if (outside := (y < lower) | (y > upper)).any():
        raise InputError(
            f"The target has the value {y[outside][0]:g}, outside target_range ({lower:g}, "
            f"{upper:g}). Correct it, or widen the range."
        )


def plausible_range(y: Vector) -> tuple[float, float]:
    """Beyond it a value is taken for a code such as 99999: far from the bulk, and from the rest."""
    low, middle, high = np.quantile(y, [0.1, 0.5, 0.9], method="nearest")
    if len(y) < 15 or low == high:
        return -np.inf, np.inf
    reach = []
    for side in (-1, 1):
        distances = np.unique(np.maximum(side * (y - middle) / (high - low), 2.0))
        jumps = np.flatnonzero(distances[1:] > 8 * distances[:-1])
        # Rows outside the sample may lie a little further out, but not by orders of magnitude.
        reach.append(8 * distances[jumps[0]] if len(jumps) else 100 * distances[-1])
    return float(middle - reach[0] * (high - low)), float(middle + reach[1] * (high - low))


def within(y: Vector, ends: tuple[float, float]) -> Mask:
    return (ends[0] <= y) & (y <= ends[1])


def warn_of_outliers(y: Vector, plausible: tuple[float, float]) -> Mask:
    """Gives the rows that are none."""
    believable = within(y, plausible)
    if not believable.all():
        warn(
            f"The target has outliers ({listed(np.unique(y[~believable]).tolist(), 5)}), orders of "
            "magnitude from the rest, like codes for a gap. Rows with such values are left out."
        )
    return believable


def linear_link(y: Vector, lower: float, upper: float) -> Link:
    if not np.ptp(y):
        warn(f"The target is constant: it is {y[0]:g} in every row.")
    link = Link(
        float(y.min()), float(np.ptp(y) or 1e-3 * abs(y[0]) or 1e-3), lower=lower, upper=upper
    )
    return link.standardising(y)


def logarithmic_links(y: Vector, linear: Link) -> list[Link]:
    """Candidates for a target with a long upper tail. The plain logarithm, if any, comes first."""
    if len(y) < 20 or np.mean(linear.to_latent(y) ** 3) < 0.5 or censored_side(y, linear).any():
        return []
    low, span = float(y.min()), float(np.ptp(y))
    starts = [(low / 8, low / 8)] if 0 < low < span else []
    starts += [(low, share * span) for share in _BENDS]
    links = (Link.logarithmic(origin, unit, low + span) for origin, unit in starts)
    return [
        replace(link, lower=linear.lower, upper=linear.upper).standardising(y) for link in links
    ]


def rounding_step(y: Vector, link: Link, error: float) -> float:
    """The latent step of a rounded target, or 0.

    Values on a grid that are predicted with a latent `error` below that of rounding are exact.
    """
    distinct = np.unique(y)
    if not 2 < len(distinct) < len(y) / 2:
        return 0.0
    step = float(np.diff(distinct).min() / link.slope(np.quantile(y, 0.75)))
    return step if error**2 > step**2 / 16 else 0.0


def censored_side(y: Vector, link: Link) -> Vector:
    return (y >= link.upper).astype(float) - (y <= link.lower)


def stand_ins(bound: Vector, side: Vector, mean: Vector, variance: Vector) -> tuple[Vector, Vector]:
    """Gaussian observations, and their variances, that tell as much as "beyond the bound" does.

    `mean` and `variance` predict the observation from the other rows: expectation propagation.
    """
    z = np.clip(side * (mean - bound) / np.sqrt(variance), -30, 4)
    hazard = np.exp(-0.5 * (z**2 + np.log(2 * np.pi)) - log_ndtr(z))
    return mean + side * np.sqrt(variance) / (z + hazard), variance * (
        1 / (hazard * (z + hazard)) - 1
    )
