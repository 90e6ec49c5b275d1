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


def older_shape(seed):
    shape, is_ptm = random_shape(seed), seed % 2 == 0
    return shape.but(protocol="ptm" if is_ptm else "etmv3", return_stack=is_ptm and shape.return_stack,
                     speculation=0, short_exceptions=seed % 4 == 1,
                     cancels=not is_ptm and shape.cpus == 1 and seed % 3 == 0)


@pytest.fixture(scope="module", ids=lambda shape: f"{shape.protocol}-{shape.seed}",
                params=[*map(random_shape, SEEDS), *map(older_shape, SEEDS[:len(SEEDS) // 2])])
def case(request, build, tmp_path_factory):
    shape, folder = request.param, tmp_path_factory.mktemp("random")
    run = random_run(folder, shape.seed, wide=shape.seed % 2 == 0 and not shape.protocol_number, steps=5000)
    return write_capture(build, folder, [run], shape), shape, run


def small_pieces(shape):
    return {"CORETRAIL_CHUNK_BYTES": str(64 << shape.seed % 7)}


def test_ranges_equal_libopencsd(case, build, coretrail, tmp_path):
    capture, shape, run = case
    # libopencsd 1.3 ignores commits in cycle counts and ETMv3's cancels, so it gets the run without them.
    differs = shape.cancels or (shape.speculation and shape.cycle_threshold)
    twin = write_capture(build, tmp_path, [run],
                         shape.but(cycle_threshold=0, cancels=False)) if differs else capture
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
