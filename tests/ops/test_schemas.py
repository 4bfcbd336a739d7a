"""Every version of every operator that onnx defines is registered, with the schema's inputs and attributes."""

import numpy as np
import pytest
from onnx import defs, helper

from pyort.base.errors import NotImplementedFeature
from pyort.ops.binding import UNSUPPORTED, signature_of
from pyort.ops.ml.trees import NodeTable
from pyort.ops.registry import DOMAINS, find_operator
from support.models import node_model, open_session, run_node

# The reader turns Constant into a value.
SCHEMAS = [
    schema
    for schema in defs.get_all_schemas_with_history()
    if schema.name != "Constant" and (schema.domain, schema.name) not in UNSUPPORTED
]
DEFAULTS_THAT_DIFFER = {
    ("GRU-1", "direction"),  # the schema misspells "forward"
    ("GridSample-16", "mode"),  # "linear" is the later name of "bilinear"
    ("LpPool-1", "kernel_shape"),  # the node has no meaning without it
    ("Reshape-1", "shape"),  # likewise
}


def signatures():
    for schema in SCHEMAS:
        operator = find_operator(schema.domain, schema.name, schema.since_version)
        if operator:
            yield f"{schema.name}-{schema.since_version}", schema, signature_of(operator)


def test_the_newest_opsets_are_known():
    for domain, (_, newest) in defs.C.schema_version_map().items():
        if any(schema.domain == domain for schema in SCHEMAS):
            assert DOMAINS[domain][0] == newest


def test_every_version_is_registered():
    assert [(s.name, s.since_version) for s in SCHEMAS if not find_operator(s.domain, s.name, s.since_version)] == []


def test_every_attribute_is_taken():
    unknown = [
        (label, name)
        for label, schema, signature in signatures()
        for name in schema.attributes
        if name not in (*signature.attributes, "consumed_inputs")
        and not (signature.takes_any_attribute and name in NodeTable.__init__.__kwdefaults__)
    ]
    assert unknown == []


def test_optional_attributes_are_optional_and_have_the_schemas_defaults():
    wrong = []
    for label, schema, signature in signatures():
        for name, attribute in schema.attributes.items():
            if name in signature.attributes and not attribute.required and name not in signature.defaults:
                wrong.append((label, name, "is required"))
            elif attribute.default_value.type and signature.defaults.get(name) is not None:
                theirs, ours = np.array(helper.get_attribute_value(attribute.default_value)), signature.defaults[name]
                if not (
                    np.array_equal(theirs.astype(str), ours)
                    if theirs.dtype.kind == "S"
                    else np.allclose(theirs, ours, atol=0)
                ):
                    wrong.append((label, name, theirs.tolist(), ours))
    assert {fault[:2] for fault in wrong} == DEFAULTS_THAT_DIFFER


def test_every_input_is_taken_and_optional_ones_may_be_missing():
    wrong = []
    for label, schema, signature in signatures():
        if schema.min_input < signature.required_inputs:
            wrong.append((label, "too many are required"))
        if schema.max_input > len(signature.inputs) and not signature.variadic:
            wrong.append((label, "too few are taken"))
        for index, formal in enumerate(schema.inputs):
            annotation = signature.annotations.get(signature.input_name(index), "")
            if formal.option == formal.option.Optional and not annotation.endswith(("None", "Data")):
                wrong.append((label, formal.name))
    assert wrong == []


@pytest.mark.parametrize(
    ("attribute", "value", "expected"),
    [
        ("value_float", 1.5, np.array(1.5, np.float32)),
        ("value_floats", [1.5], np.array([1.5], np.float32)),
        ("value_int", 3, np.array(3, np.int64)),
        ("value_ints", [3, 4], np.array([3, 4], np.int64)),
        ("value_string", "é", np.array("é", object)),
        ("value_strings", ["a", "b"], np.array(["a", "b"], object)),
    ],
)
def test_constant_takes_each_of_its_attributes(attribute, value, expected):
    np.testing.assert_array_equal(run_node("Constant", **{attribute: value}), expected, strict=True)


def test_gradient_is_refused_with_advice():
    model, _ = node_model("Gradient", [np.float32(1)], domain="ai.onnx.preview.training", xs=["x0"], y="x0")
    with pytest.raises(NotImplementedFeature, match="export the backward pass"):
        open_session(model)
