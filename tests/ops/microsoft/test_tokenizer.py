import numpy as np
import pytest

from support.microsoft import agrees

TEXTS = np.array([["Où est-il?  Là; ici", ""], ["a;;b c;", "x"]], object)


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize("mincharnum", [1, 2])
@pytest.mark.parametrize(
    "rule",
    [
        {"separators": [" ", ";"]},
        {"separators": [r"\s+|[-?;]", "i"]},
        {"separators": ["est", " *"]},
        {"tokenexp": "[a-zA-Z0-9_]+"},
        {"tokenexp": r"\b\w\w+\b"},
        {"tokenexp": r"\pL*"},
        {"tokenexp": "i|ici|e|est"},
        {"tokenexp": "nowhere"},
    ],
)
def test_agrees_with_onnxruntime(mark, mincharnum, rule):
    for x in (TEXTS, TEXTS[0]):
        agrees("Tokenizer", x, mark=mark, mincharnum=mincharnum, pad_value="#", **rule)


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize("rule", [{"separators": [""]}, {"tokenexp": "."}, {"tokenexp": "a"}])
@pytest.mark.parametrize("x", [TEXTS, TEXTS[0, 1:], TEXTS[0, :0], TEXTS[:, :0], np.array(["a\nb"], object)])
def test_characters_and_empty_inputs(mark, rule, x):
    agrees("Tokenizer", x, mark=mark, mincharnum=1, pad_value="#", **rule)
