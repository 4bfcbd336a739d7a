"""Tells the user, once, if operators without a kernel take much of a model's time."""

from __future__ import annotations

from pyort.base.logging import Logger

_MOST_SHARE = 1 / 5
_LEAST_SECONDS = 0.005  # Less says little, since a definition's first call is slow.
_MOST_NAMED = 8


class NumpyShare:
    """The time of one session's runs that came back to Python. Threads may lose each other's additions, harmlessly."""

    def __init__(self, *, is_silent: bool = False) -> None:
        self.total_seconds = 0.0
        self._seconds: dict[tuple[str, str], float] = {}  # by operator and reason
        self._has_warned = is_silent

    def note(self, op_type: str, reason: str, seconds: float) -> None:
        """Counts time in a numpy definition. The caller adds it to the total too."""
        if not self._has_warned:
            self._seconds[op_type, reason] = self._seconds.get((op_type, reason), 0) + seconds

    def warn_if_large(self, logger: Logger) -> None:
        """Judges the runs so far, at the end of one."""
        if not self._seconds:
            return
        spent = self._seconds.copy()
        seconds = sum(spent.values())
        if seconds < max(_LEAST_SECONDS, _MOST_SHARE * self.total_seconds) or self._has_warned:
            return
        self._has_warned, self._seconds = True, {}
        total = max(seconds, self.total_seconds)
        slowest = sorted(spent.items(), key=lambda pair: -pair[1])[:_MOST_NAMED]
        named = "; ".join(f"{op_type} {own / total:.0%}, because {reason}" for (op_type, reason), own in slowest)
        logger.warning(f"{seconds / total:.0%} of this model's time goes to operators that run on numpy: {named}")
