"""When `pippin.compile` traces, what it fuses, and what it takes and returns."""

import gc
import math
import weakref
from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pippin
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bench.networks import expressions


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def counted(function):
    """Compiles `function`, and lists its traces."""
    traces = []

    def traced(*args, **kwargs):
        traces.append(None)
        return function(*args, **kwargs)

    return pippin.compile(traced), traces


@pytest.mark.parametrize("expression", expressions.EXPRESSIONS, ids=lambda each: each.name)
@pytest.mark.parametrize("rows", [1, 37])
def test_each_benchmarked_expression_is_one_kernel(expression, rows):
    shapes = {name: (rows, 32) if len(s) == 2 else (32,) for name, s in expression.shapes.items()}
    small = expressions.Expression("", expression.function, shapes, expression.dtype)
    compiled = pippin.compile(lambda *arrays: small.function(pippin, *arrays))
    inputs = small.inputs().values()
    assert len(compiled.kernels(*inputs)) == 1
    tolerance = 1e-5 if small.dtype == np.float32 else 2e-2
    assert_allclose(expressions.first(compiled(*inputs)), small.expected(), atol=tolerance)


def test_adam_with_a_changing_rate_and_step_is_one_trace_and_one_kernel():
    def adam(xp, w, g, m, v, rate, t, beta1=0.9, beta2=0.999):
        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g * g
        return w - rate * (m / (1 - beta1**t)) / (xp.sqrt(v / (1 - beta2**t)) + 1e-8), m, v

    compiled, traces = counted(lambda *args: adam(pippin, *args))
    w, g, m, v = normal(4, 5, 7) ** 2
    for t in range(1, 5):
        args = w, g, m, v, 0.1 / t, t, 0.9, 0.99
        assert_allclose(compiled(*args), adam(np, *args), rtol=1e-5, atol=1e-6)
    assert len(compiled.kernels(*args)) == len(traces) == 1


def test_slices_that_trim_as_much_fuse():
    stencil = pippin.compile(lambda x: x[2:] * 2 - x[1:-1] * 3 + x[:-2])
    for x in normal(9), normal(3), normal(1):
        assert_array_equal(stencil(x), x[2:] * 2 - x[1:-1] * 3 + x[:-2], strict=True)
    assert len(stencil.kernels(normal(9))) == 1


def test_kernels_name_the_users_ops():
    (kernel,) = pippin.compile(lambda x: pippin.exp(x) - 1).kernels(normal(9))
    assert kernel == "elementwise: exp, subtract"


def test_one_trace_serves_every_size_and_way_of_broadcasting():
    compiled, traces = counted(lambda a, b: pippin.exp(a) * b + a)
    for left in (3, 4), (1, 4), (3, 1), (1, 1):
        for right in (3, 4), (1, 4), (3, 1):
            a, b = normal(*left), normal(*right)
            assert_allclose(compiled(a, b), np.exp(a) * b + a, rtol=1e-5, atol=1e-6)
    assert compiled(normal(0, 9), normal(1, 9)).shape == (0, 9)
    assert len(traces) == 1
    compiled(normal(3), normal(3))
    compiled(normal(3, dtype=np.float64), normal(3))
    assert len(traces) == 3


def test_sizes_stay_symbolic_in_arithmetic_and_shapes():
    def heads(xp, x):
        rows, width = x.shape
        split = xp.reshape(x, (rows, 2, width // 2))[:, :, : width // 2 - 1]
        return split * width**-0.5 + xp.arange(rows)[:, None, None]

    compiled, traces = counted(lambda x: heads(pippin, x))
    for x in normal(3, 8), normal(5, 6), normal(1, 4):
        assert_allclose(compiled(x), heads(np, x), rtol=1e-6, atol=1e-6)
    assert len(traces) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * len(x),
        lambda x: x / math.sqrt(x.shape[0]),
        lambda x: x / float(np.sqrt(x.shape[0])),
        lambda x: x * sum(range(x.shape[0])),
        lambda x: x + np.ones(x.shape[0], np.float32)[:, None],
        lambda x: x * {2: 5, 3: 7}[x.shape[0]],
        lambda x: sum(row for row in x),
        lambda x: sum([x] * x.shape[0]),
        lambda x: sum(x.shape[0] * (x,)),
        lambda x: x + 1 if x.shape[0] == 2 else x - 1,
    ],
)
def test_reading_a_size_specialises_on_that_size_alone(function):
    compiled, traces = counted(function)
    for x in normal(2, 4), normal(3, 4), normal(2, 6), normal(3, 5):
        assert_allclose(compiled(x), function(x), rtol=1e-6, atol=1e-6)
    assert len(traces) == 2


def test_a_branch_on_a_number_specialises_on_the_answer_and_an_axis_on_the_value():
    def decayed(x, decay, axis):
        return (x * (1 - decay) if decay else x).sum(axis)

    compiled, traces = counted(decayed)
    x = normal(3, 4)
    for decay, axis in (0.1, 0), (0.2, 0), (0.0, 0), (0.3, 0), (0.3, 1):
        assert_allclose(compiled(x, decay, axis), decayed(x, decay, axis), rtol=1e-5)
    assert len(traces) == 3


def test_numbers_compute_and_come_back_as_pythons():
    def arithmetic(n, x):
        return n + 1, n / 4, n // -2, n % -2, 2**-n, 1 - x**n, n > x

    results = pippin.compile(arithmetic)(3, 0.999)
    assert results == arithmetic(3, 0.999)
    assert list(map(type, results)) == [int, float, int, int, float, float, bool]


def test_nests_keywords_and_static_values():
    Pair = namedtuple("Pair", "left right")

    def step(state, *, mode, flag=None):
        pair, (extra,) = state["pair"], state["list"]
        total = pair.left + pair.right if mode == "add" else pair.left - pair.right
        return OrderedDict(pair=Pair(total, extra), notes=[mode, flag, 2])

    compiled, traces = counted(step)
    a, b, c = normal(3, 4)
    state = {"pair": Pair(a, b), "list": [c]}
    result = compiled(state, mode="add", flag=True)
    assert (type(result), result["notes"]) == (OrderedDict, ["add", True, 2])
    assert_array_equal(result["pair"].left, a + b)
    assert_array_equal(result["pair"].right, c)
    assert not np.shares_memory(result["pair"].right, c)
    assert_array_equal(compiled(state, mode="subtract")["pair"].left, a - b)
    compiled(state, mode="add", flag=True)
    assert len(traces) == 2


def test_a_function_may_return_nothing_or_one_array_twice():
    assert pippin.compile(lambda x: None)(normal(3)) is None
    one, other = pippin.compile(lambda x: (x + 1,) * 2)(np.arange(3))
    assert one.tolist() == other.tolist() == [1, 2, 3]


def test_a_compiled_function_fuses_into_its_caller():
    inner = pippin.compile(lambda x, y: x.astype(pippin.float32) * y)
    weights = normal(4, dtype=np.float64)
    outer = pippin.compile(lambda x: inner(weights, x) + 1)
    x = normal(3, 4)
    assert_array_equal(outer(x), weights.astype(np.float32) * x + 1)
    assert len(outer.kernels(x)) == 1


def test_a_method_is_compiled_for_each_instance():
    class Scale:
        def __init__(self, factor):
            self.factor = factor

        @pippin.compile
        def forward(self, x):
            return x * self.factor

    double, triple = Scale(2), Scale(3)
    assert (double.forward(np.array(5)), triple.forward(np.array(5))) == (10, 15)
    assert double.forward is double.forward


def test_captured_arrays_are_copied_at_each_use():
    weights = np.ones(4, np.float32)

    @pippin.compile
    def scaled(x):
        before = weights * x
        weights[:] = 2
        return before + x * weights

    x = normal(4)
    assert_array_equal(scaled(x), 3 * x)
    weights[:] = 0
    assert_array_equal(scaled(x), 3 * x)


def test_strided_and_dlpack_arguments():
    class Foreign:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

    add = pippin.compile(lambda a, b: a + b)
    a, b = normal(6, 8)[::-2, 1::2], np.broadcast_to(normal(3), (4, 3)).T
    assert_array_equal(add(a, b), a + b)
    assert_array_equal(add(Foreign(normal(3, 4)), b), normal(3, 4) + b)


def test_the_cache_is_bounded_and_keeps_what_is_in_use():
    compiled, traces = counted(lambda x: x * len(x))
    for length in range(3, 103):
        compiled(np.ones(2))
        compiled(np.ones(length))
    assert len(traces) == 101
    compiled(np.ones(3))
    assert len(traces) == 102


def test_a_function_is_freed():
    compiled = pippin.compile(lambda x: x + 1)
    compiled(normal(2))
    reference = weakref.ref(compiled)
    del compiled
    gc.collect()
    assert reference() is None


def test_many_threads_trace_and_run_at_once():
    compiled = pippin.compile(lambda x: (x + 1).sum(-1) * len(x), threads=2)
    arrays = [np.full((1 + i % 7, 300), i) for i in range(100)]
    with ThreadPoolExecutor(4) as pool:
        for x, result in zip(arrays, pool.map(compiled, arrays), strict=True):
            assert_array_equal(result, (x + 1).sum(-1) * len(x))


def test_options_choose_the_device():
    @pippin.compile(devices="reference")
    def chain(x):
        """Adds and doubles."""
        return (x + 1) * 2

    assert chain(np.arange(2)).tolist() == [2, 4]
    assert chain.kernels(np.arange(2)) == ["reference"]
    assert (chain.__name__, chain.__doc__) == ("chain", "Adds and doubles.")


def test_array_functions_run_at_once_outside_a_trace():
    x = normal(3, 4)
    assert_array_equal(pippin.max(x, axis=0), x.max(0))
    assert_array_equal(pippin.zeros((2, 3)), np.zeros((2, 3), np.float32), strict=True)
    assert_array_equal(pippin.asarray([0.1], dtype=pippin.float64), [0.1], strict=True)


@pytest.mark.parametrize("shape", [(3_000_017,), (23_438, 128)])
def test_results_too_large_for_the_caches_are_right(shape):
    def update(x, y):
        mean = 0.5 * x + y
        return mean, (mean - x) / (y * mean)

    x, y = np.random.default_rng(0).uniform(1, 2, (2, *shape)).astype(np.float32)
    for actual, expected in zip(pippin.compile(update)(x, y), update(x, y), strict=True):
        np.testing.assert_array_equal(actual, expected)
