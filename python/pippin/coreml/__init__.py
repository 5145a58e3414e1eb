"""Makes coremltools predict through Pippin, on any system. See docs/coreml.md."""

from pippin._options import make_options
from pippin.coreml import _install, _proxy

__all__ = ["enable"]


def enable(
    *,
    devices: str | None = None,
    precision: str | None = None,
    threads: int | None = None,
    memory_limit: int | str | None = None,
    borrow_weights: bool = False,
) -> None:
    """Puts Pippin in the place of Apple's runtime, before or after `import coremltools`.

    The options are those of `pippin.load`, and hold for the models that are loaded or converted
    from now on. `devices` overrides a model's compute units.
    """
    make_options(
        devices=devices,
        precision=precision,
        threads=threads,
        function=None,
        memory_limit=memory_limit,
        borrow_weights=borrow_weights,
    )
    _proxy.ModelProxy.settings = _proxy.Settings(
        devices, precision, threads, memory_limit, borrow_weights
    )
    _install.install()
