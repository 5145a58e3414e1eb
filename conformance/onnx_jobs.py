"""Does one job as its client's manual would, on whatever `import onnxruntime` gives.

Nothing here knows of Pippin. The results are pickled, for the drivers to compare.
"""

import argparse
import json
import pickle
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.arrays import Array
from bench.cache import cached
from conformance import onnx_files as files

Results = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
SENTENCES = (
    "The orchard lies at the end of the lane.",
    "Nobody remembers who planted it, or when.",
    "Every autumn, the whole village turns out with ladders and baskets to bring the apples in.",
    "The best of them are wrapped in paper and kept until the spring.",
    "The rest become cider.",
)
SAMPLE_RATE = 16000


def paragraphs() -> list[str]:
    """From 5 to about 120 tokens each."""
    return [" ".join((SENTENCES * 3)[i % 5 :][: 1 + i % 9]) for i in range(32)]


def synthesise(sentences: tuple[str, ...]) -> list[Array]:
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(files.piper_voice())
    noiseless = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return [chunk.audio_float_array for chunk in voice.synthesize(" ".join(sentences), noiseless)]


def speech() -> Array:
    """Three sentences, with a second of silence around each. It is made once, for both runtimes."""

    def write(path: Path) -> None:
        from scipy.signal import resample_poly

        silence = np.zeros(SAMPLE_RATE)
        parts = [resample_poly(sound, SAMPLE_RATE, 22050) for sound in synthesise(SENTENCES[:3])]
        np.save(path, np.concatenate([silence, *(x for part in parts for x in (part, silence))]))

    return np.load(cached("speech.npy", write)).astype(np.float32)


def piper() -> Results:
    return {f"sound {i + 1}": sound for i, sound in enumerate(synthesise(SENTENCES[:3]))}


def kokoro_feeds() -> Iterator[dict[str, Any]]:
    from piper.phonemize_espeak import EspeakPhonemizer

    tokenizer = json.loads(files.download(files.KOKORO, "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    for phonemes in EspeakPhonemizer().phonemize("en-us", " ".join(SENTENCES[::4])):
        tokens = [[0, *(vocabulary[p] for p in phonemes if p in vocabulary), 0]]
        yield {"input_ids": tokens, "style": style, "speed": [1.0]}


def kokoro() -> Results:
    import onnxruntime

    session = onnxruntime.InferenceSession(files.kokoro())
    sounds = [session.run(None, feed)[0][0] for feed in kokoro_feeds()]
    return {f"sound {i + 1}": sound for i, sound in enumerate(sounds)}


def kokoro_given_stft() -> Results:
    """Kokoro takes the phase of bins that hold only rounding errors. Given those, it is stable."""
    import onnxruntime

    folder, (*_, feed) = files.kokoro_cut_at_stft(), kokoro_feeds()
    gives = onnxruntime.InferenceSession((folder / "gives.onnx").read_bytes())
    feed[gives.get_outputs()[-1].name] = gives.run(None, feed)[-1]
    return {"sound": onnxruntime.InferenceSession(folder / "takes.onnx").run(None, feed)[0][0]}


def rapidocr() -> Results:
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    engine, results = RapidOCR(), {}
    for lines, size in (SENTENCES[:2], (900, 740)), (SENTENCES[3:], (1100, 800)):
        page = Image.new("RGB", size, "white")
        font = ImageFont.load_default(32)
        ImageDraw.Draw(page).text((40, 60), "\n".join(lines), "black", font, spacing=40)
        results[f"text of {size[0]} x {size[1]}"] = " ".join(engine(page).txts)
    return results


def silero_vad() -> Results:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    spans = get_speech_timestamps(torch.from_numpy(speech()), load_silero_vad(onnx=True))
    return {"spans of speech": [(span["start"], span["end"]) for span in spans]}


def magika() -> Results:
    from magika import Magika

    names = "README.md", "Makefile", "pyproject.toml", "src/cli/main.cpp", "bench/harness.py"
    paths, model = [ROOT / name for name in names], Magika()
    found = [*model.identify_paths(paths), model.identify_path(ROOT / "scripts/setup.sh")]
    return {
        "labels": [str(result.output.label) for result in found],
        "scores": np.array([result.score for result in found]),
    }


def fastembed(form: str = "f32") -> Results:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name, source = f"minilm-{form}", ModelSource(hf=files.MINILM)
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, source, 384, f"{form}.onnx")
    model = TextEmbedding(name, specific_model_path=str(files.minilm()))
    return {
        "one at a time": np.stack(list(model.embed(paragraphs(), batch_size=1))),
        "in a batch": np.stack(list(model.embed(paragraphs(), batch_size=32))),
    }


def gpt2() -> Results:
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(files.gpt2())
    model = ORTModelForCausalLM.from_pretrained(files.gpt2())
    prompt, results = tokenizer(SENTENCES[2], return_tensors="pt"), {}
    for name, model.use_io_binding in ("text", False), ("text, with IOBinding", True):
        tokens = model.generate(**prompt, max_new_tokens=16, pad_token_id=tokenizer.eos_token_id)
        results[name] = tokenizer.decode(tokens[0, prompt["input_ids"].shape[1] :])
    return results


def whisper() -> Results:
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from transformers import AutoProcessor

    processor = AutoProcessor.from_pretrained(files.whisper())
    model = ORTModelForSpeechSeq2Seq.from_pretrained(files.whisper())
    mel = processor(speech()[: 8 * SAMPLE_RATE], sampling_rate=SAMPLE_RATE, return_tensors="pt")
    tokens = model.generate(**mel, language="en", max_new_tokens=24)
    return {"transcript": processor.decode(tokens[0], skip_special_tokens=True)}


def detr() -> Results:
    import onnxruntime
    from sklearn.datasets import load_sample_image
    from transformers import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(files.detr(), use_fast=False)
    session = onnxruntime.InferenceSession(files.detr() / "model.onnx")
    results = {}
    for name, edge in ("china.jpg", 480), ("flower.jpg", 384):
        size = {"shortest_edge": edge, "longest_edge": 2 * edge}
        inputs = processor(load_sample_image(name), size=size, return_tensors="np")
        feed = {spec.name: inputs[spec.name] for spec in session.get_inputs()}
        results[f"boxes in {name}"] = session.run(["pred_boxes"], feed)[0]
    return results


JOBS: dict[str, Callable[[], Results]] = {
    **{f"minilm-{form}": partial(fastembed, form) for form in ("f32", "int8", "4bit", "optimised")},
    "piper": piper,
    "kokoro": kokoro,
    "kokoro-given-stft": kokoro_given_stft,
    "rapidocr": rapidocr,
    "silero-vad": silero_vad,
    "magika": magika,
    "gpt2": gpt2,
    "whisper": whisper,
    "detr": detr,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=list(JOBS))
    parser.add_argument("results", type=Path)
    options = parser.parse_args()
    options.results.write_bytes(pickle.dumps(JOBS[options.job]()))


if __name__ == "__main__":
    main()
