import numpy as np
import pandas as pd

from sbnn import Forecaster


def table(y, start="2024-01-01", step="D", **columns):
    return pd.DataFrame({"t": pd.date_range(start, periods=len(y), freq=step), "y": y, **columns})


def fitted(history, **settings):
    return Forecaster("t", "y", **settings).fit(history)


def covered(future, y):
    return (future["y_lower"].to_numpy() <= y) & (np.asarray(y) <= future["y_upper"].to_numpy())


def width(future):
    return (future["y_upper"] - future["y_lower"]).to_numpy()


def shops(count, days, seed, size=500.0, whole=False):
    """Sales with a weekly season and a wandering level, which a price lowers and an offer lifts."""
    rng, parts = np.random.default_rng(seed), []
    for shop in range(count):
        price = (3 + shop) * np.repeat(rng.uniform(0.8, 1.2, days // 5 + 1), 5)[:days]
        offer = rng.random(days) < 0.15
        effects = 0.3 * np.sin(np.arange(days) * 2 * np.pi / 7) + 0.5 * offer
        effects += 0.01 * rng.standard_normal(days).cumsum() - 1.5 * np.log(price / (3 + shop))
        mean = size * rng.lognormal(0, 0.7) * np.exp(effects)
        y = rng.poisson(mean) if whole else mean * rng.lognormal(0, 0.05, days)
        parts.append(table(y, shop=f"s{shop}", price=price, offer=offer, mean=mean))
    return pd.concat(parts, ignore_index=True)


def split(rows, steps):
    later = rows["t"] > rows["t"].max() - pd.Timedelta(days=steps)
    return rows[~later].drop(columns="mean"), rows[later].reset_index(drop=True)
