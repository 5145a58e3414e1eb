"""Fourier transforms against NumPy, as array functions and as ONNX ops."""

import numpy as np
import pippin
import pytest
from pippin import fft

from onnx_builder import DEVICES, ints, load_error, make_model, node, one_op, random, run

KINDS = ["fft", "ifft", "rfft", "irfft"]


def signal(kind, *shape, dtype=np.float32):
    return random(*shape, *[2] * (kind != "rfft"), dtype=dtype)


def by_numpy(kind, x, **options):
    x = x.astype(np.float64)
    y = getattr(np.fft, kind)(x if kind == "rfft" else x[..., 0] + 1j * x[..., 1], **options)
    return y if kind == "irfft" else np.stack([y.real, y.imag], -1)


def assert_close(actual, expected, tolerance=2e-6):
    """Every point of a transform has about the same error, however small that point is."""
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [1, 19])
def test_every_kind_of_length(kind, rows):
    for n in (1, 2, 3, 4, 6, 17, 26, 64, 77, 97, 400, 1009, 1024, 3003, 4096, 4098, 10_000):
        x = signal(kind, rows, n // 2 + 1 if kind == "irfft" else n)
        assert_close(getattr(fft, kind)(x, n=n), by_numpy(kind, x, n=n))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options",
    [{}, {"axis": 0, "norm": "ortho"}, {"axis": -2, "n": 4, "norm": "forward"}, {"n": 21}],
)
def test_options(kind, options):
    x = signal(kind, 5, 6, 8)
    assert_close(getattr(fft, kind)(x, **options), by_numpy(kind, x, **options))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [1, 7, 37, 120])
def test_the_decomposition_in_float64(kind, n):
    x = signal(kind, 2, 37, dtype=np.float64)
    assert_close(getattr(fft, kind)(x, n=n), by_numpy(kind, x, n=n), 1e-13)


def test_float16_rounds_once():
    x = signal("rfft", 3, 50, dtype=np.float16)
    assert fft.rfft(x).dtype == np.float16
    assert_close(fft.rfft(x), by_numpy("rfft", x), 2.0**-11)


def test_a_nan_stays_in_its_row():
    x = signal("rfft", 20, 32)
    x[3, 5] = np.nan
    assert np.flatnonzero(np.isnan(fft.rfft(x)).any(axis=(1, 2))).tolist() == [3]


def test_a_batch_of_short_rows_is_one_kernel():
    assert pippin.compile(lambda x: fft.rfft(x)).kernels(random(40, 400)) == ["fft: rfft"]


@pytest.mark.parametrize("kind", KINDS)
def test_an_empty_batch(kind):
    x = signal(kind, 0, 8)
    assert getattr(fft, kind)(x).shape == by_numpy(kind, x).shape


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fft.fft(random(4, 3)), r"fft: expected complex numbers.*f32\[4, 3\]"),
        (lambda: fft.rfft(random(4), n=0), "rfft: the length 0 is not positive"),
        (lambda: fft.irfft(random(1, 2)), "irfft: the length 0 is not positive"),
        (lambda: fft.rfft(random(4), n=2**40), "the length 1099511627776 is not from 1 to"),
        (lambda: fft.ifft(random(4, 2), axis=1), "ifft: axis 1 is out of range for rank 1"),
        (lambda: fft.rfft(random(4), norm="none"), "rfft: norm is 'none'"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(pippin.Error, match=message):
        call()


@pytest.mark.parametrize("device", DEVICES)
def test_onnx_dft_of_any_length(device):
    model = one_op("DFT", [random(2, 9, 1)], onesided=1, shapes={"x": ["b", "n", 1]})
    loaded = pippin.load(model.SerializeToString(), devices=device)
    for x in (random(2, 9, 1), random(3, 34, 1)):
        assert_close(loaded.run({"x": x})["y"], by_numpy("rfft", x[..., 0]))


@pytest.mark.parametrize("device", DEVICES)
def test_onnx_spectrogram(device):
    x = random(2, 300, 1)
    nodes = [node("HannWindow", "size", "window"), node("STFT", "x step window")]
    constants = {"size": np.int64(40), "step": np.int64(16)}
    model = make_model(nodes, {"x": x}, constants, shapes={"x": [2, "samples", 1]})
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 40, 1)[:, ::16]
    expected = by_numpy("rfft", frames * np.hanning(41)[:-1])
    assert_close(run(model, {"x": x}, devices=device)[0], expected)


def test_onnx_refusals():
    x = random(1, 8, 1)
    assert "a frame of 9 is longer" in load_error(one_op("STFT", [x, ints(1), None, ints(9)]))
    assert "must be positive" in load_error(one_op("STFT", [x, ints(0), None, ints(4)]))
    assert "dft_length: -3 is negative" in load_error(one_op("DFT", [x, ints(-3)]))
    assert "holds the parts" in load_error(one_op("DFT", [x, None, ints(2)]))
    assert "expected complex numbers" in load_error(one_op("DFT", [random(1, 8, 3)]))
