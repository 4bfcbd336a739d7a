"""Captured graphs of the CPU provider, and the pool through which they hand their buffers on."""

from __future__ import annotations

from collections.abc import Mapping

from pyort.base.errors import InvalidArgument

GRAPH_ID_KEY = "gpu_graph_id"
NO_CAPTURE = -1


def whole_number(key: str, text: str, least: int) -> int:
    digits = text.removeprefix("-")
    if not (digits.isascii() and digits.isdigit() and len(digits) <= 10 and least <= int(text) < 1 << 31):
        raise InvalidArgument(f"{key} must be a whole number from {least} to {(1 << 31) - 1}, not {text!r}")
    return int(text)


def graph_id_of(config: Mapping[str, str]) -> int:
    return whole_number(GRAPH_ID_KEY, config.get(GRAPH_ID_KEY) or "0", -(1 << 31))
