"""A Gaussian process whose kernel is a sum of products."""

import copy
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
from jaxtyping import Float

from sbnn.encoding.schema import Schema
from sbnn.errors import InputError
from sbnn.kernels.additive import Additive
from sbnn.kernels.base import Expression, FeatureMap, Kernel, PerFeature
from sbnn.kernels.linear import Linear
from sbnn.priors.factor import Factor
from sbnn.processes.base import Marginals
from sbnn.processes.sparse import RANDOM_FEATURES, Prior
from sbnn.rows import Rows
from sbnn.shapes import Features, Gram, Outputs, Parameters, Values, Vector


@dataclass(frozen=True, eq=False)
class GaussianProcess(Prior):
    """Each of `products` lists positions in `factors`, and has one of `amplitudes`. An unknown
    constant adds the variance `level_variance`, which is not fitted."""

    factors: tuple[Factor, ...]
    products: tuple[tuple[int, ...], ...]
    amplitudes: Float[np.ndarray, " products"]
    width: int
    noise_variance: float = 0.1
    group_variance: float = 0.0
    level_variance: float = 0.0

    @classmethod
    def bind(
        cls, expression: Expression, schema: Schema, x: Features, y: Vector, unit: float | None = 1
    ) -> "GaussianProcess":
        """The process before fitting. `unit` is the size of a latent 1 in the user's units, in
        which the kernel is stated. It is None for the default kernel."""
        terms = expression._products()
        kernels: list[Kernel] = list({id(k): k for term in terms for k in term}.values())
        position = {id(kernel): at for at, kernel in enumerate(kernels)}
        factors = tuple(Factor.bind(kernel, schema, x, y, not unit) for kernel in kernels)
        products = tuple(tuple(position[id(kernel)] for kernel in term) for term in terms)
        amplitudes = [_amplitude(term, unit or 1) or len(terms) ** -0.5 for term in terms]
        return cls(factors, products, np.array(amplitudes), x.shape[1])

    def plus(
        self,
        factors: Sequence[Factor],
        amplitudes: Sequence[float] | Vector,
        products: Sequence[tuple[int, ...]] = ((0,),),
    ) -> "GaussianProcess":
        """The process with more terms, whose `products` list positions in these `factors`."""
        moved = (tuple(len(self.factors) + at for at in product) for product in products)
        return replace(
            self,
            factors=(*self.factors, *factors),
            products=(*self.products, *moved),
            amplitudes=np.r_[self.amplitudes, amplitudes],
        )

    @property
    def variances(self) -> list[float]:
        """The variance of the noise and, if there are groups, that of their effects."""
        return [self.noise_variance, *filter(None, [self.group_variance])]

    @property
    def parameters(self) -> Parameters:
        """Logarithms of the `variances`, the amplitudes and each factor's settings."""
        own = np.log(np.r_[self.variances, self.amplitudes])
        return np.concatenate([own, *(factor.parameters for factor in self.factors)])

    def with_parameters(self, parameters: Parameters) -> "GaussianProcess":
        noise, amplitudes, *others = self.split(parameters)
        factors = tuple(f.with_parameters(p) for f, p in zip(self.factors, others, strict=True))
        variances = dict(zip(("noise_variance", "group_variance"), np.exp(noise), strict=False))
        return replace(self, factors=factors, amplitudes=np.exp(amplitudes), **variances)

    def split(self, parameters: Parameters) -> list[Parameters]:
        """Split the parameters into views: the variances, the amplitudes, and each factor's."""
        sizes = [len(f.lengthscales) + len(f.kernel.fitted) for f in self.factors]
        return np.split(
            parameters, np.cumsum([len(self.variances), len(self.amplitudes), *sizes[:-1]])
        )

    @property
    def relevance(self) -> PerFeature:
        pull = np.zeros(self.width)
        for product, amplitude in zip(self.products, self.amplitudes, strict=True):
            for factor in (self.factors[at] for at in product):
                if factor.kernel._fits_lengthscale:
                    own = min(amplitude, 1.0) / factor.lengthscales[factor.blocks]
                    pull[factor.reads] = np.maximum(pull[factor.reads], own)
        # A smooth function has long length scales throughout, so the strongest counts as 1.
        return np.minimum(pull / min(pull.max(), 1.0), 1) if pull.any() else np.ones(self.width)

    def marginals(self, x: Features) -> Marginals:
        variance = self._combine([f.kernel._diagonal(f.embed(x)) for f in self.factors])
        return Marginals.of(self.mean(x), variance[:, None])

    def mean(self, x: Features) -> Outputs:
        return np.zeros((len(x), 1))

    def covariance(self, a: Features, b: Features) -> Gram:
        return self._combine([factor.covariance(a, b) for factor in self.factors])

    def against(self, points: Features) -> Callable[[Features], Gram]:
        return partial(self._against, [factor.embed(points) for factor in self.factors])

    def between(self, rows: Rows) -> Gram:
        """The covariance of these rows, with their groups' effects and without their noise."""
        return self.covariance(rows.x, rows.x) + self._of_groups(rows)

    def with_pullback(self, rows: Rows) -> tuple[Gram, Callable[[Gram], Parameters]]:
        """`between(rows)`, and a function that pulls its gradient back to the parameters."""
        grams, pullbacks = zip(*(each.with_pullback(rows.x) for each in self.factors), strict=True)
        shared = self._of_groups(rows)

        def pullback(gradient: Gram) -> Parameters:
            result = np.zeros(len(self.parameters))
            noise, amplitudes, *others = self.split(result)
            noise[0] = self.noise_variance * np.trace(gradient)
            noise[1:] = np.vdot(gradient, shared) if self.group_variance else 0
            for term, product in enumerate(self.products):
                scale = self.amplitudes[term] ** 2
                for place, at in enumerate(product):
                    rest = (grams[other] for other in product[:place] + product[place + 1 :])
                    by_factor = reduce(operator.mul, rest, gradient)
                    others[at] += scale * pullbacks[at](by_factor)
                amplitudes[term] = 2 * scale * np.vdot(by_factor, grams[at])
            return result

        return operator.iadd(self._combine(grams), shared), pullback

    def random_features(
        self, rng: np.random.Generator, around: Features, count: int = RANDOM_FEATURES
    ) -> FeatureMap:
        terms = [[self.factors[at] for at in product] for product in self.products]
        # A linear kernel's inputs are its exact features, so it takes none of the `count`.
        straight = [not term[1:] and type(term[0].kernel) in (Linear, Additive) for term in terms]
        count //= max(straight.count(False), 1)
        maps = [
            [term[0].embed] if exact else [f.random_features(rng, count, around) for f in term]
            for term, exact in zip(terms, straight, strict=True)
        ]
        scales = self.amplitudes / np.where(straight, 1, np.sqrt(count))

        def features(x: Features) -> Features:
            parts = [reduce(operator.mul, (each(x) for each in term)) for term in maps]
            level = [np.full((len(x), 1), self.level_variance**0.5)] if self.level_variance else []
            return np.hstack([*map(operator.mul, scales, parts), *level])

        return features

    def in_user_units(self, schema: Schema, target_unit: float) -> Expression:
        """The kernel as the user would write it, multiplied out. The `Additive` term, which is not
        fitted, is left out."""
        terms: list[Expression] = []
        for product, amplitude in zip(self.products, self.amplitudes, strict=True):
            if isinstance(self.factors[product[0]].kernel, Additive):
                continue
            kernels = [copy.copy(self.factors[at].in_user_units(schema)) for at in product]
            for kernel in kernels:
                kernel.amplitude = float(amplitude * target_unit) if kernel is kernels[0] else None
            terms.append(reduce(operator.mul, kernels))
        return reduce(operator.add, terms)

    def _against(self, embedded: list[Features], x: Features) -> Gram:
        return self._combine([f.against(x, b) for f, b in zip(self.factors, embedded, strict=True)])

    def _of_groups(self, rows: Rows) -> Gram | float:
        return self.group_variance and self.group_variance * np.equal.outer(*[rows.units] * 2)

    def _combine(self, values: Sequence[Values]) -> Values:
        terms = (
            reduce(operator.imul, (values[at] for at in rest), values[first] * amplitude**2)
            for (first, *rest), amplitude in zip(self.products, self.amplitudes, strict=True)
        )
        total = reduce(operator.iadd, terms)
        total += self.level_variance
        return total


def _amplitude(term: list[Kernel], target_unit: float) -> float | None:
    given = [kernel.amplitude for kernel in term if kernel.amplitude is not None]
    if not all(
        isinstance(value, int | float | np.number) and 0 < value < np.inf for value in given
    ):
        raise InputError(f"A kernel's amplitude must be a number above zero, not {given}.")
    return float(np.prod(given)) / target_unit if given else None
