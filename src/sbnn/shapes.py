"""Names for the shapes of array that pass between the layers."""

from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Bool, Float, Int

Array: TypeAlias = Any  # NumPy's or JAX's
Vector: TypeAlias = Float[np.ndarray, " rows"]
Mask: TypeAlias = Bool[np.ndarray, " rows"]
Positions: TypeAlias = Int[np.ndarray, " rows"]
# One number for each cell of a table: a value, a time in seconds or a level's code; NaN in gaps.
Cells: TypeAlias = Float[np.ndarray, "rows columns"]
# What priors and networks read: cells standardised, with levels spread out one-hot.
Features: TypeAlias = Float[np.ndarray, "rows features"]
# One number for each of a likelihood's latent functions.
Outputs: TypeAlias = Float[np.ndarray, "rows outputs"]
# Covariances between two sets of rows: for one output, and for every output.
Gram: TypeAlias = Float[np.ndarray, "rows other_rows"]
Grams: TypeAlias = Float[np.ndarray, "outputs rows other_rows"]
Draws: TypeAlias = Float[np.ndarray, "rows draws"]
OutputDraws: TypeAlias = Float[np.ndarray, "rows outputs draws"]
Parameters: TypeAlias = Float[np.ndarray, " parameters"]
# Any shape, kept by the function that takes it.
Values: TypeAlias = Float[np.ndarray, "*shape"]
Intervals: TypeAlias = Float[np.ndarray, "rows 2"]
