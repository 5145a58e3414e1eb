"""Pippin side by side with other runtimes: the networks, and the harness that times them."""
