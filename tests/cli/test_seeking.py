"""Jobs that skip trace give what they would have given without."""
import json
import re

import pytest

from tracegen import emulate

SMALL_CHUNKS = {"CORETRAIL_CHUNK_BYTES": "2048"}
# It holds nothing, but makes the decoder start at the beginning.
AT_THE_START = "0.000001,0.000002 "
TAKEN = f"    bytes{' f7' * 1000}\n"  # a thousand branches
SHAPES = [("default", {}), ("default-4", {"copies": 1, "record_bytes": 3000}),
          ("system-wide", {"repeat": 8}), ("shared-sink", {"repeat": 8, "record_bytes": 30_000})]


def middle(coretrail, capture):
    lines = coretrail(*capture.command("script", "--itrace=i1000i", "-F", "time", "--ns")).stdout.split()
    times = sorted(line.rstrip(":") for line in lines)
    return f"{times[len(times) * 6 // 10]},{times[len(times) * 7 // 10]}"


@pytest.mark.parametrize("shape, changes", SHAPES)
def test_counts_of_a_span(coretrail, captured, shape, changes):
    capture = captured(shape, **changes)
    span = middle(coretrail, capture)
    every = coretrail(*capture.command("script", "--itrace=i1i", "-F", "tid", "--time", span)).stdout
    whole, *sought = (
        coretrail(*capture.command("report", "--stdio", "-n", "-j", jobs, "--time", time), env=SMALL_CHUNKS)
        for jobs, time in ((1, f"{AT_THE_START}{span} 1000,"), (1, span), (3, span)))
    assert [each.stdout for each in sought] == [whole.stdout] * 2
    # A filter cuts between ranges, and samples are of single instructions.
    counted = int(re.search(r"Event count \(approx.\): (\d+)", whole.stdout)[1])
    assert counted == pytest.approx(every.count("\n"), abs=200)


@pytest.mark.parametrize("shape, changes", SHAPES)
def test_timeline_of_a_span(coretrail, captured, shape, changes):
    def export(time):
        result = coretrail(*capture.command("export", "--format=chrome", "-o-", "--time", time),
                           env=SMALL_CHUNKS)
        calls = [(event["tid"], event["ts"], event["dur"], event["name"])
                 for event in json.loads(result.stdout)["traceEvents"] if event["ph"] == "X"]
        starts = {tid: start for tid, start, _, _ in sorted(calls, reverse=True)}
        decoded = int(re.search(r"of the (\d+) instructions that were decoded", result.stderr)[1])
        return set(calls), {call for call in calls if call[1] > starts[call[0]]}, decoded, result.stderr

    capture = captured(shape, **changes)
    span = middle(coretrail, capture)
    all_calls, inner, everything, _ = export(f"{AT_THE_START}{span} 1000,")
    calls, sought_inner, decoded, remarks = export(span)
    assert everything == sum(capture.instructions().values())
    assert decoded < 0.8 * everything and "was skipped" in remarks
    assert len(inner) > 100 and sought_inner == inner and calls <= all_calls


def damage_the_start(capture, folder):
    """A copy whose first trace is noise, which shows as a gap to whoever decodes it."""
    data = bytearray(capture.data.read_bytes())
    start = data.index(bytes(11) + b"\x80\x01") + 3000
    data[start:start + 200] = bytes(range(200))
    (folder / "perf.data").write_bytes(data)
    return emulate.Capture(folder, capture.cache)


def cut_stacks(text, frames):
    """Inlined frames do not count."""
    lines, shown = [], 0
    for line in text.splitlines():
        shown = shown if line.startswith("    #") else 0
        if shown < frames:
            lines.append(line)
        elif lines[-1] != "    ...":
            lines.append("    ...")
        shown += line.startswith("    #") and "(inlined)" not in line
    return lines


@pytest.mark.parametrize("shape", ["default", "thread-ete"])
def test_last_goes_back_as_far_as_the_frames_do(coretrail, captured, tmp_path, shape):
    capture = captured(shape, repeat=40, total_bytes=1_500_000, seed=3)
    damaged = damage_the_start(capture, tmp_path)
    whole = coretrail(*capture.command("last")).stdout
    assert "gap" in coretrail(*damaged.command("last")).stderr
    for frames in (1, 2, 100):
        assert coretrail(*capture.command("last", "--max-stack", frames)).stdout.splitlines() == cut_stacks(
            whole, frames)
    result = coretrail(*damaged.command("last", "--max-stack", 1))
    assert (result.stdout.splitlines(), result.stderr) == (cut_stacks(whole, 1), "")


def test_last_leaves_older_snapshots_alone(coretrail, build, workload, run_emulated, tmp_path):
    shape = emulate.SHAPES["default"].but(repeat=40, record_bytes=50_000, strobes=30)
    capture = emulate.write_capture(build, tmp_path / "whole", [run_emulated(workload)], shape, snapshot=True)
    damaged = damage_the_start(capture, tmp_path)
    whole = coretrail(*damaged.command("last", "--time", "0.000001,"))
    result = coretrail(*damaged.command("last"))
    assert "gap" in whole.stderr
    assert (result.stdout, result.stderr) == (whole.stdout, "")


def test_last_finds_a_thread_that_ended_early(coretrail, workload, run_emulated, record):
    capture = record(run_emulated(workload, 1), run_emulated(workload, 150), shape="default", quantum=50_000)
    assert capture.data.stat().st_size > 1 << 20
    whole = coretrail(*capture.command("last")).stdout
    assert whole.count("Thread") == 2
    assert coretrail(*capture.command("last", "--max-stack", 1)).stdout.splitlines() == cut_stacks(whole, 1)


def test_last_orders_threads_by_id_and_not_as_it_meets_them(coretrail, assemble):
    capture = assemble("""
record per-cpu context-ids
code app
    function spin
    b spin
thread 101 pid=100
trace
    start spin cid=101
    atoms E
    start spin cid=100
    atoms E
""")
    assert re.findall(r"Thread (\d+)", coretrail(*capture.command("last")).stdout) == ["100", "101"]


def test_last_indents_filtered_moves_by_the_whole_stack(coretrail, assemble):
    capture = assemble("""
code app
    function main
    bl outer
    after_outer: bl middle
    function outer
    spin: cbnz x0, spin
    bl middle
    after_middle: ret
    function middle
    bl leaf
    after_leaf: ret
    function leaf
    nop
    cbnz x0, leaf
    ret
trace
    start main
    atoms E
""" + f"{TAKEN * 4}    sync spin\n" * 300 + """
    atoms N E E N E
    address after_leaf
    atoms E
    address after_middle
    atoms E
    address after_outer
    atoms EEE
""")
    last = capture.command("last", "-S", "leaf", "-n", 3)
    assert coretrail(*last, "--max-stack", 1).stdout.splitlines() == cut_stacks(coretrail(*last).stdout, 1)


def test_last_goes_back_for_a_thread_whose_records_were_lost(coretrail, assemble):
    capture = assemble("""
record per-cpu context-ids kernel
code vmlinux kind=kernel at=0xffff800080000000
    function main
    bl spin
    nop
    function spin
    b spin
trace truncated
    start main cid=7 el=1
    atoms E
""" + f"{TAKEN * 4}    sync spin cid=7 el=1\n" * 300 + """
    start main cid=100 el=1
    atoms EE
trace
    start main cid=100 el=1
    atoms EE
""")
    text = coretrail(*capture.command("last", "-n", 1)).stdout
    assert re.search(r"Thread 7 .*#1 +main.*Thread 100", text, re.S)


def busy(first, end):
    """A sync and a thousand instructions for each microsecond."""
    return "".join(f"    sync spin cid=100\n    timestamp {1000_000 + 1000 * i}\n{TAKEN}"
                   for i in range(first, end))


def test_a_damaged_timestamp_where_decoding_would_start(coretrail, assemble):
    capture = assemble(f"""
record per-cpu timestamps context-ids
code app
    function spin
    b spin
trace time=90000000
{busy(0, 40)}{busy(50_000, 50_001)}{busy(41, 100)}
""")
    for start in range(1066, 1082):
        report = capture.command("report", "--stdio", "--time", f"0.00{start},0.00{start + 1}")
        assert "(approx.): 1001\n" in coretrail(*report, env=SMALL_CHUNKS).stdout


def test_shards_that_start_long_after_their_buffer_add_up(coretrail, assemble, tmp_path):
    blocks = "".join(busy(time, time + 1) + TAKEN * 2 for time in range(0, 6000, 200))
    capture = assemble(f"""
record per-cpu timestamps context-ids
code app
    function spin
    b spin
begin time=1000000
trace time=7000000
{blocks}""")
    count = capture.command("profile", "--format=counts", "-o", tmp_path / "counts")
    parts = [coretrail(*count, "--shard", f"{index}/5", env=SMALL_CHUNKS).stderr for index in range(1, 6)]
    assert sum(int(re.search(r"of (\d+) instructions", part)[1]) for part in parts) == 90_000


def test_a_cpu_that_falls_idle_on_a_shared_sink(coretrail, assemble):
    """CPU 1's last 1000 instructions before it sleeps share the time until its next timestamp. The frames
    name a source only where it changes."""
    capture = assemble(f"""
record protocol=etmv4 framed per-cpu cpus=0-1 timestamps context-ids shared-sink
code app
    function spin
    b spin
    function drowsy
    b drowsy
trace time=2000000
    cpu 1
    start drowsy cid=100
    timestamp 1000000
    repeat 100 atoms E
    sync drowsy cid=100
    timestamp 1001000
    repeat 1000 atoms E
    cpu 0
{busy(0, 200)}
    cpu 1
    timestamp 1201000
    atoms E
    cpu 0
{busy(200, 220)}
""")
    report = capture.command("report", "--stdio", "-n", "-S", "drowsy", "--time", "0.001081,0.001121")
    assert re.search(r"% +201 ", coretrail(*report, env=SMALL_CHUNKS).stdout)
