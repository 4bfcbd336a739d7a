"""A web service that runs one model: `MODEL=compiled.onnx gunicorn app:application`.

POST a JSON object with a nested list for each input. The answer has one for each output.
"""

import json
import os

import numpy as np

import pyort as ort
from pyort.capi.onnxruntime_pybind11_state import InvalidArgument

MOST_REQUEST_BYTES = 1 << 20
DTYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}

options = ort.SessionOptions()
options.intra_op_num_threads = int(os.environ.get("THREADS", "1"))
session = ort.InferenceSession(os.environ["MODEL"], options)


def predict(request):
    feeds = {port.name: np.array(request[port.name], DTYPES[port.type]) for port in session.get_inputs()}
    return {port.name: y.tolist() for port, y in zip(session.get_outputs(), session.run(None, feeds))}


def respond(environ):
    """Gives the status and the answer."""
    if environ["REQUEST_METHOD"] != "POST":
        return "405 Method Not Allowed", {"error": "POST the inputs as JSON"}
    body = environ["wsgi.input"].read(MOST_REQUEST_BYTES + 1)
    if len(body) > MOST_REQUEST_BYTES:
        return "413 Content Too Large", {"error": f"a request has at most {MOST_REQUEST_BYTES} bytes"}
    try:
        return "200 OK", predict(json.loads(body))
    except KeyError as name:
        return "400 Bad Request", {"error": f"the input {name} is missing"}
    except (ValueError, TypeError, OverflowError, RecursionError, InvalidArgument) as error:
        return "400 Bad Request", {"error": str(error)}


def application(environ, start_response):
    status, answer = respond(environ)
    body = json.dumps(answer).encode()
    start_response(status, [("Content-Type", "application/json"), ("Content-Length", str(len(body)))])
    return [body]
