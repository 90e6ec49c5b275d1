"""Turns a .trace file into a capture and what is expected of it. docs/testing.md describes the language."""
import dataclasses
import io
import re
import shlex
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Optional

from . import frames, perfdata
from .capture import Capture, plain_lines
from .code import link
from .elf import Elf, Segment
from .packets import PacketAssembler, split_words
from .perfdata import Origin, PerfWriter, Recording
from .snapshot import Dump, write_snapshot
from .unit import Unit, trace_id

DEFAULT_TID = 100


@dataclass
class Directive:
    name: str
    words: list[str]
    body: list[str] = field(default_factory=list)


@dataclass
class Expectation:
    arguments: list[str]
    lines: list[str]  # with white space collapsed
    exact: bool = True  # otherwise each line is somewhere in the output
    drop_zero: bool = False
    status: int = 0
    stderr: Optional[str] = None


@dataclass(frozen=True)
class Assembled(Capture):
    labels: dict[str, int]
    expectations: list[Expectation]
    is_snapshot: bool

    @property
    def data(self) -> Path:
        return self.folder if self.is_snapshot else self.folder / "perf.data"


@dataclass(frozen=True)
class Binary:
    elf: Elf
    path: str  # as recorded
    kind: str
    code: Segment


def parse(text: str) -> list[Directive]:
    directives: list[Directive] = []
    for line in text.splitlines():
        if not line.strip() or line.startswith("#"):
            continue
        if line[0].isspace():
            directives[-1].body.append(line.strip())
        else:
            name, *words = shlex.split(line)
            directives.append(Directive(name, words))
    return directives


def read_settings(words: list[str]) -> dict[str, Any]:
    flags, named = split_words(words)
    settings: dict[str, Any] = {flag.replace("-", "_"): True for flag in flags}
    for name, value in named.items():
        if name == "cpus":
            spans = [[int(number) for number in span.split("-")] for span in value.split(",")]
            settings[name] = [cpu for span in spans for cpu in range(span[0], span[-1] + 1)]
        else:
            settings[name] = int(value, 0) if value[0].isdigit() else value
    return settings


class _Assembler:
    """Each `do_` method is a directive. It takes the body, then the directive's words."""

    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self.folder = folder
        self.core = settings.pop("core", "")  # set for a snapshot folder
        self.tpiu = settings.pop("tpiu", False)
        unit = Unit(**{item.name: settings.pop(item.name) for item in dataclasses.fields(Unit)
                       if item.name in settings})
        self.recording = Recording(unit, **settings)
        self.file = io.BytesIO()
        self.writer = PerfWriter(self.file, self.recording)
        self.labels: dict[str, int] = {}
        self.binaries: dict[str, Binary] = {}
        self.expectations: list[Expectation] = []
        self.dumps: list[Dump] = []
        self.trace = b""
        self.pids: dict[int, int] = {}
        self.tid, self.time = 0, 0
        self.ending: Optional[int] = None  # how many bytes an unfinished file lacks

    def evaluate(self, expression: str) -> int:
        terms = re.findall(r"([+-]?)([^+-]+)", expression)
        return sum((-1 if sign == "-" else 1) * (int(term, 0) if term[0].isdigit() else self.labels[term])
                   for sign, term in terms)

    def _origin(self, tid: str = "", cpu: str = "", time: str = "") -> Origin:
        if not self.pids:
            self.do_thread([], str(DEFAULT_TID), "app")
        self.time = int(time, 0) if time else self.time + 1
        thread = int(tid) if tid else self.tid
        return Origin(self.pids.get(thread, thread), thread, int(cpu) if cpu else self.recording.cpus[0],
                      self.time)

    def do_thread(self, _: list[str], tid: str, name: str = "", parent: str = "", pid: str = "",
                  **where: str) -> None:
        self.tid = int(tid)
        self.pids[self.tid] = int(pid or tid)
        if parent or pid:
            self.writer.task(perfdata.FORK, self._origin(**where), int(parent or pid))
        if name:
            self.writer.comm(self._origin(**where), name, is_exec=not (parent or pid))

    def do_exit(self, _: list[str], tid: str, **where: str) -> None:
        self.writer.task(perfdata.EXIT, self._origin(tid, **where), 1)

    def do_code(self, body: list[str], name: str, *flags: str, at: str = "0x400000", isa: str = "a64",
                kind: str = "user", store: str = "cache", path: str = "", space: str = "") -> None:
        address, module = int(at, 0), kind == "module"
        path = path or {"user": f"/opt/{name}", "kernel": "[kernel.kallsyms]", "vdso": "[vdso]",
                        "module": f"/lib/modules/{name}.ko"}[kind]
        source = "\n".join(["_text:\n_stext:"] * (kind == "kernel") + body + ["code_end:"])
        elf = link(self.folder / "binaries" / name, source, isa, address, self.labels, module)
        symbols = {label: value + module * address for label, value in elf.symbols().items()
                   if value or not (module and label in self.labels)}
        code = Segment(address, 0, symbols["code_end"] - address) if module else elf.code()[0]
        self.labels.update(symbols)
        self.binaries[name] = Binary(elf, path, kind, code)
        self.dumps.append(Dump(address, elf.data[code.offset:code.offset + code.size], space))
        if store == "cache":
            elf.add_to_cache(self.folder / "debug", "vdso" if kind == "vdso" else "elf")
        elif store == "symfs":
            copy = self.folder / "symfs" / path.lstrip("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(elf.data)
        if "no-build-id" not in flags:
            self.writer.build_id(path, elf.build_id[::-1] if "wrong-build-id" in flags else elf.build_id,
                                 perfdata.KERNEL if kind in ("kernel", "module") else perfdata.USER)
        if "unmapped" not in flags:
            self.do_map([], name)

    def do_map(self, _: list[str], name: str, at: str = "", size: str = "", **where: str) -> None:
        binary, origin = self.binaries[name], self._origin(**where)
        pages = binary.code.pages()
        address = self.evaluate(at) if at else pages.address
        length = self.evaluate(size) if size else pages.size
        if binary.kind == "kernel":
            self.writer.mmap(origin, f"{binary.path}_text", address, length, address, perfdata.KERNEL)
        elif binary.kind == "module":
            self.writer.mmap(origin, binary.path, address, length, 0, perfdata.KERNEL)
        elif binary.kind == "vdso":
            self.writer.mmap(origin, binary.path, address - pages.offset, length + pages.offset, 0)
        else:
            self.writer.mmap(origin, binary.path, address, length, pages.offset)

    def _packets(self, body: list[str], cpu: int) -> tuple[bytes, list[int]]:
        """The trace, and the CPUs that it comes from: a `cpu N` line changes the source."""
        assemblers: dict[int, PacketAssembler] = {}
        chunks = []
        for line in filter(None, (line.split("//")[0].strip() for line in body)):
            if line.startswith("cpu "):
                cpu = int(line.split()[1])
            else:
                assembler = assemblers.setdefault(cpu, PacketAssembler(self.recording.unit, self.evaluate))
                chunks.append((trace_id(cpu), assembler.assemble(line)))
        data = frames.frame(chunks) if self.recording.framed else b"".join(data for _, data in chunks)
        return data, list(assemblers)

    def do_trace(self, body: list[str], *flags: str, cut: str = "0", overwritten: str = "0", split: str = "0",
                 **where: str) -> None:
        origin = self._origin(**where)
        data, cpus = self._packets(body, origin.cpu)
        data = data[:len(data) - int(cut)]
        self.trace += data
        for cpu in cpus if "no-hw-id" not in flags else []:
            self.writer.announce_cpu(dataclasses.replace(origin, cpu=cpu))
        if "no-aux" not in flags:
            self.writer.aux(origin, len(data), perfdata.AUX_TRUNCATED * ("truncated" in flags) |
                            perfdata.AUX_COLLISION * ("collision" in flags))
        if int(split):
            self.writer.auxtrace(origin, data[:int(split)])
        if "lost" in flags:
            self.writer.auxtrace(origin, b"", len(data) + -len(data) % 8)
        else:
            self.writer.auxtrace(origin, data[int(split) + int(overwritten):], int(overwritten))

    def do_sample(self, body: list[str], ip: str, **where: str) -> None:
        origin = self._origin(**where)
        self.writer.sample(origin, self.evaluate(ip), self._packets(body, origin.cpu)[0])

    def do_switch(self, _: list[str], tid: str, **where: str) -> None:
        previous = self._origin(**where)
        self.tid = int(tid)
        following = dataclasses.replace(previous, pid=self.pids[self.tid], tid=self.tid)
        for origin, other, misc in ((previous, following, perfdata.SWITCH_OUT), (following, previous, 0)):
            self.writer.record(perfdata.SWITCH_CPU_WIDE, struct.pack("<ii", other.pid, other.tid), misc,
                               origin)

    def do_begin(self, _: list[str], **where: str) -> None:
        self.writer.start_trace(self._origin(**where))

    def do_everyone(self, _: list[str]) -> None:
        self.writer.record(perfdata.THREAD_MAP, struct.pack("<Qq16x", 1, -1))

    def do_swap(self, _: list[str], tid: str, **where: str) -> None:
        self.tid = int(tid)
        self.writer.record(perfdata.SWITCH, origin=self._origin(**where))

    def do_killed(self, _: list[str], cut: str = "0") -> None:
        self.ending = int(cut)

    def expect(self, directive: Directive) -> None:
        def hexadecimal(found: re.Match[str]) -> str:
            return f"{self.evaluate(found[1]):x}"

        lines = plain_lines(re.sub(r"\{([\w+-]+)\}", hexadecimal, "\n".join(directive.body)))
        branches = directive.name == "branches"
        arguments = ["script", "--itrace=b"] * branches + directive.words
        self.expectations.append(Expectation(arguments, lines, directive.name != "contains", branches))

    def do_fails(self, _: list[str]) -> None:
        self.expectations[-1].status = 1

    def do_stderr(self, _: list[str], pattern: str) -> None:
        self.expectations[-1].stderr = pattern

    def finish(self) -> Assembled:
        if self.core:
            frame_sync = b"\xff\xff\xff\x7f" * self.tpiu
            trace = b"".join(frame_sync + self.trace[at:at + 32] for at in range(0, len(self.trace), 32))
            buffer_format = "coresight" if self.recording.framed else "source_data"
            write_snapshot(self.folder, self.recording.unit, self.core, self.recording.cpus, self.dumps,
                           trace,
                           "dstream_coresight" if self.tpiu else buffer_format)
        else:
            if self.ending is None:
                self.writer.finish()
            data = self.file.getvalue()
            (self.folder / "perf.data").write_bytes(data[:len(data) - (self.ending or 0)])
        return Assembled(self.folder, self.folder / "debug", self.labels, self.expectations, bool(self.core))


def assemble(text: str, folder: Path) -> Assembled:
    directives = parse(text)
    folder.mkdir(parents=True, exist_ok=True)
    assembler = _Assembler(folder, read_settings(directives.pop(0).words)
                           if directives[0].name == "record" else {})
    for directive in directives:
        if directive.name in ("expect", "contains", "branches"):
            assembler.expect(directive)
        else:
            plain, named = split_words(directive.words)
            getattr(assembler, f"do_{directive.name}")(directive.body, *plain, **named)
    return assembler.finish()
