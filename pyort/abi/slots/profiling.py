"""These slots start and end the profiles of sessions and of single runs."""

from __future__ import annotations

from pyort.abi.allocators import allocated_text
from pyort.abi.slots import Address, OrtApi, slot
from pyort.base.errors import InvalidArgument
from pyort.memory.allocators import Allocator
from pyort.runtime.options import SessionOptions
from pyort.runtime.run_options import RunOptions
from pyort.runtime.session import Session


@slot(OrtApi)
def EnableProfiling(options: SessionOptions, prefix: str) -> None:
    options.enable_profiling, options.profile_file_prefix = True, prefix


@slot(OrtApi)
def DisableProfiling(options: SessionOptions) -> None:
    options.enable_profiling = False


@slot(OrtApi)
def SessionEndProfiling(session: Session, allocator: Allocator) -> Address:
    return allocated_text(allocator, session.executor.end_profiling())


@slot(OrtApi)
def SessionGetProfilingStartTimeNs(session: Session) -> int:
    return session.executor.profile_start_ns


@slot(OrtApi)
def RunOptionsEnableProfiling(options: RunOptions, prefix: str) -> None:
    if not prefix:
        raise InvalidArgument("the prefix of a profile's file can't be empty")
    options.enable_profiling, options.profile_file_prefix = True, prefix


@slot(OrtApi)
def RunOptionsDisableProfiling(options: RunOptions) -> None:
    options.enable_profiling = False
