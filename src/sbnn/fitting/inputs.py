"""How each ensemble of networks reads a table's features."""

import numpy as np

from sbnn.encoding.schema import Schema
from sbnn.kernels.base import PerFeature
from sbnn.networks.base import Inputs
from sbnn.numerics.hats import Hats
from sbnn.shapes import Features
from sbnn.training.measurement import MARGIN, Region

_KNOTS, _HATTED_COLUMNS, _HAT_HEIGHT = 17, 24, 2.0
# Every feature reaches the networks, however little the prior makes of it.
_LEAST_RELEVANCE = 0.01
_LEAST_NOISE = 1e-3
# A level is embedded if it has this many rows and is among the commonest. The others have their
# random effects alone.
_ROWS_TO_EMBED, _MOST_EMBEDDED = 10, 1000
# A date helps among the rows, and misleads after the last. So this share of rows trains without it,
# and past the last day the networks fade to that state over this share of its range.
_UNDATED, _MEMORY = 0.15, 0.05
_FAR_AHEAD = 1e6


def scaled_inputs(
    region: Region, relevance: PerFeature, outputs: int, knots: int, restraint: float = 0.0
) -> Inputs:
    """Features scaled by their relevance, and the most relevant spread over `knots` hats each.

    A `restraint`, from 0 to 1, scales the less relevant features and their hats down further.
    """
    values = np.flatnonzero(region.continuous)
    hatted = values[np.argsort(-relevance[values], kind="stable")][: _HATTED_COLUMNS * bool(knots)]
    hats = Hats.at_quantiles(region.rows[:, hatted], knots)
    scales = np.maximum(relevance, _LEAST_RELEVANCE) ** ((1 + restraint) / 2)
    hats = hats._replace(height=_HAT_HEIGHT * hats.height * scales[hatted, None] ** restraint)
    return Inputs(*region.box(2 * MARGIN), scales, hatted, hats, np.full(outputs, _LEAST_NOISE))


def ensembles_inputs(
    schema: Schema,
    region: Region,
    relevance: PerFeature,
    outputs: int,
    restraint: float,
    count: int,
) -> list[Inputs]:
    """The inputs of `count` ensembles. The last reads hats, which suit a jagged function, and no
    `time` column. Any before it reads the plain features. The first has the levels' embeddings."""
    free = region._replace(continuous=region.continuous & (schema.slopes == 0))
    common = (np.flatnonzero(rows[:_MOST_EMBEDDED] >= _ROWS_TO_EMBED) for rows in schema.counts)
    embedded = np.array([own.max(initial=-1) + 1 for own in common], int)
    timed = schema.temporal & (schema.time is not None)
    first, last = region._replace(query=region.rows[:0]).box(0.0)
    clocks = np.flatnonzero(schema.temporal & ~timed)

    def for_table(knots: int, unread: np.ndarray) -> Inputs:
        inputs = scaled_inputs(free, relevance, outputs, knots, restraint)
        heights = inputs.hats.height * ~unread[inputs.hatted, None]
        # A monotone feature is not clipped, since no prior takes over the trend from the networks.
        reach = np.where(schema.slopes, np.inf, 0)
        return inputs._replace(
            low=inputs.low - reach,
            high=np.where(schema.temporal, last, inputs.high + reach),
            scales=inputs.scales * ~unread,
            hats=inputs.hats._replace(height=heights),
            slopes=schema.slopes,
            clocks=clocks,
            forgetting=1 / (_MEMORY * (last - first)[clocks]),
        )

    # A level's code is not a quantity, and only serves to look up its embedding.
    codes = schema.roles == "code"
    each = [for_table(0, codes) for _ in range(count - 1)] + [for_table(_KNOTS, codes | timed)]
    each[0] = each[0]._replace(coded=schema.coded[embedded > 0], embedded=embedded[embedded > 0])
    return each


def partly_undated(schema: Schema, x: Features, rng: np.random.Generator) -> Features:
    if schema.time is not None or not schema.clocks:
        return x
    return np.where(schema.temporal & (rng.random((len(x), 1)) < _UNDATED), _FAR_AHEAD, x)
