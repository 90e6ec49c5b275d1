"""Recordings of branch stacks, and what a profile makes of them."""
import struct

from tracegen import perfdata
from tracegen.perffile import PerfFile

FIELDS, ANY, CALLS = 0x10803, 8, 16  # IP, TID, BRANCH_STACK and IDENTIFIER


def padded(text):
    return text.encode().ljust(len(text) // 8 * 8 + 8, b"\0")


def record_stacks(path, program, machine, events, kernel=False):
    """`events` maps each name to its stacks, with offsets into the program and the newest entry first."""
    start, offset, name = program.code()[0].address, program.code()[0].offset, str(program.path)
    if kernel:
        offset, name = start, "[kernel.kallsyms]_text"

    def record(kind, body):
        return struct.pack("<IHH", kind, perfdata.KERNEL if kernel else perfdata.USER, 8 + len(body)) + body

    def string(text):
        return struct.pack("<I", len(padded(text))) + padded(text)
    attributes = [struct.pack("<II2QQ40xQ48x", 4, 128, number, 1, FIELDS, CALLS if "calls" in name else ANY)
                  for number, name in enumerate(events)]
    ids = [struct.pack("<Q", number + 1) for number in range(len(events))]
    records = [record(perfdata.MMAP, struct.pack("<iiQQQ", 1, 1, start, 4096, offset) + padded(name))]
    for identifier, stacks in zip(ids, events.values()):
        for stack in stacks:
            entries = b"".join(struct.pack("<3Q", start + left, start + right, 0) for left, right in stack)
            head = identifier + struct.pack("<QiiQ", start, 1, 1, len(stack))
            records.append(record(perfdata.SAMPLE, head + entries))
    names = struct.pack("<II", len(events), 128) + b"".join(
        attribute + struct.pack("<I", 1) + string(name) + identifier
        for attribute, name, identifier in zip(attributes, events, ids))
    features = {perfdata.FEATURE_ARCH: string(machine), perfdata.FEATURE_EVENT_DESC: names}
    return PerfFile(list(zip(attributes, ids)), records, features).save(path)


def counted(coretrail, data, *options, start=0x400000):
    result = coretrail("profile", "-i", data, "--format=bolt", "-o", "-", *options, "--binary",
                       "[kernel.kallsyms]" if start >> 63 else "app")
    rows = [line.split() for line in result.stdout.splitlines()]
    return {(row[0], *(int(word.split(":")[-1], 16) - start for word in row[1:3])): int(row[3])
            for row in rows}
