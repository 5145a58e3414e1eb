"""Runs coremltools' own tests through Pippin. See "Conformance" in docs/coreml.md."""
