"""Whatever a recording lacks, each instruction that is counted ran, in that thread and binary."""
import dataclasses
import os
import random
import re
from collections import Counter

import pytest
from tracegen import frames, perfdata
from tracegen.emulate import FIRST_PID, Recorder, Shape, write_capture
from tracegen.perfdata import Origin
from tracegen.random_run import random_run
from tracegen.unit import trace_id

SEEDS = int(os.environ.get("CORETRAIL_SEEDS", 50))
LOSSES = ["unsaved", "unrecorded", "truncated", "wrapped", "overflow"]
ASYNC, OVERFLOW = bytes(11) + b"\x80", b"\x00\x05"
WHOLE_TIMESTAMP = re.compile(rb"\x02[\x80-\xff]{3}(\xdc)[\x03\x83]")  # in the first 341 microseconds


@dataclasses.dataclass(frozen=True)
class Faults:
    replaces: bool  # the programs take turns at one address, as libraries of one thread
    threads: int  # of each process
    timestamps: bool
    context_ids: bool
    shared_sink: bool
    unknown_clock: bool
    clock_offset: int
    damages_time: bool
    loss: str

    @staticmethod
    def choose(chance):
        replaces, timestamps = chance.random() < 0.4, chance.random() < 0.6
        return Faults(replaces, 1 if replaces else chance.choice([1, 2]), timestamps,
                      not replaces and chance.random() < 0.2, not replaces and chance.random() < 0.5,
                      chance.random() < 0.5, chance.choice([0, 0, 0, 20_000_000]),
                      timestamps and chance.random() < 0.3,
                      chance.choice(LOSSES + [""] * 4))

    def leave_no_doubt(self):
        is_timed = self.timestamps and not self.damages_time and not self.clock_offset
        return not self.loss and (is_timed or self.context_ids)


class FaultyRecorder(Recorder):
    """Several turns on a CPU go into one AUX record, as they do while a shared sink is busy."""
    faults: Faults

    def record(self, events):
        self.turns, self.mapped, self.buffers = {}, None, 0
        self.hit = self.chance.randrange(1, 3)
        for event, origin, _, data in self.read(events):
            process = self.threads[origin.tid]
            if self.faults.replaces:
                origin = Origin(FIRST_PID, FIRST_PID, origin.cpu, origin.time)
            if event == "start" and not self.faults.replaces:
                self.start(origin, process)
            elif event == "enter":
                self.writer.start_trace(dataclasses.replace(origin, time=origin.time - 20))
                self.writer.record(perfdata.SWITCH, origin=dataclasses.replace(origin, time=origin.time - 15))
                if self.faults.replaces and process is not self.mapped:
                    self.map(dataclasses.replace(origin, time=origin.time - 10), process)
                    self.mapped = process
            elif event == "trace":
                self.turns.setdefault(0 if self.faults.shared_sink else origin.cpu, []).append((origin, data))
            elif event == "round" and self.chance.random() < 0.3:
                self.drain()
        self.drain()

    def drain(self):
        for turns in self.turns.values():
            origin, flags = turns[-1][0], 0
            sources = [(trace_id(source.cpu), self.damage_time(data)) for source, data in turns]
            loss = self.faults.loss if self.buffers == self.hit else ""
            self.buffers += 1
            source, data = sources[-1]
            if loss == "truncated":
                sources[-1], flags = (source, data[:self.chance.randrange(len(data))]), perfdata.AUX_TRUNCATED
            elif loss == "wrapped":
                sources[0] = (sources[0][0], sources[0][1][len(ASYNC):])
            elif loss == "overflow":
                sources[-1] = (source, data[:data.rfind(ASYNC) + len(ASYNC)] + OVERFLOW)
            data = frames.frame(sources) if self.shape.framed else b"".join(data for _, data in sources)
            data += b"\x70" * (-len(data) % 8)
            # Only a later record of the ring shows that one is missing.
            if loss == "unrecorded":
                self.writer.aux(origin, 16)
                self.writer.auxtrace(origin, bytes(16))
                self.writer.auxtrace(origin, b"", len(data))
                data = bytes(16)
            self.writer.aux(origin, len(data), flags)
            self.writer.auxtrace(origin, *((b"", len(data)) if loss == "unsaved" else (data,)))
        self.turns.clear()

    def damage_time(self, data):
        found = list(WHOLE_TIMESTAMP.finditer(data))
        if not self.faults.damages_time or not found or self.chance.random() < 0.7:
            return data
        at = self.chance.choice(found).start(1)
        return data[:at] + bytes([data[at] ^ 1 << self.chance.randint(1, 6)]) + data[at + 1:]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Three programs, all at the same address."""
    return [random_run(tmp_path_factory.mktemp("run"), seed, True, 400) for seed in (1, 2, 3)]


def true_instructions(capture, runs, faults):
    truth = Counter()
    for (tid, start, end), count in capture.blocks().items():
        path = str(runs[(tid - FIRST_PID) // faults.threads].mappings()[0].elf.path)
        for address in range(start, end, 4):
            truth[f"{FIRST_PID if faults.replaces else tid} {address:x} ({path})"] += count
    return truth


@pytest.mark.parametrize("seed", range(1, SEEDS + 1))
def test_what_is_counted_ran(seed, runs, build, coretrail, tmp_path):
    chance = random.Random(seed)
    faults = Faults.choose(chance)
    shape = Shape(protocol="etmv4" if faults.shared_sink else "ete", framed=faults.shared_sink,
                  shared_sink=faults.shared_sink, cpus=1 if faults.replaces else 2, short_records=True,
                  perf_7=True, timestamps=faults.timestamps, context_ids=faults.context_ids,
                  timestamp_atoms=chance.choice([0, 3]), return_stack=chance.random() < 0.3,
                  speculation=chance.choice([0, 0, 16]), quantum=chance.choice([100, 400]),
                  sync_bytes=chance.choice([64, 4096]), thread_copies=faults.threads, seed=seed)
    capture = write_capture(build, tmp_path, runs, shape,
                            recorder_type=type("Recorder", (FaultyRecorder,), {"faults": faults}),
                            per_cpu=True, unknown_clock=faults.unknown_clock, time_zero=faults.clock_offset)
    command = capture.command("script", "--itrace=i1i", "-F", "tid,ip,dso")
    result = coretrail(*command, "-j1", status=None)
    found = Counter(" ".join(line.split()) for line in result.stdout.splitlines())
    truth = true_instructions(capture, runs, faults)
    assert not found - truth, faults
    assert found == truth or not faults.leave_no_doubt(), faults

    strict = coretrail(*command, "--strict", "-j3", status=None, env={"CORETRAIL_CHUNK_BYTES": "64"})
    assert found == truth or strict.returncode == 1, faults
    assert strict.returncode == 0 or not faults.leave_no_doubt(), faults
    assert sorted(strict.stdout.splitlines()) == sorted(result.stdout.splitlines()), faults
