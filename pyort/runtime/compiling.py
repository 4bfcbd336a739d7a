"""Compiles a model ahead of time, by a load that ends once the context model is written.

`Compilation` is the object behind `OrtModelCompilationOptions` and `ModelCompiler`.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pyort.base.errors import InvalidArgument
from pyort.graph.files import ModelFiles
from pyort.graph.reader import read_custom_metadata
from pyort.runtime.loading import compile_model
from pyort.runtime.options import DISABLE_ALL, SessionOptions
from pyort.runtime.saving import COMPATIBILITY_PREFIX, ModelOutput

ERROR_IF_NO_NODES_COMPILED, ERROR_IF_OUTPUT_FILE_EXISTS = 1, 2


class Compilation:
    """Providers read its settings as entries of the session's config."""

    def __init__(self, options: SessionOptions) -> None:
        self.options = options.copy()
        self.options.graph_optimization_level = DISABLE_ALL
        self.options.config |= {"ep.context_enable": "1", "ep.context_embed_mode": "0", "session.compile_only": "1"}
        self.source: Any = None
        self.output = ModelOutput(options.config.get("ep.context_file_path", ""))

    def set_flags(self, flags: int) -> None:
        """Takes a combination of `OrtCompileApiFlags`."""
        if flags & ~(ERROR_IF_NO_NODES_COMPILED | ERROR_IF_OUTPUT_FILE_EXISTS):
            raise InvalidArgument(f"{flags:#x} has bits that are no OrtCompileApiFlags")
        self.output.needs_compiled_nodes = bool(flags & ERROR_IF_NO_NODES_COMPILED)
        self.output.may_replace = not flags & ERROR_IF_OUTPUT_FILE_EXISTS

    def set_path(self, path: str) -> None:
        """Sends the compiled model to a file, in place of any earlier destination."""
        self.options.add_config_entry("ep.context_file_path", path)
        self.output.path, self.output.sink = path, None

    def set_binary_place(self, folder: str, model_name: str) -> None:
        """Says where providers put their files when the model itself goes to memory."""
        if not folder or not model_name:
            raise InvalidArgument("the folder and the model's name must not be empty")
        self.options.add_config_entry("ep.context_file_path", f"{folder.rstrip('/')}/{model_name}")

    def switch(self, key: str, is_on: bool) -> None:
        """Sets an entry of the session's config to 1 or 0."""
        self.options.config[key] = str(int(is_on))

    def compile(self) -> None:
        if self.source is None:
            raise InvalidArgument("there is no model to compile: set its path, its bytes or an OrtModel")
        compile_model(self.source, self.options.copy(), replace(self.output))


def compatibility_info(source: Any, provider_name: str) -> str | None:
    """Returns what a provider stored in a compiled model about the devices that it suits, or None."""
    if not provider_name:
        raise InvalidArgument("the provider's name is empty")
    return read_custom_metadata(ModelFiles(source)).get(COMPATIBILITY_PREFIX + provider_name)
