"""What coretrail finds in the generator's captures is what ran."""
import json

import pytest
from tracegen import oracle
from tracegen.capture import branch_counts
from tracegen.emulate import SHAPES

# Small versions of the benchmark's shapes.
PRODUCTION = {
    "default": {"record_bytes": 30_000, "copy_bytes": 50_000},
    "default-4": {"record_bytes": 30_000, "total_bytes": 300_000},
    "fleet": {"copies": 20, "cpus": 8, "strobes": 4, "copy_bytes": 10_000},
    "thread-ete": {"repeat": 3},
}
# The other protocols cannot trace an AArch64 program, and have tests of their own.
TRACED_SHAPES = [name for name, shape in SHAPES.items()
                 if not (shape.aux_sample_size or shape.timestamp_atoms)
                 and shape.protocol in ("ete", "etmv4")]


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


@pytest.mark.parametrize("jobs", [1, 2, 7])
@pytest.mark.parametrize("shape", PRODUCTION)
def test_production_shapes(shape, jobs, workload, run_emulated, record, coretrail):
    capture = record(run_emulated(workload), shape=shape, **PRODUCTION[shape])
    totals = json.loads(coretrail(*capture.command("stat", "--json", "--strict", f"-j{jobs}")).stdout)
    assert totals["instructions"] == sum(capture.instructions().values())
    output = coretrail(*capture.command("script", "--itrace=b", "-F", "tid,ip,addr", f"-j{jobs}")).stdout
    assert branch_counts(output) == capture.edges()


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
