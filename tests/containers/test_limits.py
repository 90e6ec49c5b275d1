"""What passes a limit is refused in little time and memory. Large captures below the limits work."""
import json
import os
import resource
import struct
import subprocess

import pytest
from tracegen import perfdata
from tracegen.packets import PacketAssembler
from tracegen.perfdata import Origin, PerfWriter, Recording
from tracegen.perffile import COMPRESSED, PerfFile, kind_of
from tracegen.unit import Unit

MEMORY, CPU_SECONDS = 400 << 20, 20
CODE = "code app\n function main\n b.ne main\n b main\ntrace\n start main\n atoms E N E"


@pytest.fixture(scope="module")
def capped(coretrail):
    """Runs coretrail until the kernel stops it. Sanitizers and emulators need far more address space."""
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))

    fits = "CORETRAIL_PROGRAM" not in os.environ and \
        coretrail("--version", status=None, preexec_fn=limit_memory).returncode == 0

    def set_limits():
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS * (1 if fits else 10),) * 2)
        if fits:
            limit_memory()

    return lambda *arguments, **options: coretrail(*arguments, "-j2", preexec_fn=set_limits, **options)


@pytest.fixture(scope="module")
def tiny(assemble):
    return assemble(CODE)


def many_events(file):
    return PerfFile(file.events[:1] * 70_000, file.records, file.features)


def many_ids(file):
    return PerfFile([(file.events[0][0], bytes(17 << 20))], file.records, file.features)


def many_build_ids(file):
    return file.with_feature(perfdata.FEATURE_BUILD_ID, struct.pack("<IHH32x", 0, 2, 40) * 1_100_000)


def large_section(file):
    return file.with_feature(perfdata.FEATURE_BUILD_ID, bytes(65 << 20))


def many_cpus(file):
    link = file.of_kind(perfdata.HW_ID)[0]
    return file.with_records([link[:-16] + struct.pack("<Q", cpu) + link[-8:] for cpu in range(17_000)])


def compression_bomb(file):
    rounds = struct.pack("<IHH", 82, 0, 1 << 15).ljust(1 << 15, b"\0") * 1024
    data = subprocess.run(["zstd", "-c"], input=rounds, stdout=subprocess.PIPE, check=True).stdout
    return file.with_records([struct.pack("<IHH", COMPRESSED, 0, 8 + len(data)) + data] * 1000)


@pytest.mark.parametrize("change, message", [
    (many_events, "over 65536 events"), (many_ids, "event IDs"), (many_build_ids, "over 1048576 binaries"),
    (large_section, "over 64 MB"), (many_cpus, "over 16384 CPUs"), (compression_bomb, "grow over 1000")])
def test_refusals(capped, tiny, tmp_path, change, message):
    data = change(PerfFile.read(tiny.data)).save(tmp_path / "data")
    assert message in capped("stat", "-i", data, status=1).stderr
    data.unlink()


@pytest.mark.parametrize("position", range(8, 72, 8))
def test_sizes_in_the_header_are_not_believed(capped, tiny, tmp_path, position):
    data = bytearray(tiny.data.read_bytes())
    data[position:position + 8] = struct.pack("<Q", 2 ** 63 - 8)
    (tmp_path / "data").write_bytes(data)
    result = capped("info", "-i", tmp_path / "data", status=None)
    assert result.returncode in (0, 1) and "memory" not in result.stderr


@pytest.mark.parametrize("file, text, message", [
    ("snapshot.ini", "[device_list]\n" + "d=cpu0.ini\n" * 1100, "over 1024 devices"),
    ("trace.ini", "[more]\n" + "a=b\n" * 9000, "over 8192 lines"),
    ("cpu0.ini", "[dump]\nfile=memory0.bin\naddress=0\n" * 4100, "over 4096 memory dumps"),
    ("cpu0.ini", ";" * (1 << 20), "over 1 MB")], ids=["devices", "lines", "dumps", "size"])
def test_snapshot_refusals(capped, assemble, file, text, message):
    folder = assemble("record core=Cortex-A53\n" + CODE).folder
    (folder / file).write_text((folder / file).read_text() + text)
    assert message in capped("stat", "-i", folder, status=1).stderr


def test_an_endless_pipe_of_something_else_is_refused(capped):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as source:
        assert "not a perf.data" in capped("stat", "-i", "-", stdin=source.stdout, status=1).stderr


def test_many_cpus_processes_and_records(capped, tiny, tmp_path):
    """Any step that is quadratic in one of them runs out of time."""
    cpus, processes, records = 256, 10_000, 100_000
    recording = Recording(Unit(timestamps=True, context_ids=True), range(cpus), per_cpu=True)
    mapping = PerfFile.read(tiny.data).of_kind(perfdata.MMAP2)[0]
    packets = PacketAssembler(recording.unit, lambda text: int(text, 0))
    start, atoms = map(packets.assemble, [f"start {tiny.labels['main']} cid=0x7a7a7a7a", "atoms E"])
    with open(tmp_path / "data", "wb") as file:
        writer = PerfWriter(file, recording)
        for index in range(records):
            pid = 1000 + index % processes
            origin = Origin(pid, pid, index % cpus, 10 * index + 10)
            if index < processes:
                writer.comm(origin, f"app{index}")
                writer.mmap(origin, "/app", *struct.unpack_from("<3Q", mapping, 16))
            trace = start.replace(b"zzzz", struct.pack("<I", pid)) + atoms * 3
            writer.announce_cpu(origin)
            writer.aux(origin, len(trace))
            writer.auxtrace(origin, trace)
        writer.finish()
    on_it = ["-i", tmp_path / "data", "--symfs", tiny.folder / "binaries", "--strict"]
    assert json.loads(capped("stat", "--json", *on_it).stdout)["instructions"] == 3 * records
    assert len(set(capped("script", "--itrace=i3i", "-F", "comm", *on_it).stdout.split())) == processes


def test_an_archive_of_many_binaries(capped, tiny, tmp_path):
    count, elf = 8000, tmp_path / "elf"
    elf.write_bytes((tiny.folder / "binaries/app").read_bytes()[:64])  # the header alone keeps it small
    with open(tmp_path / "data", "wb") as file:
        writer = PerfWriter(file, Recording())
        for index in range(count):
            os.link(elf, tmp_path / str(index))
            writer.mmap(Origin(100, 100, 0, 1), f"/{index}", index << 12, 1 << 12, 0)
        writer.finish()
    capped("archive", "-i", tmp_path / "data", "--symfs", tmp_path, "-o", tmp_path / "archive")
    assert capped("info", "-i", tmp_path / "archive").stdout.count("  found  ") == count


def test_offsets_past_4_gb(capped, tiny, tmp_path):
    """Five records with sparse payloads come before the trace."""
    file, hole = PerfFile.read(tiny.data), 5 << 30
    index = next(index for index, record in enumerate(file.records) if kind_of(record) == perfdata.AUXTRACE)
    skipped = struct.pack("<IHHI4x", 66, 0, 16, 1 << 30)  # tracing data, which has a payload
    data = bytearray(bytes(file.with_records([*file.records[:index], *[skipped] * 5, *file.records[index:]])))
    start, size = struct.unpack_from("<QQ", data, 40)
    for position in [48, *range(start + size, start + size + 16 * len(file.features), 16)]:
        struct.pack_into("<Q", data, position, struct.unpack_from("<Q", data, position)[0] + hole)
    with open(tmp_path / "data", "wb") as output:
        *parts, last = data.split(skipped)
        for part in parts:
            output.write(part + skipped)
            output.seek(1 << 30, os.SEEK_CUR)
        output.write(last)
    on_it = ["-i", tmp_path / "data", "--buildid-dir", tiny.cache, "--strict"]
    assert json.loads(capped("stat", "--json", *on_it).stdout)["instructions"] == 3
    assert "at offset 0x14000" in capped("dump", *on_it).stdout
    (tmp_path / "data").unlink()
