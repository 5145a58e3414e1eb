"""Loading a model with what only ONNX Runtime lets a caller change about it."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

from numpy.typing import NDArray

from pippin import _core
from pippin._model import Model, load
from pippin._options import make_options


def load_amended(
    source: str | bytes,
    given: dict[str, Any],
    initializers: Mapping[str, NDArray[Any]],
    is_loose: bool,
) -> Model:
    """A loose model is only opened. A run compiles it, for the axes that agree then."""
    if not (initializers or is_loose):
        return load(source, **given)
    options, arrays = make_options(**given, function=None), dict(initializers)
    is_path = isinstance(source, str)
    compiled = _core.load_amended(os.fsencode(source), is_path, options, arrays, is_loose)
    if isinstance(source, str):
        source = os.path.join(os.getcwd(), source)
    return Model(compiled, partial(load_amended, source, given, arrays, is_loose))
