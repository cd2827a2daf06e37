"""Observation models. Each file gives one family of noise, as a mixture of Gaussians."""

from collections.abc import Callable

from sbnn.likelihoods import gaussian, heteroscedastic, mixture, student_t
from sbnn.likelihoods.family import Family

# Each takes the number of held-out rows, and gives the forms of its family that suit so many.
FAMILIES: dict[str, Callable[[float], list[Family]]] = {
    "gaussian": gaussian.forms,
    "heteroscedastic": heteroscedastic.forms,
    "student-t": student_t.forms,
    "mixture": mixture.forms,
}
