"""`vtc tune`, and compiling with its record. Nothing here depends on which of two things is faster
in real time: records are written by the tests, or tuned in the simulator, which counts."""

import json
import os
import random
from pathlib import Path

import numpy as np
import pytest
from harness import (
    BUILD,
    ROOT,
    assemble,
    both_back_ends,
    check,
    compile_model,
    make_model,
    needs_ptxas,
    node,
    normal,
    reference,
    run,
    save_model,
    save_tensors,
    target_flags,
    tool,
    vtc,
)

INPUTS = ROOT / "test" / "Tuning" / "Inputs"
ONE_THREAD = ["--threads", "1"]
UNLIMITED = ["--budget", "100000"]
CARD = {"target": "sm_80", "device": "Some card", "precision": "tf32", "simulated": False}


def tune(model, folder, *flags, target="cpu", **options):
    """Extends folder/record.json; returns the report and the process."""
    process = vtc(
        *("tune", save_model(model, folder), *target_flags(target), *ONE_THREAD, *UNLIMITED),
        *("-o", folder / "record.json", "--report", folder / "tuned.json", *flags),
        **options,
    )
    return json.loads((folder / "tuned.json").read_text()), process


def read_machines(folder):
    return json.loads((folder / "record.json").read_text())["machines"]


def write_record(folder, machine, entries):
    """Returns the flags that follow it."""
    record = {"format": "vtc-tuning", "version": 1, "machines": [machine | {"entries": entries}]}
    (folder / "record.json").write_text(json.dumps(record))
    return [*ONE_THREAD, "--tuning", folder / "record.json"]


def warnings_of(model, folder, *flags):
    return vtc("compile", save_model(model, folder), "-o", folder / "model.vtc", *flags).stderr


def find_decision(result, name):
    (decision,) = [entry for entry in result.report["decisions"] if entry.get("node") == name]
    return decision


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    tune(make_model([node("Relu", "x", "y")], {"x": normal(4)}, ["y"]), folder)
    return {"cpu": read_machines(folder)[0], "sm_80": CARD, "sm_90": CARD | {"target": "sm_90"}}


def turned_product():
    """The transpose may be read, written or copied."""
    inputs = {"a": normal(40, 16), "w": normal(16, 24), "b": normal(40, 56)}
    nodes = [node("MatMul", "a w", "p"), node("Transpose", "p", "t"), node("MatMul", "t b", "y")]
    return make_model(nodes, inputs, ["y"]), inputs


@pytest.fixture(scope="module")
def transpose_key(tmp_path_factory):
    folder = tmp_path_factory.mktemp("key")
    tune(turned_product()[0], folder, target="sm_80")
    entries = read_machines(folder)[0]["entries"]
    (key,) = [key for key, entry in entries.items() if entry["about"].startswith("t, ")]
    return key


# Tilings


def products(dtype):
    """Products of many kinds, side by side, with ragged edges."""
    inputs, weights, nodes, outputs = {}, {}, [], []

    def add(operator, lhs, rhs, *, constant=True, turned=False, **attributes):
        index = len(outputs)
        x, w, y = f"x{index}", f"w{index}", f"y{index}"
        inputs[x] = normal(*lhs, dtype=dtype, seed=index)
        (weights if constant else inputs)[w] = normal(*rhs, dtype=dtype, seed=index, scale=0.2)
        if turned:
            nodes.append(node("Transpose", w, w := f"t{index}"))
        nodes.extend([node(operator, f"{x} {w}", f"p{index}", **attributes)])
        nodes.append(node("Relu", f"p{index}", y))
        outputs.append(y)

    add("MatMul", (37, 150), (150, 83))
    add("MatMul", (2, 19, 45), (2, 45, 70), constant=False)
    add("MatMul", (2, 300), (300, 130), constant=False)
    add("MatMul", (3, 200), (50, 200), constant=False, turned=True)
    add("MatMul", (33, 70), (41, 70), constant=False, turned=True)
    add("Conv", (1, 9, 13, 21), (14, 9, 3, 3), pads=[1, 1, 1, 1])
    add("Conv", (2, 6, 15, 17), (10, 3, 3, 2), group=2, strides=[2, 2], dilations=[1, 2])
    add("Conv", (1, 20, 9, 11), (18, 20, 1, 1))
    return make_model(nodes, inputs, outputs, weights), inputs


def check_tilings(model, inputs, expected, folder, machine, tilings, **options):
    """Checks that `tilings`, by key, are used and give right results."""
    flags = write_record(folder, machine, {key: {"choice": text} for key, text in tilings.items()})
    flags += options.pop("flags", [])
    result = check(model, inputs, expected, flags=flags, target=machine["target"], **options)
    kernels = {kernel["key"]: kernel for kernel in result.report["kernels"]}
    assert {key: kernels[key]["tiling"] for key in tilings} == tilings
    offers = {key: kernel.get("other_tilings") for key, kernel in kernels.items()}
    return result, {key: others for key, others in offers.items() if others}


@pytest.mark.parametrize(
    "target, dtype, precision",
    [("cpu", np.float32, "tf32"), ("sm_80", np.float32, "tf32"), ("sm_90", np.float16, "tf32"),
     ("sm_80", np.float32, "exact")],
)  # fmt: skip
def test_every_alternative_tiling_is_right(machines, tmp_path, target, dtype, precision):
    model, inputs = products(dtype)
    machine = machines[target] | ({} if target == "cpu" else {"precision": precision})
    arguments = (model, inputs, reference(model, inputs), tmp_path, machine)
    result, offers = check_tilings(*arguments, {}, precision=precision)
    # On a GPU, products of a few rows have a schedule without alternatives.
    assert len(offers) == (8 if target == "cpu" else 6)
    codes = {result.ptx}
    for index in range(max(map(len, offers.values()))):
        tilings = {key: others[index] for key, others in offers.items() if index < len(others)}
        result, further = check_tilings(*arguments, tilings, precision=precision)
        assert target == "cpu" or result.ptx not in codes
        codes.add(result.ptx)

    # A search goes on from the tilings that it adopts.
    generator = random.Random(0)
    for _ in range(3):
        tilings = {key: generator.choice(others) for key, others in further.items()}
        _, further = check_tilings(*arguments, tilings, precision=precision)


@both_back_ends
def test_a_tiling_of_symbolic_rows_suits_every_size(machines, tmp_path, target):
    w = normal(70, 90)
    model = make_model([node("MatMul", "x w", "y")], {"x": normal(1, 70)}, ["y"], {"w": w})
    for value in (model.graph.input[0], model.graph.output[0]):
        value.type.tensor_type.shape.dim[0].dim_param = "rows"

    def check_rows(rows, tilings):
        x = normal(rows, 70)
        arguments = (model, [x], x @ w, tmp_path, machines[target], tilings)
        return check_tilings(*arguments, flags=["--max-dim", "rows=100"])[1]

    ((key, others),) = check_rows(5, {}).items()
    for rows, tiling in zip([1, 2, 67, 100], others, strict=False):
        check_rows(rows, {key: tiling})


@needs_ptxas
def test_alternative_tilings_assemble(tmp_path):
    model, _ = products(np.float16)
    flags = write_record(tmp_path, CARD, {})
    kernels = compile_model(model, target="sm_80", flags=flags).report["kernels"]
    entries = {k["key"]: {"choice": k["other_tilings"][0]} for k in kernels if "other_tilings" in k}
    assert entries
    flags = write_record(tmp_path, CARD, entries)
    assemble(compile_model(model, target="sm_80", flags=flags).ptx, "sm_80")


@both_back_ends
@pytest.mark.parametrize(
    "choice", ["along_m=0 tile_rows=12 tile_vectors=8", "warp_m=16", "read", "a=1 a=2", "a=1e99"]
)
def test_a_tiling_that_does_not_fit_is_passed_over(machines, tmp_path, target, choice):
    model, inputs = turned_product()
    before, offers = check_tilings(model, inputs, None, tmp_path, machines[target], {})
    flags = write_record(tmp_path, machines[target], {key: {"choice": choice} for key in offers})
    assert "warning" in warnings_of(model, tmp_path, "--target", target, *flags)
    assert check(model, inputs, target=target, flags=flags).report == before.report


# Decisions


@both_back_ends
@pytest.mark.parametrize("choice", ["read", "write", "copy"])
def test_a_decision_follows_the_record(machines, transpose_key, tmp_path, target, choice):
    model, inputs = turned_product()
    entry = {"choice": choice, "against": "another", "saving_ns": 1500}
    flags = write_record(tmp_path, machines[target], {transpose_key: entry})
    result = check(model, inputs, target=target, flags=flags)
    assert ("copy" in result.kinds) == (choice == "copy")
    decision = find_decision(result, "t")
    assert decision["virtual"] == (choice == "read")
    assert decision["evidence"] == "measured"
    assert decision["saving_us"] == (-1.5 if choice == "copy" else 1.5)
    assert warnings_of(model, tmp_path, "--target", target, *flags) == ""


def test_explain_gives_the_measurement(transpose_key, tmp_path):
    entry = {"choice": "copy", "against": "read", "saving_ns": 1500}
    flags = write_record(tmp_path, CARD, {transpose_key: entry})
    model = save_model(turned_product()[0], tmp_path)
    text = vtc("explain", model, "--target", "sm_80", *flags).stdout
    assert "'copy' was measured to be 1.500 us faster than 'read'" in text


def test_a_proof_is_the_stronger_evidence(transpose_key, tmp_path):
    entry = {"choice": "read", "against": "copy", "saving_ns": 1500}
    flags = [*write_record(tmp_path, CARD, {transpose_key: entry}), "--prove"]
    decision = find_decision(compile_model(turned_product()[0], target="sm_80", flags=flags), "t")
    assert (decision["evidence"], decision["saving_us"]) == ("proved", 1.5)


def test_names_are_no_part_of_a_key(transpose_key, tmp_path):
    model, _ = turned_product()
    model.graph.node[1].name = "renamed"
    flags = write_record(tmp_path, CARD, {transpose_key: {"choice": "copy"}})
    result = compile_model(model, target="sm_80", flags=flags)
    assert "copy" in result.kinds
    # An entry that was written by hand has measured nothing.
    assert find_decision(result, "renamed")["evidence"] == "estimated"


@pytest.mark.parametrize(
    "option", ["--virtualize=all", "--objective=memory", "--memory-limit=1G"]
)  # fmt: skip
def test_decisions_yield_to_other_goals(transpose_key, tmp_path, option):
    model, _ = turned_product()
    entry = {"about": "t", "choice": "copy", "against": "read"}
    flags = write_record(tmp_path, CARD, {transpose_key: entry})
    report = tmp_path / "report.json"
    message = warnings_of(model, tmp_path, "--target=sm_80", "--report", report, option, *flags)
    assert "1 choice that is passed over" in message
    assert "measured" not in {d["evidence"] for d in json.loads(report.read_text())["decisions"]}


# The search


@pytest.mark.parametrize("option", ["--prove", "--objective=memory", "--memory-limit=1M"])
def test_tuning_goes_with_the_planner_s_other_options(tmp_path, option):
    model, inputs = turned_product()
    report, _ = tune(model, tmp_path, option, target="sm_80")
    assert report["adopted"] and not report["refused"]
    flags = [option, "--tuning", tmp_path / "record.json"]
    check(model, inputs, target="sm_80", flags=flags)
    assert warnings_of(model, tmp_path, *target_flags("sm_80"), *flags) == ""


def test_tuning_on_the_cpu_ends_and_is_not_repeated(tmp_path):
    model, inputs = turned_product()
    report, process = tune(model, tmp_path)
    assert report["complete"] and report["timed"] >= 5 and not report["refused"]
    assert not report["simulated"] and process.stderr == ""
    flags = [*ONE_THREAD, "--tuning", tmp_path / "record.json"]
    check(model, inputs, flags=flags)

    before = (tmp_path / "record.json").read_bytes()
    assert tune(model, tmp_path)[0]["timed"] == 0
    assert (tmp_path / "record.json").read_bytes() == before


def test_kernels_that_run_in_bands_are_told_apart(machines, tmp_path):
    """A decision is judged by the times of the kernels whose keys it changes."""
    nodes, inputs, weights = [], {}, {}
    for name, channels in (("a", 64), ("b", 80)):
        inputs[name] = normal(1, channels, 64, 64)
        weights[f"{name}_filter"] = normal(channels, 1, 3, 3)
        weights[f"{name}_mixer"] = normal(8, channels, 1, 1)
        nodes += [
            node("Conv", f"{name} {name}_filter", f"{name}_wide", group=channels, pads=[1] * 4),
            node("Conv", f"{name}_wide {name}_mixer", f"{name}_out"),
        ]
    model = make_model(nodes, inputs, ["a_out", "b_out"], weights)
    flags = [*write_record(tmp_path, machines["cpu"] | {"threads": 2}, {})[2:], "--threads=2"]
    kernels = compile_model(model, flags=flags).report["kernels"]
    assert len(kernels) == len({kernel["key"] for kernel in kernels} - {""}) == 2


def test_a_budget_that_runs_out_leaves_a_good_record(tmp_path):
    model, inputs = products(np.float32)
    report, process = tune(model, tmp_path, "--budget", "1")
    assert ("more are left" in process.stdout) != report["complete"]
    check(model, inputs, flags=[*ONE_THREAD, "--tuning", tmp_path / "record.json"])


def test_what_a_rehearsal_saves_is_what_a_run_saves(tmp_path):
    model, inputs = turned_product()
    report, process = tune(model, tmp_path, target="sm_80")
    assert report["simulated"] and report["adopted"] and "rehearsal" in process.stderr
    untuned = run(model, inputs, target="sm_80")
    tuned = check(model, inputs, target="sm_80", flags=["--tuning", tmp_path / "record.json"])
    counts = [result.report["simulated"]["warp_instructions"] for result in (untuned, tuned)]
    assert counts[0] - counts[1] == pytest.approx(1000 * report["saving_us"])
    assert "measured" not in {decision["evidence"] for decision in tuned.report["decisions"]}


def softmaxes(columns):
    """Four kernels, each of which needs the one before."""
    names, x = "xabcy", normal(4, columns)
    nodes = [node("Softmax", *names[i : i + 2], axis=i % 2) for i in range(4)]
    return make_model(nodes, {"x": x}, ["y"]), [x]


@pytest.mark.parametrize(("columns", "launches"), [(4, 1), (2048, 4)])
def test_a_chain_is_taken_only_where_it_gains(columns, launches, tmp_path):
    # The simulator charges a chain for the instructions of all its blocks.
    model, inputs = softmaxes(columns)
    report, _ = tune(model, tmp_path, target="sm_80")
    assert report["complete"] and report["timed"] and report["adopted"] == (launches == 1)
    flags = ["--tuning", tmp_path / "record.json"]
    assert check(model, inputs, target="sm_80", flags=flags).report["launches"] == launches
    assert compile_model(model, target="sm_80").report["launches"] == 4
    assert tune(model, tmp_path, target="sm_80")[0]["timed"] == 0


def test_a_recorded_chain_is_followed_or_passed_over(tmp_path):
    model, _ = softmaxes(4)
    tune(model, tmp_path, target="sm_80")
    (key,) = (key for key in read_machines(tmp_path)[0]["entries"] if key.startswith("chains:"))

    def explain(choice, *flags):
        flags = [*flags, "--target=sm_80", *write_record(tmp_path, CARD, {key: {"choice": choice}})]
        return vtc("explain", save_model(model, tmp_path), *flags)

    followed = explain("from 0")
    assert "launches: 1, of which chains: 1" in followed.stdout and followed.stderr == ""
    assert explain("none").stderr == ""
    assert "from kernel 2, but none can start there" in explain("from 2").stderr
    for process in explain("from here"), explain("from 0", "--fusion=basic"):
        assert "passed over" in process.stderr and "chains:" not in process.stdout


def test_a_rehearsal_does_not_pass_for_a_card(transpose_key, tmp_path):
    model, _ = turned_product()
    entry = {"choice": "copy", "against": "read", "saving_ns": 1}
    simulator = CARD | {"device": "VTC simulator (sm_80)", "simulated": True}
    flags = write_record(tmp_path, simulator, {transpose_key: entry})
    rehearsed = compile_model(model, target="sm_80", flags=[*flags, "--simulate"])
    assert find_decision(rehearsed, "t")["evidence"] == "simulated"
    assert "nothing for a card" in warnings_of(model, tmp_path, "--target", "sm_80", *flags)
    real = compile_model(model, target="sm_80", flags=flags)
    assert real.ptx == compile_model(model, target="sm_80").ptx != rehearsed.ptx


def test_the_simulator_is_known_without_the_flag(tmp_path):
    environment = os.environ | {"LD_LIBRARY_PATH": str(BUILD / "lib" / "vtc-sim")}
    model = save_model(turned_product()[0], tmp_path)
    process = vtc("tune", model, "--target=sm_80", cwd=tmp_path, env=environment, status=1)
    assert "use --simulate" in process.stderr
    assert not (tmp_path / "model.tuning.json").exists()


def test_an_alternative_that_changes_the_outputs_is_refused(tmp_path):
    # The large terms cancel, so what is left of the others depends on the order of the sum.
    a, b = normal(16, 256), np.ones((256, 16), np.float32)
    a[:, 0], a[:, -1] = 1e8, -1e8
    model = make_model([node("MatMul", "a b", "y")], {"a": a, "b": b}, ["y"])
    flags = ["--inputs", save_tensors([a, b], tmp_path / "inputs"), "--precision=exact"]
    report, process = tune(model, tmp_path, *flags, target="sm_80")
    assert report["refused"] and "differs from the untuned one" in process.stderr
    options = {"target": "sm_80", "precision": "exact"}
    untuned = run(model, [a, b], **options).outputs
    check(model, [a, b], untuned, flags=["--tuning", tmp_path / "record.json"], **options)

    (tmp_path / "record.json").unlink()
    assert not tune(model, tmp_path, *flags, "--tolerance=1e9", target="sm_80")[0]["refused"]


def test_outputs_that_show_nothing_earn_a_warning(tmp_path):
    nodes = [node("Sub", "x x", "zero"), node("Log", "zero", "y")]
    _, process = tune(make_model(nodes, {"x": normal(4)}, ["y"]), tmp_path)
    assert "no element of output 'y' is finite" in process.stderr


def test_donations_and_weight_inputs(tmp_path):
    inputs = {"x": normal(24, 40), "w": normal(40, 56), "sum": normal(24, 56)}
    model = make_model([node("MatMul", "x w", "p"), node("Add", "sum p", "y")], inputs, ["y"])
    flags = ["--donate", "sum=y", "--weight-input", "w"]
    report, _ = tune(model, tmp_path, *flags, target="sm_80")
    assert report["adopted"] and not report["refused"]
    flags += [*target_flags("sm_80"), "--tuning", tmp_path / "record.json"]
    assert warnings_of(model, tmp_path, *flags) == ""


# The file


def test_a_record_is_extended(machines, tmp_path):
    other = {"kernel:0": {"choice": "a=1", "tried": [], "later": [1]}, "later:1": {"tried": []}}
    simulator = CARD | {"device": "VTC simulator (sm_80)", "simulated": True, "later": {"a": 1}}
    sections = [CARD | {"entries": other}, simulator | {"entries": other}]
    record = {"format": "vtc-tuning", "version": 1, "later": None, "machines": sections}
    (tmp_path / "record.json").write_text(json.dumps(record))
    tune(turned_product()[0], tmp_path, target="sm_80")

    extended = json.loads((tmp_path / "record.json").read_text())
    entries = extended["machines"][1]["entries"]
    assert len(entries) > len(other)
    extended["machines"][1]["entries"] = {key: entries[key] for key in other}
    assert extended == record
    assert not list(tmp_path.glob("*.tmp"))


@pytest.mark.parametrize("change", [{"device": "Another processor"}, {"threads": 3}, CARD])
def test_another_machine_s_entries_are_passed_over(machines, transpose_key, tmp_path, change):
    model, _ = turned_product()
    flags = write_record(tmp_path, machines["cpu"] | change, {transpose_key: {"choice": "copy"}})
    assert "it has nothing for" in warnings_of(model, tmp_path, "--target", "cpu", *flags)
    assert compile_model(model, flags=flags).kinds == compile_model(model).kinds


def test_an_empty_record_changes_no_code(tmp_path):
    model, _ = products(np.float32)
    tuned = compile_model(model, target="sm_80", flags=write_record(tmp_path, CARD, {}))
    assert tuned.ptx == compile_model(model, target="sm_80").ptx


@pytest.mark.parametrize(
    "encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_record_of_version_1_still_holds(machines, tmp_path, encoding, newline):
    text = (INPUTS / "version-1.json").read_text()
    simulated, measured = json.loads(text)["machines"]
    record = tmp_path / "record.json"
    record.write_text(
        text.replace(measured["device"], machines["cpu"]["device"]), encoding, newline=newline
    )
    a, b = normal(24, 40), normal(40, 56)
    arguments = (INPUTS / "model.mlir", [a, b], [a @ b, np.exp(a).T])
    flags = [*ONE_THREAD, "--tuning", record]

    decision = find_decision(check(*arguments, flags=flags), "turned")
    assert (decision["evidence"], decision["saving_us"]) == ("measured", -0.1)
    kernels = check(*arguments, target="sm_80", flags=flags).report["kernels"]
    (product,) = [kernel for kernel in kernels if kernel["kind"] == "matmul"]
    assert product["tiling"] == simulated["entries"][product["key"]]["choice"]


def test_a_stale_tiling_is_tuned_anew(tmp_path):
    record = json.loads((INPUTS / "version-1.json").read_text())
    entry = record["machines"][0]["entries"]["kernel:d43abd9987231117"]
    entry["choice"] = "warp_m=7"
    (tmp_path / "record.json").write_text(json.dumps(record))
    report, process = tune(INPUTS / "model.mlir", tmp_path, target="sm_80")
    assert "'warp_m=7' no longer fits" in process.stderr and report["timed"]
    flags = [*target_flags("sm_80"), "--tuning", tmp_path / "record.json"]
    assert warnings_of(INPUTS / "model.mlir", tmp_path, *flags) == ""


def with_entry(entry):
    machine = CARD | {"entries": {"kernel:0": entry}}
    return json.dumps({"format": "vtc-tuning", "version": 1, "machines": [machine]})


DAMAGED = {
    "has version 2, but this release reads only up to 1": '{"format": "vtc-tuning", "version": 2}',
    '"version" is not a positive integer': '{"format": "vtc-tuning", "version": "1"}',
    '"format" is not "vtc-tuning"': '{"kernels": []}',
    "missing value at record.machines": '{"format": "vtc-tuning", "version": 1}',
    "Unterminated string": with_entry({})[:40],
    "nest too deeply": "[" * 100000,
    "expected string at record.machines[0].entries.kernel:0.choice": with_entry({"choice": 1}),
    "expected object at record.machines[0].entries.kernel:0": with_entry([]),
    "expected a time from 0 to a day": with_entry({"saving_ns": -1}),
}


@pytest.mark.parametrize("message", DAMAGED)
def test_a_damaged_record_is_refused_and_kept(tmp_path, message):
    record = tmp_path / "record.json"
    record.write_text(DAMAGED[message])
    for command, option in [("compile", "--tuning"), ("tune", "-o")]:
        process = vtc(command, INPUTS / "model.mlir", option, record, cwd=tmp_path, status=1)
        assert message in process.stderr and "record.json" in process.stderr
    assert list(tmp_path.iterdir()) == [record]
    assert record.read_text() == DAMAGED[message]


def test_bad_commands(tmp_path):
    model = save_model(turned_product()[0], tmp_path).name
    write_record(tmp_path, CARD, {})
    vtc("compile", model, cwd=tmp_path)
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for status, message, arguments in [
        (1, "cannot read the tuning record 'none'", f"compile {model} --tuning none"),
        (1, "overwrite the tuning record", f"compile {model} --tuning record.json -o record.json"),
        (1, "overwrite the tuning record", f"tune {model} -o record.json --report record.json"),
        (1, "would overwrite the model", f"tune {model} -o {model}"),
        (1, "cannot write 'none/record.json'", f"tune {model} -o none/record.json"),
        (1, "cannot read the tuning record '.'", f"tune {model} -o ."),
        (1, "is an artifact", "tune model.vtc"),
        (2, "not a number from 1", f"tune {model} --budget 0"),
        (2, "not an option of 'compile'", f"compile {model} --budget 1"),
        (2, "extends one record", f"tune {model} -o a --tuning b"),
    ]:
        assert message in vtc(*arguments.split(), cwd=tmp_path, status=status).stderr
    assert "no compiler" in tool("vtc-run", "tune", model, status=2).stderr
    assert files == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_the_record_is_named_after_the_model_or_by_tuning(tmp_path):
    model = save_model(make_model([node("Relu", "x", "y")], {"x": normal(4)}, ["y"]), tmp_path)
    vtc("tune", model, "--target=cpu", cwd=tmp_path)
    Path(tmp_path, "empty").touch()
    vtc("tune", model, "--target=cpu", "--tuning=empty", cwd=tmp_path)
    assert (tmp_path / "empty").read_text() == (tmp_path / "model.tuning.json").read_text() != ""
