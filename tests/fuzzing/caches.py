"""The target `cache`: it changes the caches of valid models, with and without mending their checksums."""

import contextlib
import tempfile
from pathlib import Path

import numpy as np

from pyort.base.errors import OrtError
from pyort.plan.replay.encoding import Linker, Variant
from pyort.runtime.cache.file import CacheFile
from support.caches import CASES, Opened, compiled, read_everything, resealed
from support.models import run_all

_NUMBERS = [0, 1, -1, -4, 2, 8, 64, 255, 2**31, 2**40, 2**62, 2**63 - 1, -(2**63)]
_folder = tempfile.TemporaryDirectory()


class CacheFuzzer:
    """It compiles its models when it is made, which must be before their functions are instrumented."""

    def __init__(self):
        self._cases = []
        for index, (model, feeds) in enumerate(CASES.values()):
            path = Path(_folder.name) / f"{index}.onnx"
            expected = run_all(Opened(model.SerializeToString()), feeds)
            self._cases.append((path, compiled(model, path).read_bytes(), feeds, expected))

    def __call__(self, pick):
        """`pick` chooses from a sequence."""
        path, content, feeds, expected = pick(self._cases)
        if pick(range(8)):
            _read_forged(path, _forged(content, pick))
        else:
            _run_damaged(path, content, feeds, expected, pick)


def _run_damaged(path, content, feeds, expected, pick):
    """Damage is always found, and the model gives its results."""
    damaged = bytearray(content)
    start = pick(range(min(len(content), pick([128, len(content)]))))
    damaged[start : start + pick([1, 8, 4096, len(content)])] = bytes([pick(range(256))]) * pick([0, 1, 8, 4096])
    session = _opened(path, damaged)
    np.testing.assert_equal(run_all(session, feeds), expected)
    assert sum("is ignored" in line for line in session.warnings) == (damaged != content), (
        f"damage went unnoticed: {session.warnings}"
    )


def _forged(content, pick):
    """A cache whose table has some other words or letters, and the checksums to match."""
    file = CacheFile(content)
    words, texts = np.frombuffer(file.records, np.int64).copy(), bytearray(file.texts)
    for _ in range(pick([1, 1, 2, 4])):
        place = pick(range(len(words)))
        match pick(range(4)):
            case 0:
                words[place] = pick(_NUMBERS)
            case 1:
                words[place] ^= 1 << pick(range(8))
            case 2:
                words[place] = words[pick(range(len(words)))]
            case _:
                texts[pick(range(len(texts)))] = pick(range(256))
    return resealed(content, words, texts)


def _read_forged(path, content):
    """The load succeeds or fails cleanly, and no record crashes the reader, the verifier or the encoder.

    Nothing is run: the verifier doesn't know what a kernel does with its numbers, so a forged plan may do anything.
    """
    with contextlib.suppress(OrtError):
        kernels = _opened(path, content).provider.target.kernels
        with contextlib.suppress(Exception):  # A session ignores whatever raises here.
            records, plans = read_everything(content)
            for plan in plans:
                Variant(plan, Linker(kernels, lambda value: 0, lambda site: 0))
            for item in list(records.values()):
                if isinstance(item, np.ndarray) and not item.dtype.hasobject and 0 < item.size < 1 << 20:
                    item.tobytes()  # It must lie inside the file.


def _opened(path, content):
    cache_path = Path(f"{path}.pyort")
    cache_path.unlink()  # A session that has not been collected yet may still map the old one.
    cache_path.write_bytes(content)
    return Opened(path)
