"""The sample, made ready for the stages of a fit: a dataset for each target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from sbnn import limits
from sbnn.distributions import Link
from sbnn.distributions.rare import RareValues
from sbnn.encoding.categories import ONE_HOT_LEVELS
from sbnn.encoding.frequencies import copies_merged, spread_out
from sbnn.encoding.leaks import warn_of_leaks
from sbnn.encoding.learning import Whole, learn_schema
from sbnn.encoding.schema import Schema
from sbnn.encoding.source import Source
from sbnn.encoding.targets import ConstantWarning
from sbnn.errors import InputError, warn
from sbnn.fitting.effects import FittedEffects, Keys
from sbnn.fitting.outliers import Verdict, judged
from sbnn.fitting.sample import (
    MEASURED_ROWS,
    Sample,
    count_levels,
    extreme_rows,
    gather_sample,
    random_keys,
)
from sbnn.likelihoods import Likelihood, of_kind, real_noises
from sbnn.likelihoods.categorical import Categorical
from sbnn.rows import Rows
from sbnn.settings import Settings
from sbnn.shapes import Cells, Features, Mask, Positions, Vector
from sbnn.training.measurement import Region

# Caps on the sample's rows times its features, and times a classifier's functions.
_FEATURE_CELLS, _OUTPUT_CELLS = 30_000_000, 150_000
_QUERY_ROWS = 5000
# With a time column, the later half of the rows is held out in stretches from these quantiles.
_CUTS = (0.5, 0.625, 0.75, 0.875)


@dataclass(frozen=True, eq=False)
class Dataset:
    """A `sample` of `total` rows, as cells and in the user's units, with one of their targets.

    The networks train on the sample's `inliers`. The other stages read the `used` ones, as many as
    fit in memory, of which the first `fair` are a uniform draw. Weights have been divided by
    `weight_unit`. Two parts of a row's function may be known already: one `borrowed` from other
    targets, and its levels' `effects`, which are looked up by `keys`. The `rare` rows are outliers,
    weighted to stand for those of the whole table.

    With `forward` validation, the folds are stretches of time that begin at `cuts`, latest first.
    """

    schema: Schema
    likelihood: Likelihood
    link: Link
    sample: Rows
    inliers: Mask
    used: Mask
    fair: int
    total: int
    query: Cells
    keys: Keys
    rare: Rows
    weight_unit: float = 1.0
    borrowed: Vector | None = None
    effects: FittedEffects | None = None
    forward: bool = False
    cuts: Vector | None = None

    @cached_property
    def given(self) -> Rows:
        rows = self.sample.take(self.used)
        return rows._replace(exposure=self.schema.exposure(rows.x))

    @cached_property
    def rows(self) -> Rows:
        """The used rows as features and on the latent scale, less their known parts."""
        rows = self.link.encode(self.given._replace(x=self.schema.features(self.given.x)))
        if self.effects:
            offset, weight, _ = self.effects.of(rows.x[:, self.schema.coded], self.keys[self.used])
            rows = rows.less(offset)._replace(weight=rows.weight * weight)
        return rows if self.borrowed is None else rows.less(self.borrowed[:, None])

    @cached_property
    def as_tested(self) -> Features:
        """The features for validation. In forward validation, dates are capped at the last that the
        fold's member saw, as they will be for the final networks."""
        x, folds, clocks = self.rows.x, self.rows.fold, self.schema.temporal
        if not self.forward:
            return x
        x = x.copy()
        for fold in range(self.folds):
            own = np.ix_(folds == fold, clocks)
            x[own] = np.minimum(x[own], x[folds > fold][:, clocks].max(axis=0))
        return x

    @cached_property
    def rare_values(self) -> RareValues | None:
        if not self.rare.size:
            return None
        none = RareValues(float(np.median(self.given.y)), self.measured)
        return none.including(self.rare.y[:, 0], self.rare.weight)

    @property
    def measured(self) -> float:
        """About how many rows of the whole table have a target."""
        drawn = int(self.used.cumsum().searchsorted(self.fair, "right"))
        return self.total * self.fair / drawn + float(self.rare.weight.sum())

    @property
    def folds(self) -> int:
        return int(self.sample.fold.max()) + 1 if self.cuts is None else len(self.cuts)

    def dealt(self, folds: int) -> "Dataset":
        if (at := self.schema.time) is None:
            return replace(self, sample=self.sample.dealt(folds))
        times = self.given.x[: self.fair, at]
        if not np.ptp(times):
            raise InputError(
                f"The time column {self.schema.columns[at].name!r} needs 2 times or more."
            )
        cuts = np.quantile(times, _CUTS, method="higher").clip(times[times > times.min()].min())
        data = replace(self, forward=True, cuts=np.unique(cuts)[::-1])
        return replace(data, sample=self.sample._replace(fold=data.stretches(self.sample.x)))

    def stretches(self, cells: Cells) -> Positions:
        """Each row's fold by its time. The earliest are past the last fold, so never held out."""
        return np.less.outer(cells[:, self.schema.time], np.asarray(self.cuts)).sum(1).astype("i1")

    def held_out(self, members: int) -> list[Positions]:
        """For each member, the uniformly drawn rows that it never trains on."""
        folds = self.given.fold[: self.fair]
        return [np.flatnonzero(folds == member % self.folds) for member in range(members)]

    def under(
        self, likelihood: Likelihood, lower: float = -np.inf, upper: float = np.inf
    ) -> "Dataset":
        return replace(
            self, likelihood=likelihood, link=likelihood.links(self.given, lower, upper)[0]
        )


def region_of(datasets: Sequence[Dataset]) -> Region:
    """The region of the rows that have any target, with the query rows."""
    first, used = datasets[0], np.any([data.used for data in datasets], axis=0)
    x = first.rows.x if np.all(first.used == used) else first.schema.features(first.sample.x[used])
    return Region(x, first.schema.features(first.query), first.schema.roles == "value")


def as_stated(data: Dataset, settings: Settings) -> Dataset:
    return data.under(stated_likelihood(settings), *settings.bounds)


def stated_likelihood(settings: Settings) -> Likelihood:
    """The likelihood that a target's settings name or, for "auto", that of a real number."""
    likelihood, bounds = [*of_kind(str(settings.likelihood)), *real_noises()][0], settings.bounds
    if bounds not in ((-np.inf, np.inf), (0, np.inf)) and (
        settings.exposure is not None or not likelihood.additive
    ):
        cause = "an exposure" if likelihood.additive else f"the likelihood {likelihood.kind!r}"
        raise InputError(f"With {cause}, target_range can only be (0, None).")
    return likelihood


def read(source: Source, X_query: Any, settings: Settings, warp: bool) -> list[Dataset]:
    """Make a dataset for each target. With `warp`, a long-tailed input is put on a log scale."""
    sample = gather_sample(source, settings.seed, ONE_HOT_LEVELS if warp else limits.STATED_LEVELS)
    whole = (
        Whole(sample.total, partial(count_levels, source))
        if sample.rows.size < sample.total
        else None
    )
    declared = settings.declared(sample.rows.x)
    schema = source.schema or learn_schema(
        sample.rows.x, source.spellings, source.form, warp, declared, whole
    )
    sample = _by_frequency(sample, settings)
    table, unit = sample.rows.x, float(sample.rows.weight.mean())
    groups = np.where(sample.rows.group, sample.rows.group, sample.keys)
    rows = sample.rows._replace(
        x=schema.cells_of_typed(table), group=groups, weight=sample.rows.weight / unit
    )
    query = schema.typical[:0] if X_query is None else schema.cells(X_query)
    query = np.random.default_rng([settings.seed, 0]).permutation(query)[:_QUERY_ROWS]

    classes, place, datasets = len(source.classes or ""), np.arange(rows.size), []
    if declared.directions and classes > 2:
        raise InputError(f"increasing and decreasing take two classes, and there are {classes}.")
    most = min(
        sample.uniform, _FEATURE_CELLS // len(schema.owner), _OUTPUT_CELLS // max(classes, 1)
    )
    for at, own_settings in enumerate(settings.of_each(source.targets)):
        own, name = rows.output(at), source.targets[at]
        measured = ~np.isnan(own.y[:, 0])
        check_target(own.take(measured), table.index[measured], name, source)
        none_rare = Verdict(measured, np.zeros_like(measured))
        inliers, rare = none_rare if classes else judged(schema, own, table.index)
        fair = (place < most) | (measured.cumsum() <= MEASURED_ROWS * (not measured.all()))
        used = inliers & (fair | (place >= sample.uniform))
        if len(np.unique(groups[used & fair])) < 2:
            raise InputError("groups must name at least 2 groups, so that one can be held out.")
        warn_of_leaks(schema, own.x[used], own.y[used, 0], sample.total)
        drawn = own, inliers, used, int(np.sum(used & fair)), sample.total, query, sample.keys
        data = Dataset(schema, real_noises()[0], Link(), *drawn, _weighted(own, rare, sample), unit)
        outputs = classes if classes > 2 else 1
        datasets.append(
            data.under(Categorical(outputs)) if classes else as_stated(data, own_settings)
        )
    return datasets


def _weighted(rows: Rows, rare: Mask, sample: Sample) -> Rows:
    """Weight the rare rows. Each extreme target is surely sampled, and any other only by chance."""
    stands_for = (np.arange(rows.size) < sample.uniform) * sample.total / sample.uniform
    stands_for[extreme_rows(rows.y[:, 0])] = 1
    return rows._replace(weight=stands_for * rows.weight).take(rare & (stands_for > 0))


def check_target(measured: Rows, labels: pd.Index, name: object, source: Source) -> None:
    y = measured.y[:, 0]
    if len(y) < 2:
        raise InputError(
            f"The target {name!r} has {['no values', 'one value'][len(y)]}, and needs at least 2."
        )
    first = labels.min() if labels.dtype.kind in "iu" else labels[0]
    if measured.censoring.all():
        raise InputError(
            f"Every row of the target {name!r} is censored, from row {first} on, so nothing "
            "shows its size. A fit needs some exact values."
        )
    if source.classes and not np.ptp(y) and source.possible is None:
        only = source.classes[int(y[0])]
        raise InputError(f"The target {name!r} has one class, {only!r}, from row {first} on.")
    if not np.ptp(y):
        named = f" {name!r}" * bool(source.targets[1:])
        warn(f"The target{named} is constant: it is {y[0]:g} in every row.", ConstantWarning)


def _by_frequency(sample: Sample, settings: Settings) -> Sample:
    whole, seed = sample.rows.size == sample.total, settings.seed
    # If no weights were given, the weights of merged copies are frequencies too.
    counted = settings.frequency_weights or bool(np.all(sample.rows.weight == 1))
    if not whole or (rows := spread_out(copies_merged(sample.rows), counted, seed)) is sample.rows:
        return sample
    return Sample(rows, np.sort(random_keys(0, rows.size, seed, 0)), rows.size, rows.size)
