"""Gets a session its parts: from a compiled model's cache if there is one that fits, and otherwise by a load.

Each way imports only what it needs, since the imports of a load take longer than all that a cache does.
"""

from __future__ import annotations

import os
from contextlib import nullcontext
from typing import Any

from pyort.runtime.environment import environment
from pyort.runtime.extensions import load_extensions
from pyort.runtime.options import CACHE_FOLDER_KEY, CACHE_KEY, CACHE_SUFFIX, SessionOptions
from pyort.runtime.parts import SessionParts


def open_model(source: Any, options: SessionOptions) -> SessionParts:
    """Takes a path (str) or the model's bytes (any buffer). Neither is needed afterwards.

    `options` must be the session's own copy: the load adds the providers that it chose, and drops the external files.
    """
    if options.setting(CACHE_KEY) != "0" and not options.load_cancellation.raised:
        beside = source + CACHE_SUFFIX if isinstance(source, str) and os.path.exists(source + CACHE_SUFFIX) else ""
        folder = os.path.expanduser(options.setting(CACHE_FOLDER_KEY))
        if (beside or folder) and (parts := _from_cache(source, options, beside, folder)):
            return parts
    from pyort.runtime.loading import load_model

    return load_model(source, options)


def _from_cache(source: Any, options: SessionOptions, beside: str, folder: str) -> SessionParts | None:
    """Tries the cache `beside` the model, and then the `folder`, either of which may be ""."""
    from pyort.runtime.cache.identity import Source
    from pyort.runtime.cache.reading import parts_from_cache

    if isinstance(source, str) and not os.path.isfile(source):  # A pipe can be read only once.
        return None
    load_extensions()
    logger, profile = options.logger_under(environment.logger), None
    if options.enable_profiling:
        from pyort.runtime.profiling import Profile  # `json` and `threading` are slow to import.

        profile = Profile(options.profile_file_prefix, logger)
    with profile.span("session_initialization") if profile else nullcontext():
        parts = parts_from_cache(beside, Source(source, options), options, logger) if beside else None
        if folder and not parts:
            from pyort.runtime.cache.folder import parts_through_folder

            parts = parts_through_folder(folder, source, options, logger)
    if parts and profile:
        parts.executor.continue_profile(profile)
    return parts
