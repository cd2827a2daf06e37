"""What a compact function takes over from its teacher, and does not have to learn."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sbnn.distillation.encoding import shared_embedding
from sbnn.kernels import Constant
from sbnn.kernels.base import PerFeature
from sbnn.model.model import Model
from sbnn.predictor.compact import Compact
from sbnn.predictor.network import Embedding
from sbnn.priors.gaussian_process import GaussianProcess
from sbnn.processes.base import Process
from sbnn.processes.blend import Blend
from sbnn.processes.borrowing import Borrowing
from sbnn.processes.calibrated import Calibrated, VarianceMap
from sbnn.processes.sparse import Prior
from sbnn.shapes import Vector


class Inheritance(NamedTuple):
    """Each of the `priors` serves `outputs` latent functions. The other fields pass to `Compact`,
    its projections and its encoder."""

    priors: Sequence[Prior]
    outputs: int
    inflation: VarianceMap
    fade_rate: PerFeature
    network_share: float
    embedding: Embedding

    @property
    def relevance(self) -> PerFeature:
        return np.max([prior.relevance for prior in self.priors], axis=0)

    @property
    def noise_variances(self) -> Vector:
        return np.repeat([prior.noise_variance for prior in self.priors], self.outputs)

    @property
    def stated(self) -> bool:
        """Whether the user stated the prior, whose variance is then not inflated."""
        return np.array_equal(*self.inflation)


def inherited(model: Model) -> Inheritance | None:
    """What the model passes to its student, or None for the paper's network, which needs none."""
    for compact in model.layers(Compact):
        first, network = compact.projections[0], compact.network
        priors = [projection.inducing.prior for projection in compact.projections]
        embedding = network.encoder.embedding if network else shared_embedding(())
        far = compact.box.fade_rate, compact.network_share
        return Inheritance(priors, first.weights.shape[1], first.inflation, *far, embedding)
    for blend in model.layers(Blend):
        conditioned, inflation = blend.base, VarianceMap.identity()
        if isinstance(conditioned, Calibrated):
            inflation = conditioned.variances
            conditioned = conditioned.base
        priors = list(map(_prior_of, getattr(conditioned, "parts", [conditioned])))
        # Classes share one prior.
        shared = (priors[:1], len(priors)) if model.summary.classes else (priors, 1)
        far = blend.box.fade_rate, float(blend.shares.sum())
        return Inheritance(*shared, inflation, *far, shared_embedding(blend.ensembles))
    return None


def _prior_of(conditioned: Process) -> Prior:
    """A conditioned process's prior. If it borrows from other targets, their priors are added."""
    if not isinstance(conditioned, Borrowing):
        return conditioned.prior  # type: ignore[attr-defined]
    own = _prior_of(conditioned.base)
    assert isinstance(own, GaussianProcess)
    level = replace(own.factors[0], kernel=Constant())
    total = own.plus([level], [1 + abs(conditioned.constant)])
    for coefficient, lender in zip(conditioned.coefficients, conditioned.lenders, strict=True):
        prior = _prior_of(lender)
        assert isinstance(prior, GaussianProcess)
        total = total.plus(prior.factors, abs(coefficient) * prior.amplitudes, prior.products)
    return total
