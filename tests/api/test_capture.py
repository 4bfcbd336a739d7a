from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper

import pyort as ort
from pyort.capi.onnxruntime_pybind11_state import InvalidArgument
from support.models import assert_same, make_model, tensor_info

WEIGHT = np.random.default_rng(0).standard_normal((32, 32), np.float32) / 6
NODES = [helper.make_node("MatMul", [x, "w"], [y]) for x, y in ("xa", "ab", "by")]
MODEL = make_model(NODES, [tensor_info("x", np.float32, ["n", 32])], ["y"], {"w": WEIGHT}).SerializeToString()


def load(**options):
    return ort.InferenceSession(MODEL, providers=[("CPUExecutionProvider", {"enableGraphCapture": 1} | options)])


def options_for(graph_id, **entries):
    options = ort.RunOptions()
    for key, value in ({"gpu_graph_id": str(graph_id)} | entries).items():
        options.add_run_config_entry(key, value)
    return options


def run(session, graph_id, rows=8, **entries):
    x = np.random.default_rng(rows).standard_normal((rows, 32), np.float32)
    results = session.run(None, {"x": x}, None if graph_id is None else options_for(graph_id, **entries))
    assert_same(results, [x @ WEIGHT @ WEIGHT @ WEIGHT], atol=1e-4)


def figures(session, *names):
    statistics = session.get_buffer_pool_statistics()
    return [statistics[name] for name in names or ("Hits", "Misses")]


def cycle(session, *graph_ids, rows=8):
    for graph_id in graph_ids * 3:
        run(session, graph_id, rows)
    for graph_id in graph_ids:
        session.release_captured_graph(graph_id)


def test_only_the_first_cycle_misses():
    session = load()
    cycle(session, 1)
    assert figures(session, "Hits", "Misses", "Replays", "Generations") == [0, 1, 2, 1]
    assert figures(session, "PooledBytes")[0] >= 8 * 32 * 4
    in_use = session.get_allocator().statistics()["InUse"]
    for graph_id in (1, 2, 3):
        cycle(session, graph_id)
    assert figures(session) == [3, 1]
    assert session.get_allocator().statistics()["InUse"] == in_use


@pytest.mark.parametrize(("generations", "hits"), [(0, 0), (1, 1), (2, 2), (5, 2)])
def test_the_pool_holds_as_many_generations_as_it_may(generations, hits):
    session = load(sessionBufferPoolGenerations=generations)
    cycle(session, 1, 2)
    assert figures(session, "Generations", "CapturedGraphs") == [hits, 0]
    cycle(session, 3, 4)
    assert figures(session) == [hits, 4 - hits]


def test_a_full_pool_frees_its_oldest_generation():
    session = load()
    run(session, 1, rows=1000)
    run(session, 2)
    before = session.get_allocator().statistics()["InUse"]
    for graph_id in (1, 2):
        session.release_captured_graph(graph_id)
    assert before - session.get_allocator().statistics()["InUse"] >= 1000 * 32 * 4 > figures(session, "PooledBytes")[0]


def test_lengths_may_change_within_a_graph_and_between_graphs():
    session = load()
    for rows in (8, 300, 1, 2000, 8):
        run(session, 1, rows)
    session.release_captured_graph(1)
    _, misses = figures(session)
    for rows in (2000, 5, 700):
        cycle(session, 2, rows=rows)
    assert figures(session) == [3, misses] and misses == 3


def test_the_default_id_is_0_and_minus_1_captures_nothing():
    session = load()
    run(session, -1)
    assert figures(session, "CapturedGraphs", "Misses") == [0, 0]
    run(session, None)
    run(session, 0)
    session.release_captured_graph(99)
    assert figures(session, "CapturedGraphs", "Replays") == [1, 1]
    session.release_captured_graph()
    assert figures(session, "CapturedGraphs", "Generations") == [0, 1]


def test_there_is_no_pool_without_capture_until_it_is_switched_on():
    session = load(enableGraphCapture=False, sessionBufferPoolGenerations=3)
    cycle(session, 1)
    assert not any(session.get_buffer_pool_statistics().values())
    session.set_providers(["CPUExecutionProvider"], [{"enableGraphCapture": "1"}])
    cycle(session, 1)
    assert figures(session) == [0, 1]


def test_shrinking_empties_the_pool():
    session = load()
    cycle(session, 1)
    run(session, -1, **{"memory.enable_memory_arena_shrinkage": "cpu"})
    assert figures(session, "PooledBytes") == [0]


def test_a_replay_fills_a_binding_from_its_current_inputs():
    session, x, y = load(), np.zeros((4, 32), np.float32), np.zeros((4, 32), np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(y))
    for step in range(3):
        x.fill(step)
        session.run_with_iobinding(binding, options_for(5))
        assert_same(y, x @ WEIGHT @ WEIGHT @ WEIGHT, atol=1e-4)
    assert figures(session, "Replays") == [2]


def test_threads_may_run_and_release_the_same_ids():
    session = load()

    def work(seed):
        for step in range(40):
            run(session, step % 2, 100 + 50 * seed)
            session.release_captured_graph(step % 5)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.mark.parametrize("text", ["-1", "1.5", "many", " 1", "9" * 11])
def test_bad_numbers_are_refused(text):
    with pytest.raises(InvalidArgument, match="sessionBufferPoolGenerations"):
        load(sessionBufferPoolGenerations=text)
    with pytest.raises(InvalidArgument, match="enableGraphCapture"):
        load(enableGraphCapture=text)
    with pytest.raises(InvalidArgument, match="gpu_graph_id"):
        run(ort.InferenceSession(MODEL), f"{text}x")
