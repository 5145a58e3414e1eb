"""`pippin compare`, on models with planted faults."""

import json
import os

import coremltools as ct
import numpy as np
import onnx.parser
import pytest
from coremltools.converters.mil import Builder as mb

from coreml_builder import make_program, save
from onnx_builder import floats, ints, make_model, node, random, run_onnxruntime

X = {"x": random(4, 16)}
WEIGHTS = {f"w{i}": random(3, 16, 16)[i] / 4 for i in range(3)}
TENSORS = "p0 a0 p1 a1 p2 y"


def network(outputs="y", **changed):
    """Three layers. Ops are called dense0, act0 and so on."""
    nodes = []
    for i, (source, result) in enumerate([("x", "a0"), ("a0", "a1"), ("a1", "y")]):
        nodes.append(node("MatMul", f"{source} w{i}", f"p{i}", name=f"dense{i}"))
        nodes.append(node("Tanh", f"p{i}", result, name=f"act{i}"))
    return make_model(nodes, X, WEIGHTS | changed, outputs=outputs)


def wrong(name, by=0.5):
    weight = WEIGHTS[name].copy()
    weight[3, 5] += by
    return {name: weight}


def parse(text):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + text)


def distance(baseline, candidate):
    return pytest.approx(np.linalg.norm(candidate - baseline) / np.linalg.norm(baseline), rel=1e-3)


def found(report):
    return [(finding["kind"], finding["name"]) for finding in report["findings"]]


@pytest.fixture
def saved(tmp_path):
    """Saves a model or a dict of arrays, and returns its path."""

    def store(content):
        path = tmp_path / f"{len(os.listdir(tmp_path))}"
        if isinstance(content, dict):
            np.savez(path, **content)
            return path.with_suffix(".npz")
        onnx.save(content, path.with_suffix(".onnx"))
        return path.with_suffix(".onnx")

    return store


@pytest.fixture
def failing(cli):
    return lambda *words, **more: json.loads(cli.mismatch("compare", *words, "--json", **more))


def test_a_sound_model_agrees_with_the_reference_device(cli, digits, seven):
    report = cli.json("compare", digits, "-i", seven)
    assert "on reference" in report["baseline"]
    assert (report["passed"], report["findings"], report["fused"]) == (True, [], False)
    assert any(0 < row["own_error"] < 1e-3 for row in report["tensors"])
    assert cli("compare", digits, "--fused").endswith("The two sides agree.\n")


def test_a_planted_fp16_overflow_is_named(cli, failing, saved, tmp_path):
    def norm(x):
        loud = mb.mul(x=x, y=np.float16(200), name="loud")
        power = mb.reduce_mean(x=mb.square(x=loud, name="squared"), axes=[1], keep_dims=True)
        return mb.real_div(x=mb.sub(x=power, y=power, name="flat"), y=power)

    x = X["x"].astype(np.float16)
    package, fed = save(tmp_path, make_program(norm, {"x": x})), saved({"x": x})
    assert cli.json("compare", package, "-i", fed)["passed"]
    report = failing(package, "-i", fed, "--precision", "declared")
    assert found(report) == [("overflow", "squared"), ("nan", "flat")]
    row = report["tensors"][1]
    with np.errstate(over="ignore"):
        assert row["candidate"]["infinities"] == np.isinf((x * np.float16(200)) ** 2).sum()
    assert row["baseline"]["peak"] == pytest.approx(((200.0 * x.astype(float)) ** 2).max())
    text = cli.mismatch("compare", package, "-i", fed, "--precision", "declared")
    assert 'square "squared" overflows' in text


def test_a_planted_wrong_weight_is_named_and_later_ops_only_inherit(failing, saved):
    report = failing(saved(network()), saved(network(**wrong("w1"))), "-i", saved(X))
    assert found(report) == [("divergence", "dense1")]
    assert report["findings"][0]["weights"] == [
        {"name": "w1", "error": distance(WEIGHTS["w1"], wrong("w1")["w1"])}
    ]
    good, bad = (run_onnxruntime(network(TENSORS, **w), X) for w in ({}, wrong("w1")))
    for row, baseline, candidate in zip(report["tensors"], good, bad, strict=True):
        error = distance(baseline, candidate)
        split = (error, 0) if row["name"] == "dense1" else (0, error)
        assert (row["error"], row["own_error"], row["inherited_error"]) == (error, *split)


def test_an_error_that_is_magnified_later_is_traced_to_its_source(failing, saved):
    def model(scale):
        nodes = [node("Mul", "x s", "near"), node("Relu", "near", "kept"), node("Sub", "kept c")]
        return saved(make_model(nodes, {"x": floats(1, 1)}, {"s": scale, "c": floats(0.999)}))

    report = failing(model(floats(1)), model(floats(1.00001)), "-i", saved({"x": floats(1, 1)}))
    assert found(report) == [("divergence", "y")]
    assert report["findings"][0]["source"] == "near"
    assert 'magnified most by Sub "y"' in report["findings"][0]["message"]


def test_both_sides_go_on_with_the_same_random_numbers(failing, saved):
    nodes = [
        node("RandomNormalLike", "x", "noise"),
        node("Add", "x noise", "noisy"),
        node("Split", "noisy sizes", "left right", name="cut"),
        node("Mul", "right w"),
    ]
    models = (
        saved(make_model(nodes, X, {"w": floats(w), "sizes": ints(1, 3)}, outputs="left y"))
        for w in (2, 3)
    )
    report = failing(*models)
    assert found(report) == [("divergence", "y")]
    assert [row["error"] for row in report["tensors"]] == [0, 0, 0, pytest.approx(0.5)]
    assert report["notes"][-1].endswith("(1): noise")


def test_the_fused_plan_is_watched_where_its_kernels_store(cli, failing, saved):
    bad = saved(network(**wrong("w1")))
    report = failing(saved(network()), bad, "--fused")
    seen = [[*row["unseen_ops"], row["name"]] for row in report["tensors"]]
    assert seen == [step["ops"] for step in cli.json("profile", bad, "--runs", 1)["steps"]]
    assert found(report) == [("divergence", "act1")]
    assert "can't be seen: dense1" in report["findings"][0]["message"]


def test_a_plan_in_bands_is_watched_too(cli, saved):
    nodes = [node("Conv", "x w", "wide", pads=[1] * 4), node("Conv", "wide v", pads=[1] * 4)]
    weights = {"w": random(32, 1, 3, 3), "v": random(1, 32, 3, 3)}
    model = saved(make_model(nodes, {"x": random(1, 1, 96, 96)}, weights))
    report = cli.json("compare", model, "--fused", "--memory-limit", "512K")
    assert [(row["name"], row["unseen_ops"]) for row in report["tensors"]] == [("y", ["wide"])]


def test_saved_tensors_go_by_the_names_of_tensors_or_ops(cli, failing, saved):
    p0, _, _, a1, _, y = run_onnxruntime(network(TENSORS), X)
    tensors = saved(X | {"p0": p0.astype(np.float64), "act1": a1[None], "y": y, "stray": y})
    report = cli.json("compare", saved(network()), tensors)
    assert [row["name"] for row in report["tensors"]] == ["dense0", "act1", "act2"]
    assert report["notes"] == ["saved, but not among the model's tensors (1): stray"]

    report = failing(saved(network(**wrong("w1"))), tensors)
    assert found(report) == [("divergence", "act1")]
    assert report["tensors"][1]["unseen_ops"] == ["act0", "dense1"]
    assert report["tensors"][2]["own_error"] < 1e-5 < report["tensors"][2]["inherited_error"]


@pytest.mark.parametrize("has_output", [False, True])
def test_tensors_that_share_only_a_name_are_left_out(cli, saved, has_output):
    p0, a0, _, a1, p2, y = run_onnxruntime(network(TENSORS), X)
    tensors = X | {"p0": p0.T, "a0": a0, "p1": random(4, 16), "a1": a1, "p2": p2}
    report = cli.json(
        "compare", saved(network()), saved(tensors | ({"y": y} if has_output else {}))
    )
    assert [row["tensor"] for row in report["tensors"]][:3] == ["a0", "a1", "p2"]
    assert any(note.startswith("left out") and "(2): p0, p1" in note for note in report["notes"])


def test_a_size_that_depends_on_elements_may_differ(failing, saved):
    nodes = [node("Greater", "x bound", "above"), node("NonZero", "above", "at"), node("Neg", "at")]
    models = (saved(make_model(nodes, X, {"bound": floats(bound)})) for bound in (0, 1))
    assert found(failing(*models)) == [("divergence", "above"), ("shape", "at")]


def test_a_package_is_compared_with_its_f16_conversion(failing, tmp_path):
    def grow(x):
        return mb.log(x=mb.exp(x=mb.add(x=x, y=12.0, name="shifted"), name="grown"))

    packages = [
        save(tmp_path / name, make_program(grow, X), pass_pipeline=None, compute_precision=kind)
        for name, kind in [("a", ct.precision.FLOAT32), ("b", ct.precision.FLOAT16)]
    ]
    assert found(failing(*packages, "--precision", "declared")) == [("overflow", "grown")]


def test_a_folder_gives_top1_agreement_and_its_worst_input_is_traced(cli, failing, saved, tmp_path):
    models = network(), network(**wrong("w2", by=4))
    (tmp_path / "inputs").mkdir()
    errors, matches = {}, 0
    for i, x in enumerate(random(6, 4, 16)):
        np.save(tmp_path / f"inputs/{i}.npy", x)
        good, bad = (run_onnxruntime(model, {"x": x})[0] for model in models)
        errors[str(i)] = np.linalg.norm(bad - good) / np.linalg.norm(good)
        matches += (good.argmax(1) == bad.argmax(1)).sum()
    arguments = *map(saved, models), "-i", tmp_path / "inputs"
    report = failing(*arguments)
    assert (report["outputs"][0]["top1_matches"], report["outputs"][0]["rows"]) == (matches, 24)
    assert matches < 24
    assert {row["name"]: row["error"] for row in report["samples"]} == pytest.approx(errors, 1e-3)
    assert report["traced_sample"] == max(errors, key=errors.get)
    assert report["tensors"][-1]["error"] == pytest.approx(max(errors.values()), 1e-3)
    assert f"{matches} of 24" in cli.mismatch("compare", *arguments)


# Each pass is more exact on these inputs than what it replaces.
LOG_SUM = """g (float[2] x) => (float[1] y) {
    peak = ReduceMax(x) shifted = Sub(x, peak) e = Exp(shifted) total = ReduceSum(e) y = Log(total)
}"""
GELU = """g (float[2] x) => (float[2] y)
    <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
    scaled = Div(x, root) curve = Erf(scaled) gate = Add(curve, one) twice = Mul(x, gate)
    y = Mul(twice, half)
}"""


@pytest.mark.parametrize(
    ("text", "x", "name"),
    [(LOG_SUM, floats(0, -15), "log_sums"), (GELU, floats(-5, -5.2), "raise")],
)
def test_the_pass_that_changes_a_result_is_found(cli, failing, saved, text, x, name):
    arguments = saved(parse(text)), "-i", saved({"x": x}), "--passes", "none", "--passes"
    report = failing(*arguments, "all", "--find-pass")
    assert (report["faulty_pass"], report["fused"]) == (name, True)
    assert cli.json("compare", *arguments, "raise_quantized,simplify,precompute")["passed"]


def test_the_fused_plan_is_watched_if_only_the_outputs_differ(failing, saved):
    report = failing(saved(parse(LOG_SUM)), "-i", saved({"x": floats(0, -15)}))
    assert (found(report), report["fused"]) == ([("divergence", "y")], True)
    assert report["notes"] == ["the ops agree when each runs by itself, but the outputs don't"]


def test_no_pass_is_blamed_for_a_wrong_weight(cli, saved):
    text = cli.mismatch("compare", saved(network()), saved(network(**wrong("w0"))), "--find-pass")
    assert text.endswith("No pass is at fault.\n")


def test_a_nan_on_both_sides_counts_only_if_it_reaches_an_output(cli, failing, saved):
    nodes = [node("Sqrt", "x", "root"), node("IsNaN", "root", "bad"), node("Where", "bad x root")]
    assert cli.json("compare", saved(make_model(nodes, X)))["passed"]
    assert found(failing(saved(make_model(nodes, X, outputs="y root")))) == [("nan", "root")]


@pytest.mark.parametrize("flags", [[], ["--fused"]])
def test_loops_branches_and_sizes_that_depend_on_elements_are_followed(failing, saved, flags):
    text = """g (float[n] x, int64[1] axes) => (float[?] y) <int64 turns = {3}, float step = {%s}> {
        at = NonZero(x)
        picked = Gather(x, at)
        shape = Shape(picked)
        ones = ConstantOfShape<value = float[1] {1}>(shape)
        last, all = Loop(turns, "", picked) <body = b (int64 i, bool c, float[1, ?] v)
                                                    => (bool more, float[1, ?] w, float[1, ?] old) {
            more = Identity(c)
            w = Add(v, ones)
            old = Identity(v)
        }>
        moved = Mul(all, step)
        joined = Add(moved, last)
        y = ReduceSum<keepdims = 0>(joined, axes)
    }"""
    fed = saved({"x": floats(1, 0, 2, 0, 3), "axes": ints(0)})
    report = failing(saved(parse(text % 1)), saved(parse(text % 2)), "-i", fed, *flags)
    rows = {row["tensor"]: row for row in report["tensors"]}
    assert (rows["all"]["error"], rows["all"]["candidate"]["shape"]) == (0, [3, 1, 3])
    first = rows[report["findings"][0]["tensor"]]
    assert "moved" in [first["name"], *first["unseen_ops"]]


def test_what_a_gpu_stores_in_f16_is_watched(failing, saved, build_dir, tmp_path):
    nodes = [node("MatMul", "x up", "large"), node("MatMul", "large down")]
    x = {"x": np.full((4, 4), 300, np.float16)}
    weights = {"up": x["x"], "down": np.full((4, 4), 1e-3, np.float16)}
    mock = {"PIPPIN_CUDA_PATH": build_dir / "tests/mock_cuda", "PIPPIN_CACHE_DIR": tmp_path}
    model = saved(make_model(nodes, x, weights))
    report = failing(model, "-i", saved(x), "--devices", "cuda", "--find-pass", **mock)
    assert (found(report), report["faulty_pass"]) == ([("overflow", "large")], "fusion")


def test_names_pair_what_they_can_and_positions_the_rest(cli, failing, saved):
    def model(inputs, outputs, body):
        inputs, outputs = (", ".join(f"float[4] {name}" for name in s) for s in (inputs, outputs))
        return saved(parse(f"g ({inputs}) => ({outputs}) {{ {body} }}"))

    first = model("pq", "ab", "a = Sub(p, q) b = Abs(p)")
    assert cli.json("compare", first, model("qr", "ca", "a = Sub(r, q) c = Abs(r)"))["passed"]
    changed = failing(first, model("pq", "ac", "a = Sub(p, q) c = Neg(p)"))
    assert 'output "c" is held to "b"' in changed["notes"]
    lost = failing(first, model("pq", "a", "a = Sub(p, q)"))
    assert "outputs that the candidate lacks (1): b" in lost["notes"]


@pytest.mark.parametrize(
    ("kind", "fits", "large"), [("int32", 7, 2**32 + 1), ("float16", 0.1, 1e6)]
)
def test_an_input_is_narrowed_only_if_it_fits(cli, saved, kind, fits, large):
    model = saved(parse(f"g ({kind}[1] x) => ({kind}[1] y) {{ y = Neg(x) }}"))
    assert cli.json("compare", model, "-i", saved({"x": [fits]}))["passed"]
    assert "values that don't fit" in cli.error("compare", model, "-i", saved({"x": [large]}))


def test_a_model_in_f32_is_told_where_fp16_would_overflow(cli, saved):
    model = saved(parse("g (float[1] x) => (float[1] y) { big = Mul(x, x) y = Sqrt(big) }"))
    inputs = saved({"x": floats(300)})
    notes = "\n".join(cli.json("compare", model, "-i", inputs, "--precision", "declared")["notes"])
    assert "nothing is rounded" in notes and "reaches 9e+04, which would overflow" in notes


def test_wrong_requests_are_refused(cli, saved):
    model = saved(network())
    for words, message in [
        (["--passes", "fold"], 'no pass "fold"'),
        (["--tolerance", "-1"], "a number of 0 or more"),
        (["--devices", "cpu"] * 3, "only two sides"),
    ]:
        assert message in cli.error("compare", model, *words, status=2)
    assert 'input "x" is missing' in cli.error("compare", model, saved({"y": X["x"]}))
    assert "no tensor with the name" in cli.error("compare", model, saved(X))
    narrow = saved(make_model([node("Relu", "x")], {"x": random(2)}))
    assert 'input "x" has shape' in cli.error("compare", model, narrow)
