"""Producers for the classical models of ai.onnx.ml, and for what prepares their features."""

from functools import partial

import numpy as np

from support.numerics.estimates import Estimate, matmul, through, total

ML = "ai.onnx.ml"
_KEYS = [-1, 0, 1, 3]


def _marks(x, **_):
    return np.float32(np.trunc(x)[..., None] == _KEYS)


def _translated(x, *, keys_floats, values_int64s, default_int64):
    matches = (x[..., None] == keys_floats) | (np.isnan(x[..., None]) & np.isnan(keys_floats))
    return np.where(matches.any(-1), np.take(values_int64s, matches.argmax(-1)), default_int64)


def _pairs_and_singles(tokens, **_):
    """The counts of the tokens 0 and 1, and of the pairs (0, 0) and (0, 1)."""
    found = [tokens == 0, tokens == 1, *((tokens[:, :-1] == 0) & (tokens[:, 1:] == second) for second in (0, 1))]
    return np.float32([each.sum(1) for each in found]).T


def _unit_rows(x, *, norm):
    x = x.astype(np.float64)
    divisors = x.max(1) if norm == "MAX" else np.linalg.norm(x, int(norm[1]), 1)
    return through(lambda x: x / np.where(divisors == 0, 1, divisors)[:, None], x, ulps=2)


def encoders(case):
    """Looks a row's features up as categories, counts n-grams of their codes, and divides the row by its norm."""
    rows, width = case.batch(1, 3, 70), case.pick(1, 5, 40)
    x = case.input(rows, width)
    marks = case.add("OneHotEncoder", [x], (rows, width, len(_KEYS)), _marks, domain=ML, cats_int64s=_KEYS)
    table = {"keys_floats": [0.0, 1.0, np.nan], "values_int64s": [0, 1, 1], "default_int64": case.pick(0, 7)}
    codes = case.add("LabelEncoder", [x], x.shape, _translated, domain=ML, **table)
    grams = {"pool_int64s": [0, 1, 0, 0, 0, 1], "ngram_counts": [0, 2], "ngram_indexes": [0, 1, 2, 3], "mode": "TF"}
    grams |= {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0}
    counts = case.add("TfIdfVectorizer", [codes], (rows, 4), _pairs_and_singles, **grams)
    case.outputs += [marks.name, counts.name]
    return case.add("Normalizer", [x], x.shape, _unit_rows, domain=ML, norm=case.pick("MAX", "L1", "L2"))


def _squared_distances(x, points, **_):
    differences = Estimate(x[:, None]) - points
    return total(differences, (2,), differences)[..., 0]


def _margins(x, points, weights, gamma):
    similarities = through(np.exp, _squared_distances(x, points) * -gamma, ulps=2)
    return matmul(similarities, weights)


def _contests(x, points, coefficients, **_):
    """The margins of three classes with two vectors each. Rounding may decide the label, so that is left open."""
    weights = np.zeros((6, 3), np.float32)
    for pair, (first, second) in enumerate([(0, 1), (0, 2), (1, 2)]):
        for own, row in ((first, second - 1), (second, first)):
            weights[2 * own : 2 * own + 2, pair] = coefficients[row, 2 * own : 2 * own + 2]
    return Estimate(np.zeros(len(x)), np.inf), _margins(x, points, weights, 0.125)


def _nonzero_softmax_of_copies(x, **_):
    """The model's scores are the features, each as a sum of one term."""
    is_zero = np.abs(x) <= 1e-7
    scores = np.where(is_zero, -np.inf, x.astype(np.float64))
    weights = np.exp(scores - scores.max(1, keepdims=True))
    shares = through(lambda y: y, np.where(is_zero, 0, weights / weights.sum(1, keepdims=True)), ulps=3)
    is_open = ~np.isfinite(x).all(1)  # An infinity times a weight of zero is NaN.
    return Estimate(x.argmax(1)).open_where(is_open), shares.open_where(is_open[:, None])


def predictors(case):
    """Classifies rows by a linear model and by an SVM, and gives their distances from some points."""
    rows, depth, count = case.batch(1, 6, 37), case.pick(2, 9, 30), case.pick(1, 33, 70)
    x, random = case.input(rows, depth), case.generator()
    linear = {"coefficients": np.eye(depth).ravel().tolist(), "classlabels_ints": range(depth)}
    outputs = case.node("LinearClassifier", [x], 2, ML, post_transform="SOFTMAX_ZERO", **linear)
    case.judged("LinearClassifier", [x], outputs, [(rows,), x.shape], _nonzero_softmax_of_copies)
    vectors, coefficients = (random.standard_normal(shape, np.float32) for shape in [(6, depth), (2, 6)])
    svm = {"support_vectors": vectors.ravel().tolist(), "coefficients": coefficients.ravel().tolist(), "rho": [0.0] * 3}
    svm |= {"vectors_per_class": [2] * 3, "classlabels_ints": range(3), "kernel_params": [0.125, 0.0, 3.0]}
    contests = case.node("SVMClassifier", [x], 2, ML, kernel_type="RBF", **svm)
    judge = partial(_contests, points=vectors, coefficients=coefficients)
    case.judged("SVMClassifier", [x], contests, [(rows,), (rows, 3)], judge)
    case.outputs += [*outputs, *contests]
    points = case.weight(count, depth, is_fed=case.chance(0.3))
    return case.add("CDist", [x, points], (rows, count), _squared_distances, domain="com.microsoft")
