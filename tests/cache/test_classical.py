"""A compiled model holds what strings have become: codes, their tables, and the rules of a tokenizer."""

import numpy as np
import onnx.parser
import pytest

from support.caches import Opened, compiled
from support.models import assert_same, open_reference, run_all

MODEL = """<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3, "com.microsoft": 1]>
g (string[N] x) => (string[N] label, seq(map(string, float)) maps) {
    lower = StringNormalizer<case_change_action = "LOWER">(x)
    tokens = com.microsoft.Tokenizer<mark = 0, mincharnum = 1, pad_value = "#", tokenexp = "PATTERN">(lower)
    counts = TfIdfVectorizer<mode = "TF", min_gram_length = 1, max_gram_length = 2, max_skip_count = 0,
        ngram_counts = [0, 2], ngram_indexes = [0, 1, 2], pool_strings = ["cat", "été", "cat", "été"]>(tokens)
    label, scores = ai.onnx.ml.LinearClassifier<coefficients = [1.0, -2.0, 4.0], intercepts = [0.0],
        classlabels_strings = ["no", "yes"]>(counts)
    maps = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "yes"]>(scores)
}"""


@pytest.mark.parametrize("pattern", ["[a-zé]+", "cat|été"])
def test_a_pipeline_on_text(tmp_path, pattern):
    model, path = onnx.parser.parse_model(MODEL.replace("PATTERN", pattern)), tmp_path / "model.onnx"
    feeds = {"x": np.array(["Cat ÉTÉ", "été, dog"], object)}
    compiled(model, path, [feeds])
    for threads in (1, 2):  # The second must plan.
        session = Opened(path, intra_op_num_threads=threads)
        for _ in range(2):
            assert_same(run_all(session, feeds), run_all(open_reference(model), feeds))
        assert (session.is_cached, session.warnings) == (True, [])
