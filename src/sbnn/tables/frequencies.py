"""Tables in which a weight is the number of times that a row was seen."""

import numpy as np

from sbnn.rows import Rows

# About this many rows fill every fold.
_MOST_ROWS = 2500


def spread_out(rows: Rows, seed: int) -> Rows:
    """A typed table of frequencies with its rows repeated and shuffled, and any other as it is.

    Holding out a row's whole weight would leave only the other outcomes to predict it from.
    """
    if (
        rows.weight.max(initial=0) <= 1
        or rows.grouped
        or rows.x.duplicated(keep=False).mean() < 0.5
    ):
        return rows
    copies = np.ceil(rows.weight / max(rows.weight.sum() / _MOST_ROWS, 1)).astype(int)
    order = np.random.default_rng(seed).permutation(np.repeat(np.arange(rows.size), copies))
    return rows._replace(weight=rows.weight / copies).take(order)
