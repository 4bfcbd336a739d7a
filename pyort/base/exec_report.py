"""How the processes under `pyort exec` tell it what happened: each appends words to a file that it reads at the end."""

import os

VARIABLE = "PYORT_EXEC_REPORT"
LEDGER, TRACE = "PYORT_EXEC_LEDGER", "PYORT_TRACE"  # for --check and --trace

LOADED = "loaded"  # the library is in a process; from capi/redirect.c
BYPASSED = "bypassed"  # ONNX Runtime's own Python module is in a process; likewise
USED = "used"  # pyort's core is running
# Each slot also reports its name, as "Table.Slot", on its first call.

_reported: set[str] = set()


def report(event: str) -> None:
    """Does nothing outside `pyort exec`, or once that has ended."""
    if event in _reported or VARIABLE not in os.environ:
        return
    _reported.add(event)
    try:
        with open(os.open(os.environ[VARIABLE], os.O_WRONLY | os.O_APPEND), "w") as file:
            file.write(f"{event}\n")
    except OSError:
        pass


def read(path: str) -> set[str]:
    try:
        with open(path, errors="replace") as file:
            return set(file.read().split())
    except OSError:  # a cleaner of temporary files has been at work
        return {USED}
