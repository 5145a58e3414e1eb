"""Teaches an LSTM or a small transformer to recall which symbol followed a marker.

python examples/training/sequences.py transformer --checkpoint run.safetensors
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pippin
from pippin import Array, losses, nn, optim

SYMBOLS = 8  # The marker is one more.
LENGTH = 10
WIDTH = 32
HEADS = 4
BATCH = 32
STEPS = 200

Params = dict[str, Any]


def make_batch(seed: int, count: int = BATCH) -> tuple[Any, Any]:
    """Random symbols with a marker among them, and the symbol after each marker."""
    rng = np.random.default_rng(seed)
    tokens = rng.integers(SYMBOLS, size=(count, LENGTH))
    rows, places = np.arange(count), rng.integers(LENGTH - 1, size=count)
    tokens[rows, places] = SYMBOLS
    return tokens, tokens[rows, places + 1]


def random_weights(shapes: dict[str, tuple[int, int]], seed: int = 0) -> Params:
    rng = np.random.default_rng(seed)
    return {k: rng.standard_normal(s, np.float32) / s[1] ** 0.5 for k, s in shapes.items()}


class Lstm:
    def init(self) -> Params:
        cell = random_weights({f"weight_{k}h_l0": (4 * WIDTH, WIDTH) for k in "ih"}, 1)
        ends = random_weights({"embedding": (SYMBOLS + 1, WIDTH), "head": (SYMBOLS, WIDTH)})
        return ends | {"cell": cell}

    def __call__(self, params: Params, tokens: Array, step: Array | None) -> Array:
        x = nn.embedding(tokens, params["embedding"]) * WIDTH**0.5
        _, (h, _) = nn.lstm(x, params["cell"], batch_first=True)
        return nn.linear(h[0], params["head"])


@dataclass(frozen=True)
class Transformer:
    layers: int = 2

    def init(self) -> Params:
        block = {"qkv": (3 * WIDTH, WIDTH), "out": (WIDTH, WIDTH)}
        block |= {"up": (2 * WIDTH, WIDTH), "down": (WIDTH, 2 * WIDTH)}
        ends = {"embedding": (SYMBOLS + 1, WIDTH), "places": (LENGTH, WIDTH)}
        blocks = [random_weights(block, 1 + layer) for layer in range(self.layers)]
        return random_weights(ends | {"head": (SYMBOLS, WIDTH)}) | {"blocks": blocks}

    def __call__(self, params: Params, tokens: Array, step: Array | None) -> Array:
        """Without a step there is no dropout."""
        x = nn.embedding(tokens, params["embedding"]) + params["places"]
        for layer, block in enumerate(params["blocks"]):
            heads = nn.linear(nn.layer_norm(x, WIDTH), block["qkv"])
            heads = heads.reshape(-1, LENGTH, 3, HEADS, WIDTH // HEADS)
            q, k, v = pippin.unstack(pippin.permute_dims(heads, (2, 0, 3, 1, 4)))
            seen = pippin.moveaxis(nn.scaled_dot_product_attention(q, k, v, is_causal=True), 1, 2)
            x = x + nn.linear(seen.reshape(x.shape), block["out"])
            hidden = nn.gelu(nn.linear(nn.layer_norm(x, WIDTH), block["up"]))
            if step is not None:
                hidden = nn.dropout(hidden, 0.05, seed=(step, layer))
            x = x + nn.linear(hidden, block["down"])
        return nn.linear(nn.layer_norm(x.mean(1), WIDTH), params["head"])


Network = Lstm | Transformer
NETWORKS: dict[str, Network] = {"lstm": Lstm(), "transformer": Transformer()}


def show_progress(done: int, total: int, loss: float) -> None:
    if sys.stderr.isatty():
        bar = "#" * (30 * done // total)
        end = "\n" if done == total else ""
        print(f"\r[{bar:30}] {done}/{total}, loss {loss:.3f} ", end=end, file=sys.stderr)


def train(network: Network, steps: int = STEPS, checkpoint: Path | None = None) -> Params:
    """Trains until `steps`, from where the checkpoint left off if there is one."""
    optimiser = optim.AdamW(lr=1e-2)

    @pippin.compile(in_place=2)
    def step(params: Params, state: Params, tokens: Array, labels: Array) -> Any:
        def loss(params: Params) -> Array:
            return losses.cross_entropy(network(params, tokens, state["step"]), labels)

        value, grads = pippin.value_and_grad(loss)(params)
        grads, _ = optim.clip_grad_norm(grads, 1.0)
        return *optimiser.update(params, grads, state), value

    params = network.init()
    state = optimiser.init(params)
    if checkpoint and checkpoint.exists():
        params, state = pippin.load_checkpoint(checkpoint, like=(params, state))
    for done in range(int(state["step"]) + 1, steps + 1):
        *_, loss = step(params, state, *make_batch(done))
        show_progress(done, steps, loss)
    if checkpoint:
        pippin.save_checkpoint(checkpoint, (params, state))
    return params


def accuracy(network: Network, params: Params) -> float:
    tokens, labels = make_batch(0, 500)  # Training starts from the seed 1.
    return float(np.mean(pippin.compile(network)(params, tokens, None).argmax(1) == labels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--checkpoint", type=Path)
    arguments = parser.parse_args()
    network = NETWORKS[arguments.network]
    params = train(network, arguments.steps, arguments.checkpoint)
    print(f"held-out accuracy: {accuracy(network, params):.1%}")


if __name__ == "__main__":
    main()
