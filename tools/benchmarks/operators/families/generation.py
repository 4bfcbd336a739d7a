"""Searches for token sequences, and the layers that single families of language models use."""

import numpy as np

from benchmarks.operators.cases import Tensor, fed, floats, integers, node, weights
from benchmarks.searches import WIDTH, cross_decoder, encoder, gpt_decoder

VOCABULARY, TOKENS = 8000, (4, 128)
PROMPT = integers(4, VOCABULARY, 1, 6).of("int32")
LENGTHS, BEAMS = [fed(np.int32([8]), np.int32([38]))] * 2, (np.int32([4]), np.int32([1]), np.float32([1]))
SPECIAL = {"eos_token_id": 3, "pad_token_id": 1}
GPT = {"decoder": gpt_decoder(VOCABULARY), **SPECIAL}
WHISPER = {"encoder": encoder(VOCABULARY, is_whisper=True), "decoder": cross_decoder(VOCABULARY, is_whisper=True)}
STREAMS, GATES, FEATURES = floats(1, TOKENS, 4, 256), floats(1, TOKENS, 4), floats(1, TOKENS, 256)
HASHING = [3, 5, 7], [1009, 1013, 1019, 1021]
NGRAMS = {"max_ngram_size": 3, "n_head_per_ngram": 2, "pad_id": 0, "outputs": 2}
BOUNDS = fed(np.int32([0, 1, 4]), np.int32([0, 50, 128]))
# Each block of Q8_0 starts with its scale, whose bits these keep small.
Q8_0 = Tensor(lambda random, shape: random.integers(0, 40, shape), (2000, 16 * 34), "uint8").constant

CASES = [
    node("ms.GreedySearch", PROMPT, *LENGTHS, **GPT),
    node("ms.Sampling", PROMPT, *LENGTHS, top_p=0.5, min_tokens_to_keep=1, **GPT),
    node("ms.BeamSearch", PROMPT, *LENGTHS, *BEAMS, **GPT),
    node(
        "ms.WhisperBeamSearch", floats(1, WIDTH, 50), *LENGTHS, *BEAMS, decoder_start_token_id=2, **WHISPER, **SPECIAL
    ),
    node("ms.BifurcationDetector", integers(0, 50, TOKENS), integers(0, 50, 3), fed([0]), outputs=2),
    node("ms.BranchwiseRMSNorm", STREAMS, weights(4, 256)),
    node("ms.HyperConnectionPreMix", STREAMS, GATES),
    node("ms.HyperConnectionPostMix", STREAMS, FEATURES, GATES, floats(1, TOKENS, 4, 4)),
    node("ms.MoEGroupRouter", floats(TOKENS, 64), weights(64), top_k=4, n_group=8, topk_group=2),
    node("ms.EngramGate", STREAMS, STREAMS, FEATURES, weights(4, 256), weights(4, 256)),
    node("ms.NGramHashMapping", integers(0, 2000, 1, TOKENS), *HASHING, **NGRAMS),
    node("ms.VarlenNGramHashMapping", integers(0, 2000, TOKENS), *HASHING, BOUNDS, **NGRAMS),
    node(
        "ms.VarlenCausalConvWithState",
        floats(TOKENS, 512),
        weights(512, 1, 4),
        BOUNDS,
        None,
        floats(2, 512, 3),
        outputs=2,
    ),
    node("ms.GatherPacked", Q8_0, integers(0, 2000, 1, TOKENS), K=512, packed_type=8, output_dtype=1),
    node(
        "ms.AttnLSTM",
        *(floats((2, 32), 1, 64), weights(1, 256, 128), weights(1, 256, 64), *[None] * 5),
        *(weights(1, 64, 64), weights(1, 64, 64), weights(1, 64), floats(1, 20, 64)),
        hidden_size=64,
    ),
    node(
        "ms.WordConvEmbedding",
        integers(1, 60, TOKENS, 12).of("int32"),
        weights(64, 1, 3, 16),
        weights(64),
        weights(60, 16),
    ),
    node(
        "ms.MaxpoolWithMask",
        floats(1, 16, TOKENS, 32),
        integers(1, 2, 1, 1, TOKENS, 32).of("int32"),
        kernel_shape=[2, 2],
    ),
    node("ms.SampleOp", FEATURES),
]
