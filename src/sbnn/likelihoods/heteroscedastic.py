"""Gaussian noise whose size varies with the inputs."""

from sbnn.likelihoods.mixture_noise import MixtureNoise


class Heteroscedastic(MixtureNoise):
    name = "heteroscedastic"
