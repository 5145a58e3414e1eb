# The files that read untrusted bytes. A quick fuzzing build replaces their objects with its own.
set(parsers
  base/memory formats/exif formats/npy formats/picture formats/safetensors formats/zip
  import/coreml/features import/coreml/model import/coreml/package import/coreml/program
  import/coreml/value import/files import/literals import/onnx/importer import/onnx/model
  import/onnx/tensor import/protobuf ir/parser runtime/layer tools/ops/case_table
  tools/ops/parameters)
list(TRANSFORM parsers APPEND .cpp)
