import random

import numpy as np
import onnx.parser
import pytest
from onnx import helper

import pyort as ort
from pyort.base.logging import default_logger
from pyort.capi import onnxruntime_pybind11_state as errors
from pyort.providers.interface import Claim
from support.models import assert_same, make_model
from support.providers import ALIGNED, REMOTE, SHARED, NumpyFactory, NumpyProvider, registered

X = np.array([-1.5, 0.5, 2], np.float32)
OTHER_REMOTE = REMOTE._replace(name="Other", device=REMOTE.device._replace(vendor=1))


def model(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}').SerializeToString()


CHAIN = model("g(float[n] x) => (float[n] y) { a = Neg(x) b = Abs(a) c = Exp(b) y = Neg(c) }")


def load(content, *factories, options=None):
    with registered(*factories) as names:
        return ort.InferenceSession(content, options, names)


def check(content, *factories, feeds=None):
    """Runs after the providers have been unregistered, which a session must survive."""
    feeds = feeds or {"x": X}
    session = load(content, *factories)
    assert_same(session.run(None, feeds), ort.InferenceSession(content).run(None, feeds), atol=1e-5)
    return session


def groups(factory):
    return [[node.op_type for node in partition.nodes] for partition in factory.partitions]


@pytest.fixture
def log(monkeypatch):
    messages = []
    monkeypatch.setattr(default_logger, "sink", lambda *line: messages.append(line[-1]))
    return messages


def test_a_value_is_copied_once_each_time_it_changes_sides():
    npu = NumpyFactory("Npu", "Neg Abs", [REMOTE])
    session = check(CHAIN, npu)
    assert (groups(npu), npu.copies) == ([["Neg", "Abs"], ["Neg"]], ["up", "down", "up", "down"])
    assert session.get_providers() == ["Npu", "CPUExecutionProvider"]


def test_kernels_on_one_device_need_no_copy_between_them():
    npu = NumpyFactory("Npu", "", [REMOTE])
    npu.claim = lambda graph: [Claim([node]) for node in graph.nodes]
    check(CHAIN, npu)
    assert (len(npu.partitions), npu.copies) == (4, ["up", "down"])


def test_a_kernel_may_want_some_values_on_the_host():
    npu = NumpyFactory("Npu", "", [REMOTE])
    npu.claim = lambda graph: [Claim(list(graph.nodes), on_host=[graph.inputs[1], graph.outputs[1]])]
    text = "g(float[n] x, int64[2] s) => (float[a, b] y, int64[2] z) { y = Reshape(x, s) z = Neg(s) }"
    check(model(text), npu, feeds={"x": X, "s": np.array([3, 1])})
    assert npu.copies == ["up", "down"]


def test_inputs_and_outputs_of_a_partition():
    npu = NumpyFactory("Npu", "Add Mul Split", [REMOTE])
    text = """g(float[4] x, float[4] w) => (float[2] y, float[4] b) <float k = {2}> {
        a = Add(w, x) b = Mul(a, k) c, unread = Split<num_outputs = 2>(b) y = Exp(c) }"""
    check(model(text), npu, feeds={"x": np.ones(4, np.float32), "w": np.arange(4, dtype=np.float32)})
    (partition,) = npu.partitions
    assert [[value.name for value in values] for values in partition[2:4]] == [["w", "x", "k"], ["b", "c"]]


@pytest.mark.parametrize("seed", range(12))
def test_any_split_among_four_kinds_of_memory_gives_the_cpus_results(seed):
    chance, names, nodes = random.Random(seed), ["x", "z", "k"], []
    for index in range(25):
        op_type, arity = chance.choice([("Add", 2), ("Sub", 2), ("Max", 2), ("Neg", 1), ("Tanh", 1), ("Abs", 1)])
        nodes.append(helper.make_node(op_type, chance.choices(names, k=arity), [f"v{index}"]))
        names.append(f"v{index}")
    feeds = {"x": X, "z": X[::-1].copy()}
    content = make_model(nodes, feeds, chance.sample(names, 8), {"k": X * 3}).SerializeToString()
    kinds = [{"memory": [REMOTE]}, {"memory": [OTHER_REMOTE]}, {"memory": [ALIGNED]}]
    kinds.append({"memory": [SHARED], "input_device": SHARED.device})
    op_types = chance.sample(["Add", "Sub", "Max", "Neg", "Tanh"], 4)
    factories = [NumpyFactory(f"P{i}", op_types[i], **kind, packs=bool(seed % 2)) for i, kind in enumerate(kinds)]
    for factory in factories:  # single nodes: groups of several providers could close a cycle together
        factory.claim = lambda graph, f=factory: [Claim([n]) for n in graph.nodes if n.op_type in f.op_types]
    check(content, *factories, feeds=feeds)
    assert sum(len(factory.partitions) for factory in factories) > 3


def test_bodies_are_partitioned_and_their_captures_come_from_the_device():
    npu = NumpyFactory("Npu", "Neg Add", [REMOTE])
    text = """g(float[3] x) => (float[3] y) <int64 n = {3}, float k = {2}> {
        a = Neg(x)
        y = Loop(n, , x) <body = b(int64 i, bool go, float[3] s) => (bool on, float[3] u) {
            on = Identity(go) t = Add(s, a) r = Tanh(t) u = Add(r, k) }> }"""
    check(model(text), npu)
    assert groups(npu) == [["Neg"], ["Add"], ["Add"]]


def test_strings_and_sequences_stay_on_the_host():
    npu = NumpyFactory("Npu", "SplitToSequence SequenceAt StringConcat", [REMOTE])
    npu.claim = lambda graph: [Claim([node]) for node in graph.nodes]
    text = """g(float[3] x, string[1] s) => (float[1] y, string[1] t) <int64 i = {1}> {
        q = SplitToSequence(x) y = SequenceAt(q, i) t = StringConcat(s, s) }"""
    check(model(text), npu, feeds={"x": X, "s": np.array(["ab"], object)})


def test_a_claim_on_a_taken_node_is_dropped_and_the_others_stand(log):
    first, second = NumpyFactory("First", "Abs"), NumpyFactory("Second", "Neg Abs")
    check(CHAIN, first, second)
    assert (groups(first), groups(second)) == ([["Abs"]], [["Neg"]])
    assert len(log) == 1 and "dropped a claim of Second" in log[0]


@pytest.mark.parametrize(
    ("claim", "reason"),
    [
        (lambda graph: [Claim([node for node in graph.nodes if node.op_type == "Neg"])], "a path leaves"),
        (lambda graph: [Claim(["Neg"])], "not a node"),
        (lambda graph: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_impossible_claims_are_void_and_the_cpu_stands_in(log, claim, reason):
    npu = NumpyFactory("Npu", "", [REMOTE])
    npu.claim = claim
    check(CHAIN, npu)
    assert npu.partitions == [] and reason in log[0]


def test_the_cpu_can_be_ruled_out_or_put_first():
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    load(CHAIN, NumpyFactory("Npu", "Neg Abs Exp", [REMOTE]), options=options)
    with pytest.raises(errors.Fail, match="no provider claims the Exp node"):
        load(CHAIN, NumpyFactory("Npu", "Neg Abs", [REMOTE]), options=options)
    with registered(npu := NumpyFactory("Npu", "Neg")):
        ort.InferenceSession(CHAIN, providers=["CPUExecutionProvider", "Npu"])
    assert npu.partitions == []


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda context: None, "gave no value for its output 'y'"),
        (lambda context: context.output(0, (3, 1), np.float32), r"shape \[3, 1\], and the graph needs"),
        (lambda context: context.output(0, (3,), np.int8), r"tensor\(int8\)"),
        (lambda context: context.output(1, (3,), np.float32), "none has the index 1"),
        (lambda context: {}["key"], "KeyError"),
    ],
)
def test_a_kernels_fault_names_its_partition_and_still_ends_the_run(monkeypatch, kernel, message):
    monkeypatch.setattr(NumpyProvider, "compile", lambda self, partition: kernel)
    npu = NumpyFactory("Npu", "Neg Abs Exp", [REMOTE])
    with pytest.raises(Exception, match=f"Npu_0.*{message}"):
        load(CHAIN, npu).run(None, {"x": X})
    assert npu.events == [("start", {}), "end"]


def test_options_and_events_reach_the_provider():
    with registered(npu := NumpyFactory("Npu", "Neg")):
        session = ort.InferenceSession(CHAIN, providers=[("Npu", {"speed": 3})])
    run_options = ort.RunOptions()
    run_options.add_run_config_entry("gpu_graph_id", "4")
    session.run(None, {"x": X}, run_options)
    session.release_captured_graph(4)
    assert npu.options == session.get_provider_options()["Npu"] == {"speed": "3"}
    assert npu.events == [("start", {"gpu_graph_id": "4"}), "end", ("release", 4)]


def test_providers_can_be_chosen_by_device_and_changed():
    with registered(npu := NumpyFactory("Npu", "Neg", [REMOTE])):
        options = ort.SessionOptions()
        options.add_provider_for_devices(ort.get_ep_devices()[1:], {})
        session = ort.InferenceSession(CHAIN, options)
        assert options.has_providers() and session.get_providers()[0] == "Npu"
        session.set_providers(["CPUExecutionProvider"])
        session.run(None, {"x": X})
        assert (session.get_providers(), npu.copies) == (["CPUExecutionProvider"], [])
        session.set_providers(["Npu"])
        session.run(None, {"x": X})
        assert npu.copies


LOCATED = model("""g(float[3] x, float[3] both, float[3] unused, float[3] through, float[3] cpu)
    => (float[3] y, float[3] z, float[3] through, float[3] k, float[3] x) <float[3] k = {1, 2, 3}> {
    a = Add(x, both) y = Add(a, k) z = Mul(both, cpu) }""")


@pytest.mark.parametrize(("memory", "both"), [(REMOTE, "Cpu"), (ALIGNED, "CpuAligned4K")])
def test_where_inputs_and_outputs_live(memory, both):
    feeds = dict.fromkeys(["x", "both", "unused", "through", "cpu"], X)
    session = check(LOCATED, NumpyFactory("Npu", "Add", [memory]), feeds=feeds)
    own, cpu = memory.name, "CPUExecutionProvider"
    assert [info.name for info in session.get_input_memory_infos()] == [own, both, "Cpu", "Cpu", "Cpu"]
    assert [info.name for info in session.get_output_memory_infos()] == [own, "Cpu", "Cpu", "Cpu", own]
    assert [device and device.ep_name for device in session.get_input_epdevices()] == ["Npu", "Npu", None, None, cpu]
    assert [device.ep_name for device in session.get_output_epdevices()] == ["Npu", cpu, cpu, cpu, "Npu"]


def test_direct_use_outranks_use_in_a_body():
    text = """g(float[3] x, bool c) => (float[3] y, float[3] z) { y = Neg(x) z = If(c) <
        then_branch = t() => (float[3] a) { a = Abs(x) }, else_branch = e() => (float[3] b) { b = Exp(x) }> }"""
    session = check(model(text), NumpyFactory("Npu", "Neg", [REMOTE]), feeds={"x": X, "c": np.array(True)})
    assert [info.name for info in session.get_input_memory_infos()] == ["Remote", "Cpu"]


def test_an_overridable_initializer_goes_to_its_device_once():
    npu = NumpyFactory("Npu", "Add", [REMOTE])
    content = model("g(float[3] x, float[3] k = {1, 2, 3}) => (float[3] y) { y = Add(x, k) }")
    session = check(content, npu)
    npu.copies.clear()
    session.run(None, {"x": X})
    assert npu.copies == ["up", "down"]
    assert_same(session.run(None, {"x": X, "k": X}), [2 * X])
