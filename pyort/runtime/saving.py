"""Writes the models that a load gives: the optimized model, and the context model with providers' compiled nodes."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace

from pyort.base.errors import Fail, InvalidArgument, NotImplementedFeature
from pyort.base.files import replacing
from pyort.graph.affine_folding import fold_affine_steps
from pyort.graph.drafts import DraftModel, DraftNode, draft_of
from pyort.graph.ir import Model, Node
from pyort.graph.ort_writer import serialized_as_ort
from pyort.graph.writer import ExternalPlace, Pieces, raw_bytes, serialized
from pyort.memory.element_types import Array
from pyort.ops.external import OpaqueOperator
from pyort.ops.registry import find_operator
from pyort.runtime.capture import whole_number
from pyort.runtime.options import ENABLE_BASIC, SessionOptions

COMPATIBILITY_PREFIX = "ep_compatibility_info."


@dataclass
class ModelOutput:
    """Where a model is written: to `sink`, or else to `path`. The same goes for its external initializers."""

    path: str = ""
    sink: Callable[[Pieces], None] | None = None
    data_path: str = ""  # It is relative to the model's folder.
    data_sink: Callable[[Pieces], None] | None = None
    least_external: int = 1024  # Initializers of at least this many bytes go to the data file.
    alignment: int = 4096
    least_aligned: int = 1 << 20
    # If given, it takes the place of the settings above. It gets an initializer's name, its array and where it was, and
    # stores it as a `Placer` does.
    locate: Callable[[str, Array, ExternalPlace | None], ExternalPlace | None] | None = None
    may_replace: bool = True
    needs_compiled_nodes: bool = False

    def write(self, draft: DraftModel, origins: Mapping[str, tuple[str, int, int]]) -> None:
        """Writes the model and its external data. `origins` says where initializers were in the source's files."""
        data: Pieces = []
        end = 0

        def place(name: str, array: Array) -> ExternalPlace | None:
            nonlocal end
            if self.locate:
                return self.locate(name, array, ExternalPlace(*origins[name]) if name in origins else None)
            content = raw_bytes(array)
            if not self.data_path or content.size < self.least_external:
                return None
            padding = -end % self.alignment if self.alignment and content.size >= self.least_aligned else 0
            data.extend((bytes(padding), content))
            end += padding + content.size
            return ExternalPlace(self._location(), end - content.size, content.size)

        model = serialized(draft, place)
        with ExitStack() as files:  # Neither file appears unless both are written.
            for pieces, sink, path in ((model, self.sink, self.path), (data, self.data_sink, self._data_file())):
                if sink:
                    sink(pieces)
                elif pieces:
                    file = files.enter_context(replacing(path))
                    file.writelines(pieces)
                    file.flush()

    def _data_file(self) -> str:
        return os.path.join(os.path.dirname(self.path), self.data_path)

    def _location(self) -> str:
        """Returns the name by which the model refers to its data file, which must be in the model's folder."""
        if self.data_sink:
            return self.data_path
        location = os.path.relpath(self._data_file(), os.path.dirname(self.path) or ".")
        if location.split("/")[0] == ".." or location == os.path.basename(self.path):
            raise InvalidArgument(f"the initializers' file {self.data_path!r} must be another in the model's folder")
        return location


def _checked_draft(model: Model, stand_ins: Mapping[Node, DraftNode | None]) -> DraftModel:
    """Makes a draft of the model, or raises if a node would mean something else when it is loaded again."""
    draft = draft_of(model, stand_ins)
    for node in (node for graph in model.graph.with_subgraphs() for node in graph.nodes if node not in stand_ins):
        opset = draft.opsets.get(node.domain, node.version)
        if not isinstance(node.operator, OpaqueOperator) and (
            find_operator(node.domain, node.op_type, opset) is not node.operator
        ):
            raise NotImplementedFeature(
                f"{node} comes from a function of opset {node.version}, and means something else in opset {opset}"
            )
    return draft


def save_optimized(model: Model, options: SessionOptions) -> None:
    """Writes the simplified model to the options' `optimized_model_filepath`."""
    path, key = options.optimized_model_filepath, "session.optimized_model_external_initializers"
    draft = _checked_draft(model, {})
    if options.graph_optimization_level >= ENABLE_BASIC:
        fold_affine_steps(draft)
    if options.config.get("session.save_model_format", "ORT" if path.endswith(".ort") else "").upper() == "ORT":
        content = serialized_as_ort(draft)
        with replacing(path) as file:
            file.write(content)
        return
    least = whole_number(f"{key}_min_size_in_bytes", options.config.get(f"{key}_min_size_in_bytes", "1024"), 0)
    output = ModelOutput(path, data_path=options.config.get(f"{key}_file_name", ""), least_external=least)
    output.write(draft, model.external)


def context_output(options: SessionOptions, model_path: str, requested: ModelOutput | None) -> ModelOutput:
    """Settles where the context model goes: as `requested`, or else as the options say.

    This comes before any provider compiles, since that may write files beside the model.
    """
    config = options.config
    output = requested or ModelOutput(
        config.get("ep.context_file_path", ""),
        data_path=config.get("ep.context_model_external_initializers_file_name", ""),
        least_external=0,
        may_replace=False,
    )
    if output.sink:
        return output
    if not output.path and not model_path:
        raise InvalidArgument("a model that is not a file needs a path for its context model: set ep.context_file_path")
    output = replace(output, path=output.path or f"{os.path.splitext(model_path)[0]}_ctx.onnx")
    if not os.path.splitext(output.path)[1] or os.path.isdir(output.path):
        raise InvalidArgument(f"the context model's path must be a file's, with an extension, not {output.path!r}")
    if not output.may_replace and os.path.exists(output.path):
        raise Fail(f"the context model {output.path!r} exists already; remove it to write it again")
    return output


def save_context(
    model: Model, stand_ins: Mapping[Node, DraftNode | None], compatibility: Mapping[str, str], output: ModelOutput
) -> None:
    """Writes the context model, with `stand_ins` for compiled nodes and each provider's compatibility info."""
    draft = _checked_draft(model, stand_ins)
    entries = {COMPATIBILITY_PREFIX + name: info for name, info in compatibility.items() if info}
    draft.metadata = draft.metadata._replace(custom=draft.metadata.custom | entries)
    output.write(draft, model.external)
