"""Every kernel of ONNX Runtime's CPU provider has an operator here, at each of its opsets and for each of its types."""

from collections import defaultdict

from onnxruntime.capi import _pybind_state as peer

from pyort.graph.ir import Node
from pyort.memory.element_types import dtype_named
from pyort.ops.binding import signature_of
from pyort.ops.habits import mend
from pyort.ops.operands import OPERAND_KINDS
from pyort.ops.registry import DOMAINS, find_operator
from pyort.optimize import nchwc

KERNELS = [kernel for kernel in peer.get_all_opkernel_def() if kernel.provider == "CPUExecutionProvider"]
SCHEMAS = defaultdict(list)
for schema in peer.get_all_operator_schema():
    SCHEMAS[schema.domain, schema.name].append(schema)
# The CPU kernels refuse these inputs too.
FOR_GPUS = {("GatedAdd", "gate_weight"), *(("VarlenCausalConvWithState", x) for x in ("kernel_delta", "previous_mask"))}


def operator_of(kernel, opset):
    node = Node(kernel.op_name, [], [], domain=kernel.domain)
    mend(node)
    return find_operator(node.domain, node.op_type, opset)


def test_every_kernel_at_every_opset():
    blocked = {kernel.op_name for kernel in KERNELS if kernel.domain == nchwc.DOMAIN}
    assert blocked <= set(nchwc.OPERATORS)
    missing = {
        (kernel.domain, kernel.op_name, opset)
        for kernel in KERNELS
        if kernel.domain != nchwc.DOMAIN
        for opset in (kernel.version_range[0], min(kernel.version_range[1], DOMAINS.get(kernel.domain, (1,))[0]))
        if operator_of(kernel, opset) is None
    }
    assert len(KERNELS) > 600
    assert missing == set()


def test_every_input_with_every_type_and_every_attribute():
    problems, checked = set(), 0
    for kernel in KERNELS:
        opset = kernel.version_range[0]
        schemas = [schema for schema in SCHEMAS[kernel.domain, kernel.op_name] if schema.since_version <= opset]
        if kernel.domain == nchwc.DOMAIN or not schemas:
            continue
        schema, signature = max(schemas, key=lambda x: x.since_version), signature_of(operator_of(kernel, opset))
        if not signature.takes_any_attribute:
            unknown = set(schema.attributes) - {*signature.attributes, "consumed_inputs"}
            problems |= {(kernel.op_name, name) for name in unknown}
        for index, port in enumerate(schema.inputs):
            name = signature.input_name(index)
            problems |= set() if name else {(kernel.op_name, port.name)}
            _, admits = OPERAND_KINDS.get(signature.base_type(name), (None, lambda _: True))
            for spelled in kernel.type_constraints.get(port.typeStr, ()):
                dtype, checked = dtype_named(spelled.removeprefix("tensor(").removesuffix(")")), checked + 1
                problems |= {(kernel.op_name, port.name, spelled)} if dtype is not None and not admits(dtype) else set()
    assert checked > 3000
    assert problems == FOR_GPUS
