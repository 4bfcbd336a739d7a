"""onnx's own operator tests, and the ones among them that pyort fails."""

import pickle
import re
import tempfile
import warnings
from pathlib import Path

import onnx

# A pattern of names -> why pyort doesn't match.
KNOWN_FAILURES = {
    r"test_logsoftmax_small_log_probability_(?!float16).*_expanded(_ver18)?": (
        "The graph spells LogSoftmax as `log(sum(exp(x)))`, in which the sum rounds to 1, and the test expects the "
        "digits that this loses. ONNX Runtime fails in the same way. The operator itself passes, as does its expansion "
        "for opset 29."
    ),
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "The expected values count taps past the end padding in the divisor. ONNX Runtime, like pyort, does not."
    ),
}


def failure_reason(name):
    return next((reason for pattern, reason in KNOWN_FAILURES.items() if re.fullmatch(pattern, name)), None)


def is_random(name):
    """Such a case records one arbitrary draw."""
    return name.startswith("test_bernoulli")


def load_cases():
    """onnx computes its cases in Python, which takes seconds, so they are kept between runs, each as a pickle."""
    cache = Path(__file__).parents[2] / "build" / f"node-cases-{onnx.__version__}.pickle"
    if not cache.exists():
        from onnx.backend.test.case.node import collect_testcases

        with warnings.catch_warnings(action="ignore"):
            cases = {case.name: case for case in collect_testcases(None)}
        cache.parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=cache.parent, delete=False) as file:
            pickle.dump({name: pickle.dumps(case) for name, case in cases.items()}, file)
        Path(file.name).replace(cache)
    return pickle.loads(cache.read_bytes())
