"""The installed Python package, against the emulator's truth."""
import gc
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy
import pytest
from tracegen import etm3
from tracegen.code import link

ROOT = Path(__file__).resolve().parents[2]
NESTED = """
code app
    function main
        bl outer
        b main
    function outer
        nop
        bl inner
        ret
    function inner
        nop
        nop
        ret
trace
    start main
    atoms EEE
    address outer+8
    atoms E
    address main+4
    atoms EE
"""


def opened(ct, capture, **options):
    return ct.open(capture.data, buildid_dir=capture.cache, **options)


def whole(cursor):
    return numpy.concatenate([numpy.asarray(batch) for batch in cursor])


def tuples(rows, *names):
    return list(zip(*(rows[name].tolist() for name in names)))


@pytest.mark.parametrize("shape", ["thread-ete", "system-wide", "default-4"])
def test_ranges_and_calls_are_what_ran(ct, captured, shape):
    capture = captured(shape)
    trace = opened(ct, capture)
    ranges, calls = whole(trace.ranges()), whole(trace.calls())
    assert {tid: ranges["instructions"][ranges["tid"] == tid].sum() for tid in set(ranges["tid"])} == \
        capture.instructions()
    for cpu in set(ranges["cpu"]):
        assert (numpy.diff(ranges["time"][ranges["cpu"] == cpu].astype("i8")) >= 0).all()
    is_call = ct.Flags.BRANCH | ct.Flags.CALL
    assert Counter(tuples(calls[calls["flags"] == is_call], "tid", "site", "target")) == capture.calls()
    assert (ranges["flags"] == is_call).sum() == sum(capture.calls().values())
    assert not trace.losses() and not ranges["follows_gap"].any()


def test_calls_are_paired_with_their_returns(ct, assemble):
    capture = assemble(NESTED)
    outer, inner = capture.labels["outer"], capture.labels["inner"]
    trace = opened(ct, capture)
    assert tuples(whole(trace.calls()), "target", "time", "duration", "depth", "is_whole") == \
        [(inner, 3, 3, 1, True), (outer, 1, 6, 0, True)]
    assert [row.start for batch in trace.ranges().seek(3) for row in batch][:2] == [inner, outer + 8]


def test_the_durations_of_calls_span_their_ranges(ct, captured):
    trace = opened(ct, captured("system-wide"))
    ranges, calls = whole(trace.ranges()), whole(trace.calls(filter=ct.Filter(symbols="sort_numbers")))
    assert len(calls) == 25 and calls["is_whole"].all()
    for call in calls:
        own = ranges[ranges["tid"] == call["tid"]]
        own = own[numpy.argsort(own["time"], kind="stable")]
        first = numpy.flatnonzero((own["start"] == call["target"]) & (own["time"] >= call["time"]))[0]
        inside = own[first:]
        end = numpy.flatnonzero(inside["start"] == call["site"] + 4)[0]
        assert call["instructions"] == inside["instructions"][:end].sum()
        assert inside["time"][end - 1] <= call["time"] + call["duration"] <= inside["time"][end]


def test_rows_within_a_function(ct, captured):
    trace, within = opened(ct, captured("system-wide")), ct.Filter(within="sort_numbers")
    outer = whole(trace.calls(filter=ct.Filter(symbols="sort_numbers")))
    ranges, calls = whole(trace.ranges(filter=within)), whole(trace.calls(filter=within))
    assert ranges["instructions"].sum() == outer["instructions"].sum()
    assert len(calls) == (ranges["flags"] & ct.Flags.CALL > 0).sum() > 1000


def test_a_gap_is_a_loss_and_cuts_calls(ct, assemble):
    capture = assemble(NESTED.split("    atoms")[0] + "    atoms EE\n    overflow\n    start outer+8\n"
                       "    atoms E\n    address main+4\n    atoms E\n")
    trace = opened(ct, capture)
    assert whole(trace.ranges())["follows_gap"].tolist() == [False, False, True, False]
    assert trace.losses() == [ct.Loss(ct.LossKind.GAPS, 1, "overflow", None)]
    assert not whole(trace.calls())["is_whole"].any()
    assert trace.losses()[0].count == 1 and "overflowed" in trace.notices()[0]
    with pytest.raises(ct.Error, match="incomplete"):
        whole(opened(ct, capture, strict=True).ranges())


def test_a_seek_keeps_the_gap_before_a_long_pause(ct, assemble, monkeypatch):
    monkeypatch.setenv("CORETRAIL_CHUNK_BYTES", "2048")
    busy = "".join(f"    sync spin cid=100\n    timestamp {1000 * i}\n    bytes{' f7' * 1000}\n"
                   for i in range(1000, 1100))
    capture = assemble(f"""
record per-cpu cpus=0-1 timestamps context-ids
code app
    function spin
    b spin
trace cpu=1 time=1001000
    start spin cid=100
    timestamp 1000000
    atoms E
    overflow
trace cpu=0 time=1100000
{busy}
trace cpu=1 time=1200000
    start spin cid=100
    timestamp 1150000
    atoms E
""")
    ranges = whole(opened(ct, capture).ranges().seek(1090_000))
    assert tuples(ranges[ranges["follows_gap"]], "cpu", "time") == [(1, 1150_000)]


def test_a_missing_binary_is_a_loss(ct, assemble):
    trace = opened(ct, assemble((ROOT / "tests/traces/binaries/missing-library.trace").read_text()))
    assert trace.totals().missing_binaries == 1
    gaps, missing = trace.losses()
    assert gaps.cause == "no_code" and missing.kind == ct.LossKind.MISSING_BINARY
    assert missing.binary in " ".join(trace.notices())


def test_a_capture_that_is_cut_short_is_a_loss(ct, assemble):
    capture = assemble((ROOT / "tests/traces/recordings/killed.trace").read_text())
    trace = opened(ct, capture, symfs=capture.folder / "symfs")
    assert trace.totals().instructions
    [loss] = trace.losses()
    assert loss.kind == ct.LossKind.CAPTURE and loss.notice in trace.notices()


def test_a_missing_dwo_file_is_a_loss(ct, cross_compile, run_emulated, record):
    program = cross_compile("tests/programs/nested.c", "-gsplit-dwarf")
    trace = opened(ct, record(run_emulated(program)))
    [dwo] = program.parent.glob("*.dwo")
    dwo.unlink()
    assert trace.call_tree()
    [loss] = trace.losses()
    assert (loss.kind, Path(loss.binary).name) == (ct.LossKind.DEBUG_INFO, program.name)
    assert dwo.name in loss.notice


def test_a_bare_buffer(ct, tmp_path):
    source = '.file 1 "/build/a.c"\nfunction main\n.loc 1 7\nnop\nbl leaf\nnop\nfunction leaf\nbx lr'
    elf = link(tmp_path / "firmware.elf", source, "t32", 0x8000, {})
    (tmp_path / "trace.bin").write_bytes(etm3.ASYNC + etm3.isync("etmv3", 0x8001) + etm3.p_headers("EEE"))
    trace = ct.open(tmp_path / "trace.bin", raw=ct.Raw(core="cortex-m4", images=[elf.path]),
                    source_maps=["/build=/here"])
    gc.collect()
    assert [(node.name, node.total) for node in trace.call_tree()[0].walk()] == [
        ("cpu0", 3), ("main", 3), ("leaf", 1)]
    assert trace.counts()[0].source(0x8000)[0][1:3] == ("/here/a.c", 7)
    with pytest.raises(ct.Error, match="`raw.core` knows"):
        ct.open(tmp_path / "trace.bin", raw=ct.Raw(core="z80"))


def test_samples_and_their_stacks(ct, captured, coretrail):
    capture = captured("system-wide")
    trace = opened(ct, capture)
    branches = whole(trace.samples("b"))
    assert Counter(tuples(branches[(branches["ip"] > 0) & (branches["addr"] > 0)], "tid", "ip", "addr")) == \
        capture.edges()
    printed = coretrail(*capture.command("script", "--itrace=i5000il4", "-F", "comm,brstack")).stdout
    assert [(trace.text(row.comm), [entry[:2] for entry in batch.branches(index)])
            for batch in trace.samples("i5000il4", batch_size=7) for index, row in enumerate(batch)] == \
        [(line.split()[0], [(int(a, 16), int(b, 16)) for a, b in re.findall(r"0x(\w+)/0x(\w+)", line)])
         for line in printed.splitlines()]
    chains = [[trace.resolve(row.space, address).symbol for address in batch.callchain(index)]
              for batch in trace.samples("i500ig") for index, row in enumerate(batch)]
    assert any(chain[:2] == ["fibonacci", "fibonacci"] and "work" in chain for chain in chains)


def test_counts_and_source_lines(ct, record, workload, run_emulated):
    capture, bias = record(run_emulated(workload, 2)), run_emulated(workload, 2).bias(workload)
    trace = opened(ct, capture)
    counts = trace.counts()
    assert sum(it.instructions["count"].sum() for it in counts) == sum(capture.instructions().values())
    binary, = (binary for binary in counts if binary.path.endswith("workload"))
    addresses = binary.instructions["address"].tolist()
    ran = set(addresses)
    assert {(source, target): count for source, target, count in
            tuples(binary.edges, "source", "target", "count") if {source, target} <= ran} == \
        {(source - bias, target - bias): count for (_, source, target), count in capture.edges().items()
         if {source - bias, target - bias} <= ran}
    printed = subprocess.check_output(["llvm-symbolizer-19", "-e", workload, *map(hex, addresses)], text=True)
    space, inlined = next(trace.ranges())["space"][-1], 0
    for address, answer in zip(addresses, printed.strip().split("\n\n")):
        frames = binary.source(address)
        assert frames == trace.source(space, address + bias)
        assert [frame.line for frame in frames] == [int(line) for line in re.findall(r":(\d+):\d+", answer)]
        inlined += [frame.function for frame in frames] == ["atoi", "main"]
    assert inlined


def test_call_tree(ct, captured):
    capture = captured("system-wide")
    trace = opened(ct, capture)
    totals = Counter()
    for root in trace.call_tree():
        totals[root.tid] += root.total
        assert all(node.total == node.self_weight + sum(child.total for child in node.children)
                   for node in root.walk())
    assert totals == capture.instructions()
    tid = min(totals)
    roots = trace.call_tree(filter=ct.Filter(tids=str(tid), symbols="sort_numbers"))
    weighted = [node for root in roots for node in root.walk() if node.self_weight]
    assert {(node.tid, node.name, node.parent.name) for node in weighted} == {(tid, "sort_numbers", "work")}


def test_arrays_share_memory_and_outlive_the_trace(ct, assemble):
    with opened(ct, assemble(NESTED)) as trace:
        counts, cursor = trace.counts()[0].instructions["count"], trace.ranges(batch_size=2)
        batch = next(cursor)
        with pytest.raises(ct.Error, match="cursor"):
            trace.totals()
        assert trace.resolve(12345, 0) is None and trace.text(12345) is None
    gc.collect()
    assert numpy.shares_memory(numpy.asarray(batch), batch["start"])
    assert batch["instructions"].tolist() == [1, 2] and counts.sum() == 9
    for use in (trace.totals, cursor.__next__):
        with pytest.raises(ValueError, match="closed"):
            use()


def test_bad_input(ct, assemble, tmp_path):
    with pytest.raises(ct.Error, match="absent") as failure:
        ct.open(tmp_path / "absent")
    assert failure.value.status == ct.Status.SYSTEM
    trace = opened(ct, assemble(NESTED))
    for cursor in (trace.samples("?"), trace.ranges(filter=ct.Filter(cpus="x"))):
        with pytest.raises(ct.Error) as failure:
            next(cursor)
        assert failure.value.status == ct.Status.USAGE
    for use in (lambda: trace.calls(batch_size=0), lambda: trace.calls().seek(-1), lambda: ct.open("a\0")):
        with pytest.raises(ValueError):
            use()


def test_messages_name_fields_and_the_program_names_flags(ct, assemble, coretrail, tmp_path):
    capture = assemble(NESTED)
    with pytest.raises(ct.Error, match="check `symfs`") as failure:
        ct.open(capture.data, symfs=tmp_path / "absent", buildid_dir=tmp_path).totals()
    options = ["-i", capture.data, "--symfs", tmp_path / "absent", "--buildid-dir", tmp_path]
    assert str(failure.value).replace("`symfs`", "--symfs") in coretrail("stat", *options, status=1).stderr
    assert "check --symfs" in coretrail("info", *options).stdout


def test_the_analysis_in_the_manual(packages):
    code, arguments, output = re.search(r"```python\n(.*?)```\s+\$ python3 \S+ (.*?)\n(.*?)\n\n",
                                        (ROOT / "docs/library.md").read_text(), re.S).groups()
    assert len(code.splitlines()) <= 10
    printed = subprocess.check_output([sys.executable, "-Bc", code, *arguments.split()], cwd=ROOT, text=True,
                                      env={"PYTHONPATH": packages})
    assert printed.split() == output.split()
