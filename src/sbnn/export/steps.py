"""The graph's own way to do each step that cannot be traced."""

from collections.abc import Callable
from types import SimpleNamespace

import numpy as np
import pandas as pd
import scipy.special

from sbnn.distributions.gaussian_mixture import GaussianMixture
from sbnn.distributions.sizes import Sizes
from sbnn.encoding.columns import DAY, DateColumn
from sbnn.export import rules
from sbnn.export.network import network_heads
from sbnn.export.special import least_reaching, log_softmax, rough_erf
from sbnn.export.traced import Traced
from sbnn.likelihoods.steady import roots
from sbnn.numerics import arrays
from sbnn.numerics.linalg import whiten
from sbnn.numerics.replacing import Replacements, replaced
from sbnn.predictor.network import Network
from sbnn.rows import row_keys
from sbnn.shapes import Array, Values

_CALENDAR = "1900-01-01", "2199-12-31"
# This many bisections find a mixture's quantile to about 0.00002 of its standard deviation.
_FEW_HALVINGS = 18


def replacements() -> Replacements:
    functions = SimpleNamespace(**vars(scipy.special) | {"log_softmax": log_softmax})
    return {
        arrays.special: lambda xp: functions,
        arrays.lookup: _lookup,
        whiten: lambda inverse, rows: rows @ inverse.T,
        GaussianMixture.ppf: _mixture_quantiles,
        Network.__call__: network_heads,
        Sizes.ppf: _sizes,
        DateColumn.places: _places,
        row_keys: _row_keys,
        roots: _roots,
    }


def _lookup(table: np.ndarray, places: Array, axis: int = 0) -> Array:
    return (rules.lookup if isinstance(places, Traced) else np.take)(table, places, axis)


def _bracket(distribution: GaussianMixture | Sizes, q: Values) -> tuple[Array, Array]:
    """Lower and upper bounds on the quantiles `q`, by Cantelli's inequality."""
    mean, variance = distribution.moments()
    reach = 1.01 * np.sqrt(variance)
    return mean - reach * np.sqrt(1 / q - 1), mean + reach * np.sqrt(q / (1 - q))


def _mixture_quantiles(mixture: GaussianMixture, q: Values) -> Array:
    weights, means, variances = mixture
    if weights.shape[-1] == 1:
        return means[..., 0] + np.sqrt(variances[..., 0]) * scipy.special.ndtri(q)

    def cdf(x: Array) -> Array:
        scores = (x[..., None] - means) * (1 / np.sqrt(2 * variances))
        return 0.5 + 0.5 * np.sum(weights * rough_erf(scores), axis=-1)

    return least_reaching(cdf, q, *_bracket(mixture, q), _FEW_HALVINGS)


def _sizes(sizes: Sizes, q: Values) -> Array:
    found = least_reaching(sizes.cdf, q, *_bracket(sizes, q))
    return np.where(np.exp(sizes.log_off) >= q, 0, np.floor(found) if sizes.family.whole else found)


def _roots(miss: Callable[[Array, Values], Array], most: Array) -> Array:
    def rising(shifts: Array) -> Array:
        return miss(shifts, np.arange(len(most)))

    found = least_reaching(rising, 0, -most, most)
    # As in Python, a mean that needs no shift gets exactly 0.
    return np.where(rising(0 * most) != 0, found, 0)


def _places(column: DateColumn, cells: Array) -> Array:
    """Look up `DateColumn.places` in a table of days. A zone moves midnight by under a day."""
    days = column.cells(pd.Series(pd.date_range(*_CALENDAR)))
    with replaced({}):
        if not isinstance(cells, Traced):
            return column.places(cells)
        table = column.places(days)
    near = np.clip(np.floor((cells - days[0]) / DAY), 1, len(days) - 2)
    return rules.lookup(
        table, near + (cells >= rules.lookup(days, near + 1)) - (cells < rules.lookup(days, near))
    )


def _row_keys(rows: Array) -> Array:
    """A random weighted sum for each row. It is added up column by column, since a matrix product
    may round differently in the graph than in NumPy."""
    rows = np.nan_to_num(rows, nan=np.pi) * np.random.default_rng(0).uniform(1, 2, rows.shape[1])
    return sum(rows[:, at] for at in range(rows.shape[1]))
