"""Loading and running models."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pippin import _core
from pippin._core import Error
from pippin._options import make_options
from pippin._ports import Ports
from pippin._ports import TensorSpec as TensorSpec
from pippin._tiling import make_tiling, reporting


@dataclass(frozen=True)
class Placement:
    """Where one op of the source model runs, and why. A constant has no device and no cost."""

    operator: str
    name: str
    preferred: str | None
    supported: list[str]
    estimated_cost: float | None
    kernel: str | None
    reason: str | None


@dataclass(frozen=True)
class Plan:
    """A `Placement` for each source op, in order. Their costs are shares that sum to 1."""

    placement: list[Placement]
    estimated_ms: float
    notes: list[str]


class CancelToken:
    """Ends the runs that it is given to, from any thread. Once cancelled, it stays so."""

    def __init__(self) -> None:
        self._source = _core.StopSource()

    def cancel(self) -> None:
        self._source.request_stop()

    @property
    def cancelled(self) -> bool:
        return self._source.stop_requested()


def _stop_source(cancel: object, timeout: object) -> _core.StopSource | None:
    """Checks both arguments."""
    if not (cancel is None or isinstance(cancel, CancelToken)):
        raise Error(f"cancel must be a pippin.CancelToken, not {cancel!r}")
    if not (timeout is None or (isinstance(timeout, Real) and not math.isnan(timeout))):
        raise Error(f"timeout must be a number of seconds, not {timeout!r}")
    return None if cancel is None else cancel._source


class Model:
    """A compiled model, as `load` returns it. Many threads may run it at once.

    It is pickled as what it was loaded from, a path or bytes, and its options.
    """

    def __init__(self, compiled: _core.Model, load_again: "Callable[[], Model]") -> None:
        self._compiled = compiled
        self._load_again = load_again
        self._ports = Ports(compiled)
        self._inputs, self._outputs = self._ports.inputs, self._ports.outputs
        self._states = tuple(TensorSpec(*spec) for spec in compiled.states())
        labels = compiled.labels()
        self._labels = None if labels is None else tuple(labels)

    @property
    def inputs(self) -> list[TensorSpec]:
        return list(self._inputs)

    @property
    def outputs(self) -> list[TensorSpec]:
        return list(self._outputs)

    @property
    def states(self) -> list[TensorSpec]:
        """What the model keeps from one run to the next, such as a KV cache."""
        return list(self._states)

    @property
    def metadata(self) -> dict[str, str]:
        """The file's "author", "license", "description" and "version", and user-defined keys."""
        return self._compiled.metadata()

    @property
    def labels(self) -> tuple[str, ...] | None:
        """A classifier's classes, in the order of its scores. `None` for any other model."""
        return self._labels

    def plan(self) -> Plan:
        """The first call on a machine measures the devices' rates, which takes a moment."""
        rows, seconds, notes = _core.plan(self._compiled)
        placement = [
            Placement(
                op,
                name,
                device or None,
                supported,
                cost if device else None,
                kernel or None,
                why or None,
            )
            for op, name, device, supported, cost, kernel, why in rows
        ]
        return Plan(placement, seconds * 1000, notes)

    def new_state(self) -> dict[str, NDArray[Any]]:
        """An array of zeros for each of `states`, by name."""
        return self._compiled.new_state()

    def run(
        self,
        inputs: Mapping[str, Any],
        out: Mapping[str, Any] | None = None,
        *,
        state: Mapping[str, Any] | None = None,
        cancel: CancelToken | None = None,
        timeout: float | None = None,
    ) -> dict[str, Any]:
        """Returns the outputs by name, in the model's order.

        An input is a NumPy array or a DLPack object, of the declared type, with any strides. The
        outputs are new arrays, unless `out` has an array for each. Those may be strided too, and
        may overlap the inputs. If an input is on a CUDA GPU, new outputs are DLPack objects there.
        A stateful model needs a `state` from `new_state`, whose arrays it updates in place.
        An ONNX sequence is a list of arrays, and an empty optional is `None`.

        Raises `Cancelled` once `cancel` is cancelled, or after `timeout` seconds.
        """
        source = _stop_source(cancel, timeout)
        inputs = self._ports.to_tensors(self._as_dict(inputs, "inputs", self._inputs))
        state = {} if state is None else self._as_dict(state, "state", self._states)
        if out is None:
            return self._ports.from_tensors(self._compiled.run(inputs, {}, state, source, timeout))
        out = self._as_dict(out, "out", self._outputs)
        self._ports.check_writable(out)
        self._compiled.run_into(inputs, out, state, source, timeout)
        return {spec.name: out[spec.name] for spec in self._outputs}

    def run_tiled(
        self,
        inputs: Mapping[str, Any],
        *,
        overlap: int | None = None,
        blend: int | None = None,
        tile: int | Sequence[int] | None = None,
        axes: int | Sequence[int] | None = None,
        batch: int | None = None,
        progress: bool | Callable[[int, int], object] = False,
        cancel: CancelToken | None = None,
        timeout: float | None = None,
    ) -> dict[str, Any]:
        """Runs on inputs of any size, tile by tile, and returns the whole outputs.

        They are those of one run on the whole inputs if no result depends on elements further than
        `(overlap - blend) / 2` from it. Lengths count elements of the largest input.

        Args:
            overlap: what neighbouring tiles share. By default, a quarter of a tile.
            blend: how much of that, in the middle, they cross-fade over. By default, half.
            tile: a size for each axis that is cut, or one for all. By default, the model's own.
            axes: the axes to cut. By default, all but the first two: the batch and the channels.
            batch: tiles in each run. By default, the model's own batch size, or else 1.
            progress: `True` draws a bar on standard error. A function is called with the tiles that
                are done and their total, before the first run and after each.
            cancel, timeout: as for `run`, for all the tiles together.
        """
        source = _stop_source(cancel, timeout)
        tiling = make_tiling(axes=axes, tile=tile, overlap=overlap, blend=blend, batch=batch)
        inputs = self._ports.to_tensors(self._as_dict(inputs, "inputs", self._inputs))
        with reporting(progress) as report:
            outputs = self._compiled.run_tiled(inputs, tiling, report, source, timeout)
        return self._ports.from_tensors(outputs)

    def release_memory(self) -> None:
        """Gives back the working memory that no run is using. Later runs allocate it again."""
        self._compiled.release_memory()

    def __reduce__(self) -> "tuple[Callable[[], Model], tuple[()]]":
        return self._load_again, ()

    def __repr__(self) -> str:
        def listed(specs: tuple[TensorSpec, ...]) -> str:
            return ", ".join(f"{s.name}: {s.dtype}[{', '.join(map(str, s.shape))}]" for s in specs)

        return f"<pippin.Model ({listed(self._inputs)}) -> ({listed(self._outputs)})>"

    @staticmethod
    def _as_dict(arrays: object, argument: str, specs: tuple[TensorSpec, ...]) -> dict[str, Any]:
        if type(arrays) is dict:
            return arrays
        if isinstance(arrays, Mapping):
            return dict(arrays)
        example = ", ".join(f'"{spec.name}": ...' for spec in specs)
        raise Error(
            f"{argument} must map names to arrays, but is of type {type(arrays).__name__}\n"
            f"hint: pass {{{example}}}"
        )


def _load_onnx(content: NDArray[np.uint8], given: dict[str, Any]) -> Model:
    """The means to load it again also keep alive the bytes that it may borrow."""
    compiled = _core.load_onnx(content, make_options(**given))
    return Model(compiled, partial(_load_onnx, content, given))


def load(
    model: str | os.PathLike[str] | bytes,
    *,
    devices: str | None = None,
    precision: str | None = None,
    threads: int | None = None,
    function: str | None = None,
    pins: Mapping[str, str] | None = None,
    memory_limit: int | str | None = None,
    borrow_weights: bool = False,
    fetch: Sequence[str] = (),
) -> Model:
    """Loads and compiles a Core ML package or an ONNX file, or the bytes of an ONNX model.

    Weights are mapped rather than read, so the files must not be changed in place while the model
    lives.

    Args:
        devices: "auto"; a list to choose among by cost, such as "cuda,cpu"; one name, which runs
            everything or fails; or one of Core ML's compute units, such as "CPU_ONLY".
        precision: "auto", "f32", "declared" or "bf16".
        threads: by default, one for each physical core that this process may use.
        function: which function of a multifunction package.
        pins: a device for the ops whose name or type matches a pattern, in which `*` stands for
            any text. The first that matches counts.
        memory_limit: the most that a run may take for activations and scratch on the CPU, in bytes
            or as a size such as "512M".
        borrow_weights: read the weights where they lie, in the file or the bytes, which is slower
            than packed copies. The model keeps the bytes alive, and they must not change.
        fetch: tensors within the model that become further outputs. Each is the name of a tensor
            or of the op that makes it, or a pattern in which `*` stands for any text.
    """
    given: dict[str, Any] = {
        "devices": devices,
        "precision": precision,
        "threads": threads,
        "function": function,
        "pins": dict(pins) if isinstance(pins, Mapping) else pins,
        "memory_limit": memory_limit,
        "borrow_weights": borrow_weights,
        "fetch": tuple(fetch) if isinstance(fetch, list) else fetch,
    }
    if isinstance(model, str | os.PathLike):
        compiled = _core.load_file(os.fsencode(model), make_options(**given))
        return Model(compiled, partial(load, Path(os.fsdecode(model)).absolute(), **given))
    if isinstance(model, bytes | bytearray | memoryview):
        is_borrowed = borrow_weights and memoryview(model).c_contiguous
        return _load_onnx(np.frombuffer(model if is_borrowed else bytes(model), np.uint8), given)
    raise Error(
        f"a model must be a path or ONNX bytes, but is of type {type(model).__name__}\n"
        "hint: for an onnx.ModelProto, pass model.SerializeToString()"
    )
