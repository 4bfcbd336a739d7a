"""The operators that generate text by calling a decoder in a loop. The searches are in `ops/generation`."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyort.base.errors import InvalidArgument, InvalidGraph, NotImplementedFeature
from pyort.memory.element_types import FLOAT32, INT32
from pyort.ops.generation import beams
from pyort.ops.generation.constraints import Constraints, TimestampTokens
from pyort.ops.generation.decoders import CrossDecoder, Decoder, GptDecoder
from pyort.ops.generation.sampling import Sampler, extend_each
from pyort.ops.microsoft import MICROSOFT
from pyort.ops.operands import Array, Body, Floating, Integer, Numeric
from pyort.ops.registry import op
from pyort.ops.rules import require_rank
from pyort.ops.standard.attention_core import require_shape
from pyort.ops.standard.patterns import only_element

GPT, T5, WHISPER = range(3)
MAX_LENGTH, MAX_BEAMS = 1 << 20, 1024
_TIMESTAMPS = 1  # This `logits_processor` applies Whisper's rules.
_TRAITS: dict[str, Any] = {"domain": MICROSOFT, "dtype": lambda *_, **__: [INT32, *[FLOAT32] * 4]}


def _number(x: Array | None, name: str, default: Any = None) -> Any:
    return default if x is None else only_element(x, name)


def _count(x: Array, name: str, least: int, most: int) -> int:
    if not least <= (count := _number(x, name)) <= most:
        raise InvalidArgument(f"expected {name} from {least} to {most}, got {count}")
    return count


def _decoder(
    source: Array,
    max_length: Array,
    mask: Array | None,
    forced: Array | None = None,
    *,
    model_type: int,
    encoder: Body | None,
    init_decoder: Body | None,
    decoder: Body,
    decoder_start_token_id: int,
    pad_token_id: int,
    **_: Any,
) -> tuple[Decoder, int]:
    """Checks the prompt, and gives the model's decoder and the length of the results."""
    if model_type not in (GPT, T5, WHISPER) or (model_type != GPT and encoder is None):
        raise InvalidGraph(
            f"expected the model_type 0 (GPT), or 1 (T5) or 2 (Whisper) and an encoder, got {model_type}"
        )
    require_rank(source, 3 if model_type == WHISPER else 2, "input_ids")
    if not source.size or (model_type != WHISPER and source.dtype != INT32):
        raise InvalidArgument(f"expected input_ids of int32 that are not empty, got {source.dtype}{list(source.shape)}")
    if model_type != WHISPER:
        require_shape(mask, source.shape, "attention_mask")
    prompt = source if model_type == GPT else np.full((len(source), 1), decoder_start_token_id, INT32)
    if model_type == WHISPER and forced is not None:
        require_shape(forced, (len(source), None), "decoder_input_ids")
        prompt = forced.astype(INT32)
    length = _count(max_length, "max_length", prompt.shape[1] + 1, MAX_LENGTH)
    if model_type == GPT or encoder is None:
        return GptDecoder(decoder, init_decoder, source, mask, pad_token_id, length), length
    if model_type == T5 and mask is None:  # Padding on the right may be the source's last token, so it counts.
        mask = np.logical_or.accumulate(source != pad_token_id, 1).astype(INT32)
    return CrossDecoder(encoder, decoder, source, mask if model_type == T5 else None, prompt, length), length


def _constraints(
    min_length: Array | None, penalty: Array | None, *masks: Array | None, eos_token_id: int, **attributes: Any
) -> Constraints:
    repetition_penalty = _number(penalty, "repetition_penalty", 1.0)
    if not repetition_penalty > 0:
        raise InvalidArgument(f"expected a positive repetition_penalty, got {repetition_penalty}")
    sizes = attributes["vocab_size"], _number(min_length, "min_length", 0)
    return Constraints(eos_token_id, *sizes, repetition_penalty, attributes["no_repeat_ngram_size"], masks[0], masks[1])


def _search_beams(
    model: tuple[Decoder, int],
    constraints: Constraints,
    num_beams: Array,
    num_return_sequences: Array,
    length_penalty: Array | None,
    *,
    early_stopping: int,
    pad_token_id: int,
    output_count: int,
    **_: Any,
) -> beams.Result:
    width = _count(num_beams, "num_beams", 1, MAX_BEAMS)
    returned = _count(num_return_sequences, "num_return_sequences", 1, width)
    penalty, stops_early = _number(length_penalty, "length_penalty", 1.0), bool(early_stopping)
    settings = beams.Settings(width, returned, model[1], penalty, stops_early, pad_token_id, output_count > 2)
    return beams.beam_search(model[0], constraints, settings)


def _attributes(arguments: dict[str, Any], definition: Any) -> dict[str, Any]:
    """Picks a definition's keywords from its `locals()`."""
    code = definition.__code__
    return {name: arguments[name] for name in code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]}


@op("BeamSearch", **_TRAITS)
def beam_search(
    input_ids: Numeric,
    max_length: Integer,
    min_length: Integer | None,
    num_beams: Integer,
    num_return_sequences: Integer,
    length_penalty: Floating | None = None,
    repetition_penalty: Floating | None = None,
    vocab_mask: Integer | None = None,
    prefix_vocab_mask: Integer | None = None,
    attention_mask: Integer | None = None,
    decoder_input_ids: Integer | None = None,
    logits_processor: Integer | None = None,
    *,
    decoder: Body,
    eos_token_id: int,
    pad_token_id: int,
    encoder: Body | None = None,
    init_decoder: Body | None = None,
    model_type: int = GPT,
    decoder_start_token_id: int = -1,
    no_repeat_ngram_size: int = 0,
    early_stopping: int = 0,
    vocab_size: int = -1,
    output_count: int,
) -> tuple[Array | None, ...]:
    attributes = _attributes(locals(), beam_search)
    stepper = _decoder(input_ids, max_length, attention_mask, decoder_input_ids, **attributes)
    constraints = _constraints(min_length, repetition_penalty, vocab_mask, prefix_vocab_mask, **attributes)
    return _search_beams(stepper, constraints, num_beams, num_return_sequences, length_penalty, **attributes)[:3]


@op("WhisperBeamSearch", **_TRAITS)
def whisper_beam_search(
    input_ids: Floating,
    max_length: Integer,
    min_length: Integer | None,
    num_beams: Integer,
    num_return_sequences: Integer,
    length_penalty: Floating | None = None,
    repetition_penalty: Floating | None = None,
    vocab_mask: Integer | None = None,
    prefix_vocab_mask: Integer | None = None,
    attention_mask: Integer | None = None,
    decoder_input_ids: Integer | None = None,
    logits_processor: Integer | None = None,
    cross_qk_layer_head: Integer | None = None,
    extra_decoding_ids: Integer | None = None,  # ONNX Runtime ignores them too, on a CPU.
    temperature: Floating | None = None,
    *,
    decoder: Body,
    encoder: Body,
    eos_token_id: int,
    pad_token_id: int,
    init_decoder: Body | None = None,
    model_type: int = WHISPER,
    decoder_start_token_id: int = -1,
    translate_token_id: int = -1,
    transcribe_token_id: int = -1,
    start_of_lm_token_id: int = -1,
    no_speech_token_id: int = -1,
    no_timestamps_token_id: int = -1,
    beginning_timestamp_token_id: int = -1,
    no_repeat_ngram_size: int = 0,
    early_stopping: int = 0,
    vocab_size: int = -1,
    decoder_output_cross_qk: int = 0,
    output_count: int,
) -> tuple[Array | None, ...]:
    attributes = _attributes(locals(), whisper_beam_search)
    if decoder_output_cross_qk:
        raise NotImplementedFeature("decoder_output_cross_qk is for GPUs only; export the model without it")
    stepper = _decoder(input_ids, max_length, attention_mask, decoder_input_ids, **attributes)
    constraints = _constraints(min_length, repetition_penalty, vocab_mask, prefix_vocab_mask, **attributes)
    constraints = constraints._replace(temperature=_number(temperature, "temperature", 1.0))
    if _number(logits_processor, "logits_processor") == _TIMESTAMPS:
        never = no_timestamps_token_id, start_of_lm_token_id
        only_in_prompt = decoder_start_token_id, translate_token_id, transcribe_token_id
        tokens = TimestampTokens(beginning_timestamp_token_id, never, only_in_prompt)
        constraints = constraints._replace(timestamps=tokens)
    result = _search_beams(stepper, constraints, num_beams, num_return_sequences, length_penalty, **attributes)
    first = result.first_log_probabilities
    is_known = 0 <= no_speech_token_id < first.shape[1]
    return *result[:3], None, np.exp(first[:, no_speech_token_id]) if is_known else np.zeros(len(first), FLOAT32)


@op("GreedySearch", **_TRAITS)
def greedy_search(
    input_ids: Integer,
    max_length: Integer,
    min_length: Integer | None = None,
    repetition_penalty: Floating | None = None,
    vocab_mask: Integer | None = None,
    prefix_vocab_mask: Integer | None = None,
    attention_mask: Integer | None = None,
    *,
    decoder: Body,
    eos_token_id: int,
    pad_token_id: int,
    encoder: Body | None = None,
    init_decoder: Body | None = None,
    model_type: int = GPT,
    decoder_start_token_id: int = -1,
    no_repeat_ngram_size: int = 0,
    vocab_size: int = -1,
) -> Array:
    attributes = _attributes(locals(), greedy_search)
    stepper, length = _decoder(input_ids, max_length, attention_mask, **attributes)
    constraints = _constraints(min_length, repetition_penalty, vocab_mask, prefix_vocab_mask, **attributes)
    return extend_each(stepper, constraints, lambda scores: scores.argmax(1), length, pad_token_id)[0]


@op("Sampling", **_TRAITS)
def sampling(
    input_ids: Integer,
    max_length: Integer,
    min_length: Integer | None = None,
    repetition_penalty: Floating | None = None,
    vocab_mask: Integer | None = None,
    prefix_vocab_mask: Integer | None = None,
    attention_mask: Integer | None = None,
    presence_mask: Integer | None = None,
    seed: Integer | None = None,
    *,
    decoder: Body,
    eos_token_id: int,
    pad_token_id: int,
    encoder: Body | None = None,
    init_decoder: Body | None = None,
    model_type: int = GPT,
    decoder_start_token_id: int = -1,
    no_repeat_ngram_size: int = 0,
    vocab_size: int = -1,
    temperature: float = 1.0,
    top_p: float = 0.0,
    filter_value: float = -1e20,
    min_tokens_to_keep: int = 0,
    presence_penalty: float = 0.0,
    custom: int = 0,
) -> tuple[Array, Array]:
    attributes = _attributes(locals(), sampling)
    stepper, length = _decoder(input_ids, max_length, attention_mask, **attributes)
    constraints = _constraints(min_length, repetition_penalty, vocab_mask, prefix_vocab_mask, **attributes)
    first_number = 0 if seed is None else _count(seed, "seed", 0, 2**31 - 1)
    sampler = Sampler(first_number, top_p, min_tokens_to_keep, filter_value, from_the_top=bool(custom))

    def choose(scores: Array) -> Array:
        if presence_mask is not None and presence_penalty:
            require_shape(presence_mask, scores.shape, "presence_mask")
            scores -= presence_mask.astype(FLOAT32) * FLOAT32.type(presence_penalty)
        return sampler(scores)

    return extend_each(stepper, constraints._replace(temperature=temperature), choose, length, pad_token_id)
