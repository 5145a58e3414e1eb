"""Loops, branches, sequences, optionals, functions, and graphs that the inputs decide."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pippin
import pytest

from onnx_builder import DEVICES, assert_matches, floats, ints, load_error, random, run_onnxruntime

HEADER = '<ir_version: 10, opset_import: ["": 21, "own": 1]>'


def parse(text):
    return onnx.parser.parse_model(HEADER + text)


def load(text, **options):
    return pippin.load(parse(text).SerializeToString(), **options)


def assert_same(actual, expected):
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        for one, wanted in zip(actual, expected, strict=True):
            assert_same(one, wanted)
    else:
        assert_matches(actual, expected)


def check(text, *runs):
    """Holds one loaded model to ONNX Runtime in each run, whose inputs are given in order."""
    for device in DEVICES:
        model = load(text, devices=device)
        for values in runs:
            names = [spec.name for spec in model.inputs]
            inputs = {
                name: np.asarray(value) if np.isscalar(value) else value
                for name, value in zip(names, values, strict=True)
            }
            assert_same(list(model.run(inputs).values()), run_onnxruntime(parse(text), inputs))


def test_a_loop_grows_what_it_carries_and_stops_on_its_condition():
    text = """g (int64 n, float[k] x, float bound) => (float[?] grown, float[?] sums) {
        go = Constant<value = bool {1}>()
        grown, sums = Loop(n, go, x) <body = b (int64 i, bool c, float[?] v)
                                            => (bool more, float[?] w, float sum) {
            w = Concat<axis = 0>(v, x)
            sum = ReduceSum<keepdims = 0>(w)
            more = Less(sum, bound)
        }>
    }"""
    x, bound = floats(1, 2), np.float32(14)
    check(text, [2, x, bound], [100, x, bound], [0, x, bound], [3, floats(0), bound])


def test_loops_nest_and_stack_results_whose_size_only_a_run_tells():
    text = """g (int64 n, float[?] x) => (float[?, ?, ?] y) {
        go = Constant<value = bool {1}>()
        y = Loop(n, go) <body = outer (int64 i, bool c) => (bool d, float[?, ?] rows) {
            d = Identity(c)
            rows = Loop(n, go) <body = inner (int64 j, bool e) => (bool f, float[?] row) {
                f = Identity(e)
                both = Mul(i, j)
                factor = Cast<to = 1>(both)
                keep = Cast<to = 9>(x)
                kept = Compress(x, keep)
                row = Mul(kept, factor)
            }>
        }>
    }"""
    check(text, [3, floats(1, 0, 2)], [1, floats(5)])
    assert load(text).run({"n": np.int64(0), "x": floats(1)})["y"].shape == (0, 0, 0)


def test_stacked_results_must_keep_their_shape():
    model = load("""g (int64 n) => (int64[?, ?] y) <int64 z = {0}, int64 o = {1}> {
        y = Loop(n, "") <body = b (int64 i, bool c) => (bool c, int64[?] r) {
            r = Range(z, i, o)
        }>
    }""")
    with pytest.raises(pippin.Error, match=r"shape \[0\] in the first turn, but \[1\]"):
        model.run({"n": np.int64(2)})


def test_an_endless_loop_can_be_cancelled_and_run_again():
    model = load("""g (int64 n, float x) => (float y) {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float v) => (bool c, float w) { w = Neg(v) }>
    }""")
    with pytest.raises(pippin.Cancelled):
        model.run({"n": np.int64(2**62), "x": np.float32(1)}, timeout=0.05)
    assert model.run({"n": np.int64(3), "x": np.float32(1)})["y"] == -1


@pytest.mark.parametrize(
    "draw", ["RandomUniformLike<seed = 1.0>(x)", "Dropout<seed = 1>(x, ratio, is_training)"]
)
def test_a_seed_repeats_a_run_but_not_the_turns_of_its_loops(draw):
    text = """g (float[64] x) => (float[] y) <int64 n = {3}, float ratio = {0.5}> {
        is_training = Cast<to = 9>(n)
        y = Loop(n, "") <body = outer (int64 i, bool a) => (bool a, float[] rows) {
            rows = Loop(n, "") <body = inner (int64 j, bool b) => (bool b, float[] row) {
                row = DRAW
            }>
        }>
    }""".replace("DRAW", draw)
    inputs = {"x": np.ones(64, np.float32)}
    first, second = (load(text, devices=device).run(inputs)["y"] for device in DEVICES)
    assert_matches(first, second)
    assert len(np.unique(first.reshape(9, 64), axis=0)) == 9


def test_scan_takes_any_axis_and_direction():
    text = """g (float[2] s, float[2, t] a, float[t, 2] b) => (float[2] last, float[2, t] all) {
        last, all = Scan(s, a, b) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
            scan_input_directions = [0, 1], scan_output_axes = [1], scan_output_directions = [1],
            body = step (float[2] p, float[2] u, float[2] v) => (float[2] q, float[2] out) {
                scaled = Mul(p, u)
                q = Add(scaled, v)
                out = Neg(q)
            }>
    }"""
    check(text, *([random(2), random(2, t), random(t, 2)] for t in (1, 5)))


SQUEEZE_IF_SINGLE = """g (float[n, k] x) => (float[] y) <int64[1] one = {1}> {
    size = Shape<start = 1>(x)
    is_single = Equal(size, one)
    y = If(is_single) <then_branch = a () => (float[] t) { t = Squeeze(x, one) },
                       else_branch = b () => (float[] e) { e = Identity(x) }>
}"""


def test_branches_on_sizes_may_differ_in_rank():
    check(SQUEEZE_IF_SINGLE, [random(3, 1)], [random(3, 2)], [random(5, 1)], [random(1, 7)])


def test_branches_on_a_flag_may_differ_in_rank_or_in_shape():
    for other in ("ReduceSum<keepdims = 0>(x)", "Concat<axis = 0>(x, x)"):
        text = f"""g (bool c, float[n] x) => (float[] y) {{
            y = If(c) <then_branch = a () => (float[] t) {{ t = Neg(x) }},
                       else_branch = b () => (float[] e) {{ e = {other} }}>
        }}"""
        check(text, [True, random(3)], [False, random(3)], [True, random(4)])


def test_a_branch_may_suit_only_the_sizes_that_it_is_taken_for():
    model = load("""g (float[n] x) => (float[] y) <int64 four = {4}> {
        size = Size(x)
        is_long = Greater(size, four)
        y = If(is_long) <then_branch = a () => (float[] t) { t = Transpose<perm = [1, 0]>(x) },
                         else_branch = b () => (float[] e) { e = Neg(x) }>
    }""")
    with pytest.raises(pippin.Error, match="Transpose"):
        model.run({"x": random(5)})
    assert_matches(model.run({"x": floats(1)})["y"], floats(-1))


FED_AXES = """g (float[2, n, 4] x, int64[?] axes, int64[1] again) => (float[] y) {
    sums = ReduceSum<keepdims = 0>(x, axes)
    y = Unsqueeze(sums, again)
}"""


def test_fed_axes_decide_the_graph():
    x = random(2, 3, 4)
    check(FED_AXES, [x, ints(1), ints(0)], [x, ints(0, -1), ints(1)], [x[:, :2], ints(1), ints(0)])


def test_threads_share_a_model_with_more_graphs_than_it_keeps():
    model, x = load(FED_AXES), random(2, 3, 4)

    def run(i):
        axis, again = i % 6 - 3, i // 6 % 6 - 3
        y = model.run({"x": x, "axes": ints(axis), "again": ints(again)})["y"]
        assert_matches(y, np.expand_dims(x.sum(axis), again))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(100)))


def test_a_model_that_its_inputs_decide_explains_itself():
    model = load(FED_AXES)
    good = {"x": random(2, 3, 4), "axes": ints(1), "again": ints(0)}
    for change, message in [
        ({"axes": ints(7)}, "axis 7 is out of range"),
        ({"axes": floats(1)}, 'input "axes" has type f32'),
        ({"axes": np.zeros(65, np.int64)}, "at most 64 elements"),
        ({"x": random(3, 3, 4)}, r'input "x" has shape \[3, 3, 4\]'),
    ]:
        with pytest.raises(pippin.Error, match=message):
            model.run(good | change)
    with pytest.raises(pippin.Error, match='depends on the elements of input "axes"'):
        model.plan()
    out = {"y": np.empty((1, 2, 4), np.float32)}
    model.run(good, out)
    assert_matches(out["y"][0], good["x"].sum(1))


def test_a_large_input_cannot_decide_the_graph():
    text = """g (float[9, 9] x) => (float[] y) {
        sum = ReduceSum(x)
        axes = Cast<to = 7>(sum)
        y = Unsqueeze(x, axes)
    }"""
    assert "axes: it must be known before a run" in load_error(parse(text))


def test_scales_may_follow_from_sizes():
    text = """g (float[1, 1, h, w] x) => (float[] y) <float[4] wanted = {1, 1, 8, 8}> {
        shape = Shape(x)
        sizes = Cast<to = 1>(shape)
        scales = Div(wanted, sizes)
        y = Resize<mode = "linear">(x, "", scales)
    }"""
    check(text, [random(1, 1, 2, 4)], [random(1, 1, 16, 1)])


def test_an_input_need_not_declare_its_rank():
    check("g (float[] x) => (float[] y) { y = Transpose(x) }", [random(2, 3)], [random(2, 1, 4)])


RAGGED = [random(2, 1, 3), random(2, 4, 3), random(2, 0, 3), random(2, 2, 3)]


def test_a_fed_sequence_is_read_edited_and_joined():
    text = """g (seq(float[2, ?, 3]) s, float[2, ?, 3] x, int64 at)
           => (float[] one, seq(float[]) more, seq(float[]) fewer, float[] joined, int64 n) {
        one = SequenceAt(s, at)
        more = SequenceInsert(s, x, at)
        fewer = SequenceErase(s, at)
        joined = ConcatFromSequence<axis = 1>(more)
        n = SequenceLength(fewer)
    }"""
    check(text, *([RAGGED, random(2, 5, 3), at] for at in (0, 1, 3, -1, -3)))
    model = load(text)
    for sequence, at, message in [
        (RAGGED, 4, "the index 4 is out of range"),
        ([random(2, 1, 3), random(1, 2, 3)], 0, "differ off the axis"),
        ([random(2, 1, 3, 1)], 0, "rank 3"),
        ([ints(1)], 0, "takes float32"),
        (random(2, 1, 3), 0, "must be a list"),
    ]:
        with pytest.raises(pippin.Error, match=message):
            model.run({"s": sequence, "x": random(2, 5, 3), "at": np.int64(at)})


@pytest.mark.parametrize("shape", ["2, 5, 3", "2, t, 3"])
@pytest.mark.parametrize(
    ("split", "join"),
    [
        ("<axis = 1, keepdims = 0>(x)", "axis = -1, new_axis = 1"),
        ("<axis = 1>(x, two)", "axis = 1"),
        ("<axis = -2>(x, lengths)", "axis = 1"),
    ],
)
def test_a_tensor_is_split_and_joined(shape, split, join):
    length = "?" if "t" in shape else "2"
    text = f"""g (float[{shape}] x, int64[{length}] lengths) => (seq(float[]) s, float[] y)
        <int64 two = {{2}}> {{
        s = SplitToSequence{split}
        y = ConcatFromSequence<{join}>(s)
    }}"""
    check(text, [random(2, 5, 3), ints(1, 4)])


def test_a_sequence_of_known_length_costs_no_stage():
    model = load("""g (float[n] a, float[n] b) => (float[] y) <int64 first = {0}> {
        s = SequenceConstruct(a, b)
        t = SequenceInsert(s, b, first)
        u = SequenceErase(t)
        y = ConcatFromSequence<axis = 0>(u)
    }""")
    assert model.outputs[0].shape == ("2*n",)
    assert model.run({"a": floats(1), "b": floats(2)})["y"].tolist() == [2, 1]


def test_an_optional_may_be_empty():
    text = """g (optional(float[2]) x) => (optional(float[2]) same, float[2] y) {
        same = Identity(x)
        has = OptionalHasElement(x)
        y = If(has) <then_branch = a () => (float[2] t) { t = OptionalGetElement(x) },
                     else_branch = b () => (float[2] e) { e = Constant<value = float[2] {7, 8}>() }>
    }"""
    model = load(text)
    assert model.inputs == [pippin.TensorSpec("x", np.dtype("f4"), (2,), is_optional=True)]
    assert_same(list(model.run({"x": floats(1, 2)}).values()), [floats(1, 2)] * 2)
    for inputs in ({}, {"x": None}):
        assert_same(list(model.run(inputs).values()), [None, floats(7, 8)])
    with pytest.raises(pippin.Error, match="the optional is empty"):
        load("g (optional(float) x) => (float y) { y = OptionalGetElement(x) }").run({})


def function(signature, body):
    return f'<domain: "own", opset_import: ["": 21, "own": 1]> {signature} {{ {body} }}'


def test_functions_take_attributes_defaults_and_optional_inputs():
    text = (
        """g (float[n] x, bool c) => (float[n] y) <float top = {0.5}> {
            t = own.Twice<slope = 0.25>(x, top)
            u = own.Leak(t)
            y = own.Maybe(u, c)
        }"""
        + function(
            "Leak <a: float = 2.0> (x, high) => (y)",
            't = LeakyRelu<alpha: float = @a>(x) y = Clip(t, "", high)',
        )
        + function(
            "Twice <slope> (x, high) => (y)",
            "t = own.Leak<a: float = @slope>(x) y = own.Leak<a: float = @slope>(t, high)",
        )
        + function(
            "Maybe (x, c) => (y)",
            """y = If(c) <then_branch = a () => (float[] t) { t = Neg(x) },
                                   else_branch = b () => (float[] t) { t = own.Leak(x) }>""",
        )
    )
    model, x = load(text), floats(-16, 0.25, 3)
    assert model.run({"x": x, "c": np.True_})["y"].tolist() == [2, -0.25, -0.5]
    assert model.run({"x": x, "c": np.False_})["y"].tolist() == [-4, 0.25, 0.5]


def test_functions_cannot_recurse_and_their_unsupported_ops_are_counted():
    main = "g (float x) => (float y) { t = own.F(x) y = own.F(t) }"
    assert "32 levels" in load_error(parse(main + function("F (x) => (y)", "y = own.F(x)")))
    assert "Twist (2)" in load_error(parse(main + function("F (x) => (y)", "y = Twist(x)")))
