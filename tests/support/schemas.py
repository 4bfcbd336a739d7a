"""Element types as onnx's schemas list them."""

from onnx import TensorProto, defs, helper


def dtypes_of(type_names):
    names = [name[len("tensor(") : -1].upper() for name in sorted(type_names) if name.startswith("tensor(")]
    return [helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name)) for name in names]


def allowed_types(op_type, parameter):
    """In the newest opset."""
    constraints = {item.type_param_str: item.allowed_type_strs for item in defs.get_schema(op_type).type_constraints}
    return dtypes_of(constraints[parameter])
