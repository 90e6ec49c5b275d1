"""An open capture."""
import ctypes
import dataclasses
import itertools
import os
import weakref
from typing import Any, Optional, Sequence

from . import _native
from ._native import Text, checked, decode, encode, encode_all, library, unsigned
from ._rows import Batch, Cursor
from ._values import Code, Filter, Frame, Loss, LossKind, Node, Raw, Totals, Weight, frames, roots_of

# Each batch costs two switches of thread. A sample may have kilobytes of stacks.
BATCH_SIZE, SAMPLE_BATCH_SIZE = 65536, 8192


class Trace:
    """Use each from one thread at a time. The options are those of ct_open_options."""

    def __init__(self, path: Text, *, buildid_dir: Optional[Text] = None, symfs: Optional[Text] = None,
                 vmlinux: Optional[Text] = None, kallsyms: Optional[Text] = None,
                 guest_vmlinux: Optional[Text] = None, binaries: Sequence[Text] = (), jobs: int = 0,
                 strict: bool = False, no_demangle: bool = False, raw: Optional[Raw] = None,
                 source_maps: Sequence[Text] = ()) -> None:
        options = _native.OpenOptions(
            *map(encode, (buildid_dir, symfs, vmlinux, kallsyms, guest_vmlinux)),
            *encode_all("binaries", binaries), ctypes.pointer(raw._options()) if raw else None,
            jobs=unsigned("jobs", jobs, 32), strict=strict, no_demangle=no_demangle)
        options.source_maps, options.source_map_count = encode_all("source_maps", source_maps)
        name = encode(os.fspath(path))
        self._handle: int = checked(library.ct_trace_open, name, options)
        self._cursors: "weakref.WeakSet[Cursor]" = weakref.WeakSet()
        self._closer = weakref.finalize(self, _close, self._handle, name, options)

    def _open_handle(self) -> int:
        if not self._closer.alive:
            raise ValueError("the trace is closed")
        return self._handle

    def close(self) -> None:
        for cursor in list(self._cursors):
            cursor.close()
        self._closer()

    def __enter__(self) -> "Trace":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def totals(self) -> Totals:
        totals = _native.Totals()
        checked(library.ct_trace_totals, self._open_handle(), totals)
        return Totals(*(getattr(totals, field.name) for field in dataclasses.fields(Totals)))

    def _cursor(self, row_type: Any, filter: Filter, size: int, **choices: object) -> Cursor:
        options = _native.SampleOptions(filter=filter._options(), **choices)
        cursor = Cursor(self, self._open_handle(), row_type, options, size)
        self._cursors.add(cursor)
        return cursor

    def ranges(self, *, filter: Filter = Filter(), batch_size: int = BATCH_SIZE) -> Cursor:
        """Instructions that ran one after another, as ct_range_row."""
        return self._cursor(_native.RangeRow, filter, batch_size)

    def calls(self, *, filter: Filter = Filter(), batch_size: int = BATCH_SIZE) -> Cursor:
        """Calls in the order that they ended, as ct_call_row."""
        return self._cursor(_native.CallRow, filter, batch_size)

    def samples(self, itrace: Optional[str] = None, *, no_itrace: bool = False, filter: Filter = Filter(),
                batch_size: int = SAMPLE_BATCH_SIZE) -> Cursor:
        """What `coretrail script` prints, as ct_sample_row."""
        return self._cursor(_native.SampleRow, filter, batch_size, itrace=encode(itrace), no_itrace=no_itrace)

    def counts(self, *, filter: Filter = Filter()) -> list["BinaryCounts"]:
        """How often each instruction and taken branch ran, for each binary."""
        owner = _CountsOwner(checked(library.ct_trace_counts, self._open_handle(), filter._options()))
        counts: list[BinaryCounts] = []
        while library.ct_code_counts_binary(owner.handle, len(counts)):
            counts.append(BinaryCounts(self, owner, len(counts)))
        return counts

    def call_tree(self, itrace: Optional[str] = None, *, no_itrace: bool = False, filter: Filter = Filter(),
                  weight: Weight = Weight.INSTRUCTIONS, max_stack: int = 0,
                  no_inline: bool = False) -> list[Node]:
        """A root for each thread and event. The options are those of ct_selection."""
        selection = _native.Selection(filter._options(), encode(itrace), no_itrace, Weight(weight),
                                      unsigned("max_stack", max_stack, 32), no_inline)
        tree = checked(library.ct_trace_call_tree, self._open_handle(), selection)
        try:
            return roots_of(tree)
        finally:
            library.ct_tree_free(tree)

    def _space(self, number: int) -> Any:
        return library.ct_trace_space(self._open_handle(), unsigned("space", number, 32))

    def resolve(self, space: int, address: int) -> Optional[Code]:
        """What an address is in a row's `space`; None if nothing was mapped there."""
        found, code = self._space(space), _native.CodeAddress()
        if not found or not library.ct_space_resolve(found, unsigned("address", address), code):
            return None
        return Code(os.fsdecode(code.binary), code.address, decode(code.symbol), code.symbol_offset)

    def source(self, space: int, address: int) -> list[Frame]:
        """Its function and line, and then where that was inlined, and so on."""
        found, address = self._space(space), unsigned("address", address)
        return frames(lambda *rest: found and library.ct_space_source(found, address, *rest))

    def text(self, number: int) -> Optional[str]:
        """What a row's `comm` or `event` stands for."""
        return decode(library.ct_trace_text(self._open_handle(), unsigned("number", number, 32)))

    def losses(self) -> list[Loss]:
        """What the latest call or cursor lost, and what the capture and its files lack."""
        losses: list[Loss] = []
        loss = _native.Loss()
        while library.ct_trace_loss(self._open_handle(), len(losses), loss):
            cause = decode(library.ct_gap_cause_name(loss.cause)) if loss.kind == LossKind.GAPS else None
            losses.append(Loss(LossKind(loss.kind), loss.count, cause, decode(loss.binary),
                               decode(loss.notice)))
        return losses

    def notices(self) -> list[str]:
        """What the user should know about all calls so far."""
        lines = (library.ct_trace_notice(self._open_handle(), index) for index in itertools.count())
        return [os.fsdecode(line) for line in itertools.takewhile(bool, lines)]


def _close(handle: int, *kept_alive: object) -> None:
    library.ct_trace_close(handle)


class _CountsOwner:
    def __init__(self, handle: int) -> None:
        self.handle = handle
        weakref.finalize(self, library.ct_code_counts_free, handle).atexit = False

    def batch(self, row_type: Any, address: Optional[int], count: int) -> Batch:
        rows = (row_type * count).from_address(address) if address else (row_type * 0)()
        rows.owner = self
        return Batch(rows)


class BinaryCounts:
    """`instructions` has address, count and taken; `edges` has source, target and count. Addresses are as in
    the ELF file."""

    def __init__(self, trace: Trace, owner: _CountsOwner, index: int) -> None:
        binary = library.ct_code_counts_binary(owner.handle, index).contents
        self._trace, self._owner, self._index = trace, owner, index
        self.path, self.build_id = os.fsdecode(binary.path), os.fsdecode(binary.build_id)
        self.instructions = owner.batch(_native.CountedInstruction, binary.instructions,
                                        binary.instruction_count)
        self.edges = owner.batch(_native.CountedEdge, binary.edges, binary.edge_count)

    def source(self, address: int) -> list[Frame]:
        """As Trace.source, while the trace is open."""
        self._trace._open_handle()
        where = self._owner.handle, self._index, unsigned("address", address)
        return frames(lambda *rest: bool(library.ct_code_counts_source(*where, *rest)))
