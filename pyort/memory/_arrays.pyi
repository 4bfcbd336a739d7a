"""Makes arrays without running Python. The sources are `arrays.c` and `recycler.c`."""

from collections.abc import Callable

from pyort.memory.element_types import Array, DType

def array_at(address: int, size: int, shape: tuple[int, ...], dtype: DType, /) -> Array | None:
    """An array over `size` bytes that somebody else owns.

    It is None unless there are elements, they are numbers of one of numpy's own types, and they fit.
    """

def data_address(array: Array, /) -> int:
    """The address of the first element, or 0 if there is none."""

class Recycler:
    """Keeps the blocks of small arrays that have died, for the next arrays of their size."""

    def __init__(self, new_array: Callable[[tuple[int, ...], DType], Array], is_frugal: bool, /) -> None:
        """`new_array` gives all the memory. If `is_frugal`, no idle block is kept while it is asked for more."""

    def empty(self, shape: tuple[int, ...], dtype: DType, /) -> Array:
        """An array in a block of exactly its size. It is always frugal."""

    def result(self, shape: tuple[int, ...], dtype: DType, /) -> Array:
        """An array in a block that suits similar sizes too. Small ones that the caller collects share a block."""

    def drop_idle(self) -> None:
        """Frees the blocks that no array uses."""

    def drop_all(self) -> None:
        """Also gives up the unused rest of each shared block."""

    def reuses(self) -> int:
        """Counts the arrays that got an idle block."""
