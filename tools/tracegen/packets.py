"""ETMv4 and ETE packets from lines of text. docs/testing.md lists them."""
import re
from typing import Callable

from .unit import Unit

_FIXED = {
    "async": bytes(11) + b"\x80", "discard": b"\x00\x03", "overflow": b"\x00\x05", "on": b"\x04",
    "function-return": b"\x05", "eret": b"\x07", "transaction-start": b"\x0a", "transaction-commit": b"\x0b",
    "transaction-fail": b"\x06\x31\x70", "reset": b"\x06\x01\x70", "ignore": b"\x70", "marker": b"\x88",
    "same-context": b"\x80",
}
_PATTERNS = {"NEEE": 0xdc, "NNNN": 0xdd, "NENE": 0xde, "ENEN": 0xdf,
             "NEEEE": 0xf5, "NNNNN": 0xd5, "NENEN": 0xd6, "ENENE": 0xd7}
_EXCEPTIONS = {"debug-halt": 1, "call": 2, "trap": 3, "serror": 4, "alignment": 10, "instruction-fault": 11,
               "data-fault": 12, "irq": 14, "fiq": 15}
_CARRIED_ATOMS = {"": 0, "E": 1, "EE": 2, "N": 3}
_SECURITY = {"secure": 0, "non-secure": 0x20, "root": 0x08, "realm": 0x28}
# The headers of the exact match, short, 32-bit and 64-bit forms. T32 has the one after each but the first.
_TARGET, _SOURCE, _Q = (0x90, 0x95, 0x9a, 0x9d), (0xb0, 0xb4, 0xb6, 0xb8), (0xa0, 0xa5, 0xaa, 0)
_FORMS = {"short", "short2", "long32", "long64", "match", "t32"}


def _variable(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7f | 0x80]) + _variable(value >> 7)


def _atom_packet(atoms: str) -> bytes:
    if re.fullmatch("[EN]{1,3}", atoms):
        bits = sum(1 << index for index, atom in enumerate(atoms) if atom == "E")
        return bytes([(0xf6, 0xd8, 0xf8)[len(atoms) - 1] | bits])
    if re.fullmatch("E{3,23}[EN]", atoms):
        return bytes([(0xc0 if atoms[-1] == "E" else 0xe0) + len(atoms) - 4])
    if atoms not in _PATTERNS:
        raise ValueError(f"no atom packet holds {atoms}")
    return bytes([_PATTERNS[atoms]])


def _long_address(address: int, thumb: bool, size: int) -> bytes:
    low = [address >> 1 & 0x7f, address >> 8 & 0xff] if thumb else [address >> 2 & 0x7f, address >> 9 & 0x7f]
    return bytes(low) + address.to_bytes(8, "little")[2:size]


def split_words(words: list[str]) -> tuple[list[str], dict[str, str]]:
    """Plain words, and those of the form NAME=VALUE."""
    named = {name.replace("-", "_"): value
             for name, value in (word.split("=", 1) for word in words if "=" in word)}
    return [word for word in words if "=" not in word], named


class PacketAssembler:
    """Keeps one trace unit's address history, to refuse a compressed form that cannot hold its address."""

    def __init__(self, unit: Unit, evaluate: Callable[[str], int]) -> None:
        self.unit, self.evaluate = unit, evaluate
        self.history = [(0, False)] * 3

    def assemble(self, line: str) -> bytes:
        name, *words = line.split()
        if name == "repeat":
            return b"".join(self.assemble(" ".join(words[1:])) for _ in range(int(words[0])))
        if name in _FIXED and not words:
            return _FIXED[name]
        plain, named = split_words(words)
        packet: bytes = getattr(self, f"packet_{name}")(*plain, **named)
        return packet

    def _address(self, headers: tuple[int, ...], expression: str, words: tuple[str, ...]) -> bytes:
        if set(words) - _FORMS:
            raise ValueError(f"unknown address form in {words}")
        address, thumb = self.evaluate(expression), "t32" in words
        history, shift = self.history, 2 - thumb
        self.history = [(address, thumb), *history[:2]]
        if "match" in words:
            return bytes([headers[0] + history.index((address, thumb))])
        bits = 7 + shift if "short" in words else 15 + shift if "short2" in words else 32 if (
            "long32" in words) else 64
        if (address ^ history[0][0]) >> bits:
            raise ValueError(f"{expression} is too far from the previous address for {words}")
        if "short" in words:
            return bytes([headers[1] + thumb, address >> shift & 0x7f])
        if "short2" in words:
            return bytes([headers[1] + thumb, address >> shift & 0x7f | 0x80, address >> shift + 7 & 0xff])
        return bytes([headers[2 if bits == 32 else 3] + thumb]) + _long_address(address, thumb, bits // 8)

    def _context(self, words: tuple[str, ...], el: str = "0", cid: str = "", vmid: str = "",
                 security: str = "non-secure") -> bytes:
        wide = not {"a32", "t32"} & set(words)
        info = int(el) | wide << 4 | _SECURITY[security] | bool(vmid) << 6 | bool(cid) << 7
        return bytes([info]) + b"".join(int(value, 0).to_bytes(4, "little") for value in (vmid, cid) if value)

    def packet_bytes(self, *digits: str) -> bytes:
        return bytes.fromhex("".join(digits))

    def packet_info(self, *words: str, depth: str = "0") -> bytes:
        self.history = [(0, False)] * 3
        threshold = self.unit.cycle_threshold
        sections = 1 | bool(int(depth)) << 2 | bool(threshold) << 3
        return (bytes([0x01, sections, bool(threshold) | ("in-transaction" in words) << 6]) +
                b"".join(_variable(value) for value in (int(depth), threshold) if value))

    def packet_sync(self, expression: str, *words: str, depth: str = "0", **context: str) -> bytes:
        return _FIXED["async"] + self.packet_info(depth=depth) + self.packet_enter(expression, *words,
                                                                                   **context)

    def packet_start(self, expression: str, *words: str, **context: str) -> bytes:
        return (_FIXED["async"] + self.packet_info() + _FIXED["on"] +
                self.packet_enter(expression, *words, **context))

    def packet_enter(self, expression: str, *words: str, **context: str) -> bytes:
        """An address with context."""
        address, thumb = self.evaluate(expression), "t32" in words
        narrow = bool({"a32", "t32", "long32"} & set(words))
        self.history = [(address, thumb), *self.history[:2]]
        return (bytes([(0x82 if narrow else 0x85) + thumb]) + _long_address(address, thumb, 4
                                                                            if narrow else 8) +
                self._context(words, **context))

    def packet_context(self, *words: str, **context: str) -> bytes:
        return b"\x81" + self._context(words, **context)

    def packet_address(self, expression: str, *words: str) -> bytes:
        return self._address(_TARGET, expression, words)

    def packet_source(self, expression: str, *words: str) -> bytes:
        return self._address(_SOURCE, expression, words)

    def packet_q(self, count: str = "", expression: str = "", *words: str) -> bytes:
        if not count:
            return b"\xaf"
        return (self._address(_Q, expression, words) if expression else b"\xac") + _variable(int(count))

    def packet_atoms(self, *packets: str) -> bytes:
        return b"".join(map(_atom_packet, packets))

    def packet_exception(self, kind: str, expression: str = "", *words: str) -> bytes:
        """`at-target` says that the address is also the target of the preceding branch."""
        number = _EXCEPTIONS[kind] if kind in _EXCEPTIONS else int(kind, 0)
        info = (number & 0x1f) << 1 | (0x40 if "at-target" in words else 0x01)
        packet = bytes([0x06, info | 0x80, number >> 5] if number >> 5 else [0x06, info])
        form = tuple(word for word in words if word != "at-target")
        return packet + (self._address(_TARGET, expression, form) if expression else b"")

    def packet_timestamp(self, value: str, size: str = "9", cycles: str = "") -> bytes:
        time, count = int(value, 0), int(size)
        groups = [time >> 7 * index & 0x7f | 0x80 for index in range(count - 1)]
        last = time >> 7 * (count - 1) & (0xff if count == 9 else 0x7f)
        return bytes([0x02 + bool(cycles), *groups, last]) + (_variable(int(cycles)) if cycles else b"")

    def packet_cycles(self, count: str, format: str = "1", commit: str = "") -> bytes:
        commits = _variable(int(commit or 0)) if self.unit.speculation else b""
        if count == "unknown":
            return b"\x0f" + commits
        excess, field = int(count) - self.unit.cycle_threshold, int(commit or 1) - 1
        if format == "1":
            return b"\x0e" + commits + _variable(excess)
        if format == "3" and excess < 4 and field < 4:
            return bytes([0x10 | field << 2 | excess])
        if format != "2" or excess > 15:
            raise ValueError(f"format {format} cannot hold this cycle count")
        full = field > 15
        return bytes([0x0c + full, (field + 16 - self.unit.speculation if full else field) << 4 | excess])

    def packet_commit(self, count: str) -> bytes:
        return b"\x2d" + _variable(int(count))

    def packet_cancel(self, count: str, *words: str, format: str = "1", atoms: str = "") -> bytes:
        """Formats 2 and 3 always mispredict, and may first add atoms."""
        if format == "1":
            return bytes([0x2e + ("mispredict" in words)]) + _variable(int(count))
        return bytes([(0x34 if format == "2" else 0x38 + 2 * (int(count) - 2)) + _CARRIED_ATOMS[atoms]])

    def packet_mispredict(self, atoms: str = "") -> bytes:
        return bytes([0x30 + _CARRIED_ATOMS[atoms]])

    def packet_event(self, mask: str) -> bytes:
        return bytes([0x70 + int(mask, 0)])

    def packet_instrumentation(self, value: str, el: str = "0") -> bytes:
        return bytes([0x09, int(el)]) + int(value, 0).to_bytes(8, "little")
