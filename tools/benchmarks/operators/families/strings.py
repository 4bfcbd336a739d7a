"""Operators on text."""

from onnx import TensorProto

from benchmarks.operators.cases import choices, integers, node, sentences, words

COUNT = (1, 1000)
WORDS, TEXTS = words((8, 5000)), sentences(COUNT)
TERMS = ["the", "of", "and", "to", "in", "is", "that", "it"]
PAIRS = [word for first in TERMS for second in TERMS for word in (first, second)]
GRAMS = {"mode": "TF", "min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0, "ngram_counts": [0, 8]}
GRAMS["ngram_indexes"] = list(range(72))
MARKS = {"mark": 0, "mincharnum": 1, "pad_value": "#"}

CASES = [
    node("StringConcat", WORDS, WORDS),
    node("StringSplit", TEXTS, outputs=2),
    node("StringNormalizer", WORDS, case_change_action="LOWER", stopwords=TERMS, locale="C.UTF-8"),
    node("RegexFullMatch", TEXTS, pattern=r".*\b(the|and) \w+.*"),
    node("ms.Tokenizer", TEXTS, tokenexp="[a-zA-Z0-9_]+", **MARKS),
    node("ms.Tokenizer", TEXTS, separators=[" ", ","], **MARKS),
    node("TfIdfVectorizer", words((1, 200), 50), pool_strings=TERMS + PAIRS, **GRAMS),
    node("TfIdfVectorizer", integers(0, 30, (1, 200), 50), pool_int64s=[*map(TERMS.index, TERMS + PAIRS)], **GRAMS),
    node("ms.MurmurHash3", WORDS),
    node("ms.MurmurHash3", integers(0, 10**6, (8, 50000)).of("int32")),
    node("Equal", WORDS, WORDS),
    node("Gather", WORDS, integers(0, 8, COUNT)),
    node("Concat", WORDS, WORDS, axis=0),
    node("Cast", integers(0, 10**6, COUNT), to=TensorProto.STRING),
    node("Cast", choices(["1.5", "-20", "3e-2", "0.125"], COUNT), to=TensorProto.FLOAT),
]
