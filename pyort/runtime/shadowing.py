"""Sends a sample of a program's runs to `pyort exec --shadow`, which repeats them on another runtime.

Each message is a connection of its own to that command's socket, so threads and forked children need no care. It has a
pickled header, and then the bytes of a model or of a run. Nothing is kept here, and nothing is written to disk.
"""

from __future__ import annotations

import os
import pickle
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from xxhash import xxh3_128_hexdigest

from pyort.base.interrupts import pass_on_interrupt
from pyort.base.snapshots import stamp_of
from pyort.graph.files import EXTERNAL_FOLDER_KEY
from pyort.memory.values import Data
from pyort.runtime.description import ModelDescription
from pyort.runtime.feeds import FeedArranger
from pyort.runtime.options import SessionOptions
from pyort.runtime.origin import Origin
from pyort.runtime.run_options import RunOptions

MAX_RUN_BYTES = 64 << 20
_MAX_SENT_FILE_BYTES = 256 << 20  # A larger model is read from its path when the program has ended.
_CHUNK_BYTES = 1 << 20
_TIMEOUT_SECONDS = 10
_RESULT_NEUTRAL_PREFIXES = ("ep.context_", "session.use_env_allocators", "session.optimized_model", "session.save_")

_run_counters: dict[str, Iterator[int]] = {}  # Sessions of one model with the same settings count their runs together.


class Shadow:
    """Watches the runs of one session. `setting` is the size of the sample, a colon and the socket's path."""

    def __init__(
        self,
        setting: str,
        source: Any,
        options: SessionOptions,
        description: ModelDescription,
        origin: Origin,
        feeds: FeedArranger,
    ) -> None:
        size, _, self._address = setting.partition(":")
        self._sample_size = int(size)
        self._named_inputs = feeds.named
        self._output_names = [port.name for port in description.outputs if port.name not in options.extra_outputs]
        header: dict[str, Any] = {
            "threads": options.intra_op_num_threads,
            "optimization_level": options.graph_optimization_level,
            "config": {
                key: text for key, text in options.config.items() if not key.startswith(_RESULT_NEUTRAL_PREFIXES)
            },
            "operator_libraries": tuple(dict.fromkeys(filter(None, (own.library for own in options.custom_domains)))),
            "obstacle": "the program replaces some of its weights" if options.initializers else "",
        }
        if folder := options.config.get(EXTERNAL_FOLDER_KEY):
            header["config"][EXTERNAL_FOLDER_KEY] = os.path.abspath(folder)
        content: Iterable[Any] = ()
        if not isinstance(source, str):
            content = [memoryview(source).cast("B")]
            header |= {"graph": description.metadata.graph_name, "digest": xxh3_128_hexdigest(source)}
        elif os.path.isfile(source):
            status = os.stat(source)
            header |= {"path": os.path.abspath(source), "stamp": stamp_of(status)}
            if status.st_size <= _MAX_SENT_FILE_BYTES and not origin.external_paths:
                content = _chunks_of(source)  # The program may delete the file once it has loaded it.
        else:
            header |= {"path": source, "obstacle": "it was not read from a regular file"}
        self._key = xxh3_128_hexdigest(ascii(header).encode())
        if self._key not in _run_counters:
            self._send({"model": header}, content)
        self._counter = _run_counters.setdefault(self._key, count(1))

    def begin(self, inputs: list[Data], options: RunOptions) -> Callable[[Sequence[Data]], None] | None:
        """Returns a function that takes the run's results, or None if the run is not in the sample.

        This is reservoir sampling, so the cost falls as the runs go on. The program's random numbers stay untouched.
        """
        if int.from_bytes(os.urandom(8)) % next(self._counter) >= self._sample_size:
            return None
        feeds = self._named_inputs(inputs)
        if options.adapters:
            self._send({"skipped": "they use LoRA adapters"})
        elif self._is_sendable(list(feeds.values())):
            return partial(self._finish, pickle.dumps(feeds, 5))  # It is copied now, as a run may update an input.
        return None

    def _finish(self, feeds: bytes, results: Sequence[Data]) -> None:
        outputs = dict(zip(self._output_names, results))
        if self._is_sendable(list(outputs.values())):
            self._send({}, [feeds, pickle.dumps(outputs, 5)])

    def _is_sendable(self, data: list[Data]) -> bool:
        size = _size_of(data)
        if size is None or size > MAX_RUN_BYTES:
            reason = (
                "they have data on a device" if size is None else f"they have over {MAX_RUN_BYTES >> 20} MiB of data"
            )
            self._send({"skipped": reason})
            return False
        return True

    def _send(self, header: dict[str, Any], content: Iterable[Any] = ()) -> None:
        """Never disturbs the program, which may well outlive `pyort exec`."""
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(_TIMEOUT_SECONDS)
                connection.connect(self._address)
                connection.sendall(pickle.dumps(header | {"key": self._key}), socket.MSG_NOSIGNAL)
                for chunk in content:
                    connection.sendall(chunk, socket.MSG_NOSIGNAL)
        except OSError as error:
            pass_on_interrupt(error)


def _chunks_of(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        yield from iter(partial(file.read, _CHUNK_BYTES), b"")


def _size_of(data: Data) -> int | None:
    """Returns about how many bytes the data has, or None if some of it is not in the CPU's memory."""
    if isinstance(data, list):
        sizes = list(map(_size_of, data))
        return None if None in sizes else sum(filter(None, sizes))
    if isinstance(data, np.ndarray):
        return data.nbytes + (sum(map(len, data.flat)) if data.dtype.hasobject else 0)
    return 16 * len(data or ()) if data is None or isinstance(data, dict) else None
