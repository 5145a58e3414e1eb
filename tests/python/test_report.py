"""`pippin report`, as headless Chromium shows it, and odd names wherever they are printed."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from browser import PROGRAM, Browser
from onnx_builder import make_model, node, random

BLOCKS, ROWS, WIDTH = 6, 64, 32

ODD_NAMES = [
    "</script><script>window.ran = 1</script>",
    "<!--<script>",
    '<img src="x" onerror="window.ran = 1">',
    '=1+1,"two"',
    "@SUM(A1)",
    "-1",
    "*/ oops(); /* \\",
    '"DATA" $& ${x} &amp;',
    "__proto__",
    "one\ntwo\u202e",
    "層 🙂",
]


def residual_net(blocks, width=WIDTH):
    """x + relu(x @ up) @ down, many times over, and then a softmax."""
    nodes, x = [], "x"
    for i in range(blocks):
        nodes += [
            node("MatMul", f"{x} up", f"a{i}", name=f"block{i}/up"),
            node("Relu", f"a{i}", f"b{i}", name=f"block{i}/relu"),
            node("MatMul", f"b{i} down", f"c{i}", name=f"block{i}/down"),
            node("Add", f"c{i} {x}", f"d{i}", name=f"block{i}/skip"),
        ]
        x = f"d{i}"
    weights = {"up": random(width, 4 * width) / width, "down": random(4 * width, width) / width}
    nodes.append(node("Softmax", x, name="scores"))
    return make_model(nodes, {"x": random(ROWS, width)}, weights)


def chain(names, x="x", y="y", rows="rows"):
    values = [x, *(f"{name}'s" for name in names[:-1]), y]
    nodes = [
        onnx.helper.make_node(["Softmax", "Tanh"][i % 2], [values[i]], [values[i + 1]], name)
        for i, name in enumerate(names)
    ]
    model = make_model(nodes, {x: random(2, 8)}, shapes={x: [rows, 8]})
    model.graph.output[0].name = y
    return model


@pytest.fixture(scope="module")
def write(cli, tmp_path_factory):
    def write(model, *options, file="model.onnx"):
        folder = tmp_path_factory.mktemp("report")
        onnx.save(model, folder / file)
        cli("report", folder / file, "-o", folder / "page.html", "--runs", 2, *options)
        return folder / "page.html"

    return write


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if PROGRAM is None:
        pytest.skip("chromium-headless-shell is not installed")
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture(scope="module")
def net(write):
    return write(residual_net(BLOCKS), "--devices=cpu", "--devices=reference")


@pytest.fixture(scope="module")
def split(write):
    return write(residual_net(BLOCKS), "--devices=cpu,reference", "--pin=scores=reference")


@pytest.fixture
def page(browser, net):
    browser.open(net)
    return browser


def data_in(page: Path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.read_text())[1])


def graph_rows(browser):
    return [cells[1] for cells in browser.rows("#graph .rows .row")]


def test_memory_is_what_the_shapes_need(write):
    (trial,) = data_in(write(residual_net(2), "--devices", "cpu", "--no-compare"))["trials"]
    narrow, wide = 4 * ROWS * WIDTH, 16 * ROWS * WIDTH
    live = [step["live_bytes"] for step in trial["steps"]]
    assert live == [wide, wide + narrow, narrow + wide, narrow + wide + narrow, narrow]
    assert max(live) <= trial["memory_bytes"]


def test_edges_cross_stages(split):
    groups = data_in(split)["trials"][0]["groups"]
    assert [group["reads"] for group in groups[:5]] == [[], [0], [0, 1], [2], [2, 3]]
    assert [(group["device"], group["reads"]) for group in groups[-2:]] == [
        ("reference", [2 * BLOCKS]),
        ("", [2 * BLOCKS + 1]),
    ]


def test_the_page_does_not_replace_the_model(cli, tmp_path):
    onnx.save(residual_net(1), model := tmp_path / "model.onnx")
    assert "must end in .html" in cli.error("report", model, "-o", model)
    assert onnx.load(model) == residual_net(1)


def test_a_page_that_cannot_be_saved_is_an_error_at_once(cli, tmp_path):
    output = tmp_path / "absent" / "page.html"
    assert str(output) in cli.error("report", "absent.onnx", "-o", output)
    assert "absent.onnx" in cli.error("report", "absent.onnx", "-o", tmp_path / "page.html")
    assert list(tmp_path.iterdir()) == []


def test_needs_no_other_file_and_draws_every_section(page, net):
    assert page.each("h2") == [
        *("Trials", "Graph", "Source ops", "Roofline", "Memory over time", "Error by depth")
    ]
    assert page.each("section:has(.plot)", "e.id") == ["roofline", "memory", "errors"]
    assert page.requests() == [net.as_uri()]
    assert not re.search("NaN|undefined|null|object", page.each("main", "e.innerHTML")[0])


def test_choosing_a_trial_shows_it(page):
    assert [cells[0] for cells in page.rows("#trials tr")[1:]] == ["cpu", "reference"]
    assert page.each("#graph .key") == ["cpu"]
    page.click("#trials tr:last-child button")
    assert "for a run on reference" in page.each("#summary")[0]
    assert page.each("#graph .key") == ["reference"]


def test_the_graph_folds_repeats_and_fused_ops(page):
    folded = [
        "inputx",
        f"{BLOCKS} repeats of 4 ops in 2 groups, shown once with their times summed",
        "matmulMatMul block0/up+1 Relu",
        "matmulMatMul block0/down+1 Add",
        "rowsSoftmax scores",
        "outputy",
    ]
    assert graph_rows(page) == folded
    page.click("#graph .group .toggler")
    assert graph_rows(page) == [*folded[:3], "MatMul block0/up", "Relu block0/relu", *folded[3:]]
    page.click("#graph .block .toggler")
    assert len(graph_rows(page)) == 6 + 2 * BLOCKS


def test_the_graph_is_coloured_by_device(browser, split):
    browser.open(split)
    legend = browser.each("#graph .key i", "getComputedStyle(e).backgroundColor")
    dots = browser.each("#graph circle", "getComputedStyle(e).stroke")
    assert browser.each("#graph .key") == ["cpu", "reference"]
    assert legend[0] != legend[1]
    assert dots[1:-1] == [legend[0], legend[0], legend[1]]


@pytest.mark.parametrize(
    ("keys", "blocks"),
    [
        ("abcdefg", []),
        ("xababy", []),
        ("xabcabcabcaby", [[1, 3, 3]]),
        ("aaaabaaaabaaaab", [[0, 5, 3]]),
        ("ababababbbbbbb", [[0, 2, 3], [7, 1, 7]]),
    ],
)
def test_finds_the_repeats_that_save_the_most_rows(page, keys, blocks):
    script = f"findRepeats([...'{keys}']).map(b => [b.start, b.period, b.count]).sort()"
    assert page.evaluate(script) == blocks


def test_ops_can_be_searched_and_sorted(page):
    page.type("#ops input", "RELU block3")
    assert [row[1:6] for row in page.rows("#ops .rows .row")] == [
        ["Relu", "block3/relu", "cpu", "matmul", "block3/up"]
    ]
    page.type("#ops input", "add")
    for order in range(BLOCKS), reversed(range(BLOCKS)):
        page.click("#ops .head > :nth-child(3) button")
        assert [row[2] for row in page.rows("#ops .rows .row")] == [f"block{i}/skip" for i in order]


@pytest.mark.parametrize(
    ("section", "fact"), [("roofline", "GFLOP/s"), ("memory", "activations"), ("errors", "its own")]
)
def test_a_plot_names_the_op_under_the_pointer(page, section, fact):
    page.point_at(f"#{section} .plot")
    assert re.match(rf"\w+ (block\d/\w+|scores).*{fact}", page.each("#tip:not([hidden])")[0])


def test_a_narrow_model_shows_where_it_would_overflow(browser, write):
    nodes = [
        node("Mul", "x large", "a", name="grow"),
        node("Mul", "a large", "b", name="too far"),
        node("Div", "b large", "c", name="shrink"),
        node("Div", "c large", name="back"),
    ]
    x = {"x": random(4, 8, dtype=np.float16)}
    browser.open(write(make_model(nodes, x, {"large": np.float16(1000)}), "--devices", "cpu"))
    assert '"too far"' in browser.each("#errors .trouble")[0]
    assert "NaN" not in browser.each("#errors .plot", "e.innerHTML")[0]


def test_a_loop_is_drawn_once_and_timed_in_all_its_turns(browser, write):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (float[2] x) => (float[2] y) {
            n = Constant<value = int64 {5}>()
            [repeat] y = Loop(n, "", x) <body = b (int64 i, bool c, float[2] v)
                                             => (bool more, float[2] w) {
                more = Identity(c)
                [squash] w = Softmax(v)
            }>
        }""")
    page = write(model, "--devices", "cpu")
    (trial,) = data_in(page)["trials"]
    squash = [op["name"] for op in trial["placement"]].index("squash")
    assert sum(step["op"] == squash for step in trial["steps"]) == 5
    browser.open(page)
    assert sum("Softmax squash" in row for row in graph_rows(browser)) == 1
    assert "whileLoop repeat" in graph_rows(browser)


def test_five_thousand_ops_make_a_small_document(browser, write):
    browser.open(write(residual_net(1250, width=4), "--devices", "cpu", "--no-compare"))
    assert browser.each("#ops [role=status]")[0].startswith("5,001 ops")
    assert graph_rows(browser)[1].startswith("1,250 repeats")
    browser.click("#graph .block .toggler")
    browser.each("#graph .list", "(e.scrollTop = e.scrollHeight, e.onscroll())")
    assert graph_rows(browser)[-3] == "matmulMatMul block1249/down+1 Add"
    browser.type("#ops input", "block1249/")
    assert len(browser.rows("#ops .rows .row")) == 4
    assert len(browser.each("*", "0")) < 2000


@pytest.fixture(scope="module")
def odd():
    return chain(ODD_NAMES, x=ODD_NAMES[0], y=ODD_NAMES[2], rows=ODD_NAMES[6])


@pytest.fixture(scope="module")
def odd_page(write, odd):
    return write(odd, file="<b onload=ran=1>&.onnx")


class TestOddNames:
    def test_stay_text_in_the_page(self, browser, odd_page):
        browser.open(odd_page)
        shown = [name.replace("\n", "\\u{a}").replace("\u202e", "\\u{202e}") for name in ODD_NAMES]
        assert sorted(row[2] for row in browser.rows("#ops .rows .row")) == sorted(shown)
        assert browser.each("h1") == ["<b onload=ran=1>&.onnx"]
        assert graph_rows(browser)[0] == "input" + ODD_NAMES[0]
        browser.point_at("#errors .plot")
        assert browser.each("img, main script, [onload]") == []
        assert browser.evaluate("window.ran") is None

    def test_stay_text_in_its_csv(self, browser, odd_page):
        browser.open(odd_page)
        text = browser.download("#ops .action").decode("utf-8-sig")
        rows = list(csv.DictReader(io.StringIO(text, newline="")))
        quoted = ["'" + name if name[0] in "=@-" else name for name in ODD_NAMES]
        assert sorted(row["Name"] for row in rows) == sorted(quoted)
        assert sum(float(row["Share"]) for row in rows) == pytest.approx(1)

    @pytest.mark.parametrize("dialect", ["cuda", "opencl"])
    def test_never_reach_generated_kernels(self, cli, odd, tmp_path, dialect):
        onnx.save(odd, tmp_path / "odd.onnx")
        onnx.save(chain([f"op{i}" for i in range(len(ODD_NAMES))]), tmp_path / "plain.onnx")
        found, plain = (
            cli.json("kernels", tmp_path / name, "--dialect", dialect)["sources"]
            for name in ("odd.onnx", "plain.onnx")
        )
        assert found == plain != []
