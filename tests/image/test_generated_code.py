"""Code in memory that no file is mapped to: a JIT's, and a program's own after it has moved to huge pages."""
import json
import resource
import subprocess

import pytest
from recording import LATER, THREAD, add_trace, branches, recording, sampled_symbols
from tracegen.code import link
from tracegen.elf import Elf
from tracegen.perfdata import Origin
from tracegen.side_files import JITDUMP_HEADER, jit_load, jit_move

HUGE, BIAS, JIT = 2 << 20, 0x7f00_0000_0000, 0x7f0000
NOP = bytes.fromhex("1f2003d5")


def loop(fill):
    return NOP * fill + (0x18000000 - fill).to_bytes(4, "little")


def totals(coretrail, data, *options, **keywords):
    result = json.loads(coretrail("stat", "--json", "-i", data, *options, **keywords).stdout)
    return result["instructions"], result["gaps"]


def record_jit(folder, records, *starts):
    (folder / "jit-100.dump").write_bytes(JITDUMP_HEADER + b"".join(records))
    with recording(folder / "perf.data") as writer:
        writer.mmap(THREAD, "//anon", JIT, 0x1000, 0)
        writer.mmap(THREAD, str(folder / "jit-100.dump"), 0x900000, 0x1000, 0)
        for start in starts:
            add_trace(writer, f"start {start}", "atoms EE")
        writer.sample(LATER, starts[0] + 4)
    return folder / "perf.data"


def test_a_jitdump_gives_code_and_names(coretrail, tmp_path):
    records = [jit_load(JIT + 64, "second", loop(3)), jit_load(JIT, "first", loop(1)) * 2, b"cut short"]
    data = record_jit(tmp_path, records, JIT + 64, JIT)
    coretrail("archive", "--strict", "-i", data, "-o", tmp_path / "archive")
    for source in (data, tmp_path / "archive"):
        assert branches(coretrail, source, "--strict") == {(JIT + 4, JIT), (JIT + 76, JIT + 64)}
        assert sampled_symbols(coretrail, source) == ["second+0x4"]
        assert "second" in coretrail("report", "--strict", "-i", source, "--itrace=i1i").stdout
        (tmp_path / "jit-100.dump").unlink(missing_ok=True)
    assert "jit-100.dump was not found" in coretrail("stat", "-i", data, status=1).stderr


@pytest.mark.parametrize("rival", [jit_load(JIT, "new", loop(2)), jit_load(JIT - 4, "new", loop(1)),
                                   jit_move(JIT + 512, JIT, 8)], ids=["same start", "overlap", "moved"])
def test_an_address_that_held_two_functions_is_a_gap(coretrail, tmp_path, rival):
    records = [jit_load(JIT, "old", loop(1)), jit_load(JIT + 64, "sure", loop(3)), rival]
    assert totals(coretrail, record_jit(tmp_path, records, JIT, JIT + 64)) == (8, 1)


def test_more_files_than_a_process_may_map_or_open(coretrail, tmp_path):
    """Links to one file stand for the files of perf inject --jit."""
    count, code = 70000, link(tmp_path / "jitted.so", "function f\nnop\nb f", "a64", 0x80, {})
    offset = code.code()[0].offset
    for part in range(0, 300):
        (tmp_path / str(part)).symlink_to(".")
    with recording(tmp_path / "perf.data") as writer:
        for index in range(count):
            path = f"{tmp_path}/{index // 300}/{index % 300}/jitted.so"
            writer.mmap(THREAD, path, JIT + 8 * index, 8, offset)
        add_trace(writer, *(packet for index in range(count)
                            for packet in (f"start {JIT + 8 * index}", "atoms E")))
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))}
    assert totals(coretrail, tmp_path / "perf.data", **limit) == (2 * count, 0)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """large(KIND) has a loop at the start of its second huge page, and code on both sides."""
    folder = tmp_path_factory.mktemp("large")
    source = f".global _start\n_start: nop\n.balign {HUGE}\nhot: nop\nb hot\n.skip {HUGE}"
    for kind in ("pie", "shared"):
        subprocess.run(["aarch64-linux-gnu-gcc", "-nostdlib", f"-{kind}", "-x", "assembler", "-", "-o",
                        folder / kind], input=source, text=True, check=True)
    return lambda kind: Elf(folder / kind)


@pytest.mark.parametrize("kind, name, before, size, is_the_file", [
    ("pie", "//anon", 0, 0x1000, True),
    ("pie", "/memfd:text (deleted)", 0, HUGE, True),
    ("shared", "//anon", 0, HUGE, True),
    ("shared", "/anon_hugepage (deleted)", HUGE, 4 * HUGE, True),
    ("shared", "/dev/hugepages/libhugetlbfs.tmp.a1B2c3 (deleted)", 0, 2 * HUGE, True),
    ("shared", "//anon", 0, 0x1000, False),  # a JIT's, after dlclose
    ("pie", "//anon", 0, 4 * HUGE, False),
])
def test_text_that_moves(coretrail, large, tmp_path, kind, name, before, size, is_the_file):
    binary = large(kind)
    text, hot = binary.code()[0].pages(), BIAS + binary.symbols()["hot"]
    with recording(tmp_path / "perf.data") as writer:
        writer.mmap(THREAD, str(binary.path), BIAS + text.address, text.size, text.offset)
        writer.mmap(LATER, name, hot - before, size, 0)
        add_trace(writer, f"start {hot}", "atoms EE", origin=Origin(100, 100, 0, 3))
    if is_the_file:
        assert totals(coretrail, tmp_path / "perf.data") == (4, 0)
    else:
        assert "made at run time" in coretrail("stat", "-i", tmp_path / "perf.data", status=1).stderr


@pytest.mark.parametrize("sides", ["before", "after", "before after"])
def test_text_that_moved_before_the_recording_began(coretrail, large, tmp_path, sides):
    binary = large("shared")
    text, hot = binary.code()[0].pages(), binary.symbols()["hot"]
    with recording(tmp_path / "perf.data") as writer:
        if "before" in sides:
            writer.mmap(THREAD, str(binary.path), BIAS + text.address, hot - text.address, text.offset)
        writer.mmap(THREAD, "//anon", BIAS + hot, HUGE, 0)
        if "after" in sides:
            writer.mmap(THREAD, str(binary.path), BIAS + hot + HUGE, 4096,
                        hot + HUGE - text.address + text.offset)
        add_trace(writer, f"start {BIAS + hot}", "atoms EE")
    assert totals(coretrail, tmp_path / "perf.data") == (4, 0)
