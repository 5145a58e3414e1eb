"""Published ONNX models, and those that ONNX Runtime's tools and optimum make of others."""

import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download

from bench.cache import cached

MINILM = "Xenova/all-MiniLM-L6-v2"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"


def download(repository: str, *files: str) -> Path:
    """The first of these files. The others come to lie beside it."""
    paths = [Path(hf_hub_download(repository, file)) for file in files]
    return paths[0]


def minilm() -> Path:
    """A folder with the tokenizer, and the network in each of four forms."""

    def write(folder: Path) -> None:
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
        from onnxruntime.transformers.optimizer import optimize_model

        folder.mkdir()
        for name in "config", "special_tokens_map", "tokenizer", "tokenizer_config":
            shutil.copy(download(MINILM, f"{name}.json"), folder)
        shutil.copy(download(MINILM, "onnx/model_quantized.onnx"), folder / "int8.onnx")
        original = str(shutil.copy(download(MINILM, "onnx/model.onnx"), folder / "f32.onnx"))
        quantizer = MatMulNBitsQuantizer(original, block_size=32, is_symmetric=True)
        quantizer.process()
        quantizer.model.save_model_to_file(str(folder / "4bit.onnx"))
        optimised = optimize_model(original, "bert", num_heads=12, hidden_size=384)
        optimised.save_model_to_file(str(folder / "optimised.onnx"))

    return cached("minilm-onnx", write)


def piper_voice() -> Path:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return download("rhasspy/piper-voices", voice, f"{voice}.json")


def kokoro() -> Path:
    return download(KOKORO, "onnx/model.onnx")


def kokoro_cut_at_stft() -> Path:
    """A folder with two forms: one also gives the STFT's result, and the other takes it."""

    def write(folder: Path) -> None:
        import onnx

        folder.mkdir()
        model = onnx.load(kokoro())
        graph = model.graph
        (stft,) = (node for node in graph.node if node.op_type == "STFT")
        port = onnx.helper.make_tensor_value_info(
            stft.output[0], onnx.TensorProto.FLOAT, [1, "frames", 11, 2]
        )
        graph.output.append(port)
        onnx.save(model, folder / "gives.onnx")
        graph.output.pop()
        graph.node.remove(stft)
        graph.input.append(port)
        onnx.save(model, folder / "takes.onnx")

    return cached("kokoro-cut", write)


def exported(repository: str, task: str) -> Path:
    def write(folder: Path) -> None:
        from optimum.exporters.onnx import main_export

        main_export(repository, folder, task=task, do_validation=False)
        # A merged decoder takes the place of the two that it was made from.
        if (folder / "decoder_model_merged.onnx").exists():
            (folder / "decoder_model.onnx").unlink()
            (folder / "decoder_with_past_model.onnx").unlink()

    return cached(f"{repository.partition('/')[2]}-onnx", write)


def gpt2() -> Path:
    return exported("openai-community/gpt2", "text-generation-with-past")


def whisper() -> Path:
    return exported("openai/whisper-tiny", "automatic-speech-recognition-with-past")


def detr() -> Path:
    return exported("facebook/detr-resnet-50", "object-detection")
