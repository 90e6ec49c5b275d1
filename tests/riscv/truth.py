"""What the test programs really execute: single-stepped under qemu-user, which has no CTR, and classified
from their disassembly by the specification's table of transfer types."""
import re
import struct
import subprocess
from collections import namedtuple

from .emulator import Branch

LINK_REGISTERS = {"x1", "x5"}
Instruction = namedtuple("Instruction", "size kind function")


def classify(mnemonic, operands):
    """perf's name for the transfer that an instruction can make, or None."""
    registers = re.findall(r"\bx\d+\b", operands)
    mnemonic, registers = {"c.j": ("jal", ["x0"]), "c.jr": ("jalr", ["x0", *registers]),
                           "c.jalr": ("jalr", ["x1", *registers])}.get(mnemonic, (mnemonic, registers))
    if mnemonic == "jal":
        return "CALL" if registers[0] in LINK_REGISTERS else "UNCOND"
    if mnemonic == "jalr":
        link, base = registers
        if link in LINK_REGISTERS:
            return "UNKNOWN" if base in LINK_REGISTERS - {link} else "IND_CALL"
        return "RET" if base in LINK_REGISTERS else "IND"
    if re.fullmatch(r"(c\.)?b(eq|ne|lt|ge)[uz]?", mnemonic):
        return "COND"
    return {"ecall": "SYSCALL", "sret": "ERET"}.get(mnemonic)


def disassemble(firmware):
    """Maps each address to its Instruction."""
    text = subprocess.check_output(["riscv64-linux-gnu-objdump", "-d", "-M", "no-aliases,numeric", firmware],
                                   text=True)
    code = {}
    for line in text.splitlines():
        if label := re.fullmatch(r"[0-9a-f]+ <(.*)>:", line):
            function = label[1]
        elif match := re.match(r" +([0-9a-f]+):\t([0-9a-f]+) *\t(\S+)([^#<]*)", line):
            code[int(match[1], 16)] = Instruction(len(match[2]) // 2, classify(match[3], match[4]), function)
    return code


def single_step(firmware, entry, folder):
    image = bytearray(firmware.read_bytes())
    struct.pack_into("<Q", image, 24, entry)
    program, log = folder / "program", folder / "log"
    program.write_bytes(image)
    program.chmod(0o700)
    subprocess.run(["qemu-riscv64", "-singlestep", "-d", "exec,nochain", "-D", log, program], check=True)
    return [int(pc, 16) for pc in re.findall(r"\[[0-9a-f]+/([0-9a-f]+)/", log.read_text())]


class Execution:
    """One program's run. Its position N is the moment before instruction N."""

    def __init__(self, firmware, code, name, folder):
        self.addresses = {address for address, instruction in code.items() if instruction.function == name}
        self.pcs = single_step(firmware, min(self.addresses), folder)
        self.branches, self.branch_counts, self.call_stacks = [], [0], [()]
        for pc, following in zip(self.pcs, self.pcs[1:]):
            stack = self.call_stacks[-1]
            if following != pc + code[pc].size or code[pc].kind not in (None, "COND", "SYSCALL"):
                branch = Branch(pc, following, code[pc].kind)
                self.branches.append(branch)
                stack = stack[1:] if branch.type in ("RET", "UNKNOWN") else stack
                stack = (branch, *stack) if branch.type in ("CALL", "IND_CALL", "UNKNOWN") else stack
            self.branch_counts.append(len(self.branches))
            self.call_stacks.append(stack)

    def history(self, position, depth, types=None):
        """The newest DEPTH branches of those TYPES, newest first."""
        found = []
        for index in reversed(range(self.branch_counts[position])):
            if len(found) == depth:
                break
            if types is None or self.branches[index].type in types:
                found.append(self.branches[index])
        return found

    def follow(self, samples, agrees):
        """Asserts that the samples fit the run, in their order, where AGREES(sample, position) says."""
        position = 0
        for sample in samples:
            position = self.pcs.index(sample.ip, position)
            while not agrees(sample, position):
                position = self.pcs.index(sample.ip, position + 1)
