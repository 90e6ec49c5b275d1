"""Random programs, paths and encodings give the ranges that libopencsd finds, and the true totals."""
import json
import os
import random

import pytest
from tracegen import oracle
from tracegen.capture import branch_counts
from tracegen.emulate import Shape, write_capture
from tracegen.random_run import random_run

SEEDS = range(1, 1 + int(os.environ.get("CORETRAIL_SEEDS", 40)))


def random_shape(seed):
    pick = random.Random(seed).choice
    cpus, framed, return_stack = pick([1, 1, 3]), pick([False, True]), pick([False, True])
    speculation, cycle_threshold = pick([0, 0, 0, 1, 4, 32, 200]), pick([0, 0, 4, 100])
    record_bytes = 1 << 20 if speculation and cycle_threshold else pick([700, 1 << 20])
    return Shape(seed=seed, protocol=pick(["ete", "etmv4"]), return_stack=return_stack,
                 broadcast=not return_stack and pick([False, False, True]),
                 speculation=speculation, cycle_threshold=cycle_threshold,
                 cpus=cpus, copies=cpus, context_ids=cpus > 1, timestamps=cpus > 1 or pick([False, True]),
                 framed=framed, shared_sink=framed and cpus > 1 and pick([False, True]),
                 sync_bytes=pick([40, 256, 4096]), record_bytes=record_bytes,
                 timestamp_period=pick([50, 5000]), quantum=pick([300, 20_000]))


@pytest.fixture(scope="module", params=SEEDS)
def case(request, build, tmp_path_factory):
    seed, folder = request.param, tmp_path_factory.mktemp("random")
    shape, run = random_shape(seed), random_run(folder, seed, wide=seed % 2 == 0, steps=5000)
    return write_capture(build, folder, [run], shape), shape, run


def small_pieces(shape):
    return {"CORETRAIL_CHUNK_BYTES": str(64 << shape.seed % 7)}


def test_ranges_equal_libopencsd(case, build, coretrail, tmp_path):
    capture, shape, run = case
    # libopencsd 1.3 ignores commits in cycle counts, so it gets the same run in one record without them.
    commits_in_cycles = shape.speculation and shape.cycle_threshold
    twin = write_capture(build, tmp_path, [run],
                         shape.but(cycle_threshold=0)) if commits_in_cycles else capture
    expected = oracle.ranges(build, twin)
    assert sum(int(line.split()[3]) for line in expected) == sum(capture.instructions().values())
    result = coretrail(*capture.command("dump", "--ranges"), env=small_pieces(shape))
    assert oracle.by_trace_id(result.stdout) == expected


def test_totals_are_true(case, coretrail):
    capture, shape, _ = case
    totals = json.loads(coretrail(*capture.command("stat", "--json"), env=small_pieces(shape)).stdout)
    assert (totals["instructions"], totals["cycles"], totals["gaps"]) == (
        sum(capture.instructions().values()), capture.cycles(), 0)


def test_branches_are_true(case, coretrail):
    capture, shape, _ = case
    result = coretrail(*capture.command("script", "--itrace=b", "-F", "tid,ip,addr"), env=small_pieces(shape))
    assert branch_counts(result.stdout) == capture.edges()
