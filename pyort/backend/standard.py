"""The classes of the `onnx.backend` interface."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from pyort.api.environment import get_available_providers
from pyort.api.options import SessionOptions
from pyort.api.providers import Providers
from pyort.api.run_options import RunOptions
from pyort.api.session import InferenceSession
from pyort.memory.element_types import code_of
from pyort.memory.values import as_tensor_data
from pyort.runtime.assignment import RECORD_KEY

ModelSource = onnx.ModelProto | InferenceSession | str | bytes | os.PathLike[Any]


class PyortBackendRep(BackendRep):
    """A prepared model."""

    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._input_names = [item.name for item in session.get_inputs()]
        self._outputs = namedtupledict("Outputs", [item.name for item in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the model's order, or the only input. Keywords are attributes of `RunOptions`.

        The outputs can be indexed by position or by name.
        """
        if not isinstance(inputs, Mapping):
            inputs = _by_name(self._input_names, inputs if isinstance(inputs, (list, tuple)) else [inputs])
        feeds = {name: _without_protos(item) for name, item in inputs.items()}
        return self._outputs(*self.session.run(None, feeds, _configured(RunOptions(), kwargs)))


class PyortBackend(Backend):
    """`taken` counts, for each provider, the operators of the nodes that it took in the models prepared so far."""

    providers: ClassVar[Providers | None] = None
    taken: ClassVar[dict[str, Counter[str]]] = {}

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: ModelSource, device: str = "CPU", **kwargs: Any) -> bool:
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: ModelSource, device: str = "CPU", **kwargs: Any) -> PyortBackendRep:
        """Keywords are `providers`, and attributes of `SessionOptions`."""
        if not cls.supports_device(device):
            raise RuntimeError(f"Incompatible device: {device!r} is not supported; use 'CPU'")
        if isinstance(model, InferenceSession):
            return PyortBackendRep(model)
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        options, providers = _configured(SessionOptions(), kwargs), kwargs.get("providers", cls.providers)
        options.add_session_config_entry(RECORD_KEY, "1")
        session = InferenceSession(source, options, providers)
        for subgraph in session.get_provider_graph_assignment_info():
            cls.taken.setdefault(subgraph.ep_name, Counter()).update(node.op_type for node in subgraph.get_nodes())
        return PyortBackendRep(session)

    @classmethod
    def run_model(cls, model: ModelSource, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs, **kwargs)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node at `opset_version`, by default the newest of its domain. Omitted inputs take no place."""
        feeds = inputs if isinstance(inputs, Mapping) else _by_name([name for name in node.input if name], inputs)
        graph = helper.make_graph(
            [node],
            node.op_type,
            [helper.make_value_info(name, _type_of(_without_protos(item))) for name, item in feeds.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opsets = {"": onnx.defs.onnx_opset_version(), "ai.onnx.ml": onnx.defs.onnx_ml_opset_version()}
        opsets[node.domain] = kwargs.get("opset_version", opsets.get(node.domain, 1))
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()])
        return cls.run_model(model, feeds, device, **kwargs)


def for_provider(name: str, options: Mapping[str, str] | None = None) -> type[PyortBackend]:
    """A backend that offers every node to a registered provider first, and has its own `taken`."""
    if name not in get_available_providers():
        raise ValueError(f"{name!r} is not registered; the available providers are {get_available_providers()}")
    return type(f"{name}Backend", (PyortBackend,), {"providers": [(name, dict(options or {}))], "taken": {}})


def _configured(options: Any, settings: dict[str, Any]) -> Any:
    """onnx's test runner passes keywords of its own, so those that name no setting are passed over."""
    for name, value in settings.items():
        if not name.startswith("_") and hasattr(options, name):
            setattr(options, name, value)
    return options


def _by_name(names: list[str], inputs: Sequence[Any]) -> dict[str, Any]:
    if len(inputs) > len(names):
        raise ValueError(f"{len(inputs)} inputs were given, and there are only {len(names)}: {names}")
    return dict(zip(names, inputs))


def _without_protos(item: Any) -> Any:
    if isinstance(item, onnx.TensorProto):
        return numpy_helper.to_array(item)
    return [_without_protos(part) for part in item] if isinstance(item, list) else item


def _type_of(item: Any) -> onnx.TypeProto:
    if isinstance(item, list) and item and isinstance(item[0], np.ndarray):
        return helper.make_sequence_type_proto(_type_of(item[0]))
    return helper.make_tensor_type_proto(code_of(as_tensor_data(np.asarray(item)).dtype), None)
