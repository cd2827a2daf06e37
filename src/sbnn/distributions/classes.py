"""The chance of each class at each row, and how unsure those chances are."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import log_ndtr, ndtr, ndtri, owens_t

from sbnn.distributions.predictive import ByRow
from sbnn.errors import check_coverage
from sbnn.shapes import OutputDraws, Values, Vector

PerClass = Float[np.ndarray, "rows classes"]
Sets = Bool[np.ndarray, "rows classes"]
# The variance of the normal distribution whose cdf has the logistic's slope at one half.
LOGISTIC_VARIANCE = 8 / np.pi


@dataclass(frozen=True, eq=False, repr=False)
class ClassProbabilities(ByRow):
    """Each row's log-probability of each class, and the variance of that class's logit."""

    log_chances: PerClass
    variances: PerClass

    def mean(self) -> PerClass:
        return np.exp(self.log_chances)

    def std(self) -> PerClass:
        return np.sqrt(chance_variance(self.mean(), self._against_the_rest()))

    def interval(self, coverage: float) -> Float[np.ndarray, "2 rows classes"]:
        """The central credible interval of each class's probability."""
        scores = ndtri((1 + check_coverage(coverage) * np.array([-1, 1])) / 2)
        return uncertain_chance(self.mean(), self._against_the_rest(), scores[:, None, None])

    def at_scores(self, scores: OutputDraws) -> Float[np.ndarray, "rows classes draws"]:
        """Each class's chance, were the logits to have these standard scores."""
        chances, others = self.mean() + 1e-100, 1 - np.eye(self.variances.shape[1])
        moves = np.sqrt(self.variances)[..., None] * scores
        moves = moves - others @ (chances[..., None] * moves) / (chances @ others)[..., None]
        variances = self._against_the_rest()[..., None]
        return uncertain_chance(
            self.mean()[..., None], variances, moves / np.sqrt(variances + 1e-300)
        )

    def log_likely(self) -> PerClass:
        """The log probability that each class's own chance is over one half."""
        ratio = self._against_the_rest() / LOGISTIC_VARIANCE + 1e-12
        return log_ndtr(ndtri(self.mean().clip(1e-15, 1 - 1e-15)) * np.sqrt(1 + 1 / ratio))

    def logpdf(self, codes: Vector) -> Vector:
        return self.log_chances[np.arange(len(self)), codes.astype(int)]

    def sets(self, coverage: float) -> Sets:
        """The fewest classes whose probabilities add up to at least `coverage`."""
        chances = self.mean()
        ranked = -np.sort(-chances, axis=1)
        last = np.sum(ranked.cumsum(axis=1)[:, :-1] < check_coverage(coverage), axis=1)
        return chances >= np.take_along_axis(ranked, last[:, None], 1)

    def _against_the_rest(self) -> PerClass:
        """The variance of (a class's logit - the probability-weighted mean of the other logits)."""
        chances, others = self.mean() + 1e-100, 1 - np.eye(self.variances.shape[1])
        return self.variances + (chances**2 * self.variances) @ others / (chances @ others) ** 2


def chance_variance(chance: Values, logit_variance: Values) -> Values:
    """The variance of `uncertain_chance` when its scores are standard normal."""
    slope = (1 + 2 * logit_variance / LOGISTIC_VARIANCE) ** -0.5
    return np.maximum(chance * (1 - chance) - 2 * owens_t(ndtri(chance), slope), 0)


def uncertain_chance(chance: Values, logit_variance: Values, scores: Values) -> Values:
    """A probability at these standard normal `scores` of its logit, by the probit approximation.
    Its mean over the scores is `chance`."""
    ratio = logit_variance / LOGISTIC_VARIANCE
    return ndtr(ndtri(chance) * np.sqrt(1 + ratio) + np.sqrt(ratio) * scores)
