"""Names a color, as app.c does: `python app.py color.onnx 255 120 0`."""

import sys

import numpy as np

import pyort as ort

if len(sys.argv) != 5:
    sys.exit(f"usage: {sys.argv[0]} MODEL RED GREEN BLUE")

session = ort.InferenceSession(sys.argv[1])
(probabilities,) = session.run(["probabilities"], {"rgb": np.array([sys.argv[2:]], np.float32)})
colors = session.get_modelmeta().custom_metadata_map["colors"].split(",")
for probability, color in zip(probabilities[0], colors):
    print(f"{probability:f} {color}")
