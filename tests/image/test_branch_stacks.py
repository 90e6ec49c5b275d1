"""Which recorded branch stacks, and which of their entries, go into a profile."""
import struct

import pytest
from stacks import counted, record_stacks
from tracegen.code import link

START = 0x400000


@pytest.fixture
def program(tmp_path):
    return link(tmp_path / "app", "first: nop\nb first\nsecond: nop\nb second", "a64", START, {})


FIRST, SECOND = [(4, 0)] * 3, [(12, 8)] * 3


@pytest.mark.parametrize("events, options, first, second", [
    ({"branch-misses:u": [FIRST], "branches:u": [SECOND]}, [], 0, 1),
    ({"branch-misses:u": [FIRST], "cycles": [SECOND]}, [], 0, 1),
    ({"branch-misses:u": [FIRST], "branches:u": [SECOND]}, ["--event=branch-misses"], 1, 0),
    ({"branches": [], "cycles": [FIRST], "instructions": [SECOND]}, [], 1, 0),
    ({"br_calls": [FIRST], "cycles": [SECOND]}, [], 0, 1),
    ({"big/branches/u": [FIRST], "cycles": [FIRST], "little/branches/u": [SECOND]}, [], 1, 1),
    ({"big/branches/u": [FIRST], "little/branches/u": [SECOND]}, ["-e", "little/branches/u"], 0, 1),
])
def test_one_event_is_counted(coretrail, program, tmp_path, events, options, first, second):
    counts = counted(coretrail, record_stacks(tmp_path / "perf.data", program, "aarch64", events), *options)
    assert (counts.get(("B", 4, 0), 0), counts.get(("B", 12, 8), 0)) == (3 * first, 3 * second)


def test_an_unknown_event_lists_the_others(coretrail, program, tmp_path):
    record_stacks(tmp_path / "perf.data", program, "aarch64", {"cycles": [FIRST], "branches": [SECOND]})
    result = coretrail("profile", "--format=counts", "-o", "out", "-e", "other", status=2, cwd=tmp_path)
    assert "cycles, branches" in result.stderr


def test_a_repeated_newest_entry_on_x86_counts_once(coretrail, program, tmp_path):
    program.path.write_bytes(program.data[:18] + struct.pack("<H", 62) + program.data[20:])
    data = record_stacks(tmp_path / "perf.data", program, "x86_64", {"cycles": [[(12, 0), (12, 0), (4, 8)]]})
    assert counted(coretrail, data) == {("B", 12, 0): 1, ("B", 4, 8): 1, ("F", 8, 12): 1}
