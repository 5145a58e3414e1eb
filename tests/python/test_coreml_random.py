"""The ML Program ops that draw random numbers."""

import math
import os

import numpy as np
import pippin
import pytest
from coremltools.converters.mil import Builder as mb

from coreml_builder import make_program, save
from onnx_builder import DEVICES

COUNT = 50_000
ODDS = np.float32([[0.1, 0, 0.6, 0.3, 0], [0, 0, 0, 0, 4]])
INPUTS = {"odds": ODDS}


def draw(package, **options):
    return pippin.load(package, **options).run(INPUTS)


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    def build(odds):
        logits = mb.add(x=mb.log(x=odds), y=200.0)
        return (
            mb.random_uniform(shape=[7, 3001], seed=5),
            mb.random_uniform(shape=[COUNT], low=np.float16(-3), high=np.float16(-2), seed=6),
            mb.random_normal(shape=[COUNT], mean=3.0, stddev=2.0, seed=7),
            mb.random_bernoulli(shape=[COUNT], prob=0.2, seed=8),
            mb.random_categorical(x=odds, size=COUNT, mode="probs", seed=9),
            mb.random_categorical(x=logits, size=COUNT, seed=10),
        )

    return save(tmp_path_factory.mktemp("seeded"), make_program(build, INPUTS))


@pytest.mark.parametrize(("device", "threads"), [("reference", 1), ("cpu", 1), ("cpu", 3)])
def test_a_seed_gives_the_numbers_of_numpys_philox(seeded, device, threads):
    expected = np.random.Generator(np.random.Philox(key=5)).random((7, 3001), np.float32)
    np.testing.assert_array_equal(draw(seeded, devices=device, threads=threads)["y0"], expected)


def test_each_distribution_has_its_shape(seeded):
    _, uniform, normal, coins, *categories = draw(seeded).values()
    assert (uniform.min(), uniform.max()) == (-3, np.nextafter(np.float16(-2), np.float16(-3)))
    assert uniform.mean(dtype=float) == pytest.approx(-2.5, abs=0.01)
    for z in (-2, -1, 0, 0.5, 2):
        share = (1 + math.erf(z / math.sqrt(2))) / 2
        assert (normal < 3 + 2 * z).mean() == pytest.approx(share, abs=0.01)
    assert set(coins) == {0, 1}
    assert coins.mean() == pytest.approx(0.2, abs=0.01)
    for draws in categories:
        shares = (draws[..., None] == np.arange(5)).mean(1)
        np.testing.assert_allclose(shares, ODDS / ODDS.sum(1, keepdims=True), rtol=0.05)


@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.parametrize("device", DEVICES)
def test_without_a_seed_each_op_run_and_process_has_its_own_numbers(tmp_path, device):
    program = make_program(lambda odds: [mb.random_uniform(shape=[4]) for _ in range(2)], INPUTS)
    model = pippin.load(save(tmp_path, program), devices=device)

    def numbers():
        return [array.tobytes() for array in model.run(INPUTS).values()]

    seen = numbers()
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writer, numbers()[0])
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        seen += [pipe.read(), *numbers()]
    os.waitpid(child, 0)
    assert len({draws for draws in seen if draws}) == 5


def test_the_shape_may_be_fed(tmp_path):
    inputs = {"shape": np.int32([2, 3])}
    program = make_program(lambda shape: mb.random_bernoulli(shape=shape, prob=1.0), inputs)
    model = pippin.load(save(tmp_path, program))
    for shape in ([2, 3], [5, 1]):
        np.testing.assert_array_equal(model.run({"shape": np.int32(shape)})["y0"], np.ones(shape))
    with pytest.raises(pippin.Error, match="expected a size, but found -3"):
        model.run({"shape": np.int32([2, -3])})
