"""Runs the test firmware on QEMU and reads its perf.data, with none of the project's code."""
import os
import struct
import subprocess
from collections import namedtuple
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# From linux/perf_event.h.
(USER, KERNEL, HV, ANY, ANY_CALL, ANY_RETURN, IND_CALL, ABORT_TX, IN_TX, NO_TX, COND, CALL_STACK, IND_JUMP,
 CALL, NO_FLAGS, NO_CYCLES, TYPE_SAVE, HW_INDEX, PRIV_SAVE, COUNTERS) = (1 << bit for bit in range(20))
BRANCH_TYPES = "UNKNOWN COND UNCOND IND CALL IND_CALL RET SYSCALL SYSRET COND_CALL COND_RET ERET IRQ".split()
CYCLES, INSTRUCTIONS, BRANCHES = 0, 1, 4

BACKENDS = ["sbi", "delegated", "legacy", "without switch hook"]
CTR_CPU = "rv64,smctr=on,ssctr=on,sscofpmf=on"
DELEGATING_CPU = CTR_CPU + ",smcdeleg=on,ssccfg=on"

Event = namedtuple("Event", "branch_filter period config exclude_user exclude_kernel",
                   defaults=(211, INSTRUCTIONS, False, True))
Branch = namedtuple("Branch", "source target type cycles mispredicted", defaults=(0, False))
Sample = namedtuple("Sample", "event ip tid time cpu period branches")
Run = namedtuple("Run", "samples lost counts costs path")
Cost = namedtuple("Cost", "records driver total")


class Refused(Exception):
    """The firmware stopped, with this message."""


def make(build, *arguments):
    subprocess.run(["make", "-s", f"BUILD={os.path.relpath(build, ROOT)}", *arguments], cwd=ROOT, check=True)


def read_sample(record, filters):
    event, ip, _, tid, time, cpu, period = struct.unpack_from("<QQIIQQQ", record, 8)
    entries = b""
    if filters[event - 1]:
        entries = record[72 if filters[event - 1] & HW_INDEX else 64:]
        assert len(entries) == 24 * struct.unpack_from("<Q", record, 56)[0]
    branches = [Branch(source, target, BRANCH_TYPES[flags >> 20], flags >> 4 & 0xffff, bool(flags & 1))
                for source, target, flags in struct.iter_unpack("<QQQ", entries)]
    return Sample(event - 1, ip, tid, time, cpu, period, branches)


def read_perf_data(path):
    """Returns the samples, and the sizes of the recorded losses."""
    data = path.read_bytes()
    magic, _, attr_size, attrs, attrs_size, at, size = struct.unpack_from("<8s6Q", data)
    assert magic == b"PERFILE2"
    filters = [struct.unpack_from("<Q", data, attr + 72)[0]
               for attr in range(attrs, attrs + attrs_size, attr_size)]
    samples, lost, end = [], [], at + size
    while at < end:
        kind, _, length = struct.unpack_from("<IHH", data, at)
        assert kind in (3, 9, 10, 13) and length >= 8
        if kind == 9:
            samples.append(read_sample(data[at:at + length], filters))
        elif kind == 13:
            lost += struct.unpack_from("<Q", data, at + 8)
        at += length
    assert at == end
    return samples, lost


def run(qemu, firmware, folder, *events, backend="sbi", depth=16, harts=1, time_slice=0, tasks=1,
        buffer_size=1 << 22, stop_at=0, delete_at=0, measure=False, output=True, injected=(), cpu=None):
    """The options are the fields of struct scenario in firmware/scenario.c."""
    words = [BACKENDS.index(backend), depth, harts, time_slice, buffer_size, tasks, stop_at, delete_at,
             measure, output, len(injected), *injected, *[0] * (16 - len(injected)), len(events)]
    for event in events:
        words += [event.config, event.period, event.exclude_user, event.exclude_kernel, event.branch_filter]
    (folder / "scenario").write_bytes(struct.pack(f"<{len(words)}Q", *words).ljust(512, b"\0"))
    cpu = cpu or (DELEGATING_CPU if backend == "delegated" else CTR_CPU)
    result = subprocess.run([ROOT / "riscv/run-qemu", qemu, firmware, "-smp", str(harts), "-cpu", cpu],
                            cwd=folder, capture_output=True, text=True, timeout=120)
    if result.returncode:
        raise Refused(result.stderr)
    reports = {name: [] for name in ("counted", *Cost._fields)}
    for line in result.stderr.splitlines():
        name, value = line.split()
        reports[name].append(int(value))
    counts, *costs = reports.values()
    return Run(*read_perf_data(folder / "perf.data"), counts, list(map(Cost, *costs)), folder / "perf.data")
