"""How far a result of Pippin's may lie from ONNX Runtime's."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bench.arrays import Array, relative_error


@dataclass(frozen=True)
class Distance:
    name: str
    between: Callable[[Array, Array], float]
    tolerance: float


def _relative(actual: Array, expected: Array) -> float:
    if actual.shape != expected.shape:
        return np.inf
    return 0 if np.array_equal(actual, expected) else relative_error(actual, expected)


def _cosine(actual: Array, expected: Array) -> float:
    """Of the worst entry of the batch."""
    if actual.shape != expected.shape:
        return np.inf
    a, b = (x.reshape(len(x), -1).astype(np.float64) for x in (actual, expected))
    return float(1 - np.min((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)))


def _spectrogram(sound: Array) -> Array:
    frames = np.lib.stride_tricks.sliding_window_view(sound.ravel(), 1024)[::256]
    return np.abs(np.fft.rfft(frames * np.hanning(1024)))


def _spectral(actual: Array, expected: Array) -> float:
    """The relative error in magnitudes, which is deaf to phase as a listener is."""
    if actual.shape != expected.shape:
        return np.inf
    return relative_error(_spectrogram(actual), _spectrogram(expected))


def _log_spectral(actual: Array, expected: Array) -> float:
    """One minus the correlation of the spectrograms in decibels. That is deaf to loudness, which
    must be within 2 dB."""
    if actual.shape != expected.shape or not 0.8 < actual.std() / expected.std() < 1.25:
        return np.inf
    a, b = (np.log(_spectrogram(sound) + 1e-3).ravel() for sound in (actual, expected))
    return float(1 - np.corrcoef(a, b)[0, 1])


def distance_for(job: str) -> Distance:
    if job in ("minilm-int8", "minilm-4bit"):
        return Distance("1 - cosine", _cosine, 0.01)
    if job == "piper":
        return Distance("spectrogram", _spectral, 1e-3)
    if job == "kokoro":
        # It amplifies rounding errors: ONNX Runtime's optimisation levels differ among themselves
        # by 0.018 in this measure. "kokoro-given-stft" is the exact check.
        return Distance("log spectrogram", _log_spectral, 0.03)
    return Distance("relative L2", _relative, 1e-4)
