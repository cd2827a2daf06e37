"""The pure functions, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.gaussian_process import kernels as oracle

from sbnn import functional
from sbnn.kernels import RBF, Linear, Matern, Periodic

KEY, X = jax.random.key(0), np.random.default_rng(0).normal(size=(6, 1))


def closed_form(mean, covariance, prior):
    inverse = np.linalg.inv(prior)
    spread = np.trace(inverse @ covariance) - np.linalg.slogdet(inverse @ covariance)[1]
    return (spread + mean @ inverse @ mean - len(mean)) / 2


def test_the_kl_from_a_sum_of_products_is_the_closed_form_under_jit():
    kernel = Periodic(2.0, lengthscale=1.4) * Matern(3.0, amplitude=2.0) + Linear()
    gram = oracle.ExpSineSquared(1.4, 2.0) * oracle.Matern(3.0, nu=2.5) * 4 + oracle.DotProduct(0)
    mean, factors, noise = X[:, 0], np.random.default_rng(1).normal(size=(6, 3)), 0.09 * np.eye(6)

    @jax.jit
    def kl(x):
        return functional.gaussian_kl(mean, factors, functional.gaussian_process(kernel, x, 0.3))

    expected = closed_form(mean, factors @ factors.T + noise, gram(X) + noise)
    assert kl(X) == pytest.approx(expected, rel=1e-3)
    assert np.isfinite(jax.jit(jax.grad(kl))(X)).all()
    assert functional.selbo(-1.0, 8.0, 16, 0.24) == pytest.approx(-1.12)


@pytest.mark.parametrize("sampled", [False, True])
def test_steins_gradient_is_that_of_the_closed_form(sampled):
    points, normal = jnp.array([[0.0], [1.5]]), jax.random.normal(KEY, (2, 2, 400))
    gram = RBF().gram(points, points)

    @jax.jit
    @jax.grad
    def gradient(mean):
        prior = functional.gaussian_process(RBF(), points)
        if sampled:
            prior = functional.sampled_process(KEY, np.linalg.cholesky(gram) @ normal[1])
        return functional.stein_kl(KEY, mean[:, None] + 0.7 * normal[0], prior)

    mean = np.array([0.8, -0.5])
    assert gradient(mean) == pytest.approx(np.linalg.solve(gram, mean), abs=0.3)


def test_random_weights_of_any_pytree_give_the_functions_spread():
    params = {"slope": jnp.array([2.0]), "more": (jnp.array(1.0), "name", jnp.negative)}

    def apply(params, x):
        return params["slope"] @ x + params["more"][2](params["more"][0])

    weights = functional.random_weights(params, log_std=np.log(0.5))
    draws = jax.jit(lambda w: functional.function_draws(KEY, apply, params, w, X, 4000))(weights)
    mean, factors = functional.moments(draws)
    assert np.asarray(mean) == pytest.approx(2 * X[:, 0] - 1, abs=0.04)
    assert np.asarray(factors @ factors.T) == pytest.approx((X @ X.T + 1) / 4, abs=0.03)


def test_samplers_keep_the_shape_and_whole_numbers():
    tokens = np.arange(4 * 7).reshape(4, 7)
    sample = jax.jit(jax.vmap(lambda key: functional.corrupted_points(key, tokens, 9)))
    found = np.asarray(sample(jax.random.split(KEY))).reshape(18, 7)
    assert np.isin(found, tokens).all()
    assert np.mean((found[:, None] == tokens).all(axis=2).any(axis=1)) < 0.3
    box = functional.uniform_points(KEY, jnp.array([0.0, 5.0]), jnp.array([1.0, 9.0]), 2000)
    assert np.asarray(box.mean(axis=0)) == pytest.approx([0.5, 7], abs=0.1)
