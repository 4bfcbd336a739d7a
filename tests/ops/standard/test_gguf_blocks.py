import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops._gguf_codebooks import CODEBOOKS

from pyort.base.errors import OrtError
from pyort.ops.standard.gguf_blocks import FORMATS, _codebook
from support.microsoft import Draw
from support.models import node_model, run_model, run_node


@pytest.mark.parametrize("name", FORMATS)
def test_random_blocks_decode_as_in_onnx(name):
    elements, layout, _ = FORMATS[name]
    count = 50
    payload = Draw().octets(count * np.dtype(layout).itemsize)
    model, feeds = node_model("DequantizePacked", [payload], opset=29, format=name, shape=[count, elements])
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, feeds)
    np.testing.assert_array_equal(run_model(model, feeds)[0], expected, strict=True)


def test_a_payload_of_the_wrong_size():
    with pytest.raises(OrtError, match="17 and 18"):
        run_node("DequantizePacked", np.zeros(17, np.uint8), opset=29, format="gguf:q4_0", shape=[32])


@pytest.mark.parametrize("name", ["iq1_s", "iq2_s", "iq2_xs", "iq2_xxs", "iq3_s", "iq3_xxs"])
def test_the_stored_codebooks_are_those_of_the_specification(name):
    width, levels, bits, packed = CODEBOOKS[name.replace("_", "") + "_grid"]
    stream = np.unpackbits(np.frombuffer(bytes.fromhex(packed), np.uint8), bitorder="little")
    indices = stream.reshape(-1, width, bits) @ (1 << np.arange(bits))
    np.testing.assert_array_equal(_codebook(name), np.array(levels)[indices])
