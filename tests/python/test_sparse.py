"""Sparse weights in `pippin.nn` and in ONNX models, against dense ones."""

import re

import numpy as np
import pippin
import pytest
import scipy.sparse
from onnx import helper, numpy_helper
from pippin import nn
from pippin.nn import SparseMatrix

from onnx_builder import ints, load_error, make_model, node, one_op, random, run_onnxruntime


def pruned(*shape, dtype=np.float32):
    weight = random(*shape, dtype=dtype)
    return np.where(np.abs(weight) > 1.6, weight, 0)


def assert_close(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


W = pruned(96, 200)
ROWS, COLUMNS = np.nonzero(W)
CSR = scipy.sparse.csr_array(W)
FORMS = {
    "coo": SparseMatrix.from_coo(W.shape, ROWS[::-1], COLUMNS[::-1], W[ROWS, COLUMNS][::-1]),
    "csr": SparseMatrix.from_csr(W.shape, CSR.indptr, CSR.indices, CSR.data),
    "scipy csr": CSR,
    "scipy csc of float64": scipy.sparse.csc_matrix(W.astype(np.float64)),
    "zeros": W,
}


@pytest.mark.parametrize("form", FORMS)
def test_linear_is_one_sparse_kernel_with_its_epilogue(form):
    bias = random(96)
    layer = pippin.compile(lambda x: nn.relu(nn.linear(x, FORMS[form], bias)), devices="cpu")
    x = random(40, 200)
    assert [kernel.split(":")[0] for kernel in layer.kernels(x)] == ["sparse"]
    for rows in (x, x[:1], x[0], x[:0]):
        assert layer(rows).dtype == np.float32
        assert_close(layer(rows), np.maximum(rows @ W.T + bias, 0))


def test_a_sparse_matrix_is_a_static_argument_and_an_operand():
    x = random(3, 96)
    assert_close(nn.linear(random(3, 200), FORMS["csr"]), random(3, 200) @ W.T)
    assert_close(pippin.compile(lambda x: x @ CSR)(x), x @ W)


def test_float16_stays_float16():
    weight, x = pruned(96, 200, dtype=np.float16), random(20, 200, dtype=np.float16)
    y = nn.linear(x, SparseMatrix.from_coo(W.shape, *np.nonzero(weight), weight[weight != 0]))
    assert y.dtype == np.float16
    assert_close(y, x.astype(np.float32) @ weight.T.astype(np.float32), 2e-3)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_conv(rank):
    weight, x = pruned(64, 48, *[3] * rank), random(2, 48, *[6] * rank)
    model = one_op("Conv", [x, weight], pads=[1] * 2 * rank)
    expected = run_onnxruntime(model, {"x": x})[0]
    matrix = SparseMatrix.from_scipy(scipy.sparse.coo_array(weight.reshape(64, -1)), weight.shape)
    assert_close(getattr(nn, f"conv{rank}d")(x, matrix, padding=1), expected)
    assert_close(pippin.load(model.SerializeToString()).run({"x": x})["y"], expected)


def sparse_model(weight, indices):
    values = numpy_helper.from_array(weight[weight != 0], "w")
    model = make_model([node("MatMul", "x w")], {"x": random(3, len(weight), dtype=weight.dtype)})
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(indices), weight.shape)
    model.graph.sparse_initializer.append(sparse)
    return model


@pytest.mark.parametrize("places", [np.flatnonzero, np.argwhere])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_sparse_initializer_is_not_expanded(places, dtype):
    weight, x = pruned(200, 96, dtype=dtype), random(3, 200, dtype=dtype)
    model = pippin.load(sparse_model(weight, places(weight)).SerializeToString(), devices="cpu")
    kernels = {row.kernel for row in model.plan().placement}
    assert "sparse" in kernels and not kernels & {"scatter", "dequantize", "matmul"}
    assert_close(model.run({"x": x})["y"], x.astype(float) @ weight.astype(float), 2e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize(
    ("indices", "words"),
    [
        (ints(0, 4), "index 4 is out of range for a size of 4"),
        (ints([0, 0], [-1, 1]), "index -1 is out of range for a size of 2"),
        (ints([0, 0], [0, 2]), "index 2 is out of range for a size of 2"),
        (ints(0, 1, 3), "2 sparse values in [2, 2] cannot have the indices i64[3]"),
        (np.array([0, 3], np.float32), "cannot have the indices f32[2]"),
    ],
)
def test_a_malformed_initializer_is_named(dtype, indices, words):
    message = load_error(sparse_model(np.eye(2, dtype=dtype), indices))
    assert '"w"' in message and words in message


def test_entries_at_one_place_add_up_and_there_may_be_none():
    x = np.array([1, 10], np.float32)
    twice = SparseMatrix.from_coo((2, 2), [1, 0, 1], [1, 0, 1], [2, 3, 4])
    assert nn.linear(x, twice).tolist() == [3, 60]
    assert nn.linear(x, SparseMatrix.from_coo((2, 2), [], [], [])).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("make", "shape", "rows", "columns", "words"),
    [
        ("coo", (2, 3), [0, 2], [0, 1], "row 2 at entry 1, but only 2 rows"),
        ("coo", (2, 3), [0, 1], [-1, 1], "column -1 at entry 0"),
        ("coo", (2, 3), [0], [0, 1], "2 values, but 1 row indices"),
        ("coo", (2, 3), [0, 1], [0.5, 1], "columns of type f64"),
        ("coo", (2, 3), [[0, 1]], [0, 1], "rows of shape [1, 2]"),
        ("coo", (2, -3), [0, 1], [0, 1], "the shape [2, -3]"),
        ("coo", (6,), [0, 1], [0, 1], "the shape [6]"),
        ("csr", (2, 3), [0, 2], [0, 1], "2 row starts, but its 2 rows need 3"),
        ("csr", (2, 3), [0, 1, 3], [0, 1], "row starts from 0 to 3"),
        ("csr", (3, 3), [0, 2, 1, 2], [0, 1], "a row 1 that starts at 2 and ends at 1"),
        ("csr", (2, 3), [0, 2**60, 2], [0, 1], f"a row 0 that starts at 0 and ends at {2**60}"),
        ("csr", (2, 3), [0, 1, 2], [0, 3], "column 3 at entry 1, but only 3 columns"),
    ],
)
def test_a_malformed_matrix_names_the_layer_and_the_value(make, shape, rows, columns, words):
    matrix = getattr(SparseMatrix, f"from_{make}")(shape, rows, columns, [1.0, 2.0])
    for layer in (nn.linear, nn.conv1d):
        message = f"{layer.__name__}: the sparse matrix has {words}"
        with pytest.raises(pippin.Error, match=re.escape(message)):
            layer(random(3, 3), matrix)


def test_what_is_no_matrix_is_refused():
    with pytest.raises(pippin.Error, match="a shape and three arrays"):
        SparseMatrix.from_coo((2, 2.5), [], [], [])
    with pytest.raises(pippin.Error, match=r"expected a scipy\.sparse matrix"):
        SparseMatrix.from_scipy(W)
    with pytest.raises(pippin.Error, match="linear"):
        nn.linear(random(3), SparseMatrix.from_coo((2**40, 2**40), [], [], []))
