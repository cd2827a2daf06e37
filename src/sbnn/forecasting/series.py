"""A series, and a prior of trend and seasons fitted to it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from sbnn.forecasting.walks import Drift, ShortMemory, Walk
from sbnn.kernels import Constant, Linear, Matern, Periodic
from sbnn.kernels.base import magnitude
from sbnn.numerics.chunks import by_chunks
from sbnn.predictive import Link, Predictive, gaussians
from sbnn.priors.evidence import Hyperprior, maximise_evidence
from sbnn.priors.gaussian_process import GaussianProcess
from sbnn.processes.sparse import choose_inducing, condition
from sbnn.rows import Rows
from sbnn.shapes import Positions, Vector
from sbnn.tables.learning import learn_schema
from sbnn.tables.schema import Schema

# Steps since the first row, as they passed and as the local clock showed them.
Places = Float[np.ndarray, "rows 2"]
AXES = ("elapsed", "clock")
_EXACT_ROWS, _INDUCING, _CONDITIONED_ROWS = 1500, 700, 30_000


class Series(NamedTuple):
    """In order of time."""

    places: Places
    y: Vector

    @property
    def time(self) -> Vector:
        return self.places[:, 0]

    @property
    def schema(self) -> Schema:
        return learn_schema(pd.DataFrame(self.places, columns=AXES), {}, "pandas", warp=False)

    def take(self, rows: Positions | slice) -> "Series":
        return Series(self.places[rows], self.y[rows])

    def thinned(self, count: int) -> "Series":
        """The latest rows, which show short cycles, and ever fewer older ones, for long cycles."""
        if len(self.y) <= count:
            return self
        age = np.arange(len(self.y))[::-1]
        wait = np.random.default_rng(0).exponential(size=len(age)) * age * (age >= count // 2)
        return self.take(np.sort(np.argsort(wait, kind="stable")[:count]))


class Season(NamedTuple):
    """`period` is in steps along one of `AXES`. Only a `known` period stays fixed in the fit."""

    period: float
    name: str = ""
    axis: str = "elapsed"
    known: bool = True


Seasons = tuple[Season, ...]


@dataclass(frozen=True, eq=False)
class Structure:
    """`evidence` is for the values in the user's units, so that links can be compared.

    If it `reverts`, a disturbance may last long and still die out.
    """

    schema: Schema
    link: Link
    seasons: Seasons
    reverts: bool
    process: GaussianProcess
    hyperprior: Hyperprior
    evidence: float = -np.inf

    @classmethod
    def start(cls, series: Series, link: Link, seasons: Seasons, reverts: bool) -> "Structure":
        schema, span = series.schema, float(np.ptp(series.time))
        kernel = Constant(amplitude=1.0) + Linear(amplitude=0.7, columns=0)
        kernel += Walk(amplitude=0.2, columns=0) + Drift(amplitude=0.05, columns=0)
        lasting = Matern(3.0, nu=0.5, amplitude=0.2, columns=0)
        kernel += lasting if reverts else ShortMemory(2.0, amplitude=0.2, columns=0)
        for season in seasons:
            cycle = Periodic(season.period, lengthscale=1.0, amplitude=0.5, columns=season.axis)
            cycle.fitted = () if season.known else ("period",)
            kernel += cycle * Matern(max(30 * season.period, 2 * span), nu=0.5, columns=0)
        process = GaussianProcess.bind(kernel, schema, schema.features(series.places), series.y)
        process = replace(process, noise_variance=0.02)
        return cls(schema, link, seasons, reverts, process, Hyperprior(process, least_noise=1e-7))

    def fitted(self, series: Series, evaluations: int) -> "Structure":
        rows = self._latent(series)
        process, evidence = maximise_evidence(self.process, self.hyperprior, rows, evaluations)
        kernels = (factor.kernel for factor in process.factors)
        periods = [magnitude(kernel.period) for kernel in kernels if isinstance(kernel, Periodic)]
        seasons = tuple(s._replace(period=p) for s, p in zip(self.seasons, periods, strict=True))
        evidence -= float(np.log(self.link.slope(series.y)).sum())
        return replace(self, seasons=seasons, process=process, evidence=evidence)

    def predict(self, history: Series, places: Places) -> Predictive:
        """Old rows inform trend and seasons through inducing points, which recent rows all are."""
        data = self._latent(history.thinned(_CONDITIONED_ROWS))
        candidates = history.thinned(_INDUCING) if len(history.y) > _EXACT_ROWS else history
        inducing = choose_inducing(self.process, self._latent(candidates).x, _EXACT_ROWS)
        posterior, _ = condition(inducing, data.with_noise(self.process.noise_variance))
        x = self.schema.features(places)
        mean, variance = by_chunks(lambda r: np.hstack(posterior.marginals(x[r])[:2]), len(x)).T
        return gaussians(mean, variance, self.process.noise_variance, self.link)

    def _latent(self, series: Series) -> Rows:
        return Rows.of(self.schema.features(series.places), self.link.to_latent(series.y))
