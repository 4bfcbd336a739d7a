"""Shares the graph out among the providers during a load, and keeps the outcome as a `Placement`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

from pyort.base.errors import Fail, ModelRequiresCompilation, NotImplementedFeature
from pyort.graph.ir import Graph, Model, Node
from pyort.memory.allocator_tables import SessionAllocators
from pyort.memory.devices import MemoryInfo
from pyort.memory.values import Tensor
from pyort.ops.external import CONTEXT_OPERATOR, ProviderOperator
from pyort.providers.active import ActiveProvider, Place
from pyort.providers.cpu import CPU_PROVIDER
from pyort.providers.factories import PREFER_RECOMPILATION, UNSUPPORTED, ProviderDevice, guarded
from pyort.runtime.environment import environment
from pyort.runtime.options import SessionOptions
from pyort.runtime.provisioning import Provisions

if TYPE_CHECKING:
    from pyort.providers.running import ProviderRuns
    from pyort.providers.splicing import Splicer
    from pyort.runtime.saving import ModelOutput

RECORD_KEY = "session.record_ep_graph_assignment_info"


class AssignedNode(NamedTuple):
    name: str
    domain: str
    op_type: str


class AssignedSubgraph(NamedTuple):
    """Nodes that one provider runs as one kernel."""

    provider_name: str
    nodes: list[AssignedNode]


class Placement(NamedTuple):
    """How the graph was shared out: where its inputs are read, where its outputs are made, and who runs its nodes."""

    inputs: dict[str, Place]
    outputs: list[Place]
    provider_runs: ProviderRuns | None  # It is None if the CPU's is the only provider.
    record: list[AssignedSubgraph] | None  # It is None unless the options ask for it.

    @classmethod
    def on_cpu(cls, graph: Graph, record: list[AssignedSubgraph] | None = None) -> Placement:
        return cls({value.name: Place() for value in graph.inputs}, [Place()] * len(graph.outputs), None, record)

    def recorded_assignment(self) -> list[AssignedSubgraph]:
        """Says which provider runs which nodes, or raises if the session was not asked to record that."""
        if self.record is None:
            raise Fail(f"Session configuration entry '{RECORD_KEY}' must be set to \"1\" to record who runs which node")
        return self.record


class Location(NamedTuple):
    """Where the session wants an input or makes an output, and who reads or makes it."""

    memory: MemoryInfo
    device: ProviderDevice | None


def location_of(place: Place, allocators: SessionAllocators, *, is_used: bool) -> Location:
    """Describes a place as the faces show it. A value that is not used has no provider device."""
    devices = place.provider.devices if place.provider else environment.devices_of(CPU_PROVIDER)
    return Location(allocators.require(place.device).info, devices[0] if is_used else None)


class Assigner:
    """Has the providers claim and compile nodes (`compile`), and then puts their kernels in the graph (`splice`).

    The providers learn of the load's end when `ending` closes. A session of the CPU alone imports none of their
    machinery.
    """

    def __init__(self, model: Model, provisions: Provisions, options: SessionOptions, ending: ExitStack) -> None:
        self._model, self._provisions, self._options = model, provisions, options
        self._nodes = [node for graph in model.graph.with_subgraphs() for node in graph.nodes]
        self._providers = [*provisions.providers, *self._hosts_of_custom_operators()]
        self._splicer: Splicer | None = None
        self._record: list[AssignedSubgraph] | None = None
        if self._providers:
            self._begin_load(ending)

    def _begin_load(self, ending: ExitStack) -> None:
        """Tells each provider that the load begins, and has `ending` tell it whether the load succeeded."""
        from pyort.providers.interface import Resources

        provisions = self._provisions
        resources = Resources(provisions.allocators, provisions.transfers, provisions.cpu.target.pool)
        for active in self._providers:
            self._check_compatibility(active)
            active.call("begin the load", "on_load_start", self._model, resources)
            ending.push(lambda failure, *_, active=active: active.call("end the load", "on_load_end", not failure))

    def _hosts_of_custom_operators(self) -> list[ActiveProvider]:
        """Makes the providers that run custom operators written in C.

        Such a kernel works in the memory of the provider that it names, so each provider gets a host, and so does the
        CPU.
        """
        provisions, hosts = self._provisions, []
        makers = dict.fromkeys(n.operator.host for n in self._nodes if hasattr(n.operator, "host"))
        for make in makers:
            for active in [*provisions.providers, None]:
                devices = active.devices if active else environment.devices_of(CPU_PROVIDER)
                provider = make(devices[0].factory.name, self._options, provisions.logger)
                provider.device = active and active.device
                hosts.append(ActiveProvider(provider, devices, {}))
        return hosts

    def _check_compatibility(self, active: ActiveProvider) -> None:
        """Fails or warns if the provider says that the model was compiled for another device."""
        info = self._model.metadata.custom.get(f"ep_compatibility_info.{active.name}")
        verdict = info and guarded(active.name, "check the model", active.factory.compatibility, active.devices, info)
        if verdict == UNSUPPORTED:
            raise Fail(f"the compiled model is not supported by {active.name} on this device; compile it again")
        if verdict == PREFER_RECOMPILATION:
            advice = f"the compiled model is suboptimal for {active.name} on this device; compile it again"
            if self._options.is_on("session.fail_on_suboptimal_compiled_model"):
                raise Fail(advice)
            self._provisions.logger.warning(advice)

    def compile(
        self, lent: Mapping[int, Tensor], checkpoint: Callable[[], None], requested: ModelOutput | None
    ) -> None:
        """Has the providers claim and compile their nodes, and writes the context model if that is enabled.

        `lent` and `checkpoint` are as for `Splicer`. `requested` says where a `Compilation` wants the model.
        """
        provisions, options, output = self._provisions, self._options, None
        if options.is_on("ep.context_enable"):
            from pyort.runtime import saving

            output = saving.context_output(options, self._model.path, requested)
        left, owners = self._nodes, []
        if self._providers:
            from pyort.providers.splicing import Splicer

            self._splicer = splicer = Splicer(
                self._providers,
                provisions.allocators,
                provisions.transfers,
                provisions.logger,
                prepack=not options.is_on("session.disable_prepacking"),
                lent=lent,
                checkpoint=checkpoint,
            )
            splicer.claim(self._model)
            left, owners = splicer.left_on_cpu, splicer.owners
        self._check_claims(left)
        if options.is_on(RECORD_KEY):
            self._record = [
                AssignedSubgraph(name, [AssignedNode(node.name, node.domain, node.op_type) for node in nodes])
                for name, nodes in [*owners, *((CPU_PROVIDER, [node]) for node in left)]
            ]
        if self._splicer:
            self._splicer.compile()
        if output:
            stand_ins = self._splicer.context_nodes() if self._splicer else {}
            if not stand_ins and output.needs_compiled_nodes:
                raise Fail("Unable to compile any nodes: no provider of the session compiles a part of this model")
            if stand_ins or requested:
                infos = {p.name: p.call("describe the model", "compatibility_info") for p in provisions.providers}
                saving.save_context(self._model, stand_ins, infos, output)
            else:
                provisions.logger.warning("no provider compiled any node, so no context model is written")

    def _check_claims(self, left: list[Node]) -> None:
        """Raises if a node that is `left` can't or may not run on the CPU, or if a claim needs forbidden compiling."""
        for node in left:
            if isinstance(node.operator, ProviderOperator):
                raise NotImplementedFeature(f"{node}: {node.operator.unclaimed}")
        if left and self._options.is_on("session.disable_cpu_ep_fallback"):
            raise Fail(
                f"no provider claims {left[0]}, and fallback to CPU EP has been explicitly disabled "
                "by session.disable_cpu_ep_fallback"
            )
        if self._splicer and self._options.is_on("session.disable_model_compile"):
            for name, node in self._splicer.nodes_to_compile():
                if (node.domain, node.op_type) != CONTEXT_OPERATOR:
                    raise ModelRequiresCompilation(
                        f"{name} must compile {node}, and session.disable_model_compile is set"
                    )

    def splice(self) -> Placement:
        """Puts the providers' kernels into the graph in place of the nodes that they claimed."""
        splicer, provisions, graph = self._splicer, self._provisions, self._model.graph
        names = [value.name for value in graph.inputs]
        if splicer is None:
            return Placement.on_cpu(graph, self._record)
        from pyort.providers.running import ProviderRuns

        splicer.splice()
        provisions.cpu.placements.update(splicer.placements)
        runs = ProviderRuns(self._providers, provisions.allocators, provisions.transfers, splicer.inputs)
        if active := runs.capturing:
            on_cpu = splicer.left_on_cpu if splicer.copies or not active.provider.captures_beside_cpu else []
            strays = [node for name, nodes in splicer.owners if name != active.name for node in nodes]
            for node in [*(node for node in self._nodes if node.subgraphs()), *on_cpu, *strays]:
                cause = "is control flow" if node.subgraphs() else "is not on that provider"
                raise Fail(f"this session cannot use the graph capture feature of {active.name}: {node} {cause}")
        return Placement(dict(zip(names, splicer.inputs, strict=True)), splicer.outputs, runs, self._record)
