"""Files in the .ort format, as ONNX Runtime writes them."""

import pickle

import flatbuffers
import numpy as np
import onnxruntime
import pytest

import pyort
from pyort.base.errors import InvalidGraph, InvalidProtobuf, OrtError, RuntimeException
from pyort.graph.files import ModelFiles
from pyort.graph.reader import read_model
from support.models import assert_same
from support.ort_files import CASES
from support.saved import saved_by_onnxruntime


def ports_of(session):
    return [[*map(str, ports)] for ports in (session.get_inputs(), session.get_overridable_initializers())]


@pytest.mark.parametrize("name", CASES)
def test_a_file_gives_the_same_from_a_path_from_bytes_and_from_a_pickle(name, tmp_path):
    model, feeds = CASES[name]
    path = saved_by_onnxruntime(model, tmp_path / "model.ort")
    theirs, ours = onnxruntime.InferenceSession(path), pyort.InferenceSession(path)
    assert ports_of(ours) == ports_of(theirs)
    assert [(y.name, y.type) for y in ours.get_outputs()] == [(y.name, y.type) for y in theirs.get_outputs()]
    for session in (ours, pyort.InferenceSession(path.read_bytes()), pickle.loads(pickle.dumps(ours))):
        assert_same(session.run(None, feeds), theirs.run(None, feeds))


def test_metadata(tmp_path):
    path = saved_by_onnxruntime(CASES["described"][0], tmp_path / "model.ort")
    ours, theirs = (ort.InferenceSession(path).get_modelmeta() for ort in (pyort, onnxruntime))
    for field in ("producer_name", "domain", "version", "description", "graph_description", "custom_metadata_map"):
        assert getattr(ours, field) == getattr(theirs, field) != ""


@pytest.mark.parametrize("name", ["nested", "sparse", "classical"])
def test_damage_is_an_error_that_names_a_cause(name, tmp_path):
    content = saved_by_onnxruntime(CASES[name][0], tmp_path / "model.ort").read_bytes()
    random, refused = np.random.default_rng(0), 0
    for turn in range(120):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[random.integers(8, len(content), 6)] = random.integers(0, 256, 6)
        try:
            read_model(ModelFiles(damaged[: random.integers(8, len(content)) if turn % 4 == 0 else None].tobytes()))
        except OrtError as error:
            assert not isinstance(error, RuntimeException)
            refused += 1
    assert refused > 30


class Writer:
    """Writes tables whose fields are all offsets, or 32-bit numbers."""

    def __init__(self):
        self.builder = flatbuffers.Builder()

    def table(self, fields, numbers=None):
        self.builder.StartObject(13)
        for field, offset in fields.items():
            self.builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        for field, number in (numbers or {}).items():
            self.builder.PrependInt32Slot(field, number, 0)
        return self.builder.EndObject()

    def vector(self, offsets):
        self.builder.StartVector(4, len(offsets), 4)
        for offset in offsets:
            self.builder.PrependUOffsetTRelative(offset)
        return self.builder.EndVector()

    def nested_graphs(self, depth, width):
        """Each graph has `width` nodes, which all hold the same next graph."""
        graph = self.table({})
        for _ in range(depth):
            inputs = self.vector([self.builder.CreateString("")])  # A node that is joined to nothing isn't read.
            node = self.table({8: inputs, 10: self.vector([self.table({7: graph}, {2: 5})])})
            graph = self.table({2: self.vector([node] * width)})
        return graph

    def file(self, graph, version="6"):
        root = self.table({0: self.builder.CreateString(version), 1: self.table({7: graph})})
        self.builder.Finish(root, b"ORTM")
        return ModelFiles(self.builder.Output())


def test_the_limits():
    writer = Writer()
    with pytest.raises(InvalidGraph, match="nested more than 64 deep"):
        read_model(writer.file(writer.nested_graphs(depth=500, width=1)))
    writer = Writer()
    with pytest.raises(InvalidProtobuf, match="its parts overlap"):
        read_model(writer.file(writer.nested_graphs(depth=30, width=10)))
    writer = Writer()
    with pytest.raises(InvalidProtobuf, match="its format version is '7', and the known ones are 1 to 6"):
        read_model(writer.file(writer.table({}), "7"))
