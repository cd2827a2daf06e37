"""A prior that can only be sampled."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from sbnn.distributions import Link
from sbnn.encoding.schema import Schema
from sbnn.errors import InputError
from sbnn.kernels.base import FeatureMap, PerFeature
from sbnn.kernels.settable import Settable
from sbnn.priors.evidence import gaussian_evidence
from sbnn.processes.base import Marginals
from sbnn.processes.sparse import Prior
from sbnn.rows import Rows
from sbnn.shapes import Draws, Features, Gram, Vector

Draw = Callable[[np.random.Generator], Callable[[Any], Any]]


class Simulator(Settable):
    """The prior whose functions are those that `draw` returns.

    `draw(rng)` takes a `numpy.random.Generator` and returns one deterministic function. That
    function takes rows, in the units and form given to `fit`, and returns a number for each.
    """

    def __init__(self, draw: Draw) -> None:
        self.draw = draw

    def __repr__(self) -> str:
        return f"Simulator({getattr(self.draw, '__name__', 'draw')})"


@dataclass(frozen=True, eq=False)
class SimulatedProcess(Prior):
    """A fixed set of the simulator's functions, and the Gaussian process with their moments."""

    simulator: Simulator
    schema: Schema
    link: Link
    seed: int
    noise_variance: float = 0.1
    count: int = 2000
    keep_signs: bool = False

    def fitted(self, data: Rows) -> "SimulatedProcess":
        """Fit the noise variance by the evidence. A simulator has no other free parameter."""
        values = self.samples(data.x)
        if not np.array_equal(values[:, :5], self.samples(data.x, 5)):
            raise InputError(
                "The simulator's function gave two answers for the same rows. Draw all random "
                "numbers in draw(rng), outside the function that it returns."
            )
        covariance = np.atleast_2d(np.cov(values, bias=True))
        misses = data._replace(y=data.y - values.mean(axis=1, keepdims=True))

        def loss(log_noise: float) -> float:
            evidence = gaussian_evidence(covariance.copy(), np.exp(log_noise), misses)[0]
            return -evidence - log_noise / 2

        found = scipy.optimize.minimize_scalar(loss, bounds=(np.log(1e-6), 5), method="bounded")
        return replace(self, noise_variance=float(np.exp(found.x)))

    @property
    def relevance(self) -> PerFeature:
        return np.ones(len(self.schema.owner))

    def samples(self, x: Features, count: int | None = None) -> Draws:
        """The first `count` functions at the rows, on the latent scale."""
        rows = self.schema.rows(x, self.keep_signs)
        values = [_evaluate(function, rows, len(x)) for function in self._functions[:count]]
        return self.link.to_latent(np.column_stack(values))

    def marginals(self, x: Features) -> Marginals:
        values = self.samples(x)
        return Marginals.of(values.mean(axis=1, keepdims=True), values.var(axis=1, keepdims=True))

    def covariance(self, a: Features, b: Features) -> Gram:
        left = self._deviations(a)
        return left @ (left if a is b else self._deviations(b)).T

    def random_features(
        self, rng: np.random.Generator, around: Features, count: int = 0
    ) -> FeatureMap:
        return self._deviations

    def in_user_units(self, schema: Schema, target_unit: float) -> Simulator:
        return self.simulator

    def __getstate__(self) -> dict[str, Any]:
        """The functions are closures, which pickle refuses; the seed brings them back."""
        return {name: value for name, value in vars(self).items() if name != "_functions"}

    def _deviations(self, x: Features) -> Draws:
        values = self.samples(x)
        return (values - values.mean(axis=1, keepdims=True)) / np.sqrt(self.count)

    @cached_property
    def _functions(self) -> list[Callable[[Any], Any]]:
        generators = np.random.default_rng(self.seed).spawn(self.count)
        try:
            functions = [self.simulator.draw(rng) for rng in generators]
        except Exception as error:
            raise InputError(f"The simulator's draw(rng) raised {error!r}.") from error
        if not all(map(callable, functions)):
            raise InputError("The simulator's draw(rng) must return a function of the rows.")
        return functions


def _evaluate(function: Callable[[Any], Any], rows: Any, count: int) -> Vector:
    try:
        values = np.asarray(function(rows), float)
    except Exception as error:
        raise InputError(f"A function from the simulator's draw raised {error!r}.") from error
    if values.shape not in ((count,), (count, 1)):
        raise InputError(
            f"A function from the simulator's draw returned shape {values.shape} for {count} rows. "
            "It must return one number for each row."
        )
    if not np.isfinite(values).all():
        raise InputError(
            "A function from the simulator's draw returned NaN or infinity. It must be finite at "
            "the training rows, between them, and wherever you predict."
        )
    return values.reshape(count)
