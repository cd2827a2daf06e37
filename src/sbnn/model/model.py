"""Everything that a fit learns, and the answers that follow from it, in the user's units."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
from jaxtyping import Float
from scipy.special import ndtri

from sbnn import limits
from sbnn.distributions import ClassProbabilities, Conformal, Link, Predictive, Scores, concatenate
from sbnn.distributions.rare import RareValues
from sbnn.encoding.clusters import Clusters
from sbnn.encoding.novelty import Novelty
from sbnn.encoding.schema import Schema
from sbnn.encoding.targets import Label
from sbnn.errors import InputError, warn
from sbnn.likelihoods.base import readable
from sbnn.likelihoods.binary import Binary
from sbnn.likelihoods.noise import NoiseModel
from sbnn.likelihoods.widened import Widened
from sbnn.model.posterior import Posterior
from sbnn.numerics.chunks import by_chunks, slices
from sbnn.predictor.compact import Compact
from sbnn.predictor.predictor import Predictor
from sbnn.priors import Simulator, Stated
from sbnn.priors.linearised import Linearised
from sbnn.processes.base import Conditioned, Marginals
from sbnn.processes.sparse import Prior, SparsePosterior
from sbnn.rows import Rows
from sbnn.shapes import Cells, Draws, Gram, Intervals, Mask, OutputDraws, Values, Vector
from sbnn.threads import in_threads, one_blas_thread

T = TypeVar("T")
Sampler = Callable[[Cells], OutputDraws]
# Enough rows that threads seldom wait for Python's lock, and few enough for the processor's cache.
_PREDICTED_TOGETHER = 1024
# Draws take far more memory for each row, so their batches are smaller.
_DRAWN_TOGETHER = 256
_MADE_UP = 2000


@dataclass(frozen=True, eq=False)
class Summary:
    """What a fit reports of itself. `history` has each ensemble's training curve, and `weight_unit`
    is the mean of the rows' weights."""

    target: str
    rows: int
    updated_rows: int
    least_seen: float
    most_seen: float
    prior: Stated
    devices: str
    scores: Scores | None
    history: tuple[Float[np.ndarray, "calls 4"], ...]
    weight_unit: float = 1.0
    censored_rows: int = 0
    classes: tuple[Label, ...] | None = None
    new_fit_due: bool = False


@dataclass(frozen=True, eq=False)
class RefitState:
    """What an update needs, besides the rows, to continue the fit."""

    members: int
    folds: int
    optimism: Vector
    query: Cells


@dataclass(frozen=True, eq=False)
class Seen:
    """The training data that an exact model holds. A compact model holds none.

    `inputs` are the cells of the fit's rows, or of a sample. `rows` holds the rows of updates,
    after the fit's own if those were `kept`. The `inliers` that the predictor was not fitted to
    enter as `sites`: Gaussian pseudo-observations, as in expectation propagation. `query` has the
    rows where predictions will be wanted.
    """

    inputs: Cells
    rows: Rows
    inliers: Mask
    sites: Rows
    kept: RefitState | None = None
    query: Cells | None = None

    @classmethod
    def nothing(cls, columns: int) -> "Seen":
        none = Rows.of(np.zeros((0, columns)), np.zeros(0))
        return cls(none.x, none, np.zeros(0, bool), none)


@dataclass(frozen=True, eq=False)
class Model:
    """The posterior of one target: exact, with the rows that it has `seen`, or else compact.

    If the rows had weights, `population` holds clusters of them, sized by those weights.
    """

    predictor: Predictor
    noise: NoiseModel
    link: Link
    novelty: Novelty
    summary: Summary
    seen: Seen | None = None
    conformal: Conformal | None = None
    rare: RareValues | None = None
    population: Clusters | None = None

    @cached_property
    def posterior(self) -> Posterior:
        if self.seen and self.seen.sites.size:
            return Conditioned(self.predictor, self.seen.sites)
        return self.predictor

    @property
    def schema(self) -> Schema:
        return self.predictor.schema

    @property
    def held(self) -> Seen:
        return self.seen or Seen.nothing(len(self.schema.columns))

    def layers(self, kind: type[T]) -> list[T]:
        """The processes of this kind among those that make up the predictor's function."""

        def under(layer: object) -> list[T]:
            if isinstance(layer, kind):
                return [layer]
            below = getattr(layer, "parts", [getattr(layer, "base", None)])
            return [found for each in below if each for found in under(each)]

        return under(self.predictor.function)

    @cached_property
    def prior(self) -> Prior | None:
        """The prior of the first output, or None if the function is a network alone."""
        projections = [own for compact in self.layers(Compact) for own in compact.projections]
        holders: list[Any] = [*projections, *self.layers(SparsePosterior)]
        return holders[0].inducing.prior if holders else None

    @property
    def group_share(self) -> float:
        """The share of the noise's variance that the rows of one group have in common."""
        shared = self.prior.group_variance if self.prior else 0.0
        return shared / (shared + self.prior.noise_variance) if self.prior else 0.0

    def is_defined(self, cells: Cells) -> Mask:
        """Whether the model has a value at each row. Only a formula can lack one."""
        if isinstance(self.prior, Linearised):
            return self.prior.is_defined(self.schema.features(cells))
        return np.ones(len(cells), bool)

    @property
    def example_rows(self) -> Cells:
        """The rows that the model has seen or, if it holds none, made-up rows like them."""
        if not (seen := self.seen) or not len(seen.inputs):
            return self.novelty.made_up_rows
        return seen.rows.x if seen.kept else np.vstack([seen.inputs, seen.rows.x])

    @property
    def population_rows(self) -> Cells:
        """Rows like the training rows, which occur in proportion to their weights."""
        if not self.population:
            return self.example_rows
        return self.population.draw(self.schema, self.novelty.low, self.novelty.high, _MADE_UP)

    def predictive(self, cells: Cells) -> Predictive:
        self._check(cells)

        def part(rows: slice) -> Predictive:
            return self.observed(cells[rows], self.posterior.marginals(cells[rows]))

        return concatenate(self._in_pieces(part, len(cells)))

    def observed(self, cells: Cells, f: Marginals) -> Predictive:
        """The distribution of new observations at rows whose latent functions are `f`."""
        exposure = self.schema.exposure(cells)
        usual = self.noise.predictive(f.gaussians, f.sources, self.link, exposure)
        return self.rare.mixed_into(usual, exposure) if self.rare else usual

    def encoded(self, given: Rows) -> Rows:
        """New rows in the latent function's units, with the least noise that any row has."""
        rows = self.link.encode(given._replace(exposure=self.schema.exposure(given.x)))
        return rows.with_noise(self.noise.floor)

    def mean(self, cells: Cells) -> Vector:
        """The expected target. If it is linear in the function, the noise is not computed."""
        plain = self.noise.likelihood.additive and type(self.noise) is NoiseModel and not self.rare
        if not (plain and self.link.is_affine and self.schema.exposed is None):
            return self.predictive(cells).mean()
        self._check(cells)
        means = self._in_pieces(lambda rows: self.posterior.mean(cells[rows])[:, 0], len(cells))
        return self.link.to_target(np.concatenate(means))

    def differences(self, cells: Cells, others: Cells, count: int) -> Draws:
        """Draws of the expected target at each row, less that at the same row of `others`."""
        # Slow to import, and no prediction needs it.
        from scipy.stats import qmc

        both, rows = np.r_[cells, others], np.arange(len(cells))
        covariances, paired = self.posterior.covariances(both, both), rows + len(cells)
        spreads = np.sqrt(np.maximum(covariances.diagonal(0, 1, 2), 1e-300))
        alike = covariances[:, rows, paired] / spreads[:, rows] / spreads[:, paired]
        alike = np.clip(alike.T, -1, 1)[..., None]
        rng = np.random.default_rng(0)
        normal = ndtri(qmc.Sobol(2 * len(covariances), rng=rng).random(count).T)
        # With the correlation ρ, the second row's score is ρ z + √(1 - ρ²) ε.
        shared, own = np.split(normal * self.noise.scales.draw(rng, count), 2)
        first = self.predictive(cells)._functions(shared + 0 * alike)
        second = self.predictive(others)._functions(alike * shared + np.sqrt(1 - alike**2) * own)
        return np.where(np.all(cells == others, axis=1)[:, None], 0, first - second)

    def chances(self, cells: Cells) -> ClassProbabilities:
        """The class probabilities at each row, for a model with classes."""
        return cast(ClassProbabilities, self.predictive(cells))

    def as_numbers(self) -> "Model":
        """The same model, with a target of two classes read as the numbers 0 and 1."""
        if not self.summary.classes:
            return self
        if len(self.summary.classes) > 2:
            raise InputError(
                f"This needs a target of numbers, and {self.summary.target!r} has classes."
            )
        noise = replace(self.noise, likelihood=Binary())
        summary = replace(self.summary, classes=None)
        return replace(self, noise=noise, summary=summary, conformal=None)

    def as_gaussian(self) -> "Model":
        """The same model, with a count, amount or class read as a Gaussian of equal moments."""
        numbers = self.as_numbers()
        if (likelihood := numbers.noise.likelihood).additive or isinstance(likelihood, Widened):
            return numbers
        noise = replace(self.noise, likelihood=Widened(likelihood))
        return replace(numbers, noise=noise, conformal=None)

    def widened_for(self, rows: Rows) -> "Model":
        """The model, widened if these rows' targets lie outside the support of its likelihood."""
        likelihood, y = self.noise.likelihood, rows.y[:, 0]
        if isinstance(likelihood, Widened):
            return self
        below = likelihood.additive & (y < self.link.lower) & (rows.censoring[:, 0] <= 0)
        if not (odd := below | ~readable(likelihood, rows)).any():
            return self
        taken = "never negative" if likelihood.additive else f"{likelihood.support}, known exactly"
        warn(
            f"The target {self.summary.target!r} was taken as {taken}, and now has {y[odd][0]:g}. "
            "The model's distribution is widened to allow for such values."
        )
        unbounded = replace(self, link=replace(self.link, lower=-np.inf))
        return unbounded if likelihood.additive else self.as_gaussian()

    def interval(self, cells: Cells, predictive: Predictive, coverage: float) -> Intervals:
        """The interval at each row, given the rows' `predictive` distribution."""
        if self.conformal:
            return self.conformal.interval(predictive, coverage)
        return self._held(cells, predictive, lambda each: each.interval(coverage))

    def quantiles(self, cells: Cells, levels: Vector) -> Float[np.ndarray, "rows levels"]:
        return self._held(cells, self.predictive(cells), lambda each: each.ppf(levels[:, None]).T)

    def _held(
        self, cells: Cells, predictive: Predictive, quantiles: Callable[[Predictive], Values]
    ) -> Values:
        """Beyond the data a monotone function cannot turn back, though a symmetric error would let
        it. So no quantile goes back past its value on their edge."""
        found, directions = quantiles(predictive), self.schema.directions
        if directions is None:
            return found
        edge = np.minimum(np.maximum(cells, self.novelty.low), self.novelty.high)
        rise = directions * (cells - edge)
        up, down = (np.any(side * rise > 0, axis=1, keepdims=True) for side in (1, -1))
        if up.any():
            below = quantiles(self.predictive(np.where(rise > 0, edge, cells)))
            found = np.where(up, np.maximum(found, below), found)
        if down.any():
            above = quantiles(self.predictive(np.where(rise < 0, edge, cells)))
            found = np.where(down, np.minimum(found, above), found)
        return found

    def with_covariance(self, cells: Cells) -> tuple[Predictive, Gram]:
        """Each row's distribution, and the covariance of the latent function between rows."""
        if len(cells) > limits.JOINT_ROWS:
            raise InputError(
                f"The covariance of {len(cells):,} rows would take "
                f"{8e-9 * len(cells) ** 2:,.1f} GB; the limit is {limits.JOINT_ROWS:,} rows. "
                "Use return_std, or sample_y for joint draws."
            )
        predictive = self.as_gaussian().predictive(cells)
        covariances = self.posterior.covariances(cells, cells)
        # Σₖ aₖ(x) aₖ(x') Cₖ(x, x') over the outputs k, where
        # aₖ = loadingₖ √(model variance / Cₖ(x, x)).
        ratios = predictive.model_variance / np.maximum(covariances.diagonal(0, 1, 2), 1e-300)
        stretches = predictive._loadings(len(covariances)).T * np.sqrt(ratios)
        covariances *= stretches[..., None]
        covariances *= stretches[:, None]
        return predictive, covariances.sum(axis=0) if covariances[1:].size else covariances[0]

    def functions(self, count: int, seed: int) -> Callable[[Cells], Draws]:
        scores, scales = self._scores(count, seed)
        return in_parts(lambda cells: self.predictive(cells)._functions(scales * scores(cells)))

    def observations(self, cells: Cells, count: int, seed: int) -> Draws:
        scores, scales = self._scores(count, seed)
        noise_seed = self._generator(cells, seed).integers(2**63)
        draws = np.empty((len(cells), count))

        def fill(rows: slice) -> None:
            x, noise = cells[rows], np.random.default_rng([noise_seed, rows.start])
            draws[rows] = self.predictive(x)._observe(scales * scores(x), noise)

        self._in_pieces(fill, len(cells), _DRAWN_TOGETHER)
        return draws

    def functions_and_observations(self, count: int) -> Callable[[Cells], tuple[Values, Values]]:
        """A joint sampler of both, shaped (rows, classes, draws). A number is one class."""
        rng = np.random.default_rng(0)
        standard, scales = self._scores_from(rng, count)

        def draws(cells: Cells) -> tuple[Values, Values]:
            scores, predictive = scales * standard(cells), self.predictive(cells)
            if isinstance(predictive, ClassProbabilities):
                chances = predictive.at_scores(scores)
                return chances, 1.0 * (rng.random(chances.shape) < chances)
            return predictive._functions(scores)[:, None], predictive._observe(scores, rng)[:, None]

        return draws

    def _check(self, cells: Cells) -> None:
        # An exported graph cannot raise an error. It gives an undefined row a vast interval.
        if isinstance(self.prior, Linearised) and isinstance(cells, np.ndarray):
            self.prior.check(self.schema, cells)

    def _in_pieces(
        self, work: Callable[[slice], T], rows: int, size: int = _PREDICTED_TOGETHER
    ) -> list[T]:
        pieces = slices(rows, size)
        if len(pieces) < 2 or isinstance(self.summary.prior, Simulator):
            return list(map(work, pieces))
        # Most of the work is elementwise, which our own threads can share and BLAS's cannot.
        with one_blas_thread():
            return in_threads(work, pieces)

    def _generator(self, cells: Cells, seed: int) -> np.random.Generator:
        return self.predictive(cells[:_DRAWN_TOGETHER])._generator([seed, 1])

    def _scores(self, count: int, seed: int) -> tuple[Sampler, Vector]:
        return self._scores_from(self.predictive(self.schema.typical)._generator(seed), count)

    def _scores_from(self, rng: np.random.Generator, count: int) -> tuple[Sampler, Vector]:
        """Function draws as standard normal scores at any rows, and each draw's random scale."""
        departures, scales = self.posterior.sample(rng, count), self.noise.scales.draw(rng, count)

        def scores(cells: Cells) -> OutputDraws:
            return departures(cells) / np.sqrt(self.posterior.marginals(cells).variance)[..., None]

        return scores, scales


def in_parts(work: Callable[[Cells], Draws]) -> Callable[[Cells], Draws]:
    return lambda cells: by_chunks(lambda rows: work(cells[rows]), len(cells), _DRAWN_TOGETHER)
