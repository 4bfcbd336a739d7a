"""Turns a session into the state that its pickle holds, and back. The state never includes a plan.

It consists only of built-in types and the functions of Python operators.
"""

from __future__ import annotations

from pickle import PicklingError, UnpicklingError
from typing import Any

import numpy as np

from pyort.api.errors import session_errors
from pyort.graph.writer import raw_bytes
from pyort.memory.devices import CPU_MEMORY
from pyort.memory.element_types import STRING, code_of, dtype_of
from pyort.memory.values import Tensor
from pyort.ops.external import PythonFunction, python_functions
from pyort.runtime.copies import on_host
from pyort.runtime.environment import environment
from pyort.runtime.options import SessionOptions
from pyort.runtime.session import Session

FORMAT = 1
_SETTINGS = (
    *("graph_optimization_level", "execution_mode", "execution_order", "intra_op_num_threads", "inter_op_num_threads"),
    *("use_deterministic_compute", "enable_mem_pattern", "enable_mem_reuse", "enable_cpu_mem_arena"),
    *("enable_profiling", "profile_file_prefix", "log_id", "log_severity_level", "log_verbosity_level", "config"),
    *("dimensions_by_name", "dimensions_by_denotation"),
)


def _plain(setting: Any) -> Any:
    """Turns a member of an enumeration into an `int`, so that a pickle names no class."""
    return int(setting) if isinstance(setting, int) and not isinstance(setting, bool) else setting


def _stored(tensor: Tensor) -> tuple[int, tuple[int, ...], Any]:
    """Returns a tensor's element type, shape and content as built-in types."""
    array = on_host(tensor).data()
    return code_of(array.dtype), array.shape, list(array.flat) if array.dtype == STRING else raw_bytes(array).tobytes()


def _tensor(code: int, shape: tuple[int, ...], content: Any) -> Tensor:
    """Reverses `_stored`."""
    if dtype_of(code) == STRING:
        return Tensor.from_array(np.array(content, STRING).reshape(shape))
    return Tensor.from_buffer(bytearray(content), shape, dtype_of(code), CPU_MEMORY)


@session_errors()
def state_of(session: Session) -> dict[str, Any]:
    """Returns the model and the options of a session, in the pickle format `FORMAT`."""
    model, options = session.source_again()
    libraries = [domain.library for domain in options.custom_domains]
    if not all(libraries):
        raise PicklingError("the session has custom operators that come from no library, which can't be loaded again")
    used = {key: python_functions[key] for key in session.operator_counts if key in python_functions}
    return {
        "format": FORMAT,
        "model": model,
        "external_data": options.external_files,
        "settings": {name: _plain(getattr(options, name)) for name in _SETTINGS},
        "initializers": {name: _stored(tensor) for name, tensor in options.initializers.items()},
        "providers": [choice.factory.name for choice in options.providers],
        "libraries": list(dict.fromkeys(libraries)),
        "operators": {key: (op.function, [*map(code_of, op.dtypes or ())]) for key, op in used.items()},
    }


@session_errors()
def session_from(state: dict[str, Any]) -> Session:
    """Loads a session from what `state_of` returned. It registers the state's Python operators for the process."""
    if state.get("format") != FORMAT:
        raise UnpicklingError(f"the session was pickled in format {state.get('format')}; upgrade pyort to read it")
    options = SessionOptions()
    vars(options).update(state["settings"])
    options.reads_model_config = False  # The settings hold what it gave.
    options.external_files = state["external_data"]
    options.initializers = {name: _tensor(*stored) for name, stored in state["initializers"].items()}
    for name in state["providers"]:
        options.add_provider(environment.choice_by_name(name, options.provider_options(name)), {})
    for path in state["libraries"]:
        from pyort.abi.custom_ops import register_library

        register_library(options, path)
    for key, (function, codes) in state["operators"].items():
        python_functions[key] = PythonFunction(function, list(map(dtype_of, codes)))
    return Session(state["model"], options)
