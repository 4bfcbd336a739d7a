"""SmolLM2-135M through an unmodified onnxruntime-genai. The first use installs torch and builds the models."""

import json
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks.installs import cached_folder, python_packages, run_client

PROMPT_TOKENS, DECODED_TOKENS = 96, 32
GENAI = "onnxruntime-genai==0.18.0"
REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
_BUILDER_NEEDS = ("transformers==5.27.1", "onnx-ir==1.2.0")
STORY = (
    "The lighthouse stood on a rock at the mouth of the bay, and for forty years the same keeper had climbed its "
    "stairs every evening to light the lamp. He knew each ship that passed by the sound of its engine, and he wrote "
    "their names in a book that nobody else had ever read. One morning in winter, after a storm that had lasted for "
    "three days, he found a small wooden boat on the beach below the tower. There was nobody in it, but under the seat "
    "lay a box, and in the box there was a letter with his own name on it. He carried it up the stairs, and read it."
)


def torch_packages() -> Path:
    return python_packages("torch==2.13.0", with_dependencies=True)


def builder_packages() -> list[Path]:
    """What reading the model's published weights takes."""
    return [python_packages(*_BUILDER_NEEDS, with_dependencies=True), torch_packages()]


def built(name: str, precision: str, *extra_options: str, provider: str = "cpu") -> Path:
    """A folder for genai: model.onnx, its external data, the tokenizer and genai_config.json."""

    def build(folder: Path) -> None:
        packages = python_packages(GENAI), *builder_packages()
        with tempfile.TemporaryDirectory(dir=folder.parent) as downloads:
            options = ["-m", REPOSITORY, "-o", folder, "-c", downloads, "-e", provider, "-p", precision]
            builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
            options += ["--extra_options", "hf_token=false", *extra_options]
            run_client("onnxruntime", [*builder, *options], *packages)

    return cached_folder(name, build)


def smollm2_float32() -> Path:
    return built("smollm2_float32", "fp32")


def smollm2_int4() -> Path:
    return built("smollm2_int4", "int4")


class Storyteller:
    """Continues one prompt greedily, on whichever runtime genai finds."""

    def __init__(self, folder: str, threads: int) -> None:
        import onnxruntime_genai as genai

        self._genai = genai
        config = genai.Config(folder)
        config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
        started = perf_counter()
        self._model = genai.Model(config)
        self.load_seconds = perf_counter() - started
        self._prompt = genai.Tokenizer(self._model).encode(STORY)[:PROMPT_TOKENS]
        assert len(self._prompt) == PROMPT_TOKENS
        length = PROMPT_TOKENS + 1 + DECODED_TOKENS  # the prompt's own run gives the first new token
        self._parameters = genai.GeneratorParams(self._model)
        self._parameters.set_search_options(do_sample=False, min_length=length, max_length=length)

    def choices(self) -> list[tuple[int, int, float]]:
        """For each new token: that token, the runner-up, and the difference of their logits."""
        generator, found = self._genai.Generator(self._model, self._parameters), []
        generator.append_tokens(self._prompt)
        for _ in range(DECODED_TOKENS):
            logits = generator.get_logits().ravel()
            second, best = np.argsort(logits)[-2:]
            generator.generate_next_token()
            found.append((int(generator.get_next_tokens()[0]), int(second), float(logits[best] - logits[second])))
        return found

    def tell(self, decoded: int = DECODED_TOKENS) -> tuple[np.ndarray, np.ndarray, dict[str, float]]:
        """The new tokens, the logits of the first, and the seconds for the prompt and for a decoded token."""
        generator = self._genai.Generator(self._model, self._parameters)
        started = perf_counter()
        generator.append_tokens(self._prompt)
        logits = generator.get_logits()
        generator.generate_next_token()
        prompted = perf_counter()
        for _ in range(decoded):
            generator.generate_next_token()
        seconds = {"prompt": prompted - started, "decode": (perf_counter() - prompted) / max(decoded, 1)}
        return np.array(generator.get_sequence(0)[PROMPT_TOKENS:]), logits, seconds
