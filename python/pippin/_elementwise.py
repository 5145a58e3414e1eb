"""The elementwise functions of the array API standard, and a few more that networks need."""

from collections.abc import Callable

from pippin._array import Array, ArrayLike, apply, lift, lift_optional, wrap
from pippin._core import ops
from pippin._dtypes import DTypeLike, as_dtype
from pippin._function import array_function


def _unary(name: str) -> Callable[[ArrayLike], Array]:
    def function(x: ArrayLike, /) -> Array:
        return apply(name, x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`{name}` of each element."
    return array_function(function)


def _binary(name: str) -> Callable[[ArrayLike, ArrayLike], Array]:
    def function(x1: ArrayLike, x2: ArrayLike, /) -> Array:
        return apply(name, x1, x2)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`{name}` of each pair of elements, after broadcasting and promotion."
    return array_function(function)


abs = _unary("abs")
acos = _unary("acos")
acosh = _unary("acosh")
asin = _unary("asin")
asinh = _unary("asinh")
atan = _unary("atan")
atanh = _unary("atanh")
bitwise_invert = _unary("bitwise_invert")
ceil = _unary("ceil")
cos = _unary("cos")
cosh = _unary("cosh")
erf = _unary("erf")
exp = _unary("exp")
expm1 = _unary("expm1")
floor = _unary("floor")
isfinite = _unary("isfinite")
isinf = _unary("isinf")
isnan = _unary("isnan")
log = _unary("log")
log10 = _unary("log10")
log1p = _unary("log1p")
log2 = _unary("log2")
negative = _unary("negative")
round = _unary("round")
rsqrt = _unary("rsqrt")
sigmoid = _unary("sigmoid")
sign = _unary("sign")
signbit = _unary("signbit")
sin = _unary("sin")
sinh = _unary("sinh")
sqrt = _unary("sqrt")
square = _unary("square")
tan = _unary("tan")
tanh = _unary("tanh")
trunc = _unary("trunc")

add = _binary("add")
atan2 = _binary("atan2")
bitwise_and = _binary("bitwise_and")
bitwise_left_shift = _binary("bitwise_left_shift")
bitwise_or = _binary("bitwise_or")
bitwise_right_shift = _binary("bitwise_right_shift")
bitwise_xor = _binary("bitwise_xor")
copysign = _binary("copysign")
divide = _binary("divide")
equal = _binary("equal")
floor_divide = _binary("floor_divide")
greater = _binary("greater")
greater_equal = _binary("greater_equal")
hypot = _binary("hypot")
less = _binary("less")
less_equal = _binary("less_equal")
logaddexp = _binary("logaddexp")
maximum = _binary("maximum")
minimum = _binary("minimum")
multiply = _binary("multiply")
not_equal = _binary("not_equal")
pow = _binary("pow")
remainder = _binary("remainder")
subtract = _binary("subtract")


@array_function
def astype(x: ArrayLike, dtype: DTypeLike, /) -> Array:
    """A float becomes an integer by truncation, saturating, with NaN as 0. Integers wrap."""
    return wrap(ops.astype(lift(x), as_dtype(dtype)))


@array_function
def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return apply("where", condition, x1, x2)


@array_function
def clip(x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    return wrap(ops.clip(lift(x), lift_optional(min), lift_optional(max)))


@array_function
def positive(x: ArrayLike, /) -> Array:
    return wrap(lift(x))


@array_function
def reciprocal(x: ArrayLike, /) -> Array:
    return divide(1, x)


@array_function
def trunc_divide(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The quotient, rounded towards zero."""
    return apply("trunc_divide", x1, x2)


@array_function
def fmod(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The remainder of `trunc_divide`, which has the sign of `x1`."""
    return apply("fmod", x1, x2)


@array_function
def multiply_no_nan(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Zero wherever `x2` is zero, even if `x1` is infinite or NaN."""
    return apply("multiply_no_nan", x1, x2)


@array_function
def divide_no_nan(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Zero wherever `x2` is zero."""
    return apply("divide_no_nan", x1, x2)


@array_function
def log_with_eps(x: ArrayLike, /, eps: float) -> Array:
    """`log(x + eps)`, where the sum is not rounded to float16 or bfloat16."""
    return apply("log_with_eps", x, eps)


@array_function
def rsqrt_with_eps(x: ArrayLike, /, eps: float) -> Array:
    """`rsqrt(x + eps)`, where the sum is not rounded to float16 or bfloat16."""
    return apply("rsqrt_with_eps", x, eps)


@array_function
def reciprocal_with_eps(x: ArrayLike, /, eps: float) -> Array:
    """`reciprocal(x + eps)`, where the sum is not rounded to float16 or bfloat16."""
    return apply("reciprocal_with_eps", x, eps)


@array_function
def logical_not(x: ArrayLike, /) -> Array:
    return ~_truth(x)


@array_function
def logical_and(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return _truth(x1) & _truth(x2)


@array_function
def logical_or(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return _truth(x1) | _truth(x2)


@array_function
def logical_xor(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    return _truth(x1) ^ _truth(x2)


def _truth(x: ArrayLike) -> Array:
    return astype(x, bool)
