"""What this processor is."""

import re
from pathlib import Path


def _fields() -> dict[str, str]:
    return dict(re.findall(r"^(.*?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))


def name() -> str:
    fields = _fields()
    return f"{fields.get('model name')} (family {fields.get('cpu family')}, model {fields.get('model')})"


def features() -> set[str]:
    """The extensions of the instruction set, as Linux names them on x86 or on Arm."""
    fields = _fields()
    return set((fields.get("flags") or fields.get("Features", "")).split())
