"""Conditioning the fitted priors on the sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sbnn.fitting.dataset import Dataset
from sbnn.fitting.sites import sites_under
from sbnn.fitting.varying_noise import noise_may_vary, noise_variances
from sbnn.kernels.base import PerFeature
from sbnn.likelihoods import Gaussians, Noise
from sbnn.likelihoods.expectations import deviance
from sbnn.processes import sparse
from sbnn.processes.base import Process
from sbnn.processes.independent import together
from sbnn.shapes import Features, Outputs, Positions, Vector

# A cap on the rows times the inducing points, which bounds the memory.
_BASIS_CELLS = 15_000_000


class FoldShift(NamedTuple):
    """How leaving out each fold moves the `weights` of one `output`."""

    output: int
    inducing: sparse.Inducing
    weights: Float[np.ndarray, "points folds"]


class ConditionedPrior(NamedTuple):
    """The conditioned priors, one per output, against which networks are trained and judged."""

    data: Dataset
    priors: tuple[sparse.Prior, ...]
    noise: Noise
    posterior: Process
    held_out: Gaussians
    shifts: tuple[FoldShift, ...]

    @property
    def noise_variance(self) -> Vector:
        return np.array([prior.noise_variance for prior in self.priors])

    @property
    def relevance(self) -> PerFeature:
        return np.max([shift.inducing.prior.relevance for shift in self.shifts], axis=0)

    def means_without(
        self, folds: Positions, x: Features
    ) -> Float[np.ndarray, "rows outputs folds"]:
        means = np.repeat(self.posterior.mean(x)[..., None], len(folds), axis=2)
        for output, inducing, weights in self.shifts:
            means[:, output] += inducing.functions(x, weights[:, folds])
        return means

    def deviance(self, at: Positions, mean: Outputs) -> float:
        return deviance(self.data.likelihood, self.data.rows.take(at), mean, self.noise)


def condition_prior(
    data: Dataset, priors: Sequence[sparse.Prior], members: int
) -> ConditionedPrior:
    # Several outputs get fewer inducing points each, to bound their total cost.
    rows, cap = data.rows, int(sparse.MOST_INDUCING / np.sqrt(len(priors)))
    # Rows that were sampled for a rare level or an extreme value are the first candidates.
    order = np.r_[np.arange(data.fair, rows.size)[: cap // 4], np.arange(data.fair)]
    most = cap if rows.size <= sparse.MOST_INDUCING else min(cap // 2, _BASIS_CELLS // rows.size)
    candidates = rows.x[order[: sparse.MOST_INDUCING]]
    chosen = {prior: _inducing(prior, candidates, rows.x, most) for prior in dict.fromkeys(priors)}
    shared = chosen[priors[0]].project(rows.x) if len(chosen) < len(priors) else None
    folds = data.folds if rows.grouped else min(members, data.folds)
    sites, noise = sites_under(priors, data.likelihood, rows)
    if noise_may_vary(data):
        sites = rows.with_noise(noise_variances(priors[0], rows)[:, None])
    parts = [
        sparse.condition(chosen[p], sites.output(k), folds, shared, data.forward)
        for k, p in enumerate(priors)
    ]
    posteriors, held = zip(*parts, strict=True)
    held_out = Gaussians(
        np.hstack([each.mean for each in held]), np.hstack([each.variance for each in held])
    )
    shifts = (
        FoldShift(k, p.inducing, h.fold_weights - p.weights[:, None])
        for k, (p, h) in enumerate(parts)
    )
    return ConditionedPrior(
        data, tuple(priors), noise, together(posteriors), held_out, tuple(shifts)
    )


def _inducing(prior: sparse.Prior, candidates: Features, x: Features, most: int) -> sparse.Inducing:
    """Choose among the candidates, then add rows whose unexplained variance exceeds the noise's."""
    chosen = sparse.choose_inducing(prior, candidates, most)
    if len(chosen.points) >= most or len(candidates) == len(x):
        return chosen
    unexplained = chosen.project(x).unexplained
    worst = np.argsort(-unexplained)[:most]
    missed = x[worst[unexplained[worst] > prior.noise_variance]]
    if not len(missed):
        return chosen
    return sparse.choose_inducing(prior, np.vstack([chosen.points, missed]), most)
