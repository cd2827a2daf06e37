"""From a table with a time column to a table of the times to come."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sbnn import limits
from sbnn.errors import InputError, check_count, check_coverage
from sbnn.forecasting import describing, request
from sbnn.forecasting.backtest import backtest
from sbnn.forecasting.history import History, Series
from sbnn.forecasting.learning import ForecastSettings, learn
from sbnn.forecasting.model import ForecastModel, Forecasts, mend
from sbnn.forecasting.paths import paths
from sbnn.forecasting.request import Names, Periods
from sbnn.model.answers import SUFFIXES, answer_columns
from sbnn.numerics.chunks import slices
from sbnn.settings import Range, bounds_of, seed_from
from sbnn.shapes import Draws
from sbnn.storage.model_file import write_model
from sbnn.threads import one_blas_thread

# Series are forecast in parts of about so many rows, past and ahead, so that memory stays flat.
_ROWS_AT_ONCE = 1_000_000
# With so many paths, the chance of a total's interval is off by about half a point.
_PATHS_OF_A_TOTAL = 2000


class Fitted(NamedTuple):
    history: History
    model: ForecastModel


class Forecaster(BaseEstimator):
    """Forecasts with error bars, for one series or many.

    Parameters
    ----------
    time, target : columns
    by : a column or a list
        What tells the series apart.
    inputs : a column or a list
        What is known ahead, such as a price. Each forecast then needs a `future` table.
    holidays : a country's code, such as "US" or "DE-BY"
    target_range : a pair such as (0, None)
        By default, a series that has never been negative stays so.
    fill : a number
        The value of a step that has no row. By default it is unknown.
    period : one or several
        The seasons: in the column's units, or for dates in steps or as durations. By default they
        are found from the series.
    random_state : int
        The same seed and rows give the same forecasts and paths.
    """

    def __init__(
        self,
        time: str,
        target: str,
        *,
        by: Names = None,
        inputs: Names = None,
        holidays: str | None = None,
        target_range: Range | None = None,
        fill: float | None = None,
        period: Periods = None,
        random_state: Any = 0,
    ) -> None:
        self.time = time
        self.target = target
        self.by = by
        self.inputs = inputs
        self.holidays = holidays
        self.target_range = target_range
        self.fill = fill
        self.period = period
        self.random_state = random_state

    def fit(self, history: Any) -> Self:
        """`history` is a pandas or polars frame, with a row for each series and time."""
        past = (
            history
            if isinstance(history, History)
            else request.history_of(history, self.get_params())
        )
        with one_blas_thread():
            model = learn(past, self._settings(past))
            parts = (mend(model.prior, past.series[part], model.bounds) for part in _parts(past, 0))
            describing.warn_of_series(past, model, chain.from_iterable(parts))
        self.fitted_ = Fitted(past, model)
        return self

    def predict(self, horizon: int, future: Any = None, coverage: float = 0.9) -> pd.DataFrame:
        """A row for each series and step. `future` has the time, `by` and `inputs` of those steps.

        The frame's `attrs` say in words what was found, under "description", and hold the "step"
        and the "seasons" in steps.
        """
        check_coverage(coverage)
        ahead, frames, kinds = self._ahead(horizon, future), [], Counter[str]()
        history, model = self.fitted_
        for found in self._forecasts(ahead):
            lower, median, upper = found.predictive.ppf(
                [[0.5 - coverage / 2], [0.5], [0.5 + coverage / 2]]
            )
            novelty, notes = describing.novelty(model, found)
            target, interval = history.columns.target, np.c_[lower, upper]
            columns = answer_columns(target, found.predictive, interval, novelty, list(notes))
            rows = (horizon * found.at[:, None] + np.arange(horizon)).ravel()
            frames.append(pd.DataFrame(columns, rows))
            frames[-1].insert(1, f"{target}_median", median)
            kinds[found.kind] += len(found.at)
        times = history.columns.code.write(ahead[0].times.append([own.times for own in ahead[1:]]))
        keys = self._keys().loc[np.repeat(np.arange(len(history)), horizon)].reset_index(drop=True)
        table = pd.concat(
            [keys, pd.DataFrame({history.columns.time: times}), pd.concat(frames).sort_index()],
            axis=1,
        )
        table.attrs = {
            "step": history.timeline.step,
            "seasons": [float(season.period) for season in model.seasons],
            "description": describing.describe(history, model, ahead, kinds, found.prior_forecast),
            "coverage": coverage,
        }
        return table

    def sample(self, horizon: int, n_samples: int = 200, future: Any = None) -> Draws:
        """Paths, as columns, for the rows that `predict` gives. Series are drawn independently."""
        ahead, count = self._ahead(horizon, future), check_count("n_samples", n_samples)
        if (values := len(ahead) * horizon * count) > limits.DRAWN_VALUES:
            raise InputError(f"That is {values:,} values; the limit is {limits.DRAWN_VALUES:,}.")
        drawn = np.empty((len(ahead), horizon, count))
        for at, own, _ in self._paths(ahead, count):
            drawn[at] = own
        return drawn.reshape(-1, count)

    def total(self, horizon: int, future: Any = None, coverage: float = 0.9) -> pd.DataFrame:
        """A row for each series: its sum over the horizon."""
        tail, lines = (1 - check_coverage(coverage)) / 2, {}
        for at, drawn, steps in self._paths(self._ahead(horizon, future), _PATHS_OF_A_TOTAL):
            (mean, noise, novelty, note), sums = steps, drawn.sum(axis=0)
            lower, median, upper = np.quantile(sums, [tail, 0.5, 1 - tail], method="inverted_cdf")
            noise = min(noise, std := sums.std())
            lines[at] = (
                mean,
                median,
                std,
                np.sqrt(std**2 - noise**2),
                noise,
                lower,
                upper,
                novelty,
                note,
            )
        names = [
            f"{self.fitted_.history.columns.target}_{own}"
            for own in ("mean", "median", *SUFFIXES[1:])
        ]
        table = pd.DataFrame.from_dict(lines, "index", columns=names).sort_index()
        return pd.concat([self._keys(), table], axis=1)

    def backtest(self, horizon: int) -> dict[str, dict[str, float]]:
        """The scores of a new fit on the earlier rows, from several origins after those, beside the
        seasonal naive forecast's. It takes about as long as `fit`."""
        check_is_fitted(self)
        history = self.fitted_.history
        with one_blas_thread():
            scores = backtest(history, self._settings(history), request.checked_horizon(horizon))
        return {method: asdict(own) for method, own in scores.items()}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which `sbnn.load` reads. It holds the history."""
        check_is_fitted(self)
        columns, seed = self.fitted_.history.columns, seed_from(self.random_state)
        settings = self.get_params() | {"random_state": seed}
        for name in ("by", "inputs"):
            if not isinstance(settings[name], str | None):
                settings[name] = list(getattr(columns, name))
        write_model(path, self.fitted_, settings)

    def _settings(self, history: History) -> ForecastSettings:
        bounds = None if self.target_range is None else bounds_of(self.target_range)
        return ForecastSettings(
            request.seasons_of(self.period, history),
            self.holidays,
            bounds,
            seed_from(self.random_state),
        )

    def _keys(self) -> pd.DataFrame:
        history = self.fitted_.history
        return pd.DataFrame(list(history.keys), range(len(history)), list(history.columns.by))

    def _ahead(self, horizon: int, future: Any) -> list[Series]:
        check_is_fitted(self)
        return request.steps_ahead(self.fitted_.history, horizon, future)

    def _forecasts(self, ahead: list[Series]) -> Iterator[Forecasts]:
        history, model = self.fitted_
        for part in _parts(history, len(ahead[0].times)):
            with one_blas_thread():
                found = model.forecast(history.series[part], ahead[part])
            yield from (own._replace(at=own.at + part.start) for own in found)

    def _paths(self, ahead: list[Series], count: int) -> Iterator[tuple[int, Draws, tuple]]:
        """With each series' sums of the means and of the noise, and its most novel step."""
        model, steps = self.fitted_.model, len(ahead[0].times)
        if steps > limits.JOINT_ROWS:
            raise InputError(f"Paths have at most {limits.JOINT_ROWS:,} steps, not {steps:,}.")
        rng = np.random.default_rng(seed_from(self.random_state))
        for found in self._forecasts(ahead):
            each = (
                found.predictive.mean(),
                found.predictive.noise_std(),
                *describing.novelty(model, found),
            )
            means, noises, novelties, notes = (own.reshape(-1, steps) for own in each)
            for at, drawn in enumerate(paths(model.prior.samples, found, count, rng)):
                worst = at, novelties[at].argmax()
                figures = (
                    means[at].sum(),
                    np.linalg.norm(noises[at]),
                    novelties[worst],
                    notes[worst],
                )
                yield found.at[at], drawn, figures


def forecast(
    data: Any,
    time: str,
    target: str,
    horizon: int,
    *,
    period: Periods = None,
    coverage: float = 0.9,
    by: Names = None,
    inputs: Names = None,
    future: Any = None,
    holidays: str | None = None,
    target_range: Range | None = None,
    fill: float | None = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """What a `Forecaster` predicts, with its "backtest" among the frame's `attrs`."""
    known: dict[str, Any] = {"holidays": holidays, "target_range": target_range, "fill": fill}
    forecaster = Forecaster(
        time, target, by=by, inputs=inputs, period=period, random_state=random_state, **known
    )
    return fit_and_test(forecaster, data, horizon, future, coverage)


def fit_and_test(
    forecaster: Forecaster, data: Any, horizon: int, future: Any, coverage: float
) -> pd.DataFrame:
    """Whatever can be refused is, before the fit."""
    check_coverage(coverage)
    history = request.history_of(data, forecaster.get_params())
    request.steps_ahead(history, horizon, future)
    table = forecaster.fit(history).predict(horizon, future, coverage)
    table.attrs["backtest"] = forecaster.backtest(horizon)
    return table


def _parts(history: History, horizon: int) -> list[slice]:
    # A step ahead has its features and its distribution, and takes the room of many past ones.
    rows = len(history.y) // len(history) + 20 * horizon
    return slices(len(history), max(_ROWS_AT_ONCE // rows, 1))
