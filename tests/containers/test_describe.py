"""info, dump and buildid-list."""
import re
import struct
import subprocess

import pytest
from tracegen import perfdata
from tracegen.capture import plain_lines
from tracegen.elf import Elf
from tracegen.perffile import PerfFile, kind_of
from tracegen.unit import Unit

BINARIES = """
code present at=0x10000
    nop
code absent at=0x20000 store=nowhere
    b .
code rebuilt at=0x30000 store=symfs wrong-build-id
    ret
"""
PACKETS = """
code app
    function main
    ret
trace
    start main cid=100
    timestamp 0x1234
    atoms ENE
    address main+8 short
    exception irq main
    overflow
    bytes 08
"""


def test_info_says_which_binaries_were_found(coretrail, assemble):
    capture = assemble(BINARIES)
    output = coretrail(*capture.command("info", "--symfs", capture.folder / "symfs")).stdout
    assert re.findall(r"(?m)^  (\w+) +/opt/(\w+) \w{40}$", output) == [
        ("found", "present"), ("missing", "absent"), ("mismatch", "rebuilt")]


def test_info_lists_each_unit(coretrail, assemble):
    capture = assemble("record per-cpu cpus=0,5,200 return-stack" + PACKETS)
    output = coretrail(*capture.command("info")).stdout
    units = re.findall(r"CPU (\d+) +ETE +ID 0x\w+ +(.*) TS_SOURCE=1", output)
    registers = {f"{name}={value:#x}" for name, value in Unit(return_stack=True).registers(0).items()
                 if name != "TRCTRACEIDR"}
    assert [(int(cpu), set(text.split())) for cpu, text in units] == [
        (cpu, registers) for cpu in (0, 5, 200)]


@pytest.mark.parametrize("command", ["info", "dump", "buildid-list"])
def test_names_cannot_drive_the_terminal(coretrail, assemble, command):
    capture = assemble("thread 100 '\x1b[2J'\ncode app 'path=/\x1b]0;title\x07' store=nowhere\n nop")
    output = coretrail(*capture.command(command)).stdout
    assert "?]0;title?" in output and not re.search("[\x1b\x07]", output)


def test_dump_gives_each_record_its_offset(coretrail, small):
    capture = small("sampled", sample_period=2000)
    data = capture.data.read_bytes()
    output = coretrail(*capture.command("dump")).stdout
    listed = re.findall(r"(?m)^\S+ \d+ 0x(\w+) \[0x(\w+)\]: PERF_RECORD_", output)
    assert [data[int(offset, 16):][:int(size, 16)] for offset, size in listed] == [
        record[:48] if kind_of(record) == perfdata.AUXTRACE else record
        for record in PerfFile.read(capture.data).records]


def test_dump_lists_packets_with_their_offsets(coretrail, assemble):
    capture = assemble("record timestamps context-ids" + PACKETS)
    output = coretrail("dump", "-i", capture.data).stdout
    packets = re.findall(r"Idx:(\d+); ID:10;\t(.*)", output)
    assert [text for _, text in packets] == [
        "I_ASYNC", "I_TRACE_INFO", "I_TRACE_ON",
        "I_ADDR_CTXT_L_64IS0 : Addr=0x400000 AArch64 EL0 NS CID=0x64",
        "I_TIMESTAMP : Time=0x1234", "I_ATOM_F3 : ENE", "I_ADDR_S_IS0 : Addr=0x400008", "I_EXCEPT : Type=0xe",
        "I_ADDR_L_64IS0 : Addr=0x400000", "I_OVERFLOW", "I_RESERVED : Header=0x8"]
    trace = capture.data.read_bytes()[int(re.search(r"at offset 0x(\w+)", output)[1], 16):]
    assert bytes(trace[int(offset)] for offset, _ in packets).hex(" ") == "00 01 04 85 02 fd 95 06 9d 00 08"


@pytest.mark.parametrize("shape", ["speculative", "shared-sink"])
def test_dump_lists_the_packets_that_perf_does(coretrail, perf, small, shape):
    def packets(output):
        """perf starts a new decoder for each buffer that it saved, so the capture has one."""
        return sorted(re.findall(r"Idx:\d+; ID:\w+;\s+(I_(?!NOT_SYNC|IGNORE|PAD|INCOMPLETE)\w+)", output))

    capture = small(shape, record_bytes=1 << 20, cpus=1, cycle_threshold=16)
    expected = packets(perf(*capture.command("report", "-D", "--stdio")).stdout)
    assert len(expected) > 1000 and packets(coretrail(*capture.command("dump")).stdout) == expected


def test_dump_lists_the_trace_inside_samples(coretrail, small):
    capture = small("aux-samples", sample_period=5000, window=1000)
    assert coretrail(*capture.command("dump")).stdout.count("I_TRACE_INFO") >= len(capture.samples()) > 0


@pytest.mark.parametrize("options", [[], ["-H"]])
@pytest.mark.parametrize("has_trace", [True, False])
def test_buildid_list_equals_perf(coretrail, perf, assemble, tmp_path, options, has_trace):
    capture = assemble("record sample-period=10" + BINARIES + "sample 0x10000\nsample 0x30000")
    file = PerfFile.read(capture.data)
    data = file.with_records([record for record in file.records if has_trace or
                              kind_of(record) != perfdata.AUXTRACE_INFO])
    if has_trace:
        data = data.with_feature(perfdata.FEATURE_AUXTRACE, struct.pack("<Q", 0))
    command = ["buildid-list", *options, "-i", data.save(tmp_path / "data")]
    expected = perf(*command).stdout
    assert coretrail(*command).stdout == expected
    assert len(plain_lines(expected)) == (2 if options and not has_trace else 3)


def test_buildid_list_of_an_elf_file(coretrail, workload):
    notes = subprocess.run(["readelf", "-n", workload], capture_output=True, text=True, check=True).stdout
    assert coretrail("buildid-list", "-i", workload).stdout == re.search(r"Build ID: (\w+\n)", notes)[1]


def test_buildid_list_of_a_recording(coretrail, assemble):
    capture = assemble(BINARIES)
    assert f"{Elf(capture.folder / 'binaries/absent').build_id.hex()} /opt/absent" in plain_lines(
        coretrail(*capture.command("buildid-list")).stdout)
