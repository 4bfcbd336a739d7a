"""What the extension module of `onnxruntime` holds: the exceptions, the public names, and a few that only tools use."""

# ruff: noqa: F401, F403
from pyort import *
from pyort.api.enums import ArenaExtendStrategy, OrtDeviceEpIncompatibilityReason
from pyort.api.environment import get_hardware_device_ep_incompatibility_details
from pyort.api.exceptions import *
from pyort.api.introspection import get_all_operator_schema, get_all_opkernel_def, get_registered_ep_kernel_defs
from pyort.api.low_level import TwoStepSession as InferenceSession
from pyort.api.options import SessionOptions as get_default_session_options
from pyort.api.quantizers import (
    pack_fp4_weights_for_cuda_moe_gemm,
    quantize_matmul_2bits,
    quantize_matmul_4bits,
    quantize_matmul_8bits,
    quantize_matmul_bnb4,
    quantize_qdq_matmul_2bits,
    quantize_qdq_matmul_4bits,
)
from pyort.api.sparse import SparseBlockSparseView, SparseCooView, SparseCsrView

kNextPowerOfTwo, kSameAsRequested = ArenaExtendStrategy
