# mypy: allow-untyped-calls
"""Trains a digit classifier, and writes `digits.mlpackage` and `seven.png` beside this file.

pip install torch coremltools scikit-learn pillow 'numpy<2.4'
python examples/classifier/train.py
"""

from pathlib import Path

import coremltools as ct
import torch
import torch.nn.functional as F
from PIL import Image
from sklearn.datasets import load_digits
from torch import Tensor, nn

FOLDER = Path(__file__).parent
LABELS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
SIDE = 32
HELD_OUT = 360
EPOCHS = 25
BATCH = 64


def load_pictures() -> tuple[Tensor, Tensor]:
    """The 8 x 8 digits enlarged to [count, 1, SIDE, SIDE], light on dark in 0..1, and labels."""
    digits = load_digits()
    small = torch.tensor(digits.images, dtype=torch.float32).unsqueeze(1) / 16
    pictures = F.interpolate(small, size=SIDE, mode="bicubic").clamp(0, 1)
    return (pictures * 255).round() / 255, torch.tensor(digits.target)


def jitter(pictures: Tensor) -> Tensor:
    """Turns, stretches and shifts each picture a little, at random."""
    transforms = torch.eye(2, 3) + 0.08 * torch.randn(len(pictures), 2, 3)
    grid = F.affine_grid(transforms, list(pictures.shape), align_corners=False)
    return F.grid_sample(pictures, grid, align_corners=False)


def make_network() -> nn.Module:
    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return [conv, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]

    head = nn.Linear(32 * (SIDE // 8) ** 2, len(LABELS))
    return nn.Sequential(*stage(1, 16), *stage(16, 32), *stage(32, 32), nn.Flatten(), head)


def train(network: nn.Module, pictures: Tensor, labels: Tensor) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(pictures)).split(BATCH):
            optimiser.zero_grad()
            F.cross_entropy(network(jitter(pictures[batch])), labels[batch]).backward()
            optimiser.step()
        schedule.step()
    network.eval()


def most_typical(pictures: Tensor) -> Tensor:
    """The picture nearest to their mean, as a batch of one."""
    distances = (pictures - pictures.mean(0)).square().sum(dim=(1, 2, 3))
    return pictures[distances.argmin()].unsqueeze(0)


def save_package(network: nn.Module, path: Path) -> None:
    classifier = nn.Sequential(network, nn.Softmax(dim=1)).eval()
    example = torch.zeros(1, 1, SIDE, SIDE)
    image = ct.ImageType(
        "image", example.shape, scale=1 / 255, color_layout=ct.colorlayout.GRAYSCALE
    )
    model = ct.convert(
        torch.export.export(classifier, (example,)).run_decompositions({}),
        inputs=[image],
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


def main() -> None:
    torch.manual_seed(0)
    pictures, labels = load_pictures()
    network = make_network()
    train(network, pictures[:-HELD_OUT], labels[:-HELD_OUT])

    pictures, labels = pictures[-HELD_OUT:], labels[-HELD_OUT:]
    seven = most_typical(pictures[labels == LABELS.index("seven")])
    with torch.no_grad():
        correct = int((network(pictures).argmax(1) == labels).sum())
        probability, guess = network(seven)[0].softmax(0).max(0)

    save_package(network, FOLDER / "digits.mlpackage")
    Image.fromarray((seven[0, 0] * 255).round().byte().numpy()).save(FOLDER / "seven.png")
    print(f"held-out accuracy: {correct} of {HELD_OUT} ({correct / HELD_OUT:.1%})")
    print(f"seven.png: {LABELS[guess]}, with probability {probability:.4f}")


if __name__ == "__main__":
    main()
