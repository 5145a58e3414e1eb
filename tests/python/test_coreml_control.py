"""Core ML programs that decide at run time: sizes from data, branches, loops, lists and state."""

import os
import signal
import threading

import coremltools as ct
import numpy as np
import pippin
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types

from coreml_builder import make_program, save
from onnx_builder import DEVICES, assert_matches, random

X = random(2, 3, 4)


def ints(*values):
    return np.array(values, np.int32)


def load(folder, build, examples, dynamic=False):
    """Returns a function that runs the program on every device, and checks that they agree."""
    package = save(folder, make_program(build, examples, dynamic=dynamic))
    models = [pippin.load(package, devices=device) for device in DEVICES]

    def run(**inputs):
        first, *others = (list(model.run(examples | inputs).values()) for model in models)
        for other in others:
            assert_all_match(other, first)
        return first

    run.package = package
    return run


def assert_all_match(actual, expected):
    for result, wanted in zip(actual, expected, strict=True):
        assert_matches(result, np.asarray(wanted))


def test_a_shape_may_be_fed(tmp_path):
    def build(x, shape):
        return mb.exp(x=mb.reshape(x=x, shape=shape))

    run = load(tmp_path, build, {"x": X, "shape": ints(4, 3, 2)})
    for given, meant in [((4, 3, 2),) * 2, ((-1, 2, 2), (6, 2, 2)), ((0, -1, 1), (2, 12, 1))]:
        assert_all_match(run(shape=ints(*given)), [np.exp(X).reshape(meant)])
    with pytest.raises(pippin.Error, match=r"reshape .*the elements do not fill"):
        run(shape=ints(5, 5, 5))
    with pytest.raises(pippin.Error, match=r"reshape .*expected a size, but found -2"):
        run(shape=ints(-2, 3, 4))
    assert pippin.load(run.package).outputs[0].shape == ("y0_0", "y0_1", "y0_2")


def test_bounds_and_counts_may_be_fed(tmp_path):
    def build(x, begin, end, count):
        return [
            mb.slice_by_index(x=x, begin=begin, end=end, stride=[1, -1, 2]),
            mb.slice_by_size(x=x, begin=begin, size=[1, -1, 1]),
            mb.fill(shape=count, value=2.0),
            mb.tile(x=mb.reduce_sum(x=x, axes=[0, 1]), reps=count),
            mb.range_1d(start=0.5, end=mb.cast(x=mb.squeeze(x=count), dtype="fp32"), step=0.75),
        ]

    examples = {"x": X, "begin": ints(0, 2, 0), "end": ints(2, 0, 4), "count": ints(2)}
    run = load(tmp_path, build, examples)
    for b, e, n in [
        ((0, 2, 0), (2, 0, 4), 2),
        ((-1, -2, 1), (9, -9, -1), 5),
        ((1, 0, 3),) * 2 + (0,),
    ]:
        expected = [
            X[b[0] : e[0], b[1] : e[1] : -1, b[2] : e[2] : 2],
            X[b[0] :, b[1] :, b[2] :][:1, :, :1],
            np.full(n, 2, np.float32),
            np.tile(X.sum((0, 1)), n),
            np.arange(0.5, n, 0.75, dtype=np.float32),
        ]
        assert_all_match(run(begin=ints(*b), end=ints(*e), count=ints(n)), expected)


def test_a_size_may_be_cut_by_fed_bounds_many_times(tmp_path):
    def build(x, begin, end):
        for _ in range(12):
            x = mb.slice_by_index(x=x, begin=begin, end=end)
        return x

    x = random(40)
    run = load(tmp_path, build, {"x": x, "begin": ints(1), "end": ints(-2)})
    assert_all_match(run(), [x[12:-24]])


def test_slice_update_leaves_its_operand_alone(tmp_path):
    def build(x, at):
        doubled = mb.mul(x=x, y=2.0)
        row = mb.slice_update(
            x=doubled,
            update=np.ones((2, 2), np.float32),
            begin=mb.concat(values=[[0], at, [3]], axis=0),
            end=[2, 0, 0],
            stride=[1, 1, -2],
            squeeze_mask=[False, True, False],
        )
        return mb.add(x=row, y=doubled), row

    run = load(tmp_path, build, {"x": X, "at": ints(1)})
    for at in (1, -1):
        updated = 2 * X
        updated[:, at, 3:0:-2] = 1
        assert_all_match(run(at=ints(at)), [updated + 2 * X, updated])
    with pytest.raises(pippin.Error, match=r"slice_update .*out of range"):
        run(at=ints(3))


def test_only_the_branch_that_is_taken_runs(tmp_path):
    weight = random(5, 4)

    def build(x, at):
        shared = mb.exp(x=x)
        return mb.cond(
            pred=mb.less(x=mb.squeeze(x=at), y=3),
            _true_fn=lambda: (mb.gather(x=shared, indices=at, axis=1), mb.identity(x=x)),
            _false_fn=lambda: (
                mb.slice_by_size(x=x, begin=[0, 0, 0], size=[2, 1, 4]),
                mb.matmul(x=mb.linear(x=shared, weight=weight), y=weight),
            ),
        )

    run = load(tmp_path, build, {"x": X, "at": ints(1)})
    assert_all_match(run(), [np.exp(X)[:, 1:2], X])
    assert_all_match(run(at=ints(7)), [X[:, :1], np.exp(X) @ weight.T @ weight])
    with pytest.raises(pippin.Error, match=r"cond .*gather .*the index -9 is out of range"):
        run(at=ints(-9))


def test_loops_nest_and_may_grow_their_values(tmp_path):
    def build(x, turns):
        def count(body, value, limit):
            return mb.while_loop(
                _cond=lambda i, _: mb.less(x=i, y=limit),
                _body=lambda i, carried: (mb.add(x=i, y=1), body(i, carried)),
                loop_vars=(0, value),
            )[1]

        def grow(i, rows):
            return mb.concat(values=[rows, count(lambda _, y: mb.add(x=y, y=x), x, i)], axis=0)

        return mb.mul(x=count(grow, x, mb.squeeze(x=turns)), y=2.0)

    run = load(tmp_path, build, {"x": X, "turns": ints(3)})
    for turns in (3, 0, 1):
        rows = [X] + [X * (i + 1) for i in range(turns)]
        assert_all_match(run(turns=ints(turns)), [2 * np.concatenate(rows)])


def test_an_endless_loop_can_be_interrupted(tmp_path):
    def build(x, step):
        return mb.while_loop(
            _cond=lambda total: mb.less(x=mb.squeeze(x=total), y=5),
            _body=lambda total: mb.add(x=total, y=step),
            loop_vars=(x,),
        )

    run = load(tmp_path, build, {"x": ints(0), "step": ints(2)})
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGUSR1))
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        run(step=ints(0))
    signal.signal(signal.SIGUSR1, previous)
    assert_all_match(run(), [ints(6)])


@pytest.mark.parametrize("elem_shape", [(3, 4), ("rows", 4)], ids=["fixed", "symbolic"])
def test_lists_grow_as_they_are_written(tmp_path, elem_shape):
    def build(x, at):
        items = mb.make_list(init_length=1, elem_shape=elem_shape)
        items = mb.list_scatter(ls=items, indices=[2, 0], value=x)

        def append(i, items):
            twice = mb.mul(x=mb.list_read(ls=items, index=mb.sub(x=i, y=1)), y=2.0)
            return mb.add(x=i, y=1), mb.list_write(ls=items, index=i, value=twice)

        _, items = mb.while_loop(
            _cond=lambda i, _: mb.less(x=i, y=5), _body=append, loop_vars=(3, items)
        )
        return mb.list_gather(ls=items, indices=at), mb.list_length(ls=items)

    run = load(tmp_path, build, {"x": X, "at": ints(4, 0, 1)})
    assert_all_match(run(), [np.stack([4 * X[0], X[1], 0 * X[0]]), np.int32(5)])
    with pytest.raises(pippin.Error, match=r"list_gather .*the index 5 is out of range"):
        run(at=ints(0, 0, 5))


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """Writes row `at` of one state, counts even rows in another, and reads a third."""
    specs = [mb.TensorSpec((1, 4), types.fp16), mb.TensorSpec((1,), types.int32)]
    specs += [mb.StateTensorSpec(shape, types.fp16) for shape in [(3, 4), (1,), (4,)]]

    @mb.program(input_specs=specs, opset_version=ct.target.iOS18)
    def program(x, at, rows, calls, offset):
        before = mb.reduce_sum(x=mb.read_state(input=rows), axes=[0], name="before")
        begin = mb.concat(values=[at, [0]], axis=0)
        end = mb.add(x=begin, y=[1, 4])
        updated = mb.slice_update(x=mb.read_state(input=rows), update=x, begin=begin, end=end)
        after = mb.reduce_sum(x=mb.coreml_update_state(state=rows, value=updated), axes=[0])

        def count():
            more = mb.add(x=mb.read_state(input=calls), y=np.float16(1))
            return mb.coreml_update_state(state=calls, value=more)

        is_even = mb.equal(x=mb.mod(x=mb.squeeze(x=at), y=2), y=0)
        mb.cond(pred=is_even, _true_fn=count, _false_fn=lambda: mb.read_state(input=calls))
        return before, mb.add(x=after, y=mb.read_state(input=offset), name="after")

    return save(tmp_path_factory.mktemp("cache"), program)


@pytest.mark.parametrize("device", DEVICES)
def test_a_state_lasts_from_run_to_run(cache, device):
    model = pippin.load(cache, devices=device)
    assert [(spec.name, spec.shape) for spec in model.states] == [
        ("rows", (3, 4)),
        ("calls", (1,)),
        ("offset", (4,)),
    ]
    assert [spec.name for spec in model.inputs + model.outputs] == ["x", "at", "before", "after"]
    state, other = model.new_state(), model.new_state()
    state["offset"][:] = 100
    rows = np.zeros((3, 4), np.float16)
    for turn, at in enumerate([0, 2, 1, 0]):
        before = rows.sum(0)
        rows[at] = np.arange(4) + turn
        results = model.run({"x": rows[at : at + 1].copy(), "at": ints(at)}, state=state)
        assert_all_match(results.values(), [before, rows.sum(0) + 100])
    assert_all_match([state["rows"], state["calls"]], [rows, np.float16([3])])
    assert not any(array.any() for array in other.values())


def test_a_state_is_checked(cache, cli):
    model = pippin.load(cache)
    inputs = {"x": np.ones((1, 4), np.float16), "at": ints(0)}
    for change, message in [
        ({"rows": np.zeros((2, 4), np.float16)}, r'"rows" has shape \[2, 4\]'),
        ({"rows": np.zeros((4, 3), np.float16).T}, "not C-contiguous"),
        ({"extra": np.zeros(1)}, 'no state "extra"'),
    ]:
        with pytest.raises(pippin.Error, match=message):
            model.run(inputs, state=model.new_state() | change)
    with pytest.raises(pippin.Error, match="keeps state between runs, but was given none"):
        model.run(inputs)
    assert [spec["name"] for spec in cli.json("inspect", cache)["states"]] == [
        "rows",
        "calls",
        "offset",
    ]
    assert cli.json("bench", cache, "--runs", 2)["trials"][0]["finite"]
