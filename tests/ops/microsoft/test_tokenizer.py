import numpy as np
import pytest

from pyort.ops.microsoft.token_runs import runs_between, runs_matching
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


@pytest.mark.parametrize(
    ("rule", "is_run"),
    [
        *(
            ({"tokenexp": x}, True)
            for x in (r"\S{3,}", r"\b[a-z]+\b", r"[^\s;]+", "[à-ü]+", r"[[:alpha:]\-]{0,}", ".+")
        ),
        *(
            ({"tokenexp": x}, False)
            for x in (r"\b\S+\b", r"\b[a-z]+", "[a-z]{2}", "[a-z]{02,}", r"\w\d+", "a+|b", "[]a]+")
        ),
        ({"separators": ["[.]", r"\?", r"\s+", "é", "-"]}, True),
        ({"separators": [";", "ab"]}, False),
    ],
)
def test_runs_of_a_class_are_found_without_asking_re2_for_each(rule, is_run):
    random = np.random.default_rng(0)
    x = np.array(["".join(random.choice(list("aabbcZ1_ -;.?]\néü語😀"), size)) for size in range(60)], object)
    x[-2:] = ["".join(random.choice(list("aab ;"), size)) for size in (512, 1500)]
    agrees("Tokenizer", x, mark=0, mincharnum=1, pad_value="#", **rule)
    found = runs_matching(rule["tokenexp"], 1) if "tokenexp" in rule else runs_between(rule["separators"], 1)
    assert bool(found) == is_run
