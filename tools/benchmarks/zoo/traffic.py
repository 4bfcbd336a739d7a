"""How much memory a decoder must read for a token."""

from math import prod

import onnx

from benchmarks.zoo.catalog import Model

# These read a row of their input, or none of it.
_PARTIAL_READERS = ("Gather", "Shape")


def bytes_read(model: Model) -> int:
    """The weights and the inputs that a call reads whole, as the file stores them, added up over the feeds."""
    graph = onnx.load(model.path(), load_external_data=False).graph
    read = {name for node in graph.node if node.op_type not in _PARTIAL_READERS for name in node.input}
    weights = sum(
        prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        for tensor in graph.initializer
        if tensor.name in read
    )
    return sum(weights + sum(feeds[name].nbytes for name in feeds.keys() & read) for feeds in model.feeds())
