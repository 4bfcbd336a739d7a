"""Prints how near in meaning each sentence is to a query: `python app.py QUERY SENTENCE...`."""

import sys

import numpy as np
from prepare import model_path, tokenize

import pyort as ort

if len(sys.argv) < 3:
    sys.exit(f"usage: {sys.argv[0]} QUERY SENTENCE...")

session = ort.InferenceSession(model_path())
tokens, mask = tokenize(sys.argv[1:])
feeds = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}
(states,) = session.run(["last_hidden_state"], feeds)

# A text's embedding is the direction of the sum of its tokens' states.
embeddings = (states * mask[:, :, None]).sum(axis=1)
embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
for cosine in embeddings[1:] @ embeddings[0]:
    print(f"{cosine:f}")
