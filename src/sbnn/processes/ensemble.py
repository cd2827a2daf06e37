"""Trained networks as a process."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sbnn.networks.base import Functions, Inputs, Network, Weights
from sbnn.networks.last_layer import GaussianLastLayer
from sbnn.numerics.chunks import in_whole_tiles
from sbnn.numerics.hats import Hats
from sbnn.numerics.linalg import squared_norms
from sbnn.processes.base import LowRank, Marginals
from sbnn.shapes import Features, OutputDraws, Outputs

# Networks this wide are most of a prediction's cost. They run in single precision, as they were
# trained, which takes under half the time.
_WIDE = 128


@dataclass(frozen=True, eq=False)
class Ensemble(LowRank):
    """An equal mixture of networks. Any weight `draws` are fixed, so that answers repeat."""

    network: Network
    inputs: Inputs
    weights: Weights
    draws: Weights

    def functions(self, x: Features) -> Functions:
        plain = type(self.network) is GaussianLastLayer and isinstance(x, np.ndarray)
        if not plain or self.weights["last"].shape[1] < _WIDE:
            return self.network.functions(self.weights, self.inputs, x, self.draws, np)
        padded = in_whole_tiles(x).astype(np.float32)
        return self.network.functions(*self._single, padded, self.draws, np).at(slice(len(x)))

    def member(self, index: int) -> "Ensemble":
        return replace(self, weights={n: own[index : index + 1] for n, own in self.weights.items()})

    def of_outputs(self, outputs: slice) -> "Ensemble":
        inputs = self.inputs._replace(least_noise=self.inputs.least_noise[outputs])
        if inputs.outputs == self.inputs.outputs:
            return self
        return replace(self, inputs=inputs, weights=self.network.of_outputs(self.weights, outputs))  # type: ignore[attr-defined]

    def marginals(self, x: Features) -> Marginals:
        q = self.functions(x)
        variance = q.mean.var(axis=0) + squared_norms(q.factors).mean(axis=0) + 1e-14
        return Marginals.of(q.mean.mean(axis=0), variance, q.log_scale.mean(axis=0))

    def factors(self, x: Features) -> OutputDraws:
        q = self.functions(x)
        return factors_about(q, q.mean.mean(axis=0))

    @cached_property
    def _single(self) -> tuple[Weights, Inputs]:
        """The weights and inputs in single precision, except for the last layer."""
        weights = {name: own.astype(np.float32) for name, own in self.weights.items()}
        box = {name: np.float32(getattr(self.inputs, name)) for name in ("low", "high", "scales")}
        inputs = self.inputs._replace(hats=Hats(*np.float32(self.inputs.hats)), **box)  # type: ignore[arg-type, misc]
        return weights | {"last": self.weights["last"].astype(float)}, inputs


Ensembles = tuple[Ensemble, ...]


def factors_about(q: Functions, center: Outputs) -> OutputDraws:
    """Factors of the members' average second moment about `center`."""
    each = np.concatenate([(q.mean - center)[..., None], q.factors], axis=-1)
    return np.concatenate(list(each), axis=-1) / np.sqrt(len(each))
