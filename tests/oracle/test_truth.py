"""What coretrail finds in the generator's captures is what ran."""
import json

import pytest
from tracegen import oracle
from tracegen.capture import branch_counts
from tracegen.emulate import SHAPES

TRACED_SHAPES = [name for name, shape in SHAPES.items() if not shape.aux_sample_size]


@pytest.mark.parametrize("shape", TRACED_SHAPES)
def test_totals(shape, captured, coretrail):
    capture = captured(shape)
    totals = json.loads(coretrail(*capture.command("stat", "--json", "--strict")).stdout)
    assert totals["instructions"] == sum(capture.instructions().values())
    assert totals["cycles"] == capture.cycles()
    assert totals["gaps"] == totals["undecoded_bytes"] == totals["missing_binaries"] == 0


@pytest.mark.parametrize("shape", TRACED_SHAPES)
def test_edges(shape, captured, coretrail):
    capture = captured(shape)
    output = coretrail(*capture.command("script", "--itrace=b", "-F", "tid,ip,addr")).stdout
    assert branch_counts(output) == capture.edges()


@pytest.mark.parametrize("shape", TRACED_SHAPES)
def test_ranges_equal_libopencsd(shape, captured, build, coretrail):
    capture = captured(shape)
    assert oracle.by_trace_id(coretrail(*capture.command("dump",
                                                         "--ranges")).stdout) == oracle.ranges(build, capture)


@pytest.mark.parametrize("scattered", [False, True])
def test_processes_share_code_only_at_equal_addresses(scattered, workload, run_emulated, record, coretrail):
    capture = record(run_emulated(workload, 0), shape="system-wide", copies=5, scattered=scattered)
    output = coretrail(*capture.command("script", "--itrace=b", "-F", "tid,ip,addr")).stdout
    assert branch_counts(output) == capture.edges()
    assert len({source >> 24 for _, source, _ in capture.edges()}) > (4 if scattered else 0)


def test_many_processes_on_many_cpus(workload, run_emulated, record, coretrail):
    capture = record(run_emulated(workload, 0), shape="system-wide", cpus=256, copies=300)
    totals = json.loads(coretrail(*capture.command("stat", "--json", "--strict")).stdout)
    assert totals["instructions"] == sum(capture.instructions().values())
