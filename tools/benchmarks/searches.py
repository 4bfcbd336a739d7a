"""Small language models of random weights, as the subgraphs that the search operators of com.microsoft take."""

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

HEADS, HEAD_SIZE = 2, 8
WIDTH = HEADS * HEAD_SIZE
_CACHE = f"float[batch,{HEADS},?,{HEAD_SIZE}]"
_ATTEND = f"com.microsoft.MultiHeadAttention<num_heads = {HEADS}"
_FIXED_CACHE_INPUTS = ", int32[1] past_sequence_length, int32[1] beam_width, int32[batch,?,?] cache_indirection"


def _graph(text: str, vocabulary: int, **shapes: tuple[int, ...]) -> onnx.GraphProto:
    """Weights of the same name are the same in every graph."""
    graph = onnx.parser.parse_graph(text)
    for name, shape in ({"embedding": (vocabulary, WIDTH), "head": (WIDTH, vocabulary)} | shapes).items():
        random = np.random.default_rng(list(name.encode()))
        if any(name in node.input for node in graph.node):
            weights = random.standard_normal(shape, np.float32) * (1 if name == "embedding" else 0.35)
            graph.initializer.append(numpy_helper.from_array(weights, name))
    return graph


def gpt_decoder(vocabulary: int, layers: int = 2) -> onnx.GraphProto:
    cache = f"float[2,batch,{HEADS},?,{HEAD_SIZE}]"
    pasts, presents = ("".join(f", {cache} {name}_{layer}" for layer in range(layers)) for name in ("past", "present"))
    attend = f"com.microsoft.Attention<num_heads = {HEADS}, unidirectional = 1>"
    blocks = " ".join(
        f"a{n}, present_{n} = {attend}(h{n}, qkv{n}, bias, attention_mask, past_{n}) "
        f"s{n} = Add(h{n}, a{n}) h{n + 1} = LayerNormalization(s{n}, gain)"
        for n in range(layers)
    )
    text = f"""decoder (int32[batch,?] input_ids, int32[batch,?] position_ids, int32[batch,?] attention_mask {pasts})
        => (float[batch,?,{vocabulary}] logits {presents}) <float[{WIDTH}] gain = {{{", ".join("1" * WIDTH)}}}> {{
        words = Gather(embedding, input_ids) where = Gather(places, position_ids) h0 = Add(words, where)
        {blocks}
        logits = MatMul(h{layers}, head)
    }}"""
    projections = {f"qkv{layer}": (WIDTH, 3 * WIDTH) for layer in range(layers)}
    return _graph(text, vocabulary, places=(256, WIDTH), bias=(3 * WIDTH,), **projections)


def _decoding(tokens: str, pasts: str, cross: str, mask: str, attend: str = f"{_ATTEND}, unidirectional = 1") -> str:
    return f"""
        words = Gather(embedding, {tokens}) query = MatMul(words, mixer)
        own, present_key_self_0, present_value_self_0 = {attend}>(query, words, words {pasts})
        state = Add(words, own)
        seen = {_ATTEND}>(state, {cross}_key_cross_0, {cross}_value_cross_0, "", {mask})
        both = Add(state, seen) logits = MatMul(both, head)"""


def _self_caches(kind: str, prefix: str) -> str:
    return f"{_CACHE} {prefix}_key_{kind}_0, {_CACHE} {prefix}_value_{kind}_0"


def encoder(vocabulary: int, *, is_whisper: bool, decodes: bool = True) -> onnx.GraphProto:
    """One that `decodes` also takes the prompt, and gives the first logits."""
    inputs = f"float[batch,{WIDTH},?] encoder_input_ids"
    reading = "encoder_hidden_states = Transpose<perm = [0,2,1]>(encoder_input_ids)"
    if not is_whisper:
        inputs = "int32[batch,?] encoder_input_ids, int32[batch,?] encoder_attention_mask"
        reading = "encoder_hidden_states = Gather(embedding, encoder_input_ids)"
    outputs, decoding = _self_caches("cross", "present"), ""
    if decodes:
        inputs += ", int32[batch,?] decoder_input_ids"
        states = f"float[batch,?,{WIDTH}] encoder_hidden_states"
        outputs = f"float[batch,?,{vocabulary}] logits, {states}, {_self_caches('self', 'present')}, {outputs}"
        decoding = _decoding("decoder_input_ids", "", "present", '""' if is_whisper else "encoder_attention_mask")
    text = f"""encoder ({inputs}) => ({outputs}) <int64[4] by_head = {{0, 0, {HEADS}, {HEAD_SIZE}}}> {{
        {reading}
        heads = Reshape(encoder_hidden_states, by_head)
        present_key_cross_0 = Transpose<perm = [0,2,1,3]>(heads)
        present_value_cross_0 = Sin(present_key_cross_0)
        {decoding}
    }}"""
    return _graph(text, vocabulary, mixer=(WIDTH, WIDTH))


def cross_decoder(
    vocabulary: int, *, is_whisper: bool, takes_states: bool = False, has_fixed_caches: bool = False
) -> onnx.GraphProto:
    inputs = "int32[batch,1] input_ids" + ("" if is_whisper else ", int32[batch,?] encoder_attention_mask")
    inputs += f", float[batch,?,{WIDTH}] encoder_hidden_states" * takes_states
    inputs += f", {_self_caches('self', 'past')}, {_self_caches('cross', 'past')}"
    inputs += _FIXED_CACHE_INPUTS * has_fixed_caches
    pasts, attend = ', "", "", "", past_key_self_0, past_value_self_0', _ATTEND
    if has_fixed_caches:
        pasts = ', "", "", past_key_self_0, past_value_self_0, past_sequence_length, beam_width, cache_indirection'
        attend = _ATTEND.replace("Multi", "DecoderMaskedMulti") + ", past_present_share_buffer = 1"
    text = f"""decoder ({inputs}) => (float[batch,1,{vocabulary}] logits, {_self_caches("self", "present")}) {{
        {_decoding("input_ids", pasts, "past", '""' if is_whisper else "encoder_attention_mask", attend)}
    }}"""
    return _graph(text, vocabulary, mixer=(WIDTH, WIDTH))
