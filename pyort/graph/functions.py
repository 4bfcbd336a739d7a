"""The functions that a model defines for itself."""

from __future__ import annotations

from collections.abc import Iterable

from pyort.base.errors import InvalidGraph
from pyort.graph.scopes import MAX_NESTING
from pyort.graph.wire import Message


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def opsets_of(entries: Iterable[Message]) -> dict[str, int]:
    return {domain_of(entry.text(1)): entry.integer(2) for entry in entries}


class Function:
    """A `FunctionProto`, parsed once for all of its calls."""

    def __init__(self, message: Message) -> None:
        self.name = message.text(1)
        self.key = domain_of(message.text(10)), self.name, message.text(13)  # the last is the overload
        self.inputs = message.texts(4)
        self.outputs = message.texts(5)
        self.nodes = message.messages(7)
        self.opsets = opsets_of(message.messages(9))
        self.defaults = {attribute.text(1): attribute for attribute in message.messages(11)}


class Functions:
    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self._by_key = {function.key: function for function in map(Function, messages)}
        self._sizes: dict[Function, int | None] = {}  # None while a function is being counted

    def called_by(self, node: Message) -> Function | None:
        if not self._by_key:
            return None
        domain, name, overload = key = domain_of(node.text(7)), node.text(4), node.text(8)
        if overload and key not in self._by_key:
            known = [other[2] for other in self._by_key if other[:2] == (domain, name)]
            raise InvalidGraph(f"the model's function {name!r} has no overload {overload!r}; its overloads: {known}")
        return self._by_key.get(key)

    def expanded_size(self, function: Function, depth: int = 0) -> int:
        """Counted ahead of inlining, so that a small file of functions that multiply is refused at once."""
        if function not in self._sizes:
            self._sizes[function] = None
            self._sizes[function] = self._count(function.nodes, depth + 1)
        size = self._sizes[function]
        if size is None:
            raise InvalidGraph(f"the function {function.name!r} calls itself")
        return size

    def _count(self, nodes: list[Message], depth: int) -> int:
        if depth > MAX_NESTING:
            raise InvalidGraph(f"subgraphs and function calls are nested more than {MAX_NESTING} deep")
        size = len(nodes)
        for node in nodes:
            callee = self.called_by(node)
            if callee is not None:
                size += self.expanded_size(callee, depth)
            for attribute in node.messages(5):
                if 6 in attribute:
                    size += self._count(attribute.message(6).messages(1), depth + 1)
        return size
