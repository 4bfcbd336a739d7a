"""Applies the session settings that a model carries as JSON in its metadata, under the key `ort_config`."""

from __future__ import annotations

import json

from pyort.base.errors import Fail
from pyort.base.logging import Logger
from pyort.graph.files import ModelFiles
from pyort.graph.reader import read_custom_metadata
from pyort.runtime.options import (
    DISABLE_ALL,
    ENABLE_ALL,
    ENABLE_BASIC,
    ENABLE_EXTENDED,
    ENABLE_LAYOUT,
    PARALLEL,
    SEQUENTIAL,
    SessionOptions,
)

_ALLOWED = {
    "intra_op_num_threads": range(2**31),
    "inter_op_num_threads": range(2**31),
    "execution_mode": (SEQUENTIAL, PARALLEL),
    "graph_optimization_level": (DISABLE_ALL, ENABLE_BASIC, ENABLE_EXTENDED, ENABLE_LAYOUT, ENABLE_ALL),
    "enable_profiling": (0, 1),
}


def apply_model_config(files: ModelFiles, options: SessionOptions, logger: Logger) -> None:
    """Sets what the model's `ort_config` names, and leaves the other options as they are."""
    text = read_custom_metadata(files).get("ort_config")
    if text is None:
        return
    try:
        settings = dict(json.loads(text).get("session_options", {}))
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise Fail(f"the model's `ort_config` cannot be parsed as a JSON object: {error}") from None
    for name, value in settings.items():
        if name not in _ALLOWED:
            logger.info(f"the setting {name!r} of the model's `ort_config` is ignored")
        elif type(value) is not int or value not in _ALLOWED[name]:
            raise Fail(f"the model's `ort_config` has the invalid value {value!r} for {name}")
        else:
            setattr(options, name, bool(value) if name == "enable_profiling" else value)
