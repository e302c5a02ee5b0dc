"""The demonstration, the CPU benchmark and the C example of the docs."""

import importlib.util
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

from harness import BUILD, ROOT, make_model, node, normal, save_model, vtc


def run_script(path, *arguments):
    command = [sys.executable, ROOT / path, *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def test_the_demo_and_the_benchmark_on_the_example(tmp_path):
    printed = run_script("examples/demo.py", BUILD / "bin/vtc", tmp_path)
    assert re.search(r"with virtual tensors .* ms, \d+ kernels, 0 copies", printed)
    assert printed.count("matches the ONNX reference") == 2
    assert ".entry" in (tmp_path / "kernels.ptx").read_text()

    results, page = tmp_path / "results.json", tmp_path / "page.md"
    options = ["--rounds=1", "--seconds=0.05", "--store", tmp_path / "store", "--results", results]
    printed = run_script("benchmarks/cpu.py", tmp_path, *options)
    assert re.search(r"geometric mean[ |]+\d+\.\d+ \| \d+\.\d+", printed)
    [row] = json.loads(results.read_text())["workloads"]
    assert row["flops"] > 0
    assert row["contenders"]["onnxruntime"]["peak_resident_bytes"] > 0
    assert ("OpenVINO on" in printed) == (not importlib.util.find_spec("openvino"))

    page.write_text((ROOT / "docs/performance.md").read_text())
    run_script("benchmarks/cpu_report.py", results, "--page", page)
    assert printed in page.read_text()
    chart = ElementTree.parse(tmp_path / "cpu-times.svg")
    assert tmp_path.name in "".join(chart.getroot().itertext())


def test_the_c_program_in_the_docs(tmp_path):
    source = re.search(r"```c\n(.*?)```", (ROOT / "docs/runtime.md").read_text(), re.DOTALL)[1]
    (tmp_path / "example.c").write_text(source)
    libraries = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lvtc_runtime"]
    command = ["clang-22", "-std=c99", "-Werror", f"-I{ROOT}/include", "example.c", *libraries]
    subprocess.run(command, check=True, cwd=tmp_path)

    model = make_model([node("Relu", "x", "y")], {"x": normal(2, 3)}, ["y"])
    vtc("compile", save_model(model, tmp_path), "--target=cpu", cwd=tmp_path)
    assert subprocess.check_output("./a.out", cwd=tmp_path, text=True) == "0 2\n"


def test_the_cpu_report_compares_times_within_a_round(tmp_path):
    """The machine halves its speed in the third round, between the two turns."""
    rounds = {"auto": [10, 10, 10, 20, 20], "onnxruntime": [15, 15, 30, 30, 30]}
    contenders = {name: {"rounds_ms": x, "median_ms": x[2]} for name, x in rounds.items()}
    row = {"name": "drifting", "group": "models", "contenders": contenders}
    results, page = tmp_path / "results.json", tmp_path / "page.md"
    results.write_text(json.dumps({"processor": "x", "threads": 1, "eager": 0, "workloads": [row]}))
    page.write_text((ROOT / "docs/performance.md").read_text())
    run_script("benchmarks/cpu_report.py", results, "--page", page)
    assert "| drifting | 10 | 30 | 1.50 | 1.50 |" in page.read_text()
