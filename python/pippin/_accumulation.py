"""Products that are scaled and added to an array: `beta * input + alpha * product`.

Each is one kernel. With a `beta` of 0, `input` doesn't count, even where it is NaN. Outside a
compiled function, `out` receives the result, and may be `input` itself.
"""

from typing import cast

from pippin import _core
from pippin._array import Array, ArrayLike, lift, wrap
from pippin._core import Error, ops
from pippin._function import _DEFAULTS, Function


def _traced(
    input: ArrayLike, subscripts: str | None, operands: list[ArrayLike], beta: float, alpha: float
) -> Array:
    factors = [lift(operand) for operand in operands]
    if subscripts is None:
        return wrap(ops.addmm(lift(input), *factors, lift(beta), lift(alpha)))
    return wrap(ops.add_einsum(lift(input), subscripts, factors, lift(beta), lift(alpha)))


_compiled = Function(_traced, _DEFAULTS)


def _accumulate(out: ArrayLike | None, *arguments: object) -> Array:
    if out is None:
        return cast(Array, _compiled(*arguments))
    if _core.is_tracing():
        raise Error("out cannot be given inside a compiled function\nhint: return the result")
    _core.call_into(_compiled, arguments, {}, [out])
    return cast(Array, out)


def addmm(
    input: ArrayLike,
    mat1: ArrayLike,
    mat2: ArrayLike,
    *,
    beta: float = 1,
    alpha: float = 1,
    out: ArrayLike | None = None,
) -> Array:
    """`beta * input + alpha * (mat1 @ mat2)`. Leading axes broadcast, so it is `baddbmm` too."""
    return _accumulate(out, input, None, [mat1, mat2], beta, alpha)


def add_einsum(
    input: ArrayLike,
    subscripts: str,
    /,
    *operands: ArrayLike,
    beta: float = 1,
    alpha: float = 1,
    out: ArrayLike | None = None,
) -> Array:
    """`beta * input + alpha * einsum(subscripts, *operands)`."""
    if not isinstance(subscripts, str):
        raise Error('add_einsum: the second argument is not an equation, such as "ij,jk->ik"')
    return _accumulate(out, input, subscripts, list(operands), beta, alpha)
