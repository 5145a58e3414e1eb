"""Trains a digit classifier, and writes `digits.mlpackage` and `seven.png` beside this file.

pip install . coremltools scikit-learn pillow tqdm 'numpy<2.4'
python examples/classifier/train.py
"""

import math
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
import pippin
from coremltools.converters.mil import Builder as mb
from PIL import Image
from pippin import Array, losses, nn, optim
from sklearn.datasets import load_digits
from tqdm import trange

LABELS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
SIDE = 32
CHANNELS = (1, 16, 32, 32)
HELD_OUT = 360
STEPS = 600
BATCH = 64

Nest = Any

rng = np.random.default_rng(0)
optimiser = optim.AdamW(lr=3e-3)


def load_pictures() -> tuple[Any, Any]:
    """The 8 x 8 digits enlarged to [count, 1, SIDE, SIDE], light on dark in 0..1, and labels."""
    digits = load_digits()
    small = digits.images[:, None].astype(np.float32) / 16
    pictures = np.clip(nn.interpolate(small, SIDE, mode="bicubic"), 0, 1)
    return (pictures * 255).round() / 255, digits.target


def make_network() -> tuple[Nest, Nest]:
    """The parameters, and each stage's running mean and variance."""

    def weights(*shape: int) -> Any:
        return rng.uniform(-1, 1, shape).astype(np.float32) / math.prod(shape[1:]) ** 0.5

    def filled(size: int, *values: float) -> list[Any]:
        return [np.full(size, value, np.float32) for value in values]

    pairs = zip(CHANNELS[1:], CHANNELS, strict=False)
    stages = [(weights(outputs, inputs, 3, 3), *filled(outputs, 1, 0)) for outputs, inputs in pairs]
    head = weights(len(LABELS), CHANNELS[-1] * (SIDE // 8) ** 2), *filled(len(LABELS), 0)
    return (stages, head), [filled(size, 0, 1) for size in CHANNELS[1:]]


@pippin.compile(in_place=3)
def step(
    params: Nest,
    state: Nest,
    running: Nest,
    pictures: Array,
    labels: Array,
    warps: Array,
    lr: float,
) -> Nest:
    def loss(params: Nest) -> tuple[Array, Nest]:
        x = nn.grid_sample(pictures, nn.affine_grid(warps, pictures.shape))
        stages, head = params
        next_running = []
        for (kernel, scale, shift), (mean, var) in zip(stages, running, strict=True):
            x = nn.conv2d(x, kernel, padding=1)
            x, mean, var = nn.batch_norm_training(x, mean, var, scale, shift)
            x = nn.max_pool2d(nn.relu(x), 2)
            next_running.append([mean, var])
        scores = nn.linear(x.reshape(x.shape[0], -1), *head)
        return losses.cross_entropy(scores, labels), next_running

    (value, next_running), grads = pippin.value_and_grad(loss, has_aux=True)(params)
    return *optimiser.update(params, grads, state, lr=lr), next_running, value


def train(params: Nest, running: Nest, pictures: Any, labels: Any) -> None:
    state = optimiser.init(params)
    for done in (progress := trange(STEPS, disable=None)):
        batch = rng.choice(len(pictures), BATCH, replace=False)
        # Each picture is turned, stretched and shifted a little.
        warps = (np.eye(2, 3) + 0.08 * rng.standard_normal((BATCH, 2, 3))).astype(np.float32)
        lr = optimiser.lr * (1 + math.cos(math.pi * done / STEPS)) / 2
        *_, loss = step(params, state, running, pictures[batch], labels[batch], warps, lr)
        progress.set_postfix(loss=f"{loss:.3f}", refresh=False)


def save_package(params: Nest, running: Nest, path: Path) -> None:
    """coremltools folds each batch norm into its conv, and narrows the weights to fp16."""
    stages, head = params
    shape = 1, 1, SIDE, SIDE

    def classify(image: Any) -> Any:
        x = image
        for (kernel, scale, shift), (mean, var) in zip(stages, running, strict=True):
            x = mb.conv(x=x, weight=kernel, pad_type="custom", pad=[1] * 4)
            x = mb.relu(x=mb.batch_norm(x=x, mean=mean, variance=var, gamma=scale, beta=shift))
            x = mb.max_pool(x=x, kernel_sizes=[2, 2], strides=[2, 2], pad_type="valid")
        scores = mb.linear(x=mb.reshape(x=x, shape=[1, -1]), weight=head[0], bias=head[1])
        return mb.softmax(x=scores, axis=1)

    model = ct.convert(
        mb.program([mb.TensorSpec(shape)])(classify),
        inputs=[ct.ImageType("image", shape, scale=1 / 255, color_layout=ct.colorlayout.GRAYSCALE)],
        classifier_config=ct.ClassifierConfig(LABELS),
        convert_to="mlprogram",
        skip_model_load=True,
    )
    model.short_description = "Names a handwritten digit, drawn light on dark"
    model.input_description["image"] = f"A {SIDE} x {SIDE} greyscale picture of one digit"
    model.author = "The Pippin authors"
    model.license = "Apache-2.0"
    model.user_defined_metadata["training data"] = (
        "Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak"
    )
    model.save(str(path))


def make_classifier(folder: Path) -> float:
    """Returns the saved package's accuracy on the held-out pictures."""
    pictures, labels = load_pictures()
    params, running = make_network()
    train(params, running, pictures[:-HELD_OUT], labels[:-HELD_OUT])
    save_package(params, running, folder / "digits.mlpackage")

    model = pippin.load(folder / "digits.mlpackage")
    (image,), (scores,) = model.inputs, model.outputs
    pixels, labels = (pictures[-HELD_OUT:, 0] * 255).round().astype(np.uint8), labels[-HELD_OUT:]
    shape = [int(size) for size in image.shape]
    found = [model.run({image.name: x.astype(image.dtype).reshape(shape)}) for x in pixels]
    correct = sum(y[scores.name].argmax() == label for y, label in zip(found, labels, strict=True))
    print(f"held-out accuracy: {correct} of {HELD_OUT} ({correct / HELD_OUT:.1%})")

    sevens = pixels[labels == LABELS.index("seven")]
    most_typical = np.square(sevens - sevens.mean(0)).sum((1, 2)).argmin()
    Image.fromarray(sevens[most_typical]).save(folder / "seven.png")
    return float(correct / HELD_OUT)


if __name__ == "__main__":
    make_classifier(Path(__file__).parent)
