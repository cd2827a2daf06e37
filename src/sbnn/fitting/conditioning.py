"""Conditioning the fitted priors on the sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sbnn.fitting.dataset import Dataset
from sbnn.fitting.sites import sites_under
from sbnn.fitting.varying_noise import noise_variances
from sbnn.kernels.base import PerFeature
from sbnn.likelihoods import Gaussians, Noise
from sbnn.likelihoods.expectations import saturated
from sbnn.likelihoods.heteroscedastic import Heteroscedastic
from sbnn.priors.linearised import Linearised
from sbnn.processes import sparse
from sbnn.processes.base import Process
from sbnn.processes.independent import together
from sbnn.shapes import Features, Outputs, Positions, Vector

# A cap on the rows times the inducing points, in numbers held.
_BASIS_CELLS = 15_000_000


class FoldShift(NamedTuple):
    """How leaving out each fold moves the `weights` of one `output`."""

    output: int
    inducing: sparse.Inducing
    weights: Float[np.ndarray, "points folds"]


class ConditionedPrior(NamedTuple):
    """The conditioned priors, one an output, against which the networks are trained and judged."""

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
        """How much less likely `mean` makes those rows than their own values would. For Gaussian
        noise, that is a multiple of the mean squared error."""
        likelihood, rows = self.data.likelihood, self.data.rows.take(at)
        lost = saturated(likelihood, rows, self.noise) - likelihood.log_density(
            rows, mean, self.noise, np
        )
        return float(np.sum(rows.weight * np.maximum(lost, 0)) / max(len(at), 1)) + 1e-300


def condition_prior(
    data: Dataset, priors: Sequence[sparse.Prior], members: int
) -> ConditionedPrior:
    # Many outputs share out the room that one would take.
    rows, cap = data.rows, int(sparse.MOST_INDUCING / np.sqrt(len(priors)))
    # Rows that are in the sample for a rare level or an extreme have the first claim.
    order = np.r_[np.arange(data.fair, rows.size)[: cap // 4], np.arange(data.fair)]
    most = cap if rows.size <= sparse.MOST_INDUCING else min(cap // 2, _BASIS_CELLS // rows.size)
    candidates = rows.x[order[: sparse.MOST_INDUCING]]
    chosen = {prior: _inducing(prior, candidates, rows.x, most) for prior in dict.fromkeys(priors)}
    shared = chosen[priors[0]].project(rows.x) if len(chosen) < len(priors) else None
    folds = data.folds if rows.grouped else min(members, data.folds)
    sites, noise = sites_under(priors, data.likelihood, rows)
    # Under other priors such weights biased the mean of a long tail.
    varies = isinstance(data.likelihood, Heteroscedastic) and isinstance(priors[0], Linearised)
    if varies and not rows.censoring.any():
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
    """Room that the candidates leave goes to the rows that they miss by more than the noise."""
    chosen = sparse.choose_inducing(prior, candidates, most)
    if len(chosen.points) >= most or len(candidates) == len(x):
        return chosen
    unexplained = chosen.project(x).unexplained
    worst = np.argsort(-unexplained)[:most]
    missed = x[worst[unexplained[worst] > prior.noise_variance]]
    if not len(missed):
        return chosen
    return sparse.choose_inducing(prior, np.vstack([chosen.points, missed]), most)
