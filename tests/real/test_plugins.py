"""Real plugins, unmodified."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import models
from benchmarks.installs import RUNTIMES, conda_packages, python_packages, run_client

pytestmark = pytest.mark.real
PROGRAMS = Path(__file__).with_name("programs")
WEBGPU, CPU = "WebGpuExecutionProvider", "CPUExecutionProvider"


def saved_feeds(make_feeds, folder, **sizes):
    np.savez(folder / "feeds.npz", **make_feeds(np.random.default_rng(0), **sizes))
    return folder / "feeds.npz"


def on_webgpu(model, feeds, *arguments):
    vulkan = conda_packages("mesa-lavapipe=26.2.3", "libvulkan-loader")
    shaders = feeds.with_name("shaders.txt")
    result = run_client(
        "pyort",
        [sys.executable, PROGRAMS / "webgpu_plugin.py", model, feeds, *arguments],
        python_packages("onnxruntime-ep-webgpu==0.4.0"),
        LD_LIBRARY_PATH=vulkan / "lib",
        VK_DRIVER_FILES=next(vulkan.glob("share/vulkan/icd.d/lvp_icd*.json")),
        ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1,
        ORT_WEBGPU_EP_SHADER_DUMP_FILE=shaders,
    )
    return json.loads(result.stdout)


def test_squeezenet_runs_wholly_on_webgpu(tmp_path):
    report = on_webgpu(models.squeezenet(), saved_feeds(models.squeezenet_feeds, tmp_path))
    assert list(report["nodes"]) == [WEBGPU]
    assert "@compute" in (tmp_path / "shaders.txt").read_text()
    assert report["error"] < 1e-4


def test_minilm_is_split_between_webgpu_and_the_cpu(tmp_path):
    report = on_webgpu(models.minilm(), saved_feeds(models.minilm_feeds, tmp_path, batch=2, tokens=9))
    assert report["nodes"][WEBGPU] > 150
    assert report["nodes"][CPU] > 0
    assert report["error"] < 1e-4


@pytest.mark.parametrize("generations", [0, 2])
def test_graphs_are_captured_replayed_and_released(tmp_path, generations):
    report = on_webgpu(models.tiny(), saved_feeds(models.tiny_feeds, tmp_path, batch=5), "capture", generations)
    assert report["error"] < 1e-5


def test_the_plugin_sees_its_pool_option_and_a_split_graph_is_not_captured(tmp_path):
    feeds = saved_feeds(models.tiny_feeds, tmp_path)
    assert "sessionBufferPoolGenerations" in on_webgpu(models.tiny(), feeds, "capture", "many")["refused"]
    assert "graph capture" in on_webgpu(models.minilm(), feeds, "capture", 1)["refused"]


@pytest.mark.parametrize("name", ["OpenVINOExecutionProvider", "OpenVINOExecutionProvider.virtual"])
def test_openvino_gets_as_far_as_on_onnxruntime(tmp_path, name):
    feeds = saved_feeds(models.squeezenet_feeds, tmp_path)
    command = [sys.executable, PROGRAMS / "openvino_plugin.py", models.squeezenet(), feeds, name]
    package = python_packages("onnxruntime-ep-openvino==1.8.1")
    ours, theirs = (json.loads(run_client(runtime, command, package).stdout) for runtime in RUNTIMES)
    assert ours == theirs
    assert ours or not name.endswith(".virtual")
