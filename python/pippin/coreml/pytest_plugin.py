"""`pytest -p pippin.coreml.pytest_plugin`: runs a suite that predicts with coremltools, unchanged.

It takes effect on import, which is ahead of any `conftest.py`.
"""

from pippin.coreml import enable

enable()
