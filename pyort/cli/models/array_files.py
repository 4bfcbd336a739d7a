"""Reads and writes numpy's .npy and .npz files. Pickled content is never loaded or written."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterator, Mapping

import numpy as np

from pyort.base.errors import InvalidArgument
from pyort.base.files import replacing
from pyort.cli.destinations import check_writable
from pyort.cli.interrupts import ending_by_exception
from pyort.memory.element_types import FLOAT32, INT8, STRING, Array, is_floating
from pyort.memory.values import Data

_NPY, _ZIP = np.lib.format.MAGIC_PREFIX, b"PK"
_PICKLED = "it holds pickled objects, which could run code; save numbers, or text with `array.astype(str)`"


def read_arrays(path: str) -> Array | dict[str, Array]:
    """Returns the array of a .npy file, or those of a .npz file. The content decides which it is."""
    try:
        with open(path, "rb") as opened:
            file = opened if opened.seekable() else io.BytesIO(opened.read())
            if not file.read(len(_NPY)).startswith((_NPY, _ZIP)):
                raise ValueError("it is neither a .npy nor a .npz file")
            file.seek(0)
            content = np.load(file, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return content
            arrays = dict(content)
        if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
            raise ValueError("it is a zip file, but not one of .npy arrays")
        return arrays
    except Exception as error:  # A damaged file can fail in numpy, zipfile, zlib or the header's parser.
        cause = _PICKLED if "allow_pickle" in str(error) else getattr(error, "strerror", None) or error
        raise InvalidArgument(f"can't read {path!r}: {cause}") from None


def check_destination(path: str) -> None:
    """Finds the usual mistakes before a run, which may be long."""
    if not path.lower().endswith((".npy", ".npz")):
        raise InvalidArgument(f"can't write {path!r}: the name must end in .npz or .npy")
    check_writable(path)


def write_arrays(path: str, results: Mapping[str, Data]) -> None:
    """Writes a .npz file, or a .npy file if the path says so. A failure leaves an existing file as it was."""
    arrays = dict(entry for name, data in results.items() for entry in _flattened(name, data))
    is_single = path.lower().endswith(".npy")
    if is_single and len(arrays) != 1:
        raise InvalidArgument(f"a .npy file holds one array, and there are {len(arrays)}; use .npz, or --select one")
    with ending_by_exception(), replacing(path) as file:
        if is_single:
            np.save(file, next(iter(arrays.values())), allow_pickle=False)
            return
        with zipfile.ZipFile(file, "w") as archive:  # np.savez would take the name "file" for its parameter.
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)


def _flattened(name: str, data: Data) -> Iterator[tuple[str, Array]]:
    """Yields a result as named arrays: one for a tensor, one for each item of a sequence, and two for a map."""
    if isinstance(data, np.ndarray):
        yield name, _storable(data)
    elif isinstance(data, list):
        for place, item in enumerate(data):
            yield from _flattened(f"{name}.{place}", item)
    elif isinstance(data, dict):
        yield f"{name}.keys", np.array(list(data))
        yield f"{name}.values", np.array(list(data.values()))


def _storable(array: Array) -> Array:
    """Converts an array to a type that a .npy file can hold.

    The format has no names for the types of ml_dtypes, so those are widened, which loses nothing.
    """
    if array.dtype == STRING:
        return array.astype(str)
    if array.dtype.type.__module__ == "numpy":
        return array
    return array.astype(FLOAT32 if is_floating(array.dtype) else INT8)
