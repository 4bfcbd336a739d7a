"""The exceptions of loading and running, one for each `OrtErrorCode`."""


class Fail(Exception): ...


class InvalidArgument(Exception): ...


class NoSuchFile(Exception): ...


class NoModel(Exception): ...


class EngineError(Exception): ...


class RuntimeException(Exception): ...


class InvalidProtobuf(Exception): ...


class ModelLoaded(Exception): ...


class NotImplemented(Exception): ...


class InvalidGraph(Exception): ...


class EPFail(Exception): ...


class ModelLoadCanceled(Exception): ...


class ModelRequiresCompilation(Exception): ...


class NotFound(Exception): ...


class DeviceReset(Exception): ...


for _kind in [*globals().values()]:
    if isinstance(_kind, type) and issubclass(_kind, Exception):
        _kind.__module__ = "pyort.capi.onnxruntime_pybind11_state"  # Tracebacks and pickles name the public path.
