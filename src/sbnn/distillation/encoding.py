"""How the compact model's network reads the features."""

from functools import cache

import numpy as np
from jaxtyping import Float, Int

from sbnn.distillation.points import Surroundings
from sbnn.encoding.schema import Schema
from sbnn.numerics.boxes import Box
from sbnn.predictor.network import Embedding, Encoder
from sbnn.processes.ensemble import Ensembles
from sbnn.processes.sparse import Prior
from sbnn.shapes import Features, Positions, Vector

# Ramps come in sets. Each of the most relevant columns gets one, and the roughest get the rest.
_SET, _SETS, _RAMPED_COLUMNS, _MOST_SETS = 12, 28, 14, 16
# The variance changes fastest just outside the rows. Knots lie there, at these shares of the range.
_OUTER_KNOTS = np.array([0.04, 0.15])
# A further set must gain at least this share of the noise variance.
_NEGLIGIBLE = 3e-4
_DIMENSIONS = 12
# Each feature is scaled by a power of its relevance. Fewer points than features cannot show which
# matter, so the power is then higher. With 20,000 features that cuts the error by a third.
_POWER, _POWER_WITH_FEW_POINTS = 0.5, 1.5


def encoder_for(
    around: Surroundings, prior: Prior, embedding: Embedding, box: Box, points: int
) -> Encoder:
    schema, relevance, x = around.schema, around.relevance, box.nearest(around.features)
    values = np.flatnonzero((schema.roles == "value") & (np.ptp(x, axis=0) > 0))
    ramped = values[np.argsort(-relevance[values], kind="stable")][:_RAMPED_COLUMNS]
    sets = _sets_for(prior, x, ramped)
    knots = [_knots(x[:, at], _SET * count) for at, count in zip(ramped, sets, strict=True)]
    starts = np.concatenate([[], *(each[:-1] for each in knots)]).reshape(-1, _SET)
    widths = np.concatenate([[], *map(np.diff, knots)]).reshape(-1, _SET)
    slopes = (widths > 1e-5) / np.maximum(widths, 1e-5)

    reads = np.flatnonzero(schema.roles != "code")
    power = _POWER_WITH_FEW_POINTS if points < len(reads) else _POWER
    scales = np.maximum(relevance[reads], 0.01) ** power
    scales, starts, slopes = (each.astype(np.float32) for each in (scales, starts, slopes))
    return Encoder(reads, scales, np.repeat(ramped, sets), starts, slopes, embedding)


def input_directions(encoder: Encoder, schema: Schema) -> Float[np.ndarray, " inputs"]:
    """The monotone directions, for each of the network's inputs."""
    ramps = np.repeat(schema.slopes[encoder.ramped], encoder.starts.shape[1])
    return np.r_[schema.slopes[encoder.reads], ramps, np.zeros(encoder.embedding.width)]


def shared_embedding(ensembles: Ensembles) -> Embedding:
    """For each column, the principal components of all the members' embeddings of its levels."""
    ensemble = next((each for each in ensembles if each.inputs.coded.size), None)
    if ensemble is None:
        return Embedding(np.zeros(0, int), np.zeros(0, int), np.zeros((0, 0), np.float32))
    inputs, side_by_side = ensemble.inputs, np.hstack(list(ensemble.weights["embedding"]))
    table = np.zeros((len(side_by_side), _DIMENSIONS), np.float32)
    for levels in np.split(np.arange(len(table)), np.cumsum(inputs.embedded + 1)[:-1]):
        scores, sizes, _ = np.linalg.svd(side_by_side[levels], full_matrices=False)
        components = (scores * sizes * np.sqrt(len(levels)) / (sizes[0] + 1e-30))[:, :_DIMENSIONS]
        table[levels, : components.shape[1]] = components
    return Embedding(inputs.coded, inputs.embedded, table)


def _sets_for(prior: Prior, x: Features, ramped: Positions) -> Int[np.ndarray, " ramped"]:
    """The sets of ramps for each column. Each further set goes to the column in which it most cuts
    the error of interpolating the prior by straight lines."""
    # Between few distinct values there is little to follow.
    most = [min(1 + len(np.unique(x[:, at])) // 4, _MOST_SETS) for at in ramped]

    @cache
    def miss(column: int, sets: int) -> float:
        """The prior's variance of f(c) - (f(c - h) + f(c + h)) / 2, midway between two knots."""
        three, feature, contrast = np.tile(x[0], (3, 1)), ramped[column], np.array([-0.5, 1, -0.5])
        three[:, feature] += np.array([-2, 0, 2]) * x[:, feature].std() / (_SET * sets - 4)
        return contrast @ prior.covariance(three, three) @ contrast

    counts = [1] * len(ramped)
    while counts and sum(counts) < _SETS:
        gains = [miss(at, k) / (k + 1) * (k < most[at]) for at, k in enumerate(counts)]
        if max(gains) < _NEGLIGIBLE * prior.noise_variance:
            break
        counts[np.argmax(gains)] += 1
    return np.array(counts, int)


def _knots(values: Vector, ramps: int) -> Float[np.ndarray, " 1+ramps"]:
    low, high = values.min(), values.max()
    # Quantiles of the distinct values, moved towards even spacing so that none reveals a row.
    levels = np.linspace(0, 1, ramps + 1 - 2 * len(_OUTER_KNOTS))
    inner = 0.8 * np.quantile(np.unique(values), levels) + 0.2 * (low + levels * (high - low))
    outer = _OUTER_KNOTS * (high - low)
    return np.r_[low - outer[::-1], inner, high + outer]
