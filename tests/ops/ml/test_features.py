"""Encoders, scalers and the operators on maps against ONNX Runtime, over their attributes."""

from functools import partial

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from pyort.base.errors import InvalidArgument
from support.microsoft import Draw
from support.models import (
    assert_agrees_with_onnxruntime,
    assert_same,
    make_model,
    run_model,
    run_node,
    run_on_onnxruntime,
)

agrees = partial(assert_agrees_with_onnxruntime, domain="ai.onnx.ml", opset=4)
NUMBERS = pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
KEYS = {"strings": ["b", "", "é"], "int64s": [7, -1, 2**40], "floats": [0.5, np.nan, -2.0]}
INPUTS = {
    "strings": np.array([["é", "other"], ["", "b"]], object),
    "int64s": np.array([[2**40, 3], [-1, 7]]),
    "floats": np.array([[-2, 3], [np.nan, 0.5]], np.float32),
}


@pytest.mark.parametrize("keys", KEYS)
@pytest.mark.parametrize("values", KEYS)
def test_label_encoder(keys, values):
    attributes = {f"keys_{keys}": KEYS[keys], f"values_{values}": KEYS[values]}
    agrees("LabelEncoder", INPUTS[keys], **attributes)
    agrees("LabelEncoder", INPUTS[keys], **attributes, **{f"default_{values[:-1]}": KEYS[values][0]})


def test_nan_is_a_key_in_opset_2_as_well():
    y = run_node(
        "LabelEncoder", INPUTS["floats"], domain="ai.onnx.ml", opset=2, keys_floats=[np.nan], values_int64s=[5]
    )
    assert y.tolist() == [[-1, -1], [5, -1]]


@pytest.mark.parametrize(("keys", "dtype"), [("strings", np.int16), ("int64s", np.float64)])
def test_label_encoder_with_tensors(keys, dtype):
    values, default = (numpy_helper.from_array(np.array(items, dtype)) for items in ([1, 2, 3], [9]))
    agrees("LabelEncoder", INPUTS[keys], values_tensor=values, default_tensor=default, **{f"keys_{keys}": KEYS[keys]})


@pytest.mark.parametrize("x", [INPUTS["strings"], np.array([2, 7, -1, 0])])
def test_encoders_that_work_both_ways(x):
    default = {"default_int64": 42} if x.dtype == object else {"default_string": "?"}
    agrees("LabelEncoder", x, opset=1, classes_strings=KEYS["strings"], **default)
    agrees("CategoryMapper", x, cats_strings=KEYS["strings"], cats_int64s=KEYS["int64s"], **default)


@pytest.mark.parametrize("x", [INPUTS["strings"], INPUTS["int64s"], np.float32([7.5, -1, 3]), np.float64([[7]])])
def test_one_hot_encoder(x):
    kind = "strings" if x.dtype == object else "int64s"
    agrees("OneHotEncoder", x, **{f"cats_{kind}": KEYS[kind]})


def test_one_hot_encoder_can_refuse_unknown_categories():
    with pytest.raises(InvalidArgument, match="Unknown Category 3"):
        run_node("OneHotEncoder", INPUTS["int64s"], domain="ai.onnx.ml", cats_int64s=KEYS["int64s"], zeros=0)


@pytest.mark.parametrize("shape", [(5,), (3, 5), (2, 3, 5)])
@pytest.mark.parametrize("dtype", [np.float32, np.int64, str])
def test_array_feature_extractor(shape, dtype):
    x = Draw().integers(0, 99, *shape, dtype=dtype)
    agrees("ArrayFeatureExtractor", x.astype(object) if dtype is str else x, np.array([[4, 0], [0, 2]]))


def test_binarizer():
    agrees("Binarizer", np.float32([[0.2, 0.25, 0.3, -1]]), threshold=0.25)


@NUMBERS
def test_feature_vectorizer(dtype):
    inputs = [Draw(width).integers(-9, 9, 3, width, dtype=dtype) for width in (2, 4, 1)]
    agrees("FeatureVectorizer", *inputs, inputdimensions=[2, 3, 2])


@pytest.mark.parametrize("count", [1, 2])
def test_imputer(count):
    for replaced in (np.nan, 3.0):
        agrees("Imputer", INPUTS["floats"], replaced_value_float=replaced, imputed_value_floats=[8.0, 9.0][:count])
    agrees("Imputer", INPUTS["int64s"], replaced_value_int64=7, imputed_value_int64s=[8, 9][:count])


@NUMBERS
@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
def test_normalizer(dtype, norm):
    x = np.array([[1, -4, 2], [0, 0, 0], [-3, -1, -2]], dtype)
    agrees("Normalizer", x, norm=norm)
    agrees("Normalizer", x[0], norm=norm)


@NUMBERS
@pytest.mark.parametrize("count", [1, 3])
def test_scaler(dtype, count):
    draw = Draw()
    x = draw.integers(-9, 9, 4, 3, dtype=dtype)
    agrees("Scaler", x, offset=draw.floats(count).tolist(), scale=draw.floats(count).tolist())


@pytest.mark.parametrize("labels", [{"classlabels_strings": ["b", "é", "a"]}, {"classlabels_int64s": [9, -1, 3]}])
@pytest.mark.parametrize("shape", [(3,), (2, 3)])
def test_zip_map(labels, shape):
    agrees("ZipMap", Draw().floats(*shape), **labels)


def assert_agrees_on_map(op_type, mapping, value_type, **attributes):
    key_type = TensorProto.STRING if isinstance(next(iter(mapping)), str) else TensorProto.INT64
    declared = helper.make_map_type_proto(key_type, helper.make_tensor_type_proto(value_type, []))
    node = helper.make_node(op_type, ["x"], ["y"], domain="ai.onnx.ml", **attributes)
    model = make_model([node], [helper.make_value_info("x", declared)], ["y"])
    assert_same(run_model(model, {"x": mapping}), run_on_onnxruntime(model, {"x": mapping}))


def test_dict_vectorizer():
    assert_agrees_on_map("DictVectorizer", {"é": 1.5, "z": 2.0}, TensorProto.FLOAT, string_vocabulary=KEYS["strings"])
    assert_agrees_on_map("DictVectorizer", {-1: 1.5, 7: 2.0}, TensorProto.FLOAT, int64_vocabulary=KEYS["int64s"])


@pytest.mark.parametrize("cast_to", ["TO_FLOAT", "TO_INT64", "TO_STRING"])
@pytest.mark.parametrize("form", ["DENSE", "SPARSE"])
def test_cast_map(cast_to, form):
    assert_agrees_on_map("CastMap", {3: -1.5, 0: 2.0}, TensorProto.FLOAT, cast_to=cast_to, map_form=form, max_map=5)
