"""The properties that benchmarks/gpu_counters.py tabulates, on shapes that simulate quickly."""

import subprocess
import sys

import pytest
from harness import ROOT, SHARED, needs_ptxas, needs_shared

VISION = ["shufflenet_unit_b1", "yolo11n_c3k2_b1", "efficientvit_block_b1"]
DECODERS = {"llama3_8b_layer_tiny_bf16": 5, "gemma2_9b_layer_tiny_bf16": 7}


def tabulate(table, *arguments):
    """From the first cell of each row to its cells by heading."""
    command = [sys.executable, "-B", ROOT / "benchmarks/gpu_counters.py", "--table", table]
    text = subprocess.run([*command, *arguments], check=True, stdout=subprocess.PIPE).stdout
    headings, _, *rows = (line[2:-2].split(" | ") for line in text.decode().strip().splitlines())
    return {row[0]: dict(zip(headings, row, strict=True)) for row in rows}


@pytest.fixture(scope="module")
def workloads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workloads")
    command = [sys.executable, "-B", SHARED / "workloads/materialize.py", *VISION, *DECODERS]
    subprocess.run([*command, "--out", folder], check=True)
    return folder


@needs_shared
@pytest.mark.parametrize("name", VISION)
def test_sectors_are_used_and_banks_do_not_conflict(name, workloads):
    row = tabulate("traffic", workloads / name)[name]
    assert float(row["Sectors used"].rstrip("%")) >= 95
    assert row["Bank conflicts"] == "0"


@needs_shared
@pytest.mark.parametrize("name", DECODERS)
def test_the_launches_of_a_decoder_layer(name, workloads):
    assert int(tabulate("traffic", workloads / name)[name]["Launches"]) == DECODERS[name]


def test_a_view_adds_few_instructions_to_a_matmul():
    rows = tabulate("views", "--size=1024")
    assert len(rows) == 10
    # Lookups come before and after the main loop, and weigh more against this short a sum.
    for name in ("Reads a row gather", "Writes rows at looked-up places"):
        assert float(rows.pop(name)["Of dense"]) <= 1.07
    assert max(float(row["Of dense"]) for row in rows.values()) <= 1.05


@needs_shared
@needs_ptxas
def test_what_ptxas_says_is_found(workloads):
    (row,) = tabulate("assembly", workloads / VISION[0]).values()
    assert (row["Entries"], row["Entries that spill"]) == ("2", "0")
    assert 0 < int(row["Most registers"]) < 256
