"""Optimism (Efron, 1986): how much too small the held-out errors of rows are, when the prior's
parameters were fitted to those rows."""

from dataclasses import replace

import numpy as np

from sbnn.fitting.prior import PriorFit
from sbnn.priors.evidence import EVIDENCE_ROWS, Search
from sbnn.priors.gaussian_process import GaussianProcess
from sbnn.processes.sparse import Prior, choose_inducing, condition
from sbnn.rows import Rows
from sbnn.shapes import Vector

_FOLDS = 5
# With more rows than this for each parameter, the formula is as good as measuring the optimism.
_ROWS_A_PARAMETER = 6
# The c in exp(c · parameters / rows), measured on pure noise. Akaike's 2 assumes no hyperprior.
COST_OF_A_PARAMETER = 1.5
_FEWEST_ROWS = 10
# Folds are refitted until they hold about this many rows, which bounds the cost at any size.
_TESTED_ROWS = 200
# Past this optimism, free length scales must do clearly better than tied ones.
_SUSPECT, _CLEARLY = 3.0, 1.5


def check_optimism(prior_fit: PriorFit) -> tuple[PriorFit, Vector]:
    """The priors to use, and for each row of the sample the factor by which its held-out squared
    error is too small."""
    data, optimism = prior_fit.data, np.ones(prior_fit.data.sample.size)
    if prior_fit.searches:
        search, rows = prior_fit.searches[0], data.rows.take(slice(EVIDENCE_ROWS)).dealt(_FOLDS)
        factor = expected_optimism(search.process, rows)
        if data.likelihood.additive:
            search, factor = _checked(search, rows)
            prior_fit = PriorFit(data, (search.process,), (search,))
        optimism[np.flatnonzero(data.used)[: rows.size]] = factor
    return prior_fit, optimism


def expected_optimism(prior: Prior, rows: Rows) -> float:
    share = len(getattr(prior, "parameters", ())) / (rows.units.max() + 1)
    return float(np.exp(min(COST_OF_A_PARAMETER * share, 1)))


def _checked(search: Search, rows: Rows) -> tuple[Search, float]:
    """The search to use and its optimism, which is measured unless the parameters are few. If the
    length scales turn out to have picked columns by chance, they are tied together."""
    share = len(search.process.parameters) / (rows.units.max() + 1)
    if share < 1 / _ROWS_A_PARAMETER or rows.size < _FEWEST_ROWS:
        return search, expected_optimism(search.process, rows)
    blind, informed = _errors(search, rows)
    if blind > _SUSPECT * informed:
        tied = Search.afresh(replace(search.hyperprior, tied=True), rows)
        tied_blind, tied_informed = _errors(tied, rows)
        if tied_blind < _CLEARLY * blind:
            search, blind, informed = tied, tied_blind, tied_informed
    return search, max(blind / informed, 1.0)


def _errors(search: Search, rows: Rows) -> tuple[float, float]:
    """Held-out squared errors, with parameters refitted without each fold and fitted to all."""

    def squared_misses(process: GaussianProcess) -> Vector:
        inducing, noisy = choose_inducing(process, rows.x, rows.size), process.noise_variance
        held_out = condition(inducing, rows.with_noise(noisy), _FOLDS * rows.grouped)[1]
        return (held_out.mean - rows.y)[:, 0] ** 2 + 1e-14

    folds, blind = np.unique(rows.fold)[: -(-_FOLDS * _TESTED_ROWS // rows.size)], 0.0
    for fold in folds:
        refitted = Search.afresh(search.hyperprior, rows.take(rows.fold != fold))
        blind += squared_misses(refitted.process)[rows.fold == fold].sum()
    return float(blind), float(squared_misses(search.process)[np.isin(rows.fold, folds)].sum())
