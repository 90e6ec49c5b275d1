"""ETMv3 and PTM, from packets written out here and from Arm's recordings."""
import json
import struct

import pytest
from tracegen.capture import plain_lines
from tracegen.code import link

ASYNC = bytes(5) + b"\x80"
REGISTERS = {"ptm": "ETMIDR=0x411cf312,ETMCCER=0x34c01ac2,ETMCR={:#x}",
             "etmv3": "ETMIDR=0x410cf250,ETMCCER=0x344008f2,ETMCR={:#x}"}
RETURN_STACK = 1 << 29
A32 = """
    function main
        bl callee
        bne main
        b main
    function callee
        nop
        bx lr
    """


def isync(protocol, address, reason=1):
    """The reason is 0 for a periodic one, 1 for trace on and 2 after an overflow."""
    information, place = bytes([reason << 5 | 1]), struct.pack("<I", address)
    return b"\x08" + (place + information if protocol == "ptm" else information + place)


def ptm_atoms(atoms):
    """Up to five, oldest highest, below a 1. N is 1."""
    return bytes([0x80 | int("1" + atoms.replace("E", "0").replace("N", "1"), 2) << 1])


def a32_branch(address):
    return bytes([0x81 | address >> 1 & 0x7e, 0x80 | address >> 8 & 0x7f, 0x80 | address >> 15 & 0x7f,
                  0x80 | address >> 22 & 0x7f, 0x08 | address >> 29])


@pytest.fixture
def decode(coretrail, tmp_path):
    def run(protocol, trace, *command, code=A32, isa="a32", control=0):
        link(tmp_path / "program", code, isa, 0x8000, {})
        (tmp_path / "trace").write_bytes(trace)
        output = coretrail(*command, "-i", tmp_path / "trace", "--raw-protocol", protocol,
                           "--raw-image", tmp_path / "program",
                           "--raw-registers", REGISTERS[protocol].format(control)).stdout
        if "--json" in command:
            return json.loads(output)
        return [line.split(" ", 1)[1] for line in plain_lines(output)]
    return run


ONE_PASS = ["8000 8004 1 E", "800c 8014 2 E", "8004 8008 1 N", "8008 800c 1 E"]


def test_ptm(decode):
    trace = ASYNC + isync("ptm", 0x8000) + ptm_atoms("E") + a32_branch(0x8004) + ptm_atoms("NE")
    assert decode("ptm", trace, "dump", "--ranges") == ONE_PASS


def test_ptm_return_stack_needs_its_registers(decode):
    trace = ASYNC + isync("ptm", 0x8000) + ptm_atoms("EENE")
    assert decode("ptm", trace, "dump", "--ranges", control=RETURN_STACK) == ONE_PASS
    assert decode("ptm", trace, "dump", "--ranges") == ONE_PASS[:2]


def test_etmv3_has_an_atom_for_each_instruction(decode):
    three_run, one_skipped, one_run = b"\x8c", b"\xc0", b"\x84"
    trace = ASYNC + isync("etmv3", 0x8000) + three_run + a32_branch(0x8004) + one_skipped + one_run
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


def test_ptm_from_a_board(coretrail, corpus):
    result = coretrail("--buildid-dir", corpus / "hardware/debug", "stat", "--json", "-i",
                       corpus / "hardware/tc2-ptm/perf.data")
    assert json.loads(result.stdout)["instructions"] == 192073
