"""What one step of training reads, and the likelihood's term of its objective."""

from collections.abc import Callable, Iterator
from types import ModuleType
from typing import NamedTuple

from jaxtyping import Bool, Float, Int

from sbnn.likelihoods import Likelihood, output_slices
from sbnn.networks.base import Functions, Network, Weights
from sbnn.numerics.arrays import constant
from sbnn.rows import Rows
from sbnn.shapes import Array
from sbnn.training.measurement import MeasurementSet
from sbnn.training.optimiser import Optimiser

KLEstimator = Callable[[Functions, MeasurementSet], Float[Array, " members"]]


class Method(NamedTuple):
    """The network, likelihoods, optimiser and KL estimator of a training run.

    Each target has one of `likelihoods`. Rows are weighted by their noise variance to the power
    `beta` (Seitzer et al., 2022). If `kl` is None, the KL's closed form is used.
    """

    network: Network
    likelihoods: tuple[Likelihood, ...]
    optimiser: Optimiser
    beta: float = 0.0
    kl: KLEstimator | None = None


class Step(NamedTuple):
    """All that is random or scheduled in one step.

    Each member leaves out the rows of its `held_out` fold and, if `forward`, of the lower folds.
    """

    batch: Rows
    held_out: Int[Array, " members"]
    measurement: MeasurementSet
    draws: Weights
    kl_weight: Float[Array, ""]
    learning_rate: Float[Array, ""]
    forward: Bool[Array, ""] = False


class Terms(NamedTuple):
    selbo: Float[Array, "*steps members"]
    expected_log_likelihood: Float[Array, "*steps members"]
    kl: Float[Array, "*steps members"]


class Target(NamedTuple):
    """One target's `rows` of a batch, and each row's weight in each member's mean over them."""

    likelihood: Likelihood
    outputs: slice
    rows: Rows
    shares: Float[Array, "members rows"]


def targets(q: Functions, method: Method, step: Step, xp: ModuleType) -> Iterator[Target]:
    """Each target's rows and weights. A row that is held out or lacks the target has weight 0."""
    ahead = step.batch.fold[None] - step.held_out[:, None]
    trained = xp.where(step.forward, ahead > 0, ahead != 0)
    for at, outputs in enumerate(output_slices(method.likelihoods)):
        likelihood, rows = method.likelihoods[at], step.batch.output(at)
        measured = ~xp.isnan(rows.y)
        rows = rows._replace(y=xp.where(measured, rows.y, 1), offset=rows.offset[:, outputs])
        log_scale = likelihood.additive * constant(q.log_scale[..., outputs.start], xp)
        weights = trained * xp.exp(2 * method.beta * log_scale)
        weights /= xp.maximum(weights.sum(axis=1, keepdims=True), 1e-12)
        yield Target(likelihood, outputs, rows, weights * rows.weight * measured[:, 0])
