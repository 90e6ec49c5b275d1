"""Writes a perf.data as `perf record -e cs_etm//` does."""
import struct
from dataclasses import dataclass
from typing import BinaryIO, Optional, Sequence

from .unit import Unit, trace_id

(MMAP, LOST, COMM, EXIT, FORK, SAMPLE, MMAP2, AUX, ITRACE_START, SWITCH, SWITCH_CPU_WIDE, HW_ID) = (
    1, 2, 3, 4, 7, 9, 10, 11, 12, 14, 15, 21)
ID_INDEX, THREAD_MAP, FINISHED_INIT = 69, 73, 82
(HEADER_ATTR, HEADER_BUILD_ID, FINISHED_ROUND, AUXTRACE_INFO, AUXTRACE, TIME_CONV, HEADER_FEATURE) = (
    64, 67, 68, 70, 71, 79, 80)
(FEATURE_BUILD_ID, FEATURE_ARCH, FEATURE_NRCPUS, FEATURE_EVENT_DESC, FEATURE_GROUP_DESC, FEATURE_AUXTRACE) = (
    2, 6, 7, 12, 17, 18)
KERNEL, USER, COMM_EXEC, SWITCH_OUT, HAS_BUILD_ID_SIZE = 1, 2, 1 << 13, 1 << 13, 1 << 15
MMAP_BUILD_ID = 1 << 14
AUX_TRUNCATED, AUX_OVERWRITE, AUX_COLLISION, AUX_RAW = 1, 2, 8, 0x100
CS_ETM_PMU, CS_ETM_AUXTRACE = 10, 3
TRACE_EVENT, SIDE_BAND_EVENT, CYCLES_EVENT = 1, 2, 3  # their sample IDs
HEADER_SIZE, ATTR_SIZE = 104, 128


@dataclass(frozen=True)
class Origin:
    """Where and when a record is made."""
    pid: int
    tid: int
    cpu: int
    time: int


@dataclass(frozen=True)
class Recording:
    unit: Unit = Unit()
    cpus: Sequence[int] = (0,)
    per_cpu: bool = False  # buffers belong to CPUs, not threads
    framed: bool = False
    shared_sink: bool = False
    kernel: bool = False  # the kernel is traced too
    sample_period: int = 0  # of a cycles event; 0 for none
    call_chains: bool = False  # its samples have them
    paused: bool = False  # and pause the trace
    aux_sample_size: int = 0
    metadata_version: int = 2
    extra_parameters: int = 0  # unknown ones, after each CPU's metadata
    magic: int = 0  # in place of the protocol's own
    snapshot: bool = False
    pipe: bool = False
    unknown_clock: bool = False  # as without FEAT_TRF, nothing says what timestamps count
    time_shift: int = 0
    time_multiplier: int = 1
    time_zero: int = 0
    # As perf 7.2 records a command: build IDs are in the mappings and in no table, each CPU has its own
    # sample IDs, and only those say on which CPU a side-band record was made.
    perf_7: bool = False
    group_members: int = 0  # what a group description claims; 0 for none


def _padded(data: bytes, multiple: int = 8) -> bytes:
    return data + bytes(-len(data) % multiple)


def _name(text: str, multiple: int = 8) -> bytes:
    return _padded(text.encode(errors="surrogateescape") + b"\0", multiple)


def _string(text: str) -> bytes:
    return struct.pack("<I", len(_name(text, 64))) + _name(text, 64)


def _record(kind: int, misc: int, body: bytes) -> bytes:
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def _events(recording: Recording) -> list[tuple[str, bytes]]:
    """Each event's name and attribute, in the order of their sample IDs."""
    def attribute(kind: int, config: int, period: int, fields: int, flags: int, aux_size: int = 0,
                  action: int = 0) -> bytes:
        """`fields` are added to the usual ones, or taken from them."""
        ip_tid_time_cpu_identifier, format_id, exclude_kernel, exclude_hv, sample_id_all = (
            0x10087, 4, 1 << 5, 1 << 6, 1 << 18)
        fields ^= ip_tid_time_cpu_identifier
        flags |= sample_id_all | (0 if recording.kernel else exclude_kernel | exclude_hv)
        return struct.pack("<IIQQQQQ64xII8x", kind, ATTR_SIZE, config, period,
                           fields, format_id, flags, aux_size, action)

    suffix = "" if recording.kernel else "u"
    mmap_comm_task_mmap2_exec, period_field, aux_field = 0x1802300, 1 << 8, 1 << 20
    cpu_field, context_switch_build_id = (1 << 7, 1 << 26 | 1 << 34) if recording.perf_7 else (0, 0)
    events = [(f"cs_etm//{suffix}", attribute(CS_ETM_PMU, recording.unit.event_config(), 1, 0, 0)),
              ("dummy:u", attribute(1, 9, 1, cpu_field, mmap_comm_task_mmap2_exec | context_switch_build_id))]
    if recording.sample_period:
        fields = period_field | (aux_field if recording.aux_sample_size else 0)
        chain_field, pause = 1 << 5, 2
        fields |= chain_field if recording.call_chains else 0
        events.append((f"cycles:{suffix}".rstrip(":"),
                       attribute(0, 0, recording.sample_period, fields, 0, recording.aux_sample_size,
                                 pause if recording.paused else 0)))
    return events


def _metadata(recording: Recording) -> bytes:
    version = recording.metadata_version
    words = [CS_ETM_AUXTRACE, version, CS_ETM_PMU << 32 | len(recording.cpus), recording.snapshot]
    for cpu in recording.cpus:
        # Before version 2 a CPU's ID was fixed, even where that overflowed the valid range.
        values = list(recording.unit.registers(trace_id(cpu) if version == 2 else 0x10 + 2 * cpu).values())
        source = 2 ** 64 - 1 if recording.unknown_clock else 1
        virtual_timestamps = [source] if version == 2 or recording.extra_parameters else []
        values += virtual_timestamps + [0xabcd] * recording.extra_parameters
        words += [recording.magic or recording.unit.magic(), cpu, *([len(values)] if version else []),
                  *values]
    return struct.pack(f"<{len(words)}Q", *words)


class PerfWriter:
    """Records go out as they are given; `finish` adds the feature sections and completes the header."""

    def __init__(self, file: BinaryIO, recording: Recording) -> None:
        self.file, self.recording = file, recording
        self.events = _events(recording)
        self.build_ids: dict[str, bytes] = {}
        self.mapped_build_ids: dict[str, bytes] = {}
        self.index: list[int] = []
        self.buffers: dict[int, int] = {}  # the index of each CPU's or thread's buffer
        self.heads: dict[int, int] = {}
        self.announced: set[int] = set()
        self.id_cpus = recording.cpus if recording.perf_7 else [0]  # those with sample IDs of their own
        self.attributes_offset = HEADER_SIZE + 8 * len(self.id_cpus) * len(self.events)
        self.data_offset = self.attributes_offset + (ATTR_SIZE + 16) * len(self.events)
        if recording.pipe:
            self._start_pipe()
        else:
            self._start_file()
        self.record(TIME_CONV, struct.pack("<5Q2B6x", recording.time_shift, recording.time_multiplier,
                                           recording.time_zero, 0, 2 ** 64 - 1, 1, 0))
        if recording.perf_7:
            entries = [struct.pack("<QQqq", self._id(event, cpu), index, cpu, -1)
                       for event in range(1, len(self.events) + 1) for index, cpu in enumerate(self.id_cpus)]
            self.record(ID_INDEX, struct.pack("<Q", len(entries)) + b"".join(entries))
        self.record(AUXTRACE_INFO, _metadata(recording))
        if recording.perf_7:
            self.record(FINISHED_INIT)

    def _id(self, event: int, cpu: int) -> int:
        return event + len(self.events) * cpu * self.recording.perf_7

    def _ids(self, index: int) -> bytes:
        return b"".join(struct.pack("<Q", self._id(index + 1, cpu)) for cpu in self.id_cpus)

    def _header(self, data_size: int, features: Sequence[int]) -> bytes:
        return struct.pack("<8s6Q16xQ24x", b"PERFILE2", HEADER_SIZE, ATTR_SIZE + 16, self.attributes_offset,
                           self.data_offset - self.attributes_offset, self.data_offset, data_size,
                           sum(1 << feature for feature in features))

    def _start_file(self) -> None:
        self.file.write(self._header(0, list(self._features())))
        for index in range(len(self.events)):
            self.file.write(self._ids(index))
        for index, (_, attribute) in enumerate(self.events):
            size = len(self._ids(index))
            self.file.write(attribute + struct.pack("<QQ", HEADER_SIZE + size * index, size))

    def _start_pipe(self) -> None:
        self.file.write(struct.pack("<8sQ", b"PERFILE2", 16))
        for index, (_, attribute) in enumerate(self.events):
            self.record(HEADER_ATTR, attribute + self._ids(index))
        for feature, body in self._features().items():
            if feature not in (FEATURE_BUILD_ID, FEATURE_AUXTRACE):
                self.record(HEADER_FEATURE, struct.pack("<Q", feature) + _padded(body))

    def _features(self) -> dict[int, bytes]:
        descriptions = [attribute + struct.pack("<I", len(self.id_cpus)) + _string(name) + self._ids(index)
                        for index, (name, attribute) in enumerate(self.events)]
        features = {
            FEATURE_BUILD_ID: b"".join(self.build_ids.values()),
            FEATURE_ARCH: _string("aarch64"),
            FEATURE_NRCPUS: struct.pack("<II", max(self.recording.cpus) + 1, len(self.recording.cpus)),
            FEATURE_EVENT_DESC: struct.pack("<II", len(self.events), ATTR_SIZE) + b"".join(descriptions),
        }
        if self.recording.perf_7:
            del features[FEATURE_BUILD_ID]
        if self.recording.group_members:
            features[FEATURE_GROUP_DESC] = (struct.pack("<I", 1) + _string("{anon_group}") +
                                            struct.pack("<II", 0, self.recording.group_members))
        features[FEATURE_AUXTRACE] = struct.pack("<Q", len(self.index)) + b"".join(
            struct.pack("<QQ", offset, 48) for offset in self.index)
        return features

    def record(self, kind: int, body: bytes = b"", misc: int = 0, origin: Optional[Origin] = None,
               event: int = SIDE_BAND_EVENT) -> None:
        if origin:
            has_cpu = not (self.recording.perf_7 and event == SIDE_BAND_EVENT)
            body += (struct.pack("<iiQ", origin.pid, origin.tid, origin.time) +
                     struct.pack("<i4x", origin.cpu) * has_cpu +
                     struct.pack("<Q", self._id(event, origin.cpu)))
        self.file.write(_record(kind, misc, body))

    def comm(self, origin: Origin, name: str, is_exec: bool = True) -> None:
        self.record(COMM, struct.pack("<ii", origin.pid, origin.tid) + _name(name), is_exec * COMM_EXEC,
                    origin)

    def task(self, kind: int, origin: Origin, parent: int) -> None:
        """A FORK or an EXIT."""
        self.record(kind, struct.pack("<iiiiQ", origin.pid, parent, origin.tid, parent, origin.time), 0,
                    origin)

    def mmap(self, origin: Origin, path: str, address: int, size: int, offset: int, mode: int = USER) -> None:
        if mode == KERNEL:
            self.record(MMAP, struct.pack("<iiQQQ", -1, 0, address, size, offset) + _name(path), mode, origin)
        else:
            read_execute, private = 5, 2
            build_id = self.mapped_build_ids.get(path, b"")
            body = struct.pack("<iiQQQB3x20sII", origin.pid, origin.tid, address, size, offset, len(build_id),
                               build_id, read_execute, private)
            self.record(MMAP2, body + _name(path), mode | MMAP_BUILD_ID * bool(build_id), origin)

    def build_id(self, path: str, build_id: bytes, mode: int = USER) -> None:
        if self.recording.perf_7:
            self.mapped_build_ids[path] = build_id
            return
        body = struct.pack("<i20sB3x", -1, build_id, len(build_id)) + _name(path, 64) + bytes(4)
        if self.recording.pipe:
            self.record(HEADER_BUILD_ID, body, mode | HAS_BUILD_ID_SIZE)
        self.build_ids[path] = _record(0, mode | HAS_BUILD_ID_SIZE, body)

    def announce_cpu(self, origin: Origin) -> None:
        if origin.cpu not in self.announced:
            self.start_trace(origin)

    def start_trace(self, origin: Origin) -> None:
        """The kernel names a CPU's trace ID only the first time."""
        first = origin.cpu not in self.announced
        self.announced.add(origin.cpu)
        self.record(ITRACE_START, struct.pack("<ii", origin.pid, origin.tid), 0, origin, TRACE_EVENT)
        if first and self.recording.metadata_version == 2:
            sink = 1 if self.recording.shared_sink else 1 + origin.cpu
            minor_version = 1 << 56
            self.record(HW_ID, struct.pack("<Q", minor_version | sink << 8 | trace_id(origin.cpu)), 0, origin,
                        TRACE_EVENT)

    def buffer(self, origin: Origin) -> int:
        if self.recording.per_cpu:
            return self.recording.cpus.index(origin.cpu)
        return self.buffers.setdefault(origin.tid, len(self.buffers))

    def aux(self, origin: Origin, size: int, flags: int = 0, after: int = 0) -> None:
        """Says that `size` bytes follow `after` uncopied ones. Snapshot mode names their end."""
        offset = self.heads.get(self.buffer(origin), 0) + after
        if self.recording.snapshot:
            offset, flags = offset + size, flags | AUX_OVERWRITE
        flags |= 0 if self.recording.framed else AUX_RAW
        self.record(AUX, struct.pack("<QQQ", offset, size, flags), 0, origin, TRACE_EVENT)

    def auxtrace(self, origin: Origin, data: bytes, skipped: int = 0) -> None:
        """Copies bytes out of the buffer, after `skipped` bytes that were overwritten."""
        buffer, data = self.buffer(origin), _padded(data)
        offset = self.heads.get(buffer, 0) + skipped
        self.heads[buffer] = offset + len(data)
        self.index.append(self.file.tell())
        tid, cpu = (-1, origin.cpu) if self.recording.per_cpu else (origin.tid, -1)
        self.record(AUXTRACE, struct.pack("<QQQIii4x", len(data), offset, len(self.index), buffer, tid, cpu))
        self.file.write(data)

    def sample(self, origin: Origin, ip: int, trace: bytes = b"", returns: Sequence[int] = ()) -> None:
        body = struct.pack("<QQiiQi4xQ", self._id(CYCLES_EVENT, origin.cpu), ip, origin.pid, origin.tid,
                           origin.time, origin.cpu, self.recording.sample_period)
        if self.recording.call_chains:
            user_marker = -512
            body += struct.pack(f"<Qq{len(returns) + 1}Q", len(returns) + 2, user_marker, ip, *returns)
        size = self.recording.aux_sample_size
        if size:
            body += struct.pack("<Q", size) + trace[-size:].rjust(size, b"\0")
        self.record(SAMPLE, body, KERNEL if ip >> 63 else USER)

    def finish(self) -> None:
        self.record(FINISHED_ROUND)
        if self.recording.pipe:
            return
        features = self._features()
        data_size = self.file.tell() - self.data_offset
        offset = self.file.tell() + 16 * len(features)
        for body in features.values():
            self.file.write(struct.pack("<QQ", offset, len(body)))
            offset += len(body)
        self.file.write(b"".join(features.values()))
        self.file.seek(0)
        self.file.write(self._header(data_size, list(features)))
