"""Putting a fit's parts together, with what it says of itself."""

from dataclasses import replace

import numpy as np

from sbnn.encoding.novelty import Novelty
from sbnn.encoding.source import Source
from sbnn.fitting.calibration import Calibration
from sbnn.fitting.conditioning import ConditionedPrior
from sbnn.model.model import Model, Seen, Summary
from sbnn.training import devices
from sbnn.training.loop import History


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
    # Of a table too large to hold, this is the sample's estimate.
    censored = round(np.count_nonzero(data.sample.censoring) * data.total / data.sample.size)
    summary = Summary(
        str(target), data.total, 0, *facts, data.weight_unit, censored, source.classes
    )
    return Model(process, noise, data.link, novelty, summary, seen, rare=data.rare_values)
