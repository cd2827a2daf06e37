"""Assembling a `Model`, and its summary, from the parts of a fit."""

from dataclasses import replace

import numpy as np

from sbnn.encoding.clusters import Clusters
from sbnn.encoding.novelty import Novelty
from sbnn.encoding.source import Source
from sbnn.fitting.calibration import Calibration
from sbnn.fitting.conditioning import ConditionedPrior
from sbnn.fitting.dataset import Dataset
from sbnn.model.model import Model, Seen, Summary
from sbnn.rows import row_keys
from sbnn.training import devices
from sbnn.training.loop import History

_DRAWN = 4000


def summarised(
    conditioned: ConditionedPrior,
    source: Source,
    at: int,
    history: tuple[History, ...],
    fitted: Calibration,
    compiled: bool,
) -> Model:
    """The model of the target `at` this position."""
    data, (process, noise, scores), target = conditioned.data, fitted, source.targets[at]
    y, seen = data.sample.y[data.inliers], Seen.nothing(len(data.schema.columns))
    seen = replace(seen, inputs=data.given.x, query=data.query)
    prior = conditioned.priors[0].in_user_units(data.schema, float(data.link.slope(np.median(y))))
    facts = float(y.min()), float(y.max()), prior, devices.describe(compiled), scores, history
    novelty = Novelty.learn(data.schema, data.given.x, conditioned.relevance, data.total)
    # For a table too large to hold, this count is estimated from the sample.
    censored = round(np.count_nonzero(data.sample.censoring) * data.total / data.sample.size)
    summary = Summary(
        str(target), data.total, 0, *facts, data.weight_unit, censored, source.classes
    )
    population = _population(data, novelty) if np.ptp(data.given.weight) else None
    return Model(
        process, noise, data.link, novelty, summary, seen, None, data.rare_values, population
    )


def _population(data: Dataset, novelty: Novelty) -> Clusters:
    """Clusters of the rows after systematic resampling by their weights."""
    rows = data.given.take(slice(data.fair))
    steps = (np.arange(_DRAWN) + 0.5) / _DRAWN * rows.weight.sum()
    drawn = np.bincount(np.searchsorted(rows.weight.cumsum(), steps), minlength=rows.size)
    _, firsts, copy_of = np.unique(row_keys(rows.x[drawn > 0]), True, True)
    counts = np.bincount(copy_of, drawn[drawn > 0])
    return Clusters.learn(data.schema, rows.x[drawn > 0][firsts], counts, novelty.weights)
