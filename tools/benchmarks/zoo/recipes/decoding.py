"""Exports one step of a decoder, with its caches of keys and values as plain inputs and outputs."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from transformers import DynamicCache, EncoderDecoderCache

from benchmarks.zoo.recipes.exporting import Axes, Call, Feed, export
from benchmarks.zoo.recipes.inputs import tokens


def cache_of(tensors: Sequence[Tensor]) -> DynamicCache:
    cache = DynamicCache()
    for layer, (key, value) in enumerate(zip(tensors[::2], tensors[1::2])):
        cache.update(key, value, layer)
    return cache


def _named(prefix: str, cache: DynamicCache) -> dict[str, Tensor]:
    return {
        f"{prefix}.{index}.{kind}": tensor
        for index, layer in enumerate(cache.layers)
        for kind, tensor in (("key", layer.keys), ("value", layer.values))
    }


def _cache_axes(names: Iterable[str], length: str) -> Axes:
    return {name: {2: length} for name in names}


def export_decoder_step(path: str, model: nn.Module, repository: str) -> list[Feed]:
    """The step takes one new token after a real prompt, and returns the logits and the grown cache."""

    def step(model: nn.Module, ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        result = model(
            input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache_of(past), use_cache=True
        )
        return result.logits, *_named("present", result.past_key_values).values()

    feeds = []
    for seed, length in enumerate([31, 255]):
        prompt = tokens(repository, seed, length + 1)
        cache = model.eval().base_model(prompt["input_ids"][:, :-1], use_cache=True).past_key_values
        new_token = {"input_ids": prompt["input_ids"][:, -1:], "position_ids": torch.tensor([[length]])}
        feeds.append(prompt | new_token | _named("past", cache))
    presents = list(_named("present", cache))
    axes = {"input_ids": {1: "new"}, "position_ids": {1: "new"}, "attention_mask": {1: "total"}}
    axes |= _cache_axes(_named("past", cache), "past") | _cache_axes(presents, "total")
    return export(path, Call(model, step), feeds, ["logits", *presents], axes)


def export_cross_attending_step(path: str, model: nn.Module, states: Tensor, prompts: Iterable[Tensor]) -> list[Feed]:
    """The step is that of an encoder-decoder model. `states` come from the encoder, and a prompt ends in the new id."""

    def step(model: nn.Module, ids: Tensor, states: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        half = len(past) // 2
        cache = EncoderDecoderCache(cache_of(past[:half]), cache_of(past[half:]))
        result = model(encoder_outputs=(states,), decoder_input_ids=ids, past_key_values=cache, use_cache=True)
        return result.logits, *_named("present", result.past_key_values.self_attention_cache).values()

    feeds = []
    for ids in prompts:
        cache = model.eval()(encoder_outputs=(states,), decoder_input_ids=ids[:, :-1], use_cache=True).past_key_values
        own, cross = _named("past", cache.self_attention_cache), _named("cross", cache.cross_attention_cache)
        feeds.append({"input_ids": ids[:, -1:], "states": states} | own | cross)
    presents = list(_named("present", cache.self_attention_cache))
    axes = {"states": {1: "source"}} | _cache_axes(own, "past")
    axes |= _cache_axes(cross, "source") | _cache_axes(presents, "total")
    return export(path, Call(model, step), feeds, ["logits", *presents], axes)
