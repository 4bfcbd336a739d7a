"""scikit-learn and LightGBM models, fitted to seeded synthetic data or to scikit-learn's own."""

import numpy as np
import onnx
import pandas as pd
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits, make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from benchmarks.zoo.recipes.exporting import Feed
from benchmarks.zoo.recipes.inputs import PROSE

_OPSETS = {"": 17, "ai.onnx.ml": 3}


def _table(rows: int, classes: int = 2, dtype: type = np.float32) -> tuple[np.ndarray, np.ndarray]:
    x, y = make_classification(rows, 40, n_informative=20, n_classes=classes, flip_y=0.05, random_state=0)
    return x.astype(dtype), y


def _convert(path: str, model: BaseEstimator, x: np.ndarray, rows: int) -> list[Feed]:
    """The feeds are the table's first row, and its last `rows`."""
    options = {id(model): {"zipmap": False}} if hasattr(model, "classes_") else None
    onnx.save(to_onnx(model, x[:1], options=options, target_opset=_OPSETS), path)
    return [{"X": x[:1]}, {"X": x[-rows:]}]


def lightgbm(path: str) -> list[Feed]:
    """LGBMClassifier with 3 classes and 150 rounds of 31 leaves, converted by onnxmltools."""
    from lightgbm import LGBMClassifier
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common import data_types

    x, y = _table(4000, classes=3)
    model = LGBMClassifier(n_estimators=150, n_jobs=1, random_state=0, verbose=-1).fit(x[1:-1000], y[1:-1000])
    types = [("X", data_types.FloatTensorType([None, x.shape[1]]))]
    converted = convert_lightgbm(model, initial_types=types, zipmap=False)
    converted.graph.output[0].type.tensor_type.shape.dim[0].Clear()  # The converter may declare one row.
    onnx.save(converted, path)
    return [{"X": x[:1]}, {"X": x[-1000:]}]


def sklearn_pipeline(path: str) -> list[Feed]:
    """An input for each column, then an imputer, a scaler and one-hot strings, gradient boosting and ZipMap."""
    x, y = _table(1000)
    numbers = {f"number{i}": np.where(x[:, 20 + i] > 2, np.nan, x[:, i]) for i in range(8)}
    kinds = [np.digitize(x[:, 10 + i], np.linspace(-3, 3, 4 + 5 * i)) for i in range(4)]
    labels = {f"label{i}": np.char.add("kind-", kind.astype("U2")) for i, kind in enumerate(kinds)}
    columns = numbers | labels
    transformer = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), list(numbers)),
        (OneHotEncoder(handle_unknown="ignore"), list(labels)),
        sparse_threshold=0,
    )
    model = make_pipeline(transformer, GradientBoostingClassifier(random_state=0)).fit(pd.DataFrame(columns), y)
    types = [(name, (FloatTensorType if name in numbers else StringTensorType)([None, 1])) for name in columns]
    onnx.save(convert_sklearn(model, initial_types=types, target_opset=_OPSETS), path)
    return [{name: column[rows, None] for name, column in columns.items()} for rows in (slice(1), slice(-100, None))]


def tfidf_logistic(path: str) -> list[Feed]:
    """TfidfVectorizer, with 10,000 words and pairs of words, and LogisticRegression. The input is strings."""
    random = np.random.default_rng(0)
    words = np.array([word + ending for ending in ("", "s", "ing", "ed", "ly", "er") for word in PROSE.split()])
    topics, y = random.dirichlet(np.full(len(words), 0.7), 5), random.integers(5, size=1500)
    documents = np.array([" ".join(random.choice(words, random.integers(20, 120), p=topics[topic])) for topic in y])
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), max_features=10000)
    model = make_pipeline(vectorizer, LogisticRegression()).fit(documents, y)
    options = {TfidfVectorizer: {"locale": "C"}, LogisticRegression: {"zipmap": False}}
    types = [("X", StringTensorType([None, 1]))]
    onnx.save(convert_sklearn(model, initial_types=types, options=options, target_opset=_OPSETS), path)
    return [{"X": documents[:1, None]}, {"X": documents[-200:, None]}]


def svc(path: str) -> list[Feed]:
    """SVC with the RBF kernel and probabilities, on scikit-learn's digits."""
    pixels, y = load_digits(return_X_y=True)
    # The noise breaks ties between distances.
    x = np.float32(pixels / 16 + np.random.default_rng(0).normal(0, 0.02, pixels.shape))
    return _convert(path, SVC(probability=True, random_state=0).fit(x[1:-300], y[1:-300]), x, 300)


def mlp_float64(path: str) -> list[Feed]:
    """StandardScaler, PCA and MLPRegressor, all in float64."""
    x, y = _table(2000, dtype=np.float64)
    regressor = MLPRegressor(hidden_layer_sizes=(256, 128), max_iter=10, random_state=0)
    return _convert(path, make_pipeline(StandardScaler(), PCA(32), regressor).fit(x, y), x, 1000)
