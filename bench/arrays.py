"""The arrays that go into a network, and the distance between two that come out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Inputs = dict[str, Array]


def relative_error(actual: Array, expected: Array) -> float:
    """The L2 norm of the difference over that of `expected`; NaN if either holds a NaN."""
    if actual.shape != expected.shape:
        raise ValueError(f"the output has shape {actual.shape}, expected {expected.shape}")
    exact = expected.astype(np.float64)
    return float(np.linalg.norm(actual - exact) / np.linalg.norm(exact))
