"""Replaces operators on sequences and optionals with operators on tensors, which have kernels and shape rules.

Exporters write `split`, `unbind`, `stack` and lists with sequences. The pass follows what each sequence holds: either a
list of values, or the parts of one tensor, however many those are. A reader then gets its result from those, and a
sequence that nothing reads any more is dropped. One that is an input or an output of the model stays.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pyort.base.errors import OrtError
from pyort.graph.dims import Undecided
from pyort.graph.ir import INTERNAL_DOMAIN, Graph, Node, Value
from pyort.memory.element_types import INT64, Array
from pyort.ops.binding import bind
from pyort.ops.fused.sequence_parts import part_count
from pyort.ops.standard import control_flow, sequences
from pyort.optimize.simplify import remove_unused

# Each insertion copies the list, so a longer one would cost its square while the model loads.
_LONGEST_LIST = 4096
_OPSET = 21


class _Parts(NamedTuple):
    """The inputs and the attributes of a SplitToSequence."""

    inputs: list[Value]
    attributes: dict[str, Any]


_Held: TypeAlias = list[Value] | _Parts


def replace_sequences(graph: Graph) -> bool:
    """Rewrites the graph and those in it. If it gives True, the new values still need their facts from `simplify`."""
    return _Replacement(graph, {}).run()


class _Replacement:
    """Takes each node out of one graph, and puts it or its replacement back. `held` says what the sequences hold."""

    def __init__(self, graph: Graph, held: dict[Value, _Held]) -> None:
        self._graph = graph
        self._held = held
        self._outputs = set(graph.outputs)
        self._stacks: set[Value] = set()  # These lists have become tensors that a Loop collects.
        self._has_changed = False

    def run(self) -> bool:
        graph = self._graph
        for node in list(graph.nodes):
            graph.remove(node)
            for body in node.subgraphs():
                self._enter(body)
            if node.operator.define is control_flow.loop:
                self._collect_lists(node)
            rule = _RULES.get(node.operator.define)
            try:
                is_replaced = rule and len(node.writes()) == 1 and rule(self, node, *node.inputs)
            except (Undecided, OrtError):  # The node stays, and gives any error when it runs.
                is_replaced = False
            if not is_replaced:
                graph.add(node)
        if self._has_changed:
            remove_unused(graph)
        return self._has_changed

    def _enter(self, body: Graph) -> None:
        """Lets a body read what the outer sequences hold, and afterwards drops the captures that it doesn't read."""
        held: dict[Value, _Held] = {}
        stand_ins = {outer: inner for inner, outer in body.captures.items()}

        def stand_in_for(outer: Value) -> Value:
            if outer not in stand_ins:
                inner = stand_ins[outer] = Value(outer.name)
                inner.fact, body.captures[inner] = outer.fact, outer
            return stand_ins[outer]

        for inner, outer in list(body.captures.items()):
            known = self._held.get(outer)
            if isinstance(known, _Parts):
                held[inner] = known._replace(inputs=[*map(stand_in_for, known.inputs)])
            elif known is not None:
                held[inner] = [*map(stand_in_for, known)]
        self._has_changed |= _Replacement(body, held).run()
        if held:
            body.captures = {inner: outer for inner, outer in body.captures.items() if body.is_needed(inner)}

    def _emit(
        self, op_type: str, inputs: Sequence[Value], node: Node, result: Value | None, **attributes: Any
    ) -> Value:
        """Adds a part of the node's replacement, and gives its result."""
        result = result or Value(f"{node.writes()[0].name}.{op_type}")
        is_standard = op_type in ("Identity", "Unsqueeze", "Concat", "SequenceConstruct")
        kind: dict[str, Any] = {"domain": "", "version": _OPSET} if is_standard else {"domain": INTERNAL_DOMAIN}
        self._graph.add(bind(Node(op_type, inputs, [result], attributes, name=node.name, **kind)))
        self._has_changed = True
        return result

    def _known(self, sequence: Value) -> _Held:
        if sequence not in self._held:
            raise Undecided
        return self._held[sequence]

    def _items(self, sequence: Value, node: Node) -> list[Value]:
        """Gives a list of the sequence's own. The parts of a tensor can be listed if their number is fixed."""
        known = self._known(sequence)
        if not isinstance(known, _Parts):
            return known.copy()
        x, *split = known.inputs
        count = part_count(*(value.fact for value in known.inputs), **known.attributes)
        if not isinstance(count, int) or count > _LONGEST_LIST:
            raise Undecided
        return [
            self._emit("SplitPart", [x, _integer(at), *split], node, None, **known.attributes) for at in range(count)
        ]

    def _note(self, node: Node, items: list[Value]) -> bool:
        """Notes the list that a node gives. The node stays for as long as something else reads it."""
        dtypes = {item.fact.known_dtype for item in items} - {None}
        if len(items) <= _LONGEST_LIST and len(dtypes) <= 1:
            self._held[node.writes()[0]] = items
        return False

    def construct(self, node: Node, *items: Value) -> bool:
        return self._note(node, list(items))

    def _edited(self, node: Node, items: list[Value]) -> bool:
        """A list that the graph gives is built at once, and not by a chain of edits."""
        self._note(node, items)
        if not items or node.outputs[0] not in self._outputs:
            return False
        self._emit("SequenceConstruct", items, node, node.outputs[0])
        return True

    def unwrap(self, node: Node, optional: Value) -> bool:
        element = _element_of(optional)
        return bool(element and self._emit("Identity", [element], node, node.outputs[0]))

    def is_filled(self, node: Node, optional: Value | None = None) -> bool:
        answer = np.array(bool(optional and _element_of(optional)))
        return bool(self._emit("Identity", [Value("has_element", answer)], node, node.outputs[0]))

    def split(self, node: Node, *inputs: Value) -> bool:
        self._held[node.writes()[0]] = _Parts(list(inputs), node.attributes)
        return False

    def insert(self, node: Node, sequence: Value, tensor: Value, position: Value | None = None) -> bool:
        items = self._items(sequence, node)
        items.insert(sequences.index_in_sequence(_place(position), len(items), len(items)), tensor)
        return self._edited(node, items)

    def erase(self, node: Node, sequence: Value, position: Value | None = None) -> bool:
        items = self._items(sequence, node)
        del items[sequences.index_in_sequence(_place(position), len(items), len(items) - 1)]
        return self._edited(node, items)

    def at(self, node: Node, sequence: Value, position: Value) -> bool:
        known = self._known(sequence)
        if isinstance(known, _Parts):
            x, *split = known.inputs
            self._emit("SplitPart", [x, position, *split], node, node.outputs[0], **known.attributes)
        else:
            index = sequences.index_in_sequence(_place(position), len(known), len(known) - 1)
            self._emit("Identity", [known[index]], node, node.outputs[0])
        return True

    def length(self, node: Node, sequence: Value) -> bool:
        known = self._known(sequence)
        if isinstance(known, _Parts):
            self._emit("SplitCount", known.inputs, node, node.outputs[0], **known.attributes)
        else:
            self._emit("Identity", [_integer(len(known))], node, node.outputs[0])
        return True

    def concat(self, node: Node, sequence: Value) -> bool:
        axis = node.attributes["axis"]
        if sequence in self._stacks:
            self._emit("JoinRows", [sequence], node, node.outputs[0], **node.attributes)
            return True
        items = self._items(sequence, node)
        sequences.require_items(len(items))
        if node.attributes["new_axis"]:
            items = [self._emit("Unsqueeze", [item, _integer([axis])], node, None) for item in items]
        self._emit("Concat", items, node, node.outputs[0], axis=axis)
        return True

    def _collect_lists(self, loop: Node) -> None:
        """Makes a collected output of each list that starts empty, grows by one in each iteration, and is joined."""
        body: Graph = loop.attributes["body"]
        if len(body.inputs) != len(loop.inputs) or len(body.outputs) < max(len(loop.inputs) - 1, len(loop.outputs) + 1):
            return
        for state in reversed(range(min(len(loop.inputs) - 2, len(loop.outputs)))):
            initial, result = loop.inputs[2 + state], loop.outputs[state]
            is_empty = initial in self._held and self._held[initial] == []
            item = is_empty and _appended_item(body, body.inputs[2 + state], body.outputs[1 + state])
            if not item or not result or result in self._outputs or not all(map(_joins, result.readers)):
                continue
            # The items of a stack must have one shape anyway. Others may differ along the axis.
            if not all(x.attributes["new_axis"] for x in result.readers) and not control_flow.keeps_shape(loop, item):
                continue
            del loop.inputs[2 + state], body.inputs[2 + state], body.outputs[1 + state]
            loop.outputs += [None] * (len(body.outputs) - len(loop.outputs))
            loop.outputs.append(loop.outputs.pop(state))
            body.outputs.append(item)
            body.output_ports.append(body.output_ports.pop(1 + state)._replace(type=item.declared))
            remove_unused(body)
            self._stacks.add(result)
            self._has_changed = True


def _integer(numbers: int | list[int]) -> Value:
    return Value("position", np.array(numbers, INT64))


def _place(position: Value | None) -> Array | None:
    """Gives the constant that an optional position holds."""
    if position and position.constant is None:
        raise Undecided
    return position.constant if position else None


def _element_of(optional: Value) -> Value | None:
    """Gives the value that an Optional node has been given, or None if it has no input."""
    maker = optional.producer
    if not maker or maker.operator.define is not sequences.optional:
        raise Undecided
    return maker.input("element")


def _joins(node: Node) -> bool:
    return node.operator.define is sequences.concat_from_sequence and len(node.writes()) == 1


def _appended_item(body: Graph, before: Value, after: Value) -> Value | None:
    """Gives the value that a body appends to a list, if that is all that it does with the list."""
    insertion = after.producer
    if not insertion or insertion.operator.define is not sequences.sequence_insert or len(insertion.inputs) != 2:
        return None
    sequence, item = insertion.inputs
    is_private = [*before.readers] == [insertion] and before not in body.outputs and not after.readers
    return item if sequence is before and item is not before and is_private and body.outputs.count(after) == 1 else None


# Each takes the node and its inputs, and tells whether it has replaced the node.
_RULES: dict[Callable[..., Any], Callable[..., bool]] = {
    sequences.sequence_empty: _Replacement.construct,
    sequences.sequence_construct: _Replacement.construct,
    sequences.split_to_sequence: _Replacement.split,
    sequences.sequence_insert: _Replacement.insert,
    sequences.sequence_erase: _Replacement.erase,
    sequences.sequence_at: _Replacement.at,
    sequences.sequence_length: _Replacement.length,
    sequences.concat_from_sequence: _Replacement.concat,
    sequences.optional_get_element: _Replacement.unwrap,
    sequences.optional_has_element: _Replacement.is_filled,
}
