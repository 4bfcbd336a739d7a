"""A model's bytes and its external data.

Files are read into snapshots, which last only while the model loads, so that it doesn't matter who overwrites them.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from pyort.base.errors import Fail, InvalidArgument, NoSuchFile
from pyort.base.interrupts import pass_on_interrupt
from pyort.base.snapshots import Snapshot
from pyort.memory.element_types import encode_text

EXTERNAL_FOLDER_KEY = "session.model_external_initializers_file_folder_path"
_MODEL, _EXTERNAL = "the model file", "the external data file"
_ADDRESS_MARKER = "*/_ORT_"  # Inside ONNX Runtime, such a location makes the offset an address.
_ESCAPE = "External data path escapes model directory"
_MIN_DIGEST_LENGTH = 32
_MOST_READ_BLINDLY = 4 << 20  # bytes. Of a larger file, only what is known to be needed is read.
_LEAST_DISCARDED = 64 << 10  # bytes; less is not worth a system call
_SIGNATURE_BYTES = 32

# What people mistake for a model: where its signature is, the signature, and what to say.
_OTHER_FORMATS = (
    (0, b"version https://git-lfs", "a Git LFS pointer, not the model; `git lfs pull` fetches the real file"),
    (0, b"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint; unpack it, or export the model to ONNX"),
    (0, b"\x1f\x8b", "a gzip file; unpack it first"),
    (0, b"GGUF", "a GGUF file, not an ONNX model"),
    (4, b"TFL3", "a TensorFlow Lite file, not an ONNX model"),
    (5, b'\0\0\0{"', "a safetensors file, which holds weights and no graph"),
    (0, b"<", "HTML or XML, not an ONNX model; did a download fail?"),
    (0, b"{", "JSON; pyort reads the binary form of ONNX models"),
)


def other_format(data: memoryview) -> str | None:
    """What the data is, if it starts like something that is no model."""
    return next((what for at, signature, what in _OTHER_FORMATS if data[at : at + len(signature)] == signature), None)


class SourceFile(NamedTuple):
    path: str
    role: str
    snapshot: Snapshot


@contextmanager
def _reading(path: str, role: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        missing = NoSuchFile(f"{role} {path!r} can't be read: File doesn't exist")
        if role == _EXTERNAL:
            missing = NoSuchFile(f"External data path does not exist: {missing}")
        raise missing.known_as(Fail if role == _EXTERNAL else None) from None
    except OSError as error:
        pass_on_interrupt(error)
        raise Fail(f"{role} {path!r} can't be read: {error.strerror}") from None
    except ValueError as error:
        pass_on_interrupt(error)
        raise InvalidArgument(f"{role} {path!r} has an invalid path: {error}") from None


def _out_of_reach(verdict: str, reason: str) -> Fail:
    """Makes the error for a location that a model may not read. Programs search it for its first words."""
    return Fail(f"External data path validation failed: {verdict}: {reason}")


def _is_under(path: str, folder: str) -> bool:
    return os.path.commonpath((path, folder)) == folder


def _content_store(path: str) -> str | None:
    """The `blobs` folder that holds this file, if the file is named by a digest."""
    name = os.path.basename(path)
    if len(name) < _MIN_DIGEST_LENGTH or name.strip("0123456789abcdefABCDEF"):
        return None
    store, separator, _ = path.rpartition("/blobs/")
    return store + separator or None


class ModelFiles:
    """`source` is a path (str) or the model itself (any buffer). `threads` may share the reading."""

    def __init__(
        self, source: Any, folder: str = "", buffers: Mapping[str, Any] | None = None, threads: int = 1
    ) -> None:
        self._threads = threads
        self.sources: dict[str | None, SourceFile] = {}  # by location; the model's is None
        self.external_data = {
            os.path.normpath(name): memoryview(data).cast("B") for name, data in (buffers or {}).items()
        }
        self.path: str | None = source if isinstance(source, str) else None
        if self.path is None:
            self._folder = folder
            self.model = memoryview(source).cast("B")
        else:
            self._folder = folder or os.path.dirname(self.path) or "."
            self.model = self._read_model(self.path)

    def _read_model(self, path: str) -> memoryview:
        with _reading(path, _MODEL), open(path, "rb", buffering=0) as file:
            snapshot = Snapshot(file, self._threads)
            if len(snapshot.data) > _MOST_READ_BLINDLY:
                snapshot.fetch(file, 0, _SIGNATURE_BYTES)
                if other_format(snapshot.data):  # which the reader can tell from this much
                    return snapshot.data[:_SIGNATURE_BYTES]
            snapshot.fetch(file)
        self.sources[None] = SourceFile(path, _MODEL, snapshot)
        return snapshot.data

    def external(self, location: str, offset: int, length: int) -> memoryview:
        name = os.path.normpath(location)
        if name not in self.external_data:
            self._open_external(name, self._locate(location))
        data = self.external_data[name]
        if offset < 0 or offset + length > len(data):
            raise Fail(
                f"the external data file {location!r} has {len(data)} bytes, too few for {length} at offset {offset}, "
                "which are out of bounds"
            )
        if name in self.sources and len(data) > _MOST_READ_BLINDLY:
            path, role, snapshot = self.sources[name]
            # Opened for each tensor, since a model may have more files than a process may hold open.
            with _reading(path, role), open(path, "rb", buffering=0) as file:
                snapshot.fetch(file, offset, offset + length)
        return data[offset : offset + length]

    def _open_external(self, name: str, path: str) -> None:
        if os.path.exists(path) and not os.path.isfile(path):  # opening a pipe would wait for ever
            raise Fail(f"the external data file {path!r} is not a regular file")
        with _reading(path, _EXTERNAL), open(path, "rb", buffering=0) as file:
            snapshot = Snapshot(file, self._threads)
            if len(snapshot.data) <= _MOST_READ_BLINDLY:
                snapshot.fetch(file)
        self.sources[name] = SourceFile(path, _EXTERNAL, snapshot)
        self.external_data[name] = snapshot.data

    def check_unchanged(self) -> None:
        """Once all is read, this shows that there was a moment when all the files held what was read from them."""
        for path, role, snapshot in self.sources.values() if len(self.sources) > 1 else ():
            if snapshot.is_regular:
                with _reading(path, role):
                    snapshot.check(os.stat(path))

    def _locate(self, location: str) -> str:
        rule = f"the external data location {location!r} must be a relative path inside the model's folder"
        if not location or "\0" in location:
            raise Fail(rule)
        if os.path.isabs(location):
            raise _out_of_reach("Absolute path not allowed", rule)
        if ".." in os.path.normpath(location).split("/"):
            raise _out_of_reach(_ESCAPE if self._folder else f"{_ESCAPE}, and escapes working directory", rule)
        if location.startswith(_ADDRESS_MARKER):
            raise Fail(f"the external data location {location!r} is an in-memory address marker, which is not allowed")
        if not self._folder:
            raise InvalidArgument(
                f"the model was given as bytes, and keeps data in {location!r}: name the folder in the session "
                f"setting {EXTERNAL_FOLDER_KEY}, or supply the file with AddExternalInitializersFromFilesInMemory"
            ).known_as(Fail)
        path = os.path.join(self._folder, os.fsdecode(encode_text(location)))  # the same bytes in every locale
        real = os.path.realpath(path)
        if _is_under(real, os.path.realpath(self._folder)):
            return path
        if self.path is not None:
            # Download caches link both the model and its data into a store named by content.
            real_model = os.path.realpath(self.path)
            store = _content_store(real)
            if _is_under(real, os.path.dirname(real_model)) or (store and store == _content_store(real_model)):
                return path
        raise _out_of_reach(_ESCAPE, f"the file {location!r} is a link to {real!r}, outside the model's folder")

    def discard(self, low: int, high: int) -> None:
        """Frees what the snapshots hold between two addresses, which nothing may read again."""
        if high - low >= _LEAST_DISCARDED:
            for source in self.sources.values():
                source.snapshot.discard(low, high)
