"""Gradients of functions over nests of arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

from pippin import _core
from pippin._array import apply, lift, wrap
from pippin._core import Error, ops
from pippin._function import _DEFAULTS, Function, array_function
from pippin._nests import Nest, leaves_like


@array_function
def stop_gradient(x: Nest, /) -> Nest:
    """`x`, an array or a nest of them, as a constant to whatever differentiates it."""
    leaves, structure = _core.flatten(x)
    return _core.unflatten(structure, [apply("stop_gradient", leaf) for leaf in leaves])


def _differentiate(
    op: Callable[..., Any], function: Callable[[Nest], Nest], parameters: Nest, *more: object
) -> tuple[Nest, Nest]:
    """Runs one of the core's ops, which know only lists, on nests."""
    leaves, structure = _core.flatten(parameters)
    nestings = []

    def flat(variables: list[_core.Traced]) -> list[_core.Traced]:
        returned = function(_core.unflatten(structure, [wrap(x) for x in variables]))
        results, nesting = _core.flatten(returned)
        nestings.append(nesting)
        return [lift(result) for result in results]

    results, gradients = op(flat, [lift(leaf) for leaf in leaves], *more)
    return (
        _core.unflatten(nestings[0], [wrap(result) for result in results]),
        _core.unflatten(structure, [wrap(gradient) for gradient in gradients]),
    )


def _value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool
) -> Callable[..., tuple[Any, Nest]]:
    if not callable(function):
        raise Error(f"grad takes a function, not {function!r}")
    places = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    if any(type(place) is not int or place < 0 or places.count(place) > 1 for place in places):
        raise Error(f"grad: argnums must be different places of arguments, not {argnums!r}")

    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Nest]:
        if any(place >= len(args) for place in places):
            raise Error(f"grad: argnums is {argnums}, but {len(args)} arguments are given by place")

        def of_chosen(chosen: tuple[Nest, ...]) -> Any:
            replaced = dict(zip(places, chosen, strict=True))
            result = function(*(replaced.get(i, arg) for i, arg in enumerate(args)), **kwargs)
            if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
                raise Error(
                    "grad: with has_aux, the function must return a loss and one more thing"
                )
            if _core.flatten(result[0] if has_aux else result)[1] is not None:
                raise Error(
                    "grad: the function must return one float\n"
                    "hint: to return (loss, other results), give has_aux=True"
                )
            return result

        chosen = tuple(args[place] for place in places)
        value, gradients = _differentiate(ops.value_and_grad, of_chosen, chosen)
        return value, gradients if isinstance(argnums, Sequence) else gradients[0]

    return functools.wraps(function, updated=())(differentiated)


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., tuple[Any, Nest]]:
    """Turns a function that returns one float into one that returns it and its gradient.

    The gradient is for the argument at `argnums`, a nest of float arrays, and has its form. For
    several places it is a tuple. With `has_aux`, the function returns `(loss, anything)`, and that
    pair is the value. Outside a compiled function, the result is compiled alone.
    """
    return array_function(_value_and_grad(function, argnums, has_aux))


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Nest]:
    """As `value_and_grad`, for the gradient alone. With `has_aux`, for `(gradient, anything)`."""
    both = _value_and_grad(function, argnums, has_aux)

    @functools.wraps(function, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Nest:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return array_function(gradient)


def vjp(
    function: Callable[..., Any], primals: Sequence[Nest], cotangents: Nest
) -> tuple[Nest, tuple[Nest, ...]]:
    """`function(*primals)`, and a gradient for each of the primals.

    They are those of the sum of each result times its cotangent. `cotangents` has the form of the
    results. Outside a compiled function, each call compiles anew.
    """
    if not callable(function) or not isinstance(primals, tuple | list):
        raise Error("vjp takes a function, a tuple of its arguments, and the cotangents")

    def pull_back(primals: tuple[Nest, ...], cotangents: Nest) -> tuple[Nest, tuple[Nest, ...]]:
        seeds = [lift(seed) for seed in _core.flatten(cotangents)[0]]
        returned = []

        def in_order(arguments: tuple[Nest, ...]) -> list[Any]:
            returned.append(function(*arguments))
            return leaves_like(cotangents, returned[0], "vjp: the cotangents and the results")

        _, gradients = _differentiate(ops.vjp, in_order, primals, seeds)
        return returned[0], gradients

    return cast(
        tuple[Nest, tuple[Nest, ...]], Function(pull_back, _DEFAULTS)(tuple(primals), cotangents)
    )
