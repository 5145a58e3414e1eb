"""What a server needs of a model: cancelling, pickling, and memory and time that stay bounded."""

import multiprocessing
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pippin
import pytest

import small_models as models
from onnx_builder import make_model, node
from small_models import assert_same, sample

MB = 1 << 20
on_the_real_heap = pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="a sanitizer keeps blocks")


def chain(layers):
    """x of [rows, 48] through this many kernels, to one number a row."""
    nodes = [node("Identity", "x", "h0")]
    for i in range(layers):
        nodes += [node("MatMul", f"h{i} w", f"p{i}"), node("Tanh", f"p{i}", f"h{i + 1}")]
    nodes.append(node("ReduceMax", f"h{layers}", axes=[1]))
    inputs, shapes = {"x": sample((1, 48), np.float32)}, {"x": ["rows", 48]}
    model = make_model(nodes, inputs, {"w": models.WEIGHTS}, opset=17, shapes=shapes)
    return pippin.load(model.SerializeToString(), devices="cpu", threads=2)


def rows(count):
    return {"x": np.broadcast_to(sample(48, np.float32), (count, 48))}


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


@pytest.fixture(scope="module")
def deep():
    """With 400,000 rows it takes many seconds, and each of its kernels a few milliseconds."""
    return chain(1000)


def test_a_token_ends_a_run_from_another_thread(deep):
    expected, token = deep.run(rows(2))["y"], pippin.CancelToken()
    assert_same(deep.run(rows(2), cancel=token, timeout=float("inf"))["y"], expected)
    threading.Timer(0.05, token.cancel).start()
    with pytest.raises(pippin.Cancelled, match="the run was cancelled"):
        deep.run(rows(400_000), cancel=token)
    assert token.cancelled
    with pytest.raises(pippin.Cancelled):
        deep.run(rows(2), out={"y": expected.copy()}, cancel=token)
    assert_same(deep.run(rows(2))["y"], expected)


def test_a_timeout_ends_only_its_own_run(deep):
    expected = deep.run(rows(500))["y"]
    with ThreadPoolExecutor(1) as pool:
        late = pool.submit(deep.run, rows(400_000), timeout=0.05)
        while not late.done():
            assert_same(deep.run(rows(500))["y"], expected)
    assert isinstance(late.exception(), pippin.Cancelled)
    assert isinstance(late.exception(), pippin.Error)
    assert "deadline" in str(late.exception())


def test_ctrl_c_ends_a_run_between_kernels(deep):
    untouched = np.full((400_000, 1), 7, np.float32)
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGUSR1))
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        deep.run(rows(400_000), out={"y": untouched})
    signal.signal(signal.SIGUSR1, previous)
    assert (untouched == 7).all()


@pytest.mark.parametrize("given", [{"timeout": "1"}, {"timeout": np.nan}, {"cancel": True}])
def test_a_wrong_token_or_timeout_is_refused(deep, given):
    with pytest.raises(pippin.Error, match=f"{next(iter(given))} must be"):
        deep.run(rows(1), **given)


def test_a_pickle_holds_bytes_and_options():
    model = pippin.load(models.dense_layer(), devices="reference")
    copy = pickle.loads(pickle.dumps(model))
    assert_same(copy.run(rows(3))["y"], model.run(rows(3))["y"])
    assert {op.preferred for op in copy.plan().placement} == {"reference"}


def test_a_pickle_finds_its_file_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = pippin.load(models.saved(Path("dense.onnx"), models.dense_layer()))
    pickled = pickle.dumps(model)
    assert len(pickled) < models.WEIGHTS.nbytes
    monkeypatch.chdir("/")
    assert_same(pickle.loads(pickled).run(rows(3))["y"], model.run(rows(3))["y"])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_that_is_forked_during_a_run_can_run(deep):
    expected, token = deep.run(rows(500))["y"], pippin.CancelToken()

    def serve():
        deep.release_memory()
        assert_same(deep.run(rows(500))["y"], expected)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(deep.run, rows(100_000), cancel=token)
        time.sleep(0.05)
        child = multiprocessing.get_context("fork").Process(target=serve, daemon=True)
        child.start()
        token.cancel()
    child.join(timeout=120)
    assert child.exitcode == 0


@on_the_real_heap
def test_memory_levels_off_over_random_shapes():
    model = chain(20)
    counts = np.random.default_rng(0).permutation(np.arange(1, 1001))
    for count in (1000, *counts[:200]):
        model.run(rows(count))
    early = resident_bytes()
    for count in counts[200:]:
        model.run(rows(count))
    assert resident_bytes() - early < 2 * MB


@on_the_real_heap
def test_outputs_of_many_sizes_leave_no_holes_in_the_heap():
    """In a process of its own, whose heap has none yet."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(growth_over_output_sizes) < 4 * MB


def growth_over_output_sizes():
    nodes = [node("Transpose", "x", "t"), node("Softmax", "t", "s"), node("Transpose", "s")]
    model = make_model(nodes, rows(1), shapes={"x": ["rows", 48]})
    loaded = pippin.load(model.SerializeToString(), devices="cpu", threads=1)
    for _ in range(2):
        loaded.run(rows(8000))
    early = resident_bytes()
    for count in np.random.default_rng(0).integers(1, 8000, 1000):
        loaded.run(rows(count))
    return resident_bytes() - early


@on_the_real_heap
def test_released_memory_goes_back_to_the_system():
    model = chain(2)
    model.release_memory()
    before = resident_bytes()
    expected = model.run(rows(200_000))["y"]
    assert resident_bytes() - before > 32 * MB
    model.release_memory()
    assert resident_bytes() - before < 8 * MB
    assert_same(model.run(rows(200_000))["y"], expected)


def test_an_idle_model_takes_under_one_percent_of_a_core(deep):
    def seconds_in_workers():
        tasks = Path("/proc/self/task").iterdir()
        workers = [task for task in tasks if (task / "comm").read_text() == "pippin\n"]
        assert workers
        # Linux numbers the processor-time clock of a thread like this.
        return sum(time.clock_gettime(~int(task.name) << 3 | 6) for task in workers)

    deep.run(rows(500))
    before = seconds_in_workers()
    time.sleep(0.3)
    assert seconds_in_workers() - before < 0.01 * 0.3
