"""What an ONNX file declares beside its ops and weights, which clients want word for word."""

from collections.abc import Iterator
from dataclasses import dataclass
from mmap import mmap
from typing import Any

from pippin._model import TensorSpec
from pippin.ort._errors import InvalidProtobuf
from pippin.ort._types import type_name

Shape = list[int | str | None]


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: Shape


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    domain: str
    version: int
    description: str
    graph_name: str
    graph_description: str
    custom_metadata_map: dict[str, str]


class Header:
    """The numbers are those of the fields in onnx.proto."""

    def __init__(self, content: bytes | mmap) -> None:
        model = _Message(content, 0, len(content))
        if not model.all(7):
            raise InvalidProtobuf("the file is not an ONNX model: it has no graph")
        graph = model.message(7)
        self.metadata = ModelMetadata(
            producer_name=model.string(2),
            domain=model.string(4),
            version=model.integer(5, 2**63 - 1),
            description=model.string(6),
            graph_name=graph.string(2),
            graph_description=graph.string(10),
            custom_metadata_map={entry.string(1): entry.string(2) for entry in model.all(14)},
        )
        self._shapes = {
            port.string(1): _shape(port.message(2)) for port in (*graph.all(12), *graph.all(11))
        }

    def describe(self, spec: TensorSpec) -> NodeArg:
        """A size that Pippin has worked out, or else whatever the file declares."""
        declared = self._shapes.get(spec.name, [])
        if len(declared) != len(spec.shape):
            declared = [None] * len(spec.shape)
        shape = [n if isinstance(n, int) else d for n, d in zip(spec.shape, declared, strict=True)]
        kind = f"seq({type_name(spec.dtype)})" if spec.is_sequence else type_name(spec.dtype)
        return NodeArg(spec.name, f"optional({kind})" if spec.is_optional else kind, shape)


def _shape(kind: "_Message") -> Shape:
    if kind.all(9):  # An optional.
        kind = kind.message(9).message(1)
    return list(map(_size, kind.message(1).message(2).all(1)))


def _size(dimension: "_Message") -> int | str | None:
    size = dimension.integer(1, 2**63)
    return size if size < 2**63 else dimension.string(2) or None


class _Message:
    """A protobuf message, which is not read until a field is asked for."""

    def __init__(self, content: bytes | mmap, start: int, end: int) -> None:
        self._content, self._start, self._end = content, start, end
        self._fields: dict[int, list[Any]] | None = None

    def all(self, number: int) -> list["_Message"]:
        return [value for value in self._values(number) if isinstance(value, _Message)]

    def message(self, number: int) -> "_Message":
        return (self.all(number) or [_Message(b"", 0, 0)])[-1]

    def string(self, number: int) -> str:
        text = self.message(number)
        return text._content[text._start : text._end].decode(errors="replace")

    def integer(self, number: int, absent: int) -> int:
        return [absent, *(value for value in self._values(number) if isinstance(value, int))][-1]

    def _values(self, number: int) -> list[Any]:
        if self._fields is None:
            self._fields = {}
            for field, value in self._read():
                self._fields.setdefault(field, []).append(value)
        return self._fields.get(number, [])

    def _read(self) -> Iterator[tuple[int, "int | _Message"]]:
        at = self._start
        while at < self._end:
            key, at = self._varint(at)
            number, encoding = divmod(key, 8)
            if number == 0 or encoding not in (0, 1, 2, 5):
                raise InvalidProtobuf("the file is damaged, or is not an ONNX model")
            value, at = self._varint(at) if encoding in (0, 2) else (0, at + (8, 4)[encoding == 5])
            start, at = at, at + (value if encoding == 2 else 0)
            if at > self._end:
                raise InvalidProtobuf("the file is cut off")
            yield number, _Message(self._content, start, at) if encoding == 2 else value

    def _varint(self, start: int) -> tuple[int, int]:
        value = 0
        for at in range(start, min(start + 10, self._end)):
            value |= (self._content[at] & 0x7F) << 7 * (at - start)
            if self._content[at] < 0x80:
                return value, at + 1
        raise InvalidProtobuf("the file is cut off")
