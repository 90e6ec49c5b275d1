"""Libraries inside an APK, and the symbols that simpleperf stores in a recording."""
import struct
import subprocess

import pytest
from recording import LATER, THREAD, add_trace, branches, recording, sampled_symbols
from tracegen.code import link
from tracegen.perfdata import KERNEL
from tracegen.side_files import apk

START, LINKED, ENTRY = 0x7000_0000, 0x20000, "lib/arm64-v8a/libwork.so"
SIMPLEPERF = {129: b"key\0value\0"}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "libwork.so"
    return link(path, "function work\nnop\nb work", "a64", LINKED, {})


@pytest.mark.parametrize("named_by", ["entry", "entry and build ID", "offset"])
def test_library_inside_an_apk(coretrail, library, tmp_path, named_by):
    package = apk({"lib/arm64-v8a/libother.so": bytes(50000), ENTRY: library.data})
    (tmp_path / "app").mkdir()
    (tmp_path / "app/base.apk").write_bytes(package)
    path, offset = f"/app/base.apk!/{ENTRY}", library.code()[0].offset
    if named_by == "offset":
        path, offset = "/app/base.apk", offset + package.index(library.data)
    with recording(tmp_path / "perf.data") as writer:
        if "ID" in named_by:
            writer.build_id(path, library.build_id)
        writer.mmap(THREAD, path, START, 0x1000, offset)
        add_trace(writer, f"start {START}", "atoms EE")
        writer.sample(LATER, START + 4)
    sources = [[tmp_path / "perf.data", "--symfs", tmp_path], [tmp_path / "archive"]]
    coretrail("archive", "--strict", "-i", *sources[0], "-o", tmp_path / "archive")
    for source in sources:
        assert branches(coretrail, *source) == {(START + 4, START)}
        assert sampled_symbols(coretrail, *source) == ["work+0x4"]


def plain(path, kind, address, symbol, offset):
    return 128, (path.encode() + struct.pack("<xIQIQI", kind, address, 1, symbol, 8) + b"_Z4workv\0" +
                 (b"" if offset is None else struct.pack("<Q", offset)))


def protobuf(path, kind, address, symbol, offset):
    def field(number, value):
        if isinstance(value, bytes):
            return bytes([number << 3 | 2, len(value)]) + value
        return bytes([number << 3, *(value >> shift & 127 | 128 for shift in range(0, 63, 7)), value >> 63])
    place = b"" if offset is None else field(7 if kind == 1 else 6, field(1, offset))
    return 132, (field(1, path.encode()) + field(2, kind) + field(3, address) + place +
                 field(4, field(1, symbol) + field(2, 8) + field(3, b"_Z4workv")))


def record_described(path, description, *mapping):
    feature, entry = description
    with recording(path, {**SIMPLEPERF, feature: struct.pack("<I", len(entry)) + entry}) as writer:
        writer.mmap(THREAD, *mapping)
        writer.sample(LATER, mapping[1] + 0x14)
        writer.sample(LATER, mapping[1] + 0x18)
    return path


@pytest.mark.parametrize("form", [plain, protobuf])
@pytest.mark.parametrize("kind, path, start, address, symbol, offset, name", [
    (2, "/system/libgone.so", START, 0x8000, 0x9010, 0x2000, "work()"),
    (2, "/system/libold.so", START, 0x8000, 0x8010, None, "work()"),
    (3, "/app/base.vdex", START, 0, 0x3010, None, "work()"),
    (1, "/vendor/gone.ko", 2 ** 64 - 2 ** 30, 0x100, 0x108, 8, "_Z4workv"),
    (0, "[kernel.kallsyms]", 2 ** 64 - 2 ** 31, 0, 2 ** 64 - 2 ** 31 + 0x10, None, "_Z4workv"),
], ids=["library", "old recording", "dex", "module", "kernel"])
def test_symbols_of_absent_files(coretrail, tmp_path, form, kind, path, start, address, symbol, offset, name):
    mapping = (path, start, 0x1000, 0, KERNEL) if kind < 2 else (path, start, 0x1000, 0x3000)
    data = record_described(tmp_path / "perf.data", form(path, kind, address, symbol, offset), *mapping)
    assert sampled_symbols(coretrail, data) == [f"{name}+0x4", "[unknown]"]


def test_symbols_of_a_stripped_file(coretrail, tmp_path):
    library = link(tmp_path / "lib.so", "nops 8", "a64", LINKED, {})
    subprocess.run(["aarch64-linux-gnu-strip", library.path], check=True)
    offset = library.code()[0].offset
    description = plain(str(library.path), 2, LINKED, LINKED + 0x10, offset)
    data = record_described(tmp_path / "perf.data", description, str(library.path), START, 0x1000, offset)
    assert sampled_symbols(coretrail, data) == ["work()+0x4", "[unknown]"]
