"""This package holds the slots, one module per family, and the words in which they are written.

    @slot(OrtApi)
    def SessionGetInputTypeInfo(session: Session, index: int) -> Owned[TypeInfo]: ...

The name picks the slot. The function takes the C parameters in order, but for two sorts that the glue handles:
an out-parameter is a result (several make a tuple), and the length of an input array is that of its tuple.
A function that takes an out-parameter by its C name, as a `Pointer`, writes it itself.

    handle             the object, checked against the annotation; `Handle` gives the unchecked number
    const char*        str; bytes if annotated so
    enumeration        int, checked against the header
    void*              `Address`
    other pointers     `Pointer`: buffers to fill (with numbers for pointers), in-out parameters, structs, callbacks

Only what the header marks optional can be NULL, which arrives as None or as a false `Pointer` or `Address`.
A result of None is NULL. An exception becomes the status, or a line in the log if the slot returns none.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any, NewType, TypeAlias, TypeVar

from pyort.abi._declarations import SLOTS

_T = TypeVar("_T")
_Function = TypeVar("_Function", bound=Callable[..., Any])

Owned: TypeAlias = Annotated[_T, "owned"]  # It is a new handle, which the caller releases.
# It is a handle, string or array that ends with the first handle parameter.
Borrowed: TypeAlias = Annotated[_T, "borrowed"]
Taken: TypeAlias = Annotated[_T, "taken"]  # The caller hands these handles over, and they end with the first parameter.
Handle = NewType("Handle", int)
Address: TypeAlias = int
Pointer: TypeAlias = Any

OrtApi, OrtEpApi, OrtCompileApi = "OrtApi", "OrtEpApi", "OrtCompileApi"
OrtModelEditorApi, OrtInteropApi, OrtModelPackageApi = "OrtModelEditorApi", "OrtInteropApi", "OrtModelPackageApi"
OrtAllocator = "OrtAllocator"  # These are the functions in the structs of our own allocators.
Experimental = "Experimental"  # onnxruntime_experimental_c_api.inc declares these.
Exported = "Exported"  # cpu_provider_factory.h declares these.

# These are imported in order until a slot is found, so that a program pays only for the families that it may use.
FAMILIES = (
    "env",
    "session_options",
    "session",
    "memory_info",
    "allocators",
    "values",
    "type_info",
    "run_options",
    "model_metadata",
    "string_tensors",
    "collections",
    "key_value_pairs",
    "providers",
    "shared_memory",
    "io_binding",
    "streams_copy",
    "lora",
    "run_async",
    "experimental",
    "thread_pools",
    "profiling",
    "sparse",
    "attributes",
    "kernel_info",
    "kernel_context",
    "custom_ops",
    "graphs",
    "plugins",
    "plugin_support",
    "plugin_kernels",
    "model_editor",
    "compiling",
    "interop",
    "op_schemas",
    "packages",
)

_written: dict[str, Callable[..., Any]] = {}


def slot(table: str) -> Callable[[_Function], _Function]:
    """Registers a function as the slot of its own name in this table."""

    def register(function: _Function) -> _Function:
        name = f"{table}.{function.__name__}"
        if name not in SLOTS:
            raise NameError(f"the headers declare no {name}")
        _written[name] = function
        return function

    return register


def find(name: str) -> Callable[..., Any] | None:
    """Returns the function for "Table.Slot", if one is written."""
    for family in FAMILIES:
        if name in _written:
            break
        import_module(f"{__name__}.{family}")
    return _written.get(name)
