"""What all the programs of one session run on."""

from __future__ import annotations

from pyort.base.faults import Faults, is_strict
from pyort.base.logging import default_logger
from pyort.graph.ir import Value
from pyort.kernels.binding import chosen_kernels
from pyort.kernels.threads import ThreadPool
from pyort.memory.allocators import Allocator
from pyort.plan.numpy_share import NumpyShare

Fusion = tuple[str, str, str]  # the rule, the node, and why the rule declined, or "" if it applied


class Target:
    """The kernels, the threads and the memory of a session, and the settings that decide how it is planned.

    Without `fuse`, each node gets kernels of its own. Without `native`, each runs by its numpy definition.
    """

    def __init__(self, allocator: Allocator, pool: ThreadPool, *, fuse: bool, native: bool) -> None:
        self.allocator = allocator
        self.fuse = fuse
        self.native = native
        self.winograd = fuse
        self.kernels = chosen_kernels()
        self.pairs_products = fuse and self.kernels.has_spare_adders
        self.rounds_products = False  # A product rounds its factors to bfloat16.
        self.batch_invariant = False  # A row's bits must not depend on the other rows, or on their number.
        self.pool = pool
        self.placements: dict[Value, Allocator] = {}  # values that kernels write into other memory than the usual
        self.verifies_plans = is_strict()
        self.fusions: dict[Fusion, None] = {}
        self.numpy_share = NumpyShare()
        self.faults = Faults(default_logger)
