"""Fourier transforms, their windows and filters, and random numbers."""

import numpy as np

from benchmarks.operators.cases import between, by_size, each, fed, floats, node

FRAMES, SOUND = (1, 100), floats(1, (1024, 48000), 1)
X = floats((2, 256), 768)
SHAPE = by_size([2, 768], [256, 768])

CASES = [
    node("DFT", floats(FRAMES, 512, 1), onesided=1),
    node("DFT", floats(FRAMES, 400, 1), onesided=1, tolerance=1e-3),
    node("DFT", floats(FRAMES, 256, 2), inverse=1),
    node("DFT", floats(1, 64, (2, 256), 2), None, 1, note="axis=1"),
    node("DFT", floats(FRAMES, 512, 2).of("float64")),
    node("STFT", SOUND, 128, between(0, 1, 512).constant, note="frames of 512"),
    node("STFT", floats(1, (400, 16000), 1), 160, between(0, 1, 400).constant, note="frames of 400", tolerance=1e-3),
    node("STFT", floats(1, (100, 6000), 1), 5, between(0, 1, 20).constant, note="frames of 20", tolerance=1e-3),
    *(node(f"{name}Window", fed(16, 2048)) for name in ("Hann", "Hamming", "Blackman")),
    node("MelWeightMatrix", fed(8, 80), fed(64, 512), 16000, 0.0, 8000.0),
    node("ms.DynamicTimeWarping", floats((4, 60), (16, 1500))),
    *each("RandomNormal RandomUniform", shape=SHAPE, random=True),
    *(node(f"Random{name}Like", X, random=True) for name in ("Normal", "Uniform")),
    node("Bernoulli", between(0, 1, (2, 256), 768), random=True),
    node("Multinomial", floats(64, (16, 4000)), random=True),
    node("Dropout", X, 0.1, np.bool_(True), random=True, note="in training"),
]
