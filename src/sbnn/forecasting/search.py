"""Finding the seasons, and whether they grow with the level, by marginal likelihood."""

from collections.abc import Mapping

import numpy as np

from sbnn.forecasting.series import AXES, Season, Seasons, Series, Structure
from sbnn.numerics.spectrum import strongest_periods
from sbnn.predictive import Link, linear_link

_SEARCH_ROWS, _FINAL_ROWS = 400, 800
_MOST_SEASONS = 3
# Log evidence that a season must add. A peak picked from a whole spectrum must add more.
_CALENDAR_GAIN, _SPECTRUM_GAIN, _LOGARITHM_GAIN = 3.0, 8.0, 3.0
# By chance, a random walk often seems to return to a line. Believing that is overconfident.
_REVERSION_GAIN = 4.0


def find_structure(series: Series, cycles: Mapping[str, float], given: Seasons) -> Structure:
    """Seasons are added greedily, unless the user has `given` them."""
    some, link = series.thinned(_SEARCH_ROWS), linear_link(series.y)

    def attempt(link: Link, seasons: Seasons, reverts: bool = True) -> Structure:
        return Structure.start(series, link, seasons, reverts).fitted(some, 25)

    best = attempt(link, given)
    candidates = [] if given else _candidates(series, cycles)
    while candidates and len(best.seasons) < _MOST_SEASONS:
        trials = {season: attempt(link, (*best.seasons, season)) for season in candidates}
        prices = {s: _CALENDAR_GAIN if s.name else _SPECTRUM_GAIN for s in candidates}
        gains = {s: trial.evidence - best.evidence - prices[s] for s, trial in trials.items()}
        winner = max(gains, key=gains.__getitem__)
        if gains[winner] <= 0:
            break
        best = trials[winner]
        # A weak calendar season may show once a strong one is explained.
        candidates = [s for s in gains if s.period != winner.period and (s.name or gains[s] > 0)]
    if series.y.min() > 0 and series.y.max() > 1.5 * series.y.min():
        floor = series.y.min() / 100
        logarithm = Link.logarithmic(floor, floor, 30 * series.y.max()).standardising(series.y)
        growing = attempt(logarithm, best.seasons)
        best = growing if growing.evidence > best.evidence + _LOGARITHM_GAIN else best
    wandering = attempt(best.link, best.seasons, reverts=False)
    best = best if best.evidence > wandering.evidence + _REVERSION_GAIN else wandering
    return best.fitted(series.thinned(_FINAL_ROWS), 40)


def _candidates(series: Series, cycles: Mapping[str, float]) -> list[Season]:
    span = np.ptp(series.time) + 1
    axes = AXES if np.ptp(series.places[:, 0] - series.places[:, 1]) > 1e-6 else AXES[:1]
    seen = {name: period for name, period in cycles.items() if 2 <= period <= span / 2}
    seasons = [Season(period, name, axis) for name, period in seen.items() for axis in axes]
    # Differences flatten the spectrum of a wandering level, under which a short cycle would hide.
    peaks = strongest_periods(series.time, series.y, 2)
    peaks += strongest_periods(series.time[1:], np.diff(series.y), 2)
    # Any wandering series has a long wave or two.
    for period in sorted((peak for peak in peaks if peak <= span / 3), reverse=True):
        cycles_seen = span / period
        if not any(_explains(season, period, span) for season in seasons):
            whole = abs(cycles_seen - span / round(period)) < 0.1 and period < span / 8
            seasons.append(Season(float(round(period)) if whole else period, known=whole))
    return seasons


def _explains(season: Season, period: float, span: float) -> bool:
    """Whether `period` is within one cycle over the `span` of the season's own or a harmonic."""
    harmonic = round(season.period / period) if season.known else 1
    return harmonic <= 12 and abs(span / period - max(harmonic, 1) * span / season.period) < 1
