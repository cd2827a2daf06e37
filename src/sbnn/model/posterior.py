"""The calibrated posterior over latent functions of a table's cells."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sbnn.likelihoods.calibration import Calibration
from sbnn.likelihoods.family import Components
from sbnn.model.blend import Blend, Opinion
from sbnn.numerics.chunks import by_chunks
from sbnn.numerics.linalg import squared_norms
from sbnn.shapes import Cells, Draws, Features, Gram, Mask, Vector
from sbnn.tables.schema import Schema


class Belief(NamedTuple):
    """The posterior at some rows: the conditioned prior's departures times `prior_scale`,
    plus `factors` times standard normal numbers."""

    features: Features
    mean: Vector
    prior_scale: Vector
    factors: Float[np.ndarray, "rows rank"]
    variance: Vector
    noise: Components


@dataclass(frozen=True, eq=False)
class Posterior:
    schema: Schema
    blend: Blend
    calibration: Calibration

    def at(self, cells: Cells) -> Belief:
        features = self.schema.features(cells)
        opinion = self.blend(features)
        guesses, unfamiliar = guess_unknown_cells(self.schema, self.blend, cells)
        opinion = opinion._replace(mean=np.where(unfamiliar, guesses.mean(axis=1), opinion.mean))
        gap_trust = np.where(unfamiliar, 1.0, self.calibration.gap_trust)
        return self.believe(features, opinion, gap_factors(guesses) * np.sqrt(gap_trust)[:, None])

    def believe(self, features: Features, opinion: Opinion, gaps: Draws) -> Belief:
        doubt = opinion.doubt
        variance = self.calibration.model_variance(doubt)
        scale = np.sqrt(variance / doubt)
        factors = np.hstack([scale[:, None] * opinion.factors, gaps])
        noise = self.calibration.noise(opinion.mean, opinion.log_sigma, doubt)
        return Belief(features, opinion.mean, scale, factors, variance + squared_norms(gaps), noise)

    def covariance(self, a: Belief, b: Belief) -> Gram:
        covariance = a.factors @ b.factors.T
        if self.blend.conditioned:
            prior = self.blend.conditioned.covariance(a.features, b.features)
            prior *= a.prior_scale[:, None]
            prior *= b.prior_scale
            covariance += prior
        return covariance

    def draw(self, rng: np.random.Generator, count: int) -> Callable[[Belief], Draws]:
        """Fixed Gaussian functions with this covariance and a mean of zero."""
        conditioned = self.blend.conditioned
        prior = conditioned.draw(rng, count) if conditioned else None
        normal = rng.standard_normal((self.at(self.schema.typical).factors.shape[1], count))

        def departures(belief: Belief) -> Draws:
            values = belief.factors @ normal
            if prior:
                rest = np.maximum(belief.variance - squared_norms(belief.factors), 0)
                values += np.sqrt(rest)[:, None] * prior(belief.features)
            return values

        return departures


def guess_unknown_cells(schema: Schema, blend: Blend, cells: Cells) -> tuple[Draws, Mask]:
    """The mean with each set of typical values in a row's gaps and unseen levels; zeros for a
    whole row. Also whether the row has an unknown cell of a sort that no training row had."""
    never_seen = schema.never_seen(cells)
    unknown, guesses = never_seen | np.isnan(cells), np.zeros((len(cells), len(schema.typical)))
    if (rows := unknown.any(axis=1)).any():
        filled = np.where(unknown[rows, None], schema.typical, cells[rows, None])
        flat = filled.reshape(-1, cells.shape[1])
        means = by_chunks(lambda part: blend(schema.features(flat[part])).mean, len(flat))
        guesses[rows] = means.reshape(len(filled), -1)
    return guesses, np.asarray(never_seen.any(axis=1))


def gap_factors(guesses: Draws) -> Draws:
    return (guesses - guesses.mean(axis=1, keepdims=True)) / np.sqrt(guesses.shape[1])
