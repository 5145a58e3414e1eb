"""Checks and times a GPU device beside PyTorch, through the `pippin` command alone."""
