"""A kernel calls these slots while it runs. Some of them run the built-in operators for it."""

from __future__ import annotations

from pyort.abi import foreign, handles
from pyort.abi.kernel_calls import KernelCall, KernelInfo
from pyort.abi.library import ffi, lib
from pyort.abi.slots import Address, Borrowed, OrtApi, Owned, Pointer, slot
from pyort.abi.views import Attribute
from pyort.base.addresses import address_of_pointer
from pyort.base.errors import InvalidArgument, as_ort_error
from pyort.base.float_errors import ignoring_float_errors
from pyort.base.logging import Logger
from pyort.graph import ir
from pyort.graph.functions import domain_of
from pyort.kernels._native import ffi as native_ffi
from pyort.kernels._native import lib as native
from pyort.memory.allocators import MAX_ALLOCATION, Allocator
from pyort.memory.devices import MemoryInfo
from pyort.memory.streams import SyncStream
from pyort.memory.values import Tensor, Value
from pyort.ops.binding import bind, signature_of
from pyort.ops.registry import find_operator
from pyort.runtime.copies import on_host
from pyort.runtime.results import as_value, detach

MAX_OPERANDS = 1 << 16
_BATCHES_PER_THREAD = 8


@slot(OrtApi)
def KernelContext_GetInputCount(call: KernelCall) -> int:
    return len(call.wiring.sources)


@slot(OrtApi)
def KernelContext_GetOutputCount(call: KernelCall) -> int:
    return len(call.wiring.outlets)


@slot(OrtApi)
def KernelContext_GetInput(call: KernelCall, index: int) -> Borrowed[Value | None]:
    return call.input(index)


@slot(OrtApi)
def KernelContext_GetOutput(call: KernelCall, index: int, shape: tuple[int, ...]) -> Borrowed[Tensor | None]:
    return call.output(index, shape)


@slot(OrtApi)
def KernelContext_GetPreallocatedOutput(call: KernelCall, index: int) -> Borrowed[Tensor | None]:
    supplied = call.supplied_output(index)
    return supplied and call.output(index, supplied.shape)


@slot(OrtApi)
def KernelContext_GetLogger(call: KernelCall) -> Borrowed[Logger]:
    return call.context.logger


@slot(OrtApi)
def KernelContext_GetAllocator(call: KernelCall, info: MemoryInfo) -> Owned[Allocator]:
    return call.host.resources.allocators.require(info.device)


@slot(OrtApi)
def KernelContext_GetScratchBuffer(call: KernelCall, info: MemoryInfo, size: int) -> Address:
    """The kernel frees it, through the allocator of the same memory."""
    return call.host.resources.allocators.require(info.device).allocate(size)


@slot(OrtApi)
def KernelContext_GetSyncStream(call: KernelCall) -> Borrowed[SyncStream | None]:
    return call.context.stream


@slot(OrtApi)
def KernelContext_GetGPUComputeStream(call: KernelCall) -> Address:
    return call.context.stream.handle if call.context.stream else 0


@slot(OrtApi)
def KernelContext_GetResource(call: KernelCall, version: int, resource_id: int) -> Address:
    """Only the streams of providers that are built into ONNX Runtime have resources. A plugin's has none."""
    if call.context.stream is None:
        raise InvalidArgument("Failed to fetch a stream hosting the requested resource: the kernel has no stream")
    return 0


@slot(OrtApi)
def KernelContext_ParallelFor(call: KernelCall, function: Pointer, total: int, batches: int, argument: Address) -> None:
    if total > MAX_ALLOCATION:
        raise InvalidArgument(f"KernelContext_ParallelFor: `total` is {total}, more than any tensor has elements")
    thread_pool = call.host.resources.thread_pool
    count = min(batches or thread_pool.size * _BATCHES_PER_THREAD, total)
    job = ffi.new("struct batches*", (address_of_pointer(function), argument, total, count))
    task = address_of_pointer(ffi.addressof(lib, "run_batch_catching"))
    native.share_tasks(thread_pool.pointer, count, task, native_ffi.cast("void*", address_of_pointer(job)))
    foreign.raise_if_thrown(job.thrown)


@slot(OrtApi)
def CreateOp(
    info: KernelInfo,
    op_type: str,
    domain: str,
    version: int,
    parameters: tuple[str, ...],
    element_types: tuple[int, ...],
    attributes: tuple[Attribute, ...],
    input_count: int,
    output_count: int,
) -> Owned[ir.Node]:
    """The types play no part: a definition takes all that its operator allows. Unknown attributes are ignored."""
    if not (0 <= input_count <= MAX_OPERANDS and 0 <= output_count <= MAX_OPERANDS):
        raise InvalidArgument(f"an operator can't have {input_count} inputs and {output_count} outputs")
    inputs, outputs = ([ir.Value(str(index)) for index in range(count)] for count in (input_count, output_count))
    operator = find_operator(domain_of(domain), op_type, version)
    signature = operator and signature_of(operator)
    known = {
        name: x
        for name, x in attributes
        if signature and (signature.takes_any_attribute or name in signature.attributes)
    }
    node = ir.Node(op_type, inputs, outputs, known, domain=domain_of(domain), version=version)
    node.name = f"{info.name}/{op_type}"
    return bind(node, operator)


@slot(OrtApi)
def InvokeOp(call: KernelCall, node: ir.Node, inputs: tuple[Value | None, ...], outputs: Pointer, count: int) -> None:
    if (len(inputs), count) != (len(node.inputs), len(node.outputs)):
        raise InvalidArgument(f"{node} was created for {len(node.inputs)} inputs and {len(node.outputs)} outputs")
    kind, allocator = handles.kinds["OrtValue"], call.host.allocator(on_host=True)
    targets = [outputs[at] and kind.resolve(outputs[at], f"InvokeOp: output {at}", Tensor) for at in range(count)]
    try:
        data = [x and (on_host(x) if isinstance(x, Tensor) else x).data() for x in inputs]
        results = ignoring_float_errors(node.operator.run, data, node.attributes)
    except Exception as error:
        raise as_ort_error(error).within(str(node)) from error
    for at, (target, result) in enumerate(zip(targets, results)):
        if target:
            call.host.resources.transfers.copy(Tensor.from_array(result), target)
        else:
            outputs[at] = kind.own(as_value(detach(result, allocator, {}), None, allocator))
