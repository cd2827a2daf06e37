"""Taking in rows one after another, by assumed-density filtering (Opper, 1998)."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sbnn.likelihoods import Gaussians
from sbnn.likelihoods.sites import next_sites
from sbnn.model.model import Model, in_parts
from sbnn.model.monotone import monotone
from sbnn.numerics.chunks import slices
from sbnn.processes.base import Marginals, Sampled
from sbnn.processes.linear import Basis, GaussianWeights, LastLayer
from sbnn.rows import Rows
from sbnn.shapes import Cells, Draws, Values

# The rows whose sites are found at once, and the draws that represent a posterior.
_TOGETHER, _DRAWS = 16, 256


def absorbed(model: Model, new: Rows) -> Model:
    """Condition a model whose function is a `LastLayer` on the `new` rows."""
    for some in map(new.take, slices(new.size, _TOGETHER) if new.size else ()):
        (layer,), f = model.layers(LastLayer), model.predictor.marginals(some.x)
        sites, x = _sites(model, some, f.gaussians, f.sources), model.schema.features(some.x)
        # The weights are not calibrated, so the rows' noise is scaled to match.
        sites = sites._replace(known_error=sites.known_error / model.predictor.stretch(some.x))
        layer = replace(layer, weights=layer.weights.given(x[None], sites))
        model = replace(model, predictor=replace(model.predictor, function=layer))
    return model


@dataclass(frozen=True, eq=False)
class Filtered:
    """Any model's posterior as its mean plus a weighted sum of fixed draws, as in an ensemble
    Kalman filter (Evensen, 1994). New rows change only the `weights`."""

    model: Model
    departures: Sampled
    weights: GaussianWeights

    @classmethod
    def of(cls, model: Model, seed: int) -> "Filtered":
        root = np.tile(np.eye(_DRAWS), (model.noise.likelihood.outputs, 1, 1))
        departures = model.posterior.sample(np.random.default_rng(seed), _DRAWS)
        return cls(model, departures, GaussianWeights(0 * root[..., :1], root))

    def given(self, new: Rows) -> "Filtered":
        before, basis = self._at(new.x)
        shift, variance = self.weights.at(basis)
        sites = _sites(self.model, new, Gaussians(before.mean + shift, variance), before.sources)
        return replace(
            self, weights=self.weights.given(basis, sites._replace(y=sites.y - before.mean))
        )

    def functions(self, count: int, seed: int) -> Callable[[Cells], Draws]:
        mean, root = self.weights
        drawn = mean + root @ np.random.default_rng(seed).standard_normal((*root.shape[::2], count))

        def functions(cells: Cells) -> Draws:
            before, basis = self._at(cells)
            scores = (basis @ drawn).swapaxes(0, 1) / np.sqrt(before.variance)[..., None]
            return self.model.observed(cells, before)._functions(scores)

        return monotone(self.model, in_parts(functions))

    def _at(self, cells: Cells) -> tuple[Marginals, Basis]:
        return self.model.posterior.marginals(cells), self.departures(cells).swapaxes(
            0, 1
        ) / _DRAWS**0.5


def _sites(model: Model, given: Rows, f: Gaussians, sources: Values) -> Rows:
    rows, noise = model.encoded(given), model.noise(sources)
    return next_sites(model.noise.likelihood, rows, f, noise, rows.as_sites(*f))
