"""Updating a fitted model with more rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sbnn import limits
from sbnn.distillation.absorbing import for_conditioning
from sbnn.distributions import Intercepts
from sbnn.distributions.rare import RareValues
from sbnn.distributions.scores import ranks
from sbnn.encoding.source import Source
from sbnn.errors import warn
from sbnn.fitting.choice import noises
from sbnn.fitting.dataset import Dataset, as_stated
from sbnn.fitting.outliers import Verdict, judged
from sbnn.fitting.sites import propagate
from sbnn.likelihoods import Gaussians
from sbnn.likelihoods.sites import next_sites
from sbnn.likelihoods.widened import Widened
from sbnn.model.joint import Joint
from sbnn.model.model import Model, Summary
from sbnn.numerics.linalg import squared_norms
from sbnn.predictor.compact import Compact
from sbnn.priors import Formula
from sbnn.processes.base import whitenings
from sbnn.processes.blend import Blend
from sbnn.recipes.default import fit_read, refit
from sbnn.rows import Rows, join
from sbnn.settings import Settings
from sbnn.shapes import Mask


def room_in(joint: Joint) -> int:
    """How many more rows an exact update can take. Its cost is cubic in them for each output."""
    first = joint.models[0]
    outputs = 1 if first.held.kept else first.noise.likelihood.outputs
    taken = first.summary.updated_rows if first.seen else 0
    return int(limits.UPDATE_ROWS / np.sqrt(outputs)) - taken


def update(joint: Joint, new: Rows, labels: pd.Index, settings: Settings) -> Joint:
    """Continue the fit on all rows, if the model kept them. Any new rows that this cannot use, or
    all of them if no rows were kept, then condition the posterior exactly."""
    first = joint.models[0]
    kept, added = first.held.kept, first.summary.updated_rows + new.size
    each = [join([model.held.rows, new.output(at)]) for at, model in enumerate(joint.models)]
    each = [rows._replace(x=each[0].x).dealt(kept.folds if kept else 1) for rows in each]
    verdicts = [_verdict(m, rows, labels) for m, rows in zip(joint.models, each, strict=True)]
    inliers = [verdict.inliers for verdict in verdicts]
    rare = [rows.take(verdict.rare) for rows, verdict in zip(each, verdicts, strict=True)]
    fresh = [new.output(at).take(inlier[-new.size :]) for at, inlier in enumerate(inliers)]
    before, joint = joint, replace(joint, models=tuple(map(_ready_for, joint.models, fresh, rare)))
    due = [is_new_fit_due(m, own, added) for m, own in zip(joint.models, fresh, strict=True)]
    for model, own in zip(joint.models, fresh, strict=True):
        warn_of_costs(model, own)

    readable = np.all([_readable(model, each[0]) for model in joint.models], axis=0)
    learned = [inlier & readable for inlier in inliers]
    if kept and np.any(learned, axis=0)[-new.size :].any():
        settings = replace(settings, seed=settings.seed + 2 * added, checkpoint=None)
        datasets = list(
            map(_dataset, joint.models, each, learned, rare, settings.of_each(joint.targets))
        )
        widened = any(isinstance(model.noise.likelihood, Widened) for model in joint.models)
        # Networks that have seen the latest rows cannot be validated on them.
        if widened or joint.schema.time is not None or isinstance(settings.prior, Formula):
            joint = _fitted_anew(joint, datasets, settings)
        else:
            joint = refit(joint, datasets, max(rows.size for rows in fresh), settings)
    models = []
    for at, model in enumerate(joint.models):
        summary = counting(before.models[at].summary, fresh[at], added, model.summary)
        summary = replace(summary, new_fit_due=due[at])
        model = replace(model, rare=_rare_values(before.models[at], each[at], verdicts[at]))
        model = replace(model, summary=summary, novelty=model.novelty.including(fresh[at].x))
        models.append(_holding(model, each[at], inliers[at], learned[at]))
    return replace(joint, models=tuple(models))


def _ready_for(model: Model, new: Rows, rare: Rows) -> Model:
    """Widen the model for the new rows, and raise its link's ceiling to their largest size."""
    model, rates = model.widened_for(join([new, rare])), new.y[:, 0] / model.schema.exposure(new.x)
    if not isinstance(link := model.link, Intercepts):
        return model
    ceiling = max(link.ceiling, float(np.log(rates.max(initial=1e-300))))
    return replace(model, link=replace(link, ceiling=ceiling))


def _rare_values(model: Model, rows: Rows, verdict: Verdict) -> RareValues | None:
    """The model's rare values with those of the new `rows`. Any kept rows are counted afresh."""
    summary = model.summary
    middle = (summary.least_seen + summary.most_seen) / 2
    if model.held.kept:
        start, so_far = 0, RareValues(middle, 0)
    else:
        start = model.held.rows.size
        so_far = model.rare or RareValues(middle, summary.rows + summary.updated_rows)
    new = rows.take(slice(start, None))
    inliers, rare = verdict.inliers[start:], verdict.rare[start:]
    found = so_far.including(new.y[rare, 0], new.weight[rare])
    if not found.sums.any():
        return None
    return replace(found, rows=found.rows + new.weight @ (inliers | rare))


def counting(old: Summary, new: Rows, added: int, refitted: Summary) -> Summary:
    least, most = float(new.y.min(initial=old.least_seen)), float(new.y.max(initial=old.most_seen))
    censored = old.censored_rows + int(np.count_nonzero(new.censoring))
    counts = replace(refitted, rows=old.rows, updated_rows=added, censored_rows=censored)
    return replace(counts, least_seen=least, most_seen=most)


def _holding(model: Model, rows: Rows, inliers: Mask, learned: Mask) -> Model:
    # A row with a column's first gap is left out, or it would move all rows with that gap.
    first_gap = _has_first_gap(model, rows)
    model = replace(model, predictor=for_conditioning(model.predictor))
    sites = _sites(model, rows.take(inliers & ~learned & ~first_gap))
    seen = replace(model.held, rows=rows, inliers=inliers, sites=sites)
    return replace(model, seen=seen, conformal=None)


def _has_first_gap(model: Model, rows: Rows) -> Mask:
    """Whether each row has a gap in a column that had none at the fit."""
    return np.any(model.schema.never_seen(rows.x) & np.isnan(rows.x), axis=1)


def _dataset(model: Model, rows: Rows, learned: Mask, rare: Rows, settings: Settings) -> Dataset:
    kept = model.held.kept
    assert kept
    sample, keys = (rows, learned, learned, int(learned.sum()), rows.size), np.arange(rows.size)
    data = Dataset(
        model.schema, model.noise.likelihood, model.link, *sample, kept.query, keys, rare
    )
    return replace(
        data, likelihood=noises(data, settings)[0], weight_unit=model.summary.weight_unit
    )


def _fitted_anew(joint: Joint, datasets: list[Dataset], settings: Settings) -> Joint:
    """Fit from the start, choosing each likelihood again so that it admits all the values seen."""
    classes = joint.models[0].summary.classes
    possible = np.hstack([data.sample.y for data in datasets])
    source = Source(lambda: iter(()), {}, joint.schema.form, joint.targets, classes, possible)
    if not classes:
        datasets = list(map(as_stated, datasets, settings.of_each(joint.targets)))
    return fit_read(source, datasets, settings, lambda stage, share: None)


def _verdict(model: Model, rows: Rows, labels: pd.Index) -> Verdict:
    """Find the inliers and rare values. If the fit's rows are gone, draws stand in for them."""
    if model.summary.classes:
        return Verdict(np.ones(rows.size, bool), np.zeros(rows.size, bool))
    cells = model.novelty.made_up_rows[: 0 if model.held.kept else model.summary.rows]
    drawn = Rows.of(cells, replace(model, rare=None).predictive(cells).sample()[:, 0])
    earlier = np.r_[np.ones(drawn.size, bool), model.held.inliers]
    inliers, rare = judged(model.schema, join([drawn, rows]), labels, earlier)
    return Verdict(inliers[drawn.size :], rare[drawn.size :])


def _readable(model: Model, rows: Rows) -> Mask:
    """The rows that a refit can use: the fit's, and later ones with no new or clipped cells."""
    if not model.held.kept:
        return np.zeros(rows.size, bool)
    schema, x = model.schema, model.schema.features(rows.x)
    readable = ~np.any(schema.never_seen(rows.x) | schema.moved(rows.x), axis=1)
    for ensemble in model.layers(Blend)[0].ensembles if schema.directions is None else ():
        inside = x == np.clip(x, ensemble.inputs.low, ensemble.inputs.high)
        readable &= np.all(inside | schema.temporal | (schema.roles == "code"), axis=1)
    return readable | (np.arange(rows.size) < model.summary.rows)


def _sites(model: Model, given: Rows) -> Rows:
    if not given.size:
        return given
    rows, posterior = model.encoded(given), model.predictor
    before, covariances = posterior.marginals(rows.x), posterior.covariances(rows.x, rows.x)

    def cavity(sites: Rows) -> Gaussians:
        """Leave-one-out moments (Rasmussen and Williams, 2006, eq. 5.12). With Σ = K + diag(s²),
        the mean is yᵢ - [Σ⁻¹ (y - m)]ᵢ / [Σ⁻¹]ᵢᵢ and the variance 1 / [Σ⁻¹]ᵢᵢ - sᵢ²."""
        whitening = whitenings(covariances, sites)
        total = 1 / squared_norms(whitening.mT).T
        pull = (whitening.mT @ (whitening @ (sites.y - before.mean).T[..., None]))[..., 0].T
        return Gaussians(sites.y - total * pull, np.maximum(total - sites.variance, 1e-9 * total))

    likelihood, noise = model.noise.likelihood, model.noise(before.sources)
    first = next_sites(likelihood, rows, before.gaussians, noise, rows.as_sites(*before.gaussians))
    sites = propagate(likelihood, rows, first, cavity, lambda _: noise)[0]
    if not isinstance(posterior.function, Compact):
        return sites
    # A compact model's usual variance is mostly detail that it cannot hold, so it acts as noise.
    usual = np.quantile(posterior.marginals(model.novelty.made_up_rows).variance, 0.25, axis=0)
    return sites.with_noise(np.minimum(before.variance, usual))


def is_new_fit_due(model: Model, new: Rows, added: int) -> bool:
    """Whether a new fit is due. The first update that finds so warns, and gives the reason."""
    if model.summary.new_fit_due:
        return True
    missed, fitted = 0, model.summary.rows
    if not model.summary.classes:
        low, high = ranks(model.predictive(new.x), new)
        missed = int(np.sum((high < 0.005) | (low > 0.995)))
    reason = ""
    if 2 * added > fitted:
        reason = f"updates have added {added:,} rows to the {fitted:,} of the fit"
    elif missed > max(2, 0.1 * new.size):
        reason = f"{missed} of the {new.size} new rows fell outside their 99% intervals"
    elif model.novelty.unfamiliar(new.x).any():
        reason = "the new rows hold a level, a gap or a changed constant that only a fit can learn"
    if reason:
        warn(f"A new fit on all rows is due: {reason}.")
    return bool(reason)


def warn_of_costs(model: Model, new: Rows) -> None:
    fitted = model.summary.rows
    if model.held.kept and model.held.rows.take(slice(fitted)).grouped and not new.group.all():
        warn("The fit had groups and the new rows have none, so each is taken as a new group.")
    if skipped := int(_has_first_gap(model, new).sum()):
        warn(
            f"A new fit is needed to learn from {skipped:,} of the {new.size:,} new rows, which "
            "have a gap in a column that had none."
        )
    if model.conformal:
        warn("The conformal calibration no longer holds, and was dropped. Call calibrate again.")
