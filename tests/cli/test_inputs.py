"""Inputs from files, from the command line and by invention, as `pyort run` hands them to a model."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest

X = np.arange(8).reshape(2, 4)
PAIR = "g(float[batch, n] a, int64[batch, n] b) => (float[batch, n] x, int64[batch, n] y) {x = Neg(a) y = Neg(b)}"


@pytest.fixture
def outputs(pyort):
    def run(*argv):
        outcome = pyort("run", *argv, "-o", "out.npz")
        assert outcome.status == 0, outcome.err
        with np.load("out.npz") as archive:
            return dict(archive)

    return run


def identity(declared):
    return f"g({declared} x) => ({declared} y) {{ y = Identity(x) }}"


@pytest.mark.parametrize(
    "array", [X, X.astype(np.float64), X.astype(">f4"), X.astype(np.float16), np.asfortranarray(X, np.float32)]
)
@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_any_way_of_saving_the_only_input(outputs, array, save):
    with open("data", "wb") as file:
        save(file, array)
    y = outputs("affine.onnx", "-i", "data")["y"]
    assert (y.dtype, y.tolist()) == (np.float32, (2 * X + 1).tolist())


@pytest.mark.parametrize(
    "argv",
    [
        ["-i", "both.npz"],
        ["-i", "a.npy", "-i", "b.npy"],
        ["-i", "b=both.npz", "--input", "a=my data=é.npy"],
        ["-i", "a=~/a.npy", "--value", f"b={(X + 1).tolist()}"],
    ],
)
def test_ways_of_naming_inputs(outputs, model, argv, folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    np.savez("both.npz", b=X + 1, a=X)
    for name, array in {"a": X, "b": X + 1, "my data=é": X}.items():
        np.save(f"{name}.npy", array)
    results = outputs(model(PAIR), *argv)
    assert (results["x"].tolist(), results["y"].tolist()) == ((-X).tolist(), (-X - 1).tolist())


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def zip_of_text(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("x", "1,2,3,4")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "neither a .npy nor a .npz"),
        (b"1,2,3,4\n", "neither a .npy nor a .npz"),
        (saved(np.save, X)[:-1], "can't read 'data'"),
        (saved(np.save, X)[:20], "can't read 'data'"),
        (saved(np.savez, x=X)[:-30], "can't read 'data'"),
        (saved(np.savez, x=X).replace(X.tobytes(), bytes(X.nbytes)), "CRC"),
        (saved(np.save, X).replace(b"(2, 4), }" + b" " * 14, b"(200000000000000, 4), }"), "can't read 'data'"),
        (saved(np.savez), "not one of .npy arrays"),
        (saved(zip_of_text), "not one of .npy arrays"),
        (saved(np.save, np.array([{}])), "pickled"),
        (saved(np.savez, p=X, q=X), "no input named 'p' (it has: x)"),
        (saved(np.save, X.ravel()), "rank for input: x"),
        (saved(np.save, X.astype(str)), "expected: (tensor(float))"),
        (saved(np.save, X * 1j), "tensor(complex128)"),
        (saved(np.save, X * 1e300), "can't hold the value 1e+300"),
        (saved(np.save, np.zeros(2, "f4,i4")), "input 'x': ONNX has no element type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_and_damaged_files(pyort, content, message):
    Path("data").write_bytes(content)
    pyort("run", "affine.onnx", "-i", "data").assert_refused(message)


@pytest.mark.parametrize(
    ("declared", "text", "expected"),
    [
        ("float[2]", "[1, 2.5]", [1, 2.5]),
        ("float[2]", ".5", [0.5, 0.5]),
        ("float[1]", "-inf", [-np.inf]),
        ("float[]", "3", 3),
        ("float[n]", "[]", []),
        ("int64", "007", 7),
        ("int64[2]", "[9223372036854775807, -1]", [2**63 - 1, -1]),
        ("uint64[2]", "[18446744073709551615, 1]", [2**64 - 1, 1]),
        ("int32[1]", "1e3", [1000]),
        ("bool[2]", "[true, 0]", [True, False]),
        ("bfloat16[2]", "[1.5, 256]", [1.5, 256]),
        ("int4[3]", "[-8, 0, 7]", [-8, 0, 7]),
        ("string[1]", "1.50", ["1.50"]),
        ("string[1]", "true", ["true"]),
        ("string[1]", "a=b, c", ["a=b, c"]),
        ("string[1]", '"[quoted]"', ["[quoted]"]),
        ("string[2]", '["é", ""]', ["é", ""]),
    ],
)
def test_a_typed_value(outputs, model, declared, text, expected):
    assert outputs(model(identity(declared)), "--value", f"x={text}")["y"].tolist() == expected


@pytest.mark.parametrize(
    ("declared", "text", "message"),
    [
        ("float[n]", "1,2,3", "expected JSON such as"),
        ("float[n]", "[" * 100_000, "expected JSON such as"),
        ("float[n]", "[" * 100 + "]" * 100, "found an array"),
        ("float[n]", '[1, "2"]', 'expected numbers, and found "2"'),
        ("float[n]", "null", "found null"),
        ("float[n]", "9" * 400, "too large"),
        ("float[n, m]", "[[1, 2], [3]]", "different lengths"),
        ("float[n, m]", "[[1, 2], 3]", "found an array"),
        ("int64[1]", "1.5", "can't hold the value 1.5"),
        ("int64[1]", "9223372036854775808", "can't hold"),
        ("uint8[1]", "256", "can't hold the value 256"),
        ("uint64[1]", "-1", "can't hold the value -1"),
        ("bool[1]", "2", "can't hold the value 2"),
        ("string[n]", "[1]", "expected strings, and found 1"),
        ("seq(float[n])", "1", "expected a JSON array"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_value(pyort, model, declared, text, message):
    outcome = pyort("run", model(identity(declared)), "--value", f"x={text}")
    outcome.assert_refused(message)
    assert "input 'x'" in outcome.err


def test_sequences_maps_and_optionals(outputs, model):
    results = outputs(model(identity("seq(float[n])")), "--value", "x=[[1], [2, 3]]")
    assert {name: array.tolist() for name, array in results.items()} == {"y.0": [1], "y.1": [2, 3]}
    vectorizer = """g(map(int64, float) x) => (float[1, 2] y) {
        y = ai.onnx.ml.DictVectorizer<int64_vocabulary = [5, 7]>(x)
    }"""
    assert outputs(model(vectorizer), "--value", 'x={"7": 0.5}')["y"].tolist() == [[0, 0.5]]
    assert outputs("model.onnx")["y"].shape == (1, 2)
    optional = model("g(optional(float[1]) x) => (bool y) { y = OptionalHasElement(x) }")
    assert not outputs(optional, "--value", "x=null")["y"]
    assert outputs(optional)["y"]


@pytest.mark.parametrize(
    ("argv", "shape"),
    [
        ([], (1, 32)),
        (["--dim", "n=5", "--dim", "batch=0"], (0, 5)),
        (["--shape", "a=2x3"], (2, 3)),
        (["--shape", "b=[2, 3]"], (2, 3)),
        (["--value", "a=1", "--value", "b=[[1, 2]]"], (1, 2)),
        (["-i", "a.npy"], (2, 4)),
    ],
)
def test_invented_inputs_fit_the_given_ones(outputs, model, argv, shape):
    np.save("a.npy", X)
    assert [array.shape for array in outputs(model(PAIR), *argv).values()] == [shape, shape]


def test_invention_is_seeded_and_reported(outputs, pyort):
    first, again, other = (outputs("affine.onnx", "--seed", seed)["y"].tolist() for seed in "112")
    assert first == again != other
    assert pyort("run", "affine.onnx").err == "pyort: invented x float[1, 4]\n"


@pytest.mark.parametrize(
    ("declared", "shape"),
    [
        ("float[batch_size, num_channels, height, width]", (1, 3, 224, 224)),
        ("float16[batch, 2, past_sequence_length, 8]", (1, 2, 0, 8)),
        ("uint8[?, ?]", (1, 32)),
        ("string[n]", (1,)),
        ("bool", ()),
    ],
)
def test_invented_shapes(outputs, model, declared, shape):
    assert outputs(model(identity(declared)))["y"].shape == shape


def test_a_default_is_kept_unless_it_is_overridden(outputs, model):
    path = model("g(float[n] x) => (float[n] y) <float[2] x = {3, 4}> { y = Neg(x) }")
    assert outputs(path)["y"].tolist() == [-3, -4]
    assert outputs(path, "--value", "x=[1]")["y"].tolist() == [-1]
    assert outputs(path, "--shape", "x=5")["y"].shape == (5,)


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["-i", "absent.npy"], "can't read 'absent.npy': No such file"),
        (["-i", "."], "Is a directory"),
        (["-i", "z=x.npy"], "no input named 'z' (it has: x)"),
        (["-i", "x.npy", "--value", "x=1"], "given twice"),
        (["-i", "x.npy", "--shape", "x=3x4"], "has the shape [2, 4], and --shape says [3, 4]"),
        (["--dim", "Batch=2"], "no dimension named 'Batch' (it has: batch)"),
        (["--dim", "batch=999999999999"], "the limit is"),
        (["--shape", "x=1x5"], "Got: 5 Expected: 4"),
    ],
)
def test_inputs_that_do_not_fit(pyort, argv, message):
    np.save("x.npy", X)
    pyort("run", "affine.onnx", *argv).assert_refused(message)


def test_an_input_without_a_shape_needs_one(pyort, outputs, model):
    pyort("run", model(identity("float[]"))).assert_refused("--shape x=")
    assert outputs("model.onnx", "--shape", "x=")["y"].shape == ()


def test_a_failure_mentions_invention_only_if_there_was_some(pyort, model):
    path = model("g(int64[1] x) => (float[1] y) <float[1] t = {5}> { y = Gather(t, x) }")
    pyort("run", path).assert_refused("if the invented inputs don't suit")
    given = pyort("run", path, "--value", "x=1")
    given.assert_refused("Gather")
    assert "invented" not in given.err


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("float", "1e999", "1e999 is too large"),
        ("double", "[-1e999]", "-1e999 is too large"),
        ("double", ".1e999", ".1e999 is too large"),
        ("float", "1e39", "can't hold"),
        ("float8e4m3fn", "inf", "can't hold"),
        ("float8e4m3fn", "1000", "can't hold"),
        ("bool", "2", "can't hold"),
    ],
)
def test_a_value_that_does_not_fit_its_type(pyort, model, kind, text, message):
    path = model(f"g({kind}[1] x) => ({kind}[1] y) {{ y = Identity(x) }}")
    pyort("run", path, "--value", f"x={text}").assert_refused(message)


def test_an_infinity_that_is_spelled_out_fits(pyort, model):
    path = model("g(float[1] x) => (float[1] y) { y = Identity(x) }")
    assert "[-inf]" in pyort("run", path, "--value", "x=-inf").out


def test_a_value_of_a_map_that_does_not_fit_its_type(pyort, model):
    path = model(
        'g(map(string, float) x) => (float[1, 1] y) { y = ai.onnx.ml.DictVectorizer<string_vocabulary=["a"]>(x) }'
    )
    pyort("run", path, "--value", 'x={"a": 1e39}').assert_refused("can't hold")


def test_a_value_from_a_file_with_a_byte_order_mark(pyort, model):
    path = model("g(string[n] x) => (string[n] y) { y = Identity(x) }")
    assert pyort("run", path, "--value", 'x=\ufeff["a",\r\n"b"]\r').out == "y: string[2]\n  ['a' 'b']\n"
