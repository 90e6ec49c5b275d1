"""Which recorded branch stacks, and which of their entries, go into a profile."""
import struct

import pytest
from tracegen import perfdata
from tracegen.code import link
from tracegen.perffile import PerfFile

START = 0x400000
FIELDS, ANY, CALLS = 0x10803, 8, 16  # IP, TID, BRANCH_STACK and IDENTIFIER


def padded(text):
    return text.encode().ljust(len(text) // 8 * 8 + 8, b"\0")


def record_stacks(path, program, machine, events):
    """`events` maps each name to its stacks, with offsets into the program and the newest entry first."""
    def record(kind, body):
        return struct.pack("<IHH", kind, perfdata.USER, 8 + len(body)) + body

    def string(text):
        return struct.pack("<I", len(padded(text))) + padded(text)
    attributes = [struct.pack("<II2QQ40xQ48x", 4, 128, number, 1, FIELDS, CALLS if "calls" in name else ANY)
                  for number, name in enumerate(events)]
    ids = [struct.pack("<Q", number + 1) for number in range(len(events))]
    records = [record(perfdata.MMAP, struct.pack("<iiQQQ", 1, 1, START, 4096, program.code()[0].offset) +
                      padded(str(program.path)))]
    for identifier, stacks in zip(ids, events.values()):
        for stack in stacks:
            entries = b"".join(struct.pack("<3Q", START + left, START + right, 0) for left, right in stack)
            head = identifier + struct.pack("<QiiQ", START, 1, 1, len(stack))
            records.append(record(perfdata.SAMPLE, head + entries))
    names = struct.pack("<II", len(events), 128) + b"".join(
        attribute + struct.pack("<I", 1) + string(name) + identifier
        for attribute, name, identifier in zip(attributes, events, ids))
    features = {perfdata.FEATURE_ARCH: string(machine), perfdata.FEATURE_EVENT_DESC: names}
    return PerfFile(list(zip(attributes, ids)), records, features).save(path)


def counted(coretrail, data, *options):
    result = coretrail("profile", "-i", data, "--format=bolt", "--binary=app", "-o", "-", *options)
    rows = [line.split() for line in result.stdout.splitlines()]
    return {(row[0], *(int(word.split(":")[-1], 16) - START for word in row[1:3])): int(row[3])
            for row in rows}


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
