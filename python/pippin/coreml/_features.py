"""Between the Python values of `MLModel.predict` and Pippin's arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pippin._core import Error
from pippin._model import Model

# By the names in `FeatureTypes.proto`. On a Mac, too, fp16 comes back as fp32.
_RETURNED_TYPES = {
    "FLOAT16": np.float32,
    "FLOAT32": np.float32,
    "DOUBLE": np.float64,
    "INT8": np.int8,
    "INT32": np.int32,
}
_IMAGE_MODES = {"RGB": "RGB", "BGR": "RGB", "GRAYSCALE": "L", "GRAYSCALE_FLOAT16": "F"}


class Features:
    """The inputs and outputs of one function of a model, as its `description` has them."""

    def __init__(self, model: Model, description: Any, function: str) -> None:
        function = function or description.defaultFunctionName
        own = next((f for f in description.functions if f.name == function), description)
        own = type(own).FromString(own.SerializeToString())  # Lets go of the rest of the model.
        self._specs = {spec.name: spec for spec in model.inputs}
        self._inputs = {feature.name: feature.type for feature in own.input}
        self._outputs = {feature.name: feature.type for feature in own.output}
        self._labels = model.labels or ()

    def to_arrays(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Like Core ML, it passes over values that the model doesn't ask for."""
        arrays = {}
        for name, spec in self._specs.items():
            value, feature = values.get(name), self._inputs.get(name)
            if value is None:
                continue
            if feature is not None and feature.HasField("imageType"):
                value = _from_image(f'input "{name}"', value, _color_space(feature))
            array = converted(f'input "{name}"', value, spec.dtype)
            is_scalar = array.size == 1 and array.ndim <= 1 and spec.shape in ((), (1,))
            arrays[name] = array.reshape([1] * len(spec.shape)) if is_scalar else array
            listed = _listed_shapes(feature) if feature is not None else []
            if listed and not any(array.shape[-len(shape) :] == shape for shape in listed):
                raise Error(
                    f'input "{name}" has shape {array.shape}, but the model lists only {listed}'
                )
        return arrays

    def from_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
        return {name: self._output(name, arrays) for name in self._outputs}

    def _output(self, name: str, arrays: Mapping[str, NDArray[Any]]) -> Any:
        feature = self._outputs[name]
        match feature.WhichOneof("Type"):
            case "multiArrayType" if name in arrays:
                array = feature.multiArrayType
                dtype = _RETURNED_TYPES.get(array.ArrayDataType.Name(array.dataType), np.float32)
                return np.atleast_1d(arrays[name].astype(dtype, copy=False))
            case "imageType" if name in arrays:
                return _to_image(arrays[name], _color_space(feature))
            case "dictionaryType" if name in arrays:
                key = int if feature.dictionaryType.HasField("int64KeyType") else str
                scores = arrays[name].astype(np.float64).ravel().tolist()
                return dict(zip(map(key, self._labels), scores, strict=True))
            case "stringType" | "int64Type" as kind if self._labels:
                types = self._outputs.items()
                scored = next(other for other, type_ in types if type_.HasField("dictionaryType"))
                label = self._labels[arrays[scored].argmax()]
                return label if kind == "stringType" else int(label)
        raise Error(f'the model describes an output "{name}" that its program does not give')


def converted(what: str, value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Core ML takes any numeric array for any other."""
    array = np.asarray(value)
    if not np.can_cast(array.dtype, np.float64):
        raise Error(f"{what} must hold real numbers, but holds {array.dtype}")
    if dtype.kind in "iu" and array.size and not np.can_cast(array.dtype, dtype):
        limits = np.iinfo(dtype)
        if not limits.min <= array.min().item() <= array.max().item() <= limits.max:
            raise Error(f"{what} has values that don't fit in {dtype}")
    with np.errstate(over="ignore"):
        return array.astype(dtype, copy=False)


def _listed_shapes(feature: Any) -> list[tuple[int, ...]]:
    """`pippin.load` takes the sizes between these too, but a Mac doesn't."""
    shapes = [[size.height, size.width] for size in feature.imageType.enumeratedSizes.sizes]
    shapes += [each.shape for each in feature.multiArrayType.enumeratedShapes.shapes]
    return [tuple(shape) for shape in shapes]


def _color_space(feature: Any) -> str:
    return str(feature.imageType.ColorSpace.Name(feature.imageType.colorSpace))


def _from_image(what: str, image: Any, color_space: str) -> NDArray[Any]:
    mode = _IMAGE_MODES[color_space]
    if getattr(image, "mode", None) != mode:
        raise Error(f'{what} must be a PIL image of mode "{mode}"')
    planes = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
    return (planes[::-1] if color_space == "BGR" else planes)[np.newaxis]


def _to_image(array: NDArray[Any], color_space: str) -> Any:
    from PIL import Image

    planes = array[0].astype(np.float32)
    if color_space == "GRAYSCALE_FLOAT16":
        return Image.fromarray(planes[0])
    levels = np.rint(np.nan_to_num(planes).clip(0, 255)).astype(np.uint8)
    if color_space == "GRAYSCALE":
        return Image.fromarray(levels[0])
    red, green, blue = levels[::-1] if color_space == "BGR" else levels
    return Image.fromarray(np.dstack([red, green, blue, np.full_like(red, 255)]))
