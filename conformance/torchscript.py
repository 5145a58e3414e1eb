"""TorchScript is coremltools' main way in, but PyTorch 2.16 no longer exports its functions."""

import importlib

_HOMES = {
    "trace": "_trace",
    "script": "_script",
    "load": "_serialization",
    "save": "_serialization",
}


def restore() -> None:
    jit = vars(importlib.import_module("torch.jit"))
    for name, home in _HOMES.items():
        if name not in jit:
            jit[name] = getattr(jit[home], name)
