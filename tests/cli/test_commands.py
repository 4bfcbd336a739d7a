"""What `run`, `inspect` and `bench` print and write. `config` is tested with the packaging."""

import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from pyort.cli import printing
from pyort.runtime.options import NATIVE_KERNELS_KEY
from support.models import make_model, tensor_info

COMMANDS = ["run", "inspect", "bench"]
TWO_OUTPUTS = "g(float[1] x) => (float[1] file, float[1] z) { file = Neg(x) z = Abs(x) }"
NUMPY_ONLY = ["--config", f"{NATIVE_KERNELS_KEY}=0", "--config", "session.graph_optimization_level=disable_all"]


def section(output, title):
    """The rows under a title, as lists of cells."""
    (block,) = [block for block in output.split("\n\n") if block.startswith(title)]
    return [re.split(r" {2,}", line.strip()) for line in block.splitlines()[1:]]


def test_run_prints_the_outputs(pyort):
    assert pyort("run", "affine.onnx", "--value", "x=[[1,2,3,4]]") == (0, "y: float[1, 4]\n  [[3. 5. 7. 9.]]\n", "")


@pytest.mark.parametrize("shape", ["100000", "300x300", "x".join("2" * 16)])
def test_a_large_output_is_summarized(pyort, model, shape):
    outcome = pyort("run", model("g(float[] x) => (float[] y) { y = Neg(x) }"), "--shape", f"x={shape}")
    assert "..." in outcome.out
    assert len(outcome.out) < 2000


def test_a_classifiers_maps(pyort, model):
    path = model(
        """g(float[n, 2] x) => (seq(map(string, float)) y) {
            y = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "yes"]>(x)
        }"""
    )
    lines = pyort("run", path, "--value", "x=0.5", "--dim", "n=10").out.splitlines()
    assert lines[1:] == ["  {'no': 0.5, 'yes': 0.5}"] * 6 + ["  ... and 4 more"]
    pyort("run", path, "--value", "x=[[1, 2]]", "-o", "out.npz")
    with np.load("out.npz") as saved:
        assert (saved["y.0.keys"].tolist(), saved["y.0.values"].tolist()) == (["no", "yes"], [1, 2])


def test_outputs_are_selected_and_saved(pyort, model):
    argv = ["run", model(TWO_OUTPUTS), "--value", "x=2"]
    assert pyort(*argv, "-o", "all.npz").out == "file: float[1]\nz: float[1]\n"
    with np.load("all.npz") as saved:
        assert {name: array.tolist() for name, array in saved.items()} == {"file": [-2], "z": [2]}
    pyort(*argv, "--select", "z", "-o", "one.NPY")
    assert np.load("one.NPY").tolist() == [2]
    pyort(*argv, "-o", "one.NPY").assert_refused("holds one array, and there are 2")
    pyort(*argv, "--select", "q").assert_refused("no output named 'q' (it has: file, z)")
    assert np.load("one.NPY").tolist() == [2]


def test_an_inner_value_is_selected(pyort):
    pyort("run", "affine.onnx", "--value", "x=1", "--select", "t", "--select", "y", "-o", "both.npz")
    with np.load("both.npz") as saved:
        assert {name: array.tolist() for name, array in saved.items()} == {"t": [[2] * 4], "y": [[3] * 4]}


def test_saving_keeps_a_link_and_the_permissions(pyort):
    Path("private.npy").touch(0o600)
    os.symlink("private.npy", "link.npy")
    pyort("run", "affine.onnx", "--value", "x=0", "-o", "link.npy")
    assert np.load("private.npy").tolist() == [[1, 1, 1, 1]]
    assert os.stat("private.npy").st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("failure", "status"), [(OSError(28, "No space left on device"), 1), (KeyboardInterrupt, 130)])
def test_a_failed_save_leaves_everything_as_it_was(pyort, monkeypatch, failure, status):
    def save(file, *_, **__):
        file.write(b"half")
        raise failure

    Path("out.npz").write_text("old")
    monkeypatch.setattr(np, "save", save)
    assert pyort("run", "affine.onnx", "-o", "out.npz").status == status
    assert Path("out.npz").read_text() == "old"
    assert sorted(os.listdir()) == ["affine.onnx", "out.npz"]


@pytest.mark.parametrize(
    ("path", "message"),
    [("affine.onnx", "must end in"), ("", "must end in"), ("no/y.npz", "folder"), ("d.npz", "not a regular file")],
)
def test_a_wrong_destination_is_found_before_the_model_loads(pyort, path, message):
    os.mkdir("d.npz")
    pyort("run", "absent.onnx", "-o", path).assert_refused(message)


@pytest.mark.parametrize("command", COMMANDS)
def test_models_that_cannot_load(pyort, model, command):
    Path("cut.onnx").write_bytes(Path("affine.onnx").read_bytes()[:50])
    Path("empty.onnx").touch()
    pyort(command, "absent.onnx").assert_refused("'absent.onnx' can't be read: File doesn't exist")
    pyort(command, ".").assert_refused("irectory")
    pyort(command, "cut.onnx").assert_refused("damaged")
    pyort(command, "empty.onnx").assert_refused("empty")
    pyort(command, model("g(float[1] x) => (float[1] y) { y = Nonsense(x) }")).assert_refused("Nonsense")


def test_no_damage_to_a_model_gives_a_traceback(pyort):
    content, random = Path("affine.onnx").read_bytes(), np.random.default_rng(0)
    statuses = set()
    for place in random.choice(len(content), 60):
        Path("damaged.onnx").write_bytes(content[:place] + random.bytes(1) + content[place + 1 :])
        outcome = pyort("run", "damaged.onnx")
        statuses.add(outcome.status)
        assert not re.search(r"(Type|Attribute|Key|Assertion)Error", outcome.err)
    assert statuses == {0, 1}


@pytest.mark.parametrize("name", ["my model (1).onnx", "modèle 模型.ONNX", "-m.onnx", os.fsdecode(b"caf\xe9"), "a=b"])
def test_odd_paths(pyort, name):
    os.rename("affine.onnx", name)
    np.save(f"{name}.npy", np.zeros((1, 4)))
    assert pyort("run", f"--input={name}.npy", f"--output={name}.npz", "--", name).status == 0
    with np.load(f"{name}.npz") as saved:
        assert saved["y"].tolist() == [[1, 1, 1, 1]]


@pytest.mark.parametrize("argv", [["run"], ["inspect"], ["bench", "--runs", "1"], ["run", "--dim", "q=1"]])
def test_a_models_names_stay_text(pyort, argv):
    x, y = "x\x1b[2J", "y\nforged line"
    node = helper.make_node("Neg", [x], [y], name=x)
    onnx.save(make_model([node], [tensor_info(x, np.float32, [x])], [y]), "odd.onnx")
    outcome = pyort(*argv, "odd.onnx", *NUMPY_ONLY)
    text = outcome.out + outcome.err
    assert r"x\x1b[2J" in text
    assert "\x1b" not in text
    assert "\nforged" not in text


def test_inspect_describes_the_model(pyort):
    output = pyort("inspect", "affine.onnx", "--dim", "batch=3", *NUMPY_ONLY).out
    assert section(output, "Model") == [["graph", "test"], ["opsets", "ai.onnx 21"]]
    assert section(output, "Inputs") == [["x", "tensor(float)", "[batch, 4]"]]
    assert section(output, "Outputs") == [["y", "tensor(float)", "[batch, 4]"]]
    assert section(output, "Operators (2 nodes)") == [["1", "MatMul"], ["1", "Add"]]
    assert section(output, "Fused") == [["none"]]
    slow = section(output, "No fast path")
    assert [row[:2] for row in slow] == [["1", "MatMul"], ["1", "Add"]]
    assert "float[3, 4], float[4, 4]" in slow[0][2]


def test_inspect_prints_the_plan_on_request(pyort):
    output = pyort("inspect", "affine.onnx", "--dim", "batch=3", "--plan").out
    assert re.search(
        r"plan at step 0\n +match +%x: float\[n0, 4\]\n.*gemm for MatMul .*, Add .*finish", output, re.DOTALL
    )
    assert "plan at" not in pyort("inspect", "affine.onnx").out


def test_inspect_describes_a_model_that_it_cannot_run(pyort, model):
    outcome = pyort("inspect", model("g(int64[1] x) => (float[1] y) <float[1] t = {5}> { y = Gather(t, x) }"))
    assert outcome.status == 0
    assert section(outcome.out, "Operators") == [["1", "Gather"]]
    assert "Gather" in section(outcome.out, "No fast path: not known")[0][0]


def test_bench_reports_latency_and_operators(pyort):
    output = pyort("bench", "affine.onnx", "--runs", "8", "--threads", "1", *NUMPY_ONLY).out
    latency = section(output, "Latency (8 runs)")
    assert [name for name, _ in latency] == ["load", "first run", "fastest", "median", "90th percentile"]
    assert all(re.fullmatch(r"\d+\.\d+ [mu]?s", time) for _, time in latency)
    _, *rows = section(output, "Time in one run")
    assert sorted(row[2:] for row in rows) == [
        ["1", "Add", "numpy", "float[1, 4], float[4]"],
        ["1", "MatMul", "numpy", "float[1, 4], float[4, 4]"],
    ]
    assert sum(float(row[0].rstrip("%")) for row in rows) == pytest.approx(100, abs=0.11)


def test_bench_gathers_the_rest_of_the_table(pyort, model):
    path = model("g(float[1] x) => (float[1] y) { a = Neg(x) b = Abs(a) c = Neg(b) y = Exp(c) }")
    _, first, rest = section(pyort("bench", path, "--seconds", "0.01", "--top", "1", *NUMPY_ONLY).out, "Time in")
    assert (rest[3], int(first[2]) + int(rest[2])) == ("2 others", 4)


@pytest.mark.parametrize("command", ["bench", "compare"])
def test_long_work_shows_progress_on_a_terminal(pyort, terminal, command):
    with terminal() as screen:
        assert pyort(command, "affine.onnx", "--seconds", "0.05").status == 0
    assert re.search(rb"pyort: (loading|starting|first|tim)[^\r]* \(\d+ s\)", screen)


def test_a_pipe_gets_no_progress(pyort, monkeypatch):
    monkeypatch.setattr(printing, "PROGRESS_DELAY", 0)
    assert pyort("bench", "affine.onnx", "--value", "x=1", "--seconds", "0.05").err == ""


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ([], "name a command"),
        (["walk"], "invalid choice"),
        (["run"], "MODEL"),
        (["run", "affine.onnx", "--dim", "batch"], "a name, '=' and a value"),
        (["run", "affine.onnx", "--dim", "batch=-1"], "a whole number"),
        (["run", "affine.onnx", "--shape", "x=1xq"], "a whole number"),
        (["bench", "affine.onnx", "--runs", "0"], "1 or more"),
        (["bench", "affine.onnx", "--seconds", "nan"], "above 0"),
        (["config", "--ldflags"], "--ldflags"),
    ],
)
def test_misuse(pyort, argv, message):
    pyort(*argv).assert_refused(message, status=2)


def test_the_docs_name_every_option(pyort):
    page = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text()
    for command in [*COMMANDS, "config", "exec", "doctor", "conformance"]:
        assert command in pyort("--help").out
        for option in set(re.findall(r"--[a-z-]+", pyort(command, "--help").out)):
            assert re.search(rf"{option}\b", page), option


@pytest.mark.parametrize(("command", "output"), [("run", "/proc/y.npz"), ("compile", "/proc/y.onnx")])
def test_a_folder_that_takes_no_file_is_found_before_the_load(pyort, command, output):
    pyort(command, "absent.onnx", "-o", output).assert_refused(f"can't write {output!r}: its folder takes no new file")
