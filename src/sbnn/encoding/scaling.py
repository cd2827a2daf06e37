"""The scale on which a column of numbers is read, and the numbers in it that mean "no value"."""

from collections.abc import Mapping
from re import fullmatch

import numpy as np

from sbnn.distributions import Link
from sbnn.errors import listed, warn
from sbnn.shapes import Vector

# From this skewness a column is tried on a log scale.
_SKEWED = 1.5
# A code lies this many times the span of the other values away from them, and they have at least
# so many distinct ones.
_FAR, _FEWEST_VALUES = 3.0, 5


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
        # Over several decades, the plain logarithm.
        bends += [low] * (0 < low < bends[-1])
        links += [Link.logarithmic(low, bend, float(values.max())) for bend in bends]
    links = [link.standardising(inner) for link in links]
    skews = [abs(np.mean(link.to_latent(inner) ** 3)) for link in links]
    decades = 0 < low < span / 100 and np.median(inner) < span / 10
    return links[0 if skews[0] < _SKEWED and not decades else int(np.argmin(skews))]


def gap_codes(columns: Mapping[str, Vector]) -> dict[str, tuple[float, ...]]:
    """Such as -9999. One that gives itself away in a column counts in any that it is an end of.

    A gap has a feature of its own, so a real value that is taken for one still has its effect.
    """
    ends = {name: _ends(cells) for name, cells in columns.items()}
    codes = {value for own in ends.values() for value, is_code in own.items() if is_code}
    found = {name: tuple(sorted(codes & own.keys())) for name, own in ends.items()}
    for code in sorted(codes):
        names = [name for name, own in found.items() if code in own]
        warn(
            f"The value {code:g} in {listed(names)} lies far from the rest, like a code for a gap, "
            "and is read as one."
        )
    return found


def _ends(cells: Vector) -> dict[float, bool]:
    """The least and the greatest value, and whether each looks like a code."""
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    ends = {}
    for at, rest in ((0, values[1:]), (-1, values[:-1])) if len(values) > _FEWEST_VALUES else ():
        value = float(values[at])
        far = abs(value - rest[at]) > _FAR * np.ptp(rest)
        nines = fullmatch(r"99+(\.9+)?", f"{abs(value):.15g}") and abs(value) * counts[at] > 150
        # Doses and sizes repeat far from the rest too, but they are positive.
        ends[value] = bool(far and (nines or (value < -1 and value % 1 == 0 and counts[at] > 2)))
    return ends
