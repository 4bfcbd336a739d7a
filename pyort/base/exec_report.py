"""Lets the processes under `pyort exec` tell it what happened.

Each appends words to a file that it reads at the end.
"""

import os

VARIABLE = "PYORT_EXEC_REPORT"
LEDGER, TRACE = "PYORT_EXEC_LEDGER", "PYORT_TRACE"  # These variables turn on --check and --trace.
SHADOW = "PYORT_EXEC_SHADOW"  # This one turns on --shadow.

LOADED = "loaded"  # capi/redirect.c reports this when the library is in a process.
BYPASSED = "bypassed"  # capi/redirect.c reports this when ONNX Runtime's own Python module is in a process.
USED = "used"  # pyort's core is running.
# Each slot also reports its name, as "Table.Slot", on its first call.

_reported: set[str] = set()


def report(event: str) -> None:
    """Appends the event, once for each process. It does nothing outside `pyort exec`, or once that has ended."""
    if event in _reported or VARIABLE not in os.environ:
        return
    _reported.add(event)
    try:
        with open(os.open(os.environ[VARIABLE], os.O_WRONLY | os.O_APPEND), "w") as file:
            file.write(f"{event}\n")
    except OSError:
        pass


def read(path: str) -> set[str]:
    """Returns the events that any process has reported."""
    try:
        with open(path, errors="replace") as file:
            return set(file.read().split())
    except OSError:  # A cleaner of temporary files has been at work.
        return {USED}
