"""One recording in each form that perf and simpleperf leave, whole and damaged."""
import gzip
import os
import struct
import subprocess

import pytest
from tracegen import perfdata
from tracegen.capture import branch_counts, plain_lines
from tracegen.perffile import COMPRESSED, COMPRESSED2, PerfFile, kind_of

BRANCHES = ["script", "--itrace=b", "-F", "tid,ip,addr"]
OFFSET_AT = {perfdata.AUX: 8, perfdata.AUXTRACE: 16}


def with_word(record, position, value):
    return record[:position] + struct.pack("<Q", value) + record[position + 8:]


def word(record, position):
    return struct.unpack_from("<Q", record, position)[0]


def as_32_bit(file):
    """The ring offsets pass 4 GB, where those of a 32-bit kernel start again."""
    records = [with_word(record, at, (word(record, at) - 4096) % 2 ** 32)
               if (at := OFFSET_AT.get(kind_of(record))) else record for record in file.records]
    return file.with_records(records).with_feature(perfdata.FEATURE_ARCH, b"\10\0\0\0armv7l\0\0")


def with_late_side_band(file):
    """Each CPU's records are copied out in turn, so the file is not in time order."""
    return file.with_records(sorted(file.records, key=lambda record: kind_of(record) == perfdata.MMAP2))


def without_aux_records(file):
    """As from a kernel whose driver wrote none."""
    return file.with_records([record for record in file.records if kind_of(record) != perfdata.AUX])


FORMS = {
    "compressed": lambda file, path: file.compressed(COMPRESSED2).save(path),
    "compressed by an old perf": lambda file, path: file.compressed(COMPRESSED).save(path),
    "directory": lambda file, path: file.save_as_directory(path, 3),
    "32-bit": lambda file, path: as_32_bit(file).save(path),
    "out of order": lambda file, path: with_late_side_band(file).save(path),
}


@pytest.mark.parametrize("shape", ["thread-etmv4", "system-wide"])
@pytest.mark.parametrize("form", FORMS)
def test_forms_give_the_true_branches(coretrail, small, tmp_path, form, shape):
    capture = small(shape)
    data = FORMS[form](PerfFile.read(capture.data), tmp_path / "recording")
    result = coretrail("--buildid-dir", capture.cache, *BRANCHES, "--strict", "-i", data)
    assert branch_counts(result.stdout) == capture.edges()


@pytest.mark.parametrize("source", ["redirected", "piped", "pipe format", "named pipe"])
def test_standard_input_and_pipes(coretrail, small, totals, tmp_path, source):
    capture = small("system-wide")
    data = capture.data.read_bytes()
    if source == "redirected":
        with capture.data.open("rb") as file:
            found, _ = totals(capture, "-", stdin=file)
    elif source == "named pipe":
        os.mkfifo(tmp_path / "pipe")
        with subprocess.Popen(["cp", capture.data, tmp_path / "pipe"]):
            found, _ = totals(capture, tmp_path / "pipe")
    else:
        if source == "pipe format":
            data = coretrail(*capture.command("inject"), binary=True).stdout
            assert data.startswith(b"PERFILE2\x10\0")
        found, _ = totals(capture, "-", input=data, binary=True)
    assert found["instructions"] == sum(capture.instructions().values())


def test_a_pipe_too_large_for_memory_is_spooled(small, totals, tmp_path):
    capture, filler = small(), struct.pack("<IHH", 82, 0, 1 << 15).ljust(1 << 15, b"\0")
    file = PerfFile.read(capture.data)
    data = bytes(file.with_records([filler] * 300 + file.records))
    (tmp_path / "spool").mkdir()
    found, _ = totals(capture, "-", input=data, binary=True, env={"TMPDIR": str(tmp_path / "spool")})
    assert found["instructions"] == sum(capture.instructions().values())
    assert not list((tmp_path / "spool").iterdir())


@pytest.mark.parametrize("options", [["-g"], ["-z"], ["--threads"], ["--threads", "-z"], ["-o", "-"]])
def test_recordings_that_perf_makes_here(coretrail, perf, tmp_path, options):
    result = perf("record", "-e", "cpu-clock:u", "-F", 5000, "-o", "perf.data", *options, "--", "sh", "-c",
                  "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done", status=None, binary=True, cwd=tmp_path)
    if result.returncode:
        pytest.skip("perf cannot record on this machine")
    if "-" in options:
        (tmp_path / "perf.data").write_bytes(result.stdout)
    fields = ["script", "-G", "-F", "comm,tid,time,ip,dso"]
    expected = perf(*fields, cwd=tmp_path).stdout
    assert expected and coretrail(*fields, cwd=tmp_path).stdout == expected
    coretrail("inject", "-o", "copy", cwd=tmp_path)
    assert perf(*fields, "-i", "copy", cwd=tmp_path).stdout == expected


def test_trace_without_aux_records(small, totals, tmp_path):
    capture = small("thread-etmv4")
    found, _ = totals(capture, without_aux_records(PerfFile.read(capture.data)).save(tmp_path / "data"))
    assert found["instructions"] == sum(capture.instructions().values())


def test_lost_records_are_reported(coretrail, small, totals, tmp_path):
    capture = small()
    file = PerfFile.read(capture.data)
    aux = file.of_kind(perfdata.AUX)[1]
    lost = struct.pack("<IHHQQ", perfdata.LOST, 0, 56, perfdata.TRACE_EVENT, 7) + aux[-32:]
    data = file.with_records([lost if record == aux else record for record in file.records])
    found, messages = totals(capture, data.save(tmp_path / "data"))
    assert found["instructions"] == sum(capture.instructions().values()) and "lost 7 records" in messages
    coretrail("--buildid-dir", capture.cache, "stat", "--strict", "-i", tmp_path / "data", status=1)


def test_a_file_cut_anywhere_gives_what_came_before(coretrail, small, tmp_path):
    capture = small()
    data, whole = capture.data.read_bytes(), coretrail(*capture.command("dump", "--ranges")).stdout
    binaries = [option for elf in capture.cache.rglob("elf") for option in ("--with-binary", elf)]
    lengths = []
    for size in [0, 7, 50, 200, *range(len(data) // 7, len(data), len(data) // 7), len(data) - 1]:
        (tmp_path / "cut").write_bytes(data[:size])
        result = coretrail("dump", "--ranges", "-i", tmp_path / "cut", *binaries, status=None)
        assert result.returncode in (0, 1) and result.stderr and whole.startswith(result.stdout)
        lengths.append(len(result.stdout))
    assert lengths == sorted(lengths) and len(set(lengths)) > 4 and lengths[-1] == len(whole)


def test_simpleperf(coretrail, small, tmp_path):
    capture = small("system-wide", protocol="etmv4", framed=True, metadata_version=1)
    data = PerfFile.read(capture.data).as_simpleperf().save(tmp_path / "data")
    output = coretrail("--buildid-dir", capture.cache, *BRANCHES, "--strict", "-i", data).stdout
    assert branch_counts(output) == capture.edges()
    description = coretrail("info", "-i", data).stdout
    assert "simpleperf" in description and "cs-etm, type = 10" in description


@pytest.mark.parametrize("own", [
    struct.pack("<IHHI", 66, 0, 12 + 128, 100) + bytes(128),
    struct.pack("<IHH", 32769, 1, 16) + bytes(8 + (1 << 16))], ids=["tracing data", "over 64 KB"])
def test_records_that_only_simpleperf_writes(coretrail, small, tmp_path, own):
    capture = small("system-wide", protocol="etmv4", framed=True, metadata_version=1)
    file = PerfFile.read(capture.data).as_simpleperf()
    data = file.with_records([own, *file.records]).save(tmp_path / "data")
    output = coretrail("--buildid-dir", capture.cache, *BRANCHES, "--strict", "-i", data).stdout
    assert branch_counts(output) == capture.edges()


def as_later_file(file, ids, reported=0):
    """As after --switch-output: few records give trace IDs, and the metadata's IDS may be wrong."""
    def change(record):
        for cpu, claimed in enumerate(ids if kind_of(record) == perfdata.AUXTRACE_INFO else []):
            record = with_word(record, 40 + cpu * (len(record) - 40) // len(ids) + 32, claimed)
        return record
    dropped = file.of_kind(perfdata.HW_ID)[reported:]
    return file.with_records([change(record) for record in file.records if record not in dropped])


@pytest.mark.parametrize("ids", [[1, 2, 3, 4], [0x12, 0x14, 0x16, 0x10]], ids=["unused", "another CPU's"])
def test_trace_ids_are_found_in_the_buffers(coretrail, small, tmp_path, ids):
    capture = small("system-wide", protocol="etmv4", framed=True)
    data = as_later_file(PerfFile.read(capture.data), ids).save(tmp_path / "data")
    command = ["--buildid-dir", capture.cache, *BRANCHES, "-F", "cpu,tid,ip,addr", "--strict", "-i"]
    found, expected = (coretrail(*command, path).stdout.splitlines() for path in (data, capture.data))
    assert found == expected


@pytest.mark.parametrize("unreported", range(4))
def test_a_shared_sink_with_some_trace_ids(coretrail, captured, tmp_path, unreported):
    """After --switch-output, only the CPUs that start tracing in this file report theirs."""
    capture = captured("shared-sink", record_bytes=20_000)
    file = PerfFile.read(capture.data)
    absent = file.of_kind(perfdata.HW_ID)[unreported]
    data = file.with_records([record for record in file.records if record != absent]).save(tmp_path / "data")
    output = coretrail("--buildid-dir", capture.cache, *BRANCHES, "--strict", "-i", data).stdout
    assert branch_counts(output) == capture.edges()


@pytest.mark.parametrize("reported", [0, 1])
@pytest.mark.parametrize("ids", [[], [1, 2, 3, 4]], ids=["right", "wrong"])
def test_a_shared_sink_without_trace_ids(coretrail, captured, tmp_path, ids, reported):
    capture = captured("system-wide", protocol="etmv4", framed=True, shared_sink=True)
    data = as_later_file(PerfFile.read(capture.data), ids, reported).save(tmp_path / "data")
    output = coretrail("--buildid-dir", capture.cache, *BRANCHES, "--strict", "-i", data).stdout
    assert branch_counts(output) == capture.edges()


@pytest.mark.parametrize("machine, start, text, user", [
    (b"x86_64", 0x15600000, 0xffffffff96600198, 0x7f5a47896360), (b"armv7l", 0x1000, 0xc0008000, 0xb6f00000)])
def test_an_old_kernel_mapping_gets_no_user_address(coretrail, tmp_path, machine, start, text, user):
    origin = perfdata.Origin(7, 7, 0, 1)
    with open(tmp_path / "data", "wb") as file:
        writer = perfdata.PerfWriter(file, perfdata.Recording(sample_period=1000))
        writer.mmap(origin, "[kernel.kallsyms]_stext", start, text + 0x100000 - start, text, perfdata.KERNEL)
        writer.sample(origin, user)
        writer.sample(origin, text + 8)
        writer.finish()
    file = PerfFile.read(tmp_path / "data").with_feature(perfdata.FEATURE_ARCH, b"\10\0\0\0%s\0\0" % machine)
    output = coretrail("script", "--no-itrace", "-F", "ip,dso", "-i", file.save(tmp_path / "data")).stdout
    assert plain_lines(output) == [f"{user:x} ([unknown])", f"{text + 8:x} ([kernel.kallsyms])"]


@pytest.mark.parametrize("pmu, kind, name", [
    (b"gtrace", 8, "RISC-V gtrace"), (b"rvtrace", 7, "RISC-V gtrace"), (b"another", 8, "unknown kind")])
@pytest.mark.parametrize("pipe", [False, True])
def test_riscv_trace_is_known_by_its_pmu(coretrail, small, tmp_path, pmu, kind, name, pipe):
    file = PerfFile.read(small("thread-ete").data)
    pmu_type = file.of_kind(perfdata.AUXTRACE_INFO)[0][28:32]
    data = file.with_records([with_word(record, 8, kind) if kind_of(record) == perfdata.AUXTRACE_INFO
                              else record for record in file.records])
    data = data.with_feature(perfdata.FEATURE_ARCH, b"\10\0\0\0riscv64\0")
    data = data.with_feature(16, b"\1\0\0\0" + pmu_type + b"\10\0\0\0" + pmu.ljust(8, b"\0"))
    (tmp_path / "data").write_bytes(data.as_pipe() if pipe else bytes(data))
    assert name in coretrail("stat", "-i", tmp_path / "data", status=1).stderr


@pytest.mark.parametrize("kind, name", [(1, "Intel PT"), (4, "Arm SPE"), (99, "unknown kind")])
def test_other_trace_is_named_and_samples_still_print(coretrail, small, tmp_path, kind, name):
    capture = small("sampled", sample_period=2000)
    file = PerfFile.read(capture.data)
    data = file.with_records([with_word(record, 8, kind) if kind_of(record) == perfdata.AUXTRACE_INFO
                              else record for record in file.records]).save(tmp_path / "data")
    result = coretrail("script", "-F", "ip", "-i", data)
    assert name in result.stderr
    assert sorted(int(ip, 16) for ip in plain_lines(result.stdout)) == sorted(
        sample.ip for sample in capture.samples())
    assert name in coretrail("stat", "-i", data, status=1).stderr


@pytest.mark.parametrize("change, message", [
    (lambda data: b"", "is empty"), (gzip.compress, "unpack it first"),
    (lambda data: data[7::-1] + data[8:], "big-endian"), (lambda data: b"text\n", "--raw-protocol")])
def test_what_is_no_recording_is_named(coretrail, small, tmp_path, change, message):
    (tmp_path / "data").write_bytes(change(small().data.read_bytes()))
    assert message in coretrail("info", "-i", tmp_path / "data", status=1).stderr


def test_one_file_of_a_directory_is_refused(coretrail, small, tmp_path):
    folder = PerfFile.read(small().data).save_as_directory(tmp_path / "recording", 2)
    assert "name its folder" in coretrail("info", "-i", folder / "data", status=2).stderr
