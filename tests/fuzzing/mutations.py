"""Changes a model and its feeds in ways that keep it readable, so that the change reaches the planner."""

import numpy as np
from onnx import AttributeProto, numpy_helper

_NUMBERS = [0, 1, -1, 2, 3, -2, 4, 5, 7, 16, 17, 33, -100, 2**31 - 1, 2**31, -(2**31), 2**32 + 1, 2**62, 2**63 - 1]
_NUMBERS += [-(2**63)]
_SIZES = [0, 1, 2, 3, 5, 8, 17]


def _reshaped(array, pick):
    shape = list(array.shape)
    match pick(range(5)) if shape else 0:
        case 0:
            shape.insert(pick(range(len(shape) + 1)), pick([1, 2]))
        case 1:
            del shape[pick(range(len(shape)))]
        case _:
            shape[pick(range(len(shape)))] = pick(_SIZES)
    return np.resize(array, shape) if array.size else np.full(shape, "" if array.dtype.hasobject else 0, array.dtype)


def _changed_array(array, pick):
    if array.dtype.kind not in "iu" or not array.size or pick([True, False]):
        return _reshaped(array, pick)
    array = array.copy()
    array.flat[pick(range(array.size))] = np.int64(pick(_NUMBERS)).astype(array.dtype)
    return array


def _change_attribute(graph, feeds, pick):
    attributes = [
        each for node in graph.node for each in node.attribute if each.type == AttributeProto.INT or each.ints
    ]
    if attributes:
        attribute = pick(attributes)
        if attribute.type == AttributeProto.INT:
            attribute.i = pick(_NUMBERS)
        elif pick(range(5)):
            attribute.ints[pick(range(len(attribute.ints)))] = pick(_NUMBERS)
        else:
            attribute.ints[:] = pick([attribute.ints[:-1], [*attribute.ints, 1]])


def _change_feed(graph, feeds, pick):
    if feeds:
        name = pick(list(feeds))
        feeds[name] = _changed_array(feeds[name], pick)


def _change_weight(graph, feeds, pick):
    if graph.initializer:
        weight = pick(graph.initializer)
        weight.CopyFrom(numpy_helper.from_array(_changed_array(numpy_helper.to_array(weight), pick), weight.name))


def _make_constant(graph, feeds, pick):
    if len(feeds) > 1:
        name = pick(list(feeds)[1:])
        graph.initializer.append(numpy_helper.from_array(feeds.pop(name), name))
        graph.input.remove(next(info for info in graph.input if info.name == name))


def mutate(graph, feeds, pick):
    """`pick` chooses from a sequence. Inputs take any shape afterwards, and outputs may declare a wrong one."""
    for _ in range(pick([1, 2, 3])):
        pick([_change_attribute, _change_feed, _change_feed, _change_weight, _make_constant])(graph, feeds, pick)
    for info in [*graph.input, *graph.output[: pick([0, len(graph.output)])]]:
        if info.type.HasField("tensor_type"):
            info.type.tensor_type.ClearField("shape")
