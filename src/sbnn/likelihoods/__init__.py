"""Observation models. Each file gives one family of noise, as a mixture of Gaussians."""

from collections.abc import Callable

from sbnn.likelihoods import gaussian, heteroscedastic, mixture, student_t
from sbnn.likelihoods.family import Family

# Each takes the number of held-out rows, and sizes its family to them.
FAMILIES: dict[str, Callable[[int], Family]] = {
    "gaussian": gaussian.family,
    "heteroscedastic": heteroscedastic.family,
    "student-t": student_t.family,
    "mixture": mixture.family,
}
