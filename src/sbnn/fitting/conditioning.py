"""Conditioning the fitted prior on the sample."""

from typing import NamedTuple

import numpy as np

from sbnn.fitting.dataset import Dataset
from sbnn.fitting.stand_ins import prior_noise, stand_ins_under
from sbnn.processes import sparse
from sbnn.shapes import Outputs, Positions

# A cap on the rows times the inducing points, in numbers held.
_BASIS_CELLS = 15_000_000


class Baseline(NamedTuple):
    """The conditioned prior, against which the networks are trained and judged."""

    data: Dataset
    prior: sparse.Prior
    posterior: sparse.SparsePosterior
    held_out: sparse.HeldOut

    def deviance(self, at: Positions, mean: Outputs) -> float:
        """How much less likely `mean` makes those rows than their own values would. For Gaussian
        noise, that is a multiple of the mean squared error."""
        likelihood, rows = self.data.likelihood, self.data.rows.take(at)
        noise, own = prior_noise(self.prior, likelihood), likelihood.first_stand_ins(rows).y
        best, got = (likelihood.log_density(rows, f, noise, np) for f in (own, mean))
        return float(np.sum(rows.weight * np.maximum(best - got, 0)) / max(len(at), 1)) + 1e-300


def condition_prior(data: Dataset, prior: sparse.Prior, members: int) -> Baseline:
    rows, cap = data.rows, sparse.MOST_INDUCING
    # Rows that are in the sample for a rare level or an extreme have the first claim.
    order = np.r_[np.arange(data.fair, rows.size)[: cap // 4], np.arange(data.fair)]
    most = cap if rows.size <= cap else min(1000, _BASIS_CELLS // rows.size)
    inducing = sparse.choose_inducing(prior, rows.x[order[:cap]], most)
    folds = data.folds if rows.grouped else min(members, data.folds)
    sites = stand_ins_under(prior, data.likelihood, rows)
    return Baseline(data, prior, *sparse.condition(inducing, sites, folds))
