"""The logic of the benchmark's part `llama` that needs neither llama.cpp nor a download."""

import numpy as np
import onnx
import pytest

import pyort
from benchmarks import racing
from benchmarks.__main__ import read_settings
from benchmarks.language_models import PROMPT_TOKENS
from benchmarks.llama import catalog, generation, report
from benchmarks.workloads import BY_NAME

# The queries are zero, so the logits are the mean of all the tokens that the cache holds.
MEAN_OF_TOKENS = """
<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
decoder (
    int64[1, N] input_ids, int64[1, T] attention_mask,
    float[1, 1, P, 64] "past_key_values.0.key", float[1, 1, P, 64] "past_key_values.0.value"
) => (float[1, 1, 64] logits, float[1, 1, Q, 64] "present.0.key", float[1, 1, Q, 64] "present.0.value")
<int64[1] last = {-1}, int64[3] width = {1, 1, 64}, int32 one = {1}> {
    numbers = Cast<to = 1>(input_ids)
    column = Unsqueeze(numbers, last)
    value = Expand(column, width)
    zero = Sub(value, value)
    mask = Cast<to = 6>(attention_mask)
    lengths = ReduceSum<keepdims = 0>(mask, last)
    ends = Sub(lengths, one)
    total = ReduceSum<keepdims = 0>(mask)
    means, "present.0.key", "present.0.value" = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(
        zero, zero, value, "past_key_values.0.key", "past_key_values.0.value", ends, total)
    logits = Gather<axis = 1>(means, last)
}
"""


def test_the_part_runs_only_when_asked_for():
    assert "llama" not in read_settings([]).parts
    assert "llama" in read_settings(["--language-models"]).parts
    settings = read_settings(["llama", "--only", "q4_0"])
    assert (settings.parts, settings.formats) == (["llama"], catalog.FORMATS[:1])


def test_the_cache_carries_over_within_a_run_and_not_between_runs():
    session = pyort.InferenceSession(onnx.parser.parse_model(MEAN_OF_TOKENS).SerializeToString())
    decoder = generation.SessionDecoder(pyort, session)
    for first in (1000, 0):
        logits, _ = generation.generate(decoder, range(first, first + PROMPT_TOKENS + 3))
        np.testing.assert_allclose(logits[:, 0], first + (PROMPT_TOKENS - 1 + np.arange(4)) / 2, rtol=1e-5)


def test_logits_are_held_to_the_formats_tolerance():
    int4, _, float16, _ = (BY_NAME[weights.name] for weights in catalog.FORMATS)
    contender, original = racing.Contender(generation.LLAMA_CPP), [np.ones(4)]
    assert racing._drift(int4, contender, [np.full(4, 1.125)], original) == {"drift": 0.125}
    with pytest.raises(racing.RaceError, match=r"llama\.cpp gave a wrong output"):
        racing._drift(float16, contender, [np.full(4, 1.125)], original)


def test_the_rows_are_in_tokens_a_second(capsys):
    theirs, ours = {"run 0": 0.002, "run 1": 0.01, "drift": 0.25}, {"run 0": 0.001, "run 1": 0.02, "drift": 0.125}
    report.print_rows(catalog.FORMATS[0], theirs, ours)
    assert capsys.readouterr().out.splitlines() == [
        "| Q4_0 against int4 | prompt | 500 | 1000 | **2.00x** | 0.25 | 0.125 |",
        "| Q4_0 against int4 | decode | 100 | 50.0 | **0.50x** |  |  |",
    ]
