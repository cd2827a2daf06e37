"""Trained networks as a process."""

from dataclasses import dataclass, replace

import numpy as np

from sbnn.networks.base import Functions, Inputs, Network, Weights
from sbnn.numerics.linalg import squared_norms
from sbnn.processes.base import LowRank, Marginals
from sbnn.shapes import Features, OutputDraws, Outputs


@dataclass(frozen=True, eq=False)
class Ensemble(LowRank):
    """An even mixture of members. Any `draws` are fixed, so that a row's answer never changes."""

    network: Network
    inputs: Inputs
    weights: Weights
    draws: Weights

    def functions(self, x: Features) -> Functions:
        return self.network.functions(self.weights, self.inputs, x, self.draws, np)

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


Ensembles = tuple[Ensemble, ...]


def factors_about(q: Functions, center: Outputs) -> OutputDraws:
    """Of the members' mean square distance from `center`."""
    each = np.concatenate([(q.mean - center)[..., None], q.factors], axis=-1)
    return np.concatenate(list(each), axis=-1) / np.sqrt(len(each))
