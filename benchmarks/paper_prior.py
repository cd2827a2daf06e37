"""The paper's prior, conditioned exactly: what its network would score as a perfect posterior.

python -m benchmarks.paper_prior
"""

import pandas as pd

from benchmarks.records import RESULTS
from sbnn import kernels
from sbnn.distributions.predictive import Predictive, gaussians
from sbnn.estimators.exact import ExactRegressor
from sbnn.evaluation import uci
from sbnn.evaluation.benchmark import run_split
from sbnn.processes.sparse import SparsePosterior
from sbnn.shapes import Vector


def predict(X: pd.DataFrame, y: Vector, X_test: pd.DataFrame) -> Predictive:
    settings = {"prior": kernels.RBF(), "likelihood": "gaussian", "max_steps": 0, "random_state": 0}
    model = ExactRegressor(**settings).fit(X, y).model_
    (posterior,) = model.layers(SparsePosterior)
    mean, variance, _ = posterior.marginals(model.schema.features(model.schema.cells(X_test)))
    return gaussians(mean[:, 0], variance[:, 0], posterior.prior.noise_variance, model.link)


if __name__ == "__main__":
    for name in ("boston", "concrete", "energy", "wine"):
        X, y = uci.load_uci(name)
        for split in map(str, range(20)):
            print(run_split(RESULTS, "paper_prior", predict, name, pd.DataFrame(X), y, split))
