"""Says how far the OpenVINO plugin gets with a model on each of its devices: openvino_plugin.py MODEL FEEDS.npz NAME"""

import json
import sys

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_openvino as plugin

path, feeds = sys.argv[1], dict(np.load(sys.argv[2]))
ort.register_execution_provider_library(sys.argv[3], plugin.get_library_path())
expected = ort.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, feeds)[0]
outcomes = []
for device in (device for device in ort.get_ep_devices() if "OpenVINO" in device.ep_name):
    options = ort.SessionOptions()
    options.add_provider_for_devices([device], {})
    try:
        actual = ort.InferenceSession(path, options, enable_fallback=False).run(None, feeds)[0]
        outcome = "agrees" if np.allclose(actual, expected, rtol=0.05, atol=1e-3) else "differs"
    except Exception as error:
        outcome = type(error).__name__
        print(error, file=sys.stderr)
    outcomes.append([device.ep_name, int(device.device.type), device.device.device_id, outcome])
print(json.dumps(sorted(outcomes)))
