from datetime import timedelta

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.gaussian_process import kernels as sk

from sbnn import InputError
from sbnn.kernels import RBF, Constant, Linear, Matern, Periodic, RationalQuadratic
from sbnn.priors.gaussian_process import GaussianProcess
from sbnn.priors.parsing import parse_prior
from tests.helpers import quick, schema_of

X = np.random.default_rng(0).uniform(0, 10, (30, 2)) * [1, 50]
CENTRED = (X - X.mean(axis=0)) / [2, 80]
CASES = {
    "rbf": (RBF([2, 80], amplitude=3), 9 * sk.RBF([2, 80])(X)),
    **{
        f"matern {nu}": (Matern([2, 80], nu=nu), sk.Matern([2, 80], nu=nu)(X))
        for nu in (0.5, 1.5, 2.5)
    },
    "rational quadratic": (
        RationalQuadratic(2, alpha=0.7, columns=0),
        sk.RationalQuadratic(2, 0.7)(X[:, :1]),
    ),
    "periodic": (Periodic(37, lengthscale=0.8, columns="x1"), sk.ExpSineSquared(0.8, 37)(X[:, 1:])),
    "linear": (Linear([2, 80]), sk.DotProduct(0)(CENTRED)),
    "constant": (Constant(amplitude=2), np.full((30, 30), 4)),
    "sum and product": (
        (RBF(2, amplitude=1, columns=0) + Constant(amplitude=2)) * Matern(80, columns=1),
        (sk.RBF(2)(X[:, :1]) + 4) * sk.Matern(80, nu=2.5)(X[:, 1:]),
    ),
}


def bound(kernel):
    schema = schema_of(X)
    return GaussianProcess.bind(kernel, schema, schema.features(X), X[:, 0]), schema.features(X)


@pytest.mark.parametrize("name", CASES)
def test_covariance_is_scikit_learns_in_the_users_units(name):
    kernel, expected = CASES[name]
    process, x = bound(kernel)
    assert process.covariance(x, x) == pytest.approx(expected, abs=1e-6)
    assert process.marginals(x).variance[:, 0] == pytest.approx(expected.diagonal())


@pytest.mark.parametrize("name", CASES)
def test_random_features_give_the_covariance(name):
    kernel, expected = CASES[name]
    process, x = bound(kernel)
    features = process.random_features(np.random.default_rng(0), x)(x)
    assert features @ features.T == pytest.approx(expected, abs=0.1 * expected.max())


def test_prints_clones_and_takes_parameters():
    kernel = (Linear(columns="t") + RBF()) * Periodic(timedelta(days=7), columns="t")
    assert (
        repr(clone(kernel))
        == "(Linear(columns='t') + RBF()) * Periodic(period=timedelta(days=7), columns='t')"
    )
    model = quick(prior=kernel).set_params(prior__left__right__lengthscale=2.0)
    assert clone(model).prior.left.right.lengthscale == 2.0


def test_text_gives_the_same_kernel_as_python():
    kernel = Linear(columns=["a", 2]) + Periodic(timedelta(days=365.25), columns="d") * Matern(
        nu=0.5
    )
    assert repr(parse_prior(repr(kernel))) == repr(kernel)
    assert repr(parse_prior("kernels.rbf(lengthscale=1/4)")) == "RBF(lengthscale=0.25)"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Wiggly()", "Unknown kernel 'Wiggly'"),
        ("RBF(columns=age)", "quotes"),
        ("RBF(colour=1)", "colour"),
        ("RBF() +", "Cannot read"),
        ("RBF() - RBF()", "joined by"),
        ("2 * RBF()", "Cannot read"),
        ("3", "must be a kernel"),
        ("'a' * 999999999999", "can be combined"),
        ("__import__('os').getcwd()", "joined by"),
    ],
)
def test_bad_text_names_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_prior(text)


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (RBF(columns="price"), "'price'"),
        (RBF(columns=5), "no column 5"),
        (RBF(-1.0), "above zero"),
        (RBF([1, 2, 3]), "3 length scales for 2"),
        (Matern(nu=2), "nu must be"),
        (Periodic(timedelta(days=1)), "must be a number"),
    ],
)
def test_bad_settings_name_the_cause(kernel, cause):
    with pytest.raises(InputError, match=cause):
        bound(kernel)
