"""The state of one run, as the files in `replay/` show it. Events are those of `replay/opcodes.h`."""

from collections.abc import Callable
from typing import Any

from pyort.memory.element_types import Array, DType

def call_before_long_work(function: int, /) -> None:
    """From now on, a run that lets go of the GIL for long calls the C function at this address."""

class Frame:
    number: int  # It says more about the last event.
    jumps: int  # It grows whenever a plan has run to its end.
    nanoseconds_without_python: int  # This run has spent them in kernels, apart from very brief ones.
    has_overflowed: bool  # The last plan that was tried gave way because its arithmetic overflowed.
    workspace: Array | None
    workspace_size: int
    is_oversized: bool  # The latest runs have needed far less memory than the frame holds.

    def __init__(self, new_array: Callable[[tuple[int, ...], DType], Array], /) -> None:
        """`new_array` makes the arrays that Python gets of native values."""

    def start(self, site: int, inputs: list[Any], pool: int, cancellation: int, flags: int, /) -> int:
        """Puts the inputs into the first slots, and replays from the site until an event. The numbers are addresses."""

    def resume(self) -> int:
        """Replays until the next event."""

    def jump(self, site: int, /) -> None:
        """Makes the replay go on at the site with this address."""

    def finish(self, slots: list[int], fresh: dict[int, Array] | None, /) -> list[Any]:
        """The values of these slots; those that nothing else refers to also go into `fresh`. Empties every slot."""

    def get(self, slot: int, /) -> Any:
        """The slot's value. If that is in the heap, a copy from `new_array` takes its place."""

    def peek(self, slot: int, /) -> Any:
        """The same, but it changes nothing and takes no memory of the session's."""

    def offer(self, slot: int, array: Array, /) -> None:
        """Lets the next run write the slot's tensor into this array, if it has the type and shape."""

    def put(self, slot: int, value: Any, is_fresh: bool, /) -> None: ...
    def set_workspace(self, memory: Array | None, /) -> None: ...
    def add_to_heap(self, memory: Array, /) -> None: ...
    def register(self, number: int, /) -> int: ...
    def subject(self) -> Any:
        """The site or the instruction that the last event is about."""

    def plan(self) -> Any:
        """The subject of the plan that is being replayed."""

    def requested_shape(self) -> tuple[int, ...]:
        """The shape of the tensor that `EVENT_ALLOCATE` asks for."""

class IdleFrames:
    """Frames that wait for a run. Any thread may call it, and gets back the frame that it used last if it can."""

    def pop(self) -> Frame:
        """Raises an IndexError if there is none."""

    def append(self, frame: Frame, /) -> None: ...
    def clear(self) -> None: ...

class Anchor:
    """Holds a value that every run needs, in such a way that threads without a GIL don't count references together.

    There, only the cycle collector frees an anchor, so its owner must let go of anything large with `hold(None)`.
    """

    def __init__(self, value: Any, /) -> None: ...
    def hold(self, value: Any, /) -> None:
        """Replaces the value. Runs that have begun keep the old one."""

    def run(self, session: object, output_names: Any, feeds: Any, /) -> list[Any] | None:
        """Calls `run` of the value if that is a `Runner`, and otherwise returns None. `session` is the caller's."""

class Runner:
    """Carries out an ordinary run of a program in one native call, from the caller's feeds to the caller's results."""

    def __init__(
        self,
        *,
        site: int,
        pool: int,
        epoch: Anchor,
        idle_frames: IdleFrames,
        new_array: Callable[[tuple[int, ...], DType], Array],
        serve: Callable[[int, Frame, Any], None],
        inputs: tuple[tuple[str | None, DType | None, tuple[int, ...] | None, bool, Any, type | None], ...],
        outputs: tuple[int, ...],
        output_slots: dict[str, int],
        detach: Callable[[Any], Any],
        obstacles: tuple[dict[Any, Any], ...],
        direct_steps: dict[Any, Any],
    ) -> None:
        """`inputs` describes the first slots, as `DirectInput` does. `outputs` are the slots of all the results.

        A run keeps the value of `epoch` alive, and `serve` handles its events. `detach` copies a result that the caller
        must not have as it is. No run is accepted while one of the `obstacles` has an entry. The runner itself
        serves the nodes that have an entry in `direct_steps`.
        """

    def run(self, output_names: Any, feeds: Any, cancellation: Any = None, /) -> list[Any] | None:
        """The named results, or all for None. It returns None, having done nothing, if anything is out of the ordinary.

        So it raises no error about its arguments. Those are the general path's to name.
        """

    def disable(self) -> None:
        """Makes it accept no more runs."""
