"""From a posterior that needs its rows to one that gives the same answers without them."""

from dataclasses import replace
from functools import partial

import numpy as np

from sbnn.distillation.absorbing import absorbed
from sbnn.distillation.inheritance import inherited
from sbnn.distillation.points import Surroundings
from sbnn.distillation.teacher import Teacher
from sbnn.distillation.teaching import Distiller
from sbnn.kernels.base import PerFeature
from sbnn.model.joint import Joint
from sbnn.model.model import Model
from sbnn.predictor.compact import Compact
from sbnn.predictor.reweighted import Reweighted
from sbnn.processes.ensemble import Ensemble
from sbnn.settings import Settings
from sbnn.threads import in_threads

# A cap on the rows times their features. Without it, 50,000 rows of 20,000 features fill 8 GB.
_MOST_CELLS = 10**8


def compact(joint: Joint, settings: Settings, start: Joint | None = None) -> Joint:
    """Distil each target's model, continuing from any `start`: the model before an update."""
    if not joint.holds_rows:
        return joint
    starts = start.models if start else [None] * len(joint.models)
    models = in_threads(partial(_compact, settings=settings), joint.models, starts)
    return replace(joint, models=tuple(models))


def _compact(model: Model, start: Model | None, settings: Settings) -> Model:
    model = replace(model, novelty=model.novelty.without_rows())
    predictor = absorbed(model.predictor, model.held.sites)
    if not (inheritance := inherited(model)):
        assert isinstance(predictor.function, Ensemble | Reweighted), "It may hold rows."
        return replace(model, predictor=predictor, seen=None)

    rng = np.random.default_rng([settings.seed, 7, model.summary.updated_rows])
    teacher = Teacher(predictor, model.noise, inheritance.noise_variances)
    around = _surroundings(model, inheritance.relevance, rng)
    distiller = Distiller(teacher, around, model.novelty, inheritance, rng, settings.deadline)
    if isinstance(before := model.predictor.function, Compact) and before.slopes is None:
        function, miss = distiller.corrected(before)
    else:
        earlier = start.predictor.function if start else None
        function, miss = distiller.taught(earlier if isinstance(earlier, Compact) else None)
    # The student's error in its teacher's mean is added to its variance.
    calibration = predictor.calibration.plus(miss)
    predictor = replace(predictor, function=function, calibration=calibration)
    return replace(model, predictor=predictor, seen=None)


def _surroundings(model: Model, relevance: PerFeature, rng: np.random.Generator) -> Surroundings:
    """The surroundings of the training rows, of any query rows, and of an update's sites."""
    seen = model.held
    rows = model.example_rows if seen.query is None else np.vstack([model.example_rows, seen.query])
    rows = rng.permutation(rows)[: _MOST_CELLS // len(relevance)]
    rows = np.vstack([rows, seen.sites.x])
    return Surroundings(model.schema, rows, relevance, seen.sites.size)
