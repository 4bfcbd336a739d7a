"""tools/fuzz TARGET SECONDS [FILE...]: fuzzes with atheris, or repeats the inputs in some files.

Its corpus and findings are in build/fuzzing/TARGET. A crash ends it; other findings are saved, one for each place.
"""

import faulthandler
import gc
import hashlib
import importlib
import math
import os
import pickle
import pkgutil
import resource
import sys
import traceback
from pathlib import Path
from types import FunctionType
from unittest import mock

import atheris
import numpy as np
import onnx
from fuzzing.caches import CacheFuzzer
from fuzzing.mutations import mutate

import pyort
from pyort.base.errors import OrtError, RuntimeException
from pyort.base.faults import STRICT_VARIABLE, InternalFault
from pyort.base.logging import default_logger
from pyort.kernels.binding import ISA_VARIABLE, supported_instruction_sets
from pyort.runtime.adapter_format import read_contents
from pyort.runtime.session import Session
from support import engine
from support.engine import fenced_copy, fenced_memory
from support.models import open_reference, open_session, run_all

FOLDER = Path(__file__).parents[2] / "build/fuzzing"
_MEMORY_CAP, _MOST_FENCED, _PATIENCE_SECONDS = 2 << 30, 1 << 24, 30


def _observe_coverage():
    """atheris's import hook doesn't see through an editable install."""
    for module in pkgutil.walk_packages(pyort.__path__, "pyort."):
        if module.name.startswith(("pyort.graph", "pyort.ops", "pyort.optimize", "pyort.plan", "pyort.runtime.cache")):
            importlib.import_module(module.name)
    for function in gc.get_objects():
        if type(function) is FunctionType and (function.__module__ or "").startswith("pyort."):
            atheris.instrument_func(function)


def _attempt(function):
    """None if it ends in an error that names a cause."""
    try:
        return function()
    except RuntimeException:
        raise
    except OrtError:
        return None


class _TooLarge(BaseException):
    """Filling and comparing so much would take the time of a thousand inputs."""


def _fenced_if_small(shape, dtype, fenced=engine.fenced):
    if math.prod(shape) > _MOST_FENCED:
        raise _TooLarge
    return fenced(shape, dtype)


def reader(data):
    _attempt(lambda: Session(data))


def ort(data):
    """The identifier stays, so that every input reaches the reader of .ort files."""
    _attempt(lambda: Session(data[:4] + b"ORTM" + data[8:]))


def adapter(data):
    _attempt(lambda: read_contents(data))


def _picker(data):
    """Makes a function that chooses from a sequence, as the data says."""
    source = atheris.FuzzedDataProvider(data)
    return lambda choices: choices[source.ConsumeIntInRange(0, len(choices) - 1)]


def cache(data):
    CACHE_FUZZER(_picker(data))


def planner(data):
    """Behind fences, the kernels accept what the definitions accept, and give results of the same shapes."""
    pick = _picker(data)
    content, feeds = pick(SEEDS)
    model, feeds = onnx.load_from_string(content), dict(feeds)
    os.environ[ISA_VARIABLE] = pick(supported_instruction_sets())
    mutate(model.graph, feeds, pick)
    if any(node.op_type == "Loop" for node in model.graph.node):
        return  # it may rightly run for ever
    if IS_REPEATING:
        print(
            onnx.printer.to_text(model.graph)[:2000], {name: x.shape if x.size > 9 else x for name, x in feeds.items()}
        )
    with fenced_memory(), mock.patch.object(engine, "fenced", _fenced_if_small):
        fenced = {name: fenced_copy(x) for name, x in feeds.items()}
        actual = _attempt(lambda: run_all(open_session(model, threads=1), fenced))
    expected = _attempt(lambda: run_all(open_reference(model), feeds))
    shapes = [results and [getattr(y, "shape", None) for y in results] for results in (actual, expected)]
    if expected and shapes[0] != shapes[1]:
        raise AssertionError(f"{model.graph.node[0].op_type}: the plan gives {shapes[0]}, and not {shapes[1]}")


def _first_inputs(target, folder):
    if target is ort:
        from support.ort_files import CASES
        from support.saved import saved_by_onnxruntime

        for name, (model, _) in CASES.items():
            saved_by_onnxruntime(model, folder / f"{name}.ort")
        return
    if target is adapter:
        writer = pyort.AdapterFormat()
        arrays = {"a": np.ones((2, 3), np.float32), "b": np.arange(4), "c": np.zeros((0, 2), np.float16)}
        writer.set_parameters({name: pyort.OrtValue.ortvalue_from_numpy(x) for name, x in arrays.items()})
        writer.export_adapter(folder / "seed")
        return
    random = np.random.default_rng(0)
    if target is cache:
        for index in range(100):
            (folder / str(index)).write_bytes(random.bytes(32))
        return
    for index, (content, _) in enumerate(SEEDS):
        if target is planner or len(content) < 2000:
            (folder / str(index)).write_bytes(content if target is reader else random.bytes(24))


def _keeping_findings(target, folder):
    def run(data):
        try:
            target(data)
        except _TooLarge:
            pass
        except (Exception, InternalFault) as error:
            cause = error.__cause__ or error
            place = traceback.extract_tb(cause.__traceback__)[-1]
            kind = str(error).partition(":")[0] if isinstance(error, AssertionError) else type(cause).__name__
            path = folder / f"finding-{hashlib.sha1(f'{place} {kind}'.encode()).hexdigest()[:8]}"
            if not path.exists():
                path.write_bytes(data)
                print(f"{path.name}: {Path(place.filename).name}:{place.lineno}: {error!r:.300}", flush=True)

    return run


os.environ[STRICT_VARIABLE] = "1"
name, seconds, *repeated = sys.argv[1:]
target, folder, IS_REPEATING = (
    {each.__name__: each for each in (reader, ort, adapter, cache, planner)}[name],
    FOLDER / name,
    repeated,
)
(folder / "corpus").mkdir(parents=True, exist_ok=True)
if target in (reader, planner):
    if not (FOLDER / "seeds").exists():
        from fuzzing.seeds import write_seeds

        write_seeds(FOLDER / "seeds")
    SEEDS = pickle.loads((FOLDER / "seeds").read_bytes())
CACHE_FUZZER = CacheFuzzer() if target is cache else None
if not any((folder / "corpus").iterdir()):
    _first_inputs(target, folder / "corpus")
default_logger.sink = lambda *_: None
resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_CAP, _MEMORY_CAP))
if repeated:
    faulthandler.enable()
    faulthandler.dump_traceback_later(int(seconds), exit=True)
    for path in repeated:
        target(Path(path).read_bytes())
    sys.exit()
flags = [
    f"-max_total_time={seconds}",
    f"-timeout={_PATIENCE_SECONDS}",
    f"-artifact_prefix={folder}/",
    "-rss_limit_mb=0",
]
flags += ["-verbosity=0", "-print_final_stats=1", f"-max_len={32 if target in (cache, planner) else 8192}"]
_observe_coverage()
atheris.Setup([sys.argv[0], *flags, str(folder / "corpus")], _keeping_findings(target, folder))
atheris.Fuzz()
