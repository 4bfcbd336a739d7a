"""A generation loop on llama.cpp or on a session: a prompt, then one token at a time, with the cache kept in place.

The loop reads its tokens from a text, since sampled ones would part at a close call and could no longer be compared.
"""

import logging
import pickle
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from benchmarks.language_models import DECODED_TOKENS, PROMPT_TOKENS
from benchmarks.llama import building

LLAMA_CPP = "llama.cpp"
_CAPACITY = 256  # llama.cpp rounds the length of its cache up to a multiple of this.
HEAD_WIDTH = 64  # The ONNX models leave this dimension of their caches open.
_FLOATS = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class Decoder(Protocol):
    def clear(self) -> None:
        """Forgets all tokens."""

    def append(self, tokens: Sequence[int]) -> np.ndarray:
        """Adds the tokens to the cache, and returns a float32 copy of the last one's logits."""


class LlamaDecoder:
    """Calls llama.cpp's C API, so that the binding's own bookkeeping is not timed."""

    def __init__(self, path: Path, threads: int) -> None:
        import llama_cpp as api

        logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
        api.llama_backend_init()
        model = api.llama_model_load_from_file(bytes(path), api.llama_model_default_params())
        if not model:
            raise RuntimeError(f"llama.cpp could not load {path}")
        options = api.llama_context_default_params()
        options.n_ctx, options.n_threads, options.n_threads_batch = _CAPACITY, threads, threads
        self._api, self._context = api, api.llama_init_from_model(model, options)
        self._vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))

    def clear(self) -> None:
        self._api.llama_memory_clear(self._api.llama_get_memory(self._context), False)

    def append(self, tokens: Sequence[int]) -> np.ndarray:
        api = self._api
        array = (api.llama_token * len(tokens))(*tokens)
        # Such a batch asks for the logits of its last token only.
        if status := api.llama_decode(self._context, api.llama_batch_get_one(array, len(tokens))):
            raise RuntimeError(f"llama_decode returned {status}")
        return np.ctypeslib.as_array(api.llama_get_logits_ith(self._context, -1), [self._vocabulary]).copy()


class SessionDecoder:
    """Binds each layer's past and present to one buffer, as onnxruntime-genai does."""

    def __init__(self, runtime: Any, session: Any) -> None:
        self._session, self._binding, self._length = session, session.io_binding(), 0
        self._mask = np.ones((1, _CAPACITY), np.int64)
        ports = {port.name: port for port in (*session.get_inputs(), *session.get_outputs())}
        self._logits = np.empty((1, 1, ports["logits"].shape[-1]), _FLOATS[ports["logits"].type])
        self._binding.bind_ortvalue_output("logits", runtime.OrtValue.ortvalue_from_numpy(self._logits))
        self._caches = []
        for name, port in ports.items():
            if name.startswith("past_key_values"):
                self._caches.append(np.zeros((1, port.shape[1], _CAPACITY, HEAD_WIDTH), _FLOATS[port.type]))
                cache = runtime.OrtValue.ortvalue_from_numpy(self._caches[-1])
                self._binding.bind_ortvalue_input(name, cache)
                self._binding.bind_ortvalue_output(name.replace("past_key_values", "present"), cache)

    def clear(self) -> None:
        self._length = 0

    def append(self, tokens: Sequence[int]) -> np.ndarray:
        self._length += len(tokens)
        self._binding.bind_cpu_input("input_ids", np.array([tokens], np.int64))
        self._binding.bind_cpu_input("attention_mask", self._mask[:, : self._length])
        self._session.run_with_iobinding(self._binding)
        return self._logits.ravel().astype(np.float32)


def generate(decoder: Decoder, tokens: Sequence[int]) -> tuple[np.ndarray, list[float]]:
    """The logits after the prompt and after each later token, and the seconds for a token of each of the two phases."""
    decoder.clear()
    started = perf_counter()
    logits = [decoder.append(tokens[:PROMPT_TOKENS])]
    prompted = perf_counter()
    logits += [decoder.append([token]) for token in tokens[PROMPT_TOKENS:]]
    seconds = [(prompted - started) / PROMPT_TOKENS, (perf_counter() - prompted) / (len(tokens) - PROMPT_TOKENS)]
    return np.stack(logits), seconds


def story() -> list[int]:
    """The text starts again if it ends too soon."""
    return np.resize(building.story_tokens(), PROMPT_TOKENS + DECODED_TOKENS).tolist()


class GenerationRunner:
    """A `worker.Runner` whose two sizes are a token of the prompt and a decoded token."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder, self._tokens = decoder, story()

    def start(self, times_loading: bool) -> dict[str, float]:
        self.warm_up()
        return {}

    def warm_up(self) -> list[tuple[float, int]]:
        return [(seconds, 1) for seconds in self.burst(0, [], 1)]

    def burst(self, seconds: float, repeats: list[int], callers: int) -> list[float]:
        passes: list[list[float]] = []
        end = perf_counter() + seconds
        while not passes or perf_counter() < end:
            self._logits, times = generate(self._decoder, self._tokens)
            passes.append(times)
        return np.median(passes, axis=0).tolist()

    def save_outputs(self, path: str) -> None:
        """The phases take different kernels, so each is an output of its own."""
        Path(path).write_bytes(pickle.dumps([self._logits[:1], self._logits[1:]]))
