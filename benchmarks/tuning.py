"""Which λ `sbnn.tune` finds on the training rows of split 0, and what it does for the test rows.

python -m benchmarks.tuning
"""

import pandas as pd

import sbnn
from benchmarks.records import recorded
from sbnn.evaluation import uci
from sbnn.evaluation.splits import standard_split


def run(name: str) -> dict[str, float]:
    X, y = uci.load_uci(name)
    train, test = standard_split(len(y), 0)
    found = sbnn.tune(pd.DataFrame(X[train]).assign(y=y[train]), "y", trials=8)
    papers = sbnn.SBNNRegressor(random_state=0).fit(X[train], y[train])
    tuned_ll, papers_ll = (
        m.predict_dist(X[test]).logpdf(y[test]).mean() for m in (found.model, papers)
    )
    return {
        "kl_weight": found.kl_weight,
        "held_out_gain": found.trials["ll"].max() - found.trials["ll"][0],
        "test_gain": tuned_ll - papers_ll,
    }


if __name__ == "__main__":
    for name in uci.SMALL:
        recorded("tuning", {"data": name}, run, name)
