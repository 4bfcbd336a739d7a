"""sherpa-onnx's voice activity detection: python -m benchmarks.voice_activity prints the seconds for a minute."""

from time import perf_counter

import numpy as np

from benchmarks import models

SHERPA = ("sherpa-onnx==2.0.4",)
RATE, WINDOW = 16000, 512


def segments(model: str, samples: np.ndarray) -> tuple[list[list[int]], float]:
    """The start and length of each stretch of speech, and the seconds that finding them took."""
    import sherpa_onnx

    config = sherpa_onnx.VadModelConfig(sample_rate=RATE)
    config.silero_vad.model = model
    detector, found = sherpa_onnx.VoiceActivityDetector(config, buffer_size_in_seconds=100), []
    started = perf_counter()
    for start in range(0, len(samples), WINDOW):
        detector.accept_waveform(samples[start : start + WINDOW])
    detector.flush()
    seconds = perf_counter() - started
    while not detector.empty():
        found.append([detector.front.start, len(detector.front.samples)])
        detector.pop()
    return found, seconds


if __name__ == "__main__":
    noise = np.random.default_rng(0).normal(0, 0.1, 60 * RATE).astype(np.float32)
    print(min(segments(str(models.silero_vad()), noise)[1] for _ in range(3)))
