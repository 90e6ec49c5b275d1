"""Runs real programs under QEMU, and turns the runs into captures of any shape and size."""
import dataclasses
import random
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Iterator, Optional, Sequence

from . import frames, perfdata
from .capture import Capture
from .elf import EM_ARM, EM_RISCV, Elf, Segment
from .perfdata import Origin, PerfWriter, Recording
from .unit import Unit, trace_id

SYSROOT = "/usr/aarch64-linux-gnu"
FIRST_PID = 1000
NEVER = 1 << 60
SCATTER = 0x1235000  # from the code of one scattered process to that of the next


@dataclass(frozen=True)
class Shape(Unit):
    """How a run is recorded. Periods count instructions. With context IDs, buffers belong to CPUs."""
    cpus: int = 1
    framed: bool = False
    shared_sink: bool = False  # all CPUs' trace is in one stream of frames
    metadata_version: int = 2
    perf_7: bool = False  # the container is that of perf 7.2, not an older one
    record_bytes: int = 1 << 20  # an AUX record ends at about this size
    short_records: bool = False  # and when a thread leaves its CPU; its coming and going are recorded too
    copy_bytes: int = 0  # perf copies all buffers out when one holds this much; 0 for after each AUX record
    total_bytes: int = 0  # the recording ends at about this size; 0 for when the threads do
    sync_bytes: int = 4096
    timestamp_period: int = 5000
    timestamp_atoms: int = 0  # in place of a period, a timestamp follows every 1 to this many atoms
    timer_period: int = 1  # timestamps are multiples of this
    strobes: int = 0  # each thread is traced for only this many AUX records, spread over its run
    quantum: int = NEVER  # how long a thread keeps a CPU
    repeat: int = 1  # each thread runs this many times over
    copies: int = 1  # each run becomes this many processes
    scattered: bool = False  # and each of them has its code at other addresses
    thread_copies: int = 1  # each thread becomes this many in its process
    sample_period: int = 0  # of cycles samples; 0 for none
    window: int = 0  # trace only this long before a sample; 0 for all the time
    window_every: int = 1  # and only before every Nth sample
    call_chains: bool = False  # samples have them
    aux_sample_size: int = 0  # windows go inside their samples
    shadow_period: int = 0  # of truth.shadow, which is for A64; 0 for none
    cancels: bool = False  # in ETMv3, each interrupt cancels an instruction that has been traced
    seed: int = 0  # unless 0, encodings and interrupts are chosen at random

    def but(self, **changes: Any) -> "Shape":
        return dataclasses.replace(self, **changes)


_TIMED = Shape(timestamps=True, context_ids=True, cpus=4, quantum=50_000, record_bytes=1 << 18)
_WINDOWS = _TIMED.but(cpus=2, sample_period=20_000, window=4000)
_DEFAULT = Shape(timestamps=True, context_ids=True, timestamp_atoms=3, timer_period=10, short_records=True,
                 copy_bytes=1 << 18, perf_7=True)
SHAPES = {
    "default": _DEFAULT,
    "default-4": _DEFAULT.but(cpus=4, copies=4),
    "fleet": _DEFAULT.but(cpus=32, copies=200, scattered=True, record_bytes=4000, strobes=62),
    "thread-ete": Shape(),
    "thread-etmv4": Shape(protocol="etmv4", framed=True, metadata_version=1),
    "etmv3": Shape(protocol="etmv3", framed=True, metadata_version=1),
    "ptm": Shape(protocol="ptm", framed=True, metadata_version=1),
    "retstack": Shape(return_stack=True),
    "speculative": Shape(speculation=32),
    "cycles": Shape(cycle_threshold=64),
    "system-wide": _TIMED,
    "shared-sink": _TIMED.but(protocol="etmv4", framed=True, shared_sink=True),
    "sampled": _TIMED.but(sample_period=20_000),
    "paused": _WINDOWS,
    "aux-samples": _WINDOWS.but(aux_sample_size=4096),
}
_REPLAY_OPTIONS = """timestamps context_ids return_stack broadcast speculation cycle_threshold seed cpus
    shared_sink record_bytes sync_bytes timestamp_period quantum repeat sample_period window window_every
    shadow_period timestamp_atoms timer_period short_records total_bytes strobes call_chains
    protocol_number short_exceptions cancels""".split()


@dataclass(frozen=True)
class Mapping:
    elf: Elf
    pages: Segment  # at its address in the process


@dataclass(frozen=True)
class Run:
    """A folder as tools/emulator/run.h describes it."""
    folder: Path
    name: str
    output: bytes = b""

    def thread_count(self) -> int:
        return len(list(self.folder.glob("thread.*")))

    def mappings(self) -> list[Mapping]:
        found = {}
        for line in (self.folder / "maps").read_text().splitlines():
            address, offset, path = line.split(maxsplit=2)
            elf = Elf(Path(path))
            for pages in (segment.pages() for segment in elf.code()):
                into = int(offset, 16) - pages.offset
                if 0 <= into < pages.size:
                    start = int(address, 16) - into
                    found[start] = Mapping(elf, Segment(start, pages.offset, pages.size))
        # The program comes first, as the kernel maps it before its interpreter.
        return sorted(found.values(), key=lambda mapping: mapping.elf.path.name != self.name)

    def bias(self, path: Path) -> int:
        """What to add to an address in the file to get the address at which it ran."""
        mapping = next(mapping for mapping in self.mappings() if mapping.elf.path == path.resolve())
        return mapping.pages.address - mapping.elf.code()[0].pages().address


def run_program(build: Path, folder: Path, command: Sequence[object], stdin: bytes = b"",
                sysroot: str = SYSROOT) -> Run:
    """The program may start threads, but must not fork, unmap code or be killed."""
    folder.mkdir(parents=True)
    program = Path(str(command[0])).resolve()
    elf = Elf(program)
    emulators = {EM_ARM: "qemu-arm", EM_RISCV: "qemu-riscv64" if elf.wide else "qemu-riscv32"}
    emulator = emulators.get(elf.machine, "qemu-aarch64")
    plugin = f"{build.resolve()}/tools/libqemu_plugin.so,folder={folder}"
    # A fixed environment and seed make a run repeatable.
    result = subprocess.run([shutil.which(emulator) or emulator, "-L", sysroot, "-seed", "1", "-0",
                             program.name, "-plugin", plugin, str(program), *map(str, command[1:])],
                            input=stdin, stdout=subprocess.PIPE, env={"LC_ALL": "C"}, check=True)
    return Run(folder, program.name, result.stdout)


@dataclass(frozen=True)
class _Process:
    pid: int
    run: Run
    bias: int


class Recorder:
    """Turns the events of tools/emulator/replay.c into records."""

    def __init__(self, writer: PerfWriter, shape: Shape, cache: Path, directory: Optional[str]) -> None:
        self.writer, self.shape, self.cache, self.directory = writer, shape, cache, directory
        self.threads: dict[int, _Process] = {}  # by thread ID
        self.mappings: dict[Run, list[Mapping]] = {}
        self.held: list[tuple[Origin, bytes]] = []  # trace that waits for its sample or its round's end
        self.uncopied: dict[int, tuple[Origin, bytearray]] = {}  # by buffer
        self.chance = random.Random(shape.seed)

    def add_process(self, run: Run, bias: int) -> str:
        """Returns its threads as replay reads them."""
        if run not in self.mappings:
            self.mappings[run] = run.mappings()
            for elf in (mapping.elf for mapping in self.mappings[run] if mapping.elf.build_id):
                elf.add_to_cache(self.cache)
                self.writer.build_id(self._recorded_path(elf), elf.build_id)
        process = _Process(FIRST_PID + len(self.threads), run, bias)
        numbers = dict(enumerate([*range(run.thread_count())] * self.shape.thread_copies, process.pid))
        self.threads.update(dict.fromkeys(numbers, process))
        return "".join(f"{tid} {number} {bias} {run.folder}\n" for tid, number in numbers.items())

    def _recorded_path(self, elf: Elf) -> str:
        return f"{self.directory}/{elf.path.name}" if self.directory else str(elf.path)

    def start(self, origin: Origin, process: _Process) -> None:
        if origin.tid != origin.pid:
            self.writer.task(perfdata.FORK, dataclasses.replace(origin, time=origin.time + 1), origin.pid)
            return
        self.writer.comm(origin, process.run.name[:15])
        self.map(origin, process)

    def map(self, origin: Origin, process: _Process) -> None:
        for mapping in self.mappings[process.run]:
            self.writer.mmap(origin, self._recorded_path(mapping.elf), mapping.pages.address + process.bias,
                             mapping.pages.size, mapping.pages.offset)

    def _write_held_trace(self) -> None:
        origin, data = self.held[-1]
        if self.shape.framed:
            sources = [(trace_id(source.cpu), trace) for source, trace in self.held]
            if len(sources) > 1:
                sources = frames.interleave(sources, 20 if self.shape.seed else 400, self.chance)
            data = frames.frame(sources)
        self.held.clear()
        _, uncopied = self.uncopied.setdefault(self.writer.buffer(origin), (origin, bytearray()))
        self.writer.aux(origin, len(data), after=len(uncopied))
        uncopied += data
        if not self.shape.copy_bytes:
            self._copy_out()

    def _copy_out(self) -> None:
        for origin, data in self.uncopied.values():
            self.writer.auxtrace(origin, bytes(data))
        self.uncopied.clear()

    def _end_round(self) -> None:
        if self.shape.aux_sample_size:
            self.held.clear()
        elif self.held:
            self._write_held_trace()
        if any(len(data) >= self.shape.copy_bytes for _, data in self.uncopied.values()):
            self._copy_out()
            self.writer.record(perfdata.FINISHED_ROUND)

    def read(self, events: IO[bytes]) -> Iterator[tuple[str, Origin, int, bytes]]:
        """Each event with its address and its trace."""
        for line in iter(events.readline, b""):
            event, *numbers = line.decode().split()
            cpu, tid, time, ip, size = map(int, numbers)
            tid = tid if tid in self.threads else FIRST_PID
            yield event, Origin(self.threads[tid].pid, tid, cpu, time), ip, events.read(size)

    def record(self, events: IO[bytes]) -> None:
        returns: list[int] = []  # of the next sample
        for event, origin, ip, data in self.read(events):
            process, tid, cpu = self.threads[origin.tid], origin.tid, origin.cpu
            if event == "start":
                self.start(origin, process)
            elif event == "enter":
                self.writer.start_trace(origin)
                self.writer.record(perfdata.SWITCH, origin=origin)
            elif event == "leave":
                self.writer.record(perfdata.SWITCH, misc=perfdata.SWITCH_OUT, origin=origin)
            elif event == "exit":
                self.writer.task(perfdata.EXIT, origin, 1 if tid == process.pid else process.pid)
            elif event == "trace":
                self.writer.announce_cpu(origin)
                self.held.append((origin, data))
                if not (self.shape.shared_sink or self.shape.aux_sample_size):
                    self._write_held_trace()
            elif event == "frame":
                returns.append(ip)
            elif event == "sample":
                own = self.shape.aux_sample_size and self.held and self.held[-1][0].cpu == cpu
                self.writer.sample(origin, ip, self.held.pop()[1] if own else b"", returns)
                returns.clear()
            else:
                self._end_round()
        self._copy_out()


def write_capture(build: Path, folder: Path, runs: Sequence[Run], shape: Shape,
                  directory: Optional[str] = None, recorder_type: type[Recorder] = Recorder,
                  **changes: Any) -> Capture:
    """Each run becomes a process. With `directory`, binaries are recorded as if they had been there.
    `changes` are to the Recording."""
    folder.mkdir(parents=True, exist_ok=True)
    capture = Capture(folder, folder / "debug")
    recording = Recording(shape, range(shape.cpus), per_cpu=shape.context_ids, framed=shape.framed,
                          shared_sink=shape.shared_sink, sample_period=shape.sample_period,
                          aux_sample_size=shape.aux_sample_size, metadata_version=shape.metadata_version,
                          perf_7=shape.perf_7, call_chains=shape.call_chains,
                          paused=bool(shape.window) and not shape.aux_sample_size)
    command = [str(build / "tools" / "replay"), str(folder),
               *(f"{name}={int(getattr(shape, name))}" for name in _REPLAY_OPTIONS)]
    with capture.data.open("wb") as file:
        writer = PerfWriter(file, dataclasses.replace(recording, **changes))
        recorder = recorder_type(writer, shape, capture.cache, directory)
        threads = "".join(recorder.add_process(run, i * SCATTER * shape.scattered)
                          for i, run in enumerate([*runs] * shape.copies))
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as replay:
            assert replay.stdin and replay.stdout
            replay.stdin.write(threads.encode())
            replay.stdin.close()
            recorder.record(replay.stdout)
        if replay.returncode:
            raise subprocess.CalledProcessError(replay.returncode, command)
        writer.finish()
    return capture
