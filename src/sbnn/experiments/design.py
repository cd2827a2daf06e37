"""Runs that fill the space, before there are results to go by."""

import numpy as np
from scipy.stats import rankdata

from sbnn.experiments.space import Settings, Space
from sbnn.shapes import Gram, Values

_REFERENCES = 256


def spread_out(space: Space, pool: Settings, done: Settings, count: int) -> Settings:
    """Up to `count` of the `pool`. Each lowers the wrap-around discrepancy (Hickernell, 1998) most,
    which evens out every input on its own as well as all together."""
    # Ranks map the region to a cube, and keep the ends of an input with few steps from wrapping.
    every = np.r_[pool, np.nan_to_num(done)]
    ranks = (rankdata(every, axis=0) - 0.5) / len(every)
    places, earlier = ranks[: len(pool)], ranks[len(pool) :]

    def closeness(others: Values) -> Gram:
        total = np.ones((len(places), len(others)))
        for numeric, own, theirs in zip(space.numeric, places.T, others.T, strict=True):
            apart = abs(own[:, None] - theirs)
            total *= 1 - (apart * (1 - apart) if numeric else (apart > 0) / 4) / 1.5
        return total

    wanted, crowding = closeness(places[:_REFERENCES]).mean(axis=1), closeness(earlier).sum(axis=1)
    taken, picks = space.alike(pool, done).any(axis=1), list[int]()
    while len(picks) < count and not taken.all():
        excess = crowding - wanted * (len(done) + len(picks) + 1)
        picks.append(at := int(np.argmin(np.where(taken, np.inf, excess))))
        crowding += closeness(places[[at]])[:, 0]
        taken |= space.alike(pool, pool[[at]])[:, 0]
    return pool[picks]
