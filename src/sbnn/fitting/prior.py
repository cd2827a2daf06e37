"""Fitting the prior to the sample, and with it the scale of the target."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sbnn.fitting import target
from sbnn.kernels import Linear, Matern
from sbnn.kernels.base import Expression
from sbnn.predictive import Link
from sbnn.priors.base import Observations
from sbnn.priors.conditioning import choose_anchors, condition
from sbnn.priors.evidence import (
    LEAST_NOISE,
    Hyperprior,
    best_start,
    log_evidence,
    maximise_evidence,
)
from sbnn.priors.gaussian_process import GaussianProcess
from sbnn.priors.optimism import cross_examined
from sbnn.priors.simulator import SimulatedProcess, Simulator
from sbnn.shapes import Features, Vector
from sbnn.tables.schema import Schema

_PILOT_ROWS, _EVIDENCE_ROWS, _MANY_ROWS = 300, 800, 10_000
Process = GaussianProcess | SimulatedProcess


class Measured(NamedTuple):
    """Rows in random order, with the target and its known error in the user's units.

    Rows with the same one of `keys` are held out together.
    """

    features: Features
    y: Vector
    y_std: Vector
    keys: np.ndarray

    def latent(self, link: Link, rows: int | None = None) -> Observations:
        x, y, y_std = (part[:rows] for part in self[:3])
        return Observations(x, link.to_latent(y), (y_std / link.slope(y)) ** 2)


def default_kernel() -> Expression:
    """Smooth in each column on its own scale, around a plane."""
    return Matern() + Linear(amplitude=0.3)


class FittedPrior(NamedTuple):
    """Fitting it to all rows has shrunk held-out squared errors by the factor `optimism`."""

    process: Process
    link: Link
    optimism: float = 1.0


def fit_prior(
    prior: Expression | Simulator,
    stated: bool,
    schema: Schema,
    rows: Measured,
    link: Link,
    seed: int,
) -> FittedPrior:
    """A `stated` prior is about the target in the user's units, so its link stays linear."""
    if isinstance(prior, Simulator):
        process = SimulatedProcess(prior, schema, link, seed)
        return FittedPrior(process.fitted(rows.latent(link, _EVIDENCE_ROWS)), link)

    unit = link.unit * link.scale if stated else 1.0
    start = GaussianProcess.bind(
        prior, schema, rows.features, link.to_latent(rows.y), unit, not stated
    )
    # A handful of rows can be explained exactly in many ways, none of them to be believed.
    belief, pilot = (
        Hyperprior(start, firmness=1 + 150 / len(rows.y) ** 2),
        rows.latent(link, _PILOT_ROWS),
    )
    fitted, evidence = maximise_evidence(best_start(belief, pilot), belief, pilot, 50)
    if not stated and (candidates := target.logarithmic_links(rows.y, link)):
        fitted, link = _consider_logarithm(fitted, evidence, belief, rows, link, candidates)

    data, y = rows.latent(link, _EVIDENCE_ROWS), rows.y[:_PILOT_ROWS]
    error = _trial(_spectrum(fitted, pilot.features), y, link)[1] / link.slope(np.median(y))
    # Rounding is noise. Without it as a floor, repeated rows would drive the noise to zero.
    least_noise = max(LEAST_NOISE, target.rounding_step(rows.y, link, error) ** 2 / 12)
    belief = replace(belief, least_noise=least_noise)
    if len(rows.y) > _PILOT_ROWS or fitted.noise_variance < least_noise:
        # More rows can reveal a wave that the pilot took for noise.
        if fitted.noise_variance > 0.7:
            fitted = best_start(belief, data)
        elif fitted.noise_variance < 1e-3:
            fitted = _with_enough_noise(fitted, data)
        fitted, _ = maximise_evidence(fitted, belief, data, 15 if len(rows.y) < _MANY_ROWS else 30)
    if (side := target.censored_side(rows.y[: len(data.y)], link)).any():
        for _ in range(2):
            fitted, _ = maximise_evidence(fitted, belief, uncensored(fitted, data, side), 10)
    fitted, optimism = cross_examined(fitted, belief, data, rows.keys[: len(data.y)])
    return FittedPrior(fitted, link, optimism)


def _with_enough_noise(pilot: GaussianProcess, data: Observations) -> GaussianProcess:
    """A pilot that met no conflicting rows finds no noise, and from there a search goes astray."""
    noisier = replace(pilot, noise_variance=1e-2)
    return max((pilot, noisier), key=lambda process: log_evidence(process, data))


def uncensored(prior: Process, data: Observations, side: Vector) -> Observations:
    """`data`, with each target on a bound replaced by its Gaussian stand-in."""
    cut, y, known = side != 0, data.y.copy(), data.known_variance.copy()
    anchors = choose_anchors(prior, data.features[:1000], 300)
    for _ in range(6):
        _, held = condition(prior, Observations(data.features, y, known), anchors, np.zeros(0, int))
        noise = prior.noise_variance + data.known_variance[cut]
        values, variances = target.stand_ins(
            data.y[cut], side[cut], held.mean[cut], held.variance[cut] + noise
        )
        # Half steps in precision, since all rows move at once.
        old, new = 1 / (prior.noise_variance + known[cut]), 1 / (noise + variances)
        y[cut] = (old * y[cut] + new * values) / (old + new)
        known[cut] = np.maximum(2 / (old + new) - prior.noise_variance, 0)
    return Observations(data.features, y, known)


def _consider_logarithm(
    fitted: GaussianProcess,
    evidence: float,
    belief: Hyperprior,
    rows: Measured,
    linear: Link,
    candidates: list[Link],
) -> tuple[GaussianProcess, Link]:
    """The best logarithm, if it makes the targets clearly likelier and predicts them no worse."""
    x, y = rows.features[:_PILOT_ROWS], rows.y[:_PILOT_ROWS]
    spectrum = _spectrum(fitted, x)
    trials = [_trial(spectrum, y, link) for link in candidates]
    # The plain logarithm keeps predictions positive, so it wins close calls.
    bonus = [3.0 * (link.origin < rows.y.min()) for link in candidates]
    link = candidates[int(np.argmax([t[0] + b for t, b in zip(trials, bonus, strict=True)]))]
    start = replace(fitted, noise_variance=max(fitted.noise_variance, 1e-3))
    refitted, gained = maximise_evidence(start, belief, rows.latent(link, _PILOT_ROWS), 30)
    gain = gained - evidence + np.sum(np.log(linear.slope(y) / link.slope(y)))
    error = _trial(_spectrum(refitted, x), y, link)[1]
    # With many rows a mixture learns a mild skew itself, and the mean is best fitted directly.
    needed = 3 + len(y) * (0.05 if len(rows.y) < _MANY_ROWS else 0.3)
    if gain > needed and error < 1.1 * _trial(spectrum, y, linear)[1]:
        return refitted, link
    return fitted, linear


def _spectrum(process: GaussianProcess, x: Features) -> tuple[Vector, Features]:
    return np.linalg.eigh(process.covariance(x, x))


def _trial(spectrum: tuple[Vector, Features], y: Vector, link: Link) -> tuple[float, float]:
    """With amplitude and noise refitted: the evidence for `y`, and its leave-one-out RMSE."""
    values, vectors = spectrum
    z = link.to_latent(y)
    totals = np.maximum(values, 0) + values.mean() * np.logspace(-9, 1, 41)[:, None]
    sizes = np.mean((z @ vectors) ** 2 / totals, axis=1) + 1e-300
    evidence = -0.5 * (len(y) * np.log(sizes) + np.log(totals).sum(axis=1))
    best = evidence.argmax()
    precision = vectors**2 @ (1 / totals[best])
    held_out = z - vectors @ (z @ vectors / totals[best]) / precision
    error = np.sqrt(np.mean((link.moments(held_out, sizes[best] / precision)[0] - y) ** 2))
    return float(evidence[best] - np.log(link.slope(y)).sum()), float(error)
