"""The benchmark's own logic: its checks of outputs, its choice of models and its summary. No time is checked."""

import ast
import dataclasses
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from benchmarks import conditions, peaks, racing, worker
from benchmarks.__main__ import read_settings
from benchmarks.installs import cached_folder
from benchmarks.outputs import Mismatch, by_largest_value, by_norm, largest_error
from benchmarks.products import operators
from benchmarks.products import report as products_report
from benchmarks.products.catalog import PRODUCTS, STREAMED_BYTES
from benchmarks.workloads import BY_NAME, LANGUAGE_WORKLOADS, WORKLOADS
from benchmarks.zoo import catalog, report, traffic

ONES = np.ones(4, np.float32)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.mark.parametrize(("measure", "error"), [(by_largest_value, 0.5), (by_norm, 0.25)])
def test_the_error_is_that_of_the_worst_output(measure, error):
    assert largest_error([ONES, np.float32([1, 1, 1, 1.5]), 1e6 * ONES], [ONES, ONES, 1e6 * ONES], measure) == error


@pytest.mark.parametrize("measure", [by_largest_value, by_norm])
def test_equal_outputs_have_no_error(measure):
    outputs = [0 * ONES, ONES[:0], np.float32([np.nan, -np.inf, 2]), np.array(["a"], object), [{0: 0.5}], np.array(3.0)]
    assert largest_error(outputs, outputs, measure) == 0


def test_maps_are_compared_by_key():
    assert largest_error([[{"b": 0.5, "a": 1.0}]], [[{"a": 1.0, "b": 0.25}]], by_largest_value) == 0.25


def test_an_expected_infinity_or_zero_hides_no_error():
    assert largest_error(np.array([np.inf, 3]), np.array([np.inf, 2]), by_norm) == 0.5
    assert largest_error(ONES, 0 * ONES, by_largest_value) == 1


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ([ONES], [ONES, ONES]),
        (ONES[None], ONES),
        (ONES.astype(np.float64), ONES),
        ([ONES, np.float32([1, 1, 1, np.nan])], [ONES, ONES]),
        (np.array([np.inf]), np.array([-np.inf])),
        (np.array([0.0]), np.array([np.nan])),
        (np.arange(100_000).clip(1), np.arange(100_000)),
        (np.array(["a"], object), np.array(["b"], object)),
        ({0: 0.5, 1: 0.5}, {0: 0.5}),
        (ONES, [ONES]),
    ],
)
def test_what_no_tolerance_excuses(actual, expected):
    with pytest.raises(Mismatch):
        largest_error(actual, expected, by_norm)


def test_an_error_is_held_to_the_models_tolerance():
    contender, close = racing.Contender("pyort"), [1.001 * ONES]
    assert racing.checked_error(BY_NAME["minilm-fp16"], contender, close, [ONES]) == pytest.approx(1e-3, rel=1e-3)
    with pytest.raises(racing.RaceError, match=r"error of 1\.0e-03 is over 0\.0001"):
        racing.checked_error(BY_NAME["resnet18"], contender, close, [ONES])


def test_only_small_calls_are_repeated():
    assert racing.repeats_for(1e-6, 1) == racing.MOST_KEPT_RESULTS
    assert racing.repeats_for(1e-6, racing.MOST_KEPT_RESULTS) == 1
    assert racing.repeats_for(1.0, 1) == 1


def test_results_are_kept_while_calls_are_timed(monkeypatch):
    class Result:
        alive = most_alive = 0

        def __init__(self, *_):
            Result.alive += 1
            Result.most_alive = max(Result.most_alive, Result.alive)

        def __del__(self):
            Result.alive -= 1

    monkeypatch.setattr(worker, "open_session", lambda *_: Result)
    runner = worker.SessionRunner("pyort", BY_NAME["tiny"]._replace(cases=[{}] * 10), 1, {})
    runner.start(times_loading=False)
    assert Result.most_alive <= 3
    runner.burst(0, [5], 1)
    assert Result.alive == 50


def test_each_model_has_a_recipe_and_a_name_of_its_own():
    folder = Path(catalog.__file__).with_name("recipes")
    for family in {model.family for model in catalog.MODELS}:
        module = ast.parse((folder / f"{family}.py").read_text())
        recipes = [node.name for node in module.body if isinstance(node, ast.FunctionDef) and node.name[0] != "_"]
        assert sorted(recipes) == sorted(model.recipe_name for model in catalog.MODELS if model.family == family)
    names = [one.name for one in (*catalog.MODELS, *PRODUCTS, *WORKLOADS, *LANGUAGE_WORKLOADS)]
    assert len(set(names)) == len(names)


def test_a_failed_build_leaves_nothing_in_the_cache():
    model = catalog.MODELS[0]

    def fail(folder):
        (folder / catalog.MODEL_FILE).touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached_folder(model.cache_name, fail)
    assert not list(model.path().parents[1].iterdir())


def test_models_are_chosen_by_name_or_family():
    settings = read_settings(["zoo", "--only", "classical", "--only", "YOLO"])
    assert [model.family for model in settings.models] == ["vision", *["classical"] * 5]
    assert read_settings(["zoo", "speed", "--only", "yolo"]).parts == ["zoo"]


@pytest.mark.parametrize("line", ["zoo --only piper", "zoo --rounds 0", "zoo --config x", "speed --chart x", "zo"])
def test_a_wrong_command_line(line):
    with pytest.raises(SystemExit, match="2"):
        read_settings(line.split())


def test_the_shortcuts_are_those_of_a_session():
    for value in "01":
        config = {"pyort.winograd": value, "pyort.paired_products": value, "pyort.bfloat16": "0"}
        assert list(conditions.shortcuts(config).values()) == [value == "1", value == "1", False]
    assert "bfloat16 on" in " ".join(conditions.describe({"pyort.bfloat16": "always"}).split())


def test_the_summary(capsys):
    names = ["resnet18", "unet", "svc", "lightgbm", "log-mel", "rl-policy"]
    models = [catalog.BY_NAME[name] for name in names]
    report.print_summary(models, [report.Result(*pair) for pair in zip(models, [16, 1, 0.0625, 0.998])])
    assert capsys.readouterr().out.splitlines()[2:] == [
        "| vision | 2 | 4.00x | unet, 1.00x | 0 |",
        "| classical | 2 | 0.25x | svc, 0.062x | 2 |",
        "| speech | 0 of 1 |  |  |  |",
        "| other | 0 of 1 |  |  |  |",
        "| **all** | **4 of 6** | **0.99x** | **svc, 0.062x** | **2** |",
        "",
        "On 4 of 6 models, pyort runs at **0.99x** ONNX Runtime's speed (geometric mean).",
        "It is slower on **2** of them, and slowest on **svc, 0.062x**.",
        "**Failed or wrong, and left out of these figures: log-mel, rl-policy.**",
    ]


def put_in_cache(name, nodes, weights=""):
    """Gives the name of one of the zoo's models to a small graph."""
    path = catalog.BY_NAME[name].path()
    path.parent.mkdir(parents=True)
    text = f'<ir_version: 10, opset_import: ["": 21]> graph (float[N] x) => (float[N] y) {weights} {{ {nodes} }}'
    onnx.save(onnx.parser.parse_model(text), path)
    for file, size in zip(catalog.FEED_FILES, (3, 100)):
        np.savez(path.with_name(file), x=np.arange(size, dtype=np.float32))


def test_a_wrong_or_failing_model_loses_no_other_result(monkeypatch, capsys, tmp_path):
    put_in_cache("lightgbm", "y = RandomNormalLike(x)")
    put_in_cache("sklearn-pipeline", "y = NoSuchOperator(x)")
    put_in_cache("svc", "y = Add(x, x)")
    monkeypatch.setattr(report, "build_missing", lambda models: None)
    monkeypatch.setattr(report, "_PACE", report._PACE._replace(rounds=1, bursts=1, burst_seconds=0))
    with pytest.raises(racing.RaceError, match="lightgbm, sklearn-pipeline, tfidf-logistic, mlp-float64"):
        report.zoo(read_settings(["zoo", "--only", "classical", "--chart", str(tmp_path / "speed.svg")]))
    rows = {line.split()[1]: line for line in capsys.readouterr().out.splitlines() if line.startswith("|")}
    assert "pyort gave a wrong output" in rows["lightgbm"]
    assert "onnxruntime failed" in rows["sklearn-pipeline"]
    assert "could not be built" in rows["tfidf-logistic"]
    assert "failed" not in rows["svc"]
    assert "1 of 5" in rows["classical"]
    assert "svc" in (tmp_path / "speed.svg").read_text()


def test_a_float_model_is_not_itself_derived():
    for model in catalog.MODELS:
        assert model.original or not model.is_int8_cnn
        assert not model.original or not catalog.BY_NAME[model.original].original


def test_a_quantized_cnn_is_held_against_its_float_model(monkeypatch, capsys):
    put_in_cache("resnet18", "y = Add(x, x)")
    put_in_cache("resnet18-qdq", "y = Mul(x, factor)", "<float factor = {2.5}>")
    monkeypatch.setattr(report, "_PACE", report._PACE._replace(rounds=1, bursts=1, burst_seconds=0))
    report.zoo(read_settings(["zoo", "--only", "resnet18-qdq"]))
    lines = capsys.readouterr().out.splitlines()
    assert "| resnet18-qdq | resnet18 | 0.25 | 0.25 |" in lines
    assert lines[-3].startswith("| int8 CNN |")
    assert lines[-1].startswith("| resnet18-qdq |")


def test_a_decoder_reads_its_weights_and_inputs_but_no_gathered_table():
    weights = "<float[3] table = {1, 2, 3}, int64 row = {1}, double[2] weight = {1, 2}>"
    put_in_cache("gpt2-decode", "a = Gather(table, row) b = Add(weight, weight) y = Add(x, a)", weights)
    assert traffic.bytes_read(catalog.BY_NAME["gpt2-decode"]) == 2 * 16 + 4 * (3 + 100)


@pytest.mark.parametrize("product", [one for one in PRODUCTS if one.limit == "memory"], ids=lambda one: one.name)
def test_a_product_of_one_row_counts_the_bytes_of_its_weights(product):
    assert product.work == pytest.approx(STREAMED_BYTES, rel=0.02)
    small = dataclasses.replace(product.operator, depth=128, columns=8)
    tensors = onnx.load_from_string(small.model(np.random.default_rng(0))).graph.initializer
    assert sum(len(tensor.raw_data) for tensor in tensors if tensor.dims) == small.weight_bytes


def test_a_convolution_counts_only_the_channels_of_a_group():
    assert operators.QLinearConv(8, 4, side=5, kernel=3, groups=2).multiply_adds == 5 * 5 * 4 * (4 * 3 * 3)


def test_a_product_is_held_against_its_own_limit(monkeypatch, capsys):
    monkeypatch.setattr(products_report, "_PACE", products_report._PACE._replace(bursts=1, burst_seconds=0))
    products_report.products(read_settings(["products", "--only", "QLinearConv 1x1"]))
    lines = capsys.readouterr().out.splitlines()
    assert lines[2].startswith(f"| int8 ({peaks.measured('int8', racing.THREADS).instructions}) |")
    assert re.fullmatch(r"\| QLinearConv 1x1 \|.* GOP/s \| \d+% \| int8 \| \S+ \|", lines[-1])
