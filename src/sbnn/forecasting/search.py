"""Finding the seasons, by marginal likelihood."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from sbnn.forecasting.history import Series
from sbnn.forecasting.prior import SeriesPrior
from sbnn.forecasting.structure import Season, Seasons
from sbnn.numerics.spectrum import strongest_periods

_MOST_SEASONS, _SEARCHED_SERIES = 3, 3
# A calendar season enters the prior once the history spans this many cycles. It may get no weight.
_CYCLES_NEEDED = 1.2
# Cycles of up to this many steps always enter, since a season not yet seen should widen intervals.
_SHORT_CYCLE = 24
# The gain in log evidence that shows a season. A peak picked from a whole spectrum needs more.
_CALENDAR_GAIN, _SPECTRUM_GAIN = 2.0, 6.0


def calendar_seasons(cycles: Mapping[str, float], span: float) -> Seasons:
    longest = max(span / _CYCLES_NEEDED, _SHORT_CYCLE)
    return tuple(Season(period, name) for name, period in cycles.items() if 2 <= period <= longest)


def find_seasons(
    some: list[Series], cycles: Mapping[str, float], log_evidence: Callable[[Seasons], float]
) -> Seasons:
    """Take the calendar's seasons, and then greedily add peaks of the longest series' spectra."""
    seasons = calendar_seasons(cycles, max(own.span for own in some))
    if any(np.ptp(own.places.real - own.places.imag) for own in some):
        by_clock = tuple(season._replace(clock=True) for season in seasons)
        seasons = max(seasons, by_clock, key=log_evidence)
    candidates: list[Season] = []
    for own in sorted(some, key=lambda own: -own.seen)[:_SEARCHED_SERIES]:
        candidates += _peaks(own, (*seasons, *candidates))
    while candidates and len(seasons) < _MOST_SEASONS:
        needed = log_evidence(seasons) + _SPECTRUM_GAIN + len(some) - 1
        gains = {season: log_evidence((*seasons, season)) - needed for season in candidates}
        candidates = sorted((each for each in gains if gains[each] > 0), key=gains.__getitem__)
        seasons += (candidates.pop(),) if candidates else ()
    return seasons


def shown_seasons(prior: SeriesPrior, some: list[Series]) -> Seasons:
    """The seasons without which the log evidence would be clearly lower."""
    samples, needed = prior.samples, prior.log_evidence(some) - _CALENDAR_GAIN

    def without(at: int) -> float:
        structure, members = samples.structure.without(at, samples.members)
        effects = replace(
            prior.effects, member=samples.structure.without(at, prior.effects.member)[1]
        )
        poorer = replace(samples, structure=structure, members=members)
        return replace(prior, samples=poorer, effects=effects).log_evidence(some)

    return tuple(
        season for at, season in enumerate(samples.structure.seasons) if without(at) < needed
    )


def _peaks(series: Series, known: Seasons) -> list[Season]:
    time, span, found = series.places.real, series.span, list(known)
    # Differences flatten the spectrum of a wandering level, under which a short cycle would hide.
    peaks = strongest_periods(time, series.y, 2) + strongest_periods(time[1:], np.diff(series.y), 2)
    # A sharp season may show only by its harmonics.
    peaks += [float(lag) for lag in _best_lag(series)]
    # Long periods are skipped, since any wandering series has a long wave or two by chance.
    for period in sorted((peak for peak in peaks if peak <= span / 3), reverse=True):
        if not any(_explains(season, period, span) for season in found):
            whole = abs(span / period - span / round(period)) < 0.1 and period < span / 8
            found.append(Season(float(round(period)) if whole else period))
    return found[len(known) :]


def _best_lag(series: Series) -> list[int]:
    """The first lag at which the changes' autocorrelation nears its peak, if that is high."""
    changes = np.diff(series.y)
    changes, lags = (
        changes - changes.mean() if len(changes) else changes,
        range(2, len(changes) // 3),
    )
    alike = np.array([changes[lag:] @ changes[:-lag] for lag in lags[:400]])
    clear = len(alike) and alike.max() > 0.3 * (changes @ changes)
    return [lags[np.argmax(alike > 0.8 * alike.max())]] if clear else []


def _explains(season: Season, period: float, span: float) -> bool:
    """Whether `period` matches the season or a harmonic, to within one cycle over the `span`."""
    harmonic = max(round(season.period / period), 1) if season.name else 1
    return harmonic <= 12 and abs(span / period - harmonic * span / season.period) < 1
