"""What earlier releases wrote and named still works. `support/releases.py` made each folder of samples."""

import json
import pickle
import pickletools
from pathlib import Path
from pkgutil import resolve_name

import pytest

import pyort
from pyort.ops.external import python_functions
from support.models import assert_same
from support.releases import BIAS, X, expected

# This inner step of `free` was never documented. It went when allocators were made safe against interrupts.
# docs/extending.md lists the public members of the allocator classes.
REMOVED = {"pyort.ep:CpuAllocator": ["release"]}


@pytest.fixture(params=["release_0f4892c"])
def release(request):
    """Never replace these files: they stand for those that users keep."""
    return Path(__file__).with_name("samples") / request.param


@pytest.fixture
def pickled(release):
    yield (release / "session.pickle").read_bytes()
    python_functions.pop(("samples", "Negate"), None)


def test_every_public_name_is_still_there(release):
    for owner, names in json.loads((release / "names.json").read_text()).items():
        assert [name for name in names if not hasattr(resolve_name(owner), name)] == REMOVED.get(owner, []), owner


def test_a_pickle_gives_the_same_session(pickled):
    session = pickle.loads(pickled)
    options = session.get_session_options()
    assert (options.intra_op_num_threads, options.logid) == (3, "kept")
    assert options.graph_optimization_level == pyort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    assert session.get_provider_options() == {"CPUExecutionProvider": {"enableGraphCapture": "1"}}
    assert session.get_inputs()[0].shape == [2, 8]
    assert_same(session.run(None, {"x": X}), [-expected(BIAS + 1)])


def test_a_new_pickle_names_the_same_parts_of_pyort(pickled):
    def paths(content):
        texts = (argument for _, argument, _ in pickletools.genops(content) if isinstance(argument, str))
        return {text for text in texts if text.startswith("pyort.")}

    assert paths(pickle.dumps(pickle.loads(pickled))) == paths(pickled) == {"pyort.api.pickles"}


@pytest.mark.parametrize("name", ["optimized.onnx", "compiled.onnx"])
def test_a_saved_model_runs_with_and_without_the_adapter(release, name):
    session, adapter, options = pyort.InferenceSession(release / name), pyort.LoraAdapter(), pyort.RunOptions()
    adapter.Load(release / "bias.onnx_adapter")
    options.add_active_adapter(adapter)
    assert_same(session.run(None, {"x": X}), [expected()])
    assert_same(session.run(None, {"x": X}, options), [expected(-BIAS)])
