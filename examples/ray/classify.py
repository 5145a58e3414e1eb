"""Names the digit in every picture of a folder, on a Ray cluster, and writes a Parquet table."""

import argparse
import os
from typing import Any

import numpy as np
import pippin
import pippin.ray
import ray.data


def as_input(batch: dict[str, Any]) -> dict[str, Any]:
    return {"path": batch["path"], "image": batch["image"].reshape(-1, 1, 32, 32)}


def as_answer(batch: dict[str, Any], labels: tuple[str, ...]) -> dict[str, Any]:
    scores = batch["classLabel_probs"]
    return {
        "path": batch["path"],
        "label": np.take(labels, scores.argmax(axis=1)),
        "confidence": scores.max(axis=1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=os.path.abspath, help="digits.mlpackage")
    parser.add_argument("pictures", type=os.path.abspath)
    parser.add_argument("results", type=os.path.abspath)
    parser.add_argument("--workers", type=int, help="by default, as many as there is room for")
    args = parser.parse_args()

    labels = pippin.load(args.model).labels
    pictures = ray.data.read_images(args.pictures, size=(32, 32), mode="L", include_paths=True)
    scores = pippin.ray.predict(pictures.map_batches(as_input), args.model, workers=args.workers)
    scores.map_batches(as_answer, fn_args=[labels]).write_parquet(args.results)
    ray.data.read_parquet(args.results).show(5)


if __name__ == "__main__":
    main()
