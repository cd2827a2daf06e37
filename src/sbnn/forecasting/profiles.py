"""The seasonal pattern that series share, which is lent to any too short to show its own."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sbnn.forecasting.history import Series
from sbnn.forecasting.structure import Places, Season
from sbnn.shapes import Positions, Vector

# A series lends its pattern once it spans about two cycles, and borrows until it has 1.5.
_LENDS, _BORROWS = 1.95, 1.5
_MOST_PHASES = 168


class Profile(NamedTuple):
    """The usual relative departure from the moving average, at each phase of a season."""

    season: Season
    shares: Vector

    @classmethod
    def learn(cls, season: Season, some: list[Series]) -> "Profile":
        shares = np.zeros(round(season.period) if season.period <= _MOST_PHASES else 52)
        profile, lent = cls(season, shares), []
        for own in (own for own in some if own.span >= _LENDS * season.period and own.y.min() >= 0):
            rows = round(season.period * own.seen / own.span)
            level = pd.Series(own.y).rolling(max(rows, 1), center=True).mean()
            sums = pd.DataFrame({"y": own.y, "level": level})[level > 0]
            sums = sums.groupby(profile._phases(own.places)[level > 0]).sum()
            lent.append((sums["y"] / sums["level"] - 1).reindex(range(len(shares))))
        if len(lent) < 2:
            return profile
        table = pd.DataFrame(lent)
        mean, doubt = table.mean().fillna(0).to_numpy(), np.nan_to_num(table.sem().pow(2).mean())
        # Shrink the mean pattern by its sampling error, so that series which disagree lend nothing.
        return cls(season, mean * max(1 - doubt / (np.mean(mean**2) + 1e-300), 0))

    def lent(self, series: Series, cut: int) -> Vector:
        short = series.places[cut - 1].real - series.places[0].real < _BORROWS * self.season.period
        return self.shares[self._phases(series.places)] if short else np.zeros(len(series.places))

    def _phases(self, places: Places) -> Positions:
        along = self.season.along(places)
        return np.rint(along / self.season.period * len(self.shares)).astype(int) % len(self.shares)
