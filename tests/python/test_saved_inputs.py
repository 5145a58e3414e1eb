"""Inputs and models as people save them. Each gives the clean file's result, or names the cause."""

import gzip
import io
import os
import pickle
import shutil
import subprocess
import zipfile

import coremltools as ct
import numpy as np
import pippin
import pytest
from coremltools.converters.mil import Builder as mb
from PIL import Image, ImageOps

import small_models as models
from coreml_builder import make_program, save
from onnx_builder import load_error
from small_models import assert_same, sample, saved

ORIENTATION = 0x112
X = sample((2, 3))
GREY = np.random.default_rng(0).integers(0, 256, (5, 7), np.uint8)
COLOUR = np.stack([GREY, 255 - GREY, GREY // 2], axis=-1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def identity(folder):
    return saved(folder / "identity.onnx", models.identity())


@pytest.fixture(scope="module")
def viewer(tmp_path_factory):
    """Gives back a colour picture of any small size."""
    example = {"x": np.zeros((1, 3, 5, 7), np.float32)}
    program = make_program(lambda x: mb.relu(x=x), example, dynamic=True)
    shape = (1, 3, ct.RangeDim(1, 9, default=5), ct.RangeDim(1, 9, default=7))
    return save(tmp_path_factory.mktemp("viewer"), program, inputs=[ct.ImageType("x", shape)])


@pytest.fixture
def seen(cli, viewer):
    """What a model sees of a picture, as Pillow would lay it out."""

    def see(name):
        cli("run", viewer, "-i", name, "-o", "y.npy")
        return np.load("y.npy")[0].transpose(1, 2, 0).astype(np.uint8)

    return see


@pytest.mark.parametrize(
    "pixels",
    [GREY, GREY.astype(np.uint16) * 257, np.dstack([GREY, np.full_like(GREY, 255)])],
    ids=["8 bits", "16 bits", "opaque"],
)
def test_grey_fills_each_channel(seen, pixels):
    Image.fromarray(pixels).save("x.png")
    assert_same(seen("x.png"), np.dstack([GREY] * 3))


def test_a_lone_array_is_for_a_lone_input_and_others_are_not_read(cli, identity):
    np.savez_compressed("lone.npz", X)
    np.savez("noted.npz", x=X, note="a string")
    for argument in "lone.npz", "x=noted.npz":
        cli("run", identity, "-i", argument, "-o", "y.npy")
        assert_same(np.load("y.npy"), X)


def test_results_do_not_replace_a_picture(cli, digits, seven):
    picture = shutil.copy(seven, "seven.png")
    assert "must end in .npz or .npy" in cli.error("run", digits, "-i", picture, "-o", picture)
    assert Image.open(picture).size == (32, 32)


def test_a_classifier_lists_what_is_fetched(cli, digits, seven):
    lines = cli("run", digits, "-i", seven, "--fetch", "*").splitlines()
    assert lines[0].startswith("seven") and any(line.startswith("relu") for line in lines)


def test_a_cmyk_jpeg_has_its_colours(seen):
    Image.fromarray(COLOUR).convert("CMYK").save("x.jpg", quality=100)
    np.testing.assert_allclose(seen("x.jpg").astype(int), COLOUR, atol=3)


def test_transparency_is_dropped_with_a_note(cli, viewer, seen):
    Image.fromarray(COLOUR).convert("RGBA").save("opaque.png")
    assert_same(seen("opaque.png"), COLOUR)
    Image.fromarray(np.dstack([COLOUR, GREY])).save("alpha.png")
    Image.fromarray(COLOUR).save("key.png", transparency=tuple(COLOUR[2, 3].tolist()))
    for name in ("alpha.png", "key.png"):
        command = [cli.program, "run", viewer, "-i", name, "-o", "y.npy"]
        note = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert note == 'note: the picture for input "x" has transparency, which is ignored\n'
        np.testing.assert_array_equal(np.load("y.npy")[0].transpose(1, 2, 0), COLOUR)


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize(("name", "endian"), [("x.jpg", "<"), ("x.jpg", ">"), ("x.png", ">")])
def test_a_picture_is_turned_as_its_exif_data_says(seen, name, endian, orientation):
    exif = Image.Exif()
    exif.endian = endian
    exif.update({0x10F: "A camera", ORIENTATION: orientation})
    Image.fromarray(COLOUR).save(name, exif=exif, quality=100, subsampling=0)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(name)))
    np.testing.assert_allclose(seen(name).astype(int), expected, atol=3)


def test_damaged_exif_data_is_passed_over(seen):
    Image.fromarray(COLOUR).save("x.png", exif=b"MM\0*\xff\xff\xff\xfe\0\1")
    assert_same(seen("x.png"), COLOUR)


def picture_as(kind):
    file = io.BytesIO()
    Image.fromarray(COLOUR).save(file, kind)
    return file.getvalue()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


FOREIGN = {
    **{f"is a {kind} picture": picture_as(kind) for kind in ("BMP", "GIF", "TIFF", "WebP")},
    "is a HEIC picture": b"\0\0\0\x18ftypheic",
    "is a Python pickle": pickle.dumps(X),
    "is a gzip archive": gzip.compress(b"x"),
    "is a file of torch.save": zipped({"x/data.pkl": b"\x80\x02", "x/data/0": b""}),
    "the file is a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "save the array with numpy.save": b"1,2,3\r\n4,5,6\r\n",
}


@pytest.mark.parametrize("message", FOREIGN)
def test_another_format_is_called_by_its_name(cli, folder, identity, message):
    error = cli.error("run", identity, "-i", saved(folder / "x.npy", FOREIGN[message]))
    assert message in error and "\nhint: " in error


def test_arrays_that_a_file_manager_zipped(cli, folder, identity):
    np.save("x.npy", X)
    members = {"x.npy": (folder / "x.npy").read_bytes(), "__MACOSX/": "", "__MACOSX/._x.npy": "?"}
    cli("run", identity, "-i", saved(folder / "x.zip", zipped(members)), "-o", "y.npy")
    assert_same(np.load("y.npy"), X)


@pytest.mark.parametrize(
    ("given", "taken", "names"),
    [("f8", "f4", ("f64", "f32")), ("f4", "f2", ("f32", "f16")), ("i8", "i4", ("i64", "i32"))],
)
def test_a_wider_type_is_named_and_never_narrowed(cli, folder, given, taken, names):
    model = saved(folder / "m.onnx", models.identity(np.dtype(taken)))
    message = 'input "x" has type {0}, but the model takes {1}\nhint: convert it to {1}'
    np.save("x.npy", X.astype(given))
    assert message.format(*names) in cli.error("run", model, "-i", "x.npy")
    with pytest.raises(pippin.Error, match=message.format(*names)):
        pippin.load(model).run({"x": X.astype(given)})


@pytest.mark.parametrize("endian", "<>")
@pytest.mark.parametrize("order", "CF")
def test_python_takes_a_mapped_array_in_any_order(identity, order, endian):
    np.save("x.npy", X.astype(f"{endian}f4", order=order))
    assert_same(pippin.load(identity).run({"x": np.load("x.npy", mmap_mode="r")})["y"], X)


@pytest.mark.parametrize("name", ["módel 模型 (1)", os.fsdecode(b"latin-\xe9")], ids=ascii)
@pytest.mark.parametrize("end", ["", "/", "/."])
def test_any_path_will_do_even_if_read_only(cli, folder, digits, seven, name, end):
    package = shutil.copytree(digits, folder / name / f"{name}.mlpackage")
    picture = shutil.copy(seven, folder / name / f"{name}.PNG")
    for path in (folder / name).rglob("*"):
        path.chmod(0o555 if path.is_dir() else 0o444)
    assert cli("run", f"{package}{end}", "-i", picture) == cli("run", digits, "-i", seven)
    assert cli.json("inspect", f"{package}{end}")["op_counts"]
    if os.geteuid() == 0:  # Root may write anywhere, until it gives up its capabilities.
        powerless = ["setpriv", "--inh-caps=-all", "--bounding-set=-all", cli.program]
        subprocess.run([*powerless, "run", f"{package}{end}", "-i", picture], check=True)

    clean, model = pippin.load(digits), pippin.load(f"{package}{end}")
    inputs = {spec.name: sample(spec.shape, spec.dtype) for spec in clean.inputs}
    for actual, expected in zip(*(m.run(inputs).values() for m in (model, clean)), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize(
    ("kind", "message"),
    [("zip", "a zip archive"), ("tar", "a tar archive"), ("gztar", "a gzip archive")],
)
def test_a_packed_package_must_be_unpacked(cli, digits, seven, kind, message):
    archive = shutil.make_archive("digits.mlpackage", kind, digits.parent, digits.name)
    assert message in cli.error("run", archive, "-i", seven)
    assert message in load_error(archive)


def test_a_folder_around_a_model_points_to_it(folder, digits):
    inner = shutil.copytree(digits, folder / "digits.mlpackage/digits.mlpackage")
    assert f"hint: give {inner}" in load_error(inner.parent)


def test_a_trailing_slash_hides_no_extension(folder):
    (folder / "model.mlmodelc").mkdir()
    assert "compiled Core ML model" in load_error("model.mlmodelc/")


def test_an_input_in_the_place_of_the_model_is_named(cli, seven):
    assert "the file is a PNG picture\nhint: give the model first" in cli.error("run", seven)
