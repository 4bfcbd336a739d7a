"""The searches give ONNX Runtime's tokens, on small models and over their settings."""

import numpy as np
import onnx
import pytest

from benchmarks.searches import WIDTH, cross_decoder, encoder, gpt_decoder
from pyort.base.errors import InvalidArgument
from pyort.kernels._native import ffi
from pyort.ops.generation.scores import Scores
from support.microsoft import Draw
from support.models import assert_same, node_model, open_session, run_all, run_model, run_on_onnxruntime

VOCABULARY, END, PAD = 13, 3, 1


def one(number, dtype=np.int32):
    return np.array([number], dtype)


def search_model(name, inputs, outputs=1, **attributes):
    attributes = {"eos_token_id": END, "pad_token_id": PAD} | attributes
    model, feeds = node_model(name, inputs, domain="com.microsoft", outputs=outputs, opset=17, **attributes)
    for index, port in enumerate(model.graph.output):
        port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT if index else onnx.TensorProto.INT32
    return model, feeds


def agrees(name, inputs, outputs=1, **attributes):
    model, feeds = search_model(name, inputs, outputs, **attributes)
    expected = run_on_onnxruntime(model, feeds)
    actual = run_model(model, feeds)
    if name in ("GreedySearch", "Sampling"):  # ONNX Runtime writes nothing after the step at which the last one ends.
        expected[0][:, np.flatnonzero((actual[0] != PAD).any(0))[-1] + 2 :] = PAD
    assert_same(actual, expected, 1e-4, 1e-4)
    return expected


def prompts(draw):
    ids = draw.integers(0, VOCABULARY, draw.choice(1, 2, 3), draw.choice(2, 5))
    ids[0, 0], ids[:, -1] = PAD, 5
    return ids


def limits(draw, batch, vocabulary=VOCABULARY):
    """The repetition penalty, and the two masks of the vocabulary."""
    masks = [np.int32(draw.integers(0, 6, *shape) > 0) for shape in ((vocabulary,), (batch, vocabulary))]
    return draw.maybe(one(draw.choice(0.8, 1.5), np.float32)), *map(draw.maybe, masks)


def beam_inputs(draw, source, vocabulary=VOCABULARY):
    beams = draw.choice(1, 2, 4)
    sizes = one(draw.choice(8, 20)), one(draw.choice(0, 7)), one(beams), one(draw.choice(1, beams))
    return [source, *sizes, one(draw.choice(1, 0, 0.6, 2), np.float32), *limits(draw, len(source), vocabulary)]


def beam_attributes(draw):
    return {"early_stopping": draw.choice(0, 0, 1), "no_repeat_ngram_size": draw.choice(0, 0, 2, 3)}


@pytest.mark.parametrize("seed", [0, 1, 2, 22])
class TestSettings:
    def test_beams_of_gpt(self, seed):
        draw = Draw(seed)
        ids, graphs = prompts(draw), {"decoder": gpt_decoder(VOCABULARY)}
        graphs |= draw.choice({}, {"init_decoder": gpt_decoder(VOCABULARY)})
        inputs = [*beam_inputs(draw, ids), draw.maybe(np.ones_like(ids))]
        agrees("BeamSearch", inputs, 2, **graphs, **beam_attributes(draw))

    def test_beams_of_t5(self, seed):
        draw = Draw(seed)
        ids, decodes = prompts(draw), draw.choice(False, True)
        graphs = {"encoder": encoder(VOCABULARY, is_whisper=False, decodes=decodes)}
        graphs["decoder"] = cross_decoder(VOCABULARY, is_whisper=False, takes_states=decodes and draw.choice(0, 1))
        inputs = [*beam_inputs(draw, ids), draw.maybe(np.int32(ids != 2))]
        agrees("BeamSearch", inputs, 2, model_type=1, decoder_start_token_id=2, **graphs, **beam_attributes(draw))

    def test_beams_of_whisper(self, seed):
        draw, vocabulary = Draw(seed), 80
        audio = draw.floats(draw.choice(1, 2), WIDTH, 6)
        graphs = {"encoder": encoder(vocabulary, is_whisper=True)}
        graphs["decoder"] = cross_decoder(vocabulary, is_whisper=True)
        forced = draw.maybe(np.int32([[4, 6, draw.choice(7, 20)]] * len(audio)))
        inputs = [*beam_inputs(draw, audio, vocabulary), None, forced, one(draw.choice(0, 1, 1))]
        inputs += [None, draw.maybe(np.int32([[9]] * len(audio))), draw.maybe(one(0.7, np.float32))]
        names = "decoder_start", "translate", "transcribe", "start_of_lm", "no_speech", "no_timestamps"
        tokens = {f"{name}_token_id": token for token, name in enumerate(names, 14)}
        tokens |= {"beginning_timestamp_token_id": 20, "eos_token_id": 13}
        tokens |= beam_attributes(draw)
        expected = agrees("WhisperBeamSearch", inputs, 2, **graphs, **tokens)
        # ONNX Runtime runs caches of a fixed size only on a GPU.
        graphs["decoder"] = cross_decoder(vocabulary, is_whisper=True, has_fixed_caches=True)
        assert_same(run_model(*search_model("WhisperBeamSearch", inputs, 2, **graphs, **tokens)), expected, 1e-4, 1e-4)

    def test_greedy_search(self, seed):
        draw = Draw(seed)
        ids = prompts(draw)
        inputs = [ids, one(20), one(draw.choice(0, 9)), *limits(draw, len(ids)), draw.maybe(np.ones_like(ids))]
        agrees("GreedySearch", inputs, decoder=gpt_decoder(VOCABULARY), no_repeat_ngram_size=draw.choice(0, 1, 2))

    def test_sampling(self, seed):
        draw = Draw(seed)
        ids = prompts(draw)
        inputs = [ids, one(20), one(draw.choice(0, 9)), *limits(draw, len(ids)), None, None, draw.maybe(one(seed))]
        settings = {"temperature": draw.choice(1.0, 0.7), "top_p": draw.choice(0.3, 0.9, 1.0)}
        settings |= {"min_tokens_to_keep": draw.choice(0, 1, 3), "custom": draw.choice(0, 1)}
        agrees("Sampling", inputs, decoder=gpt_decoder(VOCABULARY), **settings)


def test_the_scores_of_each_step():
    inputs = [np.int32([[5, 6], [7, 8]]), one(6), one(6), one(3), one(2), one(1, np.float32)]
    assert agrees("BeamSearch", inputs, 3, decoder=gpt_decoder(VOCABULARY))[2].shape == (4, 2, 3, VOCABULARY)


def test_the_presence_penalty_keeps_tokens_away():
    present = np.int32([np.arange(VOCABULARY) != 7])
    inputs = [np.int32([[5, 6]]), one(6), None, None, None, None, None, present]
    model, feeds = search_model("Sampling", inputs, decoder=gpt_decoder(VOCABULARY), top_p=1.0, presence_penalty=99.0)
    assert run_model(model, feeds)[0].tolist() == [[5, 6, 7, 7, 7, 7]]


@pytest.mark.parametrize("kind", ["random", "equal", "one huge", "NaN"])
def test_the_best_of_a_large_vocabulary(kind):
    scores = Scores(1, 4, 2251, ffi.NULL)
    flat = scores.rows.reshape(-1)
    flat[:] = np.round(Draw().floats(flat.size), 1) * (kind != "equal")
    flat[-1] = {"one huge": 1e30, "NaN": np.nan}.get(kind, 0)
    assert scores.best()[1] == np.argsort(-flat, kind="stable")[:8].tolist()


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (0, np.int32([[5, 99]]), "out of bounds"),
        (0, np.zeros((0, 2), np.int32), "not empty"),
        (1, one(2), "max_length from 3"),
        (3, one(0), "num_beams from 1"),
        (4, one(3), "num_return_sequences from 1 to 2"),
        (6, one(0, np.float32), "positive repetition_penalty"),
        (7, np.ones(5, np.int32), r"vocab_mask of shape \[13\]"),
    ],
)
def test_a_bad_input_is_named(place, value, message):
    inputs = [np.int32([[5, 6]]), one(6), None, one(2), one(1), None, None, None]
    inputs[place] = value
    model, feeds = search_model("BeamSearch", inputs, decoder=gpt_decoder(VOCABULARY))
    with pytest.raises(InvalidArgument, match=message):
        run_all(open_session(model), feeds)
