"""The simulator as a driver: refused modules, limits, counters, graphs and outside kernels."""

import json
import os
import re
import subprocess
import sys
from ctypes import byref, c_int, c_size_t, c_void_p

import pytest
from harness import SHARED, needs_shared
from outside_kernels.cases import CASES, write_cases
from simulator import (
    LIBRARY,
    allocate,
    call,
    context,
    counters,
    create,
    download,
    kernel,
    launch,
    library,
    load,
    reports,
    start,
    words,
)

INCREMENT = kernel("ld.global.u32 %r0, [%word0]; add.u32 %r0, %r0, 1; st.global.u32 [%word0], %r0;")


def run_cases(folder):
    cases = sorted(path.parent for path in folder.glob("*/launch.json"))
    command = [sys.executable, SHARED / "ptx/run.py", "--driver", LIBRARY, *cases]
    environment = os.environ | {
        "VTC_SIM_LOG": "1",
        "VTC_SIM_DEVICE": "sm_90",
        "VTC_SIM_STRICT": "0",
    }
    process = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert f"{len(cases)} passed, 0 failed" in process.stdout, process.stdout + process.stderr
    faults = [json.loads((case / "launch.json").read_text())["fault"] for case in cases]
    reported = [line.split(": ")[1] for line in process.stderr.splitlines()]
    assert reported == [fault for fault in faults if fault]


@needs_shared
def test_kernels_from_other_compilers():
    run_cases(SHARED / "ptx")


@needs_shared
def test_hopper_kernels_from_triton_and_nvcc(tmp_path):
    write_cases(tmp_path)
    for name, case in CASES.items():
        assert re.search(case.pattern, (tmp_path / name / "kernel.ptx").read_text()), name
    run_cases(tmp_path)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("tex.1d.v4.f32.s32 %r0, %r1;", "unknown instruction"),
        ("add.u32.odd %r0, %r1, %r2;", "unknown or misplaced modifier .odd"),
        ("add.u32 %r0, %r1;", "expected 3 operands, found 2"),
        ("add.u32 %r0, %r1, %r64;", "unknown name '%r64'"),
        ("add.u64 %d0, %d1, %r0;", "'%r0' has 32 bits, not 64"),
        ("fma.f32 %r0, %r0, %r0, %r0;", "expected a rounding modifier"),
        ("ld.global.u32 %r0, [%r1];", "too narrow"),
        ("ld.global.u32 %r0, [tile];", "another state space"),
        ("cp.async.cg.shared.global [%s], [%a0], 8;", ".cg copies 16 bytes"),
        ("elect.sync %r0|%p0, -1;", "needs .target sm_90"),
        ("bra NOWHERE;", "unknown label"),
        ("mov.u32 %r0 %r1;", "expected ';', found '%r1'"),
    ],
)
def test_a_module_is_refused_with_the_line(line, reason):
    with context(), reports(f"^invalid_ptx: line 2: .*{reason}"):
        load(kernel("ret;\n" + line))


def test_truncated_text_is_refused():
    text = INCREMENT.rstrip()
    with context():
        for length in range(text.index(".visible") + 1, len(text)):
            with reports("^invalid_ptx"):
                load(text[:length])


@pytest.mark.parametrize(("target", "card"), [("sm_90", "sm_89"), ("sm_90a", "sm_80")])
def test_code_for_a_later_card_is_refused(target, card):
    with reports(f"code for {target} does not run on an {card} card"):
        launch(kernel("", target), card=card)


@pytest.mark.parametrize(
    ("directives", "sizes", "problem"),
    [
        ("", {"block": (32, 33)}, "threads in a block is 1056"),
        ("", {"block": (1, 1, 65)}, "block size z is 65"),
        ("", {"grid": (1, 65536)}, "grid size y is 65536"),
        ("", {"grid": 0}, "grid size x is 0"),
        ("", {"shared": 40 * 1024 + 1}, "dynamic shared memory .* outside 0 to 40960"),
        (".maxntid 64", {"block": 96}, "threads in a block is 96, outside 1 to 64"),
        (".reqntid 64", {"block": 32}, "reqntid"),
    ],
)
def test_launch_limits(directives, sizes, problem):
    with reports(problem):
        launch(kernel("", directives=directives), **sizes)


def test_static_shared_memory_is_limited_to_48_kib():
    with reports("uses 49153 bytes of static shared memory"):
        launch(kernel(".shared .b8 more[40961]; mov.u32 %r0, more;"))


@pytest.mark.parametrize(("card", "kib"), [("sm_80", 163), ("sm_86", 99), ("sm_90", 227)])
def test_dynamic_shared_memory_reaches_the_limit_of_the_card(card, kib):
    size = (kib - 8) * 1024
    ptx = kernel(f"st.shared.u8 [rest+{size - 1}], 0;", globals=".extern .shared .b8 rest[];")
    with context(card):
        function, limit = load(ptx), c_int()
        call("cuDeviceGetAttribute", byref(limit), 97, 0)
        assert limit.value == kib * 1024
        with reports("dynamic shared memory"):
            call("cuFuncSetAttribute", function, 8, size + 1)
        call("cuFuncSetAttribute", function, 8, size)
        start(function, [], shared=size)
        with reports("^shared_out_of_bounds"):
            start(function, [], shared=size - 1)


@pytest.mark.parametrize(("stride", "sectors"), [(0, 1), (4, 4), (8, 8), (-4, 5), (64, 32)])
def test_traffic_is_counted_in_bytes_and_sectors(stride, sectors):
    body = f"mad.wide.s32 %d0, %t, {stride}, %a0; ld.global.u32 %r0, [%d0+128];"
    result = launch(kernel(body + "st.global.u16 [%word1], 1;"), words(1024), 128, grid=2)
    assert (result.global_read_bytes, result.global_write_bytes) == (256, 128)
    assert result.global_sectors == 2 * (sectors + 4)
    assert result.global_used_bytes == 2 * ((128 if stride else 4) + 64)


@pytest.mark.parametrize(
    ("width", "stride", "conflicts"),
    [("u32", 4, 0), ("u32", 0, 0), ("u8", 1, 0), ("u32", 8, 1), ("u32", 128, 31), ("u32", 132, 0),
     ("u64", 8, 0), ("u64", 16, 2), ("v2.u64", 16, 0), ("v2.u64", 128, 28), ("v2.u64", 144, 0)],
)  # fmt: skip
def test_bank_conflicts(width, stride, conflicts):
    value = "{%a0, %a0}" if width == "v2.u64" else "%a0"
    body = f"mad.lo.u32 %r0, %t, {stride}, %s; st.shared.{width} [%r0], {value};"
    assert launch(kernel(body)).shared_bank_conflicts == conflicts


def test_lanes_meet_again_after_a_block_that_is_placed_out_of_line():
    body = """setp.lt.u32 %p0, %t, 5; @%p0 bra ASIDE;
    JOIN: activemask.b32 %r0; st.global.u32 [%word0], %r0; ret;
    ASIDE: bra JOIN;"""
    out = words()
    extra = launch(kernel(body), out).warp_instructions - launch(kernel("")).warp_instructions
    assert (out == 0xFFFFFFFF).all()
    assert extra == 5


def test_a_fault_fails_later_calls_until_the_context_is_released():
    with context():
        with reports("^trap"):
            start(load(kernel("trap;")), [])
        with reports("^trap"):
            call("cuCtxSynchronize")
    launch(INCREMENT, words())


def test_initialisation_follows_copies_fills_and_marks():
    with context():
        function, first, second = load(INCREMENT), allocate(128), allocate(words())
        call("cuMemsetD32_v2", first, 6, c_size_t(31))
        call("cuMemcpyDtoD_v2", second, first, c_size_t(128))
        assert download(second, words()).tolist() == [6] * 31 + [0xFFFFFFFF]
        start(function, [second], block=31)
        call("vtc_sim_mark_uninitialised", c_void_p(second.value + 9), c_size_t(1))
        with reports(r"^uninitialised_global_read.*thread \(2, 0, 0\)"):
            start(function, [second], block=31)


def test_freed_memory_is_out_of_bounds():
    with context():
        address = allocate(words())
        with reports("not inside one allocation"):
            download(address, words(33))
        call("cuMemFree_v2", address)
        allocate(words())
        with reports("^global_out_of_bounds"):
            start(load(INCREMENT), [address])


def test_a_graph_keeps_its_arguments_until_it_is_updated():
    with context():
        function, stream = load(INCREMENT), create("cuStreamCreate", 1)
        first, second = allocate(words()), allocate(words())

        def capture(*addresses):
            call("cuStreamBeginCapture_v2", stream, 0)
            for address in addresses:
                start(function, [address], stream=stream)
            graph = c_void_p()
            call("cuStreamEndCapture", stream, byref(graph))
            return graph

        executable = create("cuGraphInstantiateWithFlags", capture(first), c_size_t(0))
        assert library().vtc_sim_launch_count() == 0
        call("cuGraphLaunch", executable, stream)
        call("cuGraphLaunch", executable, stream)
        outcome = (c_void_p * 3)()
        with reports("nodes have changed"):
            call("cuGraphExecUpdate_v2", executable, capture(first, second), outcome)
        call("cuGraphExecUpdate_v2", executable, capture(second), outcome)
        call("cuGraphLaunch", executable, stream)
        assert (download(first, words())[0], download(second, words())[0]) == (2, 1)
        assert counters(2).kernel == b"test"


def test_allocating_during_a_capture_invalidates_it():
    with context():
        stream = create("cuStreamCreate", 1)
        call("cuStreamBeginCapture_v2", stream, 0)
        with reports("while a stream is capturing"):
            allocate(4)
        with reports("ended the capture"):
            call("cuStreamEndCapture", stream, byref(c_void_p()))
