"""A prior over several outputs, each with a process of its own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sbnn.kernels.base import FeatureMap, PerFeature
from sbnn.processes.base import Marginals
from sbnn.processes.sparse import Prior
from sbnn.shapes import Features, Gram, Vector
from sbnn.tables.schema import Schema


@dataclass(frozen=True, eq=False)
class Independent(Prior):
    parts: tuple[Prior, ...]

    @property
    def noise_variance(self) -> Vector:
        return np.array([part.noise_variance for part in self.parts])

    @property
    def relevance(self) -> PerFeature:
        return np.max([part.relevance for part in self.parts], axis=0)

    def marginals(self, x: Features) -> Marginals:
        means, variances, _ = zip(*(part.marginals(x) for part in self.parts), strict=True)
        return Marginals.of(np.hstack(means), np.hstack(variances))

    def covariance(self, a: Features, b: Features) -> Gram:
        return _interleaved([part.covariance(a, b) for part in self.parts])

    def random_features(self, rng: np.random.Generator, around: Features) -> FeatureMap:
        maps = [part.random_features(rng, around) for part in self.parts]
        return lambda x: _interleaved([features(x) for features in maps])

    def in_user_units(self, schema: Schema, target_unit: float) -> object:
        return self.parts[0].in_user_units(schema, target_unit)


def _interleaved(blocks: Sequence[Gram]) -> Gram:
    if len(blocks) == 1:
        return blocks[0]
    places = np.eye(len(blocks))
    return np.sum([np.kron(b, np.diag(at)) for b, at in zip(blocks, places, strict=True)], axis=0)
