"""Random functions that keep to the directions that the user gave.

A draw from a Gaussian posterior can turn back although its mean cannot. So each draw is replaced by
the nearest monotone function, by isotonic regression along the column (Lin and Dunson, 2014).
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from sbnn.model.model import Model
from sbnn.numerics.chunks import by_chunks
from sbnn.rows import row_keys
from sbnn.shapes import Cells, Draws, Values, Vector

Functions = Callable[[Cells], Draws]
# Knots lie at these quantiles of a column, and outside it at up to 190 times its range.
_INSIDE, _OUTSIDE = np.linspace(0, 1, 25), 0.05 * 2.5 ** np.arange(10)
# Each row needs draws at all the knots, so few rows fit in memory at once.
_TOGETHER = 32


def monotone(model: Model, functions: Functions) -> Functions:
    """The `functions`, made monotone. With several columns, the changes along each are added."""
    if (directions := model.schema.directions) is None:
        return functions
    signs = {at: sign for at, sign in enumerate(directions) if sign}

    def draws(cells: Cells) -> Draws:
        free = functions(cells)
        each = np.array([_along(model, functions, cells, at, sign) for at, sign in signs.items()])
        # A row with a gap in a column has no place along it.
        each = np.where(np.isnan(each), free, each)
        return np.clip(free + np.sum(each - free, axis=0), each.min(axis=0), each.max(axis=0))

    return lambda cells: by_chunks(lambda rows: draws(cells[rows]), len(cells), _TOGETHER)


def _along(model: Model, functions: Functions, cells: Cells, column: int, sign: float) -> Draws:
    """Draws on a line through each row, made monotone at the knots and read off at the row."""
    knots, values = _knots(model, column), cells[:, column]
    others = np.delete(cells, column, axis=1)
    _, first, line = np.unique(row_keys(others), return_index=True, return_inverse=True)
    grid = np.repeat(cells[first], len(knots), axis=0)
    grid[:, column] = np.tile(knots, len(first))
    predictive, shape = model.predictive(grid), (len(first), len(knots))
    free = functions(grid).reshape(*shape, -1).swapaxes(1, 2)
    held = sign * _isotonic(sign * free, predictive.model_std().reshape(shape)[:, None])

    # Between two knots a draw has the shape of the mean, or is straight if the mean is flat there.
    after = np.clip(np.searchsorted(knots, values), 1, len(knots) - 1)
    means = predictive.mean().reshape(shape)
    start, rise = means[line, after - 1], means[line, after] - means[line, after - 1]
    straight = (values - knots[after - 1]) / np.diff(knots)[after - 1]
    bent = abs(rise) > 1e-6 * abs(start)
    share = np.divide(model.mean(cells) - start, rise, out=straight, where=bent & ~np.isnan(values))
    left, right = held[line, :, after - 1], held[line, :, after]
    return left + share.clip(0, 1)[:, None] * (right - left)


def _knots(model: Model, column: int) -> Vector:
    low, high = model.novelty.low[column], model.novelty.high[column]
    inside = np.nanquantile(model.novelty.made_up_rows[:, column], _INSIDE)
    outside = _OUTSIDE * (high - low or 1)
    return np.unique(np.r_[low - outside, low, inside, high, high + outside])


def _isotonic(values: Float[np.ndarray, "lines draws knots"], errors: Values) -> Values:
    """The rising values nearest to each draw, in units of its standard `errors`."""
    # Slow to import, and no prediction needs it.
    from scipy.optimize import isotonic_regression

    weights = np.broadcast_to(np.maximum(errors, 1e-9 * errors.max()) ** -2, values.shape)
    # Each draw is scaled to [0, 1] and lifted above the one before, so one regression does all.
    least, span = values.min(axis=2, keepdims=True), np.ptp(values, axis=2, keepdims=True) + 1e-300
    lifts = 2 * np.arange(least.size).reshape(least.shape)
    stacked = (values - least) / span + lifts
    fitted = isotonic_regression(stacked.ravel(), weights=weights.ravel()).x
    return least + span * (fitted.reshape(values.shape) - lifts)
