"""How much a prior that was fitted to all rows flatters its own held-out errors."""

from dataclasses import replace

import numpy as np

from sbnn.priors.base import Observations
from sbnn.priors.conditioning import choose_anchors, condition
from sbnn.priors.evidence import Hyperprior, best_start, maximise_evidence
from sbnn.priors.gaussian_process import GaussianProcess
from sbnn.shapes import Positions, Vector

_FOLDS = 5
_FEWEST_ROWS, _MOST_ROWS = 10, 450
# Past this optimism, free length scales must do clearly better than tied ones.
_SUSPECT, _CLEARLY = 3.0, 1.5


def cross_examined(
    fitted: GaussianProcess, belief: Hyperprior, data: Observations, keys: np.ndarray
) -> tuple[GaussianProcess, float]:
    """The process to use, and the factor by which its held-out squared errors are too small.

    With few parameters a row, that is estimated from their number. With many it is measured, by
    fitting anew without each fold. If the length scales then turn out to have picked columns by
    chance, they are tied together instead.
    """
    distinct, unit = np.unique(keys, return_inverse=True)
    if len(fitted.parameters) < len(distinct) / 6 or not _FEWEST_ROWS <= len(keys) <= _MOST_ROWS:
        freedom = belief.freedom(fitted.parameters)
        return fitted, float(np.exp(2 * min(freedom / len(distinct), 0.5)))
    blind, informed = _errors(fitted, belief, data, unit)
    if blind > _SUSPECT * informed:
        tied = replace(belief, tied=True)
        plain = _fit(tied, data)
        plain_blind, plain_informed = _errors(plain, tied, data, unit)
        if plain_blind < _CLEARLY * blind:
            fitted, blind, informed = plain, plain_blind, plain_informed
    return fitted, max(blind / informed, 1.0)


def _errors(
    fitted: GaussianProcess, belief: Hyperprior, data: Observations, units: Positions
) -> tuple[float, float]:
    """Held-out squared errors: with parameters that never saw a row's fold, and with `fitted`'s."""
    folds, grouped = units % _FOLDS, units.max() + 1 < len(units)

    def squared_misses(process: GaussianProcess) -> Vector:
        anchors = choose_anchors(process, data.features, len(data.y))
        _, held_out = condition(process, data, anchors, folds, _FOLDS * grouped, grouped)
        return (held_out.mean - data.y) ** 2 + 1e-14

    blind = 0.0
    for fold in np.unique(folds):
        others = data.take(np.flatnonzero(folds != fold))
        blind += squared_misses(_fit(belief, others))[folds == fold].sum()
    return float(blind), float(squared_misses(fitted).sum())


def _fit(belief: Hyperprior, data: Observations) -> GaussianProcess:
    return maximise_evidence(best_start(belief, data), belief, data, 40)[0]
