"""Twenty updates of ten rows to a fit of 500, beside a new fit of all 700.

python -m benchmarks.updates
"""

import copy
import pickle
import time
import warnings

import numpy as np

from benchmarks.records import recorded
from sbnn import SBNNRegressor, SbnnWarning
from sbnn.evaluation.uci import load_uci

SHUFFLES, FIRST, ALL, BATCH = 5, 500, 700, 10


def run(name: str, shuffle: int) -> dict[str, float]:
    """Held-out LL of each model, and a batch's time as a share of the new fit's."""
    X, y = load_uci(name)
    order = np.random.default_rng(shuffle).permutation(len(y))
    X, y = X[order], y[order]

    def ll(model: SBNNRegressor) -> float:
        return float(model.predict_dist(X[ALL:]).logpdf(y[ALL:]).mean())

    model = SBNNRegressor(random_state=0).fit(X[:FIRST], y[:FIRST])
    before, started = ll(model), time.perf_counter()
    fresh = SBNNRegressor(random_state=0).fit(X[:ALL], y[:ALL])
    fitted, starts = time.perf_counter(), range(FIRST, ALL, BATCH)
    batches = [(X[start : start + BATCH], y[start : start + BATCH]) for start in starts]
    loaded = copy.deepcopy(model)
    for batch in batches:
        model.update(*batch)
    share = (time.perf_counter() - fitted) / len(starts) / (fitted - started)
    for batch in batches:
        loaded = pickle.loads(pickle.dumps(loaded)).update(*batch)
    scores = {"no update": before, "updated": ll(model), "without rows": ll(loaded)}
    return scores | {"new fit": ll(fresh), "time": share}


if __name__ == "__main__":
    warnings.simplefilter("ignore", SbnnWarning)
    for name in ("concrete", "energy"):
        for shuffle in range(SHUFFLES):
            recorded("updates", {"data": name, "shuffle": shuffle}, run, name, shuffle)
