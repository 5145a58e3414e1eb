"""`pippin ops`: its results against NumPy and gguf, the tables that it reads, and its reports."""

import csv
import io
import re
import subprocess
from collections import Counter

import numpy as np
import pytest

import ggml_oracle as oracle
from conftest import ROOT

COLUMNS = [
    "backend_name",
    "op_name",
    "op_params",
    "test_mode",
    "supported",
    "error_message",
    "backend_reg_name",
]
CASES = [
    ("SILU", "type=f16,ne_a=[9,3,2,2],v=1"),
    ("SWIGLU", "type=f32,ne_a=[9,3,2,2],v=0,split"),
    ("GET_ROWS", "type=iq1_s,n=256,m=3,r=2,be1=1,be2=1,v=0"),
    ("GET_ROWS", "type=q5_K,n=256,m=3,r=2,be1=1,be2=1,v=0"),
    ("WARP_DRIVE", "factor=9"),
]
SUMS = "MUL_MAT|OUT_PROD|CONV|ROPE|GET_ROWS_BACK|GATED_DELTA_NET|SSM_CONV|SUM_ROWS"
STATUSES = ["supported", "supported", "unsupported", "supported", "unsupported"]


def table(cases=CASES, **dialect):
    text = io.StringIO()
    rows = [["X", op, parameters, "support", "0", "no", "X"] for op, parameters in cases]
    dialect = {"quoting": csv.QUOTE_ALL, "lineterminator": "\n"} | dialect
    csv.writer(text, **dialect).writerows([COLUMNS, *rows])
    return text.getvalue()


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / "cases.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


def cases_of(report):
    (device,) = report["devices"]
    return device["cases"]


def failing(cli, *arguments):
    """What a run prints on each stream, if it reports and then fails."""
    result = subprocess.run([cli.program, "ops", *arguments], capture_output=True, text=True)
    assert result.returncode == 1
    return result.stdout, result.stderr


@pytest.fixture(scope="module")
def tested(cli, tmp_path_factory):
    """Each of Pippin's own cases that passed on the CPU, with what was saved of it."""
    folder = tmp_path_factory.mktemp("ops")
    cases = cases_of(cli.json("ops", "test", "--seed", 1, "--save", folder))
    passed = [case for case in cases if case["status"] == "passed"]
    return [case | {"arrays": dict(np.load(folder / f"{case['line']}.npz"))} for case in passed]


def test_every_supported_case_passes_on_the_cpu(cli, tested):
    supported = [c for c in cases_of(cli.json("ops", "support")) if c["status"] == "supported"]
    assert [case["line"] for case in tested] == [case["line"] for case in supported]
    assert len(tested) > 200


def test_results_are_what_numpy_and_gguf_make_of_the_operands(tested):
    for case in tested:
        arrays, p = case["arrays"], oracle.parse(case["parameters"])
        if p.get("nf", 1) > 1:  # Only the first node's operands are saved.
            continue
        sources = [array for name, array in arrays.items() if name.startswith("src")]
        with np.errstate(over="ignore"):
            expected, name = oracle.evaluate(case["op"], p, sources)
        # The scales of Q1_0 and IQ4_NL come from sums, and may round either way.
        tolerance = 1e-3 if name in ("f16", "q1_0", "iq4_nl") else 2e-5
        typical = np.abs(expected).mean() if re.match(SUMS, case["op"]) else 0.1
        for key in {"result", "result_from_weights"} & set(arrays):
            actual = oracle.decode(arrays[key], name)
            assert actual.shape == expected.shape, case["parameters"]
            np.testing.assert_allclose(
                actual, expected, tolerance, tolerance * typical, err_msg=f"{case['op']} {p}"
            )


def test_each_block_type_decodes_to_the_same_bits_as_in_gguf(tested):
    decoded = set()
    for case in tested:
        p = oracle.parse(case["parameters"])
        if case["op"] == "CPY" and p["type_src"] not in oracle.PLAIN:
            expected = oracle.decode(case["arrays"]["src0"], p["type_src"])
            np.testing.assert_array_equal(case["arrays"]["result"], expected, p["type_src"])
            decoded.add(p["type_src"])
    assert len(decoded) == 16


@pytest.mark.parametrize("name", ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "mxfp4"])
def test_quantising_gives_the_same_bytes_as_gguf(cli, saved, tmp_path, name):
    # Among f16 values there are ties for the largest, and values halfway between two codes.
    parameters = f"type_src=f16,type_dst={name},type_idx=i32,ne=[4096,8,1,1],nr23=[1,1],r=8,v=0"
    cases = saved(table([("SET_ROWS", parameters)]))
    cli("ops", "test", "--cases", cases, "--seed", 2, "--save", tmp_path)
    arrays = np.load(tmp_path / "2.npz")
    kind = oracle.gguf.GGMLQuantizationType[name.upper()]
    expected = oracle.gguf.quantize(arrays["src0"][0, 0].astype(np.float32), kind)
    actual = arrays["result"][0, 0, arrays["src1"].ravel()]
    np.testing.assert_array_equal(actual.reshape(expected.shape), expected)


def test_the_published_matrix_is_not_stale(cli):
    page = (ROOT / "docs/ops.md").read_text()
    present = any(line.startswith("opencl:0") for line in cli("devices").splitlines())
    if not present:
        page = re.sub(r"(?m)^(\|[^|]*\|[^|]*\|)[^|]*\|", r"\1", page)
    devices = ["--device", "cpu"] + ["--device", "opencl"] * present
    matrix = cli("ops", "support", *devices, "--output", "markdown")
    assert page[page.index("| Op |") :] == matrix, "run `make ops-matrix`"


def unquoted(separator):
    return table().replace('","', separator).replace('"', "")


def padded():
    """Unquoted text, after a spreadsheet has spread the parameters over its columns."""
    rows = unquoted(",").splitlines()
    return "".join(row.replace(",", ";") + ";" * (16 - row.count(",")) + "\n" for row in rows)


def in_one_column():
    """After a spreadsheet that expected semicolons has opened it and saved it."""
    text = io.StringIO()
    csv.writer(text, delimiter=";").writerows(csv.reader(io.StringIO(table()), delimiter=";"))
    return text.getvalue()


FORMS = {
    "as written": table(),
    "byte-order mark and CRLF": "\ufeff" + table(lineterminator="\r\n"),
    "carriage returns": table(lineterminator="\r"),
    "fewest quotes": table(quoting=csv.QUOTE_MINIMAL),
    "semicolons": table(delimiter=";"),
    "semicolons and no quotes": unquoted(";"),
    "tabs": unquoted("\t"),
    "commas and no quotes": unquoted(","),
    "padded": padded(),
    "in one column": in_one_column(),
    "title and blank rows": 'Ops of the 5" board,,,,,,\n,,,,,,\n' + table() + "\n,,,,,,\n",
    "two joined": table(CASES[:2]) + table(CASES[2:]),
    "other columns": "OP_PARAMS,op_name\n" + "".join(f"{p},{op}\n" for op, p in CASES).rstrip(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_reads_the_same_after_a_spreadsheet(cli, saved, form):
    cases = cases_of(cli.json("ops", "support", "--cases", saved(FORMS[form])))
    assert [(case["op"], case["parameters"]) for case in cases] == CASES
    assert [case["status"] for case in cases] == STATUSES


@pytest.mark.parametrize(
    ("op", "parameters", "problem"),
    [
        ("ABS", "type=f32,v=0", 'the parameter "ne_a" is missing'),
        ("ABS", "type=f32,ne_a=[1,2,3,4],v=0,w=1", 'the parameter "w" is unknown'),
        ("ABS", "type=f32,type=f16", 'the parameter "type" is repeated'),
        ("ABS", "type=f33,ne_a=[1,2,3,4],v=0", 'there is no type "f33"'),
        ("ABS", "type=f32,ne_a=[1,2,3],v=0", "expected a list of 4 integers of 1 or more"),
        ("ABS", "type=f32,ne_a=[1,2,-3,4],v=0", "expected a list of 4 integers of 1 or more"),
        ("ABS", "type=f32,ne_a=[1,2,3,4,v=0", "expected a list of 4 integers of 1 or more"),
        ("ABS", "type=f32,ne_a=[1,2,3,4],v=yes", "expected 0 or 1 for v"),
        ("ABS", f"type=f32,ne_a=[{2**30},{2**30},{2**30},9],v=1", "more than 2^48"),
        ("abs", "type=f32,ne_a=[1,2,3,4],v=0", "expected an op's name"),
        ("GET_ROWS", "type=q4_0,n=33,m=3,r=2,be1=1,be2=1,v=0", "not whole blocks of q4_0"),
        ("SET_ROWS", "type=f32,type_idx=i32,ne=[4,2,1,1],nr23=[1,1],r=3,v=0", "different rows"),
        ("POOL_1D", "pool_type=max,type_input=f32,ne_input=[4,1,1,1],k0=2,s0=0,p0=0", "for s0"),
        ("POOL_1D", "pool_type=max,type_input=f32,ne_input=[4,1,1,1],k0=5,s0=1,p0=0", "larger"),
        ("MUL_MAT_ID", "type_a=f32,type_b=f32,n_mats=2,n_used=3,b=0,m=1,n=1,k=1", "3 different"),
        ("TOP_K", "type=f32,ne=[3,1,1,1],k=4,ties=0", "a row has only 3"),
        ("SSM_CONV", "type=f32,ne_a=[4,3,1,1],ne_b=[4,2,1,1]", "one window for each channel"),
        ("CONCAT", "type=f32,ne_a=[1,1,1,1],ne_b_d=1,dim=4,v=0", "3 at most"),
    ],
)
def test_an_unreadable_case_is_reported_with_its_line(cli, saved, op, parameters, problem):
    path = saved(table([CASES[0], (op, parameters)]))
    out, errors = failing(cli, "support", "--cases", path, "--output", "csv")
    assert errors.startswith(f"error: {path}: line 3: ") and problem in errors
    rows = list(csv.DictReader(io.StringIO(out)))
    assert [(row["supported"], row["error_message"]) for row in rows] == [("1", "yes"), ("0", "no")]


def test_a_damaged_row_is_reported_and_the_rest_are_tested(cli, saved):
    path = saved(table(CASES[:1]) + '"X","ABS"\n"X","ABS","type=f3')
    out, errors = failing(cli, "test", "--cases", path, "--op", "SILU")
    assert "cpu: of 3 cases, 1 passed, 0 failed, 2 unreadable (seed " in out
    assert "line 3: expected 7 columns, but found 2" in errors
    assert "line 4: a quote is not closed" in errors


def test_an_empty_result_is_not_a_pass(cli, saved):
    path = saved(table([("GET_ROWS", "type=f32,n=4,m=3,r=1,be1=1,be2=1,v=1")]))
    out, errors = failing(cli, "test", "--cases", path)
    assert "0 passed, 1 supported, 0 failed" in out and "nothing was tested" in errors


@pytest.mark.parametrize(("mode", "verb"), [("test", "tested"), ("perf", "timed")])
def test_running_nothing_is_a_failure(cli, saved, mode, verb):
    _, errors = failing(cli, mode, "--cases", saved(table([CASES[2], CASES[4]])))
    assert errors == f"error: nothing was {verb} on cpu\n"
    assert "has no case" in cli.error("ops", mode, "--cases", saved(table([])))
    assert "has no case that matches" in cli.error("ops", mode, "--pattern", "q9")


def test_a_case_too_large_for_the_machine_fails(cli, saved):
    path = saved(table([("ABS", f"type=f32,ne_a=[{2**22},{2**22},1,1],v=0")]))
    out, errors = failing(cli, "test", "--cases", path, "--seed", "5")
    assert "0 passed, 1 failed" in out and "--seed 5" in errors


def test_other_mistakes_are_named(cli, saved, tmp_path):
    assert "no header" in cli.error("ops", "test", "--cases", saved("a,b\n1,2\n"))
    assert "not UTF-8" in cli.error("ops", "test", "--cases", saved(table().encode("utf-16")))
    assert "absent.csv" in cli.error("ops", "test", "--cases", tmp_path / "absent.csv")
    assert 'no case of "RELU7"' in cli.error("ops", "test", "--op", "RELU", "--op", "RELU7")
    assert "not a regular expression" in cli.error("ops", "test", "--pattern", "ne=[")
    assert "one device" in cli.error("ops", "test", "--device", "cpu,reference")
    assert "pippin ops test --help" in cli.error("ops", "test", "--output", "xml", status=2)


def test_a_seed_gives_a_case_the_same_inputs_whatever_else_runs(cli, tested, tmp_path):
    case = next(case for case in tested if case["op"] == "SILU")

    def operand(seed):
        cli("ops", "test", "--op", "SILU", "--seed", seed, "--save", tmp_path)
        return np.load(tmp_path / f"{case['line']}.npz")["src0"]

    assert np.array_equal(operand(1), case["arrays"]["src0"])
    assert not np.array_equal(operand(2), case["arrays"]["src0"])


def test_the_csv_is_llama_cpps_and_reads_back(cli, saved):
    out = cli("ops", "support", "--cases", saved(table()), "--output", "csv")
    assert out.splitlines()[:2] == [
        ",".join(f'"{name}"' for name in COLUMNS),
        '"cpu","SILU","type=f16,ne_a=[9,3,2,2],v=1","support","1","yes","Pippin-cpu"',
    ]
    assert cli("ops", "support", "--cases", saved(out), "--output", "csv") == out


def test_no_cell_of_the_csv_is_a_formula(cli, saved):
    path = saved(table([("ABS", "=1+1"), ("ABS", "@A1")]))
    out, _ = failing(cli, "support", "--cases", path, "--output", "csv")
    assert [row["op_params"] for row in csv.DictReader(io.StringIO(out))] == ["'=1+1", "'@A1"]


def test_the_matrix_tells_full_partial_and_no_support(cli, saved):
    assert cli("ops", "support", "--cases", saved(table()), "--output", "markdown") == (
        "| Op | cpu | Lacks |\n"
        "| --- | --- | --- |\n"
        "| GET_ROWS | partial, 1 of 2 | no decoding of iq1_s |\n"
        "| SILU | full |  |\n"
        "| SWIGLU | full |  |\n"
        "| WARP_DRIVE | none | no translation of WARP_DRIVE |\n"
    )


def test_perf_times_the_chosen_cases(cli):
    arguments = ["--op", "MUL_MAT", "--pattern", "type_a=(q4_0|iq1_s)", "--runs", 3]
    cases = cases_of(cli.json("ops", "perf", *arguments))
    assert Counter(case["status"] for case in cases) == {"supported": 1, "unsupported": 1}
    assert [case["median_ms"] is not None for case in cases] == [True, False]


def test_grad_checks_each_case_that_has_a_gradient(cli, saved):
    cases = [*CASES[:2], ("FLOOR", "type=f32,ne=[9,3,2,2]"), CASES[3]]
    report = cli.json("ops", "grad", "--cases", saved(table(cases)), "--seed", 1)
    outcomes = report["devices"][0]["cases"]
    assert [case["status"] for case in outcomes] == ["passed"] * 3 + ["unsupported"]
    assert 0 < outcomes[1]["error"] < 1e-5
    assert outcomes[3]["remark"] == "no floats to differentiate"


@pytest.mark.parametrize("seed", [4, 7])
def test_grad_holds_far_out_and_on_a_step(cli, seed):
    """These seeds pick elements whose exponential overflows, and the sign of zero."""
    report = cli.json("ops", "grad", "--op", "ELU", "--op", "EXPM1", "--op", "SGN", "--seed", seed)
    assert {case["status"] for case in cases_of(report)} == {"passed"}
