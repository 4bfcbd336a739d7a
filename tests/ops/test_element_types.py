"""Every type that a schema allows runs. The node suite has few of them, so its cases are cast to the others."""

import pickle

import numpy as np
import pytest
from onnx import TensorProto, defs, helper

from support.models import make_model, run_model
from support.node_suite import load_cases

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the examples don't fit every type

TYPE_NAMES = {f"tensor({name.lower()})": number for name, number in TensorProto.DataType.items()}


def examples():
    """For each operator, the smallest case of one node whose inputs are all arrays."""
    chosen = {}
    for blob in sorted(load_cases().values(), key=len):
        case = pickle.loads(blob)
        nodes, (inputs, _) = case.model.graph.node, case.data_sets[0]
        plain = inputs and all(isinstance(x, (np.ndarray, np.generic)) and x.size for x in inputs)
        if len(nodes) == 1 and plain and not any(attribute.HasField("g") for attribute in nodes[0].attribute):
            chosen.setdefault(nodes[0].op_type, case)
    return chosen


EXAMPLES = examples()


def retyped(x, dtype):
    if dtype.kind == "O":
        return np.array([str(element) for element in x.flat], object).reshape(x.shape)
    return (np.arange(x.size).reshape(x.shape) if x.dtype.kind == "O" else x).astype(dtype)


# The example's attributes only make sense for some types: they interpolate, average, or hold a table.
MEANINGLESS = {
    "GridSample": ["string"],
    "Resize": ["string"],
    "ScatterElements": ["string", "bool", "complex64", "complex128"],
    "ScatterND": ["string", "bool", "complex64", "complex128"],
    "TfIdfVectorizer": ["string"],
}
TIED_TO_ONE_TYPE = {"BitCast", "LabelEncoder", "Unpack"}


@pytest.mark.parametrize("name", sorted(EXAMPLES.keys() - TIED_TO_ONE_TYPE))
def test_every_allowed_type_runs(name):
    case = EXAMPLES[name]
    (node,), opsets = case.model.graph.node, {item.domain: item.version for item in case.model.opset_import}
    schema = defs.get_schema(name, opsets[node.domain], node.domain)
    feeds = {info.name: np.asarray(x) for info, x in zip(case.model.graph.input, case.data_sets[0][0])}
    constraint_of = {
        value: formals[min(index, len(formals) - 1)].type_str
        for values, formals in ((node.input, schema.inputs), (node.output, schema.outputs))
        for index, value in enumerate(values)
        if value
    }
    outputs = [info.name for info in case.model.graph.output]
    for constraint in schema.type_constraints:
        typed = {value for value, letter in constraint_of.items() if letter == constraint.type_param_str}
        for allowed in constraint.allowed_type_strs if typed & feeds.keys() else ():
            if allowed in TYPE_NAMES and allowed[7:-1] not in MEANINGLESS.get(name, ()):
                dtype = helper.tensor_dtype_to_np_dtype(TYPE_NAMES[allowed])
                cast = {value: retyped(x, dtype) if value in typed else x for value, x in feeds.items()}
                results = run_model(make_model([node], cast, outputs, domains=opsets), cast)
                for value, result in zip(outputs, results):
                    assert value not in typed or result.dtype == dtype
