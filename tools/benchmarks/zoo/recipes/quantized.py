"""Quantized, half-precision and pre-fused models, made with ONNX Runtime's own tools, as publishers make theirs."""

import tempfile
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
import torch
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import (
    CalibrationDataReader,
    QuantFormat,
    QuantType,
    quant_pre_process,
    quantize_dynamic,
    quantize_static,
)
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from onnxruntime.transformers.optimizer import optimize_model

from benchmarks.zoo.recipes.cache import built
from benchmarks.zoo.recipes.exporting import Feed
from benchmarks.zoo.recipes.inputs import photo, tokens

_MINILM = "Xenova/all-MiniLM-L6-v2"


def _minilm() -> str:
    return hf_hub_download(_MINILM, "onnx/model.onnx")


def _sentences(seed: int, length: int, batch: int) -> Feed:
    feed = tokens(_MINILM, seed, length, batch)
    return feed | {"token_type_ids": torch.zeros_like(feed["input_ids"])}


def _minilm_feeds() -> list[Feed]:
    return [_sentences(0, 24, 1), _sentences(1, 96, 4)]


def _in_float16(model: onnx.ModelProto, **options: Any) -> onnx.ModelProto:
    """The inputs and outputs stay float32."""
    converted = OnnxModel(convert_float_to_float16(model, keep_io_types=True, **options))
    converted.topological_sort()
    return converted.model


def _in_blocks(source: str, **options: Any) -> onnx.ModelProto:
    """Uses MatMulNBits, by default with symmetric blocks of 32 weights of 4 bits and with no accuracy level."""
    defaults = {"bits": 4, "block_size": 32, "is_symmetric": True}
    quantizer = MatMulNBitsQuantizer(onnx.load(source), **defaults | options)
    quantizer.process()
    quantizer.model.topological_sort()
    return quantizer.model.model


class _Samples(CalibrationDataReader):
    def __init__(self, feeds: Iterable[Feed]) -> None:
        self._feeds = ({name: np.asarray(value) for name, value in feed.items()} for feed in feeds)

    def get_next(self) -> Feed | None:
        return next(self._feeds, None)


def _calibrate(source: str, path: str, samples: Iterable[Feed], **options: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        quant_pre_process(source, f"{folder}/ready.onnx", skip_symbolic_shape=True)
        quantize_static(f"{folder}/ready.onnx", path, _Samples(samples), **options)


def _static_classifier(name: str, path: str, **options: Any) -> list[Feed]:
    source, feeds = built(name)
    _calibrate(source, path, [{"image": photo(seed, 224)} for seed in range(2, 8)], **options)
    return feeds


def _dynamic(name: str, path: str, **options: Any) -> list[Feed]:
    source, feeds = built(name)
    quantize_dynamic(source, path, **options)
    return feeds


def minilm_fp16(path: str) -> list[Feed]:
    """all-MiniLM-L6-v2 in float16."""
    onnx.save(_in_float16(onnx.load(_minilm())), path)
    return _minilm_feeds()


def minilm_q4(path: str) -> list[Feed]:
    """all-MiniLM-L6-v2 with MatMulNBits of 4 bits."""
    onnx.save(_in_blocks(_minilm()), path)
    return _minilm_feeds()


def minilm_bnb4(path: str) -> list[Feed]:
    """all-MiniLM-L6-v2 with MatMulBnb4, in NF4 blocks of 64."""
    quantizer = MatMulBnb4Quantizer(onnx.load(_minilm()), MatMulBnb4Quantizer.NF4, 64)
    quantizer.process()
    quantizer.model.save_model_to_file(path)
    return _minilm_feeds()


def minilm_uint8(path: str) -> list[Feed]:
    """all-MiniLM-L6-v2, quantized dynamically with uint8 weights by channel."""
    quantize_dynamic(_minilm(), path, weight_type=QuantType.QUInt8, per_channel=True)
    return _minilm_feeds()


def minilm_nbits8(path: str) -> list[Feed]:
    """all-MiniLM-L6-v2 with MatMulNBits of 8 bits, which also rounds the activations."""
    onnx.save(_in_blocks(_minilm(), bits=8, block_size=128, is_symmetric=False, accuracy_level=4), path)
    return _minilm_feeds()


def minilm_qdq(path: str) -> list[Feed]:
    """all-MiniLM-L6-v2, quantized statically with int8 QDQ pairs around each MatMul."""
    # Scales by channel need opset 13.
    onnx.save(onnx.version_converter.convert_version(onnx.load(_minilm()), 13), path)
    samples = [_sentences(seed, 48, 2) for seed in range(2, 6)]
    options = {"op_types_to_quantize": ["MatMul"], "extra_options": {"MatMulConstBOnly": True}}
    _calibrate(path, path, samples, per_channel=True, **options)
    return _minilm_feeds()


def minilm_o2(path: str) -> list[Feed]:
    """all-MiniLM-L6-v2, fused into Attention, EmbedLayerNormalization, SkipLayerNormalization and BiasGelu."""
    model = optimize_model(_minilm(), "bert", num_heads=12, hidden_size=384, opt_level=1)
    if not model.get_fused_operator_statistics()["Attention"]:
        raise ValueError("no Attention was fused")
    model.save_model_to_file(path)
    return _minilm_feeds()


def minilm_o2_qint8(path: str) -> list[Feed]:
    """minilm-o2, quantized dynamically with int8 weights by channel, which gives QAttention."""
    options = {"reduce_range": True, "extra_options": {"DefaultTensorType": onnx.TensorProto.FLOAT}}
    return _dynamic("minilm-o2", path, weight_type=QuantType.QInt8, per_channel=True, **options)


def resnet18_qdq(path: str) -> list[Feed]:
    """resnet18, quantized statically with QDQ pairs, int8 activations and int8 weights by channel."""
    return _static_classifier("resnet18", path, per_channel=True)


def mobilenetv2_qoperator(path: str) -> list[Feed]:
    """mobilenetv2, quantized statically into QLinear operators with uint8 activations and int8 weights."""
    return _static_classifier("mobilenetv2", path, quant_format=QuantFormat.QOperator, activation_type=QuantType.QUInt8)


def resnet18_dynamic(path: str) -> list[Feed]:
    """resnet18, quantized dynamically with uint8 weights, which gives ConvInteger."""
    return _dynamic("resnet18", path, weight_type=QuantType.QUInt8)


def bilstm_dynamic(path: str) -> list[Feed]:
    """bilstm-tagger, quantized dynamically with int8 weights, which gives DynamicQuantizeLSTM."""
    return _dynamic("bilstm-tagger", path, weight_type=QuantType.QInt8)


def smollm2_q4(path: str) -> list[Feed]:
    """smollm2-decode with MatMulNBits of 4 bits."""
    source, feeds = built("smollm2-decode")
    onnx.save(_in_blocks(source), path)
    return feeds


def smollm2_fp16(path: str) -> list[Feed]:
    """smollm2-decode in float16, except for its norms, whose squares would overflow."""
    source, feeds = built("smollm2-decode")
    model = onnx.load(source)
    norms = [node.name for node in model.graph.node if "norm/" in node.name]
    onnx.save(_in_float16(model, node_block_list=norms), path)
    return feeds
