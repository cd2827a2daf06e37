"""The Pareto front of the runs, and the region that it does not dominate. Higher is better."""

import numpy as np
from jaxtyping import Float

from sbnn.numerics.chunks import by_chunks
from sbnn.shapes import Mask, Vector

Merits = Float[np.ndarray, "runs goals"]
# Many goals give too many boxes, so only the largest are kept, which understates a gain.
_MOST_BOXES = 64


def unbeaten(merits: Merits) -> Mask:
    def beaten(rows: slice) -> Mask:
        own = merits[rows, None]
        return np.any((merits >= own).all(axis=2) & (merits > own).any(axis=2), axis=1)

    return ~by_chunks(beaten, len(merits), 256)


def open_boxes(merits: Merits, reference: Vector) -> tuple[Merits, Merits]:
    """The lower and upper corners of disjoint boxes, which fill what is above the `reference` and
    beaten by no run."""
    merits = merits[(merits > reference).all(axis=1)]
    lower, upper = reference[None], np.full((1, len(reference)), np.inf)
    axes = np.arange(len(reference))
    # A cut box splits into a piece per goal: the part that first exceeds the run in that goal.
    exceeded, earlier = (axes == axes[:, None])[:, None], (axes < axes[:, None])[:, None]
    front = merits[unbeaten(merits)]
    for run in front[np.argsort(-front[:, 0])]:
        cut = (lower < run).all(axis=1)
        lows = np.where(exceeded, run, lower[cut]).reshape(-1, len(run))
        ups = np.where(earlier, np.minimum(upper[cut], run), upper[cut]).reshape(-1, len(run))
        solid = (lows < ups).all(axis=1)
        lower, upper = np.r_[lower[~cut], lows[solid]], np.r_[upper[~cut], ups[solid]]
        if len(lower) > _MOST_BOXES:
            sizes = np.prod(np.minimum(upper, front.max(axis=0) + 0.1) - lower, axis=1)
            kept = np.argsort(-sizes)[:_MOST_BOXES]
            lower, upper = lower[kept], upper[kept]
    return lower, upper
