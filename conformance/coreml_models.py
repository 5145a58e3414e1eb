"""Checks pretrained networks, converted by coremltools and run through `MLModel.predict`."""

import argparse
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import coremltools as ct
import coremltools.optimize.coreml as cto
import numpy as np
import pippin.coreml
import torch
import transformers
from PIL import Image
from sklearn.datasets import load_sample_image

from bench.arrays import Array, relative_error
from bench.table import format_table
from conformance import coreml_packages as packages

# Relative L2 errors. Against PyTorch, the error is that of rounding every weight to fp16.
CONVERTED_TOLERANCE = 1e-2
DECOMPRESSED_TOLERANCE = 2e-3
NEW_TOKENS = 32
TEXT = "The orchard at the end of the lane has been there for longer than anyone can remember."


@dataclass(frozen=True)
class Result:
    case: str
    passed: bool
    detail: str


def compared(case: str, actual: Array, expected: Array, tolerance: float) -> Result:
    if actual.shape != expected.shape:
        return Result(case, False, f"shape {actual.shape}, expected {expected.shape}")
    error = relative_error(actual, expected)
    return Result(case, error < tolerance, f"error {error:.1e}")


def load(package: Path) -> Any:
    model = ct.models.MLModel(str(package))
    if model._framework_error:
        raise model._framework_error
    return model


def photos() -> dict[str, Image.Image]:
    names = "china.jpg", "flower.jpg"
    return {name: Image.fromarray(load_sample_image(name)).resize((224, 224)) for name in names}


def classify(model: Any, photo: Image.Image) -> tuple[str, Array]:
    outputs = model.predict({"image": photo})
    scores = outputs["classLabel_probs"]
    return outputs["classLabel"], np.array([scores[name] for name in packages.imagenet_labels()])


def same_class(
    case: str, actual: tuple[str, Array], expected: tuple[str, Array], tolerance: float
) -> Result:
    scores = compared(case, actual[1], expected[1], tolerance)
    return Result(case, scores.passed and actual[0] == expected[0], f"{scores.detail}, {actual[0]}")


def resnet50() -> Iterator[Result]:
    model, module = load(packages.resnet50()), packages.ResNet50()
    for name, photo in photos().items():
        scores = module(torch.tensor(np.array(photo)).permute(2, 0, 1)[None] / 255)[0].numpy()
        expected = packages.imagenet_labels()[scores.argmax()], scores
        yield same_class(name, classify(model, photo), expected, CONVERTED_TOLERANCE)


def compressed(compression: str) -> Iterator[Result]:
    small, dense = map(load, packages.compressed_resnet50(compression))
    for name, photo in photos().items():
        yield same_class(
            name, classify(small, photo), classify(dense, photo), DECOMPRESSED_TOLERANCE
        )


def activations() -> Iterator[Result]:
    """The calibration is what is being checked, so its result is not cached."""
    model = load(packages.resnet50())
    config = cto.OptimizationConfig(cto.OpLinearQuantizerConfig(mode="linear_symmetric"))
    samples = [{"image": photo} for photo in photos().values()]
    quantised = cto.linear_quantize_activations(model, config, samples)
    count = len(quantised._mil_program.find_ops(op_type="quantize"))
    yield Result("calibration", count > 0, f"{count} activations quantised")
    for name, photo in photos().items():
        label, scores = classify(quantised, photo)
        original = classify(model, photo)[1]
        rank = int(np.sum(original > original[scores.argmax()]))
        yield Result(name, rank < 5, f"{label}, which the original ranks number {rank + 1}")


def distilbert() -> Iterator[Result]:
    model, module = load(packages.distilbert()), packages.distilbert_module()
    tokenizer = transformers.AutoTokenizer.from_pretrained(packages.DISTILBERT)
    for length, repeats in (7, 1), (64, 1), (512, 30):
        ids, mask = (
            tokenizer([TEXT * repeats], max_length=length, padding="max_length", truncation=True)[
                key
            ]
            for key in ("input_ids", "attention_mask")
        )
        expected = module(torch.tensor(ids), torch.tensor(mask))[0].numpy()
        inputs = {"input_ids": np.array(ids, np.int32), "attention_mask": np.array(mask, np.int32)}
        case = f"{length} tokens, {length - np.sum(mask)} of them padding"
        yield compared(case, model.predict(inputs)["hidden"], expected, CONVERTED_TOLERANCE)


def whisper() -> Iterator[Result]:
    seconds = np.arange(30 * 16000) / 16000
    sound = np.sin(2 * np.pi * 60 * seconds**2) + np.random.default_rng(0).normal(
        0, 0.1, seconds.size
    )
    mel = transformers.WhisperFeatureExtractor()(sound, sampling_rate=16000)["input_features"]
    mel = np.asarray(mel, np.float16).astype(np.float32)
    actual = load(packages.whisper_encoder()).predict({"mel": mel})["hidden"]
    expected = packages.WhisperEncoder()(torch.from_numpy(mel)).numpy()
    yield compared("a noisy chirp", actual, expected, CONVERTED_TOLERANCE)


def gpt2() -> Iterator[Result]:
    model = load(packages.gpt2())
    tokenizer = transformers.AutoTokenizer.from_pretrained(packages.GPT2)
    tokens = tokenizer.encode(TEXT)
    state, seen, steps = model.make_state(), 0, []
    for _ in range(NEW_TOKENS):
        mask = np.triu(np.full((len(tokens) - seen, len(tokens)), packages.MASKED), seen + 1)
        inputs = {"input_ids": np.array([tokens[seen:]], np.int32), "mask": mask[None, None]}
        steps.append(model.predict(inputs, state)["logits"][0])
        seen = len(tokens)
        tokens.append(int(steps[-1].argmax()))

    # Greedy decoding agrees throughout if PyTorch picks each token after the ones before it.
    expected = packages.gpt2_module()(torch.tensor([tokens[:-1]])).logits[0, -NEW_TOKENS:].numpy()
    best = expected.max(axis=1)
    shortfall = best - expected[np.arange(NEW_TOKENS), tokens[-NEW_TOKENS:]]
    is_tied = shortfall <= np.spacing(np.abs(best).astype(np.float16))
    detail = f"{np.sum(shortfall == 0)} the same, {np.sum(is_tied & (shortfall > 0))} tied"
    yield Result(f"{NEW_TOKENS} greedy tokens", bool(is_tied.all()), detail)
    yield compared("their logits", np.stack(steps), expected, CONVERTED_TOLERANCE)


CHECKS: dict[str, Callable[[], Iterator[Result]]] = {
    "resnet50": resnet50,
    **{f"resnet50-{name}": partial(compressed, name) for name in packages.COMPRESSIONS},
    "resnet50-activations": activations,
    "distilbert": distilbert,
    "whisper-encoder": whisper,
    "gpt2": gpt2,
}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m conformance.coreml_models", description=__doc__
    )
    parser.add_argument("--models", nargs="+", choices=list(CHECKS), default=list(CHECKS))
    parser.add_argument("--precision", default="f32", help="as for pippin.load")
    options = parser.parse_args()
    pippin.coreml.enable(precision=options.precision)
    torch.set_grad_enabled(False)

    results: list[tuple[str, Result]] = []
    for name in options.models:
        print(name, file=sys.stderr)
        try:
            results.extend((name, result) for result in CHECKS[name]())
        except pippin.Error as error:
            results.append((name, Result("", False, str(error).partition("\n")[0])))

    rows = [[name, r.case, "passed" if r.passed else "failed", r.detail] for name, r in results]
    print(format_table(["Model", "Case", "Result", "Detail"], rows, text_columns=4))
    return 0 if all(result.passed for _, result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
