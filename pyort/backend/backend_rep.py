"""A prepared model, under the name and with the habits that it has in `onnxruntime.backend`."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from pyort.api.run_options import RunOptions
from pyort.api.session import InferenceSession
from pyort.backend.standard import PyortBackendRep

__all__ = ["OnnxRuntimeBackendRep"]


def refuse_keywords(given: Iterable[str], kind: type, refused: Collection[str]) -> None:
    """Keywords may come from a file of test settings, so they can't stop runs or choose files to write."""
    for name in given:
        if name in refused or callable(getattr(kind, name, None)):
            raise RuntimeError(
                f"{kind.__name__} attribute {name!r} is not permitted via the backend API; use an InferenceSession"
            )


class OnnxRuntimeBackendRep(PyortBackendRep):
    """Gives its outputs as a list."""

    @property
    def _session(self) -> InferenceSession:
        return self.session

    def run(self, inputs: Any, **kwargs: Any) -> Any:
        refuse_keywords(kwargs, RunOptions, ("terminate",))
        if isinstance(inputs, list):
            inputs = inputs[: len(self._input_names)]
        elif not isinstance(inputs, (dict, tuple)) and len(self._input_names) != 1:
            raise RuntimeError(f"Model expect {len(self._input_names)} inputs, so give them as a list")
        elif isinstance(inputs, dict) and self._takes_one_map():
            inputs = [inputs]
        return list(super().run(inputs, **kwargs))

    def _takes_one_map(self) -> bool:
        return [item.type.startswith("map(") for item in self.session.get_inputs()] == [True]
