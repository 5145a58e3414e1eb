"""Checks of Pippin against other runtimes and against other projects' test suites."""
