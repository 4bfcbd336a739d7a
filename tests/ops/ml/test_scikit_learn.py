"""Pipelines that scikit-learn trains and skl2onnx converts give scikit-learn's own predictions."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType
from sklearn import (
    calibration,
    cluster,
    compose,
    decomposition,
    ensemble,
    feature_selection,
    impute,
    linear_model,
    mixture,
    multiclass,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import clone
from sklearn.feature_extraction import DictVectorizer, text
from sklearn.pipeline import make_pipeline

from support.models import run_model

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning")

RANDOM = np.random.default_rng(0)
TRAIN, TEST = (RANDOM.standard_normal((rows, 6)).astype(np.float32) for rows in (150, 60))
TARGETS = TRAIN @ RANDOM.standard_normal((6, 3)) + 0.5 * RANDOM.standard_normal((150, 3))
LABELS = {
    "two": (TARGETS[:, 0] > 0) * 7 - 2,
    "three": TARGETS.argmax(1) * 10,
    "named": np.array(["zebra", "ant", "émeu"])[TARGETS.argmax(1)],
}


def each(name, *estimators):
    return pytest.mark.parametrize(name, estimators, ids=lambda estimator: " ".join(repr(estimator).split())[:60])


def fitted(estimator, *data):
    estimator = clone(estimator)
    seeds = {name: 0 for name in estimator.get_params() if name.endswith("random_state")}
    return estimator.set_params(**seeds).fit(*data)


def converted_run(estimator, x, **arguments):
    model = to_onnx(estimator, None if "initial_types" in arguments else x[:1], **arguments)
    return run_model(model, {model.graph.input[0].name: x})


def assert_close(actual, expected, atol=2e-5):
    expected = expected.toarray() if hasattr(expected, "toarray") else expected
    np.testing.assert_allclose(actual.reshape(expected.shape), expected, rtol=1e-4, atol=atol)


@pytest.mark.parametrize("labels", LABELS)
@each(
    "estimator",
    tree.DecisionTreeClassifier(),
    ensemble.RandomForestClassifier(11),
    ensemble.RandomForestClassifier(10),  # with tied votes
    ensemble.ExtraTreesClassifier(7, max_depth=4),
    ensemble.GradientBoostingClassifier(n_estimators=8),
    ensemble.AdaBoostClassifier(n_estimators=4),
    ensemble.BaggingClassifier(n_estimators=3),
    linear_model.LogisticRegression(),
    linear_model.SGDClassifier(loss="log_loss", alpha=0.1),
    svm.SVC(probability=True),
    svm.NuSVC(kernel="poly", probability=True),
    naive_bayes.GaussianNB(),
    neighbors.KNeighborsClassifier(),
    neural_network.MLPClassifier((8,), max_iter=20),
    calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2),
    multiclass.OneVsRestClassifier(linear_model.LogisticRegression()),
    make_pipeline(preprocessing.StandardScaler(), decomposition.PCA(3), linear_model.LogisticRegression()),
)
def test_classifier(estimator, labels):
    estimator = fitted(estimator, TRAIN, LABELS[labels])
    predicted, maps = converted_run(estimator, TEST)  # through ZipMap, which is skl2onnx's default
    assert predicted.tolist() == estimator.predict(TEST).tolist()
    assert all(list(row) == estimator.classes_.tolist() for row in maps)
    assert_close(np.array([list(row.values()) for row in maps]), estimator.predict_proba(TEST))


@pytest.mark.parametrize("labels", LABELS)
@each(
    "estimator",
    svm.SVC(),
    svm.SVC(kernel="linear"),
    svm.SVC(kernel="sigmoid", coef0=0.2),
    svm.LinearSVC(),
    linear_model.RidgeClassifier(),
)
def test_classifier_without_probabilities(estimator, labels):
    estimator = fitted(estimator, TRAIN, LABELS[labels])
    assert converted_run(estimator, TEST)[0].tolist() == estimator.predict(TEST).tolist()


@pytest.mark.parametrize("labels", ["two", "three"])
@each("estimator", ensemble.GradientBoostingClassifier(n_estimators=8), linear_model.LogisticRegression())
def test_raw_scores(estimator, labels):
    estimator = fitted(estimator, TRAIN, LABELS[labels])
    predicted, scores = converted_run(estimator, TEST, options={"zipmap": False, "raw_scores": True})
    assert predicted.tolist() == estimator.predict(TEST).tolist()
    assert_close(scores[:, 1] if labels == "two" else scores, estimator.decision_function(TEST))


@each(
    "estimator",
    tree.DecisionTreeRegressor(),
    ensemble.RandomForestRegressor(8),
    ensemble.GradientBoostingRegressor(n_estimators=8),
    ensemble.AdaBoostRegressor(n_estimators=4),
    linear_model.LinearRegression(),
    linear_model.ElasticNet(0.1),
    svm.SVR(),
    svm.SVR(kernel="linear"),
    svm.NuSVR(kernel="poly", degree=2),
    svm.LinearSVR(),
    neighbors.KNeighborsRegressor(),
)
def test_regressor(estimator):
    estimator = fitted(estimator, TRAIN, TARGETS[:, 0])
    assert_close(converted_run(estimator, TEST)[0], estimator.predict(TEST))


@each("estimator", ensemble.RandomForestRegressor(4), linear_model.Ridge())
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_several_targets(estimator, dtype):
    estimator = fitted(estimator, TRAIN.astype(dtype), TARGETS)
    assert_close(converted_run(estimator, TEST.astype(dtype))[0], estimator.predict(TEST.astype(dtype)))


@pytest.mark.parametrize("labels", ["two", "three"])
def test_boosting_with_missing_values(labels):
    train, test = (np.where(x.round(1) % 0.5 == 0, np.nan, x) for x in (TRAIN, TEST))
    estimator = fitted(ensemble.HistGradientBoostingClassifier(max_iter=5), train, LABELS[labels])
    predicted, probabilities = converted_run(estimator, test, options={"zipmap": False})
    assert predicted.tolist() == estimator.predict(test).tolist()
    assert_close(probabilities, estimator.predict_proba(test))


@each(
    "estimator",
    svm.OneClassSVM(),
    ensemble.IsolationForest(n_estimators=3),
    cluster.KMeans(3),
    mixture.GaussianMixture(2),
)
def test_unsupervised(estimator):
    estimator = fitted(estimator, TRAIN)
    predicted = converted_run(estimator, TEST, target_opset={"": 18, "ai.onnx.ml": 3})[0]
    assert predicted.reshape(-1).tolist() == estimator.predict(TEST).tolist()


@each(
    "estimator",
    preprocessing.StandardScaler(),
    preprocessing.MinMaxScaler(),
    preprocessing.MaxAbsScaler(),
    preprocessing.RobustScaler(),
    preprocessing.Normalizer("l1"),
    preprocessing.Normalizer("l2"),
    preprocessing.Binarizer(threshold=0.3),
    preprocessing.PolynomialFeatures(),
    preprocessing.PowerTransformer(),
    preprocessing.KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform"),
    feature_selection.SelectKBest(k=2),
    compose.make_column_transformer((preprocessing.StandardScaler(), [0, 3]), remainder="passthrough"),
)
def test_transformer(estimator):
    estimator = fitted(estimator, TRAIN, LABELS["two"])
    assert_close(converted_run(estimator, TEST)[0], estimator.transform(TEST))


def test_imputer():
    train, test = (np.where(x > 1, np.nan, x) for x in (TRAIN, TEST))
    estimator = fitted(impute.SimpleImputer(), train)
    assert_close(converted_run(estimator, test)[0], estimator.transform(test))


@each(
    "estimator",
    preprocessing.OneHotEncoder(handle_unknown="ignore"),
    preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
)
@pytest.mark.parametrize("categories", [np.array(["b", "ä", "c", "new"], object), np.array([5, -3, 9, 0])])
def test_encoder(estimator, categories):
    train, test = categories[[[0, 1], [1, 2], [2, 2]]], categories[[[2, 1], [3, 0], [0, 2]]]
    estimator = fitted(estimator, train)
    assert_close(converted_run(estimator, test)[0], estimator.transform(test))


def test_dictionaries():
    estimator = DictVectorizer().fit([{"a": 1.0, "b": 2.0}, {"c": 3.0}])
    row = {"c": 0.5, "unseen": 4.0, "a": -1.0}
    types = [("x", DictionaryType(StringTensorType([1]), FloatTensorType([1])))]
    assert_close(converted_run(estimator, row, initial_types=types)[0], estimator.transform([row]))


WORDS = ["The", "the", "quick", "Brown", "fox", "and", "dog_2", "jumps,", "over.", "lazy", "it's", "42"]
DOCUMENTS = np.array([" ".join(RANDOM.choice(WORDS, size)) for size in RANDOM.integers(0, 15, 40)], object)
TEXT = {"initial_types": [("text", StringTensorType([None]))]}
ANY_WORD = r"\b\w+\b"  # skl2onnx doesn't keep the default pattern's least length of two


@each(
    "estimator",
    text.CountVectorizer(token_pattern=ANY_WORD),
    text.CountVectorizer(token_pattern=r"[a-zA-Z]{2,}", ngram_range=(2, 3), lowercase=False, binary=True),
    text.TfidfVectorizer(token_pattern=ANY_WORD, ngram_range=(1, 2)),
    text.TfidfVectorizer(token_pattern=ANY_WORD, stop_words=["the", "and"], norm="l1", max_features=6),
)
def test_text_vectorizer(estimator):
    estimator = fitted(estimator, DOCUMENTS[:25])
    assert_close(converted_run(estimator, DOCUMENTS, **TEXT)[0], estimator.transform(DOCUMENTS))


@each("classifier", linear_model.LogisticRegression(), naive_bayes.MultinomialNB())
def test_text_classifier(classifier):
    vectorizer = text.TfidfVectorizer(token_pattern=ANY_WORD, ngram_range=(1, 2))
    estimator = fitted(make_pipeline(vectorizer, classifier), DOCUMENTS, LABELS["named"][:40])
    predicted, maps = converted_run(estimator, DOCUMENTS, **TEXT)
    assert predicted.tolist() == estimator.predict(DOCUMENTS).tolist()
    assert_close(np.array([list(row.values()) for row in maps]), estimator.predict_proba(DOCUMENTS))
