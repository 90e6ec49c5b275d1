"""ETMv3 and PTM packets, for traces that are written by hand. Bit 0 of an address is set for T32."""
import re
import struct

ASYNC = bytes(5) + b"\x80"
EXCEPTION_EXIT = b"\x76"
REGISTERS = {"ptm": "ETMIDR=0x411cf312,ETMCCER=0x34c01ac2", "etmv3": "ETMIDR=0x410cf250,ETMCCER=0x344008f2"}
CYCLE_ACCURATE, CONTEXT_IDS, TIMESTAMPS, RETURN_STACK = 1 << 12, 3 << 14, 1 << 28, 1 << 29
PERIODIC, TRACE_ON, OVERFLOW, DEBUG_EXIT = range(4)


def isync(protocol: str, address: int, reason: int = TRACE_ON, context_id: bytes = b"") -> bytes:
    information, place = bytes([reason << 5 | 1]), struct.pack("<I", address)
    return b"\x08" + (place + information + context_id if protocol == "ptm" else
                      context_id + information + place)


def ptm_atoms(atoms: str) -> bytes:
    """Up to five, oldest highest, below a 1. N is 1."""
    return bytes([0x80 | int("1" + atoms.replace("E", "0").replace("N", "1"), 2) << 1])


def p_headers(atoms: str) -> bytes:
    """ETMv3's atoms. They mean the same in cycle-accurate trace, with a cycle each."""
    return bytes(0x80 | run.count("N") << 6 | run.count("E") << 2
                 for run in re.findall("E{1,7}N?|N", atoms))


def branch(address: int, exception: int = 0, cancels: bool = False) -> bytes:
    """With the whole address."""
    shift = 1 if address & 1 else 2
    field = address >> shift << 1 | 1
    packet = [0x80 | field >> 7 * i & 0x7f for i in range(4)] + [field >> 28 | 0x20 >> shift]
    if exception:
        packet[4] |= 0x40
        packet += [(exception > 15) << 7 | cancels << 5 | exception % 16 << 1]
        packet += [exception >> 4] * (exception > 15)
    return bytes(packet)


def waypoint(address: int) -> bytes:
    return b"\x72" + branch(address)


def timestamp(time: int) -> bytes:
    return bytes([0x42, *(0x80 | time >> 7 * i & 0x7f for i in range(8)), time >> 56])
