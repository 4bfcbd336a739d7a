"""Collects, in memory, the models and runs that a program under `--shadow` sends through `runtime/shadowing.py`.

It keeps runs as bytes and doesn't import numpy, whose threads would take the signals that are meant for the program.
"""

from __future__ import annotations

import os
import pickle
import random
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, BinaryIO

MAX_MODELS = 64
MAX_MODEL_BYTES, MAX_SAMPLE_BYTES = 2 << 30, 256 << 20  # Each is the limit for all models together.
_TIMEOUT_SECONDS = 10


@dataclass
class SampledModel:
    """A model with one set of settings. Each of the `runs` is a pickle of its feeds and then one of its outputs."""

    header: dict[str, Any]
    content: bytes  # It is empty if the model is to be read from its path.
    runs: list[bytes] = field(default_factory=list)
    skipped_because: set[str] = field(default_factory=set)


class Collector:
    """Listens in a folder that only this user can enter."""

    def __init__(self, folder: str, sample_size: int) -> None:
        self.models: dict[str, SampledModel] = {}
        self.has_dropped_models = False
        self._sample_size = sample_size
        self._address = os.path.join(folder, "shadow")
        self.setting = f"{sample_size}:{self._address}"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(self._address)
        self._listener.listen(socket.SOMAXCONN)
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def fileno(self) -> int:
        return self._listener.fileno()

    def start(self) -> None:
        self._thread.start()

    def finish(self) -> None:
        """Takes the messages that are waiting, and refuses later ones."""
        self._listener.shutdown(socket.SHUT_RD)
        self._thread.join()
        self._listener.close()

    def _serve(self) -> None:
        with suppress(OSError):  # Accepting fails once the socket is shut down and nothing waits.
            while True:
                connection, _ = self._listener.accept()
                connection.settimeout(_TIMEOUT_SECONDS)
                # The sender may be killed in the middle of a message.
                with connection, connection.makefile("rb") as message, suppress(OSError, EOFError, pickle.PickleError):
                    self._receive(pickle.load(message), message)

    def _receive(self, header: dict[str, Any], message: BinaryIO) -> None:
        model = self.models.get(header["key"])
        if model is None:
            if "model" in header:
                self._add_model(header["key"], header["model"], message)
        elif "skipped" in header:
            model.skipped_because.add(header["skipped"])
        elif "model" not in header:
            self._add_run(model, message.read())

    def _add_model(self, key: str, header: dict[str, Any], message: BinaryIO) -> None:
        if len(self.models) == MAX_MODELS:
            self.has_dropped_models = True
            return
        content = message.read()
        if len(content) + sum(len(model.content) for model in self.models.values()) > MAX_MODEL_BYTES:
            content = b""
        self.models[key] = SampledModel(header, content)

    def _add_run(self, model: SampledModel, run: bytes) -> None:
        """Replaces a random run once the sample is full. If memory is short, the largest sample gives way."""
        model.runs.append(run)
        if len(model.runs) > self._sample_size:
            del model.runs[random.randrange(self._sample_size)]
        samples = [each.runs for each in self.models.values()]
        while sum(sizes := [sum(map(len, runs)) for runs in samples]) > MAX_SAMPLE_BYTES:
            largest = samples[sizes.index(max(sizes))]
            del largest[random.randrange(len(largest))]
