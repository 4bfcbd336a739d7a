"""A cache file: a header, the bytes of the arrays, a table of records, and the texts that the records refer to.

Two checksums cover every byte after the header, so that a cache for something else is refused before its arrays are
read. They find damage, and are no defence against a forger.
"""

from __future__ import annotations

import mmap
import os
import struct
from _thread import LockType, allocate_lock, start_new_thread
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

from xxhash import xxh3_128, xxh3_128_digest

from pyort.base.interrupts import pass_on_interrupt
from pyort.base.snapshots import FileChanged, advise
from pyort.kernels._native import ffi, lib

SIGNATURE, VERSION = b"PYORTCCH", 1
# The signature and the version keep their places in every version. The build's digest follows, then the sizes of the
# arrays, the records and the texts, and then the checksums of the arrays and of the rest. The arrays stay aligned.
HEADER = struct.Struct("<8sQ16s3Q16s16s40s")
_RESERVED = bytes(40)

_PART = 2 << 20  # A checksum is that of the digests of parts of this size, so that threads can share the work.
_LEAST_PARTS_PER_THREAD, _MOST_THREADS = 2, 4
_BLOCK = 256 << 10  # So much of a file is read at once, which stays in the processor's cache.


class Unusable(Exception):
    """A cache can't serve a session. The message completes "it is ignored, since"."""


def build_digest() -> bytes:
    """The digest of all the sources that this pyort was built from."""
    return bytes.fromhex(ffi.string(lib.build_digest()).decode())


def checksum(data: memoryview, threads: int = 1) -> bytes:
    return _checksum_by_parts(len(data), threads, lambda start: xxh3_128_digest(data[start : start + _PART]))


def checksum_of_file(descriptor: int, size: int, threads: int) -> bytes:
    """The `checksum` of a file's content. It is read and not mapped, since its owner may truncate it meanwhile."""

    def digest_at(start: int) -> bytes:
        digest, block, end = xxh3_128(), memoryview(bytearray(_BLOCK)), min(start + _PART, size)
        while start < end:
            count = os.preadv(descriptor, [block[: end - start]], start)
            if not count:
                raise FileChanged
            digest.update(block[:count])
            start += count
        return digest.digest()

    return _checksum_by_parts(size, threads, digest_at)


def _checksum_by_parts(size: int, threads: int, digest_at: Callable[[int], bytes]) -> bytes:
    """Whatever a helper leaves undone because it has failed, the caller's thread does at the end."""
    starts = range(0, size, _PART)
    locks = [allocate_lock() for _ in range(min(threads, _MOST_THREADS, len(starts) // _LEAST_PARTS_PER_THREAD) - 1)]
    waiting: list[Any] = [*[None] * (len(locks) + 1), *reversed(starts)]  # Each thread stops at a None.
    digests = {}

    def work() -> None:
        for start in iter(waiting.pop, None):
            digests[start] = digest_at(start)

    def help_under(lock: LockType) -> None:
        with lock, suppress(IndexError, OSError):
            work()

    try:
        for lock in locks:
            try:
                start_new_thread(help_under, (lock,))
            except RuntimeError as error:  # The process may have no more threads.
                pass_on_interrupt(error)
        work()
    finally:
        waiting.clear()
        for lock in locks:
            with lock:  # This waits for a helper that is at work.
                pass
    return xxh3_128_digest(b"".join(digests.get(start) or digest_at(start) for start in starts))


class CacheFile:
    """A cache whose header and records have been checked. The mapping lasts as long as any view of it."""

    def __init__(self, content: Any) -> None:
        data = memoryview(content)
        if len(data) < HEADER.size:
            raise Unusable("it is cut short")
        signature, version, build, *sizes, self._arrays_checksum, table_checksum, reserved = HEADER.unpack_from(data)
        if signature != SIGNATURE:
            raise Unusable("it is damaged, or no cache of pyort's")
        if version != VERSION:
            raise Unusable(f"it has format {version}, and this release of pyort reads format {VERSION}")
        if build != build_digest():
            raise Unusable("it was made by another release or build of pyort")
        if len(data) < HEADER.size + sum(sizes):
            raise Unusable("it is cut short")
        self.arrays, table = data[HEADER.size :][: sizes[0]], data[HEADER.size + sizes[0] :]
        if len(table) != sum(sizes[1:]) or reserved != _RESERVED or checksum(table) != table_checksum:
            raise Unusable("it is damaged")
        self.records, self.texts = table[: sizes[1]], table[sizes[1] :]

    @classmethod
    def mapped(cls, descriptor: int) -> CacheFile:
        if not os.fstat(descriptor).st_size:  # An empty file can't be mapped.
            return cls(b"")
        pages = mmap.mmap(descriptor, 0, prot=mmap.PROT_READ)
        advise(pages, mmap.MADV_HUGEPAGE, 0, len(pages))  # Some file systems then read it into huge pages.
        return cls(pages)

    def check_arrays(self, threads: int) -> None:
        """Reads them all, which also maps the pages that the first run needs."""
        if checksum(self.arrays, threads) != self._arrays_checksum:
            raise Unusable("its weights are damaged")


def write_cache_file(file: BinaryIO, arrays: Sequence[Any], records: bytes, texts: bytes) -> None:
    """`arrays` are buffers of bytes, which follow one another without gaps.

    Each write fills a huge page, so that the page cache can keep it as one.
    """
    sizes = sum(map(len, arrays)), len(records), len(texts)
    checksums = (xxh3_128_digest(b"".join(map(xxh3_128_digest, _parts_of(x)))) for x in (arrays, (records, texts)))
    header = HEADER.pack(SIGNATURE, VERSION, build_digest(), *sizes, *checksums, _RESERVED)
    file.writelines(_parts_of([header, *arrays, records, texts]))


def _parts_of(buffers: Sequence[Any]) -> Iterator[memoryview]:
    """Yields the buffers' bytes in parts of equal size, but for the last. Each is valid until the next."""
    part, filled = memoryview(bytearray(_PART)), 0
    for buffer in buffers:
        rest = memoryview(buffer)
        while rest:
            count = min(len(rest), _PART - filled)
            part[filled : filled + count], rest = rest[:count], rest[count:]
            filled = (filled + count) % _PART
            if not filled:
                yield part
    if filled:
        yield part[:filled]
