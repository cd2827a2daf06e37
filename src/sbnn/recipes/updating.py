"""Taking in more rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sbnn import limits
from sbnn.distributions import Intercepts
from sbnn.distributions.scores import ranks
from sbnn.encoding.source import Source
from sbnn.errors import InputError, warn
from sbnn.fitting.choice import noises
from sbnn.fitting.dataset import Dataset, as_stated
from sbnn.fitting.outliers import believable
from sbnn.fitting.sites import propagate
from sbnn.likelihoods import Gaussians
from sbnn.likelihoods.widened import Widened
from sbnn.model.joint import Joint
from sbnn.model.model import Model, Summary
from sbnn.numerics.linalg import squared_norms
from sbnn.processes.base import whitenings
from sbnn.processes.blend import Blend
from sbnn.recipes.default import fit_read, refit
from sbnn.rows import Rows, join
from sbnn.settings import Settings
from sbnn.shapes import Mask


def update(joint: Joint, new: Rows, labels: pd.Index, settings: Settings) -> Joint:
    """A model that kept its fit's rows is fitted on, from where it stood. The rows that such a
    fit cannot read, or all if there is none, then condition the posterior exactly."""
    first = joint.models[0]
    added = first.summary.updated_rows + new.size
    outputs = 1 if first.kept else first.noise.likelihood.outputs
    if added > (limit := int(limits.UPDATE_ROWS / np.sqrt(outputs))):
        raise InputError(f"Updates are past their limit of {limit:,} rows. Fit anew.")
    if first.schema.directions is not None and not first.kept:
        raise InputError(
            f"A monotone model of over {limits.KEPT_ROWS:,} rows cannot take in more and keep its "
            "directions. Fit anew."
        )
    each = [join([model.rows, new.output(at)]) for at, model in enumerate(joint.models)]
    each = [
        rows._replace(x=each[0].x).dealt(first.kept.folds if first.kept else 1) for rows in each
    ]
    believed = [
        _believed(model, rows, labels) for model, rows in zip(joint.models, each, strict=True)
    ]
    fresh = [new.output(at).take(own[-new.size :]) for at, own in enumerate(believed)]
    before, joint = joint, replace(joint, models=tuple(map(_ready_for, joint.models, fresh)))
    for model, own in zip(joint.models, fresh, strict=True):
        _warn_of_costs(model, own, added)

    readable = np.all([_readable(model, each[0]) for model in joint.models], axis=0)
    learned = [own & readable for own in believed]
    if first.kept and np.any(learned, axis=0)[-new.size :].any():
        settings = replace(settings, seed=settings.seed + 2 * added, checkpoint=None)
        datasets = list(map(_dataset, joint.models, each, learned, settings.of_each(joint.targets)))
        widened = any(isinstance(model.noise.likelihood, Widened) for model in joint.models)
        # Networks that have seen the latest rows cannot be validated on them.
        if widened or joint.schema.time is not None:
            joint = _fitted_anew(joint, datasets, settings)
        else:
            joint = refit(joint, datasets, max(rows.size for rows in fresh), settings)
    models = []
    for at, model in enumerate(joint.models):
        summary = _counting(before.models[at].summary, fresh[at], added, model.summary)
        model = replace(model, summary=summary, novelty=model.novelty.including(fresh[at].x))
        models.append(_holding(model, each[at], believed[at], learned[at]))
    return replace(joint, models=tuple(models))


def _ready_for(model: Model, new: Rows) -> Model:
    """Widened, and with its ceiling raised to the largest size among the new rows."""
    model, rates = model.widened_for(new), new.y[:, 0] / model.schema.exposure(new.x)
    if not isinstance(link := model.link, Intercepts):
        return model
    ceiling = max(link.ceiling, float(np.log(rates.max(initial=1e-300))))
    return replace(model, link=replace(link, ceiling=ceiling))


def _counting(old: Summary, new: Rows, added: int, refitted: Summary) -> Summary:
    least, most = float(new.y.min(initial=old.least_seen)), float(new.y.max(initial=old.most_seen))
    return replace(refitted, rows=old.rows, updated_rows=added, least_seen=least, most_seen=most)


def _holding(model: Model, rows: Rows, believed: Mask, learned: Mask) -> Model:
    # Like rows share the guesses for a first gap, so one of them must not settle those.
    first_gap = np.any(model.schema.never_seen(rows.x) & np.isnan(rows.x), axis=1)
    # Conditioning a monotone mean could bend it back.
    free = model.schema.directions is None
    sites = _stand_ins(model, rows.take(believed & ~learned & ~first_gap & free))
    return replace(model, rows=rows, believed=believed, sites=sites, conformal=None)


def _dataset(model: Model, rows: Rows, learned: Mask, settings: Settings) -> Dataset:
    assert model.kept
    sample, keys = (rows, learned, learned, int(learned.sum()), rows.size), np.arange(rows.size)
    data = Dataset(
        model.schema, model.noise.likelihood, model.link, *sample, model.kept.query, keys
    )
    return replace(
        data, likelihood=noises(data, settings)[0], weight_unit=model.summary.weight_unit
    )


def _fitted_anew(joint: Joint, datasets: list[Dataset], settings: Settings) -> Joint:
    """With each likelihood chosen again, so that it can give all the values seen."""
    possible = np.hstack([data.sample.y for data in datasets])
    source = Source(lambda: iter(()), {}, joint.schema.form, joint.targets, None, possible)
    datasets = list(map(as_stated, datasets, settings.of_each(joint.targets)))
    return fit_read(source, datasets, settings, lambda stage, share: None)


def _believed(model: Model, rows: Rows, labels: pd.Index) -> Mask:
    """Where the fit's rows are gone, draws from the model stand in for them."""
    if model.summary.classes:
        return np.ones(rows.size, bool)
    cells = model.novelty.reference[: 0 if model.kept else None]
    drawn = Rows.of(cells, model.predictive(cells).sample()[:, 0])
    earlier = np.r_[np.ones(drawn.size, bool), model.believed]
    return believable(model.schema, join([drawn, rows]), labels, earlier)[drawn.size :]


def _readable(model: Model, rows: Rows) -> Mask:
    """The fit's own rows, and later ones with familiar cells that the networks do not clip."""
    if not model.kept:
        return np.zeros(rows.size, bool)
    schema, x = model.schema, model.schema.features(rows.x)
    readable = ~np.any(schema.never_seen(rows.x) | schema.moved(rows.x), axis=1)
    for ensemble in model.layers(Blend)[0].ensembles if schema.directions is None else ():
        inside = x == np.clip(x, ensemble.inputs.low, ensemble.inputs.high)
        readable &= np.all(inside | schema.temporal | (schema.roles == "code"), axis=1)
    return readable | (np.arange(rows.size) < model.summary.rows)


def _stand_ins(model: Model, given: Rows) -> Rows:
    if not given.size:
        return given
    rows = model.link.encode(given._replace(exposure=model.schema.exposure(given.x)))
    rows, posterior = rows.with_noise(model.noise.floor), model.posterior
    before, covariances = posterior.marginals(rows.x), posterior.covariances(rows.x, rows.x)

    def cavity(sites: Rows) -> Gaussians:
        whitening = whitenings(covariances, sites)
        total = 1 / squared_norms(whitening.mT).T
        pull = (whitening.mT @ (whitening @ (sites.y - before.mean).T[..., None]))[..., 0].T
        return Gaussians(sites.y - total * pull, np.maximum(total - sites.variance, 1e-9 * total))

    likelihood, noise = model.noise.likelihood, model.noise(before.sources)
    first = likelihood.sites(rows, before.gaussians, noise, rows.as_sites(*before.gaussians))
    return propagate(likelihood, rows, first, cavity, lambda _: noise)[0]


def _warn_of_costs(model: Model, new: Rows, added: int) -> None:
    missed, fitted = 0, model.summary.rows
    if not model.summary.classes:
        low, high = ranks(model.predictive(new.x), new)
        missed = int(np.sum((high < 0.005) | (low > 0.995)))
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
