"""Runs a program as a child that can hardly be told from the process itself: signals go down, and its end comes up."""

from __future__ import annotations

import ctypes
import os
import resource
import signal
from collections.abc import Mapping, Sequence
from signal import SIG_DFL, SIGCHLD
from typing import NoReturn, Protocol

from pyort.cli.printing import note

_NOT_EXECUTABLE, _NOT_FOUND = 126, 127  # A shell has the same statuses.
_PR_SET_PDEATHSIG = 1
_SI_KERNEL = 0x80
_STOPS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_WATCHED = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}


class Listener(Protocol):
    """What serves the child on a descriptor of this process, in a thread."""

    def fileno(self) -> int: ...

    def start(self) -> None: ...


def run_child(command: Sequence[str], environment: Mapping[str, str], listener: Listener | None = None) -> int:
    """Runs the command, and returns its exit status or minus the signal that ended it.

    Afterwards signals stay blocked, and only stderr stays open.
    """
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
    on_child = signal.signal(SIGCHLD, SIG_DFL)  # An ignored SIGCHLD would lose the status.
    parent = os.getpid()
    child = os.fork()
    if child == 0:
        try:
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)  # SIGKILL can't be passed on.
            signal.signal(SIGCHLD, on_child)
            for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(ignored_by_python, SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            if os.getppid() == parent:
                _become(command, environment)
        finally:
            os._exit(_NOT_EXECUTABLE)
    _let_go_of_files(kept=listener.fileno() if listener else None)
    if listener:
        listener.start()  # Its thread inherits the blocked signals.
    while True:
        received = signal.sigwaitinfo(_WATCHED)
        if received.si_signo == SIGCHLD:
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
        elif received.si_pid != child and not _went_to_the_group(received):
            os.kill(child, received.si_signo)
        if received.si_signo in _STOPS:  # The shell waits for this process to stop.
            _take_default_action(received.si_signo)
            signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)


def _become(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """Replaces this process with the command, or exits as a shell would if that fails."""
    try:
        os.execvpe(command[0], list(command), environment)
    except OSError as error:
        note(f"error: cannot run {command[0]!r}: {error.strerror}")
        os._exit(_NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE)


def _let_go_of_files(kept: int | None) -> None:
    """Points every descriptor but stderr at /dev/null, so that a pipe's other end notices when the child closes it."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor not in (2, nothing, kept):
            os.dup2(nothing, descriptor)


def _went_to_the_group(received: signal.struct_siginfo) -> bool:
    """Tells whether the child has received this signal itself.

    A terminal signals the child too, except that a hang-up goes to the session's leader alone.
    """
    is_hang_up = received.si_signo in (signal.SIGHUP, signal.SIGCONT) and os.getsid(0) == os.getpid()
    return received.si_code == _SI_KERNEL and received.si_signo != signal.SIGALRM and not is_hang_up


def _take_default_action(number: int) -> None:
    """Sends this process the signal, unblocked."""
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    os.kill(os.getpid(), number)


def allow_stopping() -> None:
    """Lets Ctrl-C and SIGTERM end this process again after `run_child`. Those that wait were the child's."""
    stopping = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    while signal.sigtimedwait(stopping, 0):
        pass
    signal.pthread_sigmask(signal.SIG_UNBLOCK, stopping)


def end_like(status: int) -> int:
    """Dies of the child's signal, if it had one. Otherwise gives the exit status."""
    if status >= 0:
        return status
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The child's dump is the one that matters.
    if -status in _WATCHED:
        signal.signal(-status, SIG_DFL)
    _take_default_action(-status)
    return 128 - status  # A container's first process survives its own signals.
