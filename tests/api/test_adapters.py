import gc
import queue
import struct
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import pyort
from pyort import AdapterFormat, LoraAdapter, OrtValue
from pyort.capi.onnxruntime_pybind11_state import InvalidArgument
from pyort.memory.element_types import dtype_of
from pyort.runtime.adapters import Adapter
from support.adapters import base_weight, lora_model
from support.models import assert_same

# Written by ONNX Runtime 1.32. Never replace it: it stands for the files that users keep.
SAMPLE = Path(__file__).parent / "samples" / "format_1.onnx_adapter"
SAMPLE_PARAMETERS = {
    "lora_a": np.array([[1], [2], [3], [4]], np.float32),
    "lora_b": np.array([[0.5, -1, 0, 2]], np.float32),
}
X = np.arange(8, dtype=np.float32).reshape(2, 4)


def expected(x, lora_a=None, lora_b=None):
    return x @ base_weight(x.shape[1]) + (0 if lora_a is None else x @ lora_a @ lora_b)


def factors(seed, rank=2, width=4):
    random = np.random.default_rng(seed)
    shapes = {"lora_a": (width, rank), "lora_b": (rank, width)}
    return {name: random.integers(-3, 4, shape).astype(np.float32) for name, shape in shapes.items()}


def writer(arrays, ort=pyort):
    adapter = ort.AdapterFormat()
    adapter.set_parameters({name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in arrays.items()})
    return adapter


def arrays_of(adapter):
    return {name: value.numpy() for name, value in sorted(adapter.get_parameters().items())}


def in_use():
    return pyort.get_allocator_statistics()["InUse"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "un réglage.onnx_adapter"


@pytest.fixture
def activate(path):
    """Run options with an adapter for each dict of arrays."""
    kept = []  # ONNX Runtime's options don't keep adapters alive

    def activate(*parameters, ort=pyort):
        options = ort.RunOptions()
        for arrays in parameters:
            own_path = f"{path}{len(kept)}"
            writer(arrays).export_adapter(own_path)
            kept.append(ort.LoraAdapter())
            kept[-1].Load(own_path)
            options.add_active_adapter(kept[-1])
        return options

    return activate


@pytest.fixture
def tuned():
    return pyort.InferenceSession(lora_model().SerializeToString())


def test_the_stored_sample(ort):
    adapter = ort.AdapterFormat.read_adapter(str(SAMPLE))
    assert (adapter.get_format_version(), adapter.get_adapter_version(), adapter.get_model_version()) == (1, 7, 11)
    assert_same(list(arrays_of(adapter).values()), list(SAMPLE_PARAMETERS.values()))


@pytest.mark.parametrize(("source", "reader"), [(pyort, onnxruntime), (onnxruntime, pyort)], ids=["out", "in"])
def test_files_are_exchanged_with_onnxruntime(path, source, reader):
    bits = {code: np.array([[1, 0, 1]], f"u{dtype_of(code).itemsize}") for code in {*range(1, 21)} - {8, 9, 14, 15}}
    written = source.AdapterFormat()
    wrap = source.OrtValue.ortvalue_from_numpy_with_onnx_type
    written.set_parameters({f"é{code}": wrap(array, code) for code, array in bits.items()})
    written.set_adapter_version(-3)
    written.set_model_version(2**31 - 1)
    written.export_adapter(str(path))
    read = reader.AdapterFormat.read_adapter(str(path))
    assert (read.get_adapter_version(), read.get_model_version()) == (-3, 2**31 - 1)
    values = read.get_parameters()
    assert len(values) == len(bits)
    for code, array in bits.items():
        assert values[f"é{code}"].element_type() == code
        assert OrtValue.from_dlpack(values[f"é{code}"]).numpy().view(array.dtype).tolist() == [[1, 0, 1]]


def test_odd_parameters_and_writing_over_the_source(path):
    arrays = {"": np.array(1.5), "complex": np.array([1j]), "empty": X[:0], "odd": np.ones(3, np.int8), "turned": X.T}
    writer(arrays).export_adapter(path)
    AdapterFormat.read_adapter(path).export_adapter(path)
    for source in (path, path.read_bytes()):
        assert_same(list(arrays_of(AdapterFormat.read_adapter(source)).values()), list(arrays.values()))
    assert path.read_bytes().index(X.T.tobytes()) % 8 == 0


def test_adapters_change_the_run(ort, activate):
    session, first, second = ort.InferenceSession(lora_model().SerializeToString()), factors(1), factors(2, rank=3)
    for feeds, adapters, applied in [
        ({}, [], {}),
        ({}, [first], first),
        ({}, [{"lora_a": first["lora_a"]}, {"lora_b": first["lora_b"]}], first),
        (second, [first], first),
        ({}, [], {}),
    ]:
        assert_same(session.run(None, {"x": X, **feeds}, activate(*adapters, ort=ort)), [expected(X, **applied)])


def test_the_later_adapter_wins(tuned, activate):
    assert_same(tuned.run(None, {"x": X}, activate(factors(1), factors(2))), [expected(X, **factors(2))])


def test_every_way_of_running(tuned, activate):
    options, y = activate(factors(1)), expected(X, **factors(1))
    assert_same(tuned.run_with_ort_values(None, {"x": OrtValue.ortvalue_from_numpy(X)}, options)[0].numpy(), y)
    reports = queue.Queue()
    tuned.run_async(None, {"x": X}, lambda outputs, *_: reports.put(outputs), None, options)
    assert_same(reports.get(timeout=60), [y])
    binding = tuned.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y")
    for used, result in [(options, y), (None, expected(X)), (options, y)]:
        tuned.run_with_iobinding(binding, used)
        assert_same(binding.copy_outputs_to_cpu(), [result])


def test_an_adapter_can_supply_an_input_that_has_no_default(tuned, activate):
    assert_same(tuned.run(None, {}, activate({"x": X})), [expected(X)])


def test_concurrent_runs_with_different_adapters(tuned, activate):
    choices = [(activate(factors(rank, rank)), expected(X, **factors(rank, rank))) for rank in range(1, 5)]

    def work(turn):
        options, y = choices[turn % len(choices)]
        assert_same(tuned.run(None, {"x": X}, options), [y])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(200)))


def test_switching_neither_repacks_nor_copies_the_base_weight(activate):
    width = 512
    session, x = pyort.InferenceSession(lora_model(width).SerializeToString()), np.ones((1, width), np.float32)
    session.run(None, {"x": x})
    peak = pyort.get_allocator_statistics(session)["MaxInUse"]
    for seed in range(4):
        arrays = factors(seed, 1 + seed, width)
        assert_same(session.run(None, {"x": x}, activate(arrays)), [expected(x, **arrays)])
    assert pyort.get_allocator_statistics(session)["MaxInUse"] - peak < base_weight(width).nbytes // 2


@pytest.mark.parametrize(
    ("arrays", "text"),
    [
        ({"lora_c": X}, "lora_c, which is a parameter of an active adapter"),
        ({"weight": base_weight(4)}, "weight, which is a parameter of an active adapter"),
        ({"lora_a": X}, "the parameter 'lora_a' of an active adapter.*Got: 2 Expected: 4"),
        ({"lora_b": X.astype(np.float16)}, r"the parameter 'lora_b' of an active adapter.*tensor\(float16\)"),
    ],
)
def test_an_adapter_for_another_model(tuned, activate, arrays, text):
    with pytest.raises(InvalidArgument, match=text):
        tuned.run(None, {"x": X}, activate(arrays))


def test_a_failed_load_changes_nothing_and_the_file_is_not_needed_afterwards(tuned, path):
    adapter, options = LoraAdapter(), pyort.RunOptions()
    options.add_active_adapter(adapter)
    path.write_bytes(SAMPLE.read_bytes())
    adapter.Load(path)
    assert bytes(path) not in Path("/proc/self/maps").read_bytes()
    path.write_bytes(SAMPLE.read_bytes()[:-20])
    for source, text in [(path, "cut short"), (f"{path}x", "No such file"), (path.parent, "directory"), (b"", "TORT")]:
        with pytest.raises(RuntimeError, match=text):
            adapter.Load(source)
    del adapter
    assert_same(tuned.run(None, {"x": X}, options), [expected(X, **SAMPLE_PARAMETERS)])


def test_arrays_keep_the_adapters_memory_alive_without_a_cycle():
    gc.collect()
    gc.disable()
    try:
        before, adapter = in_use(), AdapterFormat.read_adapter(SAMPLE)
        loaded, core, value = in_use(), weakref.ref(adapter._adapter), adapter.get_parameters()["lora_b"]
        del adapter
        assert (core(), in_use()) == (None, loaded)
        row = value.numpy()[0]
        del value
        assert (row.tolist(), in_use()) == ([0.5, -1, 0, 2], loaded)
        del row
        assert before == in_use() < loaded
    finally:
        gc.enable()


@pytest.mark.parametrize("refused", [np.array(["text"]), np.zeros(2, dtype_of(22))], ids=["string", "int4"])
def test_a_refused_export_touches_no_file(path, refused):
    adapter = writer({"fine": X, "refused": refused})
    with pytest.raises(RuntimeError, match="the parameter 'refused': an adapter can't hold"):
        adapter.export_adapter(path)
    assert list(path.parent.iterdir()) == []
    path.write_bytes(b"earlier")
    with pytest.raises(RuntimeError):
        adapter.export_adapter(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"earlier"]


def test_too_large_an_export_is_refused_at_once(path):
    with pytest.raises(RuntimeError, match="under 2 GiB"):
        writer(dict.fromkeys(map(str, range(2048)), np.zeros(1 << 20, np.uint8))).export_adapter(path)


def test_parameters_on_a_device(tuned, device, path):
    core, options = Adapter(), pyort.RunOptions()
    core.load_file(str(SAMPLE), device.allocator)
    assert {tensor.info for tensor in core.parameters.values()} == {device.allocator.info}
    options._options.activate(core)
    assert_same(tuned.run(None, {"x": X}, options), [expected(X, **SAMPLE_PARAMETERS)])
    AdapterFormat(core).export_adapter(path)
    assert_same(list(arrays_of(AdapterFormat.read_adapter(path)).values()), list(SAMPLE_PARAMETERS.values()))


def test_the_first_parameter_of_a_name_wins(path):
    writer({"name1": X, "name2": -X}).export_adapter(path)
    assert_same(arrays_of(AdapterFormat.read_adapter(path.read_bytes().replace(b"name2", b"name1")))["name1"], X)


def test_parameters_that_claim_the_same_bytes_again(path):
    writer({"large": np.zeros(1000, np.uint8), "small": X}).export_adapter(path)
    image = bytearray(path.read_bytes())
    listed = image.index(struct.pack("<I", 2))
    struct.pack_into("<I", image, listed + 8, struct.unpack_from("<I", image, listed + 4)[0] - 4)
    with pytest.raises(RuntimeError, match="overlap"):
        AdapterFormat.read_adapter(image)


def test_any_damage_is_an_error_or_harmless():
    image, refused = SAMPLE.read_bytes(), 0
    damaged = [image[:size] for size in range(len(image))]
    damaged += [image[:at] + bytes([byte]) + image[at + 1 :] for at in range(len(image)) for byte in (0, 8, 0x7F, 0xFF)]
    for content in damaged:
        try:
            arrays = arrays_of(AdapterFormat.read_adapter(content))
        except RuntimeError as error:
            assert "can't load the adapter" in str(error)
            refused += 1
        else:
            assert sum(array.nbytes for array in arrays.values()) <= len(image)
    assert refused > len(image)
