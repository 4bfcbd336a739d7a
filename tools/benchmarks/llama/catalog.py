"""The formats in which both runtimes get SmolLM2's weights."""

from pathlib import Path
from typing import NamedTuple

from benchmarks.language_models import built


class Format(NamedTuple):
    """A type of GGUF file, and the arguments with which genai's builder makes the ONNX model that is raced against it.

    `tolerance` is the most by which logits may differ from the float32 model's, as a share of their Euclidean norm.
    """

    gguf_type: str
    precision: str
    tolerance: float
    options: tuple[str, ...] = ()
    provider: str = "cpu"

    @property
    def name(self) -> str:
        return f"{self.gguf_type} against {self.precision}"

    def onnx(self) -> Path:
        """The model computes the logits of the last token only, as llama.cpp does."""
        name, options = f"smollm2_last_logits_{self.precision}", ("prune_lm_head=true", *self.options)
        return built(name, self.precision, *options, provider=self.provider) / "model.onnx"


FLOAT32 = Format("F16", "fp32", 1e-2)

FORMATS = [
    # A Q4_0 file keeps 8 bits for the output head. The builder misnames such a head when the embedding shares it.
    Format("Q4_0", "int4", 0.35, ("matmul_mixed_precision=last_matmul:int8", "shared_embeddings=false")),
    Format("Q8_0", "int8", 0.08),
    # For the CPU, the builder's float16 model lacks GroupQueryAttention, and so would copy its cache for each token.
    Format("F16", "fp16", 1e-2, provider="cuda"),
    FLOAT32,
]

BY_NAME = {weights.name: weights for weights in FORMATS}
