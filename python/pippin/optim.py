"""Optimisers, with the formulas and defaults of `torch.optim`.

An optimiser holds only its settings. Its state is a nest of arrays, which `init` makes and `update`
takes and returns, so that it can be updated in place and saved with the parameters.
"""

import abc
import functools
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from pippin import _core
from pippin._array import Array, ArrayLike, lift, wrap
from pippin._core import Error, ops
from pippin._dtypes import float32, float64, int64
from pippin._elementwise import clip
from pippin._function import _DEFAULTS, Function, array_function
from pippin._nests import Nest, leaves_like, nested_like
from pippin._shapes import zeros, zeros_like

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "Optimizer",
    "RMSprop",
    "accumulate",
    "clip_grad_norm",
    "clip_grad_value",
]

_Traced = _core.Traced


def _lifted(*values: ArrayLike) -> list[_Traced]:
    return [lift(value) for value in values]


def _leaves(nest: Nest) -> list[Array]:
    return [wrap(lift(leaf)) for leaf in _core.flatten(nest)[0]]


def _summing_type(x: Array) -> Any:
    return float64 if x.dtype == float64 else float32


@functools.lru_cache(32)
def _compiled(optimizer: "Optimizer", method: str) -> Function:
    return Function(getattr(optimizer, method), _DEFAULTS)


@dataclass(frozen=True)
class Optimizer(abc.ABC):
    """What the optimisers share."""

    lr: float

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            is_share = field.name in ("betas", "alpha")
            for number in value if field.name == "betas" else [value]:
                if (
                    not hasattr(number, "__float__")
                    or not number >= 0
                    or (is_share and number >= 1)
                ):
                    bounds = "from 0 to below 1" if is_share else "a number that is not negative"
                    name = type(self).__name__
                    raise Error(f"{name}: expected {field.name} to be {bounds}, not {value!r}")
            if field.name != "betas" and not isinstance(value, bool):
                object.__setattr__(self, field.name, float(value))  # An array has no hash.

    def init(self, params: Nest) -> dict[str, Any]:
        """The state before the first step: a count of steps, and nests of zeros like `params`."""
        if not _core.is_tracing():
            return dict(_compiled(self, "init")(params))
        empty = [zeros_like(p, dtype=_summing_type(p)) for p in _leaves(params)]
        buffers = {name: nested_like(params, empty) for name in self._buffers() if name}
        return {"step": zeros((), dtype=int64), **buffers}

    def update(
        self, params: Nest, grads: Nest, state: dict[str, Any], *, lr: ArrayLike | None = None
    ) -> tuple[Nest, dict[str, Any]]:
        """The next parameters and state. `lr` replaces the optimiser's own, for a schedule."""
        if not _core.is_tracing():
            params, state = _compiled(self, "update")(params, grads, state, lr=lr)
            return params, state
        name, buffers = type(self).__name__, self._buffers()
        if not isinstance(state, dict) or set(state) != {"step", *filter(None, buffers)}:
            raise Error(f"{name}: the state is not one that its init made")

        def beside(nest: Nest, what: str) -> list[_Traced]:
            return _lifted(*leaves_like(params, nest, f"{name}: the parameters and {what}"))

        step = wrap(lift(state["step"])) + 1
        rate = self.lr if lr is None else lr
        old = [beside(state[buffer], "the state") if buffer else None for buffer in buffers]
        rows = [
            self._step(p, g, [column[i] if column else None for column in old], rate, step)
            for i, (p, g) in enumerate(
                zip(_leaves(params), beside(grads, "the gradients"), strict=True)
            )
        ]

        def column(place: int) -> Nest:
            return nested_like(params, [wrap(row[place]) for row in rows])

        new = {buffer: column(place) for place, buffer in enumerate(buffers, 1) if buffer}
        return column(0), state | new | {"step": step}

    @abc.abstractmethod
    def _buffers(self) -> list[str | None]:
        """The names of the buffers in the core's order, with `None` for one that isn't needed."""

    @abc.abstractmethod
    def _step(self, p: Array, g: _Traced, buffers: list[Any], lr: ArrayLike, step: Array) -> Any:
        """The next parameter, and then its buffers."""


@dataclass(frozen=True, kw_only=True)
class SGD(Optimizer):
    momentum: float = 0.0
    weight_decay: float = 0.0
    nesterov: bool = False

    def _buffers(self) -> list[str | None]:
        return ["momentum_buffer" if self.momentum else None]

    def _step(self, p: Array, g: _Traced, buffers: list[Any], lr: ArrayLike, step: Array) -> Any:
        options = _lifted(lr, float(self.momentum), float(self.weight_decay))
        return ops.sgd(p, g, buffers, options, bool(self.nesterov))


@dataclass(frozen=True)
class Adam(Optimizer):
    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0

    _is_decoupled: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not isinstance(self.betas, tuple) or len(self.betas) != 2:
            raise Error(f"{type(self).__name__}: betas must be a tuple of two, not {self.betas!r}")
        super().__post_init__()

    def _buffers(self) -> list[str | None]:
        return ["exp_avg", "exp_avg_sq"]

    def _step(self, p: Array, g: _Traced, buffers: list[Any], lr: ArrayLike, step: Array) -> Any:
        options = _lifted(lr, *map(float, (*self.betas, self.eps, self.weight_decay)))
        return ops.adam(p, g, buffers, options, step, self._is_decoupled)


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam, with a weight decay that shrinks the parameters rather than adding to the gradients."""

    weight_decay: float = 1e-2

    _is_decoupled: ClassVar[bool] = True


@dataclass(frozen=True)
class RMSprop(Optimizer):
    lr: float = 1e-2
    alpha: float = 0.99
    eps: float = 1e-8
    weight_decay: float = 0.0
    momentum: float = 0.0
    centered: bool = False

    def _buffers(self) -> list[str | None]:
        momentum = "momentum_buffer" if self.momentum else None
        return ["square_avg", momentum, "grad_avg" if self.centered else None]

    def _step(self, p: Array, g: _Traced, buffers: list[Any], lr: ArrayLike, step: Array) -> Any:
        settings = self.alpha, self.eps, self.weight_decay, self.momentum
        return ops.rmsprop(p, g, buffers, _lifted(lr, *map(float, settings)))


@array_function
def clip_grad_norm(grads: Nest, max_norm: float) -> tuple[Nest, Array]:
    """The gradients, scaled to a joint L2 norm of at most `max_norm`, and what that norm was."""
    clipped, norm = ops.clip_grad_norm(_leaves(grads), lift(max_norm))
    return nested_like(grads, [wrap(gradient) for gradient in clipped]), wrap(norm)


def clip_grad_value(grads: Nest, clip_value: float) -> Nest:
    """The gradients, with each element held between `-clip_value` and `clip_value`."""
    if not clip_value >= 0:
        raise Error(f"clip_grad_value: clip_value is {clip_value}, which is not zero or more")
    return _clipped(grads, clip_value if isinstance(clip_value, Array) else float(clip_value))


@array_function
def _clipped(grads: Nest, bound: ArrayLike) -> Nest:
    limit = wrap(lift(bound))
    return nested_like(grads, [clip(g, -limit, limit) for g in _leaves(grads)])


@array_function
def accumulate(total: Nest | None, grads: Nest, scale: float = 1) -> Nest:
    """`total + scale * grads`, leaf by leaf. A total of `None` is zero, in f32 or wider."""
    if total is None:
        return nested_like(grads, [g.astype(_summing_type(g)) * scale for g in _leaves(grads)])
    terms = _leaves(leaves_like(total, grads, "accumulate: the total and the gradients"))
    sums = []
    for so_far, term in zip(_leaves(total), terms, strict=True):
        if so_far.shape != term.shape:
            raise Error(
                f"accumulate: a gradient of shape {term.shape} has a total of {so_far.shape}"
            )
        sums.append(so_far + term.astype(so_far.dtype) * scale)
    return nested_like(total, sums)
