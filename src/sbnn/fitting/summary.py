"""Putting a fit's parts together, with what it says of itself."""

import numpy as np

from sbnn.fitting.calibration import Calibration
from sbnn.fitting.dataset import Dataset
from sbnn.inference import devices
from sbnn.inference.training import History
from sbnn.model.model import Model, Summary
from sbnn.processes.sparse import Prior
from sbnn.tables.novelty import Novelty


def summarised(
    data: Dataset, prior: Prior, target: str, history: tuple[History, ...], fitted: Calibration
) -> Model:
    process, noise, scores = fitted
    y, none = data.sample.y[data.believed], data.sample.take(slice(0))
    described = prior.in_user_units(data.schema, float(data.link.slope(np.median(y))))
    facts = float(y.min()), float(y.max()), described, devices.describe(), scores, history
    novelty = Novelty.learn(data.schema, data.given.x, prior.relevance)
    summary = Summary(target, data.total, 0, *facts)
    return Model(process, noise, data.link, novelty, summary, none, data.believed[:0], none)
