"""Compiles a model ahead of time, by a load that ends once the context model is written, and gives it a cache.

`Compilation` is the object behind `OrtModelCompilationOptions` and `ModelCompiler`.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pyort.base.errors import Fail, InvalidArgument, OrtError, as_ort_error
from pyort.base.faults import Faults
from pyort.graph.files import EXTERNAL_FOLDER_KEY, ModelFiles
from pyort.graph.reader import read_custom_metadata
from pyort.memory.values import Data
from pyort.runtime.environment import environment
from pyort.runtime.loading import compile_model
from pyort.runtime.options import CACHE_KEY, CACHE_SUFFIX, DISABLE_ALL, SessionOptions
from pyort.runtime.saving import COMPATIBILITY_PREFIX, ModelOutput, context_output

ERROR_IF_NO_NODES_COMPILED, ERROR_IF_OUTPUT_FILE_EXISTS = 1, 2


class Compilation:
    """Providers read its settings as entries of the session's config."""

    def __init__(self, options: SessionOptions) -> None:
        self._for_sessions = options.copy()  # The cache is for sessions with these options.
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
        """Writes the model, and a cache if the model is a file that the CPU runs. Without that, it is still of use."""
        from pyort.runtime.cache.identity import obstacle

        path, options = self.write_model(), _for_written_model(self._for_sessions)
        if path and options.setting(CACHE_KEY) != "0" and not obstacle(options):
            logger = options.logger_under(environment.logger)
            try:
                write_cache_beside(path, options)
            except (OrtError, MemoryError) as error:
                logger.warning(str(as_ort_error(error)))
            except Exception as error:
                Faults(logger).report("writing a cache", error)

    def write_model(self) -> str:
        """Gives the path of the model, or "" unless all of it has gone into regular files."""
        if self.source is None:
            raise InvalidArgument("there is no model to compile: set its path, its bytes or an OrtModel")
        output, source_path = self.output, self.source if isinstance(self.source, str) else ""
        compile_model(self.source, self.options.copy(), replace(output))
        if output.sink or output.data_sink:
            return ""
        path = context_output(self.options, source_path, replace(output, may_replace=True)).path
        return path if os.path.isfile(path) else ""


class CacheSummary(NamedTuple):
    size: int
    plan_count: int
    thread_counts: list[int]


def _for_written_model(options: SessionOptions) -> SessionOptions:
    """The options without those whose work the written model has taken in."""
    options = options.copy()
    options.initializers, options.external_files, options.optimized_model_filepath = {}, {}, ""
    for key in (EXTERNAL_FOLDER_KEY, "ep.context_enable"):
        options.config.pop(key, None)
    return options


def write_cache_beside(
    path: str,
    options: SessionOptions,
    feeds: Sequence[Mapping[str, Data]] = (),
    report: Callable[[str], None] = lambda _: None,
) -> CacheSummary:
    """Writes the cache of the model at `path`, for sessions with these options. `report` is told of the progress.

    It has plans for the `feeds` and for invented inputs, on the session's threads and on each power of two below.
    """
    from pyort.runtime.cache.identity import Source
    from pyort.runtime.cache.recording import Unstorable
    from pyort.runtime.cache.writing import CacheWriter

    report("packing the weights")
    writer = CacheWriter(path, Source(path, options), options)
    threads = writer.parts.provisions.cpu.target.pool.size
    counts = sorted({threads, *(1 << power for power in range(threads.bit_length()))})
    try:
        if writer.obstacle:
            raise Unstorable(writer.obstacle)
        plan_count = writer.add_plans(counts, feeds, report)
        report("writing the cache")
        return CacheSummary(writer.write(path + CACHE_SUFFIX), plan_count, counts)
    except Unstorable as reason:
        raise Fail(f"{path!r} gets no cache, since {reason}") from None


def compatibility_info(source: Any, provider_name: str) -> str | None:
    """Returns what a provider stored in a compiled model about the devices that it suits, or None."""
    if not provider_name:
        raise InvalidArgument("the provider's name is empty")
    return read_custom_metadata(ModelFiles(source)).get(COMPATIBILITY_PREFIX + provider_name)
