# mypy: allow-untyped-calls
"""The modules behind `exported`. Those without pretrained weights draw from PyTorch's seed."""

from itertools import pairwise

import torch
from torch import Tensor, nn


def resnet18() -> nn.Module:
    return _from_timm("hf-hub:timm/resnet18.a1_in1k", pretrained=True)


def resnet50() -> nn.Module:
    return _from_timm("hf-hub:timm/resnet50.a1_in1k", pretrained=True)


def mobilenetv2() -> nn.Module:
    return _calibrated(_from_timm("mobilenetv2_100", pretrained=False), side=224)


def unet() -> nn.Module:
    return _calibrated(UNet(widths=(32, 64, 128, 256, 512), classes=2), side=128)


def vit() -> nn.Module:
    from transformers import ViTForImageClassification

    return FirstResult(ViTForImageClassification.from_pretrained("google/vit-base-patch16-224"))


def lstm() -> nn.Module:
    return FirstResult(nn.LSTM(256, 512, num_layers=2, batch_first=True))


class FirstResult(nn.Module):
    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: Tensor) -> Tensor:
        return self.inner(x)[0]


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...], classes: int) -> None:
        super().__init__()
        steps = list(pairwise(widths))
        self.stem = _double_conv(3, widths[0])
        self.down = nn.ModuleList(
            nn.Sequential(nn.MaxPool2d(2), _double_conv(narrow, wide)) for narrow, wide in steps
        )
        self.up = nn.ModuleList(
            nn.ConvTranspose2d(wide, narrow, 2, stride=2) for narrow, wide in reversed(steps)
        )
        self.merge = nn.ModuleList(
            _double_conv(2 * narrow, narrow) for narrow, _ in reversed(steps)
        )
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, image: Tensor) -> Tensor:
        x, skips = self.stem(image), []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], dim=1))
        return self.head(x)


def _double_conv(inputs: int, outputs: int) -> nn.Module:
    def layer(width: int) -> list[nn.Module]:
        conv = nn.Conv2d(width, outputs, 3, padding=1, bias=False)
        return [conv, nn.BatchNorm2d(outputs), nn.ReLU()]

    return nn.Sequential(*layer(inputs), *layer(outputs))


def _from_timm(name: str, *, pretrained: bool) -> nn.Module:
    import timm

    return timm.create_model(name, pretrained=pretrained)


def _calibrated(module: nn.Module, side: int) -> nn.Module:
    """Gives each batch norm the statistics of its input, without which values fade with depth."""
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm2d):
            nn.init.uniform_(norm.weight, 0.5, 1.5)
            nn.init.normal_(norm.bias, 0.25, 0.25)
            norm.momentum = 1.0
    with torch.no_grad():
        module.train()(torch.randn(4, 3, side, side))
    return module
