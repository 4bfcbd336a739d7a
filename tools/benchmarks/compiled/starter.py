"""A process that loads a model and runs it once: `python starter.py RUNTIME MODEL THREADS FEEDS OUTPUTS`.

It prints its times as JSON, and lives until its input ends. It imports nothing that would do a runtime's work for it.
"""

import pickle
import sys
from time import perf_counter

import numpy  # noqa: F401  # Both runtimes need it, and so does their caller.

runtime_name, model, threads, feeds_path, outputs_path = sys.argv[1:]
with open(feeds_path, "rb") as file:
    feeds = pickle.load(file)

started = perf_counter()
runtime = __import__(runtime_name)
open_session, options = runtime.InferenceSession, runtime.SessionOptions()
options.intra_op_num_threads = int(threads)
options.log_severity_level = 2 if runtime_name == "pyort" else 3  # A cache that is ignored must not go unseen.
imported = perf_counter()
session = open_session(model, options)
outputs = session.run(None, feeds)
ended = perf_counter()

with open(outputs_path, "wb") as file:
    pickle.dump(outputs, file)
del outputs
print(f'{{"from_load": {ended - imported}, "from_import": {ended - started}}}', flush=True)
sys.stdin.read()
