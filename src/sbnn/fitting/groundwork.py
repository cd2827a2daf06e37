"""All that is learned from the sample before the networks train."""

from dataclasses import dataclass

import numpy as np

from sbnn.errors import InputError
from sbnn.fitting import target
from sbnn.fitting.prior import Measured, Process, fit_prior, uncensored
from sbnn.fitting.recipes import Recipe
from sbnn.fitting.sample import Sample
from sbnn.fitting.settings import Settings
from sbnn.fitting.shuffle import Records
from sbnn.inference.measurement import Region
from sbnn.predictive import Link
from sbnn.priors.base import Observations
from sbnn.priors.conditioning import CANDIDATE_ROWS, Conditioned, HeldOut, choose_anchors, condition
from sbnn.shapes import Cells, Mask, Positions, Vector
from sbnn.tables.schema import Schema
from sbnn.tables.source import Chunk

# Caps on the sample's features, and on its rows times the anchors, in numbers held.
_FEATURE_CELLS, _BASIS_CELLS = 30_000_000, 15_000_000


@dataclass(frozen=True, eq=False)
class Folds:
    """The sample's keys are dealt out in turn, for even folds. Others go by their remainder."""

    keys: np.ndarray
    count: int

    def __call__(self, keys: np.ndarray) -> Positions:
        rank = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[rank] == keys, rank, (keys % self.count).astype(int)) % self.count


@dataclass(frozen=True, eq=False)
class Groundwork:
    """The sample as `cells`, `y` and latent `data`, of which the `fair` rows are a uniform draw."""

    schema: Schema
    link: Link
    plausible: tuple[float, float]
    folds: Folds
    cells: Cells
    y: Vector
    data: Observations
    side: Vector
    keys: np.ndarray
    fold: Positions
    fair: Mask
    region: Region
    prior: Process
    stated: bool
    optimism: float
    conditioned: Conditioned
    held_out: HeldOut

    def records(self, chunk: Chunk, keys: np.ndarray) -> Records:
        kept = target.within(chunk.y, self.plausible)
        link, y = self.link, chunk.y
        fields = (
            link.to_latent(y),
            (chunk.y_std / link.slope(y)) ** 2,
            target.censored_side(y, link),
        )
        return np.column_stack(
            [self.schema.cells_of_typed(chunk.table), *fields, self.folds(keys)]
        )[kept]


def lay_groundwork(
    sample: Sample, schema: Schema, query: Cells, settings: Settings, recipe: Recipe
) -> Groundwork:
    rng, y = np.random.default_rng([settings.seed, 1]), sample.rows.y
    plausible = target.plausible_range(y[: sample.uniform])
    believable = target.warn_of_outliers(np.r_[y, sample.y_range], plausible)[: len(y)]
    place = np.arange(len(y))
    fair = place < min(sample.uniform, _FEATURE_CELLS // len(schema.owner))
    kept = np.flatnonzero(believable & (fair | (place >= sample.uniform)))
    rows, keys, fair = sample.rows.take(kept), sample.keys[kept], fair[kept]

    folds = Folds(np.unique(keys), max(min(recipe.folds, len(np.unique(keys))), 1))
    if len(folds.keys) < 2:
        raise InputError("groups must name at least 2 groups, so that one can be held out.")
    cells = schema.cells_of_typed(rows.table)
    measured = Measured(schema.features(cells), rows.y, rows.y_std, keys)
    link = target.linear_link(rows.y, *settings.bounds)
    stated = settings.prior is not None or not recipe.folds
    prior, link, optimism = fit_prior(
        settings.prior or recipe.kernel, stated, schema, measured, link, settings.seed
    )

    data, side, fold = measured.latent(link), target.censored_side(rows.y, link), folds(keys)
    region = Region(data.features, schema.features(query), schema.roles == "value")
    rare = rng.permutation(np.flatnonzero(~fair))[: CANDIDATE_ROWS // 4]
    candidates = data.features[np.r_[rare, np.flatnonzero(fair)][:CANDIDATE_ROWS]]
    most = CANDIDATE_ROWS if len(kept) <= CANDIDATE_ROWS else min(1000, _BASIS_CELLS // len(kept))
    conditioned, held_out = condition(
        prior,
        uncensored(prior, data, side) if side.any() else data,
        choose_anchors(prior, candidates, most),
        fold,
        folds.count if rows.groups is not None else min(recipe.members, folds.count),
        by_fold=rows.groups is not None,
    )
    return Groundwork(
        schema,
        link,
        plausible,
        folds,
        cells,
        rows.y,
        data,
        side,
        keys,
        fold,
        fair,
        region,
        prior,
        stated,
        optimism,
        conditioned,
        held_out,
    )
