"""A process over a table's cells, which may have gaps and levels never seen."""

from dataclasses import dataclass

import numpy as np

from sbnn.numerics.chunks import by_chunks
from sbnn.processes.base import LowRank, Marginals, Process
from sbnn.shapes import Cells, Features, Mask, OutputDraws
from sbnn.tables.schema import Schema


@dataclass(frozen=True, eq=False)
class Imputed(LowRank):
    """`base` reads features. Typical values in a row's unknown cells each give another mean, and
    their variance is added: `gap_factor` of it, where training rows had such gaps too."""

    base: Process
    schema: Schema
    gap_factor: float = 1.0
    outputs: int = 1

    def marginals(self, x: Cells) -> Marginals:
        known, new = self.base.marginals(self.schema.features(x)), self._new(x)
        if not (new.any() or np.isnan(x).any()):
            return known
        guesses = self._guesses(x)
        mean = np.where(new, guesses.mean(axis=-1), known.mean)
        variance = known.variance + np.where(new, 1.0, self.gap_factor) * guesses.var(axis=-1)
        return Marginals(mean, variance, np.column_stack([mean[:, 0], known.sources[:, 1:]]))

    def _for_base(self, x: Cells) -> Features:
        return self.schema.features(x)

    def factors(self, x: Cells) -> OutputDraws:
        guesses = self._guesses(x)
        scale = np.sqrt(np.where(self._new(x), 1.0, self.gap_factor) / guesses.shape[-1])[..., None]
        return scale * (guesses - guesses.mean(axis=-1, keepdims=True))

    def _new(self, x: Cells) -> Mask:
        return np.asarray(self.schema.never_seen(x).any(axis=1, keepdims=True))

    def _guesses(self, x: Cells) -> OutputDraws:
        """Zeros for a whole row."""
        schema, outputs = self.schema, self.outputs
        unknown = schema.never_seen(x) | np.isnan(x)
        guesses = np.zeros((len(x), outputs, len(schema.typical)))
        if (rows := unknown.any(axis=1)).any():
            filled = np.vstack(list(np.where(unknown[rows, None], schema.typical, x[rows, None])))
            means = by_chunks(lambda r: self.base.mean(schema.features(filled[r])), len(filled))
            guesses[rows] = means.reshape(rows.sum(), -1, outputs).mT
        return guesses
