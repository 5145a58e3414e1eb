"""Mistakes in and around compiled functions, each of which says what to do."""

import re

import numpy as np
import pippin
import pytest

X = np.ones((2, 3), np.float32)


def raises(*parts):
    return pytest.raises(pippin.Error, match="(?s)" + ".*".join(map(re.escape, parts)))


@pytest.mark.parametrize("is_traced", [False, True])
def test_shapes_that_do_not_broadcast_are_given_as_they_are(is_traced):
    add = pippin.compile(lambda a, b: a + b)
    if is_traced:
        add(X, np.ones(3, pippin.bfloat16))
    with raises("add: the shapes do not broadcast, given f32[2, 3] and bf16[4]", "hint"):
        add(X, np.ones(4, pippin.bfloat16))
    assert add(X, np.ones(3, pippin.bfloat16)).sum() == 12


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, ["not known while it is traced", "where("]),
        (lambda x: float(x[0, 0]), ["not known while it is traced"]),
        (lambda x: np.exp(x), ["cannot be given to NumPy", "hint"]),
        (lambda x: np.asarray(x), ["cannot be given to NumPy"]),
        (lambda x: np.concatenate([x, x]), ["cannot be given to NumPy"]),
        (lambda x: x @ x, ["matmul: the inner sizes differ, given f32[2, 3] and f32[2, 3]"]),
        (lambda x: x.reshape(4, -1), ["reshape: the elements do not fill", "f32[2, 3]"]),
        (lambda x: x.reshape(x.size / 2, 2), ["whole number", "floor division"]),
        (lambda x: x.sum(2), ["sum: axis 2 is out of range for the shape [2, 3]"]),
        (lambda x: x.sum(0.5), ["expected an int"]),
        (lambda x: x[:0].max(0), ["max: there are no elements"]),
        (lambda x: x[2], ["the index 2 is out of range for an axis of size 2"]),
        (lambda x: x[:, -4], ["the index -4 is out of range for an axis of size 3"]),
        (lambda x: x[np.array([5])], ["the index 5 is out of range"]),
        (lambda x: x[0, 0, 0], ["3 indices for an array of rank 2"]),
        (lambda x: x[x > 0], ["must be an integer", "where("]),
        (lambda x: x[[0], [1]], ["one axis at a time"]),
        (lambda x: x[::0], ["the step is zero"]),
        (lambda x: x.__setitem__(0, 1), ["cannot be changed"]),
        (lambda x: x & x, ["bitwise_and: it is not defined for f32", "astype"]),
        (lambda x: x.astype(np.uint8) + 256, ["256 is out of range for u8"]),
        (lambda x: x.astype(np.uint64) + x.astype(np.int8), ["holds both u64 and i8", "astype"]),
        (lambda x: x.astype(np.complex64), ["not a supported element type", "hint"]),
        (lambda x: x * 1j, ["complex128", "not supported"]),
        (lambda x: x + None, ["expected an array or a number"]),
        (lambda x: pippin.squeeze(x, 0), ["squeeze: axis 0 of [2, 3] cannot be squeezed"]),
        (lambda x: pippin.concat([x, x.T]), ["concat: the parts differ", "f32[3, 2]"]),
        (lambda x: pippin.concat([]), ["nothing to join"]),
        (lambda x: pippin.zeros(-1), ["a size is negative"]),
        (lambda x: pippin.nn.layer_norm(x, 4), ["layer_norm: the last axes", "[4]"]),
        (lambda x: {x.ndim}, ["cannot take or return a set"]),
    ],
)
def test_a_mistake_inside_a_function(function, message):
    with raises(*message):
        pippin.compile(function)(X)


def test_a_number_argument_is_checked_against_the_arrays_type_in_every_call():
    add = pippin.compile(lambda x, n: x + n)
    assert add(np.zeros(1, np.int8), -128) == -128
    with raises("128 is out of range for i8"):
        add(np.zeros(1, np.int8), 128)


def test_unsupported_arguments():
    identity = pippin.compile(lambda x: x)
    cycle = []
    cycle.append(cycle)
    for argument, message in [
        (np.ones(2, np.complex64), "complex64, which is not supported"),
        (object(), "cannot take or return a object"),
        (2**63, "does not fit in 64 bits"),
        (cycle, "contains itself"),
    ]:
        with raises(message):
            identity(argument)


def test_an_array_cannot_outlive_its_trace():
    kept = []
    pippin.compile(kept.append)(X)
    for use in (lambda: kept[0] + 1, lambda: pippin.exp(kept[0])):
        with raises("outside its function", "hint"):
            use()
    for function in (lambda x: x + kept[0], lambda x: kept[0]):
        with raises("kept from another trace", "hint"):
            pippin.compile(function)(X)


def test_the_functions_own_exception_passes_through_and_ends_the_trace():
    with pytest.raises(KeyError):
        pippin.compile(lambda x: {}["missing"])(X)
    assert isinstance(pippin.exp(X), np.ndarray)


def test_bad_options_are_reported_at_once():
    with raises('there is no device "tpu"'):
        pippin.compile(devices="tpu")
    with raises("compile takes a function"):
        pippin.compile(3)
