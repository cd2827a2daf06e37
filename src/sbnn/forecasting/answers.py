"""A plan's forecasts as tables: by step or in total, for each series or for their sums."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from sbnn.forecasting import describing, paths
from sbnn.forecasting.history import History
from sbnn.forecasting.model import ForecastModel, Forecasts, mend
from sbnn.forecasting.plans import Plan
from sbnn.model.answers import answer_columns
from sbnn.numerics.chunks import slices
from sbnn.parsing.frames import label_of
from sbnn.shapes import Draws, Positions, Vector
from sbnn.threads import one_blas_thread

# Series are forecast in parts of about this many rows, past and future, to bound the memory.
_ROWS_AT_ONCE = 1_000_000
# With this many paths, the coverage of a sum's interval is off by about half a percentage point.
_PATHS_OF_A_SUM = 2000
# In a table of series and their sums, the label in a `by` column that was summed over.
ALL = "(all)"


def parts(plan: Plan) -> list[slice]:
    # A future step has features and a distribution, so it takes the memory of many past rows.
    rows = sum(own.seen for own in plan.pasts) // len(plan.keys) + 20 * plan.steps
    return slices(len(plan.keys), max(_ROWS_AT_ONCE // rows, 1))


@dataclass(frozen=True, eq=False)
class Answers:
    history: History
    model: ForecastModel
    plan: Plan
    coverage: float
    seed: int

    @cached_property
    def steps(self) -> pd.DataFrame:
        """A row for each series and step."""
        frames, kinds, steps = [], Counter[str](), self.plan.steps
        for found in self.forecasts():
            lower, median, upper = found.predictive.ppf(self._chances[:, None])
            novelty, notes = describing.novelty(self.model, found)
            interval = np.c_[lower, upper]
            columns = answer_columns(self._target, found.predictive, interval, novelty, list(notes))
            frames.append(
                pd.DataFrame(columns, (steps * found.at[:, None] + np.arange(steps)).ravel())
            )
            frames[-1].insert(1, f"{self._target}_median", median)
            kinds[found.kind] += len(found.at)
        table = pd.concat([self.labels, pd.concat(frames).sort_index()], axis=1)
        words = describing.describe(
            self.history, self.model, self.plan.ahead, kinds, found.prior_forecast
        )
        table.attrs = {
            "step": self.history.timeline.step,
            "seasons": [float(season.period) for season in self.model.seasons],
            "description": words,
            "coverage": self.coverage,
            "by": list(self.history.columns.by),
            "adds_up": len(self.history.y) == self.history.moments[-1] + 1,
        }
        return table

    @cached_property
    def labels(self) -> pd.DataFrame:
        """The `by` columns and the time column of the table `steps`."""
        first, *others = (own.times for own in self.plan.ahead)
        keys = self._keys.loc[self._keys.index.repeat(self.plan.steps)].reset_index(drop=True)
        times = self.history.columns.code.write(first.append(others))
        return pd.concat([keys, pd.DataFrame({self.history.columns.time: times})], axis=1)

    def sums(self, by: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The sums of the series in each group of the columns `by`: per step, and in total."""
        groups, steps, time = self._groups(by), self.plan.steps, self.history.columns.time
        waiting, lines = np.bincount(groups), {}
        sums: dict[int, Draws] = defaultdict(float)  # type: ignore[arg-type]
        # Series are drawn group by group, so that few partial sums are in memory at once.
        for series, drawn in self.draws(_PATHS_OF_A_SUM, np.argsort(groups, kind="stable")):
            sums[group := groups[series]] += drawn
            waiting[group] -= 1
            if not waiting[group]:
                drawn = sums.pop(group)
                lines[group] = self._spread(np.vstack([drawn, drawn.sum(axis=0)]))
        spreads = np.array([lines[group] for group in range(len(lines))])
        group_of_row, step = np.repeat(groups, steps), np.tile(np.arange(steps), len(groups))
        by_step = self._summed(
            steps * group_of_row + step, [*by, time], spreads[:, :-1].reshape(-1, 4)
        )
        totals = self._summed(group_of_row, by, spreads[:, -1])
        for end, row in (("last", steps - 1), ("first", 0)):
            totals.insert(len(by), f"{time}_{end}", by_step[time].array[row::steps])
        return by_step, totals

    def draws(self, count: int, order: Positions | None = None) -> Iterator[tuple[int, Draws]]:
        """Yield each series' position in the plan, and `count` sample paths of it."""
        shocks = paths.Shocks(
            self._loadings, self.plan.steps, max(count, paths.FEWEST_DRAWS), self.seed
        )
        for found in self.forecasts(order):
            each = paths.paths(self.model.prior.samples, found, shocks)
            yield from zip(found.at, (drawn[:, :count] for drawn in each), strict=True)

    def forecasts(self, order: Positions | None = None) -> Iterator[Forecasts]:
        order = np.arange(len(self.plan.keys)) if order is None else order
        for part in parts(self.plan):
            with one_blas_thread():
                found = self.model.forecast(*self.plan.take(order[part])[1:])
            yield from (own._replace(at=order[part][own.at]) for own in found)

    def _spread(self, drawn: Draws) -> np.ndarray:
        quantiles = np.quantile(drawn, self._chances, axis=1, method="inverted_cdf")
        return np.c_[quantiles.T, drawn.std(axis=1)]

    def _summed(self, sums: Positions, labels: list[str], spreads: np.ndarray) -> pd.DataFrame:
        """The table of sums, in which row i of `steps` counts towards `sums[i]`. Means are added
        exactly, and a sum takes the novelty of its most novel term."""
        rows, target = self.steps, self._target
        worst = rows[f"{target}_novelty"].groupby(sums).idxmax()
        firsts = np.unique(sums, return_index=True)[1]
        table = rows.loc[firsts, [*labels, *rows.columns[self.labels.shape[1] :]]].reset_index(
            drop=True
        )
        lower, median, upper, std = spreads.T
        noise = np.minimum(np.sqrt(np.bincount(sums, rows[f"{target}_noise_std"] ** 2)), std)
        figures = {
            "mean": np.bincount(sums, rows[f"{target}_mean"]),
            "median": median,
            "std": std,
            "model_std": np.sqrt(std**2 - noise**2),
            "noise_std": noise,
            "lower": lower,
            "upper": upper,
            "novelty": rows[f"{target}_novelty"][worst].array,
            "note": rows[f"{target}_note"][worst].array,
        }
        table = table.assign(**{f"{target}_{name}": own for name, own in figures.items()})
        table.attrs = dict(rows.attrs)
        return table

    def _groups(self, by: list[str]) -> Positions:
        if not by:
            return np.zeros(len(self.plan.keys), int)
        return self._keys[by].map(label_of).groupby(by, sort=False).ngroup().to_numpy()

    @cached_property
    def _loadings(self) -> paths.Loadings:
        (_, pasts, _, doubts), prior = self.plan, self.model.prior
        if len(pasts) == 1:
            return np.zeros((1, 0))
        places, misses = paths.latest_places(pasts), []
        for part in parts(self.plan):
            with one_blas_thread():
                mended = [own.series for own in mend(prior, pasts[part], self.model.bounds)]
                misses.append(paths.recent_misses(prior, mended, places))
        table = pd.concat(misses, ignore_index=True)
        table[doubts > 0] = np.nan
        return paths.loadings(table, self._groups(list(self._keys)[:1]))

    @cached_property
    def _keys(self) -> pd.DataFrame:
        return pd.DataFrame(
            list(self.plan.keys), range(len(self.plan.keys)), list(self.history.columns.by)
        )

    @property
    def _chances(self) -> Vector:
        return 0.5 + self.coverage * np.array([-0.5, 0, 0.5])

    @property
    def _target(self) -> str:
        return self.history.columns.target
