"""Writes the cache of a model that has just been loaded."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence

from pyort.base.errors import Fail
from pyort.base.files import replacing
from pyort.base.interrupts import pass_on_interrupt
from pyort.memory.values import Data
from pyort.ops.external import OpaqueOperator
from pyort.runtime.cache.file import HEADER, write_cache_file
from pyort.runtime.cache.identity import Mark, Source, deciding_options, processor
from pyort.runtime.cache.reading import ambient_objects, changed_operator
from pyort.runtime.cache.recording import Recorder, Unstorable
from pyort.runtime.cache.trials import stock_plans
from pyort.runtime.loading import LoadNotes, load_model
from pyort.runtime.options import SessionOptions


class CacheWriter:
    """Loads a model, which must not be in a pipe, for its cache.

    Until `add_plans`, the `parts` are as good as those of any other load. Trial runs use up seeded random numbers.
    """

    def __init__(self, model: object, source: Source, options: SessionOptions) -> None:
        options = options.copy()
        options.enable_profiling = False
        self._source, self._options, self._notes = source, options, LoadNotes()
        self.parts = load_model(model, options, self._notes)
        nodes = [node for graph in self.parts.program.graph.with_subgraphs() for node in graph.nodes]
        self._draws = any(not node.operator.pure for node in nodes)
        custom = (f"it has the custom operator {x.op_type}" for x in nodes if isinstance(x.operator, OpaqueOperator))
        # This says why the model can have no cache, or is "".
        self.obstacle = next(custom, "") or changed_operator(self.parts.survey, options, draws=self._draws)

    @property
    def source_size(self) -> int:
        """The bytes of the model and its external data, which are about as many as its cache will have."""
        in_memory = self._source.mark_of_bytes[0] if self._source.mark_of_bytes else 0
        return in_memory + sum(status.st_size for status in self._notes.statuses.values())

    def add_plans(
        self,
        thread_counts: Sequence[int],
        feeds: Sequence[Mapping[str, Data]] = (),
        report: Callable[[str], None] = lambda _: None,
    ) -> int:
        """Makes and verifies plans for these feeds and for invented ones, and gives their number."""
        stock_plans(self.parts, self._options, thread_counts, feeds, report)
        return sum(len(plans) for sites in self.parts.program.stock.plans.values() for plans in sites.values())

    def write(self, path: str, make_room: Callable[[int], None] = lambda _: None) -> int:
        """Writes the cache whole or not at all, and gives its size, which `make_room` is told first.

        It raises `Unstorable`, or `Fail` if a file can't be read or written.
        """
        parts, notes = self.parts, self._notes
        roots = {
            "processor": processor(),
            "options": deciding_options(self._options),
            "marks": self._marks(),
            "survey": parts.survey,
            "draws": self._draws,
            "description": parts.description,
            "required": notes.required,
            "frozen": parts.feeds.frozen,
            "model": notes.model,
            "origin": parts.origin.without_files(),
            "stock": parts.program.stock,
        }
        lazy = [notes.model.graph]
        recorder = Recorder(ambient_objects(parts.provisions.cpu.target), lazy, notes.preparations)
        recording = recorder.record(roots)
        if os.path.islink(path) or (os.path.exists(path) and not os.path.isfile(path)):
            raise Unstorable(f"{path!r} is not a regular file")
        make_room(HEADER.size + recording.size)
        with replacing(path) as file:
            write_cache_file(file, *recording)
        return HEADER.size + recording.size

    def _marks(self) -> dict[str | None, Mark]:
        source = self._source
        marks: dict[str | None, Mark] = {None: source.mark_of_bytes} if source.mark_of_bytes else {}
        try:
            return marks | {location: source.mark(location, x) for location, x in self._notes.statuses.items()}
        except OSError as error:
            pass_on_interrupt(error)
            raise Fail(f"can't read the model again: {error.strerror}") from None
