"""Downloads MiniLM and its tokenizer, once. `python prepare.py QUERY SENTENCE...` prints what app.c reads."""

import os
import sys

import numpy as np
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from tokenizers import Padding, Tokenizer, Truncation

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256  # the rest of a longer text is left out


def fetch(file: str) -> str:
    cached = try_to_load_from_cache(REPOSITORY, file)
    try:
        return cached if isinstance(cached, str) else hf_hub_download(REPOSITORY, file)
    except Exception as error:  # the hub's client has several, by cause and by version
        sys.exit(f"can't download {file} of {REPOSITORY}: {error}")


def model_path() -> str:
    return fetch("onnx/model.onnx")


def tokenize(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The token numbers, padded to one length, and the mask that is 0 on the padding."""
    tokenizer = Tokenizer.from_file(fetch("tokenizer.json"))
    tokenizer.truncation, tokenizer.padding = Truncation(max_length=MAX_TOKENS), Padding()
    rows = tokenizer.compile().encode_batch([os.fsencode(text).decode(errors="replace") for text in texts])
    return np.array([row.ids for row in rows], np.int64), np.array([row.attention_mask for row in rows], np.int64)


if __name__ == "__main__":
    print(model_path())
    for tokens, mask in zip(*tokenize(sys.argv[1:])):
        print(mask.sum(), *tokens[mask == 1])
