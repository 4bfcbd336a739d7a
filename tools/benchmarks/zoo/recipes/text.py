"""Text encoders and the steps of decoders, as plain PyTorch exports."""

import torch
from torch import nn
from transformers import AutoModel, AutoModelForCausalLM, ModernBertConfig, ModernBertModel, T5EncoderModel

from benchmarks.zoo.recipes.decoding import export_decoder_step
from benchmarks.zoo.recipes.exporting import Call, Feed, export, export_by_dynamo, with_biases
from benchmarks.zoo.recipes.inputs import tokens

_DISTILBERT = "distilbert/distilbert-base-uncased"
_DISTILGPT2 = "distilbert/distilgpt2"
_SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
_T5 = "google-t5/t5-small"
_AXES = {name: {0: "batch", 1: "length"} for name in ("input_ids", "attention_mask")}


def _encoder(model: nn.Module) -> Call:
    return Call(model, lambda model, ids, mask: model(input_ids=ids, attention_mask=mask)[0])


def distilbert_dynamo(path: str) -> list[Feed]:
    """The pretrained DistilBERT, exported by dynamo."""
    model = _encoder(AutoModel.from_pretrained(_DISTILBERT))
    feeds = [tokens(_DISTILBERT, 0, 32), tokens(_DISTILBERT, 1, 128, 2)]
    # It traces the batch of 2, since dynamo takes a size of 1 as fixed.
    export_by_dynamo(path, model, feeds[1], _AXES)
    return feeds


def modernbert(path: str) -> list[Feed]:
    """ModernBERT with random weights: 6 layers of 384, with rotary embeddings, sliding windows and GeGLU."""
    config = ModernBertConfig(hidden_size=384, num_hidden_layers=6, num_attention_heads=6, intermediate_size=576)
    model = _encoder(with_biases(ModernBertModel(config)))
    return export(path, model, [tokens(_DISTILBERT, 0, 160), tokens(_DISTILBERT, 1, 512)], axes=_AXES)


def gpt2_decode(path: str) -> list[Feed]:
    """One step of the pretrained DistilGPT2."""
    return export_decoder_step(path, AutoModelForCausalLM.from_pretrained(_DISTILGPT2), _DISTILGPT2)


def smollm2_decode(path: str) -> list[Feed]:
    """One step of the first 10 layers of the pretrained SmolLM2-135M, which is a Llama."""
    model = AutoModelForCausalLM.from_pretrained(_SMOLLM2, num_hidden_layers=10, dtype=torch.float32)
    return export_decoder_step(path, model, _SMOLLM2)


def t5_encoder(path: str) -> list[Feed]:
    """The encoder of the pretrained T5-small."""
    model = _encoder(T5EncoderModel.from_pretrained(_T5))
    return export(path, model, [tokens(_T5, 0, 32), tokens(_T5, 1, 128, 2)], axes=_AXES)


def bilstm_tagger(path: str) -> list[Feed]:
    """An embedding, two bidirectional LSTM layers of 256 and a head of 17 tags, with random weights."""

    def forward(layers: nn.ModuleList, ids: torch.Tensor) -> torch.Tensor:
        embedding, lstm, head = layers
        return head(lstm(embedding(ids))[0])

    layers = [nn.Embedding(30522, 128), nn.LSTM(128, 256, 2, bidirectional=True, batch_first=True), nn.Linear(512, 17)]
    texts = [tokens(_DISTILBERT, 0, 24), tokens(_DISTILBERT, 1, 64, 8)]
    feeds = [{"input_ids": text["input_ids"]} for text in texts]
    return export(path, Call(nn.ModuleList(layers), forward), feeds, axes={"input_ids": _AXES["input_ids"]})
