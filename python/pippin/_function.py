"""Compiling users' own array functions."""

import enum
import functools
import types
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast, overload

import numpy as np

from pippin import _core
from pippin._array import lift, wrap
from pippin._core import Error
from pippin._nests import leaves_like, named_leaves, nested_like
from pippin._options import make_options
from pippin._sparse import SparseMatrix

_F = TypeVar("_F", bound=Callable[..., Any])

# How many nestings and static values of its arguments a function keeps compiled.
_STRUCTURES = 64


class Function:
    """A function of arrays, as `compile` returns it. Many threads may call it at once."""

    def __init__(
        self, function: Callable[..., Any], options: _core.Options, in_place: int = 0
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._options = options
        self._in_place = in_place
        self._cache_for = functools.lru_cache(_STRUCTURES)(lambda *_: _core.TraceCache(options))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not _core.is_tracing():
            if self._in_place:
                return _core.call_in_place(self, args, kwargs, args[: self._in_place])
            return _core.call(self, args, kwargs)
        leaves, structure = _core.flatten((args, kwargs))
        traced = [leaf if type(leaf) in (int, float) else wrap(lift(leaf)) for leaf in leaves]
        args, kwargs = _core.unflatten(structure, traced)
        return self._function(*args, **kwargs)

    def kernels(self, /, *args: Any, **kwargs: Any) -> list[str]:
        """One description for each kernel that a call with these arguments runs, in order."""
        return _core.kernels(self, args, kwargs)

    def __set_name__(self, owner: type, name: str) -> None:
        self._attribute = name

    def __get__(self, instance: object, owner: type | None = None) -> "Function":
        """A method is compiled for each instance, which it captures and which then keeps it."""
        if instance is None:
            return self
        method = Function(types.MethodType(self._function, instance), self._options, self._in_place)
        setattr(instance, self._attribute, method)
        return method

    def __repr__(self) -> str:
        return f"<pippin.Function of {self._function!r}>"

    def _trace(
        self, by_place: Hashable, by_name: Hashable, leaves: list[_core.Traced]
    ) -> tuple[list[_core.Traced], Hashable]:
        """Called by the core, with the arguments' structures. Returns the results, flattened."""
        structure = (tuple, None, (by_place, by_name or (dict, (), ())))
        args, kwargs = _core.unflatten(structure, [wrap(leaf) for leaf in leaves])
        # The function may change the nests that it is given.
        updated = _core.unflatten(structure, [wrap(leaf) for leaf in leaves])[0][: self._in_place]
        returned = self._function(*args, **kwargs)
        if self._in_place:
            returned = self._in_order_of(updated, returned)
        results, nesting = _core.flatten(returned)
        return [lift(result) for result in results], nesting

    def _in_order_of(self, updated: tuple[Any, ...], returned: Any) -> tuple[Any, ...]:
        """The results, with the first ones nested just as the arguments that they replace."""
        count = self._in_place
        if len(updated) < count or not isinstance(returned, tuple) or len(returned) < count:
            raise Error(
                f"in_place is {count}, so the function must take as many arguments by place, "
                "and return a tuple that starts with their next values"
            )
        leaves = leaves_like(updated, returned[:count], "in_place: the arguments and the results")
        for (name, old), leaf in zip(named_leaves(updated).items(), leaves, strict=True):
            new = wrap(lift(leaf))
            if old._is_number():
                raise Error(f"in_place: {name} is a number\nhint: pass it as an array of rank 0")
            if (new.dtype, new.ndim) != (old.dtype, old.ndim):
                raise Error(f"in_place: {name} is a {old!r}, but its result is a {new!r}")
        return (*nested_like(updated, leaves), *returned[count:])


def is_static(value: object) -> bool:
    """Called by the core, for what is neither an array, a number, a nest nor a plainer constant."""
    functions = types.FunctionType | types.BuiltinFunctionType | Function
    return isinstance(value, np.dtype | enum.Enum | bytes | SparseMatrix | functions)


@overload
def compile(
    function: Callable[..., Any],
    /,
    *,
    devices: str | None = None,
    precision: str | None = None,
    threads: int | None = None,
    memory_limit: int | str | None = None,
    borrow_weights: bool = False,
    in_place: int = 0,
) -> Function: ...
@overload
def compile(
    *,
    devices: str | None = None,
    precision: str | None = None,
    threads: int | None = None,
    memory_limit: int | str | None = None,
    borrow_weights: bool = False,
    in_place: int = 0,
) -> Callable[[Callable[..., Any]], Function]: ...
def compile(
    function: Callable[..., Any] | None = None,
    /,
    *,
    devices: str | None = None,
    precision: str | None = None,
    threads: int | None = None,
    memory_limit: int | str | None = None,
    borrow_weights: bool = False,
    in_place: int = 0,
) -> Function | Callable[[Callable[..., Any]], Function]:
    """Makes a function of arrays run as fused kernels. Also a decorator, with or without options.

    The function runs only to be traced, once for each combination of its arguments' ranks and
    types. It takes and returns arrays, ints and floats, in any nest of tuples, lists and dicts.
    Bools, strings and `None` are static: each value has a trace of its own. Arrays that the
    function captures are copied when it is traced.

    Args:
        devices: as for `load`.
        precision: "bf16" lets matmuls and convs round their operands to bfloat16, for speed.
        threads: by default, one for each physical core that this process may use.
        memory_limit: as for `load`.
        borrow_weights: read large captured arrays where they lie, which is slower than packed
            copies. The function keeps them alive, and they must not change.
        in_place: how many of the first arguments are updated in place. The function returns a
            tuple that starts with their next values, which are written into the given arrays.
    """
    options = make_options(
        devices=devices,
        precision=precision,
        threads=threads,
        function=None,
        memory_limit=memory_limit,
        borrow_weights=borrow_weights,
    )
    _core.TraceCache(options)  # Reports a bad option now, and not at the first call.

    if type(in_place) is not int or in_place < 0:
        raise Error(f"in_place must be a count of arguments, not {in_place!r}")

    def decorate(function: Callable[..., Any]) -> Function:
        if not callable(function):
            raise Error(f"compile takes a function, not {function!r}")
        return Function(function, options, in_place)

    return decorate if function is None else decorate(function)


_DEFAULTS = make_options(devices=None, precision=None, threads=None, function=None)


def array_function(function: _F) -> _F:
    """Lets a function of traced arrays be called outside a trace, where it is compiled alone."""
    compiled = Function(function, _DEFAULTS)

    @functools.wraps(function)
    def dispatch(*args: Any, **kwargs: Any) -> Any:
        return (function if _core.is_tracing() else compiled)(*args, **kwargs)

    return cast(_F, dispatch)
