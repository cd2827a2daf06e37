"""Taking in more rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sbnn import limits
from sbnn.errors import InputError, warn
from sbnn.fitting.dataset import Dataset
from sbnn.fitting.outliers import believable
from sbnn.fitting.stand_ins import propagate
from sbnn.likelihoods import Gaussians, candidates
from sbnn.model.model import Model
from sbnn.numerics.linalg import cholesky, inverse_factor, squared_norms
from sbnn.processes.blend import Blend
from sbnn.recipes.default import refit
from sbnn.rows import Rows, join
from sbnn.settings import Settings
from sbnn.shapes import Mask


def update(model: Model, new: Rows, labels: pd.Index, settings: Settings) -> Model:
    """A model that kept its fit's rows is fitted on, from where it stood. The rows that such a
    fit cannot read, or all if there is none, then condition the posterior exactly."""
    added = model.summary.updated_rows + new.size
    if added > limits.UPDATE_ROWS:
        raise InputError(f"Updates are past their limit of {limits.UPDATE_ROWS:,} rows. Fit anew.")
    rows = join([model.rows, new])
    believed = _believed(model, rows, labels)
    fresh, learned = new.take(believed[-new.size :]), believed & _readable(model, rows)
    _warn_of_costs(model, fresh, added)
    if model.kept and learned[-new.size :].any():
        rows, likelihood = rows.dealt(model.kept.folds), candidates(settings.likelihood)[0]
        sample = rows, learned, learned, int(learned.sum()), rows.size
        data = Dataset(model.schema, likelihood, model.link, *sample, model.kept.query)
        settings = replace(settings, seed=settings.seed + 2 * added, checkpoint=None)
        model = refit(model, data, fresh.size, settings)

    least = float(fresh.y.min(initial=model.summary.least_seen))
    most = float(fresh.y.max(initial=model.summary.most_seen))
    summary = replace(model.summary, updated_rows=added, least_seen=least, most_seen=most)
    parts = model.posterior, model.noise, model.link, model.novelty.including(fresh.x), summary
    # All rows share the guesses for a first gap, so one such row must not settle them.
    first_gap = np.any(model.schema.never_seen(rows.x) & np.isnan(rows.x), axis=1)
    stand_ins = _stand_ins(model, rows.take(believed & ~learned & ~first_gap))
    return Model(*parts, rows, believed, stand_ins, model.kept)


def _believed(model: Model, rows: Rows, labels: pd.Index) -> Mask:
    """Where the fit's rows are gone, draws from the model stand in for them."""
    cells = model.novelty.reference[: 0 if model.kept else None]
    drawn = Rows.of(cells, model.predictive(cells).sample()[:, 0])
    earlier = np.r_[np.ones(drawn.size, bool), model.believed]
    return believable(model.schema, join([drawn, rows]), labels, earlier)[drawn.size :]


def _readable(model: Model, rows: Rows) -> Mask:
    """The fit's own rows, and later ones with familiar cells that the networks do not clip."""
    if not (model.kept and (blend := model.layer(Blend))):
        return np.zeros(rows.size, bool)
    readable, x = ~model.schema.never_seen(rows.x).any(axis=1), model.schema.features(rows.x)
    for ensemble in blend.ensembles:
        readable &= np.all(x == np.clip(x, ensemble.inputs.low, ensemble.inputs.high), axis=1)
    return readable | (np.arange(rows.size) < model.summary.rows)


def _stand_ins(model: Model, given: Rows) -> Rows:
    if not given.size:
        return given
    rows, posterior = model.link.encode(given).with_noise(model.noise.floor), model.posterior
    before, covariance = posterior.marginals(rows.x), posterior.covariance(rows.x, rows.x)

    def cavity(sites: Rows) -> Gaussians:
        whitening = inverse_factor(cholesky(covariance + np.diag(sites.variance.ravel())))
        total = 1 / squared_norms(whitening.T).reshape(sites.y.shape)
        pull = whitening @ (sites.y - before.mean).ravel() @ whitening
        variance = np.maximum(total - sites.variance, 1e-9 * total)
        return Gaussians(sites.y - total * pull.reshape(total.shape), variance)

    likelihood, noise = model.noise.likelihood, model.noise(before.sources)
    first = likelihood.stand_ins(rows, before.gaussians, noise, before.variance)
    return propagate(likelihood, rows, noise, first, cavity)


def _warn_of_costs(model: Model, new: Rows, added: int) -> None:
    lower, upper = model.predictive(new.x).interval(0.99).T
    missed, fitted = int(np.sum((new.y[:, 0] < lower) | (new.y[:, 0] > upper))), model.summary.rows
    reason = ""
    if 2 * added > min(fitted, limits.UPDATE_ROWS):
        reason = f"updates have added {added:,} rows to the {fitted:,} of the fit"
    elif missed > max(2, 0.1 * new.size):
        reason = f"{missed} of the {new.size} new rows fell outside their 99% intervals"
    elif model.novelty.unfamiliar(new.x).any():
        reason = "the new rows hold a level, a gap or a changed constant that only a fit can learn"
    if reason:
        warn(f"A new fit on all rows is due: {reason}.")
    if model.kept and model.rows.take(slice(fitted)).grouped and not new.group.all():
        warn("The fit had groups and the new rows have none, so each is taken as a new group.")
    if model.conformal:
        warn("The conformal calibration no longer holds, and was dropped. Call calibrate again.")
