"""A pipe is decoded as it arrives, in bounded memory, and gives what its file does."""
import io
import json
import os
import select
import signal
import struct
import subprocess
from pathlib import Path

import pytest
from tracegen import perfdata
from tracegen.packets import PacketAssembler
from tracegen.perfdata import Origin, PerfWriter, Recording
from tracegen.perffile import PerfFile
from tracegen.unit import Unit

SHORT_ROUNDS = {"CORETRAIL_ROUND_BYTES": "1", "TMPDIR": "/absent"}
COMMANDS = ["stat --json", "profile --format=counts -o -", "report --children", "export --format=folded",
            "calls --json", "last",
            "script --itrace=be --ns -F +flags --show-task-events --show-switch-events",
            "script --itrace=i500il8g8"]
SHAPES = {
    "thread-ete": {},
    "default-4": {"copies": 3, "copy_bytes": 1 << 12, "quantum": 3000},
    "fleet": {"copies": 12, "cpus": 4, "strobes": 6, "copy_bytes": 1 << 12},
    "shared-sink": {"copies": 4, "quantum": 3000},
    "sampled": {"copies": 4, "quantum": 3000, "sample_period": 1000},
    "aux-samples": {"sample_period": 2000, "window": 1000},
}


def piped(coretrail, capture, data, *arguments):
    return coretrail("--buildid-dir", capture.cache, *arguments, "-i", "-", input=data, binary=True,
                     env=SHORT_ROUNDS)


def compare(coretrail, capture, data, arguments):
    expected = coretrail(*capture.command(*arguments), binary=True).stdout.splitlines()
    found = piped(coretrail, capture, data, *arguments).stdout.splitlines()
    assert expected and len(found) == len(expected)
    assert next((pair for pair in zip(found, expected) if pair[0] != pair[1]), None) is None


def in_passes(file):
    """Ends a pass after each sample, as perf would if it woke for each."""
    end = struct.pack("<IHH", perfdata.FINISHED_ROUND, 0, 8)
    samples = set(file.of_kind(perfdata.SAMPLE))
    return file.with_records([record + end * (record in samples) for record in file.records])


@pytest.mark.parametrize("shape, command", [
    *((shape, command) for shape in SHAPES for command in COMMANDS
      if shape != "aux-samples" or "script" not in command),
    ("sampled", "script --itrace=L8G8 -F +brstack"), ("aux-samples", "script --itrace=L8 -F +brstack"),
    ("default-4", "export --format=perfetto"), ("default-4", "report --within sort_numbers"),
    ("default-4", "export --format=chrome"), ("default-4", "report --weight=time"),
    ("default-4", "profile --format=counts --contexts -o -"),
    ("default-4", "profile --format=counts --shard 2/3 -o -")])
def test_a_pipe_gives_what_its_file_does(coretrail, small, shape, command):
    capture = small(shape, **SHAPES[shape])
    compare(coretrail, capture, in_passes(PerfFile.read(capture.data)).as_pipe(), command.split())


@pytest.mark.parametrize("shape", ["default-4", "fleet", "shared-sink"])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_file_gives_the_same_in_rounds(coretrail, small, shape, command):
    arguments = small(shape, **SHAPES[shape]).command(*command.split())
    whole = coretrail(*arguments, binary=True).stdout
    assert whole and coretrail(*arguments, binary=True, env=SHORT_ROUNDS).stdout == whole


def test_a_compressed_pipe(coretrail, small):
    capture = small("default-4", **SHAPES["default-4"])
    compare(coretrail, capture, PerfFile.read(capture.data).compressed().as_pipe(), ["script", "--itrace=b"])


def test_a_pipe_of_branch_stacks(coretrail, small, tmp_path):
    capture = small("sampled", **SHAPES["sampled"])
    coretrail(*capture.command("inject", "--itrace=i100il8", "--strip", "-o", tmp_path / "data"))
    arguments = ["profile", "--format=counts", "-o", "-"]
    expected = coretrail("--buildid-dir", capture.cache, *arguments, "-i", tmp_path / "data", binary=True)
    data = in_passes(PerfFile.read(tmp_path / "data")).as_pipe()
    assert piped(coretrail, capture, data, *arguments).stdout == expected.stdout


@pytest.fixture(scope="module")
def tiny(assemble):
    return assemble("code app\n function main\n b.ne main\n b main\ntrace\n start main\n atoms E")


class Recorder:
    """Plays perf on a machine where one short process follows another, each with three instructions."""

    def __init__(self, tiny, file):
        recording = Recording(Unit(timestamps=True, context_ids=True), range(4), per_cpu=True, pipe=True)
        packets = PacketAssembler(recording.unit, lambda text: int(text, 0))
        self.trace = packets.assemble(f"start {tiny.labels['main']} cid=0x7a7a7a7a") + \
            packets.assemble("atoms E") * 3
        self.mapping = struct.unpack_from("<3Q", PerfFile.read(tiny.data).of_kind(perfdata.MMAP2)[0], 16)
        self.file, self.writer, self.count = file, PerfWriter(io.BytesIO(), recording), 0

    def run(self, processes):
        for _ in range(processes):
            self.count += 1
            origin = Origin(self.count, self.count, self.count % 4, self.count * 10_000_000)
            self.writer.comm(origin, "app")
            for copy in range(4):
                self.writer.mmap(origin, "/app", self.mapping[0] + (copy << 32), *self.mapping[1:])
            trace = self.trace.replace(b"zzzz", struct.pack("<I", self.count)).rjust(4096, b"\0")
            self.writer.announce_cpu(origin)
            self.writer.aux(origin, len(trace))
            self.writer.auxtrace(origin, trace)
            self.writer.task(perfdata.EXIT, origin, 1)
            if self.count % 16 == 0:
                self.writer.record(perfdata.FINISHED_ROUND)
        self.file.write(self.writer.file.getvalue())
        self.file.flush()
        self.writer.file = io.BytesIO()


def start(coretrail, tiny, *arguments, stdout=subprocess.PIPE):
    # The sanitizer holds on to freed memory unless it is told not to.
    options = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"
    command = [coretrail.path, *arguments, "-j2", "--strict", "--symfs", tiny.folder / "binaries", "-i", "-"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=stdout, stderr=subprocess.PIPE,
                            env={**coretrail.environment, "TMPDIR": "/absent", "ASAN_OPTIONS": options},
                            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                            start_new_session=True)


def peak_kilobytes(process):
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))


@pytest.mark.parametrize("command, check", [
    ("stat --json", lambda text: json.loads(text)["instructions"] == 3 * 28_000),
    ("script --itrace=i3il64 -F tid,ip,sym",
     lambda text: {int(line.split()[0]) for line in text.splitlines() if "main" in line} ==
     set(range(1, 28_001)))], ids=["stat", "script"])
def test_memory_does_not_grow_with_the_stream(coretrail, tiny, tmp_path, command, check):
    """The second part is 100 MB, and its processes would take 20 MB."""
    with open(tmp_path / "out", "w") as out, start(coretrail, tiny, *command.split(), stdout=out) as process:
        recorder = Recorder(tiny, process.stdin)
        recorder.run(4000)
        early = peak_kilobytes(process)
        recorder.run(24_000)
        late = peak_kilobytes(process)
    assert process.returncode == 0 and check((tmp_path / "out").read_text())
    # ThreadSanitizer keeps two bytes or more for each that the program uses.
    shadow = 3 if b"__tsan_init" in Path(coretrail.path).read_bytes() else 1
    assert late - early < 8192 * shadow, (early, late)


def test_output_comes_before_the_input_ends(coretrail, tiny):
    with start(coretrail, tiny, "script", "--itrace=i3i") as process:
        Recorder(tiny, process.stdin).run(200)
        assert select.select([process.stdout], [], [], 60)[0] and b"main" in process.stdout.readline()
        process.communicate()
    assert process.returncode == 0


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_ends_the_recording_and_not_the_decoder(coretrail, tiny, presses):
    with start(coretrail, tiny, "stat", "--json") as process:
        recorder = Recorder(tiny, process.stdin)
        recorder.run(1000)  # more than a pipe holds, so the decoder is running
        os.killpg(process.pid, signal.SIGINT)
        assert b"Ctrl-C again" in process.stderr.readline()
        if presses == 2:
            os.killpg(process.pid, signal.SIGINT)
            assert process.wait() == -signal.SIGINT
            return
        recorder.run(10)
        assert json.loads(process.communicate()[0])["instructions"] == 3 * 1010
    assert process.returncode == 0
