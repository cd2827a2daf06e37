"""The prior from which the search starts."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sbnn.encoding.schema import Schema
from sbnn.kernels import Linear, Matern
from sbnn.kernels.base import Expression
from sbnn.priors.gaussian_process import GaussianProcess
from sbnn.rows import Rows

# The amplitude of fixed effects together, for a target whose own spread is 1.
_FIXED = 1.5
# A drift starts with this length scale, in standard deviations of the dates, and so as a random
# walk. From a short one, a walk is taken for a level that returns, and later rows are not covered.
_MEMORY = 100.0


def starting_process(
    schema: Schema, rows: Rows, stated: Expression | None = None, unit: float = 1
) -> GaussianProcess:
    """The default, or a kernel `stated` for a target whose latent 1 is `unit`."""
    x, y = rows.x, rows.y[:, 0]
    kernel = stated or Matern() + Linear(amplitude=0.3)
    process = GaussianProcess.bind(kernel, schema, x, y, unit if stated else None)
    if not stated and schema.temporal.any():
        process = _with_drift(process, schema, rows)
    shared = rows.grouped and not _groups_are_an_input(schema, rows)
    # The target is centred on the rows' mean, which is not the true one.
    level = 0.0 if stated else 1.0
    return replace(process, group_variance=process.noise_variance * shared, level_variance=level)


def with_fixed_effects(process: GaussianProcess, schema: Schema, rows: Rows) -> GaussianProcess:
    """A last term, which is not fitted, for the features that groups share. Few groups cannot show
    that such a feature has no effect, yet the evidence would switch it off."""
    firsts = np.unique(rows.units, return_index=True)[1]
    shared = np.all(rows.x == rows.x[firsts][rows.units], axis=0) & (np.ptp(rows.x, axis=0) > 0)
    # A level that one group lacks does not make its column a shared one.
    varying = np.isin(schema.owner, schema.owner[~shared & (np.ptp(rows.x, axis=0) > 0)])
    line = process.factors[1].without(varying | ~shared)
    if not len(line.reads):
        return process
    return process.plus([line], [_FIXED])


def _with_drift(process: GaussianProcess, schema: Schema, rows: Rows) -> GaussianProcess:
    """What does not change with time has a term of its own, so that later rows keep it."""
    whole, line = process.factors
    timeless = whole.without(schema.temporal)
    if not len(timeless.reads):
        return process
    drift = replace(whole.without(~schema.temporal), kernel=Matern(nu=0.5))
    drift = replace(drift, lengthscales=_MEMORY * drift.lengthscales)
    terms, amplitudes = ((0,), (1,), (2,)), np.array([0.7, 0.3, 0.3 * _MEMORY**0.5])
    return GaussianProcess((timeless, line, drift), terms, amplitudes, process.width)


def _groups_are_an_input(schema: Schema, rows: Rows) -> bool:
    """Then the function itself has their effects."""
    units = rows.units
    for at in (at for at, column in enumerate(schema.columns) if column.kind == "category"):
        own = rows.x[:, schema.owner == at]
        levels = own[:, 0] if at in schema.owner[schema.coded] else own.argmax(axis=1)
        if np.array_equal(pd.factorize(levels)[0], units):
            return True
    return False
