"""Expressions that a compiler should fuse, each written once for any array library.

`xp` has NumPy's names for a few functions. NumPy itself, on f64 inputs, gives the reference.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from bench.arrays import Array, Inputs


def gate(xp: Any, a_log: Any, a: Any, dt_bias: Any) -> Any:
    rate = xp.exp(xp.astype(a_log, xp.float32))
    return xp.exp(-rate * xp.logaddexp(a + dt_bias, 0))


def softmax(xp: Any, x: Any) -> Any:
    powers = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return powers / xp.sum(powers, axis=-1, keepdims=True)


def rms_norm(xp: Any, x: Any, weight: Any) -> Any:
    return x / xp.sqrt(xp.mean(x * x, axis=-1, keepdims=True) + 1e-5) * weight


def gelu(xp: Any, x: Any) -> Any:
    return 0.5 * x * (1 + xp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def adam(xp: Any, weight: Any, gradient: Any, mean: Any, square: Any) -> Any:
    rate, beta1, beta2, step = 1e-3, 0.9, 0.999, 10
    mean = beta1 * mean + (1 - beta1) * gradient
    square = beta2 * square + (1 - beta2) * gradient * gradient
    change = mean / (1 - beta1**step) / (xp.sqrt(square / (1 - beta2**step)) + 1e-8)
    return weight - rate * change, mean, square


@dataclass(frozen=True)
class Expression:
    name: str
    function: Callable[..., Any]
    shapes: dict[str, tuple[int, ...]]
    dtype: type = np.float32

    def inputs(self) -> Inputs:
        random = np.random.default_rng(0)
        arrays = {name: random.standard_normal(shape) for name, shape in self.shapes.items()}
        if "square" in arrays:
            arrays["square"] **= 2
        return {name: array.astype(self.dtype) for name, array in arrays.items()}

    def expected(self) -> Array:
        """The first result, in f64."""
        exact = SimpleNamespace(**{**vars(np), "astype": lambda x, _: x})
        return first(self.function(exact, *(x.astype(np.float64) for x in self.inputs().values())))

    def file(self) -> Path:
        """An expression has no file. This stands in for one, and `function_at` reads it."""
        return Path(__file__).with_name(self.name)


EXPRESSIONS = (
    Expression("gate", gate, {"a_log": (32,), "a": (131072, 32), "dt_bias": (32,)}, bfloat16),
    Expression("gate-row", gate, {"a_log": (32,), "a": (1, 32), "dt_bias": (32,)}, bfloat16),
    Expression("softmax", softmax, {"x": (4096, 1024)}),
    Expression("rms-norm", rms_norm, {"x": (4096, 1024), "weight": (1024,)}),
    Expression("gelu", gelu, {"x": (4096, 1024)}),
    Expression("adam", adam, dict.fromkeys(("weight", "gradient", "mean", "square"), (2048, 1024))),
)


def function_at(path: Path) -> Callable[..., Any]:
    return next(each.function for each in EXPRESSIONS if each.name == path.name)


def first(results: Any) -> Any:
    return results[0] if isinstance(results, tuple) else results
