"""Holds the settings of a session, and parses the config entries that stand for some of them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pyort.base.cancellation import CancellationFlag
from pyort.base.errors import InvalidArgument
from pyort.base.logging import Logger, Sink
from pyort.base.variables import current_variable
from pyort.kernels.threads import ThreadHooks
from pyort.memory.allocators import default_allocator
from pyort.memory.element_types import encode_text
from pyort.memory.values import Tensor
from pyort.providers.cpu import CPU_PROVIDER

if TYPE_CHECKING:
    from pyort.memory.shared_weights import SharedWeights
    from pyort.providers.registry import ProviderChoice
    from pyort.providers.selection import Delegate

SEQUENTIAL, PARALLEL = 0, 1
DISABLE_ALL, ENABLE_BASIC, ENABLE_EXTENDED, ENABLE_LAYOUT, ENABLE_ALL = 0, 1, 2, 3, 99
MAX_KEY_BYTES, MAX_VALUE_BYTES = 1024, 8192

# With "0", every node runs by its numpy definition: the oracle for the fast path.
NATIVE_KERNELS_KEY = "pyort.native_kernels"
WINOGRAD_KEY = "pyort.winograd"
BFLOAT16_KEY = "pyort.bfloat16"
PAIRED_PRODUCTS_KEY = "pyort.paired_products"
# Environment variables may stand for these three. See `SessionOptions.setting`.
CACHE_KEY, CACHE_FOLDER_KEY, CACHE_LIMIT_KEY = "pyort.cache", "pyort.cache_folder", "pyort.cache_limit_mb"
CACHE_SUFFIX = ".pyort"  # The cache of a compiled model has the model's path, and then this.


def check_entry(key: str, value: str) -> None:
    """Raises if the key of a config entry is empty, or if the key or the value is too long."""
    if not 0 < len(encode_text(key)) <= MAX_KEY_BYTES:
        raise InvalidArgument(
            f"Config key is empty or longer than maximum length {MAX_KEY_BYTES}: it has {len(encode_text(key))} bytes"
        )
    if len(encode_text(value)) > MAX_VALUE_BYTES:
        raise InvalidArgument(
            f"Config value is longer than maximum length: {MAX_VALUE_BYTES} bytes, for the key {key!r}"
        )


def _option_prefix(provider_name: str) -> str:
    """Returns the start of the config keys under which a provider's options are kept."""
    return f"ep.{provider_name.lower()}."


def _one_of(choices: dict[str, Any]) -> Callable[[str], Any]:
    """Makes a parser that looks a text up among the choices, whatever its case."""

    def parse(text: str) -> Any:
        if text.lower() not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}")
        return choices[text.lower()]

    return parse


_switch = _one_of({"0": False, "1": True, "false": False, "true": True})
_LEVELS = {
    "disable_all": DISABLE_ALL,
    "enable_basic": ENABLE_BASIC,
    "enable_extended": ENABLE_EXTENDED,
    "enable_layout": ENABLE_LAYOUT,
    "enable_all": ENABLE_ALL,
}

# Config keys that set a field, and are not stored.
_ALIASES: dict[str, tuple[str, Callable[[str], Any]]] = {
    "session.enable_cpu_mem_arena": ("enable_cpu_mem_arena", _switch),
    "session.enable_mem_pattern": ("enable_mem_pattern", _switch),
    "session.enable_profiling": ("profile_file_prefix", str),
    "session.execution_mode": ("execution_mode", _one_of({"sequential": SEQUENTIAL, "parallel": PARALLEL})),
    "session.graph_optimization_level": ("graph_optimization_level", _one_of(_LEVELS)),
    "session.inter_op_num_threads": ("inter_op_num_threads", int),
    "session.intra_op_num_threads": ("intra_op_num_threads", int),
    "session.log_id": ("log_id", str),
    "session.log_severity_level": ("log_severity_level", int),
    "session.log_verbosity_level": ("log_verbosity_level", int),
    "session.optimized_model_filepath": ("optimized_model_filepath", str),
    "session.use_deterministic_compute": ("use_deterministic_compute", _switch),
    "session.use_per_session_threads": ("use_per_session_threads", _switch),
}


class SessionOptions:
    """The object behind `OrtSessionOptions`. A session works on its own copy."""

    def __init__(self) -> None:
        self.graph_optimization_level = ENABLE_ALL
        self.execution_mode = SEQUENTIAL
        self.execution_order = 0
        self.intra_op_num_threads = 0  # A value of 0 means as many as the process may use.
        self.inter_op_num_threads = 0
        self.use_per_session_threads = True
        self.use_deterministic_compute = False
        self.enable_mem_pattern = True
        self.enable_mem_reuse = True
        self.enable_cpu_mem_arena = True
        self.enable_profiling = False
        self.profile_file_prefix = "onnxruntime_profile_"
        self.optimized_model_filepath = ""
        self.log_id = ""
        self.log_severity_level = -1  # A negative level means the environment's.
        self.log_verbosity_level = 0
        self.log_sink: Sink | None = None
        self.config: dict[str, str] = {}
        self.dimensions_by_name: dict[str, int] = {}
        self.dimensions_by_denotation: dict[str, int] = {}
        self.initializers: dict[str, Tensor] = {}  # They replace the model's initializers of these names.
        self.external_files: dict[str, Any] = {}  # These buffers stand for external data files, by location.
        self.shared_weights: SharedWeights | None = None
        self.providers: tuple[ProviderChoice, ...] = ()  # They go by priority, and the CPU's is implied at the end.
        self.selection: int | Delegate | None = None  # It chooses the providers, if none is listed.
        self.custom_domains: tuple[Any, ...] = ()  # Each has `resolve`, a `Resolver`, and the path of its `library`.
        self.thread_hooks = ThreadHooks()
        self.extra_outputs: tuple[str, ...] = ()  # These inner values become outputs.
        self.reads_model_config: bool | None = None  # With None, ORT_LOAD_CONFIG_FROM_MODEL decides.
        self.keeps_defaults = False  # No overridable initializer becomes a constant.
        self.weightless_source: tuple[int, int] = (0, 0)  # Providers read this address and size of a model.
        # Each of these two is a C function with its state, for providers.
        self.context_reader: tuple[Any, int] | None = None
        self.context_writer: tuple[Any, int] | None = None
        self.load_cancellation = CancellationFlag()  # Copies share it, so that it reaches a load in progress.

    def copy(self) -> SessionOptions:
        """Returns options with dicts of their own. The tensors and the cancellation flag stay shared."""
        clone = copy.copy(self)
        vars(clone).update({name: dict(value) for name, value in vars(self).items() if isinstance(value, dict)})
        return clone

    def add_config_entry(self, key: str, value: str) -> None:
        """Stores an entry, or sets the field that its key stands for."""
        check_entry(key, value)
        if key not in _ALIASES:
            self.config[key] = value
            return
        field, parse = _ALIASES[key]
        try:
            setattr(self, field, parse(value))
        except ValueError as error:
            raise InvalidArgument(f"the value {value!r} of the config key {key!r} is invalid: {error}") from None
        if field == "profile_file_prefix":
            self.enable_profiling = bool(value)

    def add_initializer(self, name: str, value: object) -> None:
        """Replaces the model's initializer of this name with a tensor, which is not copied."""
        if not isinstance(value, Tensor):
            raise InvalidArgument(f"the initializer {name!r} must be a tensor")
        if name in self.initializers:
            raise InvalidArgument(f"An OrtValue for this name has already been added: {name}")
        self.initializers[name] = value

    def add_external_initializers(self, names: Sequence[str], values: Sequence[object]) -> None:
        """Adds all or none. Copies the data, which the caller may free once a session has been created."""
        staged = self.copy()
        for name, value in zip(names, values):
            staged.add_initializer(name, value.copy(default_allocator) if isinstance(value, Tensor) else value)
        self.initializers = staged.initializers

    def add_provider(self, choice: ProviderChoice, options: Mapping[str, str]) -> None:
        """Lists a provider, unless it is listed already.

        Its options become config entries, which is where plugins look for them.
        """
        name = choice.factory.name
        entries = {_option_prefix(name) + key: value for key, value in options.items()}
        for key, value in entries.items():
            check_entry(key, value)
        self.config |= entries
        if all(other.factory.name != name for other in self.providers):
            self.providers += (choice,)

    def add_provider_defaults(self, name: str, defaults: Mapping[str, str]) -> None:
        """Sets those of a provider's options that have no value yet."""
        self.config = {_option_prefix(name) + key: value for key, value in defaults.items()} | self.config

    def provider_names(self) -> list[str]:
        """Returns the names of the listed providers by priority. The CPU's comes last unless it is listed earlier."""
        return list(dict.fromkeys([*(choice.factory.name for choice in self.providers), CPU_PROVIDER]))

    def provider_options(self, name: str) -> dict[str, str]:
        """Returns the config entries of one provider, without the prefix of their keys."""
        prefix = _option_prefix(name)
        return {key.removeprefix(prefix): value for key, value in self.config.items() if key.startswith(prefix)}

    def setting(self, key: str) -> str:
        """Returns a config entry, or else the environment variable that is its key in capitals, or else ""."""
        return self.config.get(key, current_variable(key.upper().replace(".", "_")))

    def wants_model_config(self) -> bool:
        """Tells whether the settings that a model carries are to be applied."""
        if self.reads_model_config is None:
            return current_variable("ORT_LOAD_CONFIG_FROM_MODEL") == "1"
        return self.reads_model_config

    def logger_under(self, parent: Logger) -> Logger:
        """Makes the session's logger."""
        return parent.derive(self.log_id, self.log_severity_level, self.log_sink)

    def is_on(self, key: str, *, default: bool = False) -> bool:
        """Tells whether a config entry is "1"."""
        return self.config.get(key, "1" if default else "0") == "1"
