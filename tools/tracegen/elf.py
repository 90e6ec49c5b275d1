"""The few facts about a little-endian ELF file that a capture needs."""
import shutil
import struct
from dataclasses import dataclass
from pathlib import Path

PAGE = 4096
PT_LOAD, PF_X, SHT_SYMTAB, SHT_NOTE, NT_GNU_BUILD_ID, STT_FUNC, EM_ARM = 1, 1, 2, 7, 3, 2, 40
SHT_DYNSYM, EM_RISCV = 11, 243


@dataclass(frozen=True)
class Segment:
    address: int
    offset: int
    size: int

    def pages(self) -> "Segment":
        slack = self.offset % PAGE
        return Segment(self.address - slack, self.offset - slack, -(-(self.size + slack) // PAGE) * PAGE)


class Elf:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = path.read_bytes()
        self.wide = self.data[4] == 2
        layout = "<HHIQQQI5H" if self.wide else "<HHIIIII5H"
        (_, self.machine, _, _, segments, sections, _, _, segment_size, segment_count, section_size,
         section_count) = struct.unpack_from(layout, self.data, 16)
        self._segment_offsets = [segments + i * segment_size for i in range(segment_count)]
        layout = "<4xI16xQQI" if self.wide else "<4xI8xIII"
        # Type, offset, size and link.
        self._sections = [struct.unpack_from(layout, self.data, sections + i * section_size)
                          for i in range(section_count)]
        self.build_id = self._read_build_id()

    def code(self) -> list[Segment]:
        segments = []
        for position in self._segment_offsets:
            if self.wide:
                kind, flags, offset, address, size = struct.unpack_from("<IIQQ8xQ", self.data, position)
            else:
                kind, offset, address, size, flags = struct.unpack_from("<III4xI4xI", self.data, position)
            if kind == PT_LOAD and flags & PF_X:
                segments.append(Segment(address, offset, size))
        return segments

    def symbols(self, dynamic: bool = False) -> dict[str, int]:
        """Addresses by name, without the Thumb bit."""
        symbols = {}
        for kind, offset, size, link in self._sections:
            if kind != (SHT_DYNSYM if dynamic else SHT_SYMTAB):
                continue
            names = self._sections[link][1]
            layout = "<IB3xQ8x" if self.wide else "<II4xB3x"
            for name, first, second in struct.iter_unpack(layout, self.data[offset:offset + size]):
                info, value = (first, second) if self.wide else (second, first)
                text = self.data[names + name:self.data.index(0, names + name)].decode()
                symbols[text] = value & ~1 if info & 15 == STT_FUNC else value
        return symbols

    def _read_build_id(self) -> bytes:
        for kind, offset, _, _ in self._sections:
            if kind == SHT_NOTE:
                _, size, note, owner = struct.unpack_from("<III4s", self.data, offset)
                if (note, owner) == (NT_GNU_BUILD_ID, b"GNU\0"):
                    return self.data[offset + 16:offset + 16 + size]
        return b""

    def add_to_cache(self, cache: Path, name: str = "elf") -> None:
        """Copies the file into a build-id cache, laid out as perf's."""
        digits = self.build_id.hex()
        folder = cache / ".build-id" / digits[:2] / digits[2:]
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self.path, folder / name)
