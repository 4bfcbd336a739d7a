"""Asks providers for their claims, and settles which of them stand."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import NamedTuple

from pyort.base.errors import InvalidArgument, OrtError
from pyort.base.logging import Logger
from pyort.graph.ir import Graph, Node, Value
from pyort.providers.active import ActiveProvider
from pyort.providers.factories import guarded
from pyort.providers.interface import Claim, Partition

# While a provider claims: the name of the earlier one that has each node.
current_owners: ContextVar[Mapping[Node, str]] = ContextVar("current_owners")


class Assignment(NamedTuple):
    """A claim that stands, with its provider and the partition that it has become."""

    provider: ActiveProvider
    partition: Partition
    on_host: frozenset[Value]
    claim: Claim


def claims_where(graph: Graph, supported: Callable[[Node], bool]) -> list[Claim]:
    """Gathers the supported nodes into few claims, such that no path leaves one and returns to it."""
    waiting = {node: len(_producers(node)) for node in graph.nodes}
    kinds = {node: bool(supported(node)) for node in graph.nodes}
    ready: tuple[deque[Node], deque[Node]] = (deque(), deque())
    for node in graph.nodes:
        if not waiting[node]:
            ready[kinds[node]].append(node)
    claims = []
    while any(ready):
        for is_supported, queue in enumerate(ready):
            taken = []
            while queue:
                taken.append(node := queue.popleft())
                for reader in dict.fromkeys(reader for value in node.writes() for reader in value.readers):
                    waiting[reader] -= 1
                    if not waiting[reader]:
                        ready[kinds[reader]].append(reader)
            if is_supported and taken:
                claims.append(Claim(taken))
    return claims


def _producers(node: Node) -> set[Node]:
    """Returns the nodes that make what this one reads."""
    return {value.producer for value in node.reads() if value.producer}


def assign(
    graph: Graph, providers: Sequence[ActiveProvider], logger: Logger, numbers: Iterator[int]
) -> list[Assignment]:
    """Asks each provider in turn, and returns the partitions of one graph, without its bodies.

    The graph is left as it is. `numbers` makes the partitions' names unique within the model.
    """
    owners: dict[Node, Hashable] = {}
    names: dict[Node, str] = {}
    assignments = []
    order = {node: place for place, node in enumerate(graph.nodes)}
    outputs = set(graph.outputs)
    for provider in providers:
        try:
            current_owners.set(names)
            claims = _standing_claims(graph, provider, owners, logger)
        except OrtError as error:
            logger.error(f"{error}; its claims in the graph {graph.name!r} are void")
            continue
        for claim in claims:
            nodes = sorted(set(claim.nodes), key=order.__getitem__)
            name = f"{provider.name}_{next(numbers)}"
            owners |= dict.fromkeys(nodes, name)
            names |= dict.fromkeys(nodes, provider.name)
            partition = partition_of(name, nodes, outputs, claim.keeps_weights)
            assignments.append(Assignment(provider, partition, frozenset(claim.on_host), claim))
    current_owners.set({})
    return assignments


def _standing_claims(
    graph: Graph, provider: ActiveProvider, owners: Mapping[Node, Hashable], logger: Logger
) -> list[Claim]:
    """Asks one provider for its claims, and drops those with a node that is taken. Invalid claims raise."""

    def ask() -> list[Claim]:
        return [claim._replace(nodes=list(claim.nodes)) for claim in provider.provider.claim(graph)]

    standing: list[Claim] = []
    groups = dict(owners)
    for claim in guarded(provider.name, "claim nodes", ask):
        if not all(isinstance(node, Node) and node in graph.nodes for node in claim.nodes):
            raise InvalidArgument(f"{provider.name} claimed something that is not a node of the graph")
        taken = next((node for node in claim.nodes if node in groups), None)
        if taken:
            logger.warning(f"dropped a claim of {provider.name}, because {taken} is already taken")
        elif claim.nodes:
            groups |= dict.fromkeys(claim.nodes, len(standing))
            standing.append(claim)
    if standing and _has_cycle(graph, groups):
        raise InvalidArgument(f"{provider.name} claimed a group that a path leaves and returns to")
    return standing


def _has_cycle(graph: Graph, groups: Mapping[Node, Hashable]) -> bool:
    """Tells whether the graph would have a cycle if each group were one node."""
    successors: dict[Hashable, set[Hashable]] = {groups.get(node, node): set() for node in graph.nodes}
    waiting = dict.fromkeys(successors, 0)
    for node in graph.nodes:
        target = groups.get(node, node)
        for source in {groups.get(producer, producer) for producer in _producers(node)} - {target}:
            waiting[target] += target not in successors[source]
            successors[source].add(target)
    ready = [group for group, count in waiting.items() if not count]
    for group in ready:
        for successor in successors[group]:
            waiting[successor] -= 1
            if not waiting[successor]:
                ready.append(successor)
    return len(ready) < len(waiting)


def partition_of(name: str, nodes: list[Node], graph_outputs: set[Value], keeps_weights: bool) -> Partition:
    """Finds the values that enter and leave a group of nodes. With `keeps_weights`, constants are no inputs."""
    members = set(nodes)
    read = dict.fromkeys(value for node in nodes for value in node.reads() if value.producer not in members)
    inputs = [value for value in read if not (keeps_weights and is_weight(value))]
    outputs = []
    for node in nodes:
        outputs += [value for value in node.writes() if value in graph_outputs]
        outputs += [v for v in node.writes() if v not in graph_outputs and not v.readers.keys() <= members]
    return Partition(name, nodes, inputs, outputs)


def is_weight(value: Value) -> bool:
    return value.producer is None and value.constant is not None
