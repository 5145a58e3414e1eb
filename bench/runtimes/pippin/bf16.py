"""Pippin with the operands of its products rounded to bf16."""

from functools import partial

from bench.runtimes import pippin

describe = pippin.describe
load = partial(pippin.load, precision="bf16")
