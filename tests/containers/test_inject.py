"""perf reads what inject writes, and finds in it what really ran."""
import re
from collections import Counter

import pytest
from tracegen import perfdata
from tracegen.capture import Capture, branch_counts, plain_lines
from tracegen.elf import Elf
from tracegen.perffile import PerfFile

WINDOWS = {"sample_period": 5000, "window": 1000}
TWO_LIBRARIES = """
record per-cpu timestamps context-ids
code first
    function one
    b one
trace time=100
    start one cid=100
    timestamp 50
    atoms E E
    timestamp 60
code second unmapped
    function two
    nop
    b two
map second time=150
trace time=300
    start two cid=100
    timestamp 200
    atoms E
    timestamp 210
"""


@pytest.fixture(params=["file", "pipe"])
def read_by_perf(request, coretrail, perf, tmp_path):
    """read_by_perf(CAPTURE, OPTIONS, COMMAND) is what that command of perf prints of inject's output."""
    def run(capture, options, command, warning=b""):
        inject, reader = capture.command("inject", *options.split()), ["--buildid-dir", capture.cache]
        if request.param == "file":
            coretrail(*inject, "-o", tmp_path / "data")
            result = perf(*reader, *command.split(), "-i", tmp_path / "data", binary=True)
        else:
            data = coretrail(*inject, binary=True).stdout
            result = perf(*reader, *command.split(), "-i", "-", input=data, binary=True)
        assert result.stderr == warning
        return result.stdout.decode()
    return run


def stacks(output):
    """From `-F ip,brstack`."""
    return [(int(line.split()[0], 16), [(int(source, 16), int(target, 16))
                                        for source, target in re.findall(r"0x(\w+)/0x(\w+)/", line)])
            for line in output.splitlines()]


@pytest.mark.parametrize("shape", ["thread-ete", "system-wide"])
def test_branches(read_by_perf, small, shape):
    capture = small(shape)
    assert branch_counts(read_by_perf(capture, "--itrace=b", "script -F hw:tid,ip,addr")) == capture.edges()


@pytest.mark.parametrize("shape", ["thread-ete", "system-wide"])
def test_branch_stacks_hold_true_branches(read_by_perf, small, shape):
    capture = small(shape)
    samples = stacks(read_by_perf(capture, "--itrace=i100il8 --strip", "script -F ip,brstack"))
    edges = {(source, target) for _, source, target in capture.edges()}
    found = {edge for _, stack in samples for edge in stack if all(edge)}
    assert found <= edges and len(found) > len(edges) / 4
    assert 0 <= sum(capture.instructions().values()) // 100 - len(samples) < 4


@pytest.mark.parametrize("shape", ["thread-etmv4", "system-wide"])
def test_samples_equal_those_of_script(coretrail, read_by_perf, small, shape):
    capture, fields = small(shape), "-F comm,pid,tid,period,ip,sym,dso,brstack --no-inline"
    expected = coretrail(*capture.command("script", "--itrace=i300ig4l4", *fields.split())).stdout
    assert read_by_perf(capture, "--itrace=i300ig4l4 --strip", f"script {fields}") == expected != ""


def test_each_sample_has_the_mapping_of_its_time(read_by_perf, assemble):
    output = read_by_perf(assemble(TWO_LIBRARIES), "--itrace=i1i --strip", "script -F ip,sym,dso")
    assert plain_lines(output) == [
        "400000 one (/opt/first)", "400000 one (/opt/first)", "400000 two (/opt/second)",
        "400004 two (/opt/second)"]


@pytest.mark.parametrize("options, kept", [("--itrace=i1000i", True), ("--itrace=i1000i --strip", False)])
def test_strip_drops_recorded_samples(read_by_perf, small, options, kept):
    capture = small("sampled", sample_period=5000)
    events = Counter(read_by_perf(capture, options, "script -F event").split())
    assert events["cycles:u:"] == kept * len(capture.samples()) and events["instructions:u:"] > 0


@pytest.mark.parametrize("shape", ["paused", "aux-samples"])
@pytest.mark.parametrize("strip", ["", "--strip"])
def test_history_is_saved(read_by_perf, small, shape, strip):
    capture = small(shape, **WINDOWS)
    samples = stacks(read_by_perf(capture, f"--itrace=L16 {strip}", "script -F ip,brstack"))
    truth = capture.samples()
    assert [ip for ip, _ in samples] == [sample.ip for sample in truth] != []
    assert [stack[:len(sample.branches)] for (_, stack), sample in zip(samples, truth)] == [
        sample.branches for sample in truth]


@pytest.mark.parametrize("shape", ["paused", "aux-samples"])
def test_call_chains_are_saved(read_by_perf, small, shape):
    capture = small(shape, **WINDOWS)
    output = read_by_perf(capture, "--itrace=G16L16", "script -D")
    chains = [[int(entry, 16) for entry in re.findall(r": (\w{16})\n", text) if not entry.startswith("ffff")]
              for text in re.findall(r"FP chain: nr:\d+\n((?:\.{5}.*\n)*)", output)]
    for chain, sample in zip(chains, capture.samples(), strict=True):
        # The truth stops at a system call, and a chain does not.
        assert chain[:len(sample.returns)] == sample.returns[:16]
    assert any(sample.returns for sample in capture.samples())


def test_simpleperf_becomes_readable(read_by_perf, small, tmp_path):
    capture = small("sampled", sample_period=5000)
    PerfFile.read(capture.data).as_simpleperf().save(tmp_path / "perf.data")
    lines = plain_lines(read_by_perf(Capture(tmp_path, capture.cache), "--itrace=i1000il4",
                                     "script -F comm,event,ip,dso"))
    assert sorted(int(line.split()[2], 16) for line in lines if "cpu-cycles" in line) == sorted(
        sample.ip for sample in capture.samples())
    assert len(lines) > 4 * len(capture.samples())
    assert all(line.startswith("workload") and "(/" in line for line in lines)


def test_gaps_are_saved(read_by_perf, assemble):
    capture = assemble("code app\n function main\n b main\ntrace\n start main\n atoms E\n overflow")
    assert "overflow" in read_by_perf(capture, "--itrace=be", "script --itrace=e -D",
                                      warning=b"Warning:\n1 instruction trace errors\n")


def test_a_copy_still_decodes(coretrail, perf, small, tmp_path):
    capture = small()
    coretrail(*capture.command("inject", "-o", tmp_path / "perf.data"))
    copy = Capture(tmp_path, capture.cache)
    output = perf(*copy.command("script", "--itrace=b", "-F", "tid,ip,addr")).stdout
    assert branch_counts(output) == capture.edges()


def test_build_ids_stay_and_trace_goes(coretrail, perf, small, tmp_path):
    capture = small()
    coretrail(*capture.command("inject", "--itrace=i1000il", "--strip", "-o", tmp_path / "data"))
    expected = perf(*capture.command("buildid-list")).stdout
    assert perf("buildid-list", "-i", tmp_path / "data").stdout == expected != ""
    written = PerfFile.read(tmp_path / "data")
    assert not any(map(written.of_kind, (perfdata.AUX, perfdata.AUXTRACE, perfdata.AUXTRACE_INFO)))


def test_build_ids_are_added(coretrail, assemble, tmp_path):
    capture = assemble("code app no-build-id store=symfs\n nop")
    coretrail(*capture.command("inject", "-b", "--symfs", capture.folder / "symfs", "-o", tmp_path / "data"))
    table = PerfFile.read(tmp_path / "data").features[perfdata.FEATURE_BUILD_ID]
    assert Elf(capture.folder / "binaries/app").build_id in table and b"/opt/app\0" in table


def test_a_snapshot_becomes_a_recording(read_by_perf, assemble):
    capture = assemble("record core=Cortex-A53\ncode app\n function main\n nop\n b main\n"
                       "trace\n start main\n atoms E")
    assert plain_lines(read_by_perf(capture, "--itrace=i1i", "script -F ip")) == ["400000", "400004"]


def test_strip_needs_itrace(coretrail, small, tmp_path):
    result = coretrail(*small().command("inject", "--strip", "-o", tmp_path / "data"), status=2)
    assert "--itrace" in result.stderr
