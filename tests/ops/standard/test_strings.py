import locale

import numpy as np
import pytest

from pyort.base.errors import InvalidGraph
from support.microsoft import Draw
from support.models import assert_agrees_with_onnxruntime as agrees
from support.models import run_node

SAMPLES = ["", "a", "ab", "AB", "aab", "a b", "a\nb", "ab\n", "é", "É", "٣", "7", "a.b", "]", "-", "k", "\u212a", "\v"]
PATTERNS = [
    *("", "a|ab|", "(a|b)*", "a+?b", "a{2}b", "a{1,}b?", "(?:a{0,2}){2}b", "a{,2}", "(a*)*b", "(?P<name>a)(?<other>b)"),
    *(".", "a.b", "(?s)a.b", r"a\.b", r"\Qa.b\E", r"\x61\x{62}", r"\141b\n", r"\v", "]"),
    *(r"\w+", r"\W", r"\d", r"\s", r"a\sb", r"[^\S\n]", r"\pL+", r"\p{Lu}", r"\P{L}", r"\p{^Nd}", r"[\p{Nd}a]"),
    *("[]a]", "[^a]", "[a-]", "[a-c]+", "[[:alpha:]]+", "[[:^alpha:]]", "[[:space:][:punct:]]", "[à-ü]"),
    *("(?i)ab", "a(?i)B", "(?i:a)b", "(?i)é", "(?i)k", "(?i)[^k]", "(?i)a(?-i)b", r"(?i)\W"),
    *("^ab$", "ab$\n", "(?m)a$\n^b", r"\Aab\z", r"a\b.\bb", r"a\Bb", r"\bé"),
    *(r"\p{Latin}+", r"\C\C", r"(?s).*", r"[^a]*b", r"(?-m:ab$)", r"\s*a\D*", "^$|a$^"),
]


def texts(*items):
    return np.array(items, object)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_patterns_mean_what_they_do_in_re2(pattern):
    agrees("RegexFullMatch", texts(*SAMPLES), pattern=pattern)
    # Many texts without a line break are matched as the lines of one.
    agrees("RegexFullMatch", texts(*[text for text in SAMPLES if "\n" not in text] * 5, "ab"), pattern=pattern)


def test_random_patterns():
    draw = Draw()

    def pattern(depth):
        if not depth:
            return draw.choice("a", "b", ".", "[ab]", " ", r"\b", "$", "")
        left, right = pattern(depth - 1), pattern(depth - 1)
        return draw.choice(left + right, f"({left}|{right})", f"({left}){draw.choice('*', '+', '?', '{2,3}')}{right}")

    samples = texts(*("".join(draw.choice(*"ab ") for _ in range(size // 20)) for size in range(140)))
    for _ in range(40):
        agrees("RegexFullMatch", samples, pattern=pattern(3))


@pytest.mark.parametrize(
    "pattern",
    [
        *(
            "(a",
            "a)",
            "[a",
            "*a",
            "a**",
            "a{2,1}",
            "a{1001}",
            "[b-a]",
            "[[:nothing:]]",
            "a\\",
            r"(a)\1",
            "(?=a)",
            r"\Z",
        ),
        "((a{1000}){1000}){1000}",
    ],
)
def test_a_bad_pattern_is_refused(pattern):
    with pytest.raises(InvalidGraph, match="pattern"):
        run_node("RegexFullMatch", texts("a"), pattern=pattern)


def test_a_pattern_that_backtracking_would_never_finish():
    assert run_node("RegexFullMatch", texts("a" * 5000, "a" * 5000 + "b"), pattern="(a+)+b").tolist() == [False, True]


def test_texts_that_repeat_or_are_not_utf8():
    x = texts(["ab", "a\udcff"], ["ab", "b"])
    assert run_node("RegexFullMatch", x, pattern="a.").tolist() == [[True, False], [True, False]]


def test_concat():
    agrees("StringConcat", texts(["é"], [""]), texts("a", "ü", ""))
    assert run_node("StringConcat", texts("a\0"), texts("\0")).tolist() == ["a\0\0"]


@pytest.mark.parametrize("delimiter", [None, "", " ", "é,"])
@pytest.mark.parametrize("maxsplit", [None, 0, 1])
def test_split(delimiter, maxsplit):
    x = texts(["a b  c", " é,é, x "], ["one", "aé,b"])
    agrees("StringSplit", x, outputs=2, delimiter=delimiter, maxsplit=maxsplit)


@pytest.mark.parametrize("action", ["NONE", "LOWER", "UPPER"])
@pytest.mark.parametrize("is_case_sensitive", [0, 1])
def test_normalizer(action, is_case_sensitive):
    attributes = {"case_change_action": action, "is_case_sensitive": is_case_sensitive, "locale": "C.UTF-8"}
    x = texts("École", "école", "Straße", "ΟΔΟΣ", "İI", "the")
    agrees("StringNormalizer", x, stopwords=["école", "the"], **attributes)
    agrees("StringNormalizer", x[None, -1:], stopwords=["the"], **attributes)


@pytest.mark.parametrize("process_locale", ["C", "C.UTF-8"])
def test_only_the_models_locale_counts_and_it_need_not_be_installed(process_locale):
    before = locale.setlocale(locale.LC_ALL)
    locale.setlocale(locale.LC_ALL, process_locale)
    try:
        for name, expected in ((None, "ÉI"), ("fr_FR.UTF-8", "ÉI"), ("tr-TR", "Éİ")):
            assert run_node("StringNormalizer", texts("éi"), case_change_action="UPPER", locale=name) == [expected]
    finally:
        locale.setlocale(locale.LC_ALL, before)


@pytest.mark.parametrize("seed", range(30))
def test_tf_idf(seed):
    draw = Draw(seed)
    grams = [np.unique(draw.integers(0, 4, draw.choice(0, 3, 12), length), axis=0) for length in (1, 2, 3)]
    grams[2] = np.unique(np.vstack([grams[2], [1, 1, 2]]), axis=0)
    pool, count = np.concatenate([table.reshape(-1) for table in grams]), sum(map(len, grams))
    x, shortest = draw.integers(0, 5, *draw.choice((30,), (3, 12), (2, 2))), draw.choice(1, 2, 3)
    pools = {"pool_strings": pool.astype(str).tolist()} if seed % 2 else {"pool_int64s": pool.tolist()}
    agrees(
        "TfIdfVectorizer",
        x.astype(str).astype(object) if seed % 2 else x,
        mode=("TF", "IDF", "TFIDF")[seed % 3],
        min_gram_length=shortest,
        max_gram_length=draw.choice(shortest, 3),
        max_skip_count=draw.choice(0, 1, 50),
        ngram_counts=[0, grams[0].size, grams[0].size + grams[1].size],
        ngram_indexes=draw.generator.permutation(count).tolist(),
        weights=draw.maybe(draw.floats(count).tolist()),
        **pools,
    )


def test_tf_idf_of_no_tokens_and_of_a_malformed_pool():
    attributes = {
        "mode": "TF",
        "min_gram_length": 1,
        "max_gram_length": 2,
        "max_skip_count": 0,
        "pool_int64s": [1, 2, 3],
    }
    attributes["ngram_indexes"] = [0, 1]
    assert run_node("TfIdfVectorizer", np.empty((1, 0), np.int64), ngram_counts=[0, 1], **attributes).tolist() == [
        [0, 0]
    ]
    with pytest.raises(InvalidGraph, match="2-grams"):
        run_node("TfIdfVectorizer", np.array([1]), ngram_counts=[0, 2], **attributes)
