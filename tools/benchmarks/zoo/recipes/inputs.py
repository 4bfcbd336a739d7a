"""Seeded inputs that are like real ones: photographs, a voice and English prose."""

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from sklearn.datasets import load_sample_images
from tokenizers import Tokenizer

from benchmarks.zoo.recipes.exporting import Feed

PROSE = (
    "The ferry left the harbour an hour late because fog had settled over the bay. Most of the passengers were "
    "farmers on their way to the autumn market, and they spent the crossing arguing about the price of barley. A "
    "schoolteacher read by the window while her son counted the gulls. When the engine stopped near the lighthouse, "
    "nobody seemed worried: it had happened twice that month, and the mechanic always found the fault before the tea "
    "went cold. The council has promised a new boat for 2031, but the budget depends on a vote that has been put off "
    "three times. Meanwhile the island's only doctor orders her supplies two weeks ahead, and the baker keeps spare "
    "flour in the church. "
)
SAMPLE_RATE = 16000


def photo(seed: int, height: int, width: int | None = None, batch: int = 1, normalize: bool = True) -> torch.Tensor:
    """Crops of scikit-learn's two sample photographs, as NCHW."""
    random, pictures, crops = np.random.default_rng(seed), load_sample_images().images, []
    for index in range(batch):
        top, left = random.integers(0, 120), random.integers(0, 240)
        crop = pictures[(seed + index) % 2][top : top + 300, left : left + 400] / np.float32(255)
        planes = torch.tensor(crop).permute(2, 0, 1)[None]
        crops.append(torch.nn.functional.interpolate(planes, (height, width or height), mode="bilinear"))
    pixels = torch.cat(crops).contiguous()
    return (pixels - 0.45) / 0.225 if normalize else pixels


def voice(seed: int, samples: int) -> torch.Tensor:
    """A waveform like speech: syllables of a gliding harmonic tone over noise."""
    random, time = np.random.default_rng(seed), np.arange(samples) / SAMPLE_RATE
    pitch = random.uniform(110, 220) + 30 * np.sin(2 * np.pi * random.uniform(0.5, 2) * time)
    phase = 2 * np.pi * np.cumsum(pitch) / SAMPLE_RATE
    tone = sum(
        np.sin(harmonic * phase) * (1 + np.sin(random.uniform(2, 12) * time + harmonic)) / harmonic
        for harmonic in range(1, 16)
    )
    syllables = 0.1 * tone * np.sin(np.pi * 3 * time) ** 2
    return torch.tensor(syllables + random.normal(0, 0.005, samples), dtype=torch.float32)[None]


def tokens(repository: str, seed: int, length: int, batch: int = 1) -> Feed:
    """The ids and the attention mask of prose, by a model's tokenizer. Every row after the first ends in padding."""
    tokenizer, random = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json")), np.random.default_rng(seed)
    tokenizer.no_padding()
    ids, mask = torch.zeros(2, batch, length, dtype=torch.int64)
    for row in range(batch):
        tokenizer.enable_truncation(int(random.integers(length // 2, length)) if row else length)
        found = tokenizer.encode(" ".join((PROSE * 6).split()[random.integers(100) :])).ids
        ids[row, : len(found)], mask[row, : len(found)] = torch.tensor(found), 1
    return {"input_ids": ids, "attention_mask": mask}
