"""What prepares the features of a classical model, with strings as well as numbers."""

import numpy as np
import pytest
from onnx.helper import make_node
from onnx.numpy_helper import from_array

from pyort.base.errors import InvalidArgument
from support.engine import assert_native, assert_native_node, dynamic_model, int64, normal, whole
from support.models import make_model, open_session, run_all, tensor_info

ML = "ai.onnx.ml"


def ml(op_type, inputs, output, **attributes):
    return make_node(op_type, inputs, [output], domain=ML, **attributes)


def texts(*rows):
    return np.array(rows, object)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.int32])
def test_scaling_filling_in_and_joining(dtype):
    x = (normal(33, 11) * 3).round(1).astype(dtype)
    filling = {"imputed_value_int64s": range(11), "replaced_value_int64": 1}
    if x.dtype.kind == "f":
        x[::4, 2], filling = np.nan, {"imputed_value_floats": [0.5], "replaced_value_float": np.nan}
    nodes = [
        ml("Imputer", ["x"], "filled", **filling),
        ml("Scaler", ["filled"], "scaled", offset=normal(11).tolist(), scale=[0.3]),
        ml("Binarizer", ["x"], "bits", threshold=0.1),
        ml("ArrayFeatureExtractor", ["x", "run"], "few"),
        ml("ArrayFeatureExtractor", ["bits", "mixed"], "others"),
        ml("FeatureVectorizer", ["scaled", "few", "others"], "y", inputdimensions=[11, 1, 6]),
    ]
    model = dynamic_model(nodes, {"x": x}, ["y", "bits"], {"run": int64(3, 4), "mixed": int64(10, 0, 0)})
    assert_native(model, *({"x": x[:count]} for count in (33, 1)), rtol=0, atol=0)


@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_norms_neither_overflow_nor_divide_by_zero(norm, dtype):
    x = normal(400, 21).astype(dtype)
    x[0], x[1], x[2], x[3], x[4, 3], x[5, 20] = 0, x[1] * 1e30, x[2] * 1e-30, -abs(x[3]), np.nan, np.inf
    model = dynamic_model([ml("Normalizer", ["x"], "y", norm=norm)], {"x": x}, ["y"])
    assert_native(model, {"x": x}, {"x": x[:7, :3].copy()}, rtol=2e-7, atol=0)


def test_fed_indices_are_gathered_and_a_negative_one_is_named():
    feeds = {"x": normal(5), "indices": int64(4, 0)[:, None]}
    model = dynamic_model([ml("ArrayFeatureExtractor", ["x", "indices"], "y")], feeds, ["y"])
    assert_native(model, feeds)
    with pytest.raises(InvalidArgument, match="got -1"):
        run_all(open_session(model), feeds | {"indices": int64(1, -1)[:, None]})


@pytest.mark.parametrize("values", [np.float32, np.float64, np.int16, np.int64])
def test_looking_numbers_up(values):
    keys = np.append(whole(np.int64, 5000), [3, -1, 3, 0])
    table = {"values_tensor": from_array(np.arange(keys.size).astype(values)), "domain": ML}
    assert_native_node("LabelEncoder", np.append(keys[::-1], keys + 1), keys_int64s=keys, **table)
    floats = np.float32([0, np.nan, 1.5, -np.inf, *range(2, keys.size - 2)])
    assert_native_node("LabelEncoder", np.float32([-0.0, -np.nan, 1.5, 1.25, np.inf]), keys_floats=floats, **table)


def test_one_hot_rows_are_written_into_their_places():
    x = np.float32([[1.9], [np.nan], [-4], [20], [5]])
    nodes = [ml("OneHotEncoder", ["x"], name, cats_int64s=keys) for name, keys in [("a", [1, -4]), ("b", range(21))]]
    model = dynamic_model([*nodes, make_node("Concat", ["a", "b"], ["y"], axis=-1)], {"x": x}, ["y"])
    assert set(assert_native(model, {"x": x[:1]}, {"x": x})) == {"OneHotEncoder"}


def columns_model(*outputs, zeros=1):
    """Joins two inputs of strings, fills in the empty ones, encodes one column and translates the other."""
    nodes = [
        make_node("Concat", ["a", "b"], ["both"], axis=1),
        make_node("Equal", ["both", "nothing"], ["is_empty"]),
        make_node("Where", ["is_empty", "usual", "both"], ["filled"]),
        make_node("Split", ["filled"], ["first", "second"], axis=1, num_outputs=2),
        ml("OneHotEncoder", ["second"], "marks", cats_strings=["red", "a rather long name", "é", "blue"], zeros=zeros),
        ml("LabelEncoder", ["first"], "names", keys_strings=["red", "only here"], values_strings=["rouge", "ici"]),
        make_node("Transpose", ["names"], ["y"]),
        make_node("Equal", ["first", "second"], ["are_same"]),
    ]
    inputs = [tensor_info(name, object, [None, 1]) for name in "ab"]
    return make_model(nodes, inputs, outputs, {"nothing": texts(""), "usual": texts("red")}, domains={ML: 3})


def test_strings_become_codes_once_and_the_rest_is_one_plan():
    a, b = (
        texts("", "only here", "new", "é", "\ud800"),
        texts("é", "a rather long name", "", "a rather long nam3", "new"),
    )
    runs = [{"a": a[rows, None], "b": b[rows, None]} for rows in (slice(None, None, -1), slice(1))]
    steps = assert_native(columns_model("marks", "y"), *runs)
    assert [steps[0], steps[-1]] == ["EncodeStrings", "DecodeStrings"] and str(steps).count("Strings") == 2


def test_strings_that_the_model_does_not_hold_are_still_compared_and_returned():
    feeds = {"a": texts(["new"], ["new"], [""]), "b": texts(["new"], ["other"], ["red"])}
    session = open_session(columns_model("are_same", "filled", "marks"))
    are_same, filled, _ = run_all(session, feeds)
    assert are_same.ravel().tolist() == [True, False, True]
    assert filled.tolist() == [["new", "new"], ["new", "other"], ["red", "red"]]


@pytest.mark.parametrize("unknown", ["never seen", "only here"])
def test_an_unknown_category_is_quoted(unknown):
    model = columns_model("marks", "y", zeros=0)
    assert_native(model, {"a": texts(["x"], ["y"]), "b": texts(["blue"], [""])})
    with pytest.raises(InvalidArgument, match=f"Unknown Category '{unknown}'"):
        run_all(open_session(model), {"a": texts(["x"], ["y"]), "b": texts(["blue"], [unknown])})


def vectorizer(tokens, pool, mode="TFIDF", skips=0):
    """Has the singles 0 to 4, some pairs and some triples, of which two share a column."""
    grams = [0, 1, 2, 3, 4, 0, 1, 1, 1, 5, 2, 0, 1, 2, 5, 5, 5]
    return make_node(
        "TfIdfVectorizer",
        [tokens],
        ["counts"],
        mode=mode,
        min_gram_length=1 + skips % 2,
        max_gram_length=3,
        max_skip_count=skips,
        ngram_counts=[0, 5, 11],
        ngram_indexes=[0, 1, 2, 3, 4, 5, 6, 7, 10, 0],
        weights=[*np.linspace(0.5, 2, 9), 0.5],
        **{"pool_strings" if isinstance(pool[0], str) else "pool_int64s": [pool[token] for token in grams]},
    )


@pytest.mark.parametrize(("mode", "skips"), [("TF", 0), ("IDF", 1), ("TFIDF", 50)])
def test_counting_ngrams(mode, skips):
    x = whole(np.int32, 90, 30, within=(-3, 3))
    model = dynamic_model([vectorizer("x", range(-2, 4), mode, skips)], {"x": x}, ["counts"])
    assert_native(model, {"x": x}, {"x": x[:1, :2]}, {"x": x[:3, :0]}, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("scale", "reader", "calls"),
    [(1.0, "linear", 4), (1.0, "product", 2), (1.0, "join", 3), (np.inf, "product", 5)],
)
def test_the_counts_of_a_text_stay_sparse_unless_a_factor_changes_zeros(scale, reader, calls):
    words = ["the", "é", "cat", "incomprehensible", "#", "a"]
    linear = {"coefficients": normal(33).tolist(), "intercepts": [0.5, 0, -1], "classlabels_ints": [0, 1, 2]}
    nodes = [
        make_node(
            "Tokenizer",
            ["x"],
            ["tokens"],
            domain="com.microsoft",
            mark=0,
            mincharnum=1,
            pad_value="#",
            tokenexp=r"\pL+",
        ),
        vectorizer("tokens", words),
        make_node("Mul", ["counts", "idf"], ["scaled"]),
        ml("Normalizer", ["scaled"], "features", norm="L2"),
        {
            "linear": make_node("LinearClassifier", ["features"], ["label", "y"], domain=ML, **linear),
            "product": make_node("MatMul", ["features", "weights"], ["y"]),
            "join": make_node("Concat", ["features", "features"], ["y"], axis=1),
        }[reader],
    ]
    x = texts("the é cat, a a a", "", "incomprehensible dog", "é é the é")
    constants = {"idf": np.float32([scale, *range(10)]), "weights": normal(11, 19)}
    assert len(assert_native(dynamic_model(nodes, {"x": x}, ["y"], constants), {"x": x[:1]}, {"x": x})) == calls


def test_a_sum_of_many_estimators_has_the_definitions_bits():
    assert_native_node("Sum", *(normal(5, 3 + size)[:, :3] * 3**size for size in range(20)), rtol=0, atol=0)


_LEAVES = {f"nodes_{name}ids": [0, 0] for name in ("node", "feature", "truenode", "falsenode")}
_LEAVES |= {"nodes_treeids": [0, 1], "nodes_modes": ["LEAF"] * 2, "nodes_values": [0.0, 0.0], "n_targets": 2}
_LEAVES |= {"target_treeids": [0], "target_nodeids": [0], "target_ids": [1], "target_weights": [3.0]}
_GRAMS = {"mode": "TF", "min_gram_length": 2, "max_gram_length": 2, "max_skip_count": 2**63 - 1, "ngram_counts": [0]}


@pytest.mark.parametrize(
    ("op_type", "x", "attributes"),
    [
        ("TreeEnsembleRegressor", normal(9, 1), _LEAVES),
        ("TreeEnsembleRegressor", np.zeros(2), _LEAVES | {"aggregate_function": "MIN"}),
        ("LabelEncoder", np.int32(3), {"keys_int64s": [3], "values_strings": ["three"]}),
        ("LabelEncoder", np.array("é", object), {"keys_strings": ["é", "é"], "values_floats": [1.0, 2.0]}),
        ("CategoryMapper", int64(1, 2), {}),
        ("CategoryMapper", texts("", "a"), {}),
        ("OneHotEncoder", np.array("a", object), {"cats_strings": ["b", "a"]}),
        ("OneHotEncoder", np.empty((0, 2), object), {"cats_strings": ["a"], "zeros": 0}),
        ("Scaler", np.float32(2), {"offset": [1.0], "scale": [3.0]}),
        ("Normalizer", int64(3, 4), {"norm": "L2"}),
        ("TfIdfVectorizer", np.int64(1), _GRAMS | {"pool_int64s": [1], "ngram_indexes": [2]}),
    ],
)
def test_scalars_and_empty_tables(op_type, x, attributes):
    assert_native_node(op_type, x, domain="" if op_type == "TfIdfVectorizer" else ML, **attributes)
