"""The function of a compact model: a network near the rows, and the prior far from them."""

from dataclasses import dataclass
from itertools import repeat

import numpy as np
from jaxtyping import Float

from sbnn.numerics.boxes import Box
from sbnn.predictor.network import Network
from sbnn.predictor.projection import Projection
from sbnn.processes.base import Marginals, Process, Sampled
from sbnn.shapes import Features, Grams, OutputDraws, Outputs

# A network's log variance is clipped to this size, so that its exponential stays finite.
_MOST_LOG = 60.0


@dataclass(frozen=True, eq=False)
class Compact(Process):
    """Inside the `box`, the `network` gives each output's mean and log variance, and then the log
    noise scale. If it `corrects`, these are added to the values of the `projections`. After an
    update without rows, they are added to those of the fit's `original` function.

    Outside, nothing rests on a network's extrapolation. With c the nearest point of the box, g the
    box's fade, and p the projections:

        mean(x)     = p.mean(x) + g · (mean(c) - p.mean(c))
        variance(x) = g · variance(c) + max(p.variance(x) - g · p.variance(c), 0)
                      + g · network_share · (p.mean(x) - p.mean(c))²

    The last term allows for the prior's trend not continuing, since the fit's networks, which had
    that share of the mean, continue no trend. A monotone mean instead continues from c along
    straight lines, with the `slopes` below and above the box.
    """

    projections: tuple[Projection, ...]
    box: Box
    network: Network | None = None
    corrects: bool = False
    network_share: float = 0.0
    slopes: Float[np.ndarray, "2 features outputs"] | None = None
    original: "Compact | None" = None

    def marginals(self, x: Features) -> Marginals:
        if not self.network:
            return Marginals.of(*self.projected(x))
        nearest = self.box.nearest(x)
        mean, variance, log_scale = self._inside(self.network, nearest)
        if (outside := np.any(x != nearest, axis=1)).any():
            known = mean[outside], variance[outside]
            mean[outside], variance[outside] = self._outside(x[outside], *known)
        return Marginals.of(mean, variance, log_scale)

    def mean(self, x: Features) -> Outputs:
        if self.network:
            return self.marginals(x).mean
        return np.hstack([projection.mean(x) for projection in self.projections])

    def covariances(self, a: Features, b: Features) -> Grams:
        ours = self._by_projection(self.marginals(a).variance)
        theirs = ours if a is b else self._by_projection(self.marginals(b).variance)
        parts = zip(self.projections, ours, theirs, strict=True)
        return np.concatenate([each.covariances(a, b, (u, v)) for each, u, v in parts])

    def weights_covariances(self, x: Features) -> Grams:
        """The part of `covariances(x, x)` that comes from the projections' weights."""
        variances = self._by_projection(self.marginals(x).variance)
        parts = map(Projection.of_the_weights, self.projections, repeat(x), variances)
        return np.concatenate([part.swapaxes(0, 1) @ part.transpose(1, 2, 0) for part in parts])

    def roots(self, x: Features) -> OutputDraws:
        variances = self._by_projection(self.marginals(x).variance)
        parts = list(map(Projection.roots_at, self.projections, repeat(x), variances))
        if not parts[1:]:
            return parts[0]
        rank = max(part.shape[2] for part in parts)
        return np.hstack(
            [np.pad(part, [(0, 0), (0, 0), (0, rank - part.shape[2])]) for part in parts]
        )

    def sample(self, rng: np.random.Generator, count: int) -> Sampled:
        outputs, rank = self.roots(self.projections[0].inducing.points[:1]).shape[1:]
        normal = rng.standard_normal((outputs, rank, count))
        return lambda x: (self.roots(x).swapaxes(0, 1) @ normal).swapaxes(0, 1)

    def projected(self, x: Features) -> tuple[Outputs, Outputs]:
        means, variances, _ = zip(*(each.marginals(x) for each in self.projections), strict=True)
        return np.hstack(means), np.hstack(variances)

    def _inside(self, network: Network, x: Features) -> tuple[Outputs, Outputs, Outputs]:
        heads = network(x)
        outputs = heads.shape[1] // 2
        mean, log_variance = heads[:, :outputs], heads[:, outputs:-1]
        variance = np.exp(np.minimum(np.maximum(log_variance, -_MOST_LOG), _MOST_LOG))
        if self.original:
            before = self.original.marginals(x)
            return (
                mean + before.mean,
                variance * before.variance,
                heads[:, -1:] + before.sources[:, 1:2],
            )
        if self.corrects:
            projected_mean, projected_variance = self.projected(x)
            mean, variance = mean + projected_mean, variance * projected_variance
        return mean, variance, heads[:, -1:]

    def _outside(self, x: Features, mean: Outputs, variance: Outputs) -> tuple[Outputs, Outputs]:
        """The mean and variance outside the box, given those at its nearest point."""
        nearest, fade = self.box.nearest(x), self.box.fade(x)[:, None]
        far_mean, far_variance = self.projected(x)
        edge_mean, edge_variance = self.projected(nearest)
        variance = fade * variance + np.maximum(far_variance - fade * edge_variance, 0)
        variance += fade * self.network_share * (far_mean - edge_mean) ** 2
        if self.slopes is None:
            return far_mean + fade * (mean - edge_mean), variance
        below, above = np.minimum(x - nearest, 0), np.maximum(x - nearest, 0)
        return mean + below @ self.slopes[0] + above @ self.slopes[1], variance

    def _by_projection(self, values: Outputs) -> list[Outputs]:
        ends = np.cumsum([each.weights.shape[1] for each in self.projections])
        return np.split(values, ends[:-1], axis=1)
