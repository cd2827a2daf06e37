"""Conditioning a predictor on sites, so that only its function, and no effect, still needs them.

With y the sites' values, Σ their covariance under the predictor plus their noise, and c the
covariance of any part with them, that part's mean gains cᵀ Σ⁻¹ (y - E y) and its variance loses
cᵀ Σ⁻¹ c (Rasmussen and Williams, 2006, eqs. 2.23 and 2.24). The parts are then taken as independent
again, which errs on the side of wider intervals.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from jaxtyping import Float

from sbnn.encoding.categories import UNSEEN, ManyLevelsColumn
from sbnn.numerics.boxes import Box
from sbnn.numerics.linalg import squared_norms
from sbnn.predictor.compact import Compact
from sbnn.predictor.effects import AddedLevels, Effects
from sbnn.predictor.predictor import Predictor
from sbnn.predictor.reweighted import Reweighted
from sbnn.processes.base import LowRank, Marginals, Process, whitenings
from sbnn.processes.ensemble import Ensemble
from sbnn.rows import Rows
from sbnn.shapes import Cells, Features, Grams, Outputs, Positions

Table = TypeVar("Table", Effects, AddedLevels)
# In an update, part of a remainder's correlation is raised to this power, which shortens its range.
_SHARPNESS = 8


def for_conditioning(predictor: Predictor) -> Predictor:
    """Shorten the range of a compact model's remainder, whose smooth part the earlier rows have
    settled. Otherwise each update would learn that again, and spread its rows' noise far away."""
    if not isinstance(function := predictor.function, Compact):
        return predictor
    sharper = tuple(replace(each, sharpness=_SHARPNESS) for each in function.projections)
    return replace(predictor, function=replace(function, projections=sharper))


def absorbed(predictor: Predictor, sites: Rows) -> Predictor:
    if not sites.size:
        return predictor
    before, cells = _with_levels_of(predictor, sites.x), sites.x
    whitening = whitenings(before.covariances(cells, cells), sites)
    misses = whitening @ (sites.y - before.mean(cells)).T[..., None]
    x = before.schema.features(cells)
    reversion = before.reversion and _holding(before.reversion, x)
    update = _Update(before, x, whitening, before.stretch(cells), misses, reversion)

    effects = before.effects
    for column in range(len(effects.coded)) if effects else ():
        assert effects
        codes = x[:, effects.coded]
        effects = update.of_table(
            effects, effects.places(codes)[:, column], codes[:, column] > UNSEEN
        )
    added = tuple(update.of_table(own, own.places(cells), own.has(cells)) for own in before.added)
    networks = isinstance(before.function, Ensemble | Reweighted)
    function = update.of_weights() if networks else update
    return replace(before, function=function, effects=effects, added=added, reversion=reversion)


@dataclass(frozen=True, eq=False)
class _Update(Process):
    """The function of the predictor `before`, given sites at `x`. `whitening` is Σ^(-1/2), and
    `misses` are the whitened residuals. Calibration multiplies errors at the sites by `stretch`."""

    before: Predictor
    x: Features
    whitening: Grams
    stretch: Outputs
    misses: Float[np.ndarray, "outputs sites 1"]
    reversion: Box | None

    @property
    def base(self) -> Process:
        return self.before.function

    def marginals(self, x: Features) -> Marginals:
        f, gain = self.base.marginals(x), self._gain(x)
        mean = f.mean
        if self.reversion and self.before.reversion:
            # Where the box has grown, a mean that had faded to the base rates stays faded.
            mean = mean * (self.before.reversion.fade(x) / self.reversion.fade(x))[:, None]
        stretch = self.before.calibration.stretch(f.variance)
        mean = mean + stretch * (gain @ self.misses)[..., 0].T
        variance = np.maximum(f.variance - squared_norms(gain).T, 1e-9 * f.variance)
        return Marginals.of(mean, variance, f.sources[:, 1:2])

    def covariances(self, a: Features, b: Features) -> Grams:
        """The covariances on which the next projection is regressed. A compact base's remainder is
        left out, or each update would turn some of it into error that distant rows share."""
        left = self._gain(a)
        if isinstance(self.base, Compact) and a is b:
            return self.base.weights_covariances(a) - left @ left.mT
        return self.base.covariances(a, b) - left @ (left if a is b else self._gain(b)).mT

    def of_table(self, table: Table, places: Positions, listed: np.ndarray) -> Table:
        """Update a table of effects, in which the `listed` sites have the entries at `places`."""
        means, variances, levels = (
            table.means.copy(),
            table.variances.copy(),
            np.unique(places[listed]),
        )
        members = (places[:, None] == levels) & listed[:, None]
        gain = self._whitened @ members * variances[levels].T[:, None]
        stretch = members.T @ self.stretch / members.sum(axis=0)[:, None]
        means[levels] += stretch * (gain.mT @ self.misses)[..., 0].T
        variances[levels] = np.maximum(variances[levels] - squared_norms(gain.mT).T, 0)
        return replace(table, means=means, variances=variances)

    def of_weights(self) -> Reweighted:
        """Update a low-rank function with the factors F. With G = Σ^(-1/2) F, the normal variables
        that multiply them get the mean Gᵀ · misses and the covariance I - Gᵀ G."""
        networks = self.base
        assert isinstance(networks, LowRank)
        gain = self._whitened[0] @ networks.factors(self.x)[:, 0]
        sizes, directions = np.linalg.eigh(np.eye(gain.shape[1]) - gain.T @ gain)
        shift = self.stretch.mean() * gain.T @ self.misses[0, :, 0]
        root = directions * np.sqrt(sizes.clip(0))
        if not isinstance(networks, Reweighted):
            return Reweighted(networks, shift, root)
        shift = networks.shift + networks.root @ shift
        return Reweighted(networks.ensemble, shift, networks.root @ root)

    def _gain(self, x: Features) -> Grams:
        return self.base.covariances(x, self.x) @ self._whitened.mT

    @cached_property
    def _whitened(self) -> Grams:
        return self.whitening * self.stretch.T[:, None]


def _with_levels_of(predictor: Predictor, cells: Cells) -> Predictor:
    """Each new level among the `cells` becomes a random effect, which starts with the mean and the
    variance that the predictor gave it."""
    tables, effects = {own.column: own for own in predictor.added}, predictor.effects
    schema, none = predictor.schema, np.zeros((2, predictor.outputs))
    unseen = schema.never_seen(cells) & ~np.isnan(cells)
    for column in np.flatnonzero(unseen.any(axis=0)).tolist():
        table = tables.get(column, AddedLevels(column, np.zeros(0), none, none))
        many = effects and isinstance(schema.columns[column], ManyLevelsColumn)
        if effects and many and column not in tables:
            # The variance between levels moves to this table.
            place = effects.starts[schema.owner[effects.coded] == column] - 1
            table = replace(table, variances=np.vstack([none[0], effects.variances[place]]))
            effects = replace(effects, variances=effects.variances.copy())
            effects.variances[place] = 0
        rows = cells[unseen[:, column] & ~table.has(cells)]
        codes, which = np.unique(rows[:, column], return_inverse=True)
        means, variances = np.zeros((2, len(codes), predictor.outputs))
        if len(rows) and not many:
            guesses = predictor.guesses(
                rows, np.eye(len(schema.columns), dtype=bool)[[column] * len(rows)]
            )
            shares = 1 / np.bincount(which)[which, None]
            np.add.at(means, which, shares * (guesses.mean(axis=-1) - predictor.known_mean(rows)))
            np.add.at(variances, which, shares * guesses.var(axis=-1))
        codes = np.r_[table.codes, codes]
        order = np.r_[0, 1, 2 + np.argsort(codes)]
        means, variances = (
            np.r_[table.means, means],
            np.r_[table.variances, variances + table.variances[1]],
        )
        tables[column] = AddedLevels(column, np.sort(codes), means[order], variances[order])
    return replace(predictor, effects=effects, added=tuple(tables.values()))


def _holding(box: Box, x: Features) -> Box:
    low, high = np.minimum(box.low, x.min(axis=0)), np.maximum(box.high, x.max(axis=0))
    return Box(low, high, box.fade_rate)
