"""Tables in which a weight is the number of times that a row was seen."""

import numpy as np
import pandas as pd

from sbnn.errors import warn
from sbnn.rows import Rows

# A table of frequencies is expanded to about this many rows at most, enough to fill every fold.
_MOST_ROWS = 2500
# Targets count as measurements, and not as a few outcomes, if over this share of them differ.
_DISTINCT = 0.8


def copies_merged(rows: Rows) -> Rows:
    """If at least half of the rows are exact copies of measurements, keep each once with its copies
    as its weight. A held-out row would otherwise be predicted from its own copy."""
    facts = pd.DataFrame(np.c_[rows.y, rows.known_error, rows.censoring])
    both = pd.concat([rows.x.reset_index(drop=True), facts], axis=1)
    which, distinct = pd.factorize(pd.util.hash_pandas_object(both, index=False))
    measured = len(facts.drop_duplicates()) > max(_DISTINCT * len(distinct), 2)
    if 2 * len(distinct) > rows.size or not measured or rows.grouped:
        return rows
    firsts = np.unique(which, return_index=True)[1]
    return rows.take(firsts)._replace(weight=np.bincount(which, rows.weight))


def spread_out(rows: Rows, counted: bool, seed: int) -> Rows:
    """Expand a table of frequencies into repeated, shuffled rows, if its weights are `counted`
    rows. Any other table is returned as it is.

    Holding out a row's whole weight would leave only the other outcomes to predict it from.
    """
    if rows.weight.max(initial=0) <= 1 or rows.grouped:
        return rows
    if rows.x.duplicated(keep=False).mean() < 0.5:
        return rows
    if not counted:
        if np.ptp(rows.weight) and not np.any(rows.weight % 1):
            warn(
                "Only the ratios of the weights count. If they are numbers of rows, as in a table "
                "of frequencies, say so with frequency_weights=True or --frequency-weights."
            )
        return rows
    copies = np.ceil(rows.weight / max(rows.weight.sum() / _MOST_ROWS, 1)).astype(int)
    order = np.random.default_rng(seed).permutation(np.repeat(np.arange(rows.size), copies))
    return rows._replace(weight=rows.weight / copies).take(order)
