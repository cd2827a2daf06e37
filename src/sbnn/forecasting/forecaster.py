"""From a table with a time column to a table of the times to come."""

import os
from dataclasses import asdict
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sbnn import limits
from sbnn.errors import InputError, check_count, check_coverage, muted
from sbnn.forecasting import describing, request
from sbnn.forecasting.answers import Answers
from sbnn.forecasting.backtest import backtest
from sbnn.forecasting.cleaning import believed
from sbnn.forecasting.components import components
from sbnn.forecasting.history import History
from sbnn.forecasting.learning import ForecastSettings, learn
from sbnn.forecasting.model import ForecastModel, mend
from sbnn.forecasting.plans import plan_of
from sbnn.forecasting.request import Names, Periods
from sbnn.forecasting.search import calendar_seasons
from sbnn.numerics.chunks import slices
from sbnn.parsing.frames import find_columns
from sbnn.settings import Range, bounds_of, seed_from
from sbnn.shapes import Draws
from sbnn.storage.model_file import write_model
from sbnn.threads import one_blas_thread

_SERIES_AT_ONCE = 1000


class Fitted(NamedTuple):
    """`history` is cleaned. `given` has the original rows, or is None if cleaning changed none."""

    history: History
    model: ForecastModel
    given: History | None = None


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
        The least and greatest possible values. By default, only a series that has been negative
        can be forecast to be.
    fill : a number
        The value of a step that has no row. By default it is unknown.
    repeats : "sum" or "mean"
        Whether several rows of one series at one time add up, as order lines do, or are repeated
        measurements. With `fill` they add up.
    calendar : "shared" or "own"
        Whether all series are forecast from the table's end, or each from its own.
    period : one or several
        The lengths of the seasons: in steps or as durations if the times are dates, and otherwise
        in the time column's units. By default they are found from the series.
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
        repeats: str | None = None,
        calendar: str = "shared",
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
        self.repeats = repeats
        self.calendar = calendar
        self.period = period
        self.random_state = random_state

    def fit(self, history: Any) -> Self:
        """`history` is a pandas or polars frame, with a row for each series and time."""
        settings = self.get_params()
        given = history if isinstance(history, History) else request.given_rows(history, settings)
        return self._adopt(given, request.cleaned(given, settings), None)

    def update(self, rows: Any) -> Self:
        """Take in later rows, corrected rows and new series. What was learned across the series is
        kept, unless the history now has another start or step, or can show another season."""
        check_is_fitted(self)
        (old, model, given), settings = self.fitted_, self.get_params()
        given = request.updated(given or old, rows, settings)
        history = request.cleaned(given, settings)
        outline, before = (
            (own.times.min(), own.timeline.step, calendar_seasons(own.timeline.cycles, own.span))
            for own in (history, old)
        )
        return self._adopt(given, history, model if outline == before else None)

    def predict(
        self, horizon: int, future: Any = None, coverage: float = 0.9, *, sum_by: Names = None
    ) -> pd.DataFrame:
        """A row for each series and step. `future` has the time, `by` and `inputs` of those steps.
        With `sum_by`, series that share those columns are added up; `[]` adds up all.

        The frame's `attrs` say in words what was found, under "description", and hold the "step"
        and the "seasons" in steps.
        """
        if sum_by is None:
            return self.answers(horizon, future, coverage).steps
        by = self.level(sum_by, horizon)
        return self.answers(horizon, future, coverage).sums(by)[0]

    def total(
        self, horizon: int, future: Any = None, coverage: float = 0.9, *, sum_by: Names = None
    ) -> pd.DataFrame:
        """A row for each series, or for each value of `sum_by`: its sum over the horizon."""
        by = self.level(sum_by, horizon)
        return self.answers(horizon, future, coverage).sums(by)[1]

    def sample(self, horizon: int, n_samples: int = 200, future: Any = None) -> Draws:
        """Draw paths, one per column, for the rows that `predict` gives. They are joint across the
        steps and the series, so they can be added up in any way."""
        request.checked_horizon(horizon, limits.JOINT_ROWS)
        answers, count = self.answers(horizon, future), check_count("n_samples", n_samples)
        if (values := len(answers.plan.keys) * horizon * count) > limits.DRAWN_VALUES:
            raise InputError(
                f"The paths would hold {values:,} values; the limit is {limits.DRAWN_VALUES:,}. "
                "Ask for fewer samples or a shorter horizon."
            )
        drawn = np.empty((len(answers.plan.keys), horizon, count))
        for at, own in answers.draws(count):
            drawn[at] = own
        return drawn.reshape(-1, count)

    def components(self, horizon: int, future: Any = None) -> pd.DataFrame:
        """For each series and step, what the baseline (`level`), each season, the calendar and each
        input add to the mean. An input's part is measured from its mean in the series."""
        return components(self.answers(horizon, future))

    def answers(self, horizon: int, future: Any = None, coverage: float = 0.9) -> Answers:
        """The forecast as an object, from which sbnn's own commands take several tables."""
        check_is_fitted(self)
        plan = plan_of(self.fitted_.history, horizon, future, self.calendar)
        return Answers(
            *self.fitted_[:2], plan, check_coverage(coverage), seed_from(self.random_state)
        )

    def level(self, sum_by: Names, horizon: int) -> list[str]:
        """Check that a sum over series is possible, and return the `by` columns that it keeps."""
        request.checked_horizon(horizon, limits.JOINT_ROWS)
        by = (
            self.fitted_.history.columns.by
            if hasattr(self, "fitted_")
            else request.names_of(self.by)
        )
        if sum_by is None:
            return list(by)
        if self.calendar == "own":
            raise InputError('Series can be added up only with calendar="shared".')
        try:
            return list(dict.fromkeys(find_columns(request.names_of(sum_by), by)))
        except InputError as error:
            raise InputError(f"sum_by takes columns of by, {list(by)}, not {sum_by!r}.") from error

    def backtest(self, horizon: int) -> dict[str, dict[str, float]]:
        """Refit on the earlier rows, forecast from several later origins, and return the scores of
        those forecasts and of the seasonal naive one. It takes about as long as `fit`."""
        check_is_fitted(self)
        history = believed(self.fitted_.history)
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

    def _adopt(self, given: History, history: History, model: ForecastModel | None) -> Self:
        """Store the history with `model`, or with a newly learned model if that is None."""
        past = believed(history)
        if model is None:
            with one_blas_thread():
                model = learn(past, self._settings(history))
        describing.warn_of_ends(history, past, self.calendar)
        parts = slices(len(past), _SERIES_AT_ONCE)
        with one_blas_thread():
            mended = (mend(model.prior, past.series[part], model.bounds) for part in parts)
            describing.warn_of_series(past, model, chain.from_iterable(mended))
        self.fitted_ = Fitted(history, model, None if given is history else given)
        return self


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
    repeats: str | None = None,
    calendar: str = "shared",
    sum_by: Names = None,
    backtest: bool = False,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Fit a `Forecaster` and predict. With `backtest`, the scores are in the frame's `attrs`."""
    known: dict[str, Any] = {"holidays": holidays, "target_range": target_range, "fill": fill}
    known |= {"repeats": repeats, "calendar": calendar, "period": period}
    forecaster = Forecaster(time, target, by=by, inputs=inputs, random_state=random_state, **known)
    if sum_by is not None:
        forecaster.level(sum_by, horizon)
    checked_fit(forecaster, data, horizon, future, coverage)
    table = forecaster.predict(horizon, future, coverage, sum_by=sum_by)
    if backtest:
        table.attrs["backtest"] = forecaster.backtest(horizon)
    return table


def checked_fit(
    forecaster: Forecaster, data: Any, horizon: int, future: Any, coverage: float
) -> None:
    """Fit, but check the horizon, `future` and the coverage first, so that mistakes fail early."""
    check_coverage(coverage)
    given = request.given_rows(data, settings := forecaster.get_params())
    with muted():
        plan_of(request.cleaned(given, settings), horizon, future, forecaster.calendar)
    # Keep the formats in which a file's cells were parsed, so that later files are read alike.
    given.columns.spellings.update(getattr(data, "attrs", {}).get("spellings", {}))
    forecaster.fit(given)
