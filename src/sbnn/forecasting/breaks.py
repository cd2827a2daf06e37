"""Outliers and level shifts, which a Gaussian prior would mistake for noise and for a trend."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sbnn.forecasting.cases import Batch, Case, Changes, batches
from sbnn.forecasting.effects import Effects
from sbnn.forecasting.history import Series
from sbnn.forecasting.scales import Scale, level, piled
from sbnn.forecasting.structure import Structure
from sbnn.numerics.linalg import inverse_factor
from sbnn.shapes import Gram, Vector

_FEWEST_ROWS, _MOST_BREAKS = 15, 4
# A break's score must exceed these multiples of the residual scale and of the next break's score.
_FAR, _ALONE = 8.0, 2.0


class Break(NamedTuple):
    """A level shift if it `lasts`, and otherwise an outlier. Its `size` is on the given `scale`."""

    row: int
    lasts: bool
    size: float
    scale: Scale


def find_breaks(structure: Structure, effects: Effects, series: list[Series]) -> list[list[Break]]:
    """Find each series' breaks by auxiliary residuals (de Jong and Penzer, 1998). In a positive
    series, a break must show on both the plain and the log scale."""
    found: list[list[Break]] = [[] for _ in series]
    for batch in batches(list(map(Case.last, series))):
        explained = list(effects.explain(structure, batch))
        inverse = inverse_factor(batch.factor(structure, structure.lenient))
        on_scales = []
        for scale in (Scale.PLAIN, Scale.LOG):
            pairs = zip(batch.cases, explained, strict=True)
            values = [
                scale.of(case.series.y) - own.get(scale, own[Scale.PLAIN]).effect[: case.cut]
                for case, own in pairs
            ]
            on_scales.append(_pursue(batch, inverse, batch.changes(values), scale))
        for at, (own, *_), plain, log in zip(batch.positions, batch.cases, *on_scales, strict=True):
            places = {each[:2] for each in plain}
            agreed = (
                [each for each in log if each[:2] in places] if Scale.LOG.suits(own.y) else plain
            )
            # Spikes and quiet spells are normal in a series with many zeros, so it gets no shifts.
            few = len(own.y) < _FEWEST_ROWS or (piled(own.y) and np.sum(own.y > 0) < _FEWEST_ROWS)
            found[at] = [each for each in agreed if not (few or (each.lasts and piled(own.y)))]
    return found


def mended(y: Vector, breaks: list[Break]) -> Vector:
    """Correct the outliers, and move the rows before each shift to the latest level. A break in the
    last row could be of either kind, so it is left alone."""
    y, unit, least = y.copy(), level(y), 0 if y.min() >= 0 else -np.inf
    for row, lasts, size, scale in (each for each in breaks if each.row < len(y) - 1):
        rows, size = (slice(row), size) if lasts else (slice(row, row + 1), -size)
        y[rows] = y[rows] * np.exp(size) if scale is Scale.LOG else y[rows] + unit * size
    return np.maximum(y, least)


def _pursue(batch: Batch, inverse: Gram, changes: Changes, scale: Scale) -> list[list[Break]]:
    """Remove the likeliest break repeatedly, and return all up to the last that stands out."""
    rows, cases = len(inverse), np.arange(len(batch.cases))
    # The columns are the innovations' response to an outlier at each row, then to a shift there.
    shapes = np.hstack([inverse, np.cumsum(inverse[:, ::-1], axis=1)[:, ::-1]])
    norms = np.cumsum(shapes**2, axis=0)[batch.cuts - 1] + 1e-300
    innovations, steps = changes @ inverse.T * batch.seen, []
    for _ in range(_MOST_BREAKS + 1):
        scores: Float[np.ndarray, "cases shapes"] = innovations @ shapes / np.sqrt(norms)
        score = scores[cases, best := abs(scores).argmax(axis=1)]
        size = score / np.sqrt(norms[cases, best])
        innovations -= size[:, None] * shapes.T[best] * batch.seen
        rest = np.sqrt(np.sum(innovations**2, axis=1) / np.maximum(batch.cuts, 1))
        steps.append((best, size, abs(score), rest))
    best, sizes, scores, rest = map(np.array, zip(*steps, strict=True))
    clear = scores[:-1] > np.maximum(np.maximum(_FAR * rest[:-1], _ALONE * scores[1:]), 1e-6)
    counts = np.max(clear * np.arange(1, _MOST_BREAKS + 1)[:, None], axis=0)

    def described(shape: int, size: float) -> Break:
        # A shift just after the first row is the same as an outlier in the first row.
        first = shape == rows
        return (
            Break(0, False, -size, scale)
            if first
            else Break(shape % rows + 1, shape > rows, size, scale)
        )

    return [list(map(described, best[:n, at], sizes[:n, at])) for at, n in enumerate(counts)]
