import numpy as np
import onnx
import pytest

PRODUCT = onnx.parser.parse_model(
    """<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
    g(sparse_tensor(float[2, 3]) x) => (float[2, 1] y) <float[3, 1] w = {1, 10, 100}>
    { y = com.microsoft.SparseToDenseMatMul<alpha = 2.0>(x, w) }"""
).SerializeToString()


def test_sparse_tensors_are_described_and_fed(ort):
    values, cpu = np.float32([1, 2]), ort.OrtDevice.make("cpu", 0)
    coo = ort.SparseTensor.sparse_coo_from_numpy([2, 3], values, np.array([[0, 1], [1, 2]]), cpu)
    csr = ort.SparseTensor.sparse_csr_from_numpy([2, 3], values, np.array([1, 2]), np.array([0, 1, 2]), cpu)
    assert (coo.dense_shape(), coo.data_type(), coo.device_name()) == ([2, 3], "sparse_tensor(float)", "cpu")
    assert coo.as_coo_view().indices().tolist() == [[0, 1], [1, 2]]
    assert (csr.format(), csr.as_csrc_view().outer().tolist()) == (ort.OrtSparseFormat.ORT_SPARSE_CSRC, [0, 1, 2])
    with pytest.raises(RuntimeError):
        coo.as_csrc_view()
    for sparse in (coo, csr):
        value = ort.OrtValue.ort_value_from_sparse_tensor(sparse)
        assert value.is_sparse_tensor()
        assert value.as_sparse_tensor().values().tolist() == [1, 2]
        (y,) = ort.InferenceSession(PRODUCT).run_with_ort_values(None, {"x": value})
        assert y.numpy().tolist() == [[20], [400]]
