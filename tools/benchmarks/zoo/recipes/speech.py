"""Whisper's three stages, and a streaming recognizer."""

import torch
from torch import Tensor, nn
from transformers import WhisperForConditionalGeneration, WhisperModel
from transformers.audio_utils import mel_filter_bank

from benchmarks.zoo.recipes.decoding import export_cross_attending_step
from benchmarks.zoo.recipes.exporting import Call, Feed, export, with_biases, with_statistics
from benchmarks.zoo.recipes.inputs import SAMPLE_RATE, tokens, voice

_WHISPER = "openai/whisper-tiny"
_FRAME, _HOP = 400, 160
_WIDTH, _HEADS, _LAYERS, _REMEMBERED_FRAMES, _TAPS = 256, 4, 8, 64, 15
_HEAD_WIDTH = _WIDTH // _HEADS


class _LogMel(nn.Module):
    """Whisper's front end."""

    def __init__(self) -> None:
        super().__init__()
        filters = mel_filter_bank(_FRAME // 2 + 1, 80, 0, SAMPLE_RATE // 2, SAMPLE_RATE, "slaney", "slaney")
        self.register_buffer("window", torch.hann_window(_FRAME))
        self.register_buffer("filters", torch.tensor(filters.T).float())

    def forward(self, audio: Tensor) -> Tensor:
        spectrum = torch.stft(audio, _FRAME, _HOP, window=self.window, return_complex=False)
        power = spectrum.square().sum(-1)[..., :-1]
        level = (self.filters @ power).clamp(min=1e-10).log10()
        return (torch.maximum(level, level.max() - 8) + 4) / 4


def log_mel(path: str) -> list[Feed]:
    """Whisper's front end, with the STFT operator."""
    feeds = [{"audio": voice(seed, seconds * SAMPLE_RATE)} for seed, seconds in enumerate([1, 5])]
    return export(path, _LogMel(), feeds, axes={"audio": {1: "samples"}})


def whisper_encoder(path: str) -> list[Feed]:
    """The encoder of the pretrained Whisper-tiny."""
    model = Call(WhisperModel.from_pretrained(_WHISPER).encoder, lambda encoder, mel: encoder(mel)[0])
    return export(path, model, [{"mel": _LogMel()(voice(seed, 30 * SAMPLE_RATE))} for seed in (0, 1)])


def whisper_decode(path: str) -> list[Feed]:
    """One step of the pretrained Whisper-tiny's decoder, with caches for self-attention and cross-attention."""
    model = WhisperForConditionalGeneration.from_pretrained(_WHISPER)
    states = model.model.encoder(_LogMel()(voice(0, 30 * SAMPLE_RATE)))[0]
    # The tokenizer ends each prompt with the end of the text, which is cut off.
    prompts = [tokens(_WHISPER, seed, length + 1)["input_ids"][:, :-1] for seed, length in enumerate([8, 64])]
    return export_cross_attending_step(path, model, states, prompts)


def _feed_forward() -> nn.Module:
    return nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 4 * _WIDTH), nn.SiLU(), nn.Linear(4 * _WIDTH, _WIDTH))


def _by_head(x: Tensor) -> Tensor:
    return x.reshape(1, -1, _HEADS, _HEAD_WIDTH).transpose(1, 2)


class _ConformerBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first_half, self.second_half = _feed_forward(), _feed_forward()
        self.project = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 3 * _WIDTH))
        self.position, self.merge = nn.Linear(_WIDTH, _WIDTH, bias=False), nn.Linear(_WIDTH, _WIDTH)
        self.content_bias = nn.Parameter(0.1 * torch.randn(_HEADS, 1, _HEAD_WIDTH))
        self.position_bias = nn.Parameter(0.1 * torch.randn(_HEADS, 1, _HEAD_WIDTH))
        self.gate_norm = nn.LayerNorm(_WIDTH)
        self.gate = nn.Sequential(nn.Conv1d(_WIDTH, 2 * _WIDTH, 1), nn.GLU(1))
        self.norm = nn.LayerNorm(_WIDTH)
        depthwise = nn.Conv1d(_WIDTH, _WIDTH, _TAPS, groups=_WIDTH)
        self.convolve = nn.Sequential(depthwise, nn.BatchNorm1d(_WIDTH), nn.SiLU(), nn.Conv1d(_WIDTH, _WIDTH, 1))

    def forward(self, x: Tensor, positions: Tensor, attention_cache: Tensor, conv_cache: Tensor) -> tuple[Tensor, ...]:
        x = x + 0.5 * self.first_half(x)
        query, key, value = map(_by_head, self.project(x).chunk(3, -1))
        remembered = torch.cat([attention_cache, torch.cat([key, value], -1)], 2)
        key, value = remembered.chunk(2, -1)
        scores = (query + self.content_bias) @ key.transpose(2, 3)
        scores = scores + (query + self.position_bias) @ _by_head(self.position(positions)).transpose(2, 3)
        x = x + self.merge(((scores / 8).softmax(-1) @ value).transpose(1, 2).reshape(1, -1, _WIDTH))
        gated = torch.cat([conv_cache, self.gate(self.gate_norm(x).transpose(1, 2))], 2)
        x = x + self.convolve(gated).transpose(1, 2)
        x = self.norm(x + 0.5 * self.second_half(x))
        return x, remembered[:, :, -_REMEMBERED_FRAMES:], gated[:, :, 1 - _TAPS :]


class _Conformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.subsample = nn.Sequential(
            nn.Conv2d(1, _WIDTH, 3, 2), nn.ReLU(), nn.Conv2d(_WIDTH, _WIDTH, 3, 2), nn.ReLU()
        )
        self.embed = nn.Linear(_WIDTH * 19, _WIDTH)
        self.positions = nn.Parameter(torch.randn(1024, _WIDTH))
        self.classify = nn.Linear(_WIDTH, 1024)
        self.blocks = nn.ModuleList(_ConformerBlock() for _ in range(_LAYERS))

    def forward(self, chunk: Tensor, offset: Tensor, attention_cache: Tensor, conv_cache: Tensor) -> tuple[Tensor, ...]:
        x = 16 * self.embed(self.subsample(chunk[:, None]).transpose(1, 2).flatten(2))
        positions, caches = self.positions[offset : offset + _REMEMBERED_FRAMES + x.shape[1]], []
        for index, block in enumerate(self.blocks):
            x, *new_caches = block(x, positions, attention_cache[index : index + 1], conv_cache[index : index + 1])
            caches.append(new_caches)
        return self.classify(x).log_softmax(-1), *map(torch.cat, zip(*caches))


def conformer_streaming(path: str) -> list[Feed]:
    """A streaming Conformer in WeNet's style, with caches for attention and convolution, and random weights."""
    feeds = [
        {
            "chunk": _LogMel()(voice(seed, (4 * frames + 3) * _HOP)).transpose(1, 2),
            "offset": torch.tensor(4 * frames),
            "attention_cache": 0.5 * torch.randn(_LAYERS, _HEADS, _REMEMBERED_FRAMES, 2 * _HEAD_WIDTH),
            "conv_cache": 0.3 * torch.randn(_LAYERS, _WIDTH, _TAPS - 1),
        }
        for seed, frames in enumerate([8, 16])
    ]
    model = with_statistics(with_biases(_Conformer()), *feeds[1].values())
    return export(path, model, feeds, ["log_probs", "new_attention_cache", "new_conv_cache"], {"chunk": {1: "frames"}})
