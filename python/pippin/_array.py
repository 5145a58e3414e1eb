"""What a function's arguments are while it is traced: arrays, and numbers."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, SupportsIndex, TypeAlias, cast

import numpy as np

from pippin import _core
from pippin._core import Error, ops
from pippin._dtypes import DTypeLike, as_dtype
from pippin._sparse import is_sparse, lift_sparse

ArrayLike: TypeAlias = Any
"""A traced array, a number, or what becomes a constant: a NumPy array, DLPack object or list."""
Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]

# NumPy hands its operators over as these ufuncs.
_OPERATORS = {
    "add": "add", "subtract": "subtract", "multiply": "multiply", "divide": "divide",
    "floor_divide": "floor_divide", "remainder": "remainder", "power": "pow", "matmul": "matmul",
    "bitwise_and": "bitwise_and", "bitwise_or": "bitwise_or", "bitwise_xor": "bitwise_xor",
    "left_shift": "bitwise_left_shift", "right_shift": "bitwise_right_shift",
    "equal": "equal", "not_equal": "not_equal", "less": "less", "less_equal": "less_equal",
    "greater": "greater", "greater_equal": "greater_equal",
}  # fmt: skip


def wrap(traced: _core.Traced) -> Array:
    # Users' code needs no second type: a number does all that an array of rank 0 is asked to.
    return cast(Array, Number(traced)) if traced._is_number() else Array(traced)


def lift(value: ArrayLike, layer: str = "a constant") -> _core.Traced:
    """Brings a value into the running trace. A malformed sparse matrix's error names `layer`."""
    if isinstance(value, _core.Traced):
        return value
    if is_sparse(value):
        return lift_sparse(layer, value)
    if type(value) is int and not -(2**63) <= value < 2**63:
        return _core.lift(np.uint64(value) if 0 <= value < 2**64 else float(value))
    if isinstance(value, list | tuple):
        if any(isinstance(leaf, _core.Traced) for leaf in _core.flatten(value)[0]):
            return cast(_core.Traced, ops.stack([lift(item) for item in value], 0))
        return _core.lift(from_list(value))
    if value is None or isinstance(value, str | dict):
        raise Error(f"expected an array or a number, but found {value!r}")
    return _core.lift(value)


def from_list(values: object, dtype: np.dtype[Any] | None = None) -> np.ndarray[Any, Any]:
    """Python's floats become float32, unless `dtype` says otherwise."""
    try:
        array = np.asarray(values, dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise Error(f"the list does not make an array: {error}") from None
    return array.astype(np.float32) if dtype is None and array.dtype == np.float64 else array


def lift_optional(value: ArrayLike | None) -> _core.Traced | None:
    return None if value is None else lift(value)


def apply(name: str, *operands: ArrayLike) -> Array:
    return wrap(getattr(ops, name)(*map(lift, operands)))


def whole(value: SupportsIndex) -> int:
    """Reads an axis, a step or a count."""
    try:
        number = operator.index(value)
    except TypeError:
        hint = "\nhint: pass it as a Python int" if isinstance(value, Array) else ""
        raise Error(f"expected an int, but found {value!r}{hint}") from None
    if not -(2**63) <= number < 2**63:
        raise Error(f"{number} does not fit in 64 bits")
    return number


def choice(what: str, word: str, choices: Sequence[str]) -> int:
    """The place of `word` among the choices."""
    if word not in choices:
        raise Error(f"{what} is {word!r}\nhint: choose one of {', '.join(choices)}")
    return choices.index(word)


def lift_size(size: SupportsIndex) -> _core.Traced:
    """Keeps a traced size symbolic."""
    return size if isinstance(size, _core.Traced) else lift(whole(size))


def _listed(some: Axes) -> Sequence[SupportsIndex]:
    plain: Axes = some.tolist() if isinstance(some, np.ndarray) else some
    return plain if isinstance(plain, Sequence) else [plain]


def lift_shape(shape: ShapeLike) -> list[_core.Traced]:
    return [lift_size(size) for size in _listed(shape)]


def axis_list(axes: Axes) -> list[int]:
    return [whole(axis) for axis in _listed(axes)]


def axis_set(axes: Axes | None) -> _core.AxisSet:
    return _core.AxisSet() if axes is None else _core.AxisSet(axis_list(axes))


def reduce(name: str, x: ArrayLike, axis: Axes | None, keepdims: bool, *more: ArrayLike) -> Array:
    return wrap(getattr(ops, name)(lift(x), axis_set(axis), bool(keepdims), *map(lift, more)))


def _forward(name: str) -> Callable[[Any, ArrayLike], Array]:
    return lambda self, other: apply(name, self, other)


def _reflected(name: str) -> Callable[[Any, ArrayLike], Array]:
    return lambda self, other: apply(name, other, self)


class _Operand(_core.Traced):
    """The operators that arrays and numbers share."""

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _forward("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _forward("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _forward("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _forward("remainder"), _reflected("remainder")
    __pow__, __rpow__ = _forward("pow"), _reflected("pow")
    __matmul__, __rmatmul__ = _forward("matmul"), _reflected("matmul")
    __and__, __rand__ = _forward("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _forward("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _forward("bitwise_xor"), _reflected("bitwise_xor")
    __lshift__, __rlshift__ = _forward("bitwise_left_shift"), _reflected("bitwise_left_shift")
    __rshift__, __rrshift__ = _forward("bitwise_right_shift"), _reflected("bitwise_right_shift")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")

    def __eq__(self, other: object) -> Any:
        return False if isinstance(other, str | None) else apply("equal", self, other)

    def __ne__(self, other: object) -> Any:
        return True if isinstance(other, str | None) else apply("not_equal", self, other)

    def __pos__(self) -> Array:
        return wrap(self)

    def __neg__(self) -> Array:
        return apply("negative", self)

    def __abs__(self) -> Array:
        return apply("abs", self)

    def __invert__(self) -> Array:
        return apply("bitwise_invert", self)

    def __int__(self) -> int:
        return self._as_int()

    def astype(self, dtype: DTypeLike, /) -> Array:
        return wrap(ops.astype(self, as_dtype(dtype)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc.__name__ in _OPERATORS and method == "__call__" and not options:
            return apply(_OPERATORS[ufunc.__name__], *inputs)
        known = [x._known() if isinstance(x, _Operand) else x for x in inputs]
        return getattr(ufunc, method)(*known, **options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(self._known(), dtype)

    def _known(self) -> float:
        """The value, for code that cannot be traced."""
        raise Error(
            "a traced array has no elements yet, so it cannot be given to NumPy\n"
            "hint: use Pippin's function of that name, or call NumPy on the function's result"
        )


class Number(_Operand):
    """A size, an int or float among the arguments, or the result of arithmetic between those.

    It may change from call to call. Code that needs its value, such as `if` or `range`, gets it,
    and the function is then traced again for a call in which that value would differ.
    """

    def _known(self) -> float:
        kind = self.dtype.kind
        return float(self) if kind == "f" else bool(self) if kind == "b" else int(self)

    def __mul__(self, other: ArrayLike) -> Any:
        if isinstance(other, Sequence):  # Repeats it, as an int would.
            return cast(Any, other) * operator.index(self)
        return apply("multiply", self, other)

    __rmul__ = __mul__

    def __index__(self) -> int:
        return operator.index(cast(int, self._known()))

    def __hash__(self) -> int:
        return hash(self._known())

    def __round__(self, digits: int | None = None) -> float:
        return round(self._known(), digits)

    def __divmod__(self, other: ArrayLike) -> tuple[Array, Array]:
        return self // other, self % other

    def __format__(self, spec: str) -> str:
        return format(self._known(), spec)

    def __repr__(self) -> str:
        return repr(self._known()) if _core.is_tracing() else "<traced number>"


class Array(_Operand):
    """Stands for an array while `compile` traces a function: a type and a shape, no elements."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The sizes, which stay symbolic in arithmetic and in shapes, and otherwise act as ints."""
        return cast(tuple[int, ...], tuple(map(Number, self._sizes())))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Array:
        return wrap(ops.permute_dims(self, list(reversed(range(self.ndim)))))

    @property
    def mT(self) -> Array:
        return wrap(ops.moveaxis(self, [-1], [-2]))

    def reshape(self, *shape: Any) -> Array:
        return wrap(ops.reshape(self, lift_shape(shape[0] if len(shape) == 1 else shape)))

    def sum(self, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
        return reduce("sum", self, axis, keepdims)

    def mean(self, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
        return reduce("mean", self, axis, keepdims)

    def min(self, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
        return reduce("min", self, axis, keepdims)

    def max(self, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
        return reduce("max", self, axis, keepdims)

    def __getitem__(self, key: Any) -> Array:
        result: _core.Traced = self
        axis = 0
        for item in _spelled_out(key, self.ndim):
            if item is None:
                result = ops.expand_dims(result, [axis])
                axis += 1
            elif isinstance(item, slice):
                start, stop = (b if b is None else lift_size(b) for b in (item.start, item.stop))
                step = 1 if item.step is None else whole(item.step)
                result = ops.slice(result, axis, start, stop, step)
                axis += 1
            else:
                result = ops.take(result, item, axis)
                axis += item.ndim
        return wrap(result)

    def __setitem__(self, key: Any, value: ArrayLike) -> NoReturn:
        raise Error("a traced array cannot be changed\nhint: build a new one with where or concat")

    def __len__(self) -> int:
        if self.ndim == 0:
            raise Error("an array of rank 0 has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Array]:
        return map(wrap, ops.unstack(self, 0))

    def __array_function__(self, *_: object) -> float:
        return self._known()

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array of rank {self.ndim}>"


def _spelled_out(key: Any, rank: int) -> list[Any]:
    """An index as a list of `None`s, slices and traced indices, with no ellipsis."""
    items = [
        item if item is None or item is ... or isinstance(item, slice) else _lift_index(item)
        for item in (key if isinstance(key, tuple) else (key,))
    ]
    indices = [item for item in items if isinstance(item, _core.Traced)]
    if len(indices) > 1 and any(index.ndim > 0 for index in indices):
        raise Error(
            "an array index cannot be combined with other integer or array indices\n"
            "hint: index one axis at a time"
        )
    used = sum(item is not None and item is not ... for item in items)
    if used > rank:
        raise Error(f"there are {used} indices for an array of rank {rank}")
    ellipses = [place for place, item in enumerate(items) if item is ...]
    if len(ellipses) > 1:
        raise Error("an index can have only one ellipsis")
    for place in ellipses:
        items[place : place + 1] = [slice(None)] * (rank - used)
    return items


def _lift_index(index: ArrayLike) -> _core.Traced:
    lifted = lift(int(index) if isinstance(index, np.integer) else index)
    if lifted.dtype.kind not in "iu":
        raise Error(
            f"an index must be an integer, not {lifted.dtype}\n"
            "hint: to choose by a mask, use where(mask, a, b)"
        )
    return lifted
