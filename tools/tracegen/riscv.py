"""Turns runs of RISC-V programs into bare buffers of N-Trace or E-Trace."""
import dataclasses
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .elf import Elf
from .emulate import NEVER, Run

SYSROOT = "/usr/riscv64-linux-gnu"
# With these a program needs no C library's headers or start files, and has the handler that traps go to.
COMPILE = ["riscv64-linux-gnu-gcc", "-O2", "-g", "-ffreestanding", "-nostdlib",
           str(Path(__file__).resolve().parent.parent / "riscv" / "start.S")]


@dataclass(frozen=True)
class Encoder:
    etrace: bool = False
    name: str = "standard"  # as --raw-encoder has it
    sync_bytes: int = 4096
    source_bits: int = 0
    sources: int = 1  # each runs the same
    timestamps: bool = False  # they count instructions
    interrupt_period: int = 0  # in instructions; 0 for none
    total_bytes: int = 0  # the run is repeated until there are this many
    # N-Trace:
    history: bool = True
    repeats: bool = False
    return_stack: int = 0  # its depth
    loaded_jumps: bool = False  # those after AUIPC or LUI have no message
    count_limit: int = NEVER
    ownership: bool = False
    # E-Trace:
    address_bits: int = 64
    dropped_bits: int = 1
    privilege_bits: int = 2
    context_bits: int = 0
    cause_bits: int = 5
    full_addresses: bool = False
    old_packets: bool = False  # those of version 1.0

    def but(self, **changes: Any) -> "Encoder":
        return dataclasses.replace(self, **changes)

    def options(self) -> list[str]:
        registers = {"trTeSrcBits": self.source_bits}
        if not self.etrace:
            registers["trTsEnable"] = self.timestamps
        elif self.name == "standard":
            registers |= {"iaddress_width_p": self.address_bits, "iaddress_lsb_p": self.dropped_bits,
                          "privilege_width_p": self.privilege_bits, "context_width_p": self.context_bits,
                          "ecause_width_p": self.cause_bits, "trTsWidth": 32 * self.timestamps,
                          "trTeInstNoAddrDiff": self.full_addresses}
        return [f"--raw-protocol={'etrace' if self.etrace else 'ntrace'}", f"--raw-encoder={self.name}",
                "--raw-registers=" + ",".join(f"{name}={value:d}" for name, value in registers.items())]


ENCODERS = {
    "ntrace-branches": Encoder(history=False),
    "ntrace-history": Encoder(),
    "ntrace-returns": Encoder(return_stack=8, repeats=True, loaded_jumps=True),
    "ntrace-sifive": Encoder(name="sifive", return_stack=3, repeats=True, count_limit=16, ownership=True),
    "etrace": Encoder(etrace=True),
    "etrace-reference": Encoder(True, "reference", address_bits=40, dropped_bits=0, context_bits=32),
    "etrace-qemu": Encoder(True, "qemu", dropped_bits=0, privilege_bits=3, cause_bits=6, full_addresses=True),
    "etrace-esp32c6": Encoder(True, "esp32c6", address_bits=32, privilege_bits=1, full_addresses=True,
                              old_packets=True),
    "etrace-esp32p4": Encoder(True, "esp32p4", address_bits=32, privilege_bits=1, cause_bits=6),
    "etrace-esp32s31": Encoder(True, "esp32s31", address_bits=32, cause_bits=6, full_addresses=True),
}


@dataclass(frozen=True)
class Buffer:
    path: Path
    options: tuple[str, ...]  # that describe it to coretrail
    instructions: int  # of each source
    traps: int
    handler: int

    def command(self, name: str, *more: object) -> list[str]:
        return [name, "-i", str(self.path), *self.options, *map(str, more)]


def logged_addresses(program: Path) -> list[int]:
    """Each address that ran, from QEMU's own log, which the encoders have no part in."""
    emulator = str(shutil.which("qemu-riscv64" if Elf(program).wide else "qemu-riscv32"))
    log = subprocess.run([emulator, "-L", SYSROOT, "-seed", "1", "-0", program.name, "-singlestep", "-d",
                          "exec,nochain", program],
                         env={"LC_ALL": "C"}, stderr=subprocess.PIPE, text=True, check=True).stderr
    return [int(address, 16) for address in re.findall(r"\[\w+/(\w+)/", log)]


def write_buffer(build: Path, path: Path, run: Run, encoder: Encoder) -> Buffer:
    """The program must have been built with COMPILE."""
    files = [mapping.elf for mapping in run.mappings()]
    handler = files[0].symbols()["trap_handler"] + run.bias(files[0].path)
    settings = dataclasses.asdict(encoder) | {"handler": handler}
    name = str(settings.pop("name"))
    settings |= {dialect: name.startswith(dialect) for dialect in ("reference", "esp32", "sifive")}
    with path.open("wb") as output:
        totals = subprocess.run([build / "tools" / "riscv_encoder", run.folder,
                                 *(f"{key}={value:d}" for key, value in settings.items())],
                                stdout=output, stderr=subprocess.PIPE, check=True).stderr.split()
    images = [f"--raw-image={elf.path}@{run.bias(elf.path):#x}" for elf in files]
    return Buffer(path, (*encoder.options(), *images), int(totals[0]), int(totals[1]), handler)
