"""Runs on a free-threaded Python, with y = 2x + 1 as its model. Threads race for whatever the GIL used to guard."""

import gc
import os
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import pyort

THREADS = 6


def in_threads(work):
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS)))


def race(session, width):
    """Results are kept, dropped and handed between threads, at sizes that need new plans, blocks and workspaces."""
    passed_on, allocator = [], session.get_allocator()
    before = allocator.statistics()["InUse"]

    def call(number):
        kept = []
        for step in range(1500):
            x = np.full((1 + step % 3 if step % 100 else 10 * step, width), number + step, np.float32)
            (y,) = session.run(None, {"x": x.tolist() if step % 100 == 1 else x})
            kept.append((y, 2 * (number + step) + 1))
            passed_on.append(y)
            del passed_on[:-3], kept[: -200 if number % 2 else -1]
            if step % 250 == 0:
                allocator.shrink()
                assert all((y == expected).all() for y, expected in kept)
        assert all((y == expected).all() for y, expected in kept)

    in_threads(call)
    passed_on.clear()
    session._session.program.frames.drop_idle()
    gc.collect()
    assert allocator.statistics()["InUse"] == before


def main(path):
    for has_arena in (True, False):
        options = pyort.SessionOptions()
        options.intra_op_num_threads, options.enable_cpu_mem_arena = 3, has_arena
        session = pyort.InferenceSession(path, options)
        width = session.get_inputs()[0].shape[1]
        race(session, width)
    feed = {"x": np.ones((1, width), np.float32)}
    in_threads(lambda _: pyort.InferenceSession(path).run(None, feed))
    if (child := os.fork()) == 0:
        os._exit(0 if (session.run(None, feed)[0] == 3).all() else 1)
    assert os.waitpid(child, 0)[1] == 0

    busy, session = weakref.ref(session._session.program), pyort.InferenceSession(path)
    gc.collect()
    assert busy() is None
    session.run(None, feed)
    quiet = weakref.ref(session._session.program)
    del session
    assert quiet() is None, "an ordinary session must not wait for the cycle collector"
    assert not sys._is_gil_enabled()


main(sys.argv[1])
