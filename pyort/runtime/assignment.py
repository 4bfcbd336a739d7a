"""The step of a load that shares the graph out among the providers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

from pyort.base.errors import Fail, ModelRequiresCompilation, NotImplementedFeature
from pyort.graph.ir import Model, Node
from pyort.memory.values import Tensor
from pyort.ops.external import CONTEXT_OPERATOR, ProviderOperator
from pyort.providers.active import ActiveProvider, Place, Resources
from pyort.providers.cpu import CPU_PROVIDER
from pyort.providers.factories import PREFER_RECOMPILATION, UNSUPPORTED, guarded
from pyort.runtime.environment import environment

if TYPE_CHECKING:
    from pyort.providers.running import ProviderRuns
    from pyort.providers.splicing import Splicer
    from pyort.runtime.loading import LoadedModel

RECORD_KEY = "session.record_ep_graph_assignment_info"


class AssignedNode(NamedTuple):
    name: str
    domain: str
    op_type: str


class AssignedSubgraph(NamedTuple):
    provider_name: str
    nodes: list[AssignedNode]


class Assigner:
    """`ending` tells the providers of the load's end. A session of the CPU alone imports none of their machinery."""

    def __init__(self, session: LoadedModel, model: Model, ending: ExitStack) -> None:
        self._session, self._model, self._options = session, model, session.options
        self._nodes = [node for graph in model.graph.with_subgraphs() for node in graph.nodes]
        self._providers = [*session.providers, *self._hosts_of_custom_operators()]
        self._splicer: Splicer | None = None
        self.inputs, self.outputs = [Place()] * len(model.graph.inputs), [Place()] * len(model.graph.outputs)
        self.record: list[AssignedSubgraph] | None = None
        resources = Resources(session.allocators, session.transfers, session.provider.target.pool)
        for active in self._providers:
            self._check_compatibility(active)
            active.call("begin the load", "on_load_start", model, resources)
            ending.push(lambda failure, *_, active=active: active.call("end the load", "on_load_end", not failure))

    def _hosts_of_custom_operators(self) -> list[ActiveProvider]:
        """A C operator's kernel works in the memory of the provider that it names."""
        session, hosts = self._session, []
        makers = dict.fromkeys(n.operator.host for n in self._nodes if hasattr(n.operator, "host"))
        for make in makers:
            for active in [*session.providers, None]:
                devices = active.devices if active else environment.devices_of(CPU_PROVIDER)
                provider = make(devices[0].factory.name, self._options, session.logger)
                provider.device = active and active.device
                hosts.append(ActiveProvider(provider, devices, {}))
        return hosts

    def _check_compatibility(self, active: ActiveProvider) -> None:
        info = self._model.metadata.custom.get(f"ep_compatibility_info.{active.name}")
        verdict = info and guarded(active.name, "check the model", active.factory.compatibility, active.devices, info)
        if verdict == UNSUPPORTED:
            raise Fail(f"the compiled model is not supported by {active.name} on this device; compile it again")
        if verdict == PREFER_RECOMPILATION:
            advice = f"the compiled model is suboptimal for {active.name} on this device; compile it again"
            if self._options.is_on("session.fail_on_suboptimal_compiled_model"):
                raise Fail(advice)
            self._session.logger.warning(advice)

    def compile(self, lent: Mapping[int, Tensor], checkpoint: Callable[[], None]) -> None:
        session, options, output = self._session, self._options, None
        if options.is_on("ep.context_enable"):
            from pyort.runtime import saving

            output = saving.context_output(options, self._model.path)
        left, owners = self._nodes, []
        if self._providers:
            from pyort.providers.splicing import Splicer

            self._splicer = splicer = Splicer(
                self._providers,
                session.allocators,
                session.transfers,
                session.logger,
                prepack=not options.is_on("session.disable_prepacking"),
                lent=lent,
                checkpoint=checkpoint,
            )
            splicer.claim(self._model)
            left, owners = splicer.left_on_cpu, splicer.owners
        self._check_claims(left)
        if options.is_on(RECORD_KEY):
            self.record = [
                AssignedSubgraph(name, [AssignedNode(node.name, node.domain, node.op_type) for node in nodes])
                for name, nodes in [*owners, *((CPU_PROVIDER, [node]) for node in left)]
            ]
        if self._splicer:
            self._splicer.compile()
        if output:
            stand_ins = self._splicer.context_nodes() if self._splicer else {}
            if not stand_ins and output.needs_compiled_nodes:
                raise Fail("Unable to compile any nodes: no provider of the session compiles a part of this model")
            if stand_ins or options.compiled_output:
                infos = {p.name: p.call("describe the model", "compatibility_info") for p in session.providers}
                saving.save_context(self._model, stand_ins, infos, output)
            else:
                session.logger.warning("no provider compiled any node, so no context model is written")

    def _check_claims(self, left: list[Node]) -> None:
        for node in left:
            if isinstance(node.operator, ProviderOperator):
                raise NotImplementedFeature(f"{node}: {node.operator.unclaimed}")
        if left and self._options.is_on("session.disable_cpu_ep_fallback"):
            raise Fail(f"no provider claims {left[0]}, and session.disable_cpu_ep_fallback rules the CPU out")
        if self._splicer and self._options.is_on("session.disable_model_compile"):
            for name, node in self._splicer.nodes_to_compile():
                if (node.domain, node.op_type) != CONTEXT_OPERATOR:
                    raise ModelRequiresCompilation(
                        f"{name} must compile {node}, and session.disable_model_compile is set"
                    )

    def splice(self) -> ProviderRuns | None:
        splicer, session = self._splicer, self._session
        if splicer is None:
            return None
        from pyort.providers.running import ProviderRuns

        splicer.splice()
        self.inputs, self.outputs = splicer.inputs, splicer.outputs
        session.provider.placements.update(splicer.placements)
        runs = ProviderRuns(self._providers, session.allocators, session.transfers, splicer.inputs)
        if active := runs.capturing:
            on_cpu = splicer.left_on_cpu if splicer.copies or not active.provider.captures_beside_cpu else []
            strays = [node for name, nodes in splicer.owners if name != active.name for node in nodes]
            for node in [*(node for node in self._nodes if node.subgraphs()), *on_cpu, *strays]:
                cause = "is control flow" if node.subgraphs() else "is not on that provider"
                raise Fail(f"this session cannot use the graph capture feature of {active.name}: {node} {cause}")
        return runs
