"""The prior from which the search starts."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sbnn.encoding.schema import Schema
from sbnn.kernels import Linear, Matern
from sbnn.kernels.base import Expression
from sbnn.priors.gaussian_process import GaussianProcess
from sbnn.rows import Rows

# The joint amplitude of the fixed effects, for a standardised target.
_FIXED = 1.5
# A drift starts with this length scale, in standard deviations of the dates, and so as a random
# walk. From a short one, a walk is fitted as mean-reverting, and later rows are not covered.
_MEMORY = 100.0


def starting_process(
    schema: Schema, rows: Rows, stated: Expression | None = None, unit: float = 1
) -> GaussianProcess:
    """The default or `stated` kernel before fitting. A latent 1 is `unit` in the user's units."""
    x, y = rows.x, rows.y[:, 0]
    kernel = stated or Matern() + Linear(amplitude=0.3)
    process = GaussianProcess.bind(kernel, schema, x, y, unit if stated else None)
    if not stated and schema.temporal.any():
        process = _with_drift(process, schema, rows)
    shared = rows.grouped and column_of_groups(schema, rows) is None
    # The target is centred on its sample mean, so the default allows for an unknown constant.
    level = 0.0 if stated else 1.0
    return replace(process, group_variance=process.noise_variance * shared, level_variance=level)


def with_fixed_effects(process: GaussianProcess, schema: Schema, rows: Rows) -> GaussianProcess:
    """Add a fixed linear term for the features that are constant within groups. Few groups cannot
    show that such a feature has no effect, yet the evidence would switch it off."""
    firsts = np.unique(rows.units, return_index=True)[1]
    shared = np.all(rows.x == rows.x[firsts][rows.units], axis=0) & (np.ptp(rows.x, axis=0) > 0)
    # A column counts only if none of its indicators varies within a group.
    varying = np.isin(schema.owner, schema.owner[~shared & (np.ptp(rows.x, axis=0) > 0)])
    line = process.factors[1].without(varying | ~shared)
    if not len(line.reads):
        return process
    return process.plus([line], [_FIXED])


def _with_drift(process: GaussianProcess, schema: Schema, rows: Rows) -> GaussianProcess:
    """Split the Matérn into a drift in time and a term without time, which later rows keep."""
    whole, line = process.factors
    timeless = whole.without(schema.temporal)
    if not len(timeless.reads):
        return process
    drift = replace(whole.without(~schema.temporal), kernel=Matern(nu=0.5))
    drift = replace(drift, lengthscales=_MEMORY * drift.lengthscales)
    terms, amplitudes = ((0,), (1,), (2,)), np.array([0.7, 0.3, 0.3 * _MEMORY**0.5])
    return GaussianProcess((timeless, line, drift), terms, amplitudes, process.width)


def column_of_groups(schema: Schema, rows: Rows) -> int | None:
    """The column whose levels are the groups, if any. The function then has their effects."""
    units = rows.units
    for at in (at for at, column in enumerate(schema.columns) if column.kind == "category"):
        own = rows.x[:, schema.owner == at]
        levels = own[:, 0] if at in schema.owner[schema.coded] else own.argmax(axis=1)
        if np.array_equal(pd.factorize(levels)[0], units):
            return at
    return None
