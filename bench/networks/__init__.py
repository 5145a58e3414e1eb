"""Each network's inputs, its expected output, and its file in each format.

Converters are imported inside the functions that need them: they take seconds to import, and the
tests use this package where PyTorch isn't installed.
"""
