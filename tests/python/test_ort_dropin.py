"""`pippin.ort`, beside ONNX Runtime itself."""

import json
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pippin
import pytest
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as native
from pippin import ort

import small_models as models
from onnx_builder import assert_matches, make_model, node, random
from small_models import assert_same
from test_onnx_microsoft import ANGLES, HEADS, build, step

BOTH = pytest.mark.parametrize("runtime", [onnxruntime, ort], ids=["theirs", "ours"])
CPU = "CPUExecutionProvider"
FEED = {"b": random(2, 3), "a": random(4, 3)[:2]}


@pytest.fixture
def path(tmp_path):
    return models.saved(tmp_path / "model.onnx", models.sum_and_difference())


def test_ports_and_metadata_are_as_the_file_declares_them():
    inputs = {"x": random(2, 3), "flag": np.array(True), "open": np.ones((1, 1), np.float16)}
    nodes = [node("Concat", "x x", axis=0), node("Not", "flag", "z"), node("Abs", "open", "w")]
    model = make_model(nodes, inputs, shapes={"x": ["past + 1", 3], "open": [None, "?"]})
    del model.graph.output[:]
    model.graph.output.extend(
        helper.make_tensor_value_info(*port)
        for port in [("y", 1, ["(past + 1) * 2", "width"]), ("z", 9, []), ("w", 10, [None, "?"])]
    )
    model.producer_name, model.doc_string, model.model_version = "tests", "A model.", 300
    helper.set_model_props(model, {"character": "a\n \n好\n", "version": "own"})
    theirs, ours = (r.InferenceSession(model.SerializeToString()) for r in (onnxruntime, ort))

    def ports(session):
        return [(p.name, p.type, p.shape) for p in session.get_inputs() + session.get_outputs()]

    assert ports(ours) == ports(theirs)
    for name, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), name)


@BOTH
def test_a_run_takes_lists_views_and_values(runtime, path):
    session = runtime.InferenceSession(path, runtime.SessionOptions(), [(CPU, {"unknown": 1})])
    assert session._model_path == str(path)
    b, a = FEED.values()
    total, difference = session.run(None, {"b": b.tolist(), "a": np.asfortranarray(a)})
    assert_same(total, b + a)
    assert_same(difference, b - a)
    feed = {"b": runtime.OrtValue.ortvalue_from_numpy(b), "a": a}
    (again,) = session.run(["difference"], feed)
    difference[...] = 0
    assert_same(again, b - a)


@BOTH
def test_a_provider_that_is_absent_gets_a_warning(runtime, path):
    with pytest.warns(UserWarning, match="TensorrtExecutionProvider"):
        session = runtime.InferenceSession(path, providers=["TensorrtExecutionProvider", CPU])
    assert session.get_providers() == [CPU]
    session.set_providers([CPU], [{}])
    assert session.get_provider_options() == {CPU: {}}
    with pytest.raises(ValueError):
        session.set_providers([CPU], [{}, {}])


@pytest.mark.parametrize("runtime, errors", [(onnxruntime, native), (ort, ort)])
def test_errors_are_of_the_same_classes(runtime, errors, path):
    with pytest.raises(errors.NoSuchFile):
        runtime.InferenceSession(path.with_name("absent.onnx"))
    for damaged in b"<html>", path.read_bytes()[:40]:
        with pytest.raises(errors.InvalidProtobuf):
            runtime.InferenceSession(models.saved(path.with_name("damaged.onnx"), damaged))
    session = runtime.InferenceSession(path)
    with pytest.raises(ValueError, match="missing"):
        session.run(None, {"a": FEED["a"]})
    for wrong in {"a": np.ones((2, 3))}, {"a": random(2, 4)}, {"a": random(3)}, {"c": random(3)}:
        with pytest.raises(errors.InvalidArgument):
            session.run(None, FEED | wrong)
    with pytest.raises(errors.InvalidArgument, match="product"):
        session.run(["product"], FEED)


def parsed(text):
    header = '<ir_version: 10, opset_import: ["": 21]>'
    return onnx.parser.parse_model(header + text).SerializeToString()


@pytest.mark.parametrize("from_file", [False, True])
def test_axes_that_share_a_name_may_differ(tmp_path, from_file):
    model = parsed("""g (float[n, k] a, float[n, k] b, float[n, n] c) => (float[] y, float[] z) {
        y = Concat<axis = 0>(a, b)
        z = MatMul(c, b)
    }""")
    source = models.saved(tmp_path / "model.onnx", model) if from_file else model
    theirs, ours = onnxruntime.InferenceSession(model), ort.InferenceSession(source)
    copy = pickle.loads(pickle.dumps(ours))
    (tmp_path / "model.onnx").unlink(missing_ok=True)
    for i, j, k in (2, 2, 2), (0, 3, 3), (1, 2, 3), (4, 2, 4), (3, 3, 3), (5, 1, 2):
        feed = {"a": random(i, 4), "b": random(j, 4) + 1, "c": random(k, j)}
        for session in ours, copy:
            for actual, wanted in zip(session.run(None, feed), theirs.run(None, feed), strict=True):
                assert_matches(actual, wanted)
    assert [port.shape for port in ours.get_inputs()] == [["n", "k"], ["n", "k"], ["n", "n"]]
    with pytest.raises(ort.Fail, match="Concat"):
        ours.run(None, feed | {"a": random(2, 5)})


def test_sequences_and_optionals_go_in_and_come_out():
    model = parsed("""g (seq(float[]) s, optional(float[n]) x, float[2] last)
                      => (seq(float[]) longer, optional(float[n]) same, bool has) {
        longer = SequenceInsert(s, last)
        same = Identity(x)
        has = OptionalHasElement(x)
    }""")
    theirs, ours = (runtime.InferenceSession(model) for runtime in (onnxruntime, ort))
    for ports in "get_inputs", "get_outputs":
        mine, wanted = ([(p.type, p.shape) for p in getattr(s, ports)()] for s in (ours, theirs))
        assert mine == wanted
    feed = {"s": [random(3), random(1)], "last": random(2)}
    for optional in {"x": random(4)}, {"x": None}:
        np.testing.assert_equal(ours.run(None, feed | optional), theirs.run(None, feed | optional))
    np.testing.assert_equal(ours.run(None, feed | {"s": []}), [[feed["last"]], None, False])
    for wrong in [np.ones(2)], random(2), None:
        with pytest.raises(ort.InvalidArgument, match='input "s"'):
            ours.run(None, feed | {"s": wrong})
    with pytest.raises(ort.NotImplemented, match="longer"):
        ours.run_with_ort_values(None, feed)


@pytest.mark.parametrize("number", [*range(17, 29)])
def test_small_types_have_the_names_that_onnx_gives_them(number):
    x = np.ones(3, helper.tensor_dtype_to_np_dtype(number))
    model = make_model([node("Identity", "x")], {"x": x})
    session = ort.InferenceSession(model.SerializeToString())
    assert (
        session.get_outputs()[0].type == f"tensor({onnx.TensorProto.DataType.Name(number).lower()})"
    )
    (y,) = session.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(x)})
    assert (y.element_type(), y.numpy().tobytes()) == (number, x.tobytes())


@BOTH
def test_a_loop_without_an_end_is_terminated_and_runs_again(runtime):
    session = runtime.InferenceSession(
        parsed("""g (bool endless, float x) => (float y) <bool go = {1}> {
            y = Loop("", go, x) <body = b (int64 i, bool c, float v) => (bool more, float w) {
                more = Identity(endless)
                w = Neg(v)
            }>
        }""")
    )
    options, x = runtime.RunOptions(), np.array(1, np.float32)
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(Exception, match="Exiting due to terminate flag"):
        session.run(None, {"endless": np.array(True), "x": x}, options)
    options.terminate = False
    assert session.run(None, {"endless": np.array(False), "x": x}, options) == [-1]


def test_what_pippin_lacks_is_refused(path):
    with pytest.raises(ort.Fail, match=r"unsupported ops: NoSuchOp \(1\)") as caught:
        ort.InferenceSession(models.unsupported())
    assert isinstance(caught.value, pippin.Error)
    with pytest.raises(ort.NotImplemented, match="optimized_model_filepath"):
        ort.InferenceSession(path, ort.SessionOptions(optimized_model_filepath="out.onnx"))
    with pytest.raises(ort.NotImplemented, match="cuda"):
        ort.InferenceSession(path).io_binding().bind_output("sum", "cuda")


@BOTH
def test_a_binding_takes_pointers_and_allocates_the_rest(runtime, path):
    session = runtime.InferenceSession(path)
    b, a, total = *FEED.values(), np.zeros((2, 3), np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("b", b)
    binding.bind_input("a", "cpu", 0, np.float32, a.shape, a.ctypes.data)
    binding.bind_output("difference")
    binding.bind_output("sum", "cpu", 0, onnx.TensorProto.FLOAT, (2, 3), total.ctypes.data)
    session.run_with_iobinding(binding)
    assert_same(total, b + a)
    assert_same(binding.copy_outputs_to_cpu()[0], b - a)
    value = binding.get_outputs()[1]
    assert (value.data_ptr(), value.shape()) == (total.ctypes.data, [2, 3])
    assert (value.data_type(), value.element_type()) == ("tensor(float)", 1)


def test_past_and_present_share_a_buffer():
    shapes = {f"x{i}": ["batch", "length", width] for i, width in enumerate([64, 32, 32])}
    shapes |= {f"x{i}": ["batch", 2, "capacity", 16] for i in (3, 4)}
    operands = [*step(1, 0, [1, 1]), *ANGLES]
    model, _ = build("GroupQueryAttention", operands, shapes=shapes, do_rotary=1, **HEADS)

    def decode(runtime):
        session = runtime.InferenceSession(model.SerializeToString())
        binding, caches = session.io_binding(), np.zeros((2, 2, 2, 8, 16), np.float32)
        for length, ends in (4, [4, 4]), (1, [5, 3]), (1, [6, 4]):
            binding.clear_binding_outputs()
            binding.bind_output("y")
            for i, operand in enumerate(step(length, 0, ends)):
                binding.bind_cpu_input(f"x{i}", np.array(operand))
            for past, present, cache in zip(["x3", "x4"], ["keys", "values"], caches, strict=True):
                binding.bind_ortvalue_input(past, runtime.OrtValue.ortvalue_from_numpy(cache))
                binding.bind_output(present, "cpu", 0, np.float32, cache.shape, cache.ctypes.data)
            session.run_with_iobinding(binding)
            yield binding.copy_outputs_to_cpu()[0]
        yield caches

    for ours, theirs in zip(decode(ort), decode(onnxruntime), strict=True):
        assert_matches(ours, theirs)


def test_a_session_can_be_pickled(path):
    session = pickle.loads(pickle.dumps(ort.InferenceSession(path)))
    assert_same(session.run(["sum"], FEED)[0], FEED["b"] + FEED["a"])


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


CLIENT = """
import importlib.metadata, importlib.util, sys
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

assert importlib.util.find_spec("onnxruntime") and importlib.metadata.version("onnxruntime")
session = onnxruntime.InferenceSession(sys.argv[1])
print(type(session).__module__, InvalidArgument.__module__, session._choice.devices)
print(session.run(["sum"], {"a": [[1, 2, 3]], "b": [[1, 1, 1]]})[0])
"""
ANSWER = "pippin.ort._session pippin.ort._errors reference\n[[2. 3. 4.]]\n"


def test_a_script_runs_unchanged_and_keeps_the_installed_tools(tmp_path, path):
    script = tmp_path / "client.py"
    script.write_text(CLIENT + "from onnxruntime.tools.onnx_model_utils import update_onnx_opset")
    assert python("-m", "pippin.ort", "--devices", "reference", script, path) == ANSWER


def test_enabling_reaches_a_module_that_was_imported_before(path):
    start = "import onnxruntime as early, pippin.ort; pippin.ort.enable(devices='reference')"
    end = "assert early.InferenceSession is pippin.ort.InferenceSession"
    assert python("-c", start + CLIENT + end, path) == ANSWER


def test_onnx_runtime_need_not_be_installed(tmp_path, path):
    packages = tmp_path / "packages"
    packages.mkdir()
    for name in "numpy", "numpy.libs", "ml_dtypes":
        (packages / name).symlink_to(Path(np.__file__).parents[1] / name)
    script = tmp_path / "client.py"
    helper_use = """
from onnxruntime.transformers.io_binding_helper import TypeHelper
assert TypeHelper.ort_type_to_numpy_type("tensor(double)").__name__ == "float64"
"""
    script.write_text(CLIENT + helper_use)
    environment = os.environ | {"PYTHONPATH": f"{Path(pippin.__file__).parents[1]}:{packages}"}
    command = "-S", "-m", "pippin.ort", "--devices", "reference", script, path
    assert python(*command, env=environment) == ANSWER


# For f16, ONNX Runtime has widened the original before it looks for a replacement.
@pytest.mark.parametrize("runtime, dtype", [(onnxruntime, "f4"), (ort, "f4"), (ort, "f2")])
def test_an_initializer_can_be_replaced(runtime, dtype, tmp_path):
    x, bias, other = (models.sample(shape, dtype, len(shape)) for shape in [(3, 2), (2,), (1, 2)])
    nodes = [node("Add", "x bias"), node("Neg", "w", "z")]
    shapes = {"x": ["n", 2], "w": ["n", 2]}
    model = make_model(nodes, {"x": x, "w": x}, {"bias": bias}, outputs="y z", shapes=shapes)
    content = model.SerializeToString()
    options, value = runtime.SessionOptions(), runtime.OrtValue.ortvalue_from_numpy(other[0])
    for name in "bias", "absent":
        options.add_initializer(name, value)
    with pytest.raises(Exception, match="already been added"):
        options.add_initializer("bias", value)

    for source in content, models.saved(tmp_path / "model.onnx", content):
        sessions = [runtime.InferenceSession(source, options)]
        if runtime is ort:
            sessions.append(pickle.loads(pickle.dumps(sessions[0])))
        for session in sessions:
            for w in x, x[:1]:  # With the second, the axes that share a name differ.
                assert_same(session.run(["y"], {"x": x, "w": w})[0], x + other)


@pytest.mark.parametrize("array", [models.WEIGHTS[:5], models.WEIGHTS.astype(np.float64)])
def test_a_replacement_must_be_like_its_initializer(array):
    options = ort.SessionOptions()
    options.add_initializer("w", ort.OrtValue.ortvalue_from_numpy(array))
    with pytest.raises(ort.Fail, match=r'"w" is f32\[48, 48\], but its replacement is f'):
        ort.InferenceSession(models.dense_layer(), options)


@BOTH
def test_a_profile_has_each_run_and_its_ops(runtime, tmp_path):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"], "dense")]
    model = models.serialise(nodes, {"x": [2, 48]}, {"y": [2, 48]}, constants={"w": models.WEIGHTS})
    plain, feed = runtime.InferenceSession(model), {"x": random(2, 48)}
    plain.disable_fallback()
    plain.enable_fallback()
    assert plain.end_profiling() == ""

    options = runtime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    session = runtime.InferenceSession(model, options)
    assert session.get_profiling_start_time_ns() > 0
    for _ in range(3):
        assert_same(*session.run(None, feed), *plain.run(None, feed))
    path = Path(session.end_profiling())
    assert list(tmp_path.glob("trace_*")) == [path] and path.suffix == ".json"
    assert session.end_profiling() == ""

    events = json.loads(path.read_text())
    assert "session_initialization" in {event["name"] for event in events}
    runs = [event for event in events if event["name"] == "model_run"]
    ops = [event for event in events if event["name"] == "dense_kernel_time"]
    assert len(runs) == 3
    for whole, op in zip(runs, ops, strict=True):
        assert (op["cat"], op["ph"], op["args"]["op_name"]) == ("Node", "X", "MatMul")
        assert whole["ts"] <= op["ts"] <= whole["ts"] + whole["dur"]


def test_a_profile_follows_loose_axes_and_says_why_it_cannot_be_written(tmp_path):
    x, shapes = random(3, 2), {"x": ["n", 2], "w": ["n", 2]}
    nodes = [node("Neg", "x"), node("Abs", "w", "z")]
    model = make_model(nodes, {"x": x, "w": x}, outputs="y z", shapes=shapes)
    options = ort.SessionOptions(enable_profiling=True, profile_file_prefix=f"{tmp_path}/new/trace")
    session = ort.InferenceSession(model.SerializeToString(), options)
    assert_same(session.run(["z"], {"x": x, "w": x[:1]})[0], abs(x[:1]))
    with pytest.raises(ort.Fail, match=r"cannot write the profile .*No such file"):
        session.end_profiling()
    (tmp_path / "new").mkdir()
    events = json.loads(Path(session.end_profiling()).read_text())
    assert {event["args"]["op_name"] for event in events if event["args"]} == {"Neg", "Abs"}
