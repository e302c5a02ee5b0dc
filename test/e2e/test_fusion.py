"""The settings of --fusion, shared launches and chains, in the simulator."""

import json
import os
import sys

import numpy as np
import pytest
from harness import (
    ROOT,
    assemble,
    check,
    compile_model,
    load_tensors,
    make_model,
    needs_ptxas,
    node,
    normal,
    run,
    save_model,
    save_tensors,
    tool,
    vtc,
)
from test_estimates import count_requested_bytes
from test_symbolic import Artifact

sys.path.append(str(ROOT / "benchmarks"))
from natural_graphs import Graph
from reduced_models import MODELS, lstm, mmoe

PERSISTENT = ["--fusion=persistent"]


def write(make, folder, **options):
    """Returns the model's path, its inputs, and ONNX Runtime's outputs."""
    graph = Graph()
    graph.save(make(graph, **options), folder)
    return folder / "model.onnx", graph.inputs, load_tensors(folder / "test_data_set_0")


@pytest.mark.parametrize("make", MODELS)
def test_a_reduced_network_is_one_launch_with_the_same_results(make, tmp_path):
    model, inputs, expected = write(make, tmp_path)
    apart = check(model, inputs, expected, target="sm_80")
    chained = run(model, inputs, target="sm_80", flags=PERSISTENT)
    for got, want in zip(chained.outputs, apart.outputs, strict=True):
        np.testing.assert_array_equal(got, want)
    (chain,) = chained.report["chains"]
    assert chain["fits"] and chain["end"] == "the run ends"
    assert (chained.report["launches"], len(apart.kinds)) == (1, chain["kernels"])

    basic = compile_model(model, target="sm_80", flags=["--fusion=basic"]).report
    for key in ("launches", "intermediate_traffic_bytes"):
        assert apart.report[key] <= basic[key]
    requests = [
        sum(k["estimated_bytes"] for k in each["kernels"]) for each in (apart.report, basic)
    ]
    assert requests[0] <= requests[1]


def test_basic_gives_a_norm_and_each_product_a_kernel():
    nodes = [node("LayerNormalization", "x scale", "n")]
    nodes += [node("MatMul", "n v", "y"), node("MatMul", "n w", "z")]
    weights = {"scale": normal(64), "v": normal(64, 32), "w": normal(64, 48)}
    x = normal(1, 64)
    model = make_model(nodes, {"x": x}, ["y", "z"], weights)
    basic = check(model, [x], target="sm_80", flags=["--fusion=basic"])
    assert basic.kinds == ["reduction", "matmul", "matmul"]
    # The norm's result is written once and read twice.
    assert basic.report["intermediate_traffic_bytes"] == 3 * x.nbytes
    assert check(model, [x], target="sm_80").kinds == ["matmul"]


def test_traffic_counts_only_the_points_of_a_map_that_reach_a_buffer():
    # Of 72 sums, 8 go to each end of a buffer of 64, whose middle another kernel fills.
    nodes = [node("MatMul", "x w", "p"), node("Split", "p sizes", "a b c", axis=1)]
    nodes += [node("Tanh", "a", "s"), node("Relu", "b", "z"), node("Sigmoid", "c", "t")]
    nodes += [node("Softmax", "u", "m"), node("Concat", "s m t", "row", axis=1)]
    nodes += [node("Softmax", "row", "y")]
    inputs = {"x": normal(1, 32), "u": normal(1, 48)}
    model = make_model(nodes, inputs, ["y", "z"], {"w": normal(32, 72), "sizes": [8, 56, 8]})
    for mode in ("auto", "all"):
        report = check(model, inputs, target="sm_80", virtualize=mode).report
        assert report["intermediate_traffic_bytes"] == 2 * 64 * 4


def count_kernels(model, inputs, **options):
    """Checks the model under `global`, and returns its kernels under `basic` and `global`."""
    basic = compile_model(model, target=options["target"], flags=["--fusion=basic"])
    return len(basic.kinds), len(check(model, inputs, **options).kinds)


@pytest.mark.parametrize(("target", "dtype"), [("sm_80", np.float32), ("sm_90", np.float16)])
def test_products_of_many_rows_merge_with_their_biases(target, dtype):
    x, nodes, weights = normal(70, 64, dtype=dtype), [], {}
    for seed, (name, columns) in enumerate({"q": 128, "k": 64, "v": 64}.items()):
        nodes += [node("Gemm", f"x w{name} b{name}", name)]
        weights[f"w{name}"] = normal(64, columns, dtype=dtype, seed=seed)
        weights[f"b{name}"] = normal(columns, dtype=dtype, seed=seed)
    model = make_model(nodes, {"x": x}, ["q", "k", "v"], weights)
    assert count_kernels(model, [x], target=target) == (3, 1)


def test_each_step_of_an_lstm_is_one_kernel(tmp_path):
    def count(steps):
        model, inputs, expected = write(lstm, tmp_path / str(steps), steps=steps, width=128)
        return len(check(model, inputs, expected, target="sm_80").kinds)

    layers = 3
    assert count(4) - count(3) == layers


@pytest.mark.parametrize(
    ("target", "dtype", "rows", "hidden"),
    [("sm_80", np.float32, 50, 72), ("sm_80", np.float16, 17, 33), ("sm_90", np.float16, 200, 128)],
)
def test_a_hidden_layer_stays_in_registers(target, dtype, rows, hidden):
    # Keys past the last must weigh nothing, although a sigmoid of their 0 would.
    nodes = [node("Gemm", "x up bias", "h"), node("Sigmoid", "h", "a")]
    nodes += [node("MatMul", "a down", "d"), node("Add", "x d", "y")]
    x, shapes = normal(rows, 64, dtype=dtype), {"up": (64, hidden), "down": (hidden, 64)}
    weights = {name: normal(*shape, dtype=dtype, scale=0.2) for name, shape in shapes.items()}
    # Nor is a low bias a mask.
    weights["bias"] = np.where(np.arange(hidden) < 32, -6e4, normal(hidden)).astype(dtype)
    model = make_model(nodes, {"x": x}, ["y"], weights)
    with np.errstate(over="ignore"):
        assert count_kernels(model, [x], target=target) == (2, 1)


@pytest.mark.parametrize(
    ("size", "stride", "width", "flags"),
    [(3, 2, 136, []), (5, 2, 12, ["--prove"]), (3, 1, 32, ["--shared-memory=8192"])],
)
def test_a_depthwise_convolution_expands_its_own_image(size, stride, width, flags):
    # The padding is zero, and not the activation of a bias.
    nodes = [node("Conv", "x up bias", "wide"), node("Sigmoid", "wide", "a")]
    nodes += [node("Conv", "a filter", "y", group=32, pads=[size // 2] * 4, strides=[stride] * 2)]
    x = normal(2, 8, 7, width)
    weights = {"up": normal(32, 8, 1, 1), "bias": normal(32), "filter": normal(32, 1, size, size)}
    model = make_model(nodes, {"x": x}, ["y"], weights)
    assert count_kernels(model, [x], target="sm_80", flags=flags) == (2, 1)


def test_an_image_that_is_padded_with_ones_is_stored():
    # A block would load the narrow image under the padding, where there is none.
    nodes = [node("Conv", "x up", "wide"), node("Pad", "wide pads one", "padded")]
    nodes += [node("Conv", "padded filter", "y", group=32)]
    weights = {"up": normal(32, 8, 1, 1), "filter": normal(32, 1, 3, 3)}
    weights |= {"pads": [0, 0, 2, 2] * 2, "one": np.float32(1)}
    x = normal(1, 8, 6, 8)
    model = make_model(nodes, {"x": x}, ["y"], weights)
    assert count_kernels(model, [x], target="sm_80") == (2, 2)


def make_mixture(tasks, rows=70, gate="logits{}"):
    """Each task weighs the same experts with a softmax of its own, and has a tower."""
    inputs, nodes = {"x": normal(rows, 8)}, [node("Softmax", "x", "experts", axis=0)]
    inputs |= {f"logits{task}": normal(1, 8, seed=task) for task in range(tasks)}
    for task in range(tasks):
        nodes += [node("Softmax", gate.format(task), f"gate{task}")]
        nodes += [node("Mul", f"experts gate{task}", f"weighed{task}")]
        nodes += [node("ReduceSum", f"weighed{task} axes", f"mixed{task}", keepdims=0)]
        nodes += [node("MatMul", f"mixed{task} tower", f"y{task}")]
        nodes += [node("Add", f"y{task} logits{task}", f"after{task + 1}")]
    nodes.insert(0, node("Identity", "logits0", "after0"))
    weights = {"axes": [1], "tower": normal(rows, 8)}
    return make_model(nodes, inputs, [f"y{task}" for task in range(tasks)], weights), inputs


@pytest.mark.parametrize(("tasks", "saved"), [(3, 2), (6, 4)])
def test_reductions_of_one_tensor_share_its_loads(tasks, saved):
    model, inputs = make_mixture(tasks)
    basic = run(model, inputs, target="sm_80", flags=["--fusion=basic"])
    joined = check(model, inputs, target="sm_80", flags=["--prove"])
    assert len(basic.kinds) - len(joined.kinds) == saved
    traffic = [each.report["intermediate_traffic_bytes"] for each in (basic, joined)]
    reads = [each.report["simulated"]["global_read_bytes"] for each in (basic, joined)]
    assert traffic[0] - traffic[1] == saved * inputs["x"].nbytes <= reads[0] - reads[1]


def test_a_reduction_that_waits_for_another_stays_behind_it():
    model, inputs = make_mixture(3, gate="after{}")
    before, after = count_kernels(model, inputs, target="sm_80")
    assert before == after


@pytest.mark.parametrize(
    ("shape", "axes", "dtype"),
    [
        ((2, 9, 7, 5), [2, 3], np.float16),
        ((3, 50, 13), [1], np.float32),
        ((5, 70000), [1], np.float32),
    ],
)
def test_a_mean_and_the_extremes_are_one_kernel(shape, axes, dtype):
    nodes = [node(f"Reduce{name}", "x axes", name) for name in ("Mean", "Max", "Min")]
    x = normal(*shape, dtype=dtype)
    model = make_model(
        [*nodes, node("Tanh", "Max", "y")], {"x": x}, ["Mean", "y", "Min"], {"axes": axes}
    )
    assert count_kernels(model, [x], target="sm_80") == (3, 1)


def test_a_merged_product_looks_its_rows_up_in_few_blocks():
    nodes = [node("Gather", f"table{i} id{i}", f"field{i}") for i in range(8)]
    nodes += [node("Concat", " ".join(f"field{i}" for i in range(8)), "x", axis=1)]
    nodes += [node("MatMul", f"x w{i}", f"y{i}") for i in range(8)]
    inputs = {f"id{i}": np.array([i]) for i in range(8)}
    weights = {f"table{i}": normal(9, 7, seed=i) for i in range(8)}
    weights |= {f"w{i}": normal(56, 128, seed=i) for i in range(8)}
    model = make_model(nodes, inputs, [f"y{i}" for i in range(8)], weights)
    basic = run(model, inputs, target="sm_80", flags=["--fusion=basic"])
    fused = check(model, inputs, target="sm_80")
    assert fused.kinds == ["matmul"]
    assert count_requested_bytes(fused.report) <= count_requested_bytes(basic.report)


def test_a_team_votes_on_hidden_keys_without_the_rest_of_its_block():
    nodes = [node("MatMul", "q k", "s"), node("Add", "s mask", "m"), node("Softmax", "m", "p")]
    nodes += [node("MatMul", "p v", "a"), node("Softmax", "a", "y", axis=0)]
    mask = np.where(np.arange(128) < 40, 0, np.finfo(np.float32).min).astype(np.float32)
    inputs = {"q": normal(64, 16), "k": normal(16, 128), "v": normal(128, 16), "mask": mask}
    result = check(make_model(nodes, inputs, ["y"]), inputs, target="sm_80", flags=PERSISTENT)
    assert result.report["launches"] == 1 and "barrier.red" in result.ptx


@needs_ptxas
@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_a_chain_assembles_without_spills(target, tmp_path):
    model, inputs, expected = write(mmoe, tmp_path)
    result = check(model, inputs, expected, target=target, flags=PERSISTENT)
    assert "'vtc_chain'" in assemble(result.ptx, target)


def test_more_steps_of_a_recurrence_add_no_code_to_a_chain(tmp_path):
    def compile_steps(steps):
        model, _, _ = write(lstm, tmp_path / str(steps), steps=steps)
        return compile_model(model, target="sm_80", flags=PERSISTENT)

    short, long = compile_steps(8), compile_steps(32)
    assert len(long.kinds) > 3 * len(short.kinds)
    assert long.ptx.count(".func") == short.ptx.count(".func")


@pytest.mark.parametrize(
    ("width", "flags"), [(64, []), (256, []), (256, ["--shared-memory=16384"])]
)
def test_a_recurrence_reads_its_weights_once_if_they_fit(width, flags, tmp_path):
    steps, layers = 6, 3
    model, inputs, expected = write(lstm, tmp_path, steps=steps, width=width)
    apart = check(model, inputs, expected, target="sm_80", flags=flags)
    chained = run(model, inputs, target="sm_80", flags=[*flags, *PERSISTENT])
    np.testing.assert_array_equal(chained.outputs, apart.outputs)
    resident = sum("resident" in kernel for kernel in chained.report["kernels"])
    if flags:
        assert resident == 0
        return
    # The ends of a layer have code of their own, and one step loads the weights.
    assert resident >= layers * (steps - 4)
    assert chained.report["simulated"]["shared_bank_conflicts"] == 0
    # The table and the barriers take some of the saving back.
    sectors = [result.report["simulated"]["global_sectors"] for result in (apart, chained)]
    assert width < 256 or 32 * (sectors[0] - sectors[1]) >= 0.5 * resident * 4 * width * width * 4


def test_an_intermediate_stays_in_shared_memory_until_it_changes():
    x, w = normal(1, 128), normal(128, 128)
    nodes, rows = [node("Softmax", "w", "m0"), node("Softmax", "m0", "m1")], "x"
    for step in range(6):
        nodes += [node("MatMul", f"{rows} m{step // 3}", rows := f"h{step}")]
    model = make_model(nodes, {"x": x, "w": w}, [rows])
    report = check(model, [x, w], target="sm_80", flags=PERSISTENT).report
    products = [kernel for kernel in report["kernels"] if kernel["kind"] == "matmul"]
    assert ["resident" in kernel for kernel in products] == [False, True, True] * 2


def make_branches():
    """Three independent pairs of small kernels with blocks of different sizes. Two split K."""
    inputs = {"a": normal(16, 1024), "b": normal(1, 2048), "c": normal(3, 40)}
    nodes = [node("MatMul", "a v", "p"), node("Softmax", "p", "x")]
    nodes += [node("MatMul", "b w", "q"), node("Softmax", "q", "y")]
    nodes += [node("Softmax", "c", "r"), node("Softmax", "r", "z", axis=0)]
    weights = {"v": normal(1024, 64, scale=0.02), "w": normal(2048, 64, scale=0.02)}
    return make_model(nodes, inputs, ["x", "y", "z"], weights), inputs


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_independent_small_kernels_share_a_launch(target, tmp_path):
    model, inputs = make_branches()
    basic = run(model, inputs, target=target, flags=["--fusion=basic"])
    shared = check(model, inputs, target=target)
    assert basic.report["launches"] == len(basic.kinds)
    assert shared.report["launches"] == shared.ptx.count(".entry") <= 3
    for key in ("global_read_bytes", "global_write_bytes"):
        assert shared.report["simulated"][key] <= basic.report["simulated"][key]
    text = vtc("explain", save_model(model, tmp_path), f"--target={target}").stdout
    assert f"launches: {shared.report['launches']}," in text and "side by side" in text


def test_a_shared_launch_runs_again_and_is_profiled(tmp_path):
    model, inputs = make_branches()
    flags = ["--runs=3", "--profile", "--inputs", save_tensors(inputs, tmp_path / "inputs")]
    flags += ["--target=sm_80", "--simulate", "--report", tmp_path / "report.json"]
    vtc("bench", save_model(model, tmp_path), *flags)
    kernels = json.loads((tmp_path / "report.json").read_text())["kernels"]
    index = next(index for index, kernel in enumerate(kernels) if "shares_launch" in kernel)
    assert kernels[index]["entries"] == kernels[index - 1]["entries"] != []


@pytest.mark.parametrize("fusion", ["global", "persistent"])
def test_the_parts_of_a_concat_are_written_side_by_side(fusion):
    inputs = {name: normal(3, 5 + 2 * seed, seed=seed) for seed, name in enumerate("abc")}
    nodes = [node("Softmax", name, f"{name}s") for name in inputs]
    model = make_model([*nodes, node("Concat", "as bs cs", "y", axis=1)], inputs, ["y"])
    report = check(model, inputs, target="sm_80", flags=[f"--fusion={fusion}"]).report
    assert (len(report["kernels"]), report["launches"]) == (3, 1)
    assert not any(kernel.get("phase") for kernel in report["kernels"])


def test_no_memory_is_spent_on_launches_under_a_limit():
    model, _ = make_branches()
    report = compile_model(model, target="sm_80", flags=["--memory-limit=1MiB"]).report
    assert report["launches"] == len(report["kernels"])


def make_split_products(depth=4096):
    """Two independent products that split K, and so need scratch memory and counters."""
    inputs = {"a": normal(16, depth), "b": normal(16, depth, seed=1)}
    nodes = [node("MatMul", "a w", "p"), node("MatMul", "b w", "q"), node("Softmax", "p", "s")]
    return make_model(nodes, inputs, ["q", "s"], {"w": normal(depth, 64, scale=0.02)}), inputs


def test_independent_kernels_share_a_phase():
    report = check(*make_split_products(), target="sm_80", flags=PERSISTENT).report
    assert [kernel["phase"] for kernel in report["kernels"]] == [0, 0, 1]


def test_a_smaller_card_launches_the_kernels_one_by_one(tmp_path):
    model, inputs = make_split_products(depth=16384)
    artifact, report = tmp_path / "model.vtc", tmp_path / "report.json"
    vtc("compile", save_model(model, tmp_path), "--target=sm_80", "-o", artifact, *PERSISTENT)
    save_tensors(inputs, tmp_path)
    outputs = []
    for card, launches in [("sm_80", 1), ("sm_89", 3)]:
        flags = [f"--inputs={tmp_path}", f"--outputs={tmp_path}", f"--report={report}"]
        environment = os.environ | {"VTC_SIM_DEVICE": card}
        process = tool("vtc-run", "run", artifact, "--simulate", *flags, env=environment)
        assert json.loads(report.read_text())["launches"] == launches
        assert ("do not fit this card" in process.stderr) == (launches > 1)
        outputs.append(load_tensors(tmp_path))
    np.testing.assert_array_equal(*outputs)


def test_a_chain_runs_again_and_needs_no_later_format(tmp_path):
    model, _, _ = write(mmoe, tmp_path)
    artifact = tmp_path / "model.vtc"
    vtc("compile", model, "--target=sm_80", "-o", artifact, *PERSISTENT)
    assert artifact.read_bytes()[8] == 1
    flags = ["--runs=3", "--profile", f"--inputs={tmp_path}/test_data_set_0"]
    tool("vtc-run", "bench", artifact, "--simulate", *flags)


def test_a_chain_serves_all_sizes(tmp_path):
    nodes = [node("MatMul", "x v", "h"), node("Softmax", "h", "p"), node("MatMul", "p v", "y")]
    weights, flags = {"v": normal(64, 64, scale=0.1)}, [*PERSISTENT, "--max-dim=rows=512"]
    artifact = Artifact(tmp_path, "sm_80", nodes, {"x": ("rows", 64)}, ["y"], weights, flags)
    assert json.loads((tmp_path / "report.json").read_text())["launches"] == 1
    for rows in (1, 7, 300):
        artifact.check(rows=rows)


def test_a_bad_index_fails_a_chain(tmp_path):
    model, inputs, _ = write(mmoe, tmp_path)
    save_tensors([np.array([50])] * len(inputs), tmp_path)
    flags = ["--target=sm_80", "--simulate", f"--inputs={tmp_path}", *PERSISTENT]
    assert "index 50 of node" in vtc("run", model, *flags, status=1).stderr


def make_interrupted_model():
    """A product that is large enough for warpgroups, between two pairs of small kernels."""
    nodes = [node("Softmax", "x", "a"), node("Softmax", "a", "b", axis=0)]
    nodes += [node("MatMul", "b w", "product")]
    nodes += [node("Softmax", "product", "c"), node("Softmax", "c", "y", axis=0)]
    x = normal(128, 128, dtype=np.float16, scale=4)
    return make_model(nodes, {"x": x}, ["y"], {"w": x}), x


def test_a_chain_ends_at_a_kernel_that_cannot_join_and_says_why(tmp_path):
    model, x = make_interrupted_model()
    report = check(model, [x], target="sm_90", flags=PERSISTENT).report
    assert report["launches"] == 3
    assert report["kernels"][2]["unchained"] == "it uses the copy engine or warpgroups"
    text = vtc("explain", save_model(model, tmp_path), "--target=sm_90", *PERSISTENT).stdout
    assert "launches: 3, of which chains: 2" in text
    assert "uses the copy engine or warpgroups" in text and "ends: the run ends" in text


def test_the_cpu_ignores_the_setting():
    model, x = make_interrupted_model()
    report = check(model, [x], flags=PERSISTENT).report
    assert (report["chains"], report["launches"]) == ([], len(report["kernels"]))
