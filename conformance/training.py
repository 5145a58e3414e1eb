"""Holds the gradients of every layer, the losses and the optimisers to PyTorch."""

import argparse
import itertools
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pippin
import torch
import torch.nn.functional as F
from pippin import losses, optim

from bench.table import format_table
from conformance import layers
from conformance.layers import BOTH, Case, each, random, rng, to_torch

TOLERANCE = 1e-4  # Of the largest expected element.
STEPS = 20


def loss_cases() -> Iterator[Case]:
    def same(name: str, *arguments: Any, **options: Any) -> Case:
        return Case(name, getattr(losses, name), getattr(F, name), arguments, options)

    x, y = random(6, 5, 3), random(6, 5, 3)
    shares = torch.tensor(y).softmax(1).numpy()
    labels = np.where(random(6, 3) > 1, -100, rng.integers(5, size=(6, 3)))
    for options in each(reduction=("none", "sum", "mean")):
        yield same("mse_loss", x, y, **options)
        yield same("l1_loss", x, y, **options)
        yield same("huber_loss", x, y, delta=0.7, **options)
        yield same("binary_cross_entropy", np.flip(shares).copy(), shares, **options)
        yield same("binary_cross_entropy_with_logits", 9 * x, shares, **options)
        for weight, target in itertools.product((None, abs(random(5))), (labels, shares)):
            ours = partial(losses.cross_entropy, weight=weight)
            weighted = partial(F.cross_entropy, weight=to_torch(weight))
            for more in each(label_smoothing=(0.0, 0.2)):
                yield Case("cross_entropy", ours, weighted, (x, target), options | more)
    yield same("cross_entropy", x[0, :, 0], np.array(2))

    spelled_out = {
        "categorical_cross_entropy": ((shares, labels), lambda p, t: F.nll_loss(p.log(), t)),
        "hinge_loss": ((x, y), lambda a, t: F.margin_ranking_loss(a, 0 * t, t.sign(), margin=1)),
        "cosine_loss": ((x, y), lambda a, b: 1 - F.cosine_similarity(a, b, -1).mean()),
    }
    for name, (arguments, theirs) in spelled_out.items():
        yield Case(name, getattr(losses, name), theirs, arguments, {})
    weights = abs(random(6, 5, 3))
    ours = partial(losses.mse_loss, sample_weight=weights, reduction="weighted_mean")
    yield Case("mse_loss", ours, partial(F.mse_loss, weight=torch.tensor(weights)), (x, y), {})


def overlap(a: list[float], b: list[float]) -> float:
    """The IoU of two boxes, each a centre and a size."""
    shared = 1.0
    for axis in (0, 1):
        ends = [(box[axis] - box[axis + 2] / 2, box[axis] + box[axis + 2] / 2) for box in (a, b)]
        shared *= max(min(end for _, end in ends) - max(start for start, _ in ends), 0)
    return shared / (a[2] * a[3] + b[2] * b[3] - shared)


def yolo_box_by_box(raw: Any, truth: Any, anchors: Any, **options: Any) -> Any:
    """PyTorch has no such loss, so this is one image's, as a loop over its boxes."""
    places = list(np.ndindex(raw.shape[:3]))
    objects = {
        (row, column, k): [column + x, row + y, width, height]
        for row, column, k in places
        for x, y, width, height, is_object in [truth[row, column, k, :5].tolist()]
        if is_object
    }
    total = torch.zeros(())
    for place in places:
        (row, column, k), found, wanted = place, raw[place], truth[place]
        offsets, confidence = found[:2].sigmoid(), found[4].sigmoid()
        centre = offsets + torch.tensor([column, row])
        box = [*centre.tolist(), *(found[2:4].exp() * anchors[k]).tolist()]
        if place not in objects:
            if all(overlap(box, other) <= options["ignore_iou"] for other in objects.values()):
                total = total + options["scale_no_object"] * confidence**2
            continue
        goal = overlap(box, objects[place]) if options["rescore"] else 1
        terms = {
            "scale_xy": F.mse_loss(offsets, wanted[:2], reduction="sum"),
            "scale_wh": F.mse_loss(found[2:4], (wanted[2:4] / anchors[k]).log(), reduction="sum"),
            "scale_object": (confidence - goal) ** 2,
            "scale_class": F.cross_entropy(found[5:], wanted[5:]),
        }
        total = total + sum(options[scale] * term for scale, term in terms.items())
    return total


def yolo_cases() -> Iterator[Case]:
    raw, anchors = random(3, 4, 5, 2, 8) / 2, np.array([[1, 2], [2.5, 1.5]], np.float32)
    truth = rng.uniform(0.1, 0.9, raw.shape).astype(np.float32)
    truth[..., 2:4] *= 3
    truth[..., 4] = truth[..., 4] > 0.75
    truth[..., 5:] /= truth[..., 5:].sum(-1, keepdims=True)
    truth[0] = 0  # An image without objects.

    def ours(x: Any, anchors: Any, **options: Any) -> Any:
        return losses.yolo_loss(x, truth, anchors, reduction="none", **options)

    def theirs(x: Any, anchors: Any, **options: Any) -> Any:
        images = zip(x, torch.tensor(truth), strict=True)
        return torch.stack([yolo_box_by_box(*image, anchors, **options) for image in images])

    scales = {"scale_xy": 2, "scale_wh": 0.7, "scale_object": 4, "scale_class": 1.5}
    for options in each(scale_no_object=(0.5,), ignore_iou=(0.3, 0.6), rescore=BOTH):
        yield Case("yolo_loss", ours, theirs, (raw, anchors), scales | options)


def recurrent_cases() -> Iterator[Case]:
    """Unlike the forward cases, these take their weights as arguments."""
    for name in ("rnn", "gru", "lstm"):
        for options in each(num_layers=(1, 2), bidirectional=BOTH):
            module = getattr(torch.nn, name.upper())(6, 20, **options)

            def theirs(x: Any, weights: Any, module: Any = module) -> Any:
                return torch.func.functional_call(module, weights, (x,))

            weights = {key: value.numpy() for key, value in module.state_dict().items()}
            yield Case(name, getattr(pippin.nn, name), theirs, (random(7, 4, 6), weights), {})


def layer_cases() -> Iterator[Case]:
    families = layers.sliding_layers, layers.row_layers, layers.image_layers
    for family in (*families, layers.attention_layers, layers.training_layers, layers.transforms):
        for case in family():
            if case.layer.startswith("max_unpool") and len(case.arguments) > 3:
                continue  # Where indices repeat, PyTorch's gradient is not the true one.
            if case.layer.startswith(("batch_norm", "fake_quantize")):
                yield with_only_the_input_varying(case)
            elif case.arguments[0].size < 100_000:
                yield case


def with_only_the_input_varying(case: Case) -> Case:
    """Among the arguments by place, since PyTorch has no gradient for statistics or scales."""

    def fixed(layer: Any, rest: Any, x: Any, **options: Any) -> Any:
        results = layer(x, *rest, **options)
        return results[0] if isinstance(results, tuple) else results

    x, *rest = case.arguments
    ours, theirs = (
        partial(fixed, case.ours, rest),
        partial(fixed, case.theirs, to_torch(tuple(rest))),
    )
    return Case(case.layer, ours, theirs, (x,), case.options)


def floats_in(nest: Any) -> list[Any]:
    """The arrays of floats, be they NumPy's, PyTorch's or traced."""
    if isinstance(nest, dict | tuple):
        return [
            x
            for part in (nest.values() if isinstance(nest, dict) else nest)
            for x in floats_in(part)
        ]
    return [nest] if "float" in str(getattr(nest, "dtype", "")) else []


def with_floats(nest: Any, floats: Iterator[Any]) -> Any:
    if isinstance(nest, dict):
        return {key: with_floats(part, floats) for key, part in nest.items()}
    if isinstance(nest, tuple):
        return tuple(with_floats(part, floats) for part in nest)
    return next(floats) if floats_in(nest) else nest


def distance(actual: list[Any], expected: list[Any]) -> float:
    worst = 0.0
    for ours, theirs in zip(actual, expected, strict=True):
        wanted = theirs.detach().numpy()
        if ours.shape != wanted.shape:
            return np.inf
        gaps = np.where(ours == wanted, 0, np.nan_to_num(np.abs(ours - wanted), nan=np.inf))
        worst = max(worst, gaps.max() / (np.abs(np.nan_to_num(wanted, neginf=0)).max() or 1))
    return float(worst)


def gradient_error(case: Case, device: str) -> float:
    """Of the results, and of the gradient of every float among the arguments and the options."""
    given = case.arguments, case.options
    arguments, options = to_torch(given)
    variables = [x.requires_grad_() for x in floats_in((arguments, options))]
    results = floats_in(case.theirs(*arguments, **options))
    cotangents = [np.asarray(random(*y.shape)) for y in results]
    gradients = torch.autograd.grad(
        results, variables, to_torch(tuple(cotangents)), materialize_grads=True
    )

    def ours(*floats: Any) -> Any:
        arguments, options = with_floats(given, iter(floats))
        return floats_in(case.ours(*arguments, **options))

    pull_back = pippin.compile(partial(pippin.vjp, ours), devices=device)
    our_results, our_gradients = pull_back(floats_in(given), cotangents)
    return distance([*our_results, *our_gradients], [*results, *gradients])


def optimiser_error(name: str, options: dict[str, Any], max_norm: float, device: str) -> float:
    """Of how far the parameters have moved, after each of some steps on the same gradients."""
    start = [random(7, 33), random(5)]
    ours, theirs = [x.copy() for x in start], [torch.tensor(x, requires_grad=True) for x in start]
    optimiser, peer = getattr(optim, name)(**options), getattr(torch.optim, name)(theirs, **options)
    state = optimiser.init(ours)

    @pippin.compile(in_place=2, devices=device)
    def step(params: Any, state: Any, grads: Any) -> Any:
        return optimiser.update(params, optim.clip_grad_norm(grads, max_norm)[0], state)

    errors = []
    for _ in range(STEPS):
        grads = [random(*x.shape) for x in start]
        step(ours, state, grads)
        for parameter, gradient in zip(theirs, grads, strict=True):
            parameter.grad = torch.tensor(gradient)
        torch.nn.utils.clip_grad_norm_(theirs, max_norm)
        peer.step()
        moves = [y - torch.tensor(x) for x, y in zip(start, theirs, strict=True)]
        errors.append(distance([y - x for x, y in zip(start, ours, strict=True)], moves))
    return max(errors)


def optimiser_settings() -> Iterator[tuple[str, dict[str, Any]]]:
    for common in each(lr=(0.1,), weight_decay=(0, 0.1)):
        for more in ({}, {"momentum": 0.9}, {"momentum": 0.9, "nesterov": True}):
            yield "SGD", common | more
        for name in ("Adam", "AdamW"):
            yield name, common
            yield name, common | {"betas": (0.8, 0.9), "eps": 1e-2}
        for more in each(momentum=(0, 0.5), centered=BOTH):
            yield "RMSprop", common | more


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    warnings.filterwarnings("ignore", "Using padding=.same.")
    torch.manual_seed(0)

    errors: dict[str, list[float]] = defaultdict(list)

    def note(name: str, error: float, setting: object) -> None:
        errors[name].append(error)
        if error > TOLERANCE:
            print(f"{name}: an error of {error:.1e} for {setting}", file=sys.stderr)

    for case in (*layer_cases(), *recurrent_cases(), *loss_cases(), *yolo_cases()):
        plain = [getattr(x, "shape", x) for x in (*case.arguments, case.options)]
        note(case.layer, gradient_error(case, device), plain)
    for name, options in optimiser_settings():
        for max_norm in (3, np.inf):
            note(name, optimiser_error(name, options, max_norm, device), (options, max_norm))

    rows = [
        [name, str(len(found)), str(sum(e > TOLERANCE for e in found)), f"{max(found):.1e}"]
        for name, found in sorted(errors.items())
    ]
    print(format_table(["layer, loss or optimiser", "cases", "failed", "largest error"], rows, 1))
    return int(any(max(found) > TOLERANCE for found in errors.values()))


if __name__ == "__main__":
    sys.exit(main())
