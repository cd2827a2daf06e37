"""One kernel, tied to the features of a table."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
from jaxtyping import Float, Int

from sbnn.distributions import Link
from sbnn.encoding.columns import NumberColumn
from sbnn.encoding.schema import Schema
from sbnn.errors import InputError
from sbnn.kernels.base import FeatureMap, Kernel, PerFeature, magnitude
from sbnn.shapes import Features, Gram, Mask, Parameters, Vector


@dataclass(frozen=True, eq=False)
class Factor:
    """`kernel` reads the features at `reads`. Those with equal `blocks` share a length scale."""

    kernel: Kernel
    reads: Int[np.ndarray, " features"]
    blocks: Int[np.ndarray, " features"]
    units: PerFeature
    lengthscales: Float[np.ndarray, " blocks"]

    @classmethod
    def bind(
        cls, kernel: Kernel, schema: Schema, x: Features, y: Vector, default: bool
    ) -> "Factor":
        """Tie a kernel to its columns. The `default` also reads gap markers and calendar phases."""
        positions = _positions(kernel, schema)
        stated = np.isin(schema.roles, ["value", "level", "descriptor"])
        wanted = schema.roles != "code" if default else stated
        reads = np.concatenate([np.flatnonzero(wanted & (schema.owner == p)) for p in positions])
        owners, roles = schema.owner[reads], schema.roles[reads]
        starts = np.r_[True, (owners[1:] != owners[:-1]) | (roles[1:] != roles[:-1])]
        columns = [schema.columns[owner] for owner in owners]
        links = (column.link if isinstance(column, NumberColumn) else Link() for column in columns)
        units = np.array([link.unit * link.scale for link in links])
        dates = [schema.columns[position].kind == "date" for position in positions]
        kernel = kernel._prepared(x[:, reads], units, y, all(dates))
        lengthscales = np.full(starts.sum(), np.sqrt(starts.sum()))
        if kernel.lengthscale is not None:
            lengthscales = _given_lengthscales(kernel, dates)
            lengthscales /= units[starts] if kernel._in_column_units else 1
        return cls(kernel, reads, np.cumsum(starts) - 1, units, lengthscales)

    def without(self, features: Mask) -> "Factor":
        kept = ~features[self.reads]
        present, blocks = np.unique(self.blocks[kept], return_inverse=True)
        lengthscales = np.full(len(present), np.sqrt(len(present)))
        return Factor(self.kernel, self.reads[kept], blocks, self.units[kept], lengthscales)

    @property
    def parameters(self) -> Parameters:
        """The logarithms of the length scales, then of the kernel's other fitted settings."""
        settings = [getattr(self.kernel, name) for name in self.kernel.fitted]
        if not all(isinstance(value, int | float) and 0 < value < np.inf for value in settings):
            names = ", ".join(self.kernel.fitted)
            raise InputError(f"{names} must be above zero in {self.kernel}.")
        return np.log(np.r_[self.lengthscales, settings])

    def with_parameters(self, parameters: Parameters) -> "Factor":
        lengthscales, settings = np.split(np.exp(parameters), [len(self.lengthscales)])
        kernel = copy.copy(self.kernel)
        for name, value in zip(kernel.fitted, settings.tolist(), strict=True):
            setattr(kernel, name, value)
        return replace(self, kernel=kernel, lengthscales=lengthscales)

    def embed(self, x: Features) -> Features:
        return self.kernel._embed(x[:, self.reads], self.units, self.lengthscales[self.blocks])

    def covariance(self, a: Features, b: Features) -> Gram:
        return self.against(a, self.embed(b))

    def against(self, a: Features, b: Features) -> Gram:
        """The covariance of `a` with points `b` that are already embedded."""
        gram = np.asarray(self.kernel.evaluate(self.embed(a), b), float, like=a)
        if gram.shape != (len(a), len(b)):
            raise InputError(
                f"{type(self.kernel).__name__}.evaluate gave shape {gram.shape} for {len(a)} and "
                f"{len(b)} rows. It must give one number for each pair."
            )
        return gram

    def random_features(self, rng: np.random.Generator, count: int, around: Features) -> FeatureMap:
        features = self.kernel._random_features(rng, count, self.embed(around))
        return lambda x: features(self.embed(x))

    def with_pullback(self, x: Features) -> tuple[Gram, Callable[[Gram], Parameters]]:
        """The Gram matrix, and a function that pulls its gradient back to the parameters."""
        gram, exact = self.kernel._with_pullback(self.embed(x))
        parameters, count = self.parameters, len(self.lengthscales)

        def pullback(gradient: Gram) -> Parameters:
            result = np.zeros(len(parameters))
            if exact:
                result[:count] = np.bincount(self.blocks, exact(gradient))
            numeric = not exact and self.kernel._fits_lengthscale
            for at in range(0 if numeric else count, len(parameters)):
                nudge = 1e-6 * (np.arange(len(parameters)) == at)
                nudged = (self.with_parameters(parameters + step) for step in (nudge, -nudge))
                up, down = (factor.covariance(x, x) for factor in nudged)
                result[at] = np.vdot(gradient, up - down) / 2e-6
            return result

        return gram, pullback

    def in_user_units(self, schema: Schema) -> Kernel:
        """The fitted kernel as the user would write it."""
        kernel = copy.copy(self.kernel)
        firsts = np.flatnonzero(np.diff(self.blocks, prepend=-1))
        firsts = firsts[np.isin(schema.roles[self.reads[firsts]], ["value", "level"])]
        columns = [schema.columns[owner] for owner in schema.owner[self.reads[firsts]]]
        lengths: list[float | timedelta] = []
        for column, first in zip(columns, firsts, strict=True):
            length = float(self.lengthscales[self.blocks[first]])
            if kernel._in_column_units and isinstance(column, NumberColumn):
                length *= float(column.link.slope(np.median(column.typical)))
            dated = kernel._in_column_units and column.kind == "date"
            lengths.append(timedelta(seconds=min(length, 1e13)) if dated else length)
        if "period" in kernel.fitted and all(column.kind == "date" for column in columns):
            kernel.set_params(period=timedelta(seconds=vars(kernel)["period"]))
        kernel.fitted = type(kernel).fitted
        names = [column.name for column in columns]
        if kernel._fits_lengthscale and names:
            kernel.columns = names if names[1:] else names[0]
            kernel.lengthscale = lengths if names[1:] else lengths[0]
        return kernel


def _positions(kernel: Kernel, schema: Schema) -> list[int]:
    columns = kernel.columns
    if columns is None:
        return [at for at in range(len(schema.columns)) if at != schema.exposed] or [0]
    chosen = np.atleast_1d(np.array(columns, object)).tolist()
    if not chosen or not all(isinstance(each, str | int | np.integer) for each in chosen):
        raise InputError(f"columns takes names or positions, not {columns!r}.")
    return list(dict.fromkeys(schema.position(each) for each in chosen))


def _given_lengthscales(kernel: Kernel, dates: list[bool]) -> Vector:
    given = kernel.lengthscale
    lengths = list(given) if isinstance(given, list | tuple | np.ndarray) else [given] * len(dates)
    if len(lengths) != len(dates):
        raise InputError(f"{kernel} has {len(lengths)} length scales for {len(dates)} columns.")
    for length, dated in zip(lengths, dates, strict=True):
        duration = isinstance(length, timedelta | np.timedelta64)
        number = isinstance(length, int | float | np.number)
        usable = duration if dated and kernel._in_column_units else number
        if not usable or not 0 < magnitude(length) < np.inf:
            raise InputError(
                f"The length scale in {kernel} must be above zero: a duration for a column of "
                "dates, and otherwise a number."
            )
    return np.array([magnitude(length) for length in lengths])
