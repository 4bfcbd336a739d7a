"""Exports DistilGPT2, T5-small and Whisper-tiny as the subgraphs of com.microsoft's search operators."""

import sys
import warnings
from collections.abc import Sequence

import torch
import transformers
from torch import Tensor, nn
from transformers import EncoderDecoderCache

from benchmarks.zoo.recipes.decoding import cache_of
from benchmarks.zoo.recipes.exporting import Call, Feed, export
from benchmarks.zoo.recipes.stand_ins import prepare_torchvision

_BATCH = 2  # A trace of one row would fix that size.


def _ids(length: int) -> Tensor:
    return torch.arange(5, 5 + _BATCH * length, dtype=torch.int32).reshape(_BATCH, length)


def _flat(cache: object) -> list[Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def _names(prefix: str, kind: str, tensors: Sequence[Tensor]) -> Feed:
    return {f"{prefix}_{('key', 'value')[i % 2]}_{kind}_{i // 2}": tensor for i, tensor in enumerate(tensors)}


def gpt2(folder: str) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(
        "distilbert/distilgpt2", attn_implementation="eager"
    ).eval()

    def step(model: nn.Module, ids: Tensor, positions: Tensor, mask: Tensor, *pasts: Tensor) -> tuple[Tensor, ...]:
        cache = cache_of([half for past in pasts for half in past.unbind()])
        result = model(ids.long(), attention_mask=mask, position_ids=positions.long(), past_key_values=cache)
        return result.logits, *(torch.stack([layer.keys, layer.values]) for layer in result.past_key_values.layers)

    pasts = {f"past_{layer}": torch.zeros(2, _BATCH, 12, 3, 64) for layer in range(6)}
    presents = [name.replace("past", "present") for name in pasts]
    feed = {"input_ids": _ids(4), "position_ids": _ids(4), "attention_mask": torch.ones_like(_ids(7))}
    axes = {name: {0: "batch", 1: "total" if "mask" in name else "new"} for name in [*feed, "logits"]}
    axes |= {name: {1: "batch", 3: name.partition("_")[0]} for name in [*pasts, *presents]}
    export(f"{folder}/gpt2_decoder.onnx", Call(model, step), [feed | pasts], ["logits", *presents], axes)


def _export_pair(path: str, model: nn.Module, source: Feed, encode: object) -> None:
    """The encoder takes the prompt too, and gives the first logits and all the caches."""

    def decode(model: nn.Module, ids: Tensor, states: Tensor, masks: Sequence[Tensor], cache: object) -> object:
        mask = {"attention_mask": masks[0]} if masks else {}
        return model(
            encoder_outputs=(states,), decoder_input_ids=ids.long(), past_key_values=cache, use_cache=True, **mask
        )

    def start(model: nn.Module, *inputs: Tensor) -> tuple[Tensor, ...]:
        states = encode(model, *inputs[:-1])
        result = decode(model, inputs[-1], states, inputs[1:-1], None)
        cache = result.past_key_values
        return result.logits, states, *_flat(cache.self_attention_cache), *_flat(cache.cross_attention_cache)

    def step(model: nn.Module, ids: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        masks, (states, *caches) = inputs[: len(source) - 1], inputs[len(source) - 1 :]
        cache = EncoderDecoderCache(cache_of(caches[: len(caches) // 2]), cache_of(caches[len(caches) // 2 :]))
        result = decode(model, ids, states, masks, cache)
        return result.logits, *_flat(result.past_key_values.self_attention_cache)

    def axes_of(*names: str) -> dict[str, dict[int, str]]:
        """Only the length of the audio, and that of a step's one token, are fixed."""
        is_text = len(source) > 1
        axes = {name: {0: "batch"} for name in names}
        for name in names:
            if "_self_" in name or ("_cross_" in name and is_text):
                axes[name][2] = "source" if "_cross_" in name else name.partition("_")[0]
            elif name.startswith("encoder_") and is_text:
                axes[name][1] = "source"
            elif name in ("decoder_input_ids", "logits"):
                axes[name][1] = "new"
        return axes

    feed = source | {"decoder_input_ids": _ids(3)}
    _, states, *caches = start(model, *feed.values())
    own, cross = caches[: len(caches) // 2], caches[len(caches) // 2 :]
    presents = list(_names("present", "self", own))
    outputs = ["logits", "encoder_hidden_states", *presents, *_names("present", "cross", cross)]
    export(f"{path}_encoder.onnx", Call(model, start), [feed], outputs, axes_of(*feed, *outputs))
    feed = {"input_ids": _ids(1)} | dict(list(source.items())[1:]) | {"encoder_hidden_states": states}
    feed |= _names("past", "self", own) | _names("past", "cross", cross)
    export(
        f"{path}_decoder.onnx", Call(model, step), [feed], ["logits", *presents], axes_of(*feed, "logits", *presents)
    )


def t5(folder: str) -> None:
    model = transformers.T5ForConditionalGeneration.from_pretrained("google-t5/t5-small").eval()
    source = {"encoder_input_ids": _ids(9), "encoder_attention_mask": torch.ones_like(_ids(9))}
    source["encoder_attention_mask"][0, 0] = 0  # A mask of ones would be left out of the trace.
    _export_pair(f"{folder}/t5", model, source, lambda model, ids, mask: model.encoder(ids.long(), mask)[0])


def whisper(folder: str) -> None:
    model = transformers.WhisperForConditionalGeneration.from_pretrained(
        "openai/whisper-tiny", attn_implementation="eager"
    ).eval()
    source = {"encoder_input_ids": torch.zeros(_BATCH, 80, 3000)}
    _export_pair(f"{folder}/whisper", model, source, lambda model, features: model.model.encoder(features)[0])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    prepare_torchvision()
    with torch.no_grad():
        {"gpt2": gpt2, "t5": t5, "whisper": whisper}[sys.argv[1]](sys.argv[2])
