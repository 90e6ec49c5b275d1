"""A random program and a random path through it, recorded as the emulator's plugin would record a run."""
import random
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from .code import link
from .emulate import Run

# As in tools/emulator/run.h.
DIRECT, INDIRECT, CONDITIONAL, CALL, RETURN, BARRIER, SYSCALL = (1 << bit for bit in range(7))
ISAS = ("a64", "a32", "t32")

_FILLERS = {
    "a64": ["nop", "add x0, x1, #4", "ldr x30, [sp], #16", "csel x0, x1, x2, eq", "adr x0, .", "paciasp",
            "dmb ish", "ldadd x0, x1, [x2]", "bti c", "mrs x0, tpidr_el0"],
    "a32": ["nop", "addeq r0, r1, #4", "ldr r0, [pc, #8]", "push {r4, pc}", "pop {r4, lr}", "cmp r0, pc",
            "mul r0, r1, r2", "dmb ish", "pld [r0]", "movw r0, #0xf000"],
    "t32": ["nop", "nop.w", "adds r0, #1", "add.w r0, r1, #0x10000", "ldr r0, [pc, #8]", "pop {r4}",
            "pop.w {r4, lr}", "mov r0, pc", "dmb ish", "pld [r0]", "movw r0, #0xf700", "mrs r0, apsr",
            "ite eq; moveq r0, #1; movne.w r0, #2"],
}
_ARM_ENDS = [("b %", DIRECT), ("bne %", DIRECT | CONDITIONAL), ("bl %", DIRECT | CALL), ("bx r3", INDIRECT),
             ("mov pc, r3", INDIRECT), ("ldr pc, [r0, #4]", INDIRECT), ("blx r3", INDIRECT | CALL),
             ("bx lr", INDIRECT | RETURN), ("pop {r4, pc}", INDIRECT | RETURN), ("isb", BARRIER),
             ("svc #0", SYSCALL), ("nop", 0)]
# `%` stands for the target.
_ENDS = {
    "a64": [("b %", DIRECT), ("b.ne %", DIRECT | CONDITIONAL), ("bc.eq %", DIRECT | CONDITIONAL),
            ("cbz x0, %", DIRECT | CONDITIONAL), ("tbnz w1, #3, %", DIRECT | CONDITIONAL),
            ("bl %", DIRECT | CALL), ("br x3", INDIRECT), ("braa x3, x4", INDIRECT),
            ("blr x3", INDIRECT | CALL), ("blraaz x3", INDIRECT | CALL), ("ret", INDIRECT | RETURN),
            ("retaa", INDIRECT | RETURN), ("isb", BARRIER), ("svc #0", SYSCALL), ("nop", 0)],
    "a32": [*_ARM_ENDS, ("bxeq lr", INDIRECT | RETURN | CONDITIONAL), ("add pc, pc, r0, lsl #2", INDIRECT),
            ("blxne r3", INDIRECT | CALL | CONDITIONAL), ("ldmlt r0, {r1, pc}", INDIRECT | CONDITIONAL)],
    "t32": [*_ARM_ENDS, ("b.w %", DIRECT), ("beq.w %", DIRECT | CONDITIONAL), ("tbb [pc, r0]", INDIRECT),
            ("it gt; bgt.w %", DIRECT | CONDITIONAL), ("pop.w {r8, pc}", INDIRECT | RETURN),
            ("itt eq; moveq r0, #1; bxeq lr", INDIRECT | RETURN | CONDITIONAL)],
}


@dataclass
class Block:
    isa: str
    instructions: list[str]
    flags: int
    target: Optional[int] = None


def _program(chance: random.Random, isas: list[str], functions: int, length: int) -> list[Block]:
    """Direct jumps and calls lead forward unless they are conditional, so no path is trapped in a loop."""
    function_isas = [chance.choice(isas) for _ in range(functions)]
    blocks = []
    for index in range(functions * length):
        function, isa = index // length, function_isas[index // length]
        first, last = function * length, function * length + length - 1
        ends = [(text, flags) for text, flags in _ENDS[isa]
                if (index < last or flags == INDIRECT | RETURN) and
                (function + 1 < functions or flags != DIRECT | CALL)]
        end, flags = chance.choices(ends, [4 if flags & CONDITIONAL else 1 for _, flags in ends])[0]
        target = None
        if flags == DIRECT | CALL:
            target = chance.randrange(function + 1, functions) * length
            end = end if function_isas[target // length] == isa else "blx %"
        elif flags & DIRECT:
            target = chance.randint(first if flags & CONDITIONAL else index + 1, last)
        fillers = chance.choices(_FILLERS[isa], k=chance.choice([0, 0, 1, 2, 3, 5, 8, 70]))
        blocks.append(Block(isa, "; ".join([*fillers, end.replace("%", f"block{target}")]).split("; "), flags,
                            target))
    return blocks


def _source(blocks: list[Block], length: int) -> str:
    lines = []
    for index, block in enumerate(blocks):
        if index % length == 0:
            # Some functions are far apart, to need the longer address forms.
            lines += [f".balign {4 if index % (3 * length) else 0x20000}",
                      {"a64": "", "a32": ".arm", "t32": ".thumb"}[block.isa]]
        lines += [f"block{index}:", *block.instructions[:-1], f"last{index}: {block.instructions[-1]}",
                  f"end{index}:"]
    return "\n".join(lines)


def _path(chance: random.Random, blocks: list[Block], steps: int) -> list[int]:
    bias = [chance.choice([0.1, 0.5, 0.5, 0.9]) for _ in blocks]
    path, stack = [0], []
    while len(path) < steps or blocks[path[-1]].flags & (DIRECT | INDIRECT | BARRIER):
        index = path[-1]
        block, following = blocks[index], index + 1
        if block.flags & (DIRECT | INDIRECT) and not (block.flags & CONDITIONAL and
                                                      chance.random() > bias[index]):
            if block.flags & CALL:
                stack.append(following)
            if block.flags & RETURN and stack and chance.random() < 0.95:
                following = stack.pop()
            else:
                following = chance.randrange(len(blocks)) if block.target is None else block.target
        path.append(following)
    return path


def random_run(folder: Path, seed: int, wide: bool, steps: int) -> Run:
    """`wide` chooses A64 over a mix of A32 and T32."""
    chance = random.Random(seed)
    length = chance.randint(6, 20)
    blocks = _program(chance, ["a64"] if wide else ["a32", "t32"], chance.randint(4, 10), length)
    blocks[1] = Block(blocks[1].isa, ["nop"], 0)  # somewhere for the path to end
    address = 0xfffffe0000 if wide else 0x7ffe0000  # it crosses a boundary that matters to addresses
    elf = link(folder / "random", _source(blocks, length), "a64" if wide else "a32", address, {})
    labels = elf.symbols()
    (folder / "blocks").write_bytes(b"".join(
        struct.pack("<QQIBBH", labels[f"block{index}"], labels[f"end{index}"], len(block.instructions),
                    labels[f"end{index}"] - labels[f"last{index}"], ISAS.index(block.isa), block.flags)
        for index, block in enumerate(blocks)))
    path = _path(chance, blocks, steps)
    (folder / "thread.0").write_bytes(struct.pack(f"<{len(path)}I", *path))
    (folder / "maps").write_text(f"{address:x} {elf.code()[0].offset:x} {elf.path}\n")
    return Run(folder, "random")
