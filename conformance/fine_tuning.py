"""Fine-tunes the head of a pretrained ResNet-18 in each format, and checks the saved copies."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
import onnxruntime
import pippin
import pippin.coreml
from pippin import losses, optim

from bench.arrays import relative_error
from bench.networks.exported import RESNET18
from bench.table import format_table

CLASSES = 4
STEPS = 120


def stripes(label: int, rng: np.random.Generator) -> Any:
    """A noisy picture whose class is the direction of its stripes.

    They span only a right angle, since the network has learnt to ignore mirroring.
    """
    angle = np.pi / 2 * label / (CLASSES - 1)
    rows, columns = np.indices(RESNET18.shape[2:])
    waves = np.sin((rows * np.cos(angle) + columns * np.sin(angle)) / 3 + rng.uniform(0, 7))
    return (waves + 0.3 * rng.standard_normal(RESNET18.shape)).astype(np.float32)


def outputs_of(copy: Path, pictures: list[Any]) -> Any:
    """coremltools predicts through Pippin, since Linux has no Core ML."""
    feeds = [{RESNET18.input_name: picture} for picture in pictures]
    if copy.suffix == ".onnx":
        session = onnxruntime.InferenceSession(copy)
        return np.concatenate([session.run(None, feed)[0] for feed in feeds])
    package = ct.models.MLModel(str(copy))
    return np.concatenate([package.predict(feed)[RESNET18.output_name] for feed in feeds])


def fine_tune(source: Path, folder: Path) -> tuple[int, int, float]:
    """How many new pictures are named rightly before and after, and the saved copy's error."""
    rng = np.random.default_rng(0)
    model = pippin.TrainableModel(source)
    head, optimiser = model.read_weights("*fc*"), optim.Adam(3e-3)

    @pippin.compile
    def scores(head: Any, picture: Any) -> Any:
        return model({RESNET18.input_name: picture}, head)[RESNET18.output_name]

    @pippin.compile(in_place=2)
    def step(head: Any, state: Any, picture: Any, label: Any) -> Any:
        grads = pippin.grad(lambda w: losses.cross_entropy(scores(w, picture), label))(head)
        return optimiser.update(head, grads, state)

    labels = np.arange(2 * CLASSES) % CLASSES
    held_out = [stripes(label, rng) for label in labels]
    before = np.concatenate([scores(head, picture) for picture in held_out])
    state = optimiser.init(head)
    for label in np.arange(STEPS) % CLASSES:
        step(head, state, stripes(label, rng), label[None])
    after = np.concatenate([scores(head, picture) for picture in held_out])

    model.save(folder / source.name, head)
    error = relative_error(outputs_of(folder / source.name, held_out), after)
    return int(sum(before.argmax(1) == labels)), int(sum(after.argmax(1) == labels)), error


def main() -> int:
    pippin.coreml.enable()
    sources = {
        RESNET18.onnx_file(): 1e-4,
        RESNET18.coreml_file("f32"): 1e-4,
        RESNET18.coreml_file("f16"): 2e-3,
    }
    rows, passed = [], True
    for source, tolerance in sources.items():
        with tempfile.TemporaryDirectory() as folder:
            before, after, error = fine_tune(source, Path(folder))
        rows.append([source.name, str(before), str(after), f"{error:.1e}"])
        passed &= after == 2 * CLASSES and error <= tolerance
    print(format_table(["model", "right before", "right after", "error of the copy"], rows, 1))
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
