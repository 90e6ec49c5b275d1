"""A finished perf.data taken apart, to be inspected or saved again in another form."""
import itertools
import struct
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Iterator

from . import perfdata

COMPRESSED, COMPRESSED2 = 81, 83
FEATURE_DIR_FORMAT, FEATURE_COMPRESSED, FEATURE_SIMPLEPERF_META = 24, 27, 129


def kind_of(record: bytes) -> int:
    return int.from_bytes(record[:4], "little")


def split_records(data: bytes) -> Iterator[bytes]:
    """An AUXTRACE record comes with its trace."""
    position = 0
    while position < len(data):
        kind, _, size = struct.unpack_from("<IHH", data, position)
        size += struct.unpack_from("<Q", data, position + 8)[0] if kind == perfdata.AUXTRACE else 0
        yield data[position:position + size]
        position += size


@dataclass(frozen=True)
class PerfFile:
    events: list[tuple[bytes, bytes]]  # each one's attribute and IDs
    records: list[bytes]
    features: dict[int, bytes]

    @staticmethod
    def read(path: Path) -> "PerfFile":
        data = path.read_bytes()

        def section(position: int) -> bytes:
            offset, size = struct.unpack_from("<QQ", data, position)
            return data[offset:offset + size]

        step, events, events_size, start, size = struct.unpack_from("<5Q", data, 16)
        numbers = [number for number in range(256) if data[72 + number // 8] >> number % 8 & 1]
        return PerfFile([(data[at:at + step - 16], section(at + step - 16))
                         for at in range(events, events + events_size, step)],
                        list(split_records(section(40))),
                        {number: section(start + size + 16 * index) for index, number in enumerate(numbers)
                         if number != perfdata.FEATURE_AUXTRACE})  # that index would go stale

    def __bytes__(self) -> bytes:
        def laid_out(parts: list[bytes], start: int) -> list[bytes]:
            offsets = itertools.accumulate(map(len, parts), initial=start)
            return [struct.pack("<QQ", offset, len(part)) for offset, part in zip(offsets, parts)]

        ids = [ids for _, ids in self.events]
        events = b"".join(attribute + section for (attribute, _), section in
                          zip(self.events, laid_out(ids, perfdata.HEADER_SIZE)))
        events_offset, records = perfdata.HEADER_SIZE + sum(map(len, ids)), b"".join(self.records)
        start, features = events_offset + len(events), [body for _, body in sorted(self.features.items())]
        header = struct.pack("<8s6Q16x", b"PERFILE2", perfdata.HEADER_SIZE, len(events) // len(ids),
                             events_offset, len(events), start, len(records))
        bits = sum(1 << number for number in self.features).to_bytes(32, "little")
        return b"".join([header, bits, *ids, events, records,
                         *laid_out(features, start + len(records) + 16 * len(features)), *features])

    def as_pipe(self) -> bytes:
        """The same in the format for pipes."""
        def record(kind: int, body: bytes) -> bytes:
            return struct.pack("<IHH", kind, 0, 8 + len(body)) + body

        table = self.features.get(perfdata.FEATURE_BUILD_ID, b"")
        return b"".join([
            struct.pack("<8sQ", b"PERFILE2", 16),
            *(record(perfdata.HEADER_ATTR, attribute + ids) for attribute, ids in self.events),
            *(record(perfdata.HEADER_FEATURE, struct.pack("<Q", number) + body + bytes(-len(body) % 8))
              for number, body in self.features.items() if number != perfdata.FEATURE_BUILD_ID),
            *(struct.pack("<I", perfdata.HEADER_BUILD_ID) + entry[4:] for entry in split_records(table)),
            *self.records])

    def save(self, path: Path) -> Path:
        path.write_bytes(bytes(self))
        return path

    def of_kind(self, kind: int) -> list[bytes]:
        return [record for record in self.records if kind_of(record) == kind]

    def with_records(self, records: list[bytes]) -> "PerfFile":
        return replace(self, records=records)

    def with_feature(self, number: int, body: bytes) -> "PerfFile":
        return replace(self, features={**self.features, number: body})

    def compressed(self, kind: int = COMPRESSED2, piece: int = 200) -> "PerfFile":
        """As `perf record -z` leaves it: the kernel's records are zstd data, which is cut anywhere."""
        records: list[bytes] = []
        for from_kernel, group in itertools.groupby(self.records, lambda record: kind_of(record) < 64):
            if not from_kernel:
                records += group
                continue
            data = subprocess.run(["zstd", "-c"], input=b"".join(group), stdout=subprocess.PIPE,
                                  check=True).stdout
            for part in (data[at:at + piece] for at in range(0, len(data), piece)):
                if kind == COMPRESSED2:
                    part = struct.pack("<Q", len(part)) + part + bytes(-len(part) % 8)
                records.append(struct.pack("<IHH", kind, 0, 8 + len(part)) + part)
        settings = struct.pack("<5I", 1, 1, 1, 2, 1 << 24)  # version, zstd, level, ratio and buffer size
        return self.with_records(records).with_feature(FEATURE_COMPRESSED, settings)

    def as_simpleperf(self) -> "PerfFile":
        """With plain sample IDs in place of identifiers, and its own event names and records."""
        def with_plain_id(record: bytes) -> bytes:
            if kind_of(record) == perfdata.SAMPLE:
                return record[:8] + record[16:40] + record[8:16] + record[40:]
            return record[:-16] + record[-8:] + record[-16:-8] if kind_of(record) < 64 else record

        identifier_and_id = 1 << 16 | 1 << 6
        events = [(attribute[:24] + struct.pack("<Q", struct.unpack_from("<Q", attribute, 24)[0] ^
                                                identifier_and_id) + attribute[32:], ids)
                  for attribute, ids in self.events]
        features = {number: body for number, body in self.features.items()
                    if number != perfdata.FEATURE_EVENT_DESC}
        features[FEATURE_SIMPLEPERF_META] = b"event_type_info\0cs-etm,10,0\ndummy,1,9\ncpu-cycles,0,0\0"
        kernel_symbols = struct.pack("<IHH16x", 32769, 0, 24)
        return PerfFile(events, [kernel_symbols, *map(with_plain_id, self.records)], features)

    def save_as_directory(self, folder: Path, files: int) -> Path:
        """As `perf record --threads` leaves it: the kernel's records are spread over data.0, data.1..."""
        folder.mkdir()
        from_kernel = [record for record in self.records if kind_of(record) < 64]
        for index in range(files):
            (folder / f"data.{index}").write_bytes(b"".join(from_kernel[index::files]))
        rest = self.with_records([record for record in self.records if kind_of(record) >= 64])
        rest.with_feature(FEATURE_DIR_FORMAT, struct.pack("<Q", 1)).save(folder / "data")
        return folder
