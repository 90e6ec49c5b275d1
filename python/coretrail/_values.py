"""What goes into the library and what comes out, as plain values."""
import dataclasses
import enum
import itertools
import os
from dataclasses import dataclass, field
from typing import Callable, Iterator, NamedTuple, Optional, Sequence

from . import _native
from ._native import Text, decode, encode, encode_all, library


class Flags(enum.IntEnum):
    """The bits of a row's `flags`."""
    BRANCH = 1 << 0
    CALL = 1 << 1
    RETURN = 1 << 2
    CONDITIONAL = 1 << 3
    SYSCALLRET = 1 << 4
    ASYNC = 1 << 5
    INTERRUPT = 1 << 6
    TX_ABORT = 1 << 7
    TRACE_BEGIN = 1 << 8
    TRACE_END = 1 << 9
    NOT_TAKEN = 1 << 16


SampleKind = enum.IntEnum("SampleKind", "RECORDED INSTRUCTION BRANCH", start=0)
Weight = enum.IntEnum("Weight", "INSTRUCTIONS CYCLES TIME CALLS", start=0)
LossKind = enum.IntEnum("LossKind", "GAPS UNDECODED_BYTES MISSING_BINARY DEBUG_INFO CAPTURE", start=0)


@dataclass(frozen=True)
class Filter:
    """Each is written as in ct_filter_options: Filter(tids="12,13", symbols="main")."""
    time: Optional[str] = None
    cpus: Optional[str] = None
    pids: Optional[str] = None
    tids: Optional[str] = None
    comms: Optional[str] = None
    dsos: Optional[str] = None
    symbols: Optional[str] = None
    within: Optional[str] = None
    parent: Optional[str] = None

    def _options(self) -> _native.FilterOptions:
        return _native.FilterOptions(**{name: encode(text)
                                        for name, text in dataclasses.asdict(self).items()})


@dataclass(frozen=True)
class Raw:
    """A bare buffer, as in ct_raw_options: Raw(core="cortex-m4", images=["firmware.elf"])."""
    core: Optional[str] = None
    images: Sequence[Text] = ()
    protocol: Optional[str] = None
    framing: Optional[str] = None
    profile: Optional[str] = None
    encoder: Optional[str] = None
    registers: Optional[str] = None
    register_file: Optional[Text] = None

    def _options(self) -> _native.RawOptions:
        images, count = encode_all("images", self.images)
        texts = {name: encode(text) for name, text in vars(self).items() if name != "images"}
        return _native.RawOptions(images=images, image_count=count, **texts)


@dataclass(frozen=True)
class Loss:
    kind: LossKind
    count: int
    cause: Optional[str]  # of gaps, as `coretrail stat` names it
    binary: Optional[str]  # that it is about
    notice: Optional[str] = None  # of what the totals do not count


@dataclass(frozen=True)
class Totals:
    trace_bytes: int
    instructions: int
    taken_branches: int
    exceptions: int
    cycles: int
    gaps: int
    undecoded_bytes: int
    missing_binaries: int


class Code(NamedTuple):
    binary: str
    address: int  # as in the ELF file
    symbol: Optional[str]
    symbol_offset: int


class Frame(NamedTuple):
    function: Optional[str]
    file: Optional[str]
    line: int  # 0 if unknown
    discriminator: int


def frames(find: Callable[[int, _native.SourceFrame], bool]) -> list[Frame]:
    found: list[Frame] = []
    frame = _native.SourceFrame()
    while find(len(found), frame):
        found.append(Frame(decode(frame.function), decode(frame.file), frame.line, frame.discriminator))
    return found


@dataclass(eq=False)
class Node:
    """A function as its parent called or inlined it. A root stands for a thread, and has its name."""
    name: str
    binary: Optional[str]
    unit: str
    pid: int
    tid: int
    self_weight: int
    total: int
    calls: int
    is_inlined: bool
    parent: Optional["Node"] = field(repr=False)
    children: list["Node"] = field(default_factory=list, repr=False)

    def walk(self) -> Iterator["Node"]:
        """It and all below it, parents first."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting += reversed(node.children)


def roots_of(tree: int) -> list[Node]:
    nodes: list[Node] = []
    for pointer in itertools.takewhile(bool, (library.ct_tree_node_at(tree, i) for i in itertools.count())):
        node = pointer.contents
        parent = nodes[node.parent] if node.parent < len(nodes) else None
        nodes.append(Node(os.fsdecode(node.name), decode(node.binary), os.fsdecode(node.unit), node.pid,
                          node.tid, node.self, node.total, node.calls, node.is_inlined, parent))
        if parent:
            parent.children.append(nodes[-1])
    return [node for node in nodes if not node.parent]
