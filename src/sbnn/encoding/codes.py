"""Numbers that mean "no value", such as -9999."""

import re

import numpy as np

from sbnn.shapes import Vector

# Runs of nines, as in -99.99 and a survey's 998, and the ends of a 16-bit integer.
_USUAL = re.compile(r"99+[78]?(\.9+)?|3276[78]|65535")
# Programs also fill gaps with a vast number, such as 1e30, in a column that has no other large one.
_LARGE, _VAST = 1e10, 1e20
# A code lies over `_FAR` times the span of the other values away from them, and at least
# `_FEWEST_VALUES` of those must be distinct.
_FAR, _FEWEST_VALUES = 3.0, 5
# Only this many distinct values at each end of a column are tested against `_USUAL`.
_ENDS = 3


def gap_codes(cells: Vector) -> tuple[float, ...]:
    """The values that are usual codes and lie far from all others, however common they are."""
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    sizes = abs(values)
    usual = (sizes >= _VAST) & ~np.any((sizes > _LARGE) & (sizes < _VAST))
    for at in [*range(len(values))[:_ENDS], *range(len(values))[-_ENDS:]]:
        # A single 99 may well be a real value.
        if _USUAL.fullmatch(f"{sizes[at]:.15g}") and (sizes[at] > 100 or counts[at] > 1):
            usual[at] = True
    if len(rest := values[~usual]) < _FEWEST_VALUES:
        return ()
    distances = np.maximum(rest[0] - values, values - rest[-1])
    return tuple(values[distances > _FAR * np.ptp(rest)].tolist())
