"""Makes the model editor's sessions: of a model that the caller built, or of a file that the caller adds to."""

from __future__ import annotations

from typing import Any

from pyort.base.errors import Fail, InvalidArgument
from pyort.graph.drafts import DraftModel, draft_of
from pyort.graph.files import EXTERNAL_FOLDER_KEY, ModelFiles
from pyort.graph.reader import read_model
from pyort.graph.writer import in_memory
from pyort.runtime.description import ModelDescription
from pyort.runtime.options import SessionOptions
from pyort.runtime.session import Session


def loadable(draft: DraftModel, options: SessionOptions) -> tuple[bytes, SessionOptions]:
    """Serializes a draft, and returns the two arguments from which `Session` loads it."""
    if draft.graph and not draft.opsets:
        raise InvalidArgument("The opset for the ONNX domain must be explicitly specified when the model is created")
    options = options.copy()
    model, files = in_memory(draft)
    options.external_files |= files
    return model, options


class EditedSession(Session):
    """A session whose model is still a draft. Until `finalize`, it can only be described."""

    def __init__(self, source: Any, options: SessionOptions) -> None:
        files = ModelFiles(source, options.config.get(EXTERNAL_FOLDER_KEY, ""), options.external_files)
        self.draft: DraftModel | None = draft_of(read_model(files))
        assert self.draft.graph
        weights = self.draft.graph.initializers
        weights |= {name: array.copy() for name, array in weights.items()}  # A view would keep the whole snapshot.
        self._describe(self.draft)

    def __getattr__(self, name: str) -> Any:
        """Refuses the use of any part that the session only gets in `finalize`."""
        if vars(self).get("draft") is None:
            raise AttributeError(name)
        raise Fail("the session is still being edited; call FinalizeModelEditorSession first")

    def _describe(self, draft: DraftModel) -> None:
        assert draft.graph
        weights = draft.graph.initializers
        self.description = ModelDescription(
            draft.metadata,
            draft.opsets,
            inputs=[port for port in draft.graph.inputs if port.name not in weights],
            overridable_initializers=[port for port in draft.graph.inputs if port.name in weights],
            outputs=draft.graph.outputs,
        )

    def _unfinished(self) -> DraftModel:
        """Returns the draft, or raises if the session has been finalized."""
        if self.draft is None:
            raise InvalidArgument("the session has been finalized, and can't be edited any more")
        return self.draft

    def apply(self, addition: DraftModel) -> None:
        """Adds another draft's nodes and weights. New inputs or outputs take the place of all the old ones."""
        draft, added = self._unfinished(), addition.graph
        graph = draft.graph
        if added is None or graph is None:
            raise InvalidArgument("the model has no graph; add one with AddGraphToModel")
        for domain, version in addition.opsets.items():
            if draft.opsets.get(domain, version) != version:
                raise InvalidArgument(
                    f"the opset of {domain!r} can not be changed from {draft.opsets[domain]} to {version}"
                )
        draft.opsets |= addition.opsets
        graph.inputs = [*added.inputs, *self.overridable_initializers] if added.inputs else graph.inputs
        graph.outputs = added.outputs or graph.outputs
        graph.nodes += added.nodes
        graph.initializers |= {name: array.copy() for name, array in added.initializers.items()}
        self._describe(draft)

    def finalize(self, options: SessionOptions) -> None:
        """Loads the draft, and takes over the new session's parts, since C already holds this object."""
        vars(self).update(vars(Session(*loadable(self._unfinished(), options))), draft=None)
