"""Fitting the prior of a function with added noise, and with it the scale of the target."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from sbnn.distributions import Link
from sbnn.fitting.dataset import Dataset
from sbnn.fitting.sites import sites_under
from sbnn.kernels.base import Expression
from sbnn.likelihoods.mixture_noise import is_gaussian, rounding_step
from sbnn.priors.evidence import EVIDENCE_ROWS, PILOT_ROWS, Search
from sbnn.priors.gaussian_process import GaussianProcess
from sbnn.priors.simulator import SimulatedProcess, Simulator
from sbnn.priors.undetected import with_undetected
from sbnn.processes.sparse import Prior
from sbnn.rows import Rows
from sbnn.shapes import Features, Vector
from sbnn.threads import in_threads

# From this many rows, the prior's fit is a small part of the time, and gets twice the evaluations.
_MANY_ROWS = 10_000
# Log evidence that a logarithm must add: in all, and for each row. With many rows a mixture
# learns a mild skew itself, and the mean is best fitted directly.
_GAIN, _GAIN_A_ROW, _GAIN_A_ROW_OF_MANY = 3.0, 0.05, 0.3
# The variance of a logit's site at a chance of ½, which is 1 / (p (1 - p)).
_EVEN_ODDS = 4.0
_HEAD = slice(EVIDENCE_ROWS)


class PriorFit(NamedTuple):
    """The data with its link chosen, a prior for each output, and the searches that found them."""

    data: Dataset
    priors: tuple[Prior, ...]
    searches: tuple[Search, ...]


def pilot(
    data: Dataset, stated: Expression | Simulator | None, seed: int, bend: bool = True
) -> PriorFit:
    """Fit the prior on few rows, and with `bend` consider a log scale. A `stated` prior is about
    the target in the user's units, so it keeps the linear link."""
    link = data.link
    if isinstance(stated, Simulator):
        process = SimulatedProcess(stated, data.schema, link, seed, keep_signs=True)
        return PriorFit(data, (process.fitted(data.rows.take(_HEAD)),), ())
    search = Search.start(data.schema, data.rows, stated, link.unit * link.scale)
    search = search if stated else search.smoothed(data.rows.take(slice(PILOT_ROWS)))
    curves = data.likelihood.links(data.given, link.lower, link.upper)[1:]
    # Exposures, borrowed parts, effects and monotone means all need the target's own scale.
    added = data.schema.exposed, data.borrowed, data.effects, data.schema.directions
    if curves and bend and not stated and all(part is None for part in added):
        search, link = _consider_logarithm(search, data, curves)
    return PriorFit(
        data if link is data.link else replace(data, link=link), (search.process,), (search,)
    )


def with_likelier_features(datasets: list[Dataset]) -> list[Dataset]:
    """Keep the whitening of collinear columns only if it raises the evidence. Between sensors that
    measure the same thing, say, it amplifies noise."""
    if not datasets[0].schema.whitening:
        return datasets

    def evidence(data: Dataset) -> float:
        rows = data.rows.take(slice(PILOT_ROWS))
        return Search.start(data.schema, data.likelihood.first_sites(rows)).evidence

    schema = replace(datasets[0].schema, whitening=None)
    plain = [replace(data, schema=schema) for data in datasets]
    return max(plain, datasets, key=lambda each: sum(in_threads(evidence, each)))


def finished(prior_fit: PriorFit) -> PriorFit:
    if not prior_fit.searches:
        return prior_fit
    data, (search,) = prior_fit.data, prior_fit.searches
    y, link, rows = data.given.y[:, 0] / data.given.exposure, data.link, data.rows.take(_HEAD)
    squares = _trial(_spectrum(search, rows), y[:PILOT_ROWS], link)[1]
    error = np.sqrt(squares.mean()) / link.slope(np.median(y))
    # Rounding is noise. Without it as a floor, repeated rows would drive the noise to zero.
    rounding = rounding_step(y, link, error) ** 2 / 12
    least_noise = max(search.hyperprior.least_noise, rounding)
    evaluations = 15 if len(y) < _MANY_ROWS else 30
    pilots = search.pilots(rows, float(error))
    searches = (each.extended(rows, least_noise, evaluations) for each in pilots)
    search = max(searches, key=lambda each: each.evidence)
    return settled(PriorFit(data, (search.process,), (search,)), EVIDENCE_ROWS)


def settled(prior_fit: PriorFit, count: int) -> PriorFit:
    """Refit the prior to the sites of the first `count` rows, if those rows are not Gaussian."""
    data, (search,) = prior_fit.data, prior_fit.searches
    rows = data.rows.take(slice(count))
    for _ in range(0 if is_gaussian(data.likelihood, rows) else 2):
        sites, _ = sites_under([search.process], data.likelihood, rows)
        # The evidence fits the noise itself.
        excess = np.maximum(sites.known_error**2 - search.process.noise_variance, 0)
        search = search.continued(sites._replace(known_error=np.sqrt(excess)), 10)
    return PriorFit(data, (search.process,), (search,))


def widened(prior_fit: PriorFit) -> PriorFit:
    """Add variance for effects that the rows could not detect. Classes still share one prior."""
    data, wider = prior_fit.data, {}
    for prior, search in zip(dict.fromkeys(prior_fit.priors), prior_fit.searches, strict=True):
        # Well-separated classes have vague sites, though their effects are clear. So σ² is fixed.
        noise = _EVEN_ODDS if data.likelihood.classifies else prior.noise_variance
        precision, start = min(data.rows.size, EVIDENCE_ROWS) / noise, search.hyperprior.start
        wider[prior] = with_undetected(cast(GaussianProcess, prior), start, data.schema, precision)
    return prior_fit._replace(priors=tuple(map(wider.__getitem__, prior_fit.priors)))


def _consider_logarithm(plain: Search, data: Dataset, curves: list[Link]) -> tuple[Search, Link]:
    """The best logarithm, if it makes the targets clearly likelier and raises their held-out
    squared errors by under one standard error."""
    pilot = data.given._replace(x=data.rows.x).take(slice(PILOT_ROWS))
    y, line, spectrum = pilot.y[:, 0], data.link, _spectrum(plain, pilot)
    # The plain logarithm keeps predictions positive, so it wins close calls.
    link = max(curves, key=lambda c: _trial(spectrum, y, c)[0] + _GAIN * (c.origin < line.origin))
    start = replace(plain.process, noise_variance=max(plain.process.noise_variance, 1e-3))
    curved = plain._replace(process=start).continued(link.encode(pilot), 30)
    gain = curved.evidence - plain.evidence + np.sum(np.log(line.slope(y) / link.slope(y)))
    needed = _GAIN + len(y) * (_GAIN_A_ROW if data.given.size < _MANY_ROWS else _GAIN_A_ROW_OF_MANY)
    excess = _trial(_spectrum(curved, pilot), y, link)[1] - _trial(spectrum, y, line)[1]
    # Allowing two cut a few tables' errors by up to 4%, but made one extrapolation far worse.
    better = gain > needed and excess.mean() < excess.std() / np.sqrt(len(y))
    return (curved, link) if better else (plain, line)


def _spectrum(search: Search, rows: Rows) -> tuple[Vector, Features]:
    return np.linalg.eigh(search.process.covariance(rows.x[:PILOT_ROWS], rows.x[:PILOT_ROWS]))


def _trial(spectrum: tuple[Vector, Features], y: Vector, link: Link) -> tuple[float, Vector]:
    """The log evidence for `y` under `link`, with the amplitude and the noise refitted, and its
    leave-one-out squared errors."""
    values, vectors = spectrum
    z = link.to_latent(y)
    totals = np.maximum(values, 0) + values.mean() * np.logspace(-9, 1, 41)[:, None]
    sizes = np.mean((z @ vectors) ** 2 / totals, axis=1) + 1e-300
    evidence = -0.5 * (len(y) * np.log(sizes) + np.log(totals).sum(axis=1))
    best = evidence.argmax()
    precision = vectors**2 @ (1 / totals[best])
    held_out = z - vectors @ (z @ vectors / totals[best]) / precision
    squares = (link.moments(held_out, sizes[best] / precision)[0] - y) ** 2
    return float(evidence[best] - np.log(link.slope(y)).sum()), squares
