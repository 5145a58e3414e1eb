"""From ONNX Runtime's execution providers to Pippin's devices."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from pippin import _core

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]
ProviderOptions = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Settings:
    devices: str | None = None
    precision: str | None = None
    threads: int | None = None
    memory_limit: int | str | None = None
    borrow_weights: bool = False

    def named_devices(self) -> str | None:
        return self.devices or os.environ.get("PIPPIN_DEVICES")


settings = Settings()


@dataclass(frozen=True)
class Choice:
    """The providers that a session reports, each with its options, and the devices behind them."""

    providers: dict[str, dict[str, str]]
    devices: str


@cache
def _has_cuda() -> bool:
    return any(name.startswith("cuda") for name in _core.device_kinds())


def get_all_providers() -> list[str]:
    return [CUDA, CPU]


def get_available_providers() -> list[str]:
    return [CUDA, CPU] if settings.named_devices() != "cpu" and _has_cuda() else [CPU]


def get_device() -> str:
    return "GPU" if CUDA in get_available_providers() else "CPU"


def choose(providers: Providers | None, options: ProviderOptions | None) -> Choice:
    """A list is a preference: what is not available gets a warning, and the CPU is always last."""
    chosen: dict[str, dict[str, str]] = {}
    for name, own in _with_options(providers or [], options):
        if name == CPU or name in get_available_providers():
            chosen.setdefault(name, {str(key): str(value) for key, value in own.items()})
        else:
            warnings.warn(
                f"the provider {name} is not available, only {get_available_providers()}",
                stacklevel=4,
            )
    chosen.setdefault(CPU, {})
    if next(iter(chosen)) == CUDA:
        devices = f"cuda:{chosen[CUDA].setdefault('device_id', '0')},cpu"
    else:
        devices = "cpu" if providers else "auto"
    return Choice(chosen, settings.named_devices() or devices)


def _with_options(
    providers: Providers, options: ProviderOptions | None
) -> list[tuple[str, Mapping[str, Any]]]:
    if isinstance(providers, str) or (options and len(options) != len(providers)):
        raise ValueError("providers must be a list, and provider_options one of the same length")
    pairs = []
    for provider, own in zip(providers, options or [{}] * len(providers), strict=True):
        pair = (provider, own) if isinstance(provider, str) else provider
        match pair:
            case (str(), Mapping()):
                pairs.append(pair)
            case _:
                raise ValueError(f"expected a provider's name and a dict of options, not {pair!r}")
    return pairs
