"""The sample, made ready for the stages of a fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sbnn.errors import InputError, warn
from sbnn.fitting.outliers import believable
from sbnn.fitting.sample import gather_sample
from sbnn.inference.measurement import Region
from sbnn.likelihoods import Likelihood
from sbnn.predictive import Link
from sbnn.rows import Rows
from sbnn.settings import Settings
from sbnn.shapes import Cells, Mask, Positions
from sbnn.tables.leaks import warn_of_leaks
from sbnn.tables.schema import Schema
from sbnn.tables.source import Source

# A cap on the sample's features, in numbers held.
_FEATURE_CELLS = 30_000_000
_QUERY_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Dataset:
    """A `sample` of `total` rows, as cells and in the user's units.

    The networks train on its `believed` rows. The other stages read as many of those as fit in
    memory, which are `used`, and of which the first `fair` are a uniform draw.
    """

    schema: Schema
    likelihood: Likelihood
    link: Link
    sample: Rows
    believed: Mask
    used: Mask
    fair: int
    total: int
    query: Cells

    @cached_property
    def given(self) -> Rows:
        return self.sample.take(self.used)

    @cached_property
    def rows(self) -> Rows:
        """As features, on the latent scale."""
        return self.link.encode(self.given._replace(x=self.schema.features(self.given.x)))

    @property
    def region(self) -> Region:
        return Region(self.rows.x, self.schema.features(self.query), self.schema.roles == "value")

    @property
    def folds(self) -> int:
        return int(self.sample.fold.max()) + 1

    def held_out(self, members: int) -> list[Positions]:
        """The fair rows that each member never sees."""
        folds = self.given.fold[: self.fair]
        return [np.flatnonzero(folds == member % self.folds) for member in range(members)]


def read(
    source: Source, X_query: Any, settings: Settings, likelihood: Likelihood, warp: bool
) -> Dataset:
    """With `warp`, a long-tailed column is put on a log scale."""
    sample = gather_sample(source, settings)
    table, place = sample.rows.x, np.arange(sample.rows.size)
    schema = Schema.learn(table, source.spellings, source.form, warp)
    groups = np.where(sample.rows.group, sample.rows.group, sample.keys)
    rows = sample.rows._replace(x=schema.cells_of_typed(table), group=groups)
    fair = place < min(sample.uniform, _FEATURE_CELLS // len(schema.owner))
    believed = believable(schema, rows, table.index)
    used = believed & (fair | (place >= sample.uniform))
    if len(np.unique(groups[used & fair])) < 2:
        raise InputError("groups must name at least 2 groups, so that one can be held out.")
    if not np.ptp(y := rows.y[used, 0]):
        warn(f"The target is constant: it is {y[0]:g} in every row.")
    warn_of_leaks(schema, rows.x[used], y, sample.total)
    query = schema.typical[:0] if X_query is None else schema.cells(X_query)
    query = np.random.default_rng([settings.seed, 0]).permutation(query)[:_QUERY_ROWS]
    link, counts = likelihood.links(y, *settings.bounds)[0], (np.sum(used & fair), sample.total)
    return Dataset(schema, likelihood, link, rows, believed, used, *counts, query)
