"""ONNX Runtime's exceptions. Those that Pippin never raises are here for clients to import."""

from pippin._core import Error


class Fail(Error):
    """Whatever no other class stands for, a run that was terminated among it."""


class InvalidArgument(Error):
    """A wrong name, type or shape."""


class InvalidProtobuf(Error):
    """The file is damaged, or is no ONNX model."""


class NoSuchFile(Error):
    """There is no model at the path."""


class NotImplemented(Error):
    """Something that ONNX Runtime does and Pippin doesn't."""


class EngineError(Error): ...


class EPFail(Error): ...


class InvalidGraph(Error): ...


class ModelLoaded(Error): ...


class NoModel(Error): ...


class RuntimeException(Error): ...
