"""Periods that stand out in unevenly spaced data."""

import numpy as np

from sbnn.shapes import Vector

_MOST_BINS = 2**17
_PADDING = 16


def strongest_periods(times: Vector, values: Vector, count: int) -> list[float]:
    """Periods of the detrended periodogram's highest peaks, each of about two cycles or more."""
    distinct = np.unique(times)
    if len(distinct) < 8:
        return []
    span = distinct[-1] - distinct[0]
    step = max(float(np.median(np.diff(distinct))), span / _MOST_BINS)
    residuals = values - np.polynomial.Polynomial.fit(times, values, 2)(times)
    # Binned on a fine grid, uneven times need only a fast Fourier transform.
    binned = np.bincount(np.rint(4 * (times - distinct[0]) / step).astype(int), residuals)
    size = 2 ** int(np.ceil(np.log2(_PADDING * len(binned))))
    power, frequency = abs(np.fft.rfft(binned, size)) ** 2, np.fft.rfftfreq(size, step / 4)
    power[(frequency < 1.9 / span) | (frequency > 0.5 / step)] = 0
    periods: list[float] = []
    while len(periods) < count and power.any():
        peak = frequency[power.argmax()]
        periods.append(float(1 / peak))
        power[abs(frequency - peak) < 2 / span] = 0
    return periods
