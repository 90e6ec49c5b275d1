"""N-Trace and E-Trace, against the emulator's own log and the reference encoders."""
import functools
import json
import lzma
import random
import re
import subprocess
from pathlib import Path

import pytest
from tracegen.elf import Elf
from tracegen.emulate import run_program
from tracegen.riscv import COMPILE, ENCODERS, SYSROOT, logged_addresses, write_buffer

SOURCE = Path(__file__).parent.parent / "programs" / "riscv.c"
BUILDS = {
    "rv64": ["-static"],
    "rv32": ["-static", "-march=rv32imac", "-mabi=ilp32", "-Wl,-Ttext=0x40800000"],
    "unrelaxed": ["-static", "-mno-relax", "-Wl,--no-relax"],
    "library": ["-DWITH_LIBRARY", f"{SYSROOT}/lib/libc.so.6"],
    "O0": ["-static", "-O0"],
    "Os": ["-static", "-Os"],
}
BOTH = ["ntrace-history", "etrace"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    @functools.cache
    def compile_once(name):
        path = tmp_path_factory.mktemp("program") / name
        subprocess.run([*COMPILE, SOURCE, *BUILDS[name], "-o", path], check=True)
        return path
    return compile_once


@pytest.fixture(scope="module")
def truth(program):
    return functools.cache(lambda name: logged_addresses(program(name)))


@pytest.fixture(scope="module")
def encode(build, program, tmp_path_factory):
    run = functools.cache(lambda name: run_program(build, tmp_path_factory.mktemp("run") / "log",
                                                   [program(name)], sysroot=SYSROOT))
    return lambda name, encoder, **changes: write_buffer(
        build, tmp_path_factory.mktemp("trace") / "trace.bin", run(name), ENCODERS[encoder].but(**changes))


def addresses(coretrail, command):
    lines = coretrail(*command, "--itrace=i1i", "-F", "ip").stdout
    return [int(address, 16) for address in lines.split()]


def outside_handler(coretrail, buffer, *more):
    ran = addresses(coretrail, buffer.command("script", *more))
    return [address for address in ran if not 0 <= address - buffer.handler < 8]


def stat(coretrail, buffer, *more):
    return json.loads(coretrail(*buffer.command("stat", "--json", *more)).stdout)


def stretches(part, whole):
    """How many unbroken stretches of WHOLE, in order, PART is made of; an error if it has anything else."""
    part, whole = ("".join(chr(address % 0xd000) for address in each) for each in (part, whole))
    count = at = 0
    while part:
        low, high = 0, len(part)
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if whole.find(part[:middle], at) >= 0 else (low, middle - 1)
        assert low
        at, part, count = whole.find(part[:low], at) + low, part[low:], count + 1
    return count


@pytest.mark.parametrize("name", ["btm.ntrace", "htm.ntrace", "htm-repeat.ntrace", "htm-stack.ntrace",
                                  "htm-stack-repeat.ntrace", "delta.etrace", "full-address.etrace"])
def test_reference_encoders(coretrail, corpus, name):
    folder, protocol = corpus / "riscv", name.split(".")[1]
    command = ["script", "--strict", "-i", folder / name, "--raw-protocol", protocol, "--raw-image",
               folder / "sort.elf", *["--raw-encoder=reference"] * (protocol == "etrace")]
    expected = [int(line, 16) for line in lzma.open(folder / "truth.pcs.xz").read().split()]
    assert addresses(coretrail, command) == expected


@pytest.mark.parametrize("name, encoder", [
    *(("rv32", encoder) for encoder in ENCODERS),
    *(("rv64", encoder) for encoder in ENCODERS if "esp32" not in encoder),
    ("unrelaxed", "ntrace-returns"), ("library", "ntrace-returns"), ("library", "etrace")])
@pytest.mark.parametrize("changes", [{}, {"sync_bytes": 20, "interrupt_period": 97}], ids=["calm", "busy"])
def test_the_emulators_truth(coretrail, encode, truth, name, encoder, changes):
    buffer = encode(name, encoder, **changes)
    assert outside_handler(coretrail, buffer, "--strict") == truth(name)
    totals = stat(coretrail, buffer)
    assert (totals["instructions"], totals["exceptions"]) == (buffer.instructions, buffer.traps)


def test_repeated_branch_messages(coretrail, encode, truth):
    buffer = encode("rv64", "ntrace-branches", repeats=True, return_stack=2, count_limit=9)
    assert "RepeatBranch" in coretrail(*buffer.command("dump")).stdout
    assert outside_handler(coretrail, buffer, "--strict") == truth("rv64")


@pytest.mark.parametrize("encoder, bits", [("ntrace-returns", 2), ("etrace", 3), ("etrace", 11)])
def test_sources_are_cpus(coretrail, encode, truth, encoder, bits):
    buffer = encode("rv64", encoder, source_bits=bits, sources=3, timestamps=True)
    if bits > 4:
        assert "trTeSrcID" in coretrail(*buffer.command("stat"), status=2).stderr
    else:
        totals = stat(coretrail, buffer, "--strict")
        assert totals["instructions"] == 3 * buffer.instructions
        assert totals["trace_bytes"] == buffer.path.stat().st_size
        assert outside_handler(coretrail, buffer, "--cpu=1") == truth("rv64")
    assert outside_handler(coretrail, buffer, buffer.options[2] + ",trTeSrcID=2") == truth("rv64")


@pytest.mark.parametrize("encoder", ["ntrace-history", "ntrace-sifive", "etrace"])
def test_times(coretrail, encode, encoder):
    """The generator's clock counts instructions."""
    buffer = encode("rv64", encoder, timestamps=True, sync_bytes=300)
    lines = coretrail(*buffer.command("script", "--itrace=i1i", "--ns", "-F", "time")).stdout.split()
    assert len(lines) == buffer.instructions
    assert max(abs(int(re.sub(r"\D", "", line)) - index) for index, line in enumerate(lines)) < 200


@pytest.mark.parametrize("encoder", ["ntrace-sifive", "etrace-reference"])
def test_the_context_is_the_thread(coretrail, encode, encoder):
    buffer = encode("rv64", encoder)
    threads = coretrail(*buffer.command("script", "--itrace=i1i", "-F", "tid")).stdout.split()
    assert threads == ["77"] * buffer.instructions


@pytest.mark.parametrize("encoder", ["ntrace-sifive", "ntrace-branches", "etrace", "etrace-esp32c6",
                                     "etrace-esp32p4"])
def test_threads_change_nothing(coretrail, encode, encoder):
    buffer = encode("rv32", encoder, total_bytes=100_000, sync_bytes=300, interrupt_period=500,
                    timestamps="esp32" not in encoder)
    assert stat(coretrail, buffer, "-j3", "--strict")["instructions"] == buffer.instructions
    data, choose = bytearray(buffer.path.read_bytes()), random.Random(1)
    for _ in range(100):
        data[choose.randrange(len(data))] = choose.randrange(256)
    buffer.path.write_bytes(data)
    for job in (["stat"], ["script", "--itrace=i200ig4"]):
        one, many = (coretrail(*buffer.command(*job, jobs), env={"CORETRAIL_CHUNK_BYTES": size})
                     for jobs, size in (("-j1", "1000000"), ("-j3", "1000")))
        assert (one.stdout, one.stderr) == (many.stdout, many.stderr)
        assert "gaps where" in one.stderr


@pytest.mark.parametrize("encoder", [*BOTH, "ntrace-returns", "etrace-reference", "etrace-esp32c6",
                                     "etrace-esp32p4"])
def test_a_wrapped_buffer_resumes_at_a_sync(coretrail, encode, truth, encoder):
    buffer = encode("rv32", encoder, sync_bytes=200)
    whole = buffer.path.read_bytes()
    for cut in range(301, 305):
        buffer.path.write_bytes(whole[cut:])
        ran = outside_handler(coretrail, buffer)
        assert len(ran) > len(truth("rv32")) / 2 and ran == truth("rv32")[-len(ran):]
        assert stat(coretrail, buffer)["gaps"] >= 1


@pytest.mark.parametrize("encoder, damage, cause", [
    ("ntrace-history", b"\x02", "bad_packet"), ("ntrace-returns", b"\x02", "bad_packet"),
    ("ntrace-history", b"\x20\x03", "overflow"), ("etrace", b"\x81", "bad_packet"),
    ("etrace", b"\x01\x9f", "overflow"), ("etrace-esp32c6", b"", "lost")])
def test_loss_is_a_gap(coretrail, encode, truth, encoder, damage, cause):
    buffer = encode("rv32", encoder, sync_bytes=200)
    starts = [int(at) for at in re.findall(r"Idx:(\d+)", coretrail(*buffer.command("dump")).stdout)]
    data = buffer.path.read_bytes()
    buffer.path.write_bytes(data[:starts[100]] + damage + data[starts[103]:])
    totals, ran = stat(coretrail, buffer), outside_handler(coretrail, buffer)
    assert totals["gaps"] == totals["gaps_by_cause"][cause] == 1
    assert stretches(ran, truth("rv32")) <= 2 and 0.8 < len(ran) / len(truth("rv32")) < 1
    coretrail(*buffer.command("stat", "--strict"), status=1)


@pytest.mark.parametrize("encoder", BOTH)
def test_missing_code_loses_only_itself(coretrail, encode, truth, program, encoder):
    buffer = encode("library", encoder, sync_bytes=1 << 30)
    own = [option for option in buffer.options if "/lib/" not in option]
    ran = addresses(coretrail, ["script", "-i", buffer.path, *own])
    size = Elf(program("library")).code()[0].size
    start = int(own[-1].split("@")[1], 16)
    assert ([address for address in ran if not 0 <= address - buffer.handler < 8] ==
            [address for address in truth("library") if 0 <= address - start < size])


@pytest.mark.parametrize("encoder", [*BOTH, "ntrace-branches", "ntrace-returns"])
@pytest.mark.parametrize("ran, given", [("rv64", "O0"), ("rv64", "Os"), ("Os", "rv64")])
def test_wrong_code_counts_nothing(coretrail, encode, program, encoder, ran, given):
    buffer = encode(ran, encoder, sync_bytes=200)
    result = coretrail("stat", "--json", "-i", buffer.path, *buffer.options[:3], "--raw-image",
                       program(given), status=1)
    assert "the trace and the code disagree" in result.stderr
    assert json.loads(result.stdout)["instructions"] == 0


@pytest.mark.parametrize("encoder, options, message", [
    ("ntrace-history", "--raw-registers=trTeSrcBits=3", "true parameters"),
    ("ntrace-history", "--raw-protocol=etrace --raw-encoder=qemu --raw-registers=", "true parameters"),
    ("etrace-reference", "--raw-encoder=esp32c6", "true parameters"),
    ("etrace-reference", "--raw-registers=context_width_p=0", "true parameters"),
    ("etrace-qemu", "--raw-registers=trTeInstNoAddrDiff=0", "true parameters"),
    ("etrace", "--raw-registers=", "how wide its fields are"),
    ("etrace", "--raw-registers=trTeInstEnImplicitReturn=1", "implicit returns"),
    ("etrace", "--raw-registers=trTeInstEnJumpTargetCache=1", "jump target cache"),
    ("etrace", "--raw-registers=iaddress_width_p=65", "from 8 to 64"),
    ("etrace", "--raw-encoder=esp32c3", "esp32p4"),
    ("ntrace-history", "--raw-registers=ETMCR=1", "trTeSrcBits"),
    ("ntrace-history", "--raw-image=/bin/sh", "not for RISC-V")])
def test_wrong_parameters_are_named(coretrail, encode, encoder, options, message):
    result = coretrail(*encode("rv64", encoder).command("stat", "--strict", *options.split()), status=None)
    assert result.returncode in (1, 2) and message in result.stderr


@pytest.mark.parametrize("bit, mode", [(0, "implicit returns"), (1, "implicit exceptions"),
                                       (3, "jump target cache"), (4, "branch prediction")])
def test_a_mode_in_the_trace_is_refused(coretrail, encode, bit, mode):
    buffer = encode("rv64", "etrace-reference")
    buffer.path.write_bytes(bytes([0x42, 0x1f, 1 << bit]) + buffer.path.read_bytes()[2:])
    assert mode in coretrail(*buffer.command("stat"), status=1).stderr


@pytest.mark.parametrize("name, encoder", [("rv32", "etrace"), ("rv64", "ntrace-returns")])
def test_commands(coretrail, encode, truth, program, tmp_path, name, encoder):
    buffer = encode(name, encoder)
    symbols = Elf(program(name)).symbols()
    calls = truth(name).count(symbols["system_call"])

    def output(*job):
        return coretrail(*buffer.command(*job, "--strict")).stdout

    folded = output("export", "--format=folded", "-o", "-")
    stacks = dict(line.rsplit(maxsplit=1) for line in folded.splitlines())
    assert sum(map(int, stacks.values())) == buffer.instructions
    in_handler = {stack.split("main;")[1]: int(count) for stack, count in stacks.items() if "trap_" in stack}
    assert [(stack.removesuffix("_[k]"), count) for stack, count in in_handler.items()] == [
        ("dispatch;system_call;trap_handler", 2 * calls)]
    assert f"FNDA:{calls},system_call\n" in output("export", "--format=lcov", "-o", "-")
    assert f" {symbols['system_call']:x} {calls} 0\n" in output("profile", "--format=bolt", "--binary", name,
                                                                "-o", "-")
    assert "descend" in output("report", "--stdio")
    assert re.search(r"_start.*\bjal\b", output("script", "--insn-trace=disasm"))
    assert "-Trace" in output("info")


def by_hand(tmp_path, protocol, code, trace, *options):
    """The arguments for TRACE, in hexadecimal, of RV32 CODE at 0x80000000."""
    (tmp_path / "code.s").write_text(".global _start\n_start: " + code + "\n")
    (tmp_path / "trace.bin").write_bytes(bytes.fromhex(trace))
    subprocess.run([COMPILE[0], "-nostdlib", "-static", "-march=rv32imac_zicsr", "-mabi=ilp32",
                    "-Wl,-Ttext=0x80000000", "code.s", "-o", "code"], cwd=tmp_path, check=True)
    return ["-i", tmp_path / "trace.bin", "--raw-protocol", protocol, "--raw-image", tmp_path / "code",
            *options]


SYNC = "24 15 000000000007"  # trace is enabled at 0x80000000


@pytest.mark.parametrize("code, trace, options, ran", [
    # SiFive's DirectBranch message for a jump, and a count that the buffer ends after.
    ("j 1f; nop; 1: nop; nop; nop", SYNC + "0c07 6c83", [], [0, 4, 6]),
    # Such a count leads up to a branch whose outcome never came.
    ("nop; j 1f; nop; 1: nop; nop; beqz a0, _start", SYNC + "6c0007", [], [0, 2, 6, 8]),
    # SiFive's samples of the program counter say nothing of the way between them.
    ("nop; nop; nop", "243d 000000000007 243d 080000000007" + SYNC + "8410 07", ["--raw-encoder=sifive"],
     [0]),
    # A coroutine's swap pops one return address and pushes another.
    ("jal t0, 1f; nop; ret; 1: jalr t0; nop", SYNC + "8410 1b", [], [0, 8, 4, 6, 10]),
    # CM.POPRET is a return.
    ('c.jal 1f; nop; 1: .2byte 0xbe42; .attribute 127, "_zcmp"', SYNC + "8410 0f", [], [0, 4, 2]),
    # The top bit of the address field is repeated.
    ("nop", "24 15 0000000000ff 8410 07",
     ["--raw-registers=trTeInstExtendAddrMSB=1,iaddress_width_p=32"], [0]),
])
def test_ntrace_by_hand(coretrail, tmp_path, code, trace, options, ran):
    command = ["script", "--strict", *by_hand(tmp_path, "ntrace", code, trace, *options)]
    assert addresses(coretrail, command) == [0x80000000 + offset for offset in ran]


@pytest.mark.parametrize("before, after", [("", "8450 29 0b"), ("", "6c87 8410 2b"), ("6cc3", "8410 1f")],
                         ids=["in a message", "in a full history", "after a full count"])
def test_the_thread_changes_where_the_context_is_written(coretrail, tmp_path, before, after):
    code = "csrr a1, 0x5a8; nop; csrw 0x5a8, a0; nop; beqz a0, _start; nop; nop; nop"
    first, second = "08 880b", "08 880f"  # Ownership of threads 5 and 7
    arguments = by_hand(tmp_path, "ntrace", code, SYNC + first + before + second + after)
    threads = coretrail("script", "--strict", "--itrace=i1i", "-F", "tid", *arguments).stdout.split()
    assert threads == ["5"] * 3 + ["7"] * 5


def test_a_history_cannot_end_in_an_endless_loop(coretrail, tmp_path):
    result = coretrail("stat", *by_hand(tmp_path, "ntrace", "j _start", SYNC + "6cc7"), status=1)
    assert "the trace and the code disagree" in result.stderr


def test_too_many_repeats_are_refused(coretrail, tmp_path):
    taken = "6cc9 fcfcfc"  # a ResourceFull message that repeats a taken branch
    arguments = by_hand(tmp_path, "ntrace", "beqz a0, _start", SYNC + taken + "0f")
    assert json.loads(coretrail("stat", "--json", *arguments).stdout)["instructions"] == 2**20 - 1
    arguments = by_hand(tmp_path, "ntrace", "beqz a0, _start", SYNC + (taken + "ff") * 1000)
    assert "16 million steps" in coretrail("stat", *arguments, status=1).stderr


@pytest.mark.parametrize("report, trap, ran", [
    ("05 0100 02 03", "09 0200 f73101000010", [0, 2, 6]),  # an interrupt after a jump's target
    ("05 0100 0a 03", "09 0200 f73101000010", [0, 2]),  # and with `updiscon`, before it
    ("05 0100 02 01", "0d 0200 b7200100001000000000", [0]),  # the instruction that is reported faults
    ("05 0100 02 00", "09 0200 f73101000010", [0]),  # the first instruction is reported again
])
def test_the_traps_of_an_esp32(coretrail, tmp_path, report, trap, ran):
    start = "08 0000 3300000010"
    arguments = by_hand(tmp_path, "etrace", "nop; jr a0; nop; nop; handler: nop", start + report + trap,
                        "--raw-encoder=esp32p4")
    assert addresses(coretrail, ["script", "--strict", *arguments]) == [0x80000000 + at for at in [*ran, 8]]


def test_etrace_cannot_count_a_loop_with_no_branch(coretrail, tmp_path):
    options = "--raw-registers=iaddress_width_p=32,privilege_width_p=2,ecause_width_p=4"
    trace = "05 7300000040  01 0a  06 f71b00000010"  # a start, the jump, and an interrupt
    result = coretrail("stat", *by_hand(tmp_path, "etrace", "nop; j _start", trace, options))
    assert "1 gap where a loop with no conditional branch" in result.stderr
