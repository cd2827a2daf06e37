"""From the latent process at several rows to joint answers in the user's units."""

from math import factorial

import numpy as np

from sbnn.distributions.predictive import NODE_WEIGHTS, NODES, Predictive
from sbnn.shapes import Gram


def observation_covariance(marginals: Predictive, latent_covariance: Gram) -> Gram:
    """The covariance of new observations, whose noise is independent from row to row."""
    link = marginals.link
    if link.is_affine:
        covariance = (link.unit * link.scale) ** 2 * latent_covariance
    else:
        covariance = _curved_covariance(marginals, latent_covariance)
    np.fill_diagonal(covariance, marginals.std() ** 2)
    return (covariance + covariance.T) / 2


def _curved_covariance(marginals: Predictive, latent_covariance: Gram) -> Gram:
    """Mehler's formula: a power series in the correlation, with Hermite coefficients."""
    scales = np.sqrt(np.maximum(marginals.model_variance, 1e-300))
    correlation = np.clip(latent_covariance / scales[:, None] / scales, -1, 1)
    orders = range(len(NODES))
    hermite = np.polynomial.hermite_e.hermevander(NODES, orders[-1])
    basis = NODE_WEIGHTS[:, None] * hermite / np.sqrt([factorial(k) for k in orders])
    values, _, weights = marginals._quadrature()
    centred = (values - (values @ weights)[:, None]).reshape(len(values), -1, len(NODES))
    coefficients = centred @ basis * np.sqrt(marginals.scales.chances)[:, None]
    covariance = np.zeros_like(correlation)
    for order in reversed(orders):
        covariance *= correlation
        covariance += coefficients[..., order] @ coefficients[..., order].T
    return covariance
