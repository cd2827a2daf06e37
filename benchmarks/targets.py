"""Counts, amounts and classes on real tables, beside the usual tools for each.

python -m benchmarks.targets [METHOD...]
"""

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import log_loss

import sbnn
from benchmarks.peers import glm_and_trees as peers
from benchmarks.real_tables import KINDS
from benchmarks.records import recorded
from benchmarks.suite import Fold, Table, folds

ZEROS = {
    "claims": Table("MASS", "Insurance", "Claims", exposure="Holders"),
    **KINDS["zeros"],
}
# Chosen before any method had run on them.
CLASSES = {
    "penguins": Table("palmerpenguins", "penguins", "species"),
    "olive": Table("dslabs", "olive", "area", "region"),
    "juice": Table("ISLR", "OJ", "Purchase"),
    "attrition": Table("modeldata", "attrition", "Attrition"),
    "cells": Table("modeldata", "cells", "class", "case"),
    "credit": Table("modeldata", "credit_data", "Status"),
    "jobs": Table("modeldata", "hpc_data", "class"),
    "churn": Table("modeldata", "mlc_churn", "churn"),
    "default": Table("ISLR", "Default", "default"),
    "loans": Table("modeldata", "lending_club", "Class"),
    "cuts": Table("ggplot2", "diamonds", "cut"),
    "leaves": Table("modeldata", "leaf_id_flavia", "species"),
}


def regressor(fold: Fold, exposure: str | None) -> peers.Counted:
    model = sbnn.SBNNRegressor(exposure=exposure, random_state=0).fit(fold.X, fold.y)
    predictive = model.predict_dist(fold.X_test)
    return predictive.mean(), predictive.logpdf(fold.y_test)


def classifier(fold: Fold) -> peers.ClassProbabilities:
    return sbnn.SBNNClassifier(random_state=0).fit(fold.X, fold.y).predict_proba(fold.X_test)


COUNTERS: dict[str, Callable[..., Any]] = {
    "sbnn": regressor,
    "LightGBM, Poisson": partial(peers.lightgbm, objective="poisson"),
    "LightGBM, Tweedie": partial(peers.lightgbm, objective="tweedie"),
    "negative binomial": peers.negative_binomial,
}
CLASSIFIERS: dict[str, Callable[..., Any]] = {
    "sbnn": classifier,
    "CatBoost": peers.cat_boost,
    "logistic regression": peers.logistic_regression,
}


def counted(method: str, fold: Fold, table: Table) -> dict[str, float]:
    started, y = time.perf_counter(), fold.y_test.to_numpy(float)
    mean, ll = COUNTERS[method](fold, table.exposure)
    figures = {"rmse": np.sqrt(np.mean((mean - y) ** 2))}
    figures["ll"] = np.mean(ll) if np.all(y % 1 == 0) else np.nan
    return figures | {"seconds": time.perf_counter() - started}


def classified(method: str, fold: Fold, table: Table) -> dict[str, float]:
    started, classes = time.perf_counter(), np.unique(fold.y)
    loss = log_loss(fold.y_test, CLASSIFIERS[method](fold), labels=classes)
    size = {"rows": len(fold.y), "classes": len(classes)}
    return size | {"log_loss": loss, "seconds": time.perf_counter() - started}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    jobs = ("zeros", ZEROS, COUNTERS, counted), ("classes", CLASSES, CLASSIFIERS, classified)
    for topic, tables, methods, run in jobs:
        for name, table in tables.items():
            for k, fold in folds(table):
                for method in (each for each in methods if each in (sys.argv[1:] or methods)):
                    case = {"data": name, "fold": k, "method": method}
                    recorded(topic, case, run, method, fold, table)
