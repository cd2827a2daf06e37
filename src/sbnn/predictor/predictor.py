"""From a table's cells to the latent functions at each row."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float

from sbnn.encoding.categories import ManyLevelsColumn
from sbnn.encoding.schema import Schema
from sbnn.numerics.boxes import Box
from sbnn.numerics.chunks import by_chunks
from sbnn.predictor.effects import AddedLevels, Effect, Effects
from sbnn.predictor.factors import Keyed
from sbnn.processes.base import Marginals, Process, Sampled
from sbnn.processes.calibrated import VarianceMap
from sbnn.rows import row_keys
from sbnn.shapes import Cells, Features, Grams, OutputDraws, Outputs, Values

CellMask = Bool[np.ndarray, "rows columns"]
RowMask = Bool[np.ndarray, "rows 1"]


@dataclass(frozen=True, eq=False)
class Predictor(Process):
    """A posterior over `outputs` latent functions. At a row with the features x:

        mean     = reversion(x) · (E function(x) + Σ E effect)
        variance = calibration(Var function(x) + Σ Var effect) + Var guesses

    The guesses are the means with typical values filled into a row's unknown cells. If training
    rows had such gaps too, the guesses' variance is multiplied by `gap_factor`. A new value in a
    column that never varied adds the variance `moved`. If `wary`, a row with a cell that the fit
    never saw takes the greatest variance and noise among its guesses, and only rows with the same
    unknown cell share the error of guessing it.
    """

    function: Process
    schema: Schema
    outputs: int = 1
    effects: Effects | None = None
    added: tuple[AddedLevels, ...] = ()
    reversion: Box | None = None
    calibration: VarianceMap = field(default_factory=VarianceMap.identity)
    gap_factor: float = 1.0
    moved: float = 1.0
    wary: bool = False

    def marginals(self, x: Cells) -> Marginals:
        f = self._known(x)
        moved = self.schema.moved(x).any(axis=1, keepdims=True)
        variance = self.moved * moved
        unknown, new = self._unknown(x)
        if not unknown.any():
            return f._replace(variance=f.variance + variance)
        if self.wary and new.any():
            f = self._widest(f, x, unknown & new)
        guesses = self.guesses(x, unknown)
        mean = np.where(new, guesses.mean(axis=-1), f.mean)
        variance = variance + f.variance + np.where(new, 1, self.gap_factor) * guesses.var(axis=-1)
        return Marginals(mean, variance, np.column_stack([mean[:, 0], f.sources[:, 1:]]))

    def mean(self, x: Cells) -> Outputs:
        mean, (unknown, new) = self.known_mean(x), self._unknown(x)
        if not new.any():
            return mean
        return np.where(new, self.guesses(x, unknown & new).mean(axis=-1), mean)

    def covariances(self, a: Cells, b: Cells) -> Grams:
        left = self.schema.features(a), self.stretch(a), self._keyed(a)
        right = left if a is b else (self.schema.features(b), self.stretch(b), self._keyed(b))
        covariances = self.function.covariances(left[0], right[0])
        covariances *= left[1].T[:, :, None]
        covariances *= right[1].T[:, None, :]
        for ours, theirs in zip(left[2], right[2], strict=True):
            if ours.factors.any() and theirs.factors.any():
                covariances += ours.covariances(theirs)
        return covariances

    def sample(self, rng: np.random.Generator, count: int) -> Sampled:
        seed, function = int(rng.integers(2**63)), self.function.sample(rng, count)

        def departures(x: Cells) -> OutputDraws:
            draws = self.stretch(x)[..., None] * function(self.schema.features(x))
            for at, error in enumerate(self._keyed(x)):
                if error.factors.any():
                    draws += error.draws((seed, at), count)
            return draws

        return departures

    def known_mean(self, cells: Cells) -> Outputs:
        """The mean without guesses: a gap is read by its marker, and a new level as none of the
        known levels."""
        x = self.schema.features(cells)
        mean = sum((own.mean for own in self.effects_at(cells, x)), self.function.mean(x))
        return self.reversion.fade(x)[:, None] * mean if self.reversion else mean

    def effects_at(self, cells: Cells, x: Features) -> list[Effect]:
        fitted = self.effects.by_column(x) if self.effects else []
        return fitted + [own.at(cells) for own in self.added]

    def stretch(self, cells: Cells) -> Outputs:
        """The factor by which calibration multiplies the function's standard deviation."""
        variance = self._uncalibrated(cells, self.schema.features(cells)).variance
        return self.calibration.stretch(variance)

    def guesses(self, cells: Cells, unknown: CellMask) -> OutputDraws:
        """The mean for each typical value of the `unknown` cells; zeros for a row with none."""
        guesses = np.zeros((len(cells), self.outputs, len(self.schema.typical)), like=cells)
        if (rows := unknown.any(axis=1)).any():
            guesses[rows] = self._at_guesses(self.known_mean, cells, unknown).mT
        return guesses

    def unknown_factors(self, cells: Cells) -> OutputDraws:
        """Factors of the covariance added by unknown cells and by changed constant columns."""
        unknown, new = self._unknown(cells)
        guesses = self.guesses(cells, unknown)
        scale = np.sqrt(np.where(new, 1.0, self.gap_factor) / guesses.shape[-1])[..., None]
        moved = self.schema.moved(cells).any(axis=1, keepdims=True) * np.ones(self.outputs)
        centred = guesses - guesses.mean(axis=-1, keepdims=True)
        return np.concatenate([scale * centred, np.sqrt(self.moved) * moved[..., None]], axis=-1)

    def _known(self, cells: Cells) -> Marginals:
        x = self.schema.features(cells)
        mean, variance, sources = self._uncalibrated(cells, x)
        if self.reversion:
            # Without this fade, a trend would make the logits ever more extreme far from the rows.
            mean = self.reversion.fade(x)[:, None] * mean
        return Marginals(mean, self.calibration(variance), sources)

    def _uncalibrated(self, cells: Cells, x: Features) -> Marginals:
        f = self.function.marginals(x)
        for effect in self.effects_at(cells, x):
            f = f.plus(effect.mean, effect.variance)
        return f

    def _keyed(self, cells: Cells) -> list[Keyed]:
        """The errors that are shared by key. Rows with the same level share that level's error,
        while the error of guessing a gap is each row's own."""
        errors = []
        if effects := self.effects_at(cells, self.schema.features(cells)):
            stretch = self.stretch(cells)
            errors = [Keyed(e.keys, (stretch * np.sqrt(e.variance))[..., None]) for e in effects]
        keys, factors = np.zeros(len(cells)), self.unknown_factors(cells)
        if self.wary:
            alone = np.any(np.isnan(cells) | self.schema.moved(cells), axis=1, keepdims=True)
            keys = row_keys(np.where(alone | self._unknown(cells)[0], cells, 0))
        return [*errors, Keyed(keys, factors)]

    def _unknown(self, cells: Cells) -> tuple[CellMask, RowMask]:
        """The cells to guess, and the rows in which one is a new level or a column's first gap."""
        new = self.schema.never_seen(cells)
        for levels in self.added:
            new[:, levels.column] &= ~levels.has(cells)
        unknown = (new | np.isnan(cells)) & self._guessed
        return unknown, np.any(new & unknown, axis=1, keepdims=True)

    @cached_property
    def _guessed(self) -> Bool[np.ndarray, " columns"]:
        """The columns that can be guessed. One with random effects handles new levels itself."""
        return np.array(
            [not isinstance(column, ManyLevelsColumn) for column in self.schema.columns]
        )

    def _widest(self, f: Marginals, cells: Cells, unknown: CellMask) -> Marginals:
        rows, (mean, variance, sources) = unknown.any(axis=1), map(np.copy, f)
        guesses = self._at_guesses(
            lambda filled: np.hstack(self._known(filled)[1:]), cells, unknown
        )
        widest = guesses.max(axis=1)
        variance[rows] = np.maximum(variance[rows], widest[:, : self.outputs])
        sources[rows] = np.maximum(sources[rows], widest[:, self.outputs :])
        return Marginals(mean, variance, sources)

    def _at_guesses(
        self, work: Callable[[Cells], Values], cells: Cells, unknown: CellMask
    ) -> Float[np.ndarray, "unknown_rows typical values"]:
        rows, typical = unknown.any(axis=1), self.schema.typical
        filled = np.where(unknown[rows][:, None], typical, cells[rows][:, None])
        filled = filled.reshape(-1, cells.shape[1])
        found = by_chunks(lambda part: work(filled[part]), len(filled))
        return found.reshape(-1, len(typical), found.shape[1])
