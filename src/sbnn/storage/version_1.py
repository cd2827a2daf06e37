"""Reading files of format version 1: their records are converted to the present classes."""

from dataclasses import dataclass
from types import SimpleNamespace as Record
from typing import Any

import numpy as np

from sbnn.distributions import Conformal, Link, ScaleMixture, Scores
from sbnn.encoding.categories import CategoryColumn
from sbnn.encoding.columns import DateColumn, NumberColumn
from sbnn.encoding.schema import Schema
from sbnn.kernels.base import PerFeature
from sbnn.likelihoods import LIKELIHOODS
from sbnn.likelihoods.covariates import ONE, Covariates
from sbnn.likelihoods.noise import NoiseModel
from sbnn.model.joint import Joint
from sbnn.model.model import Model, Seen, Summary
from sbnn.networks.base import Inputs
from sbnn.networks.last_layer import GaussianLastLayer
from sbnn.networks.mean_field import MeanField
from sbnn.numerics.boxes import Box
from sbnn.numerics.hats import Hats
from sbnn.numerics.linalg import squared_norms
from sbnn.parsing.spelling import Spelling
from sbnn.predictor.predictor import Predictor
from sbnn.priors.factor import Factor
from sbnn.priors.gaussian_process import GaussianProcess
from sbnn.priors.simulator import SimulatedProcess
from sbnn.processes.base import LowRank, Marginals, Process
from sbnn.processes.blend import Blend
from sbnn.processes.calibrated import VAST, VarianceMap
from sbnn.processes.ensemble import Ensemble
from sbnn.processes.sparse import Inducing, SparsePosterior
from sbnn.rows import Rows
from sbnn.shapes import Features, OutputDraws, Vector
from sbnn.storage.version_2 import NoveltyByRows, as_released

# Constants that version 1 rested on, and did not store.
_HAT_HEIGHT, _MOST_CAUTION = 2.0, 4.0
_UNSTORED: dict[str, dict[str, Any]] = {
    "SimulatedProcess": {"count": 2000},
    "Novelty": {"neighbours": 3, "saturation": 3.0},
    "Conformal": {"levels": (0.05, 0.5, 0.95)},
}
# Enough knots to follow version 1's calibration of variances to a part in 100,000.
_KNOTS = 1000


@dataclass(frozen=True, eq=False)
class Veering(LowRank):
    """Past each side of the blend's box the function may veer off, at about these `slopes`."""

    base: Blend
    slopes: PerFeature

    def marginals(self, x: Features) -> Marginals:
        mean, variance, sources = self.base.marginals(x)
        return Marginals.of(mean, variance + squared_norms(self.factors(x)), sources[:, 1:2])

    def factors(self, x: Features) -> OutputDraws:
        outside = x - self.base.box.nearest(x)
        veered = np.tanh((outside * self.slopes)[:, self.slopes > 0])
        return np.hstack([veered.clip(min=0), veered.clip(max=0)])[:, None]


def build(record: str, fields: dict[str, Any]) -> Any:
    if record in _SAME_FIELDS:
        return _SAME_FIELDS[record](**fields, **_UNSTORED.get(record, {}))
    return _CHANGED[record](Record(**fields))


def _model(old: Record) -> Joint:
    blend, calibration = old.process.posterior.blend, old.process.posterior.calibration
    schema, variances = old.process.posterior.schema, VarianceMap(*_variance_knots(calibration))
    posterior = Predictor(blend, schema, calibration=variances, gap_factor=calibration.gap_trust)
    noise, cells, y = _noise(calibration), old.process.cells, old.process.y
    rows = sites = Rows.of(cells, old.link.to_target(y))
    if len(y):
        f = posterior.marginals(cells)
        std = noise.predictive(f.gaussians, f.sources, Link(), np.ones(len(y))).noise_std()
        sites = Rows.of(cells, y, std)
        # Rounding must not move a target off its bound.
        for bound in (old.link.lower, old.link.upper):
            rows.y[y == old.link.to_latent(np.array(bound))] = bound
    summary = Summary(**vars(old.summary), updated_rows=len(y), history=())
    seen = Seen(old.novelty.reference, rows, np.ones(len(y), bool), sites)
    model = Model(
        posterior, noise, as_released(old.link), old.novelty, summary, seen, old.conformal
    )
    return Joint((model,), (summary.target,))


def _variance_knots(old: Record) -> tuple[Vector, Vector]:
    curved = np.geomspace(1, old.caution**4, _KNOTS) * old.usual
    capped = old.usual + np.geomspace(1 / old.caution, 1, _KNOTS) * _MOST_CAUTION / max(
        old.trust, 1
    )
    raw = np.unique(np.r_[0, curved, capped, VAST])
    tested = np.minimum(raw, old.usual)
    untested = max(old.trust, 1.0) * (raw - tested)
    wariness = np.clip((raw / old.usual) ** 0.25, 1, old.caution) if old.usual else 1.0
    wary = np.maximum(untested, np.minimum(wariness * untested, _MOST_CAUTION))
    return raw, old.trust * tested + wary


def _noise(old: Record) -> NoiseModel:
    logits, offsets, log_variances = old.coefficients.copy()
    log_variances[:, ONE] += 2 * np.log(old.scale)
    coefficients = np.vstack([logits, old.scale * offsets, log_variances])
    return NoiseModel(LIKELIHOODS[old.name], old.cues, coefficients, 0.0, old.floor, old.spread)


def _blend(old: Record) -> Process:
    if old.conditioned is None:
        return old.ensembles[0]
    shares = old.shares, old.sigma_shares
    blend = Blend(old.conditioned, old.ensembles, *shares, Box(old.low, old.high, old.fade_rate))
    return Veering(blend, old.veer) if old.veer.any() else blend


def _conditioned(old: Record) -> SparsePosterior:
    return SparsePosterior(
        Inducing(old.prior, old.anchors, old.to_basis), old.to_error, old.weights
    )


def _inputs(old: Record) -> Inputs:
    hats = old.hats._replace(height=_HAT_HEIGHT * old.hats.height)
    return Inputs(old.low, old.high, old.scales, old.hatted, hats, np.reshape(old.least_sigma, 1))


def _ensemble(old: Record) -> Ensemble:
    if not isinstance(old.network, MeanField):
        return Ensemble(old.network, old.inputs, old.weights, {})
    weights = {n: a.mT if "first" in n else a[..., None] for n, a in old.weights.items()}
    weights["noise"] = weights.pop("sigma")
    draws = {"first": old.noise["first"].T, "last": old.noise["last"].T[:, None]}
    return Ensemble(old.network, old.inputs, weights, draws)


_SAME_FIELDS: dict[str, Any] = {
    "Cues": Covariates,
    "Spread": ScaleMixture,
    "Calibration": Record,
    "Posterior": Record,
    "Summary": Record,
    "Updated": Record,
    "CategoryColumn": CategoryColumn,
    "Conformal": Conformal,
    "DateColumn": DateColumn,
    "Factor": Factor,
    "GaussianLastLayer": GaussianLastLayer,
    "GaussianProcess": GaussianProcess,
    "Hats": Hats,
    "Link": Link,
    "MeanField": MeanField,
    "Novelty": NoveltyByRows,
    "NumberColumn": NumberColumn,
    "Schema": Schema,
    "Scores": Scores,
    "SimulatedProcess": SimulatedProcess,
    "Spelling": Spelling,
}
_CHANGED: dict[str, Any] = {
    "Blend": _blend,
    "Conditioned": _conditioned,
    "Ensemble": _ensemble,
    "Inputs": _inputs,
    "Model": _model,
}
