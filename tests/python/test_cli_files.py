"""The files that `pippin run` reads and writes, against the libraries that define them."""

import zipfile

import coremltools as ct
import numpy as np
import pytest
import safetensors.numpy
from coremltools.converters.mil import Builder as mb
from PIL import Image

import small_models as models
from small_models import assert_same, sample, saved


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def passes_through(cli, folder):
    """Checks that an identity model, given `argument`, saves `expected`."""

    def check(argument, expected):
        model = saved(folder / "identity.onnx", models.identity(expected.dtype, expected.ndim))
        cli("run", model, "-i", argument, "-o", "y.npy")
        y = np.load("y.npy")
        assert_same(y.view(expected.dtype) if y.dtype.kind == "V" else y, expected)

    return check


@pytest.mark.parametrize("dtype", models.DTYPES, ids=str)
def test_every_type(passes_through, dtype):
    x = sample((3, 5), dtype)
    np.save("x.npy", x)
    passes_through("x.npy", x)
    safetensors.numpy.save_file({"x": x}, "x.safetensors", metadata={"by": "a test"})
    passes_through("x.safetensors", x)


@pytest.mark.parametrize("shape", [(), (4,), (0, 3), (2, 3, 4)], ids=str)
@pytest.mark.parametrize(
    ("version", "order", "endian"), [(1, "F", ">"), (2, "C", ">"), (3, "F", "<")]
)
def test_every_form_of_npy(passes_through, shape, version, order, endian):
    with open("x.npy", "wb") as file:
        x = sample(shape).astype(f"{endian}f4", order=order)
        np.lib.format.write_array(file, x, version=(version, 0))
    passes_through("x.npy", sample(shape))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64_from", [zipfile.ZIP64_LIMIT, 0], ids=["zip", "zip64"])
def test_npz(passes_through, monkeypatch, save, zip64_from):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", zip64_from)
    x = sample((300, 200))
    save("several.npz", before=x + 1, x=x)
    passes_through("x=several.npz", x)
    save("unnamed.npz", x)
    passes_through("x=unnamed.npz", x)


def test_an_archive_gives_several_inputs_and_can_be_replaced_by_the_outputs(cli, folder):
    a, b = sample((2, 3)), sample((2, 3), seed=1)
    np.savez("io.npz", a=a, b=b)
    model = saved(folder / "pair.onnx", models.sum_and_difference())
    cli("run", model, "-i", "io.npz", "-o", "io.npz")
    with np.load("io.npz") as outputs:
        assert_same(outputs["difference"], b - a)
    assert sorted(path.name for path in folder.iterdir()) == ["io.npz", "pair.onnx"]


def test_a_path_may_hold_an_equals_sign(passes_through):
    np.save("seed=1.npy", sample((2, 2)))
    passes_through("seed=1.npy", sample((2, 2)))
    passes_through("x=seed=1.npy", sample((2, 2)))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda file: None, "is empty"),
        (lambda file: file.write(b"1, 2, 3\n"), "is not a .npy, .npz"),
        (lambda file: np.save(file, np.zeros(2, np.complex64)), '"<c8"'),
        (lambda file: np.save(file, np.array([None])), '"|O"'),
        (lambda file: np.save(file, np.zeros(2, "f4,i4")), "holds records"),
        (lambda file: np.savez(file, p=[1], q=[2]), 'its arrays are "p", "q"'),
        (lambda file: Image.new("L", (4, 4)).save(file, "PNG"), "save the array as .npy"),
    ],
)
def test_says_why_a_file_is_of_no_use(cli, folder, write, message):
    with open("data", "wb") as file:
        write(file)
    error = cli.error("run", saved(folder / "m.onnx", models.identity()), "-i", "x=data")
    assert error.startswith("error: data: ")
    assert message in error


@pytest.mark.parametrize(("layout", "channels"), [("RGB", [0, 1, 2]), ("BGR", [2, 1, 0])])
def test_a_picture_comes_in_the_models_channel_order(cli, layout, channels):
    shape = (1, 3, 5, 7)
    program = mb.program(input_specs=[mb.TensorSpec(shape)])(lambda x: mb.relu(x=x))
    ct.convert(
        program,
        inputs=[ct.ImageType("x", shape, color_layout=layout)],
        compute_precision=ct.precision.FLOAT32,
        skip_model_load=True,
    ).save("picture.mlpackage")
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
    Image.fromarray(pixels).save("x.png")

    cli("run", "picture.mlpackage", "-i", "x.png", "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy")[0], pixels.transpose(2, 0, 1)[channels])


@pytest.mark.parametrize(("name", "mode"), [("x.jpg", "RGB"), ("x.jpg", "L"), ("x.png", "P")])
def test_a_picture_is_read_whole_or_refused(cli, folder, digits, seven, name, mode):
    Image.open(seven).convert(mode).save(name)
    assert cli("run", digits, "-i", name).split()[0] == "seven"
    content = (folder / name).read_bytes()
    saved(folder / name, content[:-40])
    assert "is cut off or damaged" in cli.error("run", digits, "-i", name)


def test_a_jpeg_with_an_oversized_huffman_table_is_refused(cli, folder, digits, seven):
    Image.open(seven).save("x.jpg")
    content = bytearray((folder / "x.jpg").read_bytes())
    counts = content.index(b"\xff\xc4") + 5
    content[counts : counts + 16] = b"\xff" * 16
    assert "4080 codes" in cli.error("run", digits, "-i", saved(folder / "x.jpg", content))
