"""Real clients, unmodified, under `pyort exec` and on the ONNX Runtime that they bring."""

import json
import os
import re
import shutil
import sys
import wave
from pathlib import Path

import numpy as np
import onnx
import pytest

from benchmarks import language_models, models
from benchmarks.installs import RUNTIMES, conda_packages, npm_package, python_packages, run_client
from benchmarks.voice_activity import RATE, SHERPA
from pyort.abi.library import library_path

pytestmark = pytest.mark.real
PROGRAMS, TOOLS = Path(__file__).with_name("programs"), Path(models.__file__).parents[1]
LEXICON = "hello h ə l ˈ o ʊ\nworld w ˈ ɜ ː l d\n"


def on_both(command, *packages, **variables):
    """pyort's report and ONNX Runtime's."""
    ours, theirs = (json.loads(run_client(runtime, command, *packages, **variables).stdout) for runtime in RUNTIMES)
    assert ["pyort/kernels/_native" in report["maps"] for report in (ours, theirs)] == [True, False]
    others = set(re.findall(r"/\S*(?:libonnxruntime\.so|onnxruntime_pybind11)\S*", ours["maps"]))
    assert all(path.startswith(os.path.dirname(library_path())) for path in others)
    return ours, theirs


def results_of(client, *arguments, packages):
    return [
        report["result"] for report in on_both([sys.executable, PROGRAMS / "clients.py", client, *arguments], *packages)
    ]


def assert_same_speech(ours, theirs):
    assert len(theirs) > 5000
    np.testing.assert_allclose(ours, theirs, atol=2e-3)


@pytest.fixture(scope="module")
def voice(tmp_path_factory):
    """A piper voice with what sherpa-onnx needs beside it."""
    folder, model = tmp_path_factory.mktemp("voice"), onnx.load(models.piper())
    config = json.loads(Path(shutil.copy(models.piper_config(), folder / "voice.onnx.json")).read_text())
    metadata = {"model_type": "vits", "comment": "piper", "add_blank": "1", "n_speakers": "1", "language": "English"}
    onnx.helper.set_model_props(model, metadata | {"sample_rate": str(config["audio"]["sample_rate"])})
    onnx.save(model, folder / "voice.onnx")
    (folder / "tokens.txt").write_text("".join(f"{name} {ids[0]}\n" for name, ids in config["phoneme_id_map"].items()))
    (folder / "lexicon.txt").write_text(LEXICON)
    return folder


@pytest.fixture(scope="module")
def sherpa():
    return python_packages(*SHERPA, with_dependencies=True)


@pytest.fixture(scope="module")
def recording(voice, sherpa):
    """Speech twice, between silences."""
    command = [sys.executable, PROGRAMS / "clients.py", "sherpa_speech", voice]
    speech = np.array(json.loads(run_client("onnxruntime", command, sherpa).stdout)["result"])
    speech = np.interp(np.arange(0, len(speech), 22050 / RATE), np.arange(len(speech)), speech)
    with wave.open(str(voice / "speech.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((np.concatenate([np.zeros(RATE), speech, np.zeros(RATE)] * 2) * 30000).astype(np.int16))
    return voice / "speech.wav"


def test_node_runs_minilm_in_workers_and_reads_our_errors(monkeypatch):
    if not shutil.which("npm"):
        monkeypatch.setenv("PATH", str(conda_packages("nodejs") / "bin"), prepend=os.pathsep)
    modules = npm_package("onnxruntime-node@1.31.1")
    ours, theirs = on_both(["node", PROGRAMS / "minilm.js", models.minilm()], NODE_PATH=modules)
    np.testing.assert_allclose(ours["results"], [theirs["results"][0]] * 5, atol=1e-4)
    words = {"file": "/absent.onnx", "rank": "input_ids", "type": "tensor(int64)", "word": "Gather"}
    for errors in (ours["errors"], theirs["errors"]):
        assert [name for name, word in words.items() if word not in errors[name]] == []


def test_sherpas_module_speaks_and_finds_speech(voice, sherpa, recording):
    assert_same_speech(*results_of("sherpa_speech", voice, packages=[sherpa]))
    ours, theirs = results_of("sherpa_segments", models.silero_vad(), recording, packages=[sherpa, TOOLS])
    assert ours == theirs
    assert len(ours) == 2


def test_sherpas_programs_speak_and_find_speech(voice, sherpa, recording, tmp_path):
    def written(runtime, program, *arguments):
        libraries = os.pathsep.join({str(path.parent) for path in sherpa.rglob("libonnxruntime.so")})
        result = run_client(
            runtime,
            [python_packages("sherpa-onnx-bin==2.0.1") / "bin" / program, *arguments],
            LD_LIBRARY_PATH=libraries,
        )
        assert "pyort: warning" not in result.stderr  # which says that pyort was not used
        with wave.open(str(tmp_path / "out.wav")) as file:
            return np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768

    files = {"model": "voice.onnx", "lexicon": "lexicon.txt", "tokens": "tokens.txt"}
    speaking = [f"--vits-{name}={voice / file}" for name, file in files.items()]
    speaking += [
        "--vits-noise-scale=0",
        "--vits-noise-scale-w=0",
        f"--output-filename={tmp_path}/out.wav",
        "hello world",
    ]
    assert_same_speech(*(written(runtime, "sherpa-onnx-offline-tts", *speaking) for runtime in RUNTIMES))
    trimming = [f"--silero-vad-model={models.silero_vad()}", recording, tmp_path / "out.wav"]
    assert_same_speech(*(written(runtime, "sherpa-onnx-vad", *trimming) for runtime in RUNTIMES))


def test_extensions_operators_compute_and_throw():
    ours, theirs = results_of("extensions", packages=[python_packages("onnxruntime-extensions==0.15.2")])
    assert [isinstance(outcome, dict) for outcome in ours] == [False, False, False, True, False, True]
    for mine, other in zip(ours, theirs, strict=True):
        if isinstance(other, dict):  # each runtime puts its own words in front
            mine, other = (re.findall(r"\w+", outcome["error"])[-3:] for outcome in (mine, other))
        assert mine == other


def test_piper_speaks(voice):
    assert_same_speech(*results_of("piper", voice, packages=[python_packages("piper-tts", "pathvalidate")]))


@pytest.mark.torch
def test_sileros_own_wrapper(recording):
    packages = [python_packages("silero-vad==6.2.3"), language_models.torch_packages()]
    ours, theirs = results_of("silero", recording, packages=packages)
    assert ours == theirs != []


def choices_of_genai(folder):
    return results_of("genai", folder, packages=[python_packages(language_models.GENAI), TOOLS])


def int4_with_float_activations(folder):
    shutil.copytree(language_models.smollm2_int4(), folder)
    model = onnx.load(folder / "model.onnx", load_external_data=False)
    for attribute in (each for node in model.graph.node for each in node.attribute if each.name == "accuracy_level"):
        attribute.i = 1
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder


@pytest.mark.torch
@pytest.mark.parametrize("weights", ["float32", "int4"])
def test_genai_generates_the_same_tokens(weights, tmp_path):
    model = language_models.smollm2_float32() if weights == "float32" else int4_with_float_activations(tmp_path / "m")
    ours, theirs = ([token for token, *_ in choices] for choices in choices_of_genai(model))
    assert ours == theirs
    assert len(set(ours)) > 10


@pytest.mark.torch
def test_genai_with_int8_activations_parts_only_at_a_close_call():
    """Rounding to 8 bits turns a difference in the last place into a whole step, in each of 30 layers."""
    for ours, theirs in zip(*choices_of_genai(language_models.smollm2_int4()), strict=True):
        if ours[0] != theirs[0]:
            assert ours[:2] == theirs[1::-1]
            assert ours[2] + theirs[2] < 1
            break
        assert abs(ours[2] - theirs[2]) < 1
