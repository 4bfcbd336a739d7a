"""Another path to the package's public names, and to the helpers that `onnxruntime` defines beside them."""

# ruff: noqa: F401, F403
from pyort import *
from pyort import InferenceSession
from pyort.api.devices import get_ort_device_type, get_vendor_id_for_device_type
from pyort.api.providers import check_and_normalize_provider_args

Session = InferenceSession  # Libraries test for this class.
