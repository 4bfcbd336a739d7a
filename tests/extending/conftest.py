import ctypes

import pytest

from pyort.cli.config import include_path
from pyort.conformance.suite import Suite
from support.native import STRICT


@pytest.fixture(scope="session")
def plugin_path(tmp_path_factory):
    return str(Suite(tmp_path_factory.mktemp("plugin"), include_path(), STRICT).plugin)


@pytest.fixture
def noted(plugin_path):
    """How often the plugin has noted a line in this test."""
    times_noted = ctypes.CDLL(plugin_path).times_noted
    times_noted(None)
    return lambda line: times_noted(line.encode())
