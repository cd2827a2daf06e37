"""Fitting priors whose functions are logarithms or logits, by the evidence of sites."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from sbnn.errors import InputError
from sbnn.fitting.dataset import Dataset
from sbnn.fitting.prior import PriorFit
from sbnn.fitting.sites import sites_under
from sbnn.kernels.base import Expression
from sbnn.likelihoods.sites import SILENT
from sbnn.priors.evidence import EVIDENCE_ROWS, LEAST_NOISE, PILOT_ROWS, Search
from sbnn.priors.simulator import Simulator
from sbnn.processes.sparse import Prior
from sbnn.rows import Rows

# The sites and the kernel are fitted in turn. These are the rounds, and the evaluations in each.
_PILOT_ROUNDS, _ROUNDS, _EVALUATIONS = 2, 3, 12


def pilot(data: Dataset, stated: Expression | Simulator | None, seed: int) -> PriorFit:
    """Fit the priors on few rows. A `stated` kernel describes the logarithm or the logit."""
    if isinstance(stated, Simulator):
        raise InputError(
            f"A simulator cannot be the prior under the likelihood {data.likelihood.kind!r}."
        )
    rough = data.likelihood.first_sites(_head(data, PILOT_ROWS))
    searches = [Search.start(data.schema, own, stated) for own in _parts(data, rough, PILOT_ROWS)]
    return _alternated(
        PriorFit(data, _priors(data, searches, rough), tuple(searches)), PILOT_ROWS, _PILOT_ROUNDS
    )


def finished(prior_fit: PriorFit) -> PriorFit:
    # Each class costs a factorisation, so many classes get fewer rows.
    shared = prior_fit.data.likelihood.outputs if prior_fit.data.likelihood.classifies else 1
    return _alternated(prior_fit, int(EVIDENCE_ROWS / max(shared / 3, 1) ** (1 / 3)), _ROUNDS)


def _alternated(prior_fit: PriorFit, count: int, rounds: int) -> PriorFit:
    """Refit the sites and the kernels in turn. The sites hold all the noise, so none is fitted."""
    (data, priors, searches), sites = prior_fit, None
    rows = _head(data, count)
    for _ in range(rounds):
        sites, _ = sites_under(priors, data.likelihood, rows, sites)
        quiet = (
            each._replace(hyperprior=replace(each.hyperprior, most_noise=LEAST_NOISE))
            for each in searches
        )
        pairs = zip(quiet, _parts(data, sites, count), strict=True)
        searches = tuple(search.continued(own, _EVALUATIONS) for search, own in pairs)
        priors = _priors(data, searches, sites)
    return PriorFit(data, priors, searches)


def _head(data: Dataset, count: int) -> Rows:
    """The first rows, enough for about `count` to inform each function. Classes are sampled evenly,
    which changes only their base rates."""
    rows, likelihood = data.rows, data.likelihood
    if not likelihood.classifies:
        return rows.take(slice(count * likelihood.outputs**2))
    turn = pd.Series(rows.y[:, 0]).groupby(rows.y[:, 0]).cumcount().to_numpy()
    some = rows.take(np.sort(np.argsort(turn, kind="stable")[:count]))
    before, after = (
        likelihood.links(each, 0, np.inf)[0].encode(some).offset for each in (rows, some)
    )
    return some._replace(offset=some.offset + after - before)


def _parts(data: Dataset, sites: Rows, count: int) -> list[Rows]:
    """The sites that each search reads, without those that carry no information."""
    if data.likelihood.classifies:
        return [sites]
    parts = (sites.output(at) for at in range(data.likelihood.outputs))
    heard = ((part, np.flatnonzero(part.known_error[:, 0] ** 2 < SILENT / 10)) for part in parts)
    return [own.take(at[:count] if len(at) else slice(count)) for own, at in heard]


def _priors(data: Dataset, searches: Sequence[Search], sites: Rows) -> tuple[Prior, ...]:
    """A prior for each output, whose noise variance is the harmonic mean of its sites'."""
    priors = []
    for search, own in zip(searches, _parts(data, sites, sites.size), strict=True):
        precision = np.mean(1 / (own.known_error**2 + search.process.noise_variance))
        priors += [replace(search.process, noise_variance=float(1 / precision))] * own.y.shape[1]
    return tuple(priors)
