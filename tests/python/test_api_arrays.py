"""The arrays that a model reads from and writes to in Python."""

import sys
import tracemalloc

import numpy as np
import pippin
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import small_models as models
from small_models import assert_same, sample


class Foreign:
    """Another library's array, which speaks only DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def unaligned(array):
    memory = np.zeros(array.nbytes + 1, np.uint8)
    shifted = memory[1:].view(array.dtype).reshape(array.shape)
    shifted[...] = array
    return shifted


def read_only(array):
    array.flags.writeable = False
    return array


def byte_swapped(array):
    return array.astype(array.dtype.newbyteorder())


@pytest.fixture(scope="module")
def identity():
    return pippin.load(models.identity())


@pytest.fixture(scope="module")
def layer():
    return pippin.load(models.dense_layer())


@pytest.mark.parametrize("dtype", models.DTYPES, ids=str)
def test_every_type_goes_in_and_comes_out(dtype):
    model = pippin.load(models.identity(dtype))
    x = sample((3, 10), dtype)[::-1, ::2]
    assert model.inputs[0].dtype == dtype
    assert_same(model.run({"x": x})["y"], x)


def test_long_long_is_int64():
    x = sample((2, 2), np.longlong)
    assert_same(pippin.load(models.identity(np.int64)).run({"x": x})["y"], x)


@pytest.mark.parametrize("x", [np.float32(2.5), np.array(2.5, np.float32)], ids=type)
def test_a_scalar_is_an_array_without_axes(x):
    y = pippin.load(models.identity(rank=0)).run({"x": x})["y"]
    assert_same(y, np.array(2.5, np.float32))


@given(rows=st.slices(9), columns=st.slices(7), transposed=st.booleans(), foreign=st.booleans())
def test_reads_any_slice(identity, rows, columns, transposed, foreign):
    x = sample((9, 7))[rows, columns]
    x = x.T if transposed else x
    assert_same(identity.run({"x": Foreign(x) if foreign else x})["y"], x)


@given(shape=arrays.broadcastable_shapes((5, 48), max_dims=2))
def test_reads_a_broadcast(layer, shape):
    x = np.broadcast_to(sample(shape), (5, 48))
    expected = np.maximum(x @ models.WEIGHTS, 0)
    np.testing.assert_allclose(layer.run({"x": x})["y"], expected, atol=2e-3)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign], ids=["numpy", "dlpack"])
@pytest.mark.parametrize("form", [read_only, unaligned])
def test_reads_awkward_memory(identity, form, wrap):
    assert_same(identity.run({"x": wrap(form(sample((3, 4))))})["y"], sample((3, 4)))


def test_reads_the_other_byte_order(identity):
    assert_same(identity.run({"x": byte_swapped(sample((3, 4)))})["y"], sample((3, 4)))


def test_reads_a_field_of_packed_records(identity):
    records = np.zeros((3, 4), [("value", np.float32), ("flag", np.uint8)])
    records["value"] = sample((3, 4))
    assert_same(identity.run({"x": records["value"]})["y"], sample((3, 4)))


def test_numpy_copies_neither_inputs_nor_outputs(identity):
    x = read_only(sample((512, 1024)))[::-1, ::2]
    tracemalloc.start()
    identity.run({"x": x})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 10


def test_keeps_no_reference_to_an_array(identity):
    x, y = sample((2, 2)), sample((2, 2))
    before = sys.getrefcount(x), sys.getrefcount(y)
    identity.run({"x": Foreign(x)}, out={"y": y})
    with pytest.raises(pippin.Error):
        identity.run({"x": x, "extra": y})
    assert (sys.getrefcount(x), sys.getrefcount(y)) == before


def test_returns_the_callers_arrays_in_the_models_order():
    a, b = sample((2, 3)), sample((2, 3), seed=1)
    out = {"difference": np.empty_like(a), "sum": np.empty_like(a)}
    outputs = pippin.load(models.sum_and_difference()).run({"a": a, "b": b}, out=out)
    assert list(outputs) == ["sum", "difference"]
    assert all(outputs[name] is out[name] for name in out)
    assert_same(out["difference"], b - a)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign], ids=["numpy", "dlpack"])
def test_writes_only_the_elements_of_a_strided_output(layer, wrap):
    x = sample((5, 48))
    actual, expected = np.full((2, 100, 12), -1, np.float32)
    window = np.s_[97:1:-2, 1:11:2]
    layer.run({"x": x}, out={"y": wrap(actual[window].T)})
    expected[window] = layer.run({"x": x})["y"].T
    np.testing.assert_allclose(actual, expected, atol=2e-3)


@pytest.mark.parametrize("window", [np.s_[:20], np.s_[1:], np.s_[19::-1]], ids=str)
def test_an_output_may_overlap_an_input(layer, window):
    memory = sample((21, 48))
    expected = layer.run({"x": memory[:20]})["y"]
    layer.run({"x": memory[:20]}, out={"y": memory[window]})
    np.testing.assert_allclose(memory[window], expected, atol=2e-3)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ({}, "missing"),
        ({"y": sample((3, 2))}, "shape"),
        ({"y": sample((2, 3), np.int32)}, "type i32"),
        ({"y": read_only(sample((2, 3)))}, "read-only"),
        ({"y": Foreign(read_only(sample((2, 3))))}, "for writing"),
        ({"y": unaligned(sample((2, 3)))}, "not aligned"),
        ({"y": byte_swapped(sample((2, 3)))}, "byte order"),
        ({"y": sample((2, 3)).tolist()}, "not an array"),
    ],
)
def test_refuses_an_output_that_it_cannot_write_in_place(identity, out, message):
    with pytest.raises(pippin.Error, match=message):
        identity.run({"x": sample((2, 3))}, out=out)
