"""Uses a Python client of ONNX Runtime as its own docs do, and prints what it gets: clients.py CLIENT ARGUMENT..."""

import json
import sys
import wave
from pathlib import Path

import numpy as np


def samples_of(path):
    with wave.open(path) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16) / np.float32(32768)


def sherpa_speech(folder):
    import sherpa_onnx as sherpa

    files = {"model": f"{folder}/voice.onnx", "lexicon": f"{folder}/lexicon.txt", "tokens": f"{folder}/tokens.txt"}
    vits = sherpa.OfflineTtsVitsModelConfig(**files, noise_scale=0, noise_scale_w=0)
    speaker = sherpa.OfflineTts(sherpa.OfflineTtsConfig(sherpa.OfflineTtsModelConfig(vits=vits)))
    return list(map(float, speaker.generate("hello world").samples))


def sherpa_segments(model, audio):
    from benchmarks.voice_activity import segments

    return segments(model, samples_of(audio))[0]


def piper(folder):
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(f"{folder}/voice.onnx")
    (chunk,) = voice.synthesize("Hello world.", SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return chunk.audio_float_array.tolist()


def silero(audio):
    import silero_vad
    import torch

    return silero_vad.get_speech_timestamps(torch.from_numpy(samples_of(audio)), silero_vad.load_silero_vad(onnx=True))


def genai(folder):
    from benchmarks.language_models import Storyteller

    return Storyteller(folder, 0).choices()


def extensions():
    import onnxruntime as ort
    from onnx import TensorProto, helper
    from onnxruntime_extensions import PyCustomOpDef, get_library_path, onnx_op

    @onnx_op(op_type="Doubled", inputs=[PyCustomOpDef.dt_float], outputs=[PyCustomOpDef.dt_float])
    def doubled(x):
        return 2 * x

    options = ort.SessionOptions()
    options.register_custom_ops_library(get_library_path())

    def outcomes(op_type, output_types, *runs, **attributes):
        x = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(runs[0].dtype), [None])
        outputs = [helper.make_tensor_value_info(f"y{i}", kind, None) for i, kind in enumerate(output_types)]
        node = helper.make_node(op_type, ["x"], [y.name for y in outputs], domain="ai.onnx.contrib", **attributes)
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.contrib", 1)]
        model = helper.make_model(helper.make_graph([node], "g", [x], outputs), opset_imports=opsets, ir_version=9)
        session = None
        for feed in runs:
            try:
                session = session or ort.InferenceSession(model.SerializeToString(), options, enable_fallback=False)
                yield [y.tolist() for y in session.run(None, {"x": feed})]
            except Exception as error:
                yield {"error": str(error)}

    one, three, ids = np.array(["hello world"], object), np.array(list("abc"), object), [TensorProto.INT64] * 3
    vocabulary = "\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "hello", "world"])
    return [
        *outcomes("StringUpper", [TensorProto.STRING], three),
        *outcomes("Doubled", [TensorProto.FLOAT], np.float32([1, 2])),
        *outcomes("BertTokenizer", ids, one, three, one, vocab_file=vocabulary),
        *outcomes("BertTokenizer", ids, one),
    ]


result = globals()[sys.argv[1]](*sys.argv[2:])
print(json.dumps({"result": result, "maps": Path("/proc/self/maps").read_text(errors="replace")}))
