"""Sessions from the model editor: of a model that the caller built, or of a file that it adds to."""

from __future__ import annotations

from typing import Any

from pyort.base.errors import Fail, InvalidArgument
from pyort.graph.drafts import DraftModel, draft_of
from pyort.graph.files import EXTERNAL_FOLDER_KEY, ModelFiles
from pyort.graph.ir import Port
from pyort.graph.reader import read_model
from pyort.graph.writer import in_memory
from pyort.runtime.options import SessionOptions
from pyort.runtime.session import Session


def loadable(draft: DraftModel, options: SessionOptions) -> tuple[bytes, SessionOptions]:
    options = options.copy()
    model, files = in_memory(draft)
    options.external_files |= files
    return model, options


class EditedSession(Session):
    """Until `finalize`, it can only be described."""

    def __init__(self, source: Any, options: SessionOptions) -> None:
        files = ModelFiles(source, options.config.get(EXTERNAL_FOLDER_KEY, ""), options.external_files)
        self.draft: DraftModel | None = draft_of(read_model(files))
        assert self.draft.graph
        weights = self.draft.graph.initializers
        weights |= {name: array.copy() for name, array in weights.items()}  # a view would keep the whole snapshot
        self._describe(self.draft)

    def __getattr__(self, name: str) -> Any:
        if vars(self).get("draft") is None:
            raise AttributeError(name)
        raise Fail("the session is still being edited; call FinalizeModelEditorSession first")

    def _describe(self, draft: DraftModel) -> None:
        assert draft.graph
        weights = draft.graph.initializers
        self.metadata, self.opsets, self.outputs = draft.metadata, draft.opsets, draft.graph.outputs
        self.inputs = [port for port in draft.graph.inputs if port.name not in weights]
        self.overridable_initializers: list[Port] = [port for port in draft.graph.inputs if port.name in weights]

    def _unfinished(self) -> DraftModel:
        if self.draft is None:
            raise InvalidArgument("the session has been finalized, and can't be edited any more")
        return self.draft

    def apply(self, addition: DraftModel) -> None:
        """New inputs or outputs take the place of all the old ones."""
        draft, added = self._unfinished(), addition.graph
        graph = draft.graph
        if added is None or graph is None:
            raise InvalidArgument("the model has no graph; add one with AddGraphToModel")
        for domain, version in addition.opsets.items():
            if draft.opsets.get(domain, version) != version:
                raise InvalidArgument(f"the session has opset {draft.opsets[domain]} of {domain!r}, not {version}")
        draft.opsets |= addition.opsets
        graph.inputs = [*added.inputs, *self.overridable_initializers] if added.inputs else graph.inputs
        graph.outputs = added.outputs or graph.outputs
        graph.nodes += added.nodes
        graph.initializers |= {name: array.copy() for name, array in added.initializers.items()}
        self._describe(draft)

    def finalize(self, options: SessionOptions) -> None:
        vars(self).update(vars(Session(*loadable(self._unfinished(), options))), draft=None)
