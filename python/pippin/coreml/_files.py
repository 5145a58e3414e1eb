"""Reads a model's specification, and writes compiled models.

Pippin compiles as it loads. So its `.mlmodelc` folder is simply a package, complete in itself.
"""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from pippin._core import Error

_ROOT_MODEL = "com.apple.CoreML/model.mlmodel"


def spec_file(model: Path) -> Path:
    """The `.mlmodel` of a model that has been loaded, and so is known to be sound."""
    if not model.is_dir():
        return model
    manifest = json.loads((model / "Manifest.json").read_bytes())
    name: str = manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]["path"]
    return model / "Data" / name


def read_spec(model: Path) -> Any:
    from coremltools.proto import Model_pb2

    return Model_pb2.Model.FromString(spec_file(model).read_bytes())


def compile_from_files(model: Path) -> Path:
    spec = spec_file(model)
    # The loader's rule: a link may lead within the model, or to where its specification lies.
    homes = (model if model.is_dir() else model.parent).resolve(), spec.resolve().parent
    blobs = {}
    for name in set(_blob_names(read_spec(model))):
        blobs[name] = (spec.parent / _relative(name)).resolve()
        if not any(blobs[name].is_relative_to(home) for home in homes):
            raise Error(f'{model}: weight file "{name}" lies outside the model\'s folder')
    return write_compiled(spec.read_bytes(), blobs)


def write_compiled(spec: bytes, blobs: Mapping[str, bytes | Path]) -> Path:
    """A new temporary folder, which is the caller's to move or remove."""
    files = {"model.mlmodel": spec, **{_relative(name): blob for name, blob in blobs.items()}}
    folder = Path(tempfile.mkdtemp(suffix=".mlmodelc"))
    for name, contents in files.items():
        path = (folder / "Data" / _ROOT_MODEL).parent / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(contents, Path):
            shutil.copyfile(contents, path)
        else:
            path.write_bytes(contents)
    item = {"path": _ROOT_MODEL, "name": "model.mlmodel", "author": "com.apple.CoreML"}
    manifest = {
        "fileFormatVersion": "1.0.0",
        "rootModelIdentifier": "model",
        "itemInfoEntries": {"model": {**item, "description": "Compiled by Pippin"}},
    }
    (folder / "Manifest.json").write_text(json.dumps(manifest, indent=2))
    return folder


def _relative(blob_name: str) -> str:
    path = PurePosixPath(blob_name.removeprefix("@model_path/"))
    if path.is_absolute() or ".." in path.parts:
        raise Error(f'weight file "{blob_name}" lies outside the model\'s folder')
    return str(path)


def _blob_names(message: Any) -> Iterator[str]:
    if message.DESCRIPTOR.name == "BlobFileValue":
        yield message.fileName
    for field, value in message.ListFields():
        if hasattr(value, "ListFields"):
            children = [value]
        elif field.message_type:
            children = list(value.values()) if isinstance(value, Mapping) else value
        else:
            continue
        for child in children:
            if hasattr(child, "ListFields"):
                yield from _blob_names(child)
