"""The search operators give ONNX Runtime's tokens on DistilGPT2, T5-small and Whisper-tiny."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import pyort
from benchmarks.installs import cached_folder
from benchmarks.zoo.building import run_recipe
from support.models import make_model

pytestmark = [pytest.mark.real, pytest.mark.torch]


def ints(*numbers):
    return np.array(numbers, np.int32)


def floats(*numbers):
    return np.array(numbers, np.float32)


LENGTHS = {"max_length": ints(40), "min_length": ints(30)}
BEAMS = LENGTHS | {"beams": ints(4), "returned": ints(2), "length_penalty": floats(1), "repetition": floats(1.1)}
GPT2 = {"eos_token_id": 50256, "pad_token_id": 50256, "no_repeat_ngram_size": 2}
# These are "The old lighthouse stood on a" and "I like to", and "translate English to German: The house is wonderful."
STORIES = {"ids": ints([464, 1468, 46371, 6204, 319, 257], [50256, 50256, 50256, 40, 588, 284])}
SENTENCE = {"ids": ints([13959, 1566, 12, 2968, 10, 37, 629, 19, 1627, 5, 1])}
NOISE = {"features": np.random.default_rng(0).normal(-0.2, 0.4, (1, 80, 3000)).astype(np.float32)}
WHISPER = {"eos_token_id": 50257, "pad_token_id": 50257, "decoder_start_token_id": 50258, "translate_token_id": 50358}
WHISPER |= {"transcribe_token_id": 50359, "start_of_lm_token_id": 50360, "no_speech_token_id": 50362}
WHISPER |= {"no_timestamps_token_id": 50363, "beginning_timestamp_token_id": 50364}
TIMESTAMPS = dict.fromkeys("abc") | {"forced": ints([50258, 50259, 50359]), "processor": ints(1)}
SEARCHES = {
    "gpt2-greedy": ("GreedySearch", STORIES | LENGTHS, GPT2),
    "gpt2-sampling": (
        "Sampling",
        STORIES | LENGTHS,
        GPT2 | {"top_p": 0.9, "temperature": 0.8, "min_tokens_to_keep": 1},
    ),
    "gpt2-beams": ("BeamSearch", STORIES | BEAMS, GPT2),
    "t5-beams": (
        "BeamSearch",
        SENTENCE | BEAMS,
        {"eos_token_id": 1, "pad_token_id": 0, "decoder_start_token_id": 0, "model_type": 1},
    ),
    "whisper-beams": ("WhisperBeamSearch", NOISE | BEAMS | TIMESTAMPS, WHISPER),
}
VOCABULARIES, HEADS = {"gpt2": 50257, "t5": 32128, "whisper": 51865}, {"gpt2": 12, "t5": 8, "whisper": 6}


def search_model(name):
    """The subgraphs are exported once, and stay in the cache."""
    (operator, inputs, attributes), family = SEARCHES[name], name.partition("-")[0]
    folder = cached_folder(f"search-{family}-1", lambda folder: run_recipe("searching", family, folder))
    graphs = {path.stem.partition("_")[2]: onnx.load(path).graph for path in folder.glob("*.onnx")}
    for graph in graphs.values():  # The exporter names the sizes of outputs that it can't infer.
        for dim, known in zip(graph.output[0].type.tensor_type.shape.dim[2:], [VOCABULARIES[family]]):
            dim.dim_value = known
        for port in graph.output[1:]:
            if port.name.startswith("present"):
                dims = port.type.tensor_type.shape.dim
                dims[-3].dim_value, dims[-1].dim_value = HEADS[family], 64
    feeds = {name: array for name, array in inputs.items() if array is not None}
    names = [name if name in feeds else "" for name in inputs]
    node = helper.make_node(operator, names, ["sequences"], domain="com.microsoft", **attributes, **graphs)
    return make_model([node], feeds, ["sequences"], opset=17).SerializeToString(), feeds


@pytest.mark.parametrize("name", SEARCHES)
def test_the_same_tokens(name):
    model, feeds = search_model(name)
    ours, theirs = (ort.InferenceSession(model).run(None, feeds)[0] for ort in (pyort, onnxruntime))
    assert len(np.unique(theirs)) > 5
    np.testing.assert_array_equal(ours, theirs)
