"""ETMv3 and PTM, from packets written out here and from Arm's recordings."""
import json
import random

import pytest
from tracegen.capture import plain_lines
from tracegen.code import link
from tracegen.etm3 import (ASYNC, CONTEXT_IDS, CYCLE_ACCURATE, EXCEPTION_EXIT, PERIODIC, REGISTERS,
                           RETURN_STACK, TIMESTAMPS, branch, isync, p_headers, ptm_atoms, timestamp, waypoint)

A32 = """
    function main
        bl callee
        bne main
        b main
    function callee
        nop
        bx lr
    """


@pytest.fixture
def decode(coretrail, tmp_path):
    def run(protocol, trace, *command, code=A32, isa="a32", control=0, **run_options):
        link(tmp_path / "program", code, isa, 0x8000, {})
        (tmp_path / "trace").write_bytes(trace)
        result = coretrail(command[0], "-i", tmp_path / "trace", "--raw-protocol", protocol,
                           "--raw-image", tmp_path / "program", "--raw-registers",
                           f"{REGISTERS[protocol]},ETMCR={control:#x}", *command[1:], **run_options)
        if "--json" in command:
            return json.loads(result.stdout)
        if "--ranges" in command:
            return [line.split(" ", 1)[1] for line in plain_lines(result.stdout)]
        return result
    return run


ONE_PASS = ["8000 8004 1 E", "800c 8014 2 E", "8004 8008 1 N", "8008 800c 1 E"]


def test_ptm(decode):
    trace = ASYNC + isync("ptm", 0x8000) + ptm_atoms("E") + branch(0x8004) + ptm_atoms("NE")
    assert decode("ptm", trace, "dump", "--ranges") == ONE_PASS


def test_ptm_return_stack_needs_its_registers(decode):
    trace = ASYNC + isync("ptm", 0x8000) + ptm_atoms("EENE")
    assert decode("ptm", trace, "dump", "--ranges", control=RETURN_STACK) == ONE_PASS
    assert decode("ptm", trace, "dump", "--ranges") == ONE_PASS[:2]


def test_etmv3_has_an_atom_for_each_instruction(decode):
    three_run, one_skipped, one_run = b"\x8c", b"\xc0", b"\x84"
    trace = ASYNC + isync("etmv3", 0x8000) + three_run + branch(0x8004) + one_skipped + one_run
    assert decode("etmv3", trace, "dump", "--ranges") == [
        "8000 8004 1 E", "800c 8010 1 E", "8010 8014 1 E", "8004 8008 1 N", "8008 800c 1 E"]
    assert decode("etmv3", trace, "stat", "--json")["taken_branches"] == 3


def test_short_thumb_instruction_at_the_end_of_the_code(decode):
    trace = ASYNC + isync("ptm", 0x8001) + ptm_atoms("EE")
    ranges = decode("ptm", trace, "dump", "--ranges", code="start: nop\nb.n start", isa="t32")
    assert ranges == ["8000 8004 2 E"] * 2


@pytest.mark.parametrize("fault, undecoded", [
    (isync("ptm", 0x8008, reason=2), 0),  # an overflow
    (ptm_atoms("NE"), 0),  # an unconditional branch that is not taken
    (b"\x04" + b"\x55" * 99, 100),  # a reserved header
    (isync("ptm", 0x900000) + ptm_atoms("E"), 0),  # no code
], ids=["overflow", "mismatch", "damage", "no-code"])
def test_faults_are_gaps_and_decoding_resumes(decode, fault, undecoded):
    good = ASYNC + isync("ptm", 0x8008) + ptm_atoms("E")
    totals = decode("ptm", good + fault + good, "stat", "--json")
    assert (totals["instructions"], totals["gaps"], totals["undecoded_bytes"]) == (2, 1, undecoded)


def test_ptm_call_takes_its_target_before_it_pushes(decode):
    code = "bl callee\nbx lr\ncallee: blx lr\nb callee"
    trace = ASYNC + isync("ptm", 0x8000) + ptm_atoms("EEEE")
    assert decode("ptm", trace, "dump", "--ranges", code=code, control=RETURN_STACK) == [
        "8000 8004 1 E", "8008 800c 1 E", "8004 8008 1 E", "800c 8010 1 E"]


def test_ptm_waypoint_update_counts_up_to_an_exception(decode):
    trace = ASYNC + isync("ptm", 0x800c) + waypoint(0x800c) + branch(0x8008, exception=14) + ptm_atoms("E")
    assert decode("ptm", trace, "dump", "--ranges") == ["800c 8010 1 E", "8008 800c 1 E"]


@pytest.mark.parametrize("between", [b"", ASYNC, timestamp(5), b"\x66" * 100])
@pytest.mark.parametrize("chunk", ["0", "16"])
def test_a_cancelled_instruction_did_not_run(decode, between, chunk):
    trace = (ASYNC + isync("etmv3", 0x8000) + p_headers("EE") + between +
             branch(0x8008, exception=14, cancels=True) + p_headers("E"))
    ranges = decode("etmv3", trace, "dump", "--ranges", control=TIMESTAMPS,
                    env={"CORETRAIL_CHUNK_BYTES": chunk})
    assert ranges == ["8000 8004 1 E", "8008 800c 1 E"]


@pytest.mark.parametrize("fault, instructions", [
    (p_headers("E") + branch(0x8008), 1),  # a target after an instruction that is no branch
    (p_headers("EN"), 1),  # an instruction that has no condition fails it
    (p_headers("EEE"), 2),  # a return with no target
    (p_headers("E") + isync("etmv3", 0x8000, PERIODIC), 1),
], ids=["target", "condition", "no-target", "sync"])
def test_etmv3_that_the_code_cannot_have_made_is_a_gap(decode, fault, instructions):
    totals = decode("etmv3", ASYNC + isync("etmv3", 0x800c) + fault, "stat", "--json")
    assert (totals["instructions"], totals["gaps_by_cause"]["mismatch"]) == (instructions, 1)


def test_what_ran_before_an_impossible_atom_counts(decode):
    trace = ASYNC + isync("etmv3", 0x8000) + p_headers("EENEE")
    assert decode("etmv3", trace, "dump", "--ranges", code="nops 5") == ["8000 8004 1 E", "8004 8008 1 E"]


@pytest.mark.parametrize("protocol", ["etmv3", "ptm"])
def test_wrong_code_counts_nothing(decode, protocol):
    def stretch():
        """Some calls of `callee`, after each of which `bne` goes either way."""
        packets = ASYNC + isync(protocol, 0x8000, PERIODIC)
        for _ in range(40):
            onward = choose(["E", "NE"])
            packets += (p_headers("EEE") + branch(0x8004) + p_headers(onward) if protocol == "etmv3" else
                        ptm_atoms("E") + branch(0x8004) + ptm_atoms(onward))
        return packets
    choose = random.Random(1).choice
    trace = b"".join(stretch() for _ in range(5))
    totals = decode(protocol, trace, "stat", "--json")
    assert totals["instructions"] > 800 and totals["gaps"] == 0
    totals = decode(protocol, trace, "stat", "--json", code=A32.replace("bx lr", "b main"), status=1)
    assert totals["instructions"] == 0 and totals["gaps_by_cause"]["mismatch"]


def test_only_what_an_it_covers_may_fail_its_condition(decode):
    code = "ite eq\nmoveq r0, #1\nmovne.w r0, #2\nnop"
    start = ASYNC + isync("etmv3", 0x8001)
    assert decode("etmv3", start + p_headers("EENE"), "dump", "--ranges", code=code, isa="t32") == [
        "8000 8002 1 E", "8002 8004 1 E", "8004 8008 1 N", "8008 800a 1 E"]
    assert decode("etmv3", start + p_headers("ENEN"), "stat", "--json", code=code, isa="t32")["gaps"] == 1


def test_waits_and_pauses_are_cycles(decode):
    three_waits, wait_and_run, count = b"\xa8", b"\xe0", b"\x04\x81\x01"
    trace = ASYNC + isync("etmv3", 0x8000) + three_waits + p_headers("E") + count + wait_and_run
    totals = decode("etmv3", trace, "stat", "--json", control=CYCLE_ACCURATE)
    assert (totals["instructions"], totals["cycles"]) == (2, 3 + 1 + 129 + 1)


def test_context_ids_are_threads(decode):
    trace = (ASYNC + isync("etmv3", 0x8000, context_id=b"\x07\0\0\0") + p_headers("E") +
             b"\x6e\x09\0\0\0" + p_headers("E"))
    lines = decode("etmv3", trace, "script", "--itrace=i1i", "-F", "tid,ip", control=CONTEXT_IDS).stdout
    assert plain_lines(lines) == ["7 8000", "9 800c"]


def test_gray_timestamps(decode):
    trace = ASYNC + isync("ptm", 0x8000) + b"\x42" + bytes([100 ^ 100 >> 1])
    listing = decode("ptm", trace, "dump", "--raw-registers=ETMIDR=0x411cf301,ETMCCER=0x8ea,ETMCR=0").stdout
    assert "TIMESTAMP : Time=0x64" in listing


def test_packets_are_listed_with_the_names_of_exceptions(decode):
    trace = (b"\x55" + ASYNC + isync("etmv3", 0x8001) + p_headers("EEN") + branch(0x9001, 15, cancels=True) +
             EXCEPTION_EXIT + branch(0x9001, 16 + 37) + branch(0x9001, 8) + branch(0x9001, 19) + b"\x08")
    listing = decode("etmv3", trace, "dump", "--raw-profile=m").stdout
    assert [line.split("\t")[2] for line in listing.splitlines() if "Idx:" in line] == [
        "NOTSYNC : 1 bytes", "A_SYNC", "I_SYNC : Addr=0x8000 T32 S TraceOn", "P_HDR : EEN",
        "BRANCH_ADDRESS : Addr=0x9000 T32 S Exception=(SysTick) Cancel", "EXCEPTION_EXIT",
        *(f"BRANCH_ADDRESS : Addr=0x9000 T32 S Exception=({name})"
          for name in ("IRQ 37", "IRQ 0", "HardFault")),
        "INCOMPLETE_EOT"]


def test_data_trace_is_refused(decode):
    assert "data trace" in decode("etmv3", ASYNC, "stat", control=0xc, status=1).stderr


def test_ptm_from_a_board(coretrail, corpus):
    result = coretrail("--buildid-dir", corpus / "hardware/debug", "stat", "--json", "-i",
                       corpus / "hardware/tc2-ptm/perf.data")
    assert json.loads(result.stdout)["instructions"] == 192073


IN_DOUBT = {
    "thread": """
record per-cpu protocol={protocol}
code app at=0x8000 isa=a32
    function in_app
    b in_app
thread 101 pid=100
thread 200 other
code other at=0x20000 isa=a32
    function in_other
    b in_other
begin tid=100
begin tid=200
begin tid=101
""",
    "mapping": """
record protocol={protocol}
begin
code app at=0x20000 isa=a32
    function in_app
    b in_app
code liba at=0x8000 isa=a32
    function in_liba
    b in_liba
code libb at=0x8000 isa=a32
    function in_libb
    b in_libb
    nop
"""}


@pytest.mark.parametrize("protocol", ["etmv3", "ptm"])
@pytest.mark.parametrize("doubt", IN_DOUBT)
def test_code_whose_thread_or_mapping_is_in_doubt_is_a_gap(assemble, coretrail, protocol, doubt):
    """Only the code at 0x20000 has one owner."""
    atoms = p_headers if protocol == "etmv3" else ptm_atoms
    trace = ASYNC + isync(protocol, 0x8000) + atoms("EEE") + isync(protocol, 0x20000) + atoms("EE")
    capture = assemble(IN_DOUBT[doubt].format(protocol=protocol) + f"trace\n    bytes {trace.hex()}\n")
    ran = coretrail(*capture.command("script", "--itrace=i1i", "-F", "tid,ip")).stdout
    assert plain_lines(ran) == [f"{200 if doubt == 'thread' else 100} 20000"] * 2
    totals = json.loads(coretrail(*capture.command("stat", "--json")).stdout)
    assert totals["gaps"] == totals["gaps_by_cause"]["ambiguous"] == 1
