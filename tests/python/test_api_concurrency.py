"""One model among threads and processes."""

import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pippin
import pytest

import small_models as models
from small_models import assert_same, sample


@pytest.fixture(scope="module")
def model():
    return pippin.load(models.dense_layer(), threads=2)


def test_many_threads_run_one_model_at_once(model):
    inputs = [sample((rows, 48), seed=rows) for rows in (1, 7, 64, 500, 2000)]
    expected = [model.run({"x": x})["y"] for x in inputs]
    with ThreadPoolExecutor(6) as pool:
        actual = list(pool.map(lambda x: model.run({"x": x})["y"], inputs * 40))
    for y, alone in zip(actual, expected * 40, strict=True):
        assert_same(y, alone)


@pytest.mark.parametrize("job", ["load", "run"])
def test_other_threads_go_on_meanwhile(model, job):
    content, inputs = models.dense_layer(), {"x": sample((2000, 48))}
    work = {"load": lambda: pippin.load(content), "run": lambda: model.run(inputs)}[job]
    go, went = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: (go.wait(), went.set()))
    other.start()

    # Python is never to take the GIL away, so the other thread runs only if Pippin gives it up.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        go.set()
        for _ in range(10_000):
            work()
            if went.is_set():
                break
        assert went.is_set()
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_runs_its_parents_model(model):
    x = sample((2000, 48))
    expected = model.run({"x": x})["y"]
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same(model.run({"x": x})["y"], expected), daemon=True
    )
    child.start()
    child.join(timeout=120)
    assert child.exitcode == 0
    assert_same(model.run({"x": x})["y"], expected)
