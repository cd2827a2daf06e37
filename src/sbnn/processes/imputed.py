"""A process over a table's cells, which may have gaps and levels never seen."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from sbnn.encoding.categories import ManyLevelsColumn
from sbnn.encoding.schema import Schema
from sbnn.numerics.chunks import by_chunks
from sbnn.numerics.replacing import replaceable
from sbnn.processes.base import Keyed, Marginals, Process
from sbnn.shapes import Cells, Features, OutputDraws, Outputs, Vector


@dataclass(frozen=True, eq=False)
class Imputed(Keyed):
    """`base` reads features. Typical values in a row's unknown cells each give another mean, and
    their variance is added: `gap_factor` of it, where training rows had such gaps too. A new value
    in a column that never varied adds the variance `moved`. If `wary`, a row with a cell that the
    fit never met has the greatest variance and noise of any of those guesses, and shares them only
    with rows that have the same unknown."""

    base: Process
    schema: Schema
    gap_factor: float = 1.0
    outputs: int = 1
    moved: float = 1.0
    wary: bool = False

    def marginals(self, x: Cells) -> Marginals:
        known, (unknown, new) = self.base.marginals(self.schema.features(x)), self._unknown(x)
        if self.wary and new.any():
            known = self._widest(known, x, unknown & new)
        variance = known.variance + self._moved_variance(x)
        if not unknown.any():
            return known._replace(variance=variance)
        guesses = self._guesses(x, unknown)
        mean = np.where(new, guesses.mean(axis=-1), known.mean)
        variance += np.where(new, 1.0, self.gap_factor) * guesses.var(axis=-1)
        return Marginals(mean, variance, np.column_stack([mean[:, 0], known.sources[:, 1:]]))

    def mean(self, x: Cells) -> Outputs:
        unknown, new = self._unknown(x)
        known = self.base.mean(self.schema.features(x))
        return np.where(new, self._guesses(x, unknown & new).mean(axis=-1), known)

    def factors(self, x: Cells) -> OutputDraws:
        unknown, new = self._unknown(x)
        guesses = self._guesses(x, unknown)
        scale = np.sqrt(np.where(new, 1.0, self.gap_factor) / guesses.shape[-1])[..., None]
        moved = np.sqrt(self._moved_variance(x) * np.ones(self.outputs))[..., None]
        return np.concatenate([scale * (guesses - guesses.mean(-1, keepdims=True)), moved], -1)

    def keys(self, x: Cells) -> Float[np.ndarray, "rows 1"]:
        """Rows with the same new level share its effect. What a gap hides is each row's own."""
        if not self.wary:
            return np.zeros((len(x), 1))
        own = np.any(np.isnan(x) | self.schema.moved(x), axis=1, keepdims=True)
        return row_keys(np.where(own | self._unknown(x)[0], x, 0))[:, None]

    def _for_base(self, x: Cells) -> Features:
        return self.schema.features(x)

    def _moved_variance(self, x: Cells) -> Float[np.ndarray, "rows 1"]:
        return np.where(self.schema.moved(x).any(axis=1, keepdims=True), self.moved, 0.0)

    def _unknown(
        self, x: Cells
    ) -> tuple[Bool[np.ndarray, "rows columns"], Bool[np.ndarray, "rows 1"]]:
        """The cells to guess, and the rows with one that the fit never met. A random effect needs
        no guess."""
        new = self.schema.never_seen(x)
        guessed = [not isinstance(each, ManyLevelsColumn) for each in self.schema.columns]
        unknown = (new | np.isnan(x)) & guessed
        return unknown, np.any(new & unknown, axis=1, keepdims=True)

    def _widest(
        self, known: Marginals, x: Cells, unknown: Bool[np.ndarray, "rows columns"]
    ) -> Marginals:
        rows, (mean, variance, sources) = unknown.any(axis=1), map(np.copy, known)
        guesses = self._at_guesses(lambda x: np.hstack(self.base.marginals(x)[1:]), x, unknown)
        widest = guesses.max(axis=1)
        variance[rows] = np.maximum(variance[rows], widest[:, : self.outputs])
        sources[rows] = np.maximum(sources[rows], widest[:, self.outputs :])
        return Marginals(mean, variance, sources)

    def _guesses(self, x: Cells, unknown: Bool[np.ndarray, "rows columns"]) -> OutputDraws:
        """Zeros for a whole row."""
        guesses = np.zeros((len(x), self.outputs, len(self.schema.typical)), like=x)
        if (rows := unknown.any(axis=1)).any():
            guesses[rows] = self._at_guesses(self.base.mean, x, unknown).mT
        return guesses

    def _at_guesses(
        self,
        work: Callable[[Features], Outputs],
        x: Cells,
        unknown: Bool[np.ndarray, "rows columns"],
    ) -> Float[np.ndarray, "unknown_rows typical outputs"]:
        rows, typical = unknown.any(axis=1), self.schema.typical
        filled = np.where(unknown[rows][:, None], typical, x[rows][:, None]).reshape(-1, x.shape[1])
        found = by_chunks(lambda part: work(self.schema.features(filled[part])), len(filled))
        return found.reshape(-1, len(typical), found.shape[1])


@replaceable
def row_keys(rows: Cells) -> Vector:
    """The same for rows that are the same."""
    return pd.util.hash_pandas_object(pd.DataFrame(rows.astype(float)), index=False).to_numpy()
