"""Makes the parts of a session from a cache, once that has been shown to be whole and to be made for the session."""

from __future__ import annotations

import os
import stat

from pyort.base.errors import OrtError
from pyort.base.interrupts import pass_on_interrupt
from pyort.base.logging import Logger
from pyort.ops.external import python_functions
from pyort.plan.program import Program
from pyort.plan.target import Target
from pyort.providers.cpu import CPU_PROVIDER
from pyort.runtime.assignment import Placement
from pyort.runtime.cache.file import CacheFile, Unusable
from pyort.runtime.cache.identity import Source, deciding_options, obstacle, processor
from pyort.runtime.cache.records import Records
from pyort.runtime.capture import Captures
from pyort.runtime.description import GraphSurvey
from pyort.runtime.execution import Executor
from pyort.runtime.feeds import FeedArranger
from pyort.runtime.options import SessionOptions
from pyort.runtime.parts import SessionParts
from pyort.runtime.provisioning import provision


def parts_from_cache(path: str, source: Source, options: SessionOptions, logger: Logger) -> SessionParts | None:
    """Gives None, with one line in the log, if the cache at `path` can't serve the session."""
    try:
        if reason := obstacle(options):
            raise Unusable(reason)
        parts = parts_from_file(_opened(path, source), source, options, logger)
    except OrtError:  # The options are wrong, and the ordinary load says so.
        return None
    except Exception as error:
        pass_on_interrupt(error)
        is_plain = isinstance(error, (Unusable, OSError))
        reason = str(error) if is_plain else f"it is malformed ({type(error).__name__}: {error})"
        logger.warning(
            f"the cache {path!r} is ignored, since {'reading failed: ' * isinstance(error, OSError)}{reason}"
        )
        return None
    threads = parts.provisions.cpu.target.pool.size
    lacking = "" if threads in parts.program.stock.plans else f", which has no plans for {threads} threads"
    logger.info(f"pyort mapped the cache {path!r}{lacking}")
    return parts


def _opened(path: str, source: Source) -> CacheFile:
    """A cache is as powerful as a library, so one that a stranger has put into a common folder is left alone."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # Opening a pipe would otherwise wait for ever.
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise Unusable("it is not a regular file")
        if status.st_uid not in (0, os.geteuid()) and not (
            source.path and os.stat(source.path).st_uid == status.st_uid
        ):
            raise Unusable("it belongs neither to this user, nor to root, nor to the model's owner")
        return CacheFile.mapped(descriptor)
    finally:
        os.close(descriptor)


def ambient_objects(target: Target) -> list[object]:
    """What a graph may refer to that each session has of its own."""
    return [target, target.kernels]


def parts_from_file(file: CacheFile, source: Source, options: SessionOptions, logger: Logger) -> SessionParts:
    """The cheap checks come first."""
    records = Records(file)
    if (made_for := records.root("processor")) != processor():
        raise Unusable(f"it was made for another processor, with the {made_for[0]} kernels")
    stored, own = records.root("options"), deciding_options(options)
    if differing := [key for key in stored | own if stored.get(key) != own.get(key)]:
        raise Unusable(f"it was made for other options: {', '.join(differing)}")
    survey = records.root("survey")
    if reason := changed_operator(survey, options, draws=records.root("draws")):
        raise Unusable(reason)
    statuses = source.check(records.root("marks"))
    file.check_arrays(source.threads)

    description = records.root("description")
    provisions = provision(options, description.metadata, logger)
    records.supply(ambient_objects(provisions.cpu.target))
    model, origin = records.root("model"), records.owning_root("origin")
    origin.find_files({location: (source.path_of(location), status) for location, status in statuses.items()})
    program = Program(model.graph, provisions.cpu.target, stock=records.owning_root("stock"))
    feeds = FeedArranger(model, records.root("required"), provisions, None, records.root("frozen"))
    captures = Captures(provisions.allocator, options.provider_options(CPU_PROVIDER))
    executor = Executor(program, provisions, None, captures, description.sparse_outputs())
    # The session does this too. A malformed description must fail here, where the cache can still be ignored.
    executor.make_runner(feeds.direct_inputs(), [port.name for port in description.outputs])
    path, placement = source.path and os.path.abspath(source.path), Placement.on_cpu(model.graph)
    return SessionParts(path, description, survey, origin, provisions, placement, program, feeds, executor)


def changed_operator(survey: GraphSurvey, options: SessionOptions, *, draws: bool) -> str:
    """Says why one of a model's operators may mean something else in this process than in another, or gives ""."""
    custom_domains = {"" if domain.name == "ai.onnx" else domain.name for domain in options.custom_domains}
    for domain, op_type in survey.operator_counts:
        if domain in custom_domains or (domain, op_type) in python_functions:
            return f"the model's {op_type} may be a custom operator"
    if draws:
        from pyort.ops.standard.randomness import has_default_seed

        if has_default_seed():
            return "the model draws random numbers, and the process has set a seed"
    return ""
