"""Seeded random convs and pools, each a model of one op, timed beside ONNX Runtime."""
