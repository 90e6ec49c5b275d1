"""Assembles and links the code of a .trace file."""
import subprocess
from pathlib import Path

from .elf import Elf

_A32 = ".syntax unified\n.arch armv8-a\n"
_TOOLS = {
    "a64": ("aarch64-linux-gnu", ".arch armv8.8-a+sve+tme\n"),
    "a32": ("arm-linux-gnueabihf", _A32 + ".arm\n"),
    "t32": ("arm-linux-gnueabihf", _A32 + ".thumb\n"),
}
# `function NAME` starts a symbol that lasts to the next one. `nops N` is filler.
_MACROS = r"""
.macro function name
    end_function
    .purgem end_function
    .macro end_function
        .size \name, . - \name
    .endm
    .global \name
    .type \name, %function
\name:
.endm
.macro end_function
.endm
.macro nops count
    .rept \count
    nop
    .endr
.endm
.text
"""
_SCRIPT = """PHDRS {{ code PT_LOAD FLAGS(5); notes PT_LOAD FLAGS(4); note PT_NOTE; }}
SECTIONS {{
    .text {address:#x} : {{ *(.text) }} :code
    .note.gnu.build-id ALIGN(0x1000) : {{ *(.note.gnu.build-id) }} :notes :note
}}
"""


def link(output: Path, source: str, isa: str, address: int, known: dict[str, int],
         module: bool = False) -> Elf:
    """`known` has the labels of other binaries. A module stays relocatable, as the kernel's are."""
    prefix, preamble = _TOOLS[isa]
    output.parent.mkdir(parents=True, exist_ok=True)
    objects, script = output.with_name(output.name + ".o"), output.with_name(output.name + ".ld")
    subprocess.run([f"{prefix}-as", "-o", objects], input=f"{preamble}{_MACROS}{source}\nend_function\n",
                   text=True, check=True)
    undefined = [name for name, value in Elf(objects).symbols().items()
                 if name and not name.startswith("$") and name in known and not value]
    script.write_text(_SCRIPT.format(address=address) +
                      "".join(f"PROVIDE({name} = {known[name]:#x});\n" for name in undefined))
    layout = ["-r"] if module else ["-T", str(script), "-e", hex(address), "-z", "max-page-size=4096"]
    subprocess.run([f"{prefix}-ld", "--build-id", *layout, "-o", str(output), str(objects)], check=True)
    objects.unlink()
    script.unlink()
    return Elf(output)
