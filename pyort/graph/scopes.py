"""What the names in a model mean, while it is read."""

from __future__ import annotations

from pyort.base.errors import Fail, InvalidArgument, InvalidGraph
from pyort.graph.ir import Graph, Value
from pyort.graph.wire import Message

MAX_NESTING = 64  # subgraphs and function calls together


class Frame:
    """A graph being filled, and the graph that holds it."""

    def __init__(self, graph: Graph, holder: Frame | None = None) -> None:
        self.graph = graph
        self.holder = holder
        self._stand_ins: dict[Value, Value] = {}

    def reach(self, value: Value, home: Frame) -> Value:
        """This graph's stand-in for a value of `home`, which is this frame or one around it."""
        if self is home or self.holder is None:
            return value
        outer = self.holder.reach(value, home)
        if outer not in self._stand_ins:
            stand_in = self._stand_ins[outer] = Value(outer.name)
            stand_in.declared = outer.declared
            self.graph.captures[stand_in] = outer
        return self._stand_ins[outer]


class Scope:
    """The names of one graph, or of one call of a function.

    `outer` is the scope in which a subgraph was written. If the subgraph was passed to a function, that is not the
    scope of the node that runs it. `arguments` are the attributes of the call, each with the scope that wrote it.
    """

    def __init__(self, frame: Frame, opsets: dict[str, int], depth: int = 0, outer: Scope | None = None) -> None:
        if depth > MAX_NESTING:
            raise InvalidGraph(f"subgraphs and function calls are nested more than {MAX_NESTING} deep")
        self.frame = frame
        self.graph = frame.graph
        self.opsets = opsets
        self.depth = depth
        self.outer = outer
        self.arguments: dict[str, tuple[Message, Scope]] = outer.arguments if outer else {}
        self.prefix: str = outer.prefix if outer else ""  # keeps the names of inlined values and nodes apart
        self.values: dict[str, Value | None] = {"": None}

    def define(self, name: str) -> Value | None:
        if name:
            if name in self.values:
                raise InvalidGraph(f"Duplicate definition of name: the value {name!r} is defined twice").known_as(Fail)
            self.values[name] = Value(self.prefix + name)
        return self.values[name]

    def find(self, name: str, role: str = "") -> Value | None:
        """`role` goes before the name in the error for an undefined value."""
        if name not in self.values:
            if self.outer is None:
                message = f"{role}{name!r} is not a graph input, initializer, or output of a previous node."
                raise InvalidGraph(message).known_as(InvalidArgument)
            value = self.outer.find(name, role)
            self.values[name] = value and self.frame.reach(value, self.outer.frame)
        return self.values[name]
