"""C++ exceptions from a caller's code."""

import numpy as np
import pytest

import pyort
from pyort.capi.onnxruntime_pybind11_state import RuntimeException
from support.models import node_model
from support.native import compile_c

SOURCE = """
#include <onnxruntime_c_api.h>
#include <stdexcept>
static const OrtApi* api;
static OrtCustomOp op;
extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
    api = base->GetApi(7);
    op.version = 7;
    op.GetName = [](auto) { return "Throws"; };
    op.GetInputTypeCount = op.GetOutputTypeCount = [](auto) -> size_t { return 1; };
    op.GetInputType = op.GetOutputType = [](auto, size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; };
    op.CreateKernel = [](auto, auto, const OrtKernelInfo* info) {
        int64_t when = 0;
        api->ReleaseStatus(api->KernelInfoGetAttribute_int64(info, "when", &when));
        return when ? (void*)when : throw std::runtime_error("while it is created");
    };
    op.KernelCompute = [](void* when, OrtKernelContext* context) {
        if (when == (void*)1) throw 42;
        OrtStatus* status = api->KernelContext_ParallelFor(
            context, [](void*, size_t) { throw std::runtime_error("on any thread"); }, 100, 0, when);
        throw std::runtime_error(api->GetErrorMessage(status));
    };
    OrtCustomOpDomain* domain;
    return api->CreateCustomOpDomain("tests", &domain) ?: api->CustomOpDomain_Add(domain, &op)
                                                       ?: api->AddCustomOpDomain(options, domain);
}
"""


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    source = tmp_path_factory.mktemp("throwing") / "throwing.cpp"
    source.write_text(SOURCE)
    options = pyort.SessionOptions()
    options.register_custom_ops_library(
        compile_c(source, source.with_suffix(".so"), "-shared", "-fPIC", compiler="c++")
    )
    return options


@pytest.mark.parametrize(("when", "message"), [*enumerate(["while it is created", r"unknown C\+\+", "on any thread"])])
def test_an_exception_becomes_an_error(options, when, message):
    model, feeds = node_model("Throws", [np.float32([1])], domain="tests", when=when)
    with pytest.raises(RuntimeException, match=f"Throws node 'tested'.*{message}"):
        pyort.InferenceSession(model.SerializeToString(), options).run(None, feeds)
