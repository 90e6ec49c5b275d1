import subprocess

import pytest
from tracegen.code import link


@pytest.mark.parametrize("isa, lines", [
    ("a64", [("ldaddal w0, w1, [x2]", 4), ("paciasp", 4), ("retaa", 4), ("add z0.s, z1.s, z2.s", 4),
             ("bl 0x400000", 4), ("b.ne 0x400004", 4), ("cbz x3, 0x400008", 4), ("tbz w1, #3, 0x400000", 4),
             ("adrp x0, 0x403000", 4), ("adr x1, 0x400004", 4)]),
    ("a32", [("push {r4, lr}", 4), ("bl 0x400000", 4), ("ldrex r0, [r1]", 4), ("bxeq lr", 4)]),
    ("t32", [("movs r0, #1", 2), ("bl 0x400000", 4), ("udiv r0, r1, r2", 4), ("pop {r4, pc}", 2)]),
])
def test_text_is_what_was_assembled(probe, tmp_path, isa, lines):
    source = "function main\nstart:\n" + "\n".join(text.replace("0x40", "start+0x") for text, _ in lines)
    program = link(tmp_path / "program", source, isa, 0x400000, {})
    addresses = [0x400000 + sum(size for _, size in lines[:i]) for i in range(len(lines))]
    assert probe("disassembly", program.path, addresses) == [f"{size} {text}" for text, size in lines]


def test_bytes_that_are_no_instruction(probe, tmp_path):
    program = link(tmp_path / "program", ".word 0xffffffff\n.hword 0", "a64", 0x400000, {})
    assert probe("disassembly", program.path, [0x400000, 0x400004, 0x500000]) == ["0 "] * 3


def test_riscv_branches_show_their_targets(probe, tmp_path):
    subprocess.run(["riscv64-linux-gnu-gcc", "-nostdlib", "-static", "-Wl,-Ttext=0x400000",
                    "-x", "assembler", "-", "-o", tmp_path / "program"], text=True, check=True,
                   input=".global _start\n_start: nop\nback: blt a0, a1, _start\nj back\nret\n")
    assert probe("disassembly", tmp_path / "program", [0x400002, 0x400006, 0x400008]) == [
        "4 blt a0, a1, 0x400000", "2 j 0x400002", "2 ret"]


@pytest.mark.parametrize("name", ["libLLVM.so.40.1", "libLLVM-40.so.1", "libLLVM-40.so"])
def test_llvm_is_looked_for_under_each_name(build, tmp_path, name):
    """This one is loaded, lacks the disassembler, and gives way to the next."""
    source = 'int puts(const char *);\n__attribute__((constructor)) void f(void) { puts("loaded"); }'
    subprocess.run(["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / name], text=True, check=True,
                   input=source)
    program = link(tmp_path / "program", "nop", "a64", 0x400000, {})
    output = subprocess.check_output([build / "tests/image/image_probe", "disassembly", program.path],
                                     text=True, input="400000\n", env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert output.splitlines() == ["loaded", "4 nop"]
