"""A network of the user's own, under a Gaussian last layer that is calibrated on held-out rows."""

from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from sbnn.distributions import Link
from sbnn.encoding.columns import NumberColumn
from sbnn.encoding.novelty import Novelty
from sbnn.encoding.source import Source
from sbnn.errors import InputError
from sbnn.fitting.calibration import Calibration, calibrate_on
from sbnn.fitting.choice import noises
from sbnn.fitting.correlation import correlation_of, normal_scores
from sbnn.fitting.dataset import Dataset, check_target, stated_likelihood
from sbnn.fitting.stacking import TESTED, Stacked
from sbnn.likelihoods.categorical import Categorical
from sbnn.model.absorbing import absorbed
from sbnn.model.joint import Joint
from sbnn.model.model import Model, Summary
from sbnn.numerics.chunks import by_chunks
from sbnn.numerics.linalg import cholesky, inverse_factor, squared_norms
from sbnn.own.body import Headed, body_of
from sbnn.own.fading import Fading
from sbnn.own.inputs import flattened, rows_at_once
from sbnn.own.prior import Conditioned
from sbnn.own.schema import NetworkSchema
from sbnn.own.training import Target, Trained, train
from sbnn.predictor.predictor import Predictor
from sbnn.problem import Problem
from sbnn.processes.ensemble import Ensemble
from sbnn.processes.linear import GaussianWeights, LastLayer
from sbnn.recipes.updating import counting, is_new_fit_due, warn_of_costs
from sbnn.rows import Rows
from sbnn.settings import Report, Settings
from sbnn.shapes import Cells, Features, Values
from sbnn.training import devices

_FEWEST_ROWS = 12
# One fold is held out: a quarter of few rows, and a tenth of a thousand or more.
_FOLDS, _ROWS_A_FOLD = (4, 10), 100
# The last layer's covariance, its calibration and novelty each read at most this many rows.
_READ = 10_000
# Large inputs are read in chunks, of which at most this many are in memory at once.
_CHUNKS_READ = 16


def fit(problem: Problem, report: Report) -> Joint:
    source, settings = problem.source, problem.settings
    assert settings.network
    if devices.hosts() > 1:
        raise InputError("A network of your own trains on one host.")
    whole, body = source.whole(), body_of(settings.network, source.inputs, settings.seed)
    x, targets = whole.x.to_numpy(), _targets(source, whole, settings)
    trained = train(body, x, targets, _query(problem, x), settings, report)

    report("Calibrating", 0)
    taught = targets[0].rows.x[targets[0].rows.fold > 0]
    most = min(_READ, _CHUNKS_READ * rows_at_once(x.shape[1]))
    schema, unmixing = _schema(source, settings, trained, x[taught[:most]])
    models, errors = [], []
    for at, target in enumerate(targets):
        seen, held = (_read(schema, whole.x, target, held_out) for held_out in (False, True))
        prior, own_settings = trained.priors[at], settings.of_each(source.targets)[at]
        layer = _last_layer(trained.ensembles[at], unmixing, prior, seen)
        predictor = Predictor(layer, schema, target.likelihood.outputs)
        predictor, noise, scores = _calibrated(predictor, target, held, prior, own_settings)
        summary = Summary(
            target=str(source.targets[at]),
            rows=whole.size,
            updated_rows=0,
            least_seen=float(np.nanmin(target.rows.y)),
            most_seen=float(np.nanmax(target.rows.y)),
            prior=prior.kernel,
            devices=devices.describe(True),
            scores=scores,
            history=(trained.history,),
            weight_unit=float(whole.weight.mean()),
            censored_rows=int(np.count_nonzero(target.rows.censoring)),
            classes=source.classes,
        )
        novelty = Novelty.learn(schema, seen.x, np.ones(seen.x.shape[1]), whole.size)
        model = Model(predictor, noise, target.link, novelty, summary)
        if targets[1:]:
            places = target.measured(True)[:_READ]
            errors.append(pd.Series(normal_scores(model.predictive(held.x), held), places))
        models.append(absorbed(model, held))
    return Joint(tuple(models), source.targets, correlation_of(errors) if errors else np.eye(1))


def update(joint: Joint, new: Rows) -> Joint:
    """Update the last layer alone. The features stay as they were trained."""
    models = []
    for at, model in enumerate(joint.models):
        own = new.output(at).take(~np.isnan(new.y[:, at]))
        added = model.summary.updated_rows + new.size
        warn_of_costs(model, own)
        summary = counting(model.summary, own, added, model.summary)
        summary = replace(summary, new_fit_due=is_new_fit_due(model, own, added))
        model = replace(model, summary=summary, novelty=model.novelty.including(own.x))
        models.append(absorbed(replace(model.widened_for(own), conformal=None), own))
    return replace(joint, models=tuple(models))


def _names(source: Source) -> tuple[str, ...]:
    return () if source.form == "array" else tuple(source.whole().x.columns)


def _query(problem: Problem, x: Features) -> Features:
    if problem.query is None:
        return x[:0]
    table, form = flattened(problem.query, _names(problem.source))
    if form.shape != (shape := problem.source.inputs.shape):
        raise InputError(f"An input has the shape {shape}, but in X_query it has {form.shape}.")
    return table.to_numpy()


def _read(schema: NetworkSchema, table: pd.DataFrame, target: Target, held_out: bool) -> Rows:
    """Up to `_READ` of the target's training or held-out rows, as cells."""
    rows = target.rows.take(target.measured(held_out)[:_READ])

    def part(some: slice) -> Cells:
        return schema.cells_of_typed(table.iloc[rows.x[some]])

    return rows._replace(x=by_chunks(part, rows.size, rows_at_once(table.shape[1])))


def _calibrated(
    predictor: Predictor, target: Target, held: Rows, prior: Conditioned, settings: Settings
) -> Calibration:
    every, used, none = np.arange(held.size), np.ones(held.size, bool), held.take(slice(0))
    sample = held, used, used, held.size, target.rows.size, none.x, every, none
    data = Dataset(predictor.schema, target.likelihood, target.link, *sample)
    f = predictor.marginals(held.x)
    stacked = Stacked(predictor, every, f, float(np.quantile(f.variance, TESTED)))
    return calibrate_on(data, stacked, noises(data, settings), 1.0 * used, np.array([prior.noise]))


def _targets(source: Source, whole: Rows, settings: Settings) -> list[Target]:
    """Each target's likelihood, link and rows, with the rows shuffled and dealt to folds."""
    order = np.random.default_rng(settings.seed).permutation(whole.size)
    rows = whole._replace(x=np.arange(whole.size), weight=whole.weight / whole.weight.mean())
    rows = rows.take(order).dealt(int(np.clip(whole.size // _ROWS_A_FOLD, *_FOLDS)))
    classes, targets = len(source.classes or ""), []
    for at, own in enumerate(settings.of_each(source.targets)):
        likelihood = (
            Categorical(classes if classes > 2 else 1) if classes else stated_likelihood(own)
        )
        measured, name = rows.output(at).take(~np.isnan(rows.y[:, at])), source.targets[at]
        check_target(measured, whole.x.index[measured.x], name, source)
        if measured.size < _FEWEST_ROWS or not 1 < np.sum(measured.fold == 0) < measured.size - 1:
            raise InputError(
                f"A network needs {_FEWEST_ROWS} rows with {name!r}, in 2 groups or more, so that "
                "some can be held out."
            )
        link = likelihood.links(measured._replace(exposure=np.ones(measured.size)), *own.bounds)[0]
        targets.append(Target(likelihood, link, rows.output(at)))
    return targets


def _schema(
    source: Source, settings: Settings, trained: Trained, x: Features
) -> tuple[NetworkSchema, Values]:
    """A schema whose cells are the network's rotated features, and the matrix that takes those
    cells back to the features on which the last layer was trained."""
    network, weights = cast(Headed, trained.ensembles[0].network), trained.ensembles[0].weights
    arrays = tuple(array.ravel().astype(np.float32) for array in network.arrays(weights))
    narrow = weights["narrow"][0] if "narrow" in weights else np.eye(network.body.width)
    hidden = np.c_[network.body.features(arrays, x) @ narrow, np.ones(len(x))]
    embedded, size = network.body.embedded(x), float(np.sqrt(squared_norms(hidden).mean()))
    lengths = min(prior.length for prior in trained.priors) * trained.units
    # The bounds are saved, so they are rounded outwards, or they could reveal a training input.
    step = trained.units * (np.mean(embedded.std(axis=0) / trained.units) or 1.0) / 4
    low, high = np.floor(embedded.min(axis=0) / step), np.ceil(embedded.max(axis=0) / step)
    fading = Fading(step * low, step * high, lengths, size)
    faded = fading(hidden, embedded)
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(faded.shape[1],) * 2)).Q
    spread = np.sqrt(faded.var(axis=0).mean()) or 1.0
    columns = (
        replace(NumberColumn.learn(f"the network's feature {at}", cells, warp=False), link=Link())
        for at, cells in enumerate((faded @ rotation / spread).T)
    )
    schema = NetworkSchema(
        _names(source),
        tuple(columns),
        {},
        source.form,
        network=network.body.network,
        **source.inputs._asdict(),
        seed=settings.seed,
        arrays=arrays,
        narrow=narrow,
        fading=fading,
        rotation=rotation / spread,
    )
    return replace(schema, probe=schema.probed()), spread * rotation[: hidden.shape[1]].T


def _last_layer(ensemble: Ensemble, unmixing: Values, prior: Conditioned, rows: Rows) -> LastLayer:
    """A last layer whose covariance is the low-rank one that the SELBO trained, plus that of
    Bayesian linear regression on the features: (Φᵀ Φ / σ² + I / τ²)⁻¹ (Rasmussen and Williams,
    2006, eq. 2.8). σ² is the prior's γ, and τ² gives an average row the prior variance 1."""
    last = unmixing @ np.vstack([ensemble.weights["last"][0], ensemble.weights["last_bias"][0]])
    heads = last.reshape(len(last), ensemble.inputs.outputs, -1).swapaxes(0, 1)
    precision = rows.x.T * rows.weight @ rows.x / prior.gamma
    precision += squared_norms(rows.x).mean() * np.eye(len(last))
    root = np.tile(inverse_factor(cholesky(precision)).T, (len(heads), 1, 1))
    weights = GaussianWeights(heads[..., :1], np.concatenate([heads[..., 2:], root], axis=-1))
    return LastLayer(weights, heads[0, :, 1:2], float(ensemble.inputs.least_noise[0]))
