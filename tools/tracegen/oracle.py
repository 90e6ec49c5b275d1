"""Has libopencsd decode a capture, through tools/oracle, with none of coretrail's code involved.

The capture must be a plain one: a single kind of trace unit, and processes whose mappings agree.
"""
import mmap
import struct
import subprocess
from pathlib import Path
from typing import Iterator

from . import perfdata
from .capture import Capture
from .unit import ETE_MAGIC, ETMV3_MAGIC


def _records(data: mmap.mmap, position: int, end: int) -> Iterator[tuple[int, int, bytes]]:
    """Each record's type, the offset after it, and its body."""
    while position < end:
        kind, _, size = struct.unpack_from("<IHH", data, position)
        body = data[position + 8:position + size]
        position += size
        yield kind, position, body
        position += struct.unpack_from("<Q", body)[0] if kind == perfdata.AUXTRACE else 0


def _cached_binaries(data: mmap.mmap, features: int, cache: Path) -> dict[bytes, Path]:
    offset, size = struct.unpack_from("<QQ", data, features)  # build IDs are the first feature
    return {body[28:].split(b"\0")[0]: cache / ".build-id" / body[4:5].hex() / body[5:24].hex() / "elf"
            for _, _, body in _records(data, offset, offset + size)}


def _units(metadata: bytes) -> dict[int, tuple[int, ...]]:
    """Each CPU's line of the plan."""
    words = struct.unpack(f"<{len(metadata) // 8}Q", metadata)[4:]
    units = {}
    while len(words) > 3:
        magic, cpu, count, configuration, trace_id, *rest = words
        others = rest[:2] if magic == ETMV3_MAGIC else (*rest[:4], rest[5] if magic == ETE_MAGIC else 0)
        units[cpu] = (trace_id & 0x7f, configuration, *others)
        words = words[3 + count:]
    return units


def plan(capture: Capture) -> str:
    with capture.data.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    start, size = struct.unpack_from("<QQ", data, 40)
    binaries = _cached_binaries(data, start + size, capture.cache)
    units, images, fragments = {}, set(), []
    waiting: list[tuple[int, ...]] = []  # AUX records whose bytes have not come yet
    for kind, after, body in _records(data, start, start + size):
        if kind == perfdata.AUXTRACE_INFO:
            units = _units(body)
        elif kind == perfdata.MMAP2:
            address, length, offset = struct.unpack_from("<QQQ", body, 8)
            images.add(f"image {address:x} {offset:x} {length:x} {binaries[body[64:].split(bytes(1))[0]]}")
        elif kind == perfdata.AUX:
            waiting.append(struct.unpack_from("<QQQ4xi8xi", body))
        elif kind == perfdata.AUXTRACE:
            _, head, _, _, buffer_tid, buffer_cpu = struct.unpack_from("<QQQIii", body)
            for record in [record for record in waiting if buffer_tid == record[3] or
                           buffer_cpu == record[4]]:
                offset, length, flags, _, cpu = record
                raw_id = units[cpu][0] if flags & perfdata.AUX_RAW else 0
                fragments.append(f"fragment {raw_id:x} {after + offset - head:x} {length:x}")
                waiting.remove(record)
    unit_lines = ["unit " + " ".join(f"{value:x}" for value in unit) for unit in units.values()]
    return "\n".join([*unit_lines, *sorted(images), *fragments, ""])


def command(build: Path, mode: str, capture: Capture) -> list[str]:
    """It reads the plan from its standard input."""
    return [str(build / "tools" / "opencsd_oracle"), mode, str(capture.data)]


def by_trace_id(ranges: str) -> list[str]:
    """Only the order within each trace ID is defined."""
    return sorted(ranges.splitlines(), key=lambda line: int(line[:2], 16))


def ranges(build: Path, capture: Capture) -> list[str]:
    return by_trace_id(subprocess.run(command(build, "ranges", capture), input=plan(capture), text=True,
                                      stdout=subprocess.PIPE, check=True).stdout)
