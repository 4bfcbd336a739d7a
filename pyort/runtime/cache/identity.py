"""What a cache is made for, besides the build of pyort: a processor, a session's options, and a model's files."""

from __future__ import annotations

import os
import stat
from typing import Any

from pyort.base.snapshots import FileChanged, stamp_of
from pyort.graph.files import EXTERNAL_FOLDER_KEY
from pyort.kernels.binding import chosen_kernels
from pyort.memory.element_types import encode_text
from pyort.providers.cpu import CPU_PROVIDER
from pyort.runtime.assignment import RECORD_KEY
from pyort.runtime.cache.file import Unusable, checksum, checksum_of_file
from pyort.runtime.environment import environment
from pyort.runtime.options import CACHE_KEY, ENABLE_EXTENDED, SessionOptions
from pyort.runtime.provisioning import reading_threads

# Config entries count if they start like the first, unless they start like the second. So a new one counts by default.
_OWN_ENTRIES = ("pyort.", "session.")
_ENTRIES_WITHOUT_EFFECT_ON_PLANS = (
    *(CACHE_KEY, EXTERNAL_FOLDER_KEY, "session.intra_op", "session.inter_op", "session.use_env_allocators"),
    *("session.use_device_allocator", "session.force_spinning_stop", "session.dynamic_block_base", "session.qdq"),
    *("session.disable_model_compile", "session.fail_on_suboptimal_compiled_model", "session.load_model_format"),
)

# A file's size, the status that vouches for its content, and the checksum of that content.
Mark = tuple[int, tuple[int, ...], bytes]


def processor() -> tuple[str, int, bool]:
    """All that selection and lowering know of the processor."""
    kernels = chosen_kernels()
    return kernels.name, kernels.features, kernels.has_spare_adders


def deciding_options(options: SessionOptions) -> dict[str, Any]:
    """The settings that may change a graph, its weights or its plans. Plans are kept by the number of threads."""
    entries = {
        key: value
        for key, value in sorted(options.config.items())
        if key.startswith(_OWN_ENTRIES) and not key.startswith(_ENTRIES_WITHOUT_EFFECT_ON_PLANS)
    }
    return entries | {
        "graph_optimization_level": min(int(options.graph_optimization_level), ENABLE_EXTENDED),
        "use_deterministic_compute": bool(options.use_deterministic_compute),
        "free dimensions by name": sorted((name, int(n)) for name, n in options.dimensions_by_name.items()),
        "free dimensions by denotation": sorted((name, int(n)) for name, n in options.dimensions_by_denotation.items()),
    }


def obstacle(options: SessionOptions) -> str:
    """What keeps a session with these options from having any cache, or ""."""
    first_provider = options.provider_names()[0]
    obstacles = {
        "has other providers than the CPU's": first_provider != CPU_PROVIDER
        or environment.default_choices()
        or (options.selection is not None and not options.providers),
        "is given weights in memory": options.initializers or options.external_files,
        "shares its weights through a container": options.shared_weights is not None,
        "saves a model": options.optimized_model_filepath or options.is_on("ep.context_enable"),
        "asks who runs its nodes": options.is_on(RECORD_KEY) or options.is_on("session.disable_cpu_ep_fallback"),
        "takes settings from the model": options.wants_model_config(),
        "exposes inner values or weights": options.extra_outputs or options.keeps_defaults,
    }
    return next((f"the session {what}" for what, is_there in obstacles.items() if is_there), "")


def _vouching_stamp(status: os.stat_result) -> tuple[int, ...]:
    """Nobody can set the time of change. It vouches for nothing if the file system keeps whole seconds."""
    return (*stamp_of(status), status.st_ctime_ns) if status.st_ctime_ns % 10**9 else ()


class Source:
    """The files of the model that a session is asked to load. A location of None stands for the model itself."""

    def __init__(self, model: Any, options: SessionOptions) -> None:
        self.path = model if isinstance(model, str) else None
        self.threads = reading_threads(options)
        self._folder = options.config.get(EXTERNAL_FOLDER_KEY) or (self.path and (os.path.dirname(self.path) or "."))
        self.mark_of_bytes: Mark | None = None
        if self.path is None:
            content = memoryview(model).cast("B")
            self.mark_of_bytes = len(content), (), checksum(content, self.threads)

    def path_of(self, location: str | None) -> str:
        if location is None:
            return self.path or ""
        if not self._folder:
            raise Unusable("it was made for a model with external data, and no folder is named for that")
        return os.path.join(self._folder, os.fsdecode(encode_text(location)))

    def mark(self, location: str | None, status: os.stat_result) -> Mark:
        """Reads a file, which must have had this status all along."""
        with open(self.path_of(location), "rb", buffering=0) as file:
            content = checksum_of_file(file.fileno(), status.st_size, self.threads)
            now = os.fstat(file.fileno())
        if (stamp_of(now), now.st_ctime_ns) != (stamp_of(status), status.st_ctime_ns):
            raise FileChanged
        return status.st_size, _vouching_stamp(status), content

    def check(self, marks: dict[str | None, Mark]) -> dict[str | None, os.stat_result]:
        """Gives the status of each file, or raises unless all have the content that the marks were taken from.

        A file that is the very same, and has not been touched since, need not be read.
        """
        statuses = {}
        for location, (size, stamp, content) in marks.items():
            if location is None and self.mark_of_bytes:
                is_same = self.mark_of_bytes[2] == content
            else:
                status = statuses[location] = os.stat(self.path_of(location))
                is_alike = stat.S_ISREG(status.st_mode) and status.st_size == size
                is_untouched = stamp and stamp == _vouching_stamp(status)
                is_same = is_alike and (is_untouched or self.mark(location, status)[2] == content)
            if not is_same:
                other = "another model, or other weights" if location is None else f"other weights in {location!r}"
                raise Unusable(f"it was made for {other}")
        return statuses
