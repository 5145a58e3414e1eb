"""Functions whose sizes are formulas of the arguments' sizes."""

import numpy as np
import pippin
import pytest


def roll(xp, x):
    return xp.concat([x[:, 1:], x[:, :1]], axis=1)


def rotate(xp, x):
    half = x.shape[-1] // 2
    return x * 0.5 + xp.concat([-x[..., half:], x[..., :half]], axis=-1) * 0.5


def smooth(xp, x):
    return xp.concat([x[:, :1], (x[:, 2:] + x[:, :-2]) * 0.5, x[:, -1:]], axis=1)


@pytest.mark.parametrize("step", [roll, rotate, smooth])
def test_slices_may_be_rejoined_any_number_of_times(step):
    def repeated(xp, x):
        for _ in range(20):
            x = step(xp, x)
        return x

    compiled = pippin.compile(lambda x: repeated(pippin, x))
    for shape in [(3, 8), (3, 12), (5, 8), (3, 8)]:
        x = np.random.default_rng(0).normal(size=shape).astype("f")
        np.testing.assert_array_equal(compiled(x), repeated(np, x))


def test_any_number_of_arrays_may_be_joined():
    parts = [np.full(1 + i % 3, i, "f") for i in range(100)]
    np.testing.assert_array_equal(pippin.concat(parts), np.concatenate(parts))


def test_the_halves_of_a_row_meet_in_one_kernel_from_one_trace():
    traces = []

    @pippin.compile
    def gate(y):
        traces.append(y.ndim)
        half = y.shape[-1] // 2
        return pippin.abs(y[..., :half]) * y[..., half:]

    for rows, half in [(3, 4), (5, 4), (3, 6), (3, 4)]:
        y = np.random.default_rng(0).normal(size=(rows, 2 * half)).astype("f")
        np.testing.assert_array_equal(gate(y), np.abs(y[:, :half]) * y[:, half:])
        assert len(gate.kernels(y)) == 1
    assert len(traces) == 1


def test_a_spelled_out_norm_of_a_fixed_size_rounds_op_by_op():
    def norm(x):
        rows = pippin.reshape(x, (40, 100))
        return rows / pippin.sqrt(pippin.mean(rows * rows, axis=-1, keepdims=True) + 1e-5)

    x = np.random.default_rng(0).normal(size=4000).astype("f")
    np.testing.assert_array_equal(pippin.compile(norm)(x), norm(x))
